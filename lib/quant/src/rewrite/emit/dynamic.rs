//! Writes a layer that finds its input's range in each run, in the standard form that ONNX Runtime makes one kernel of.

use super::Writer;
use crate::network::Layer;
use crate::onnx::proto::{Node, Tensor};
use crate::rewrite::weights::Rounded;

impl Writer<'_> {
    /// Writes all but the last node of a product with `codes`, and returns that without its output.
    pub fn dynamic_product(
        &mut self,
        base: &str,
        input: &str,
        codes: &str,
        scales: &[f32],
        zero_point: i8,
    ) -> Node {
        let found = self.dynamic.entry(input.to_owned()).or_insert_with(|| {
            let outputs = ["codes", "own_scale", "own_zero"].map(|role| self.additions.name(input, role));
            self.nodes
                .push(Node { output: outputs.to_vec(), ..Node::new("DynamicQuantizeLinear", &[input], "") });
            outputs
        });
        let [input, input_scale, input_zero] = found.clone();
        let mut product = Node::new("MatMulInteger", &[&input, codes, &input_zero], "");
        if zero_point != 0 {
            product.set_input(3, self.store(base, "zero_point", Tensor::scalar(zero_point)));
        }
        let sums = self.step(base, product);
        let sums = self.cast_to_float(base, &sums);
        let scales = if let [scale] = scales { Tensor::scalar(*scale) } else { Tensor::list(scales) };
        let scales = self.apply_constant(base, "Mul", &input_scale, scales);
        Node::new("Mul", &[&sums, &scales], "")
    }

    pub fn dynamic_layer(&mut self, node: &Node, layer: &Layer, weights: &Rounded) {
        let base = &layer.name;
        let mut codes = self.store(base, "quantized", Tensor::of(&layer.shape, &weights.codes));
        if layer.axis == 0 {
            codes = self.apply(base, "Transpose", &[&codes]);
        }
        let mut last =
            self.dynamic_product(base, node.input_at(0), &codes, &weights.scales, weights.zero_point);
        if !node.input_at(2).is_empty() {
            let bias = Tensor::list(&self.corrected_bias(node.input_at(2), weights));
            last = Node::new("Add", &[&self.step(base, last), &self.store(base, "bias", bias)], "");
        }
        self.correct_added_bias(layer, weights, "Add");
        self.push_float(Node { name: node.name.clone(), output: node.output.clone(), ..last });
    }
}
