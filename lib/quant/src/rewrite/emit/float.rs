//! Writes the nodes that stay in float, so that the runtime leaves them so.

use super::Writer;
use crate::onnx::proto::Node;
use crate::onnx::tensor::Element;

impl Writer<'_> {
    /// ONNX Runtime gives an integer kernel to any node between quantised tensors, but does not look through a Sum of
    /// one term.
    fn fence_input(&mut self, node: &mut Node, place: usize) {
        if self.traceable.contains(node.input_at(place)) {
            let fenced = self.additions.name(node.input_at(place), "float");
            self.nodes.push(Node::new("Sum", &[node.input_at(place)], &fenced));
            node.set_input(place, fenced);
        }
    }

    pub fn float_node(&mut self, mut node: Node, moves_values: bool) {
        let passes_floats_on = match node.operator() {
            "Conv" | "ConvTranspose" | "Gemm" | "MatMul" => {
                self.fence_input(&mut node, 0);
                false
            }
            "Cast" => node.integer("to") == Some(f32::CODE.into()),
            "Identity" | "Dropout" | "Pad" => true,
            _ => moves_values,
        };
        if passes_floats_on && self.traceable.contains(node.input_at(0)) {
            self.traceable.extend(node.output.first().cloned());
        }
        self.push_float(node);
    }

    /// A node that must run in float. The runtime also moves a QuantizeLinear back through nodes, so both ends are fenced.
    pub fn fenced_node(&mut self, mut node: Node, moves_values: bool) {
        let moves_floats = moves_values && self.traceable.contains(node.input_at(0));
        let traced = (0..node.input.len()).filter(|&place| self.traceable.contains(&node.input[place]));
        for place in Vec::from_iter(traced) {
            self.fence_input(&mut node, place);
            // The channels-last order of integer convolutions spreads through a Sum, but not through a Reshape.
            let [shape, ordered] =
                ["shape", "ordered"].map(|role| self.additions.name(&node.input[place], role));
            self.nodes.push(Node::new("Shape", &[&node.input[place]], &shape));
            self.nodes.push(Node::new("Reshape", &[&node.input[place], &shape], &ordered));
            node.set_input(place, ordered);
        }
        let mut fences = Vec::new();
        for output in &mut node.output {
            if self.grids.contains_key(&**output) || (moves_floats && !output.is_empty()) {
                let inner = self.additions.name(output, "unfenced");
                fences.push(Node::new("Sum", &[&inner], output));
                *output = inner;
            }
        }
        self.nodes.push(node);
        fences.into_iter().for_each(|fence| self.push_float(fence));
    }
}
