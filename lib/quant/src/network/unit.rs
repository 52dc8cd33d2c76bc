//! The nodes that have an integer kernel, each with the activation that the kernel's clamping stands in for.

use super::simplify::{AddedBias, added_bias};
use crate::onnx::graph::Index;
use crate::onnx::proto::Node;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A Conv, MatMul or Gemm with constant weights.
    Layer(Layer),
    /// A MatMul of two activations, as in attention.
    Product,
    /// It computes new values, so its output has a scale of its own.
    Arithmetic,
    /// It only picks and moves values, so its output keeps its input's scale.
    Movement,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    /// How parameters call it.
    pub name: String,
    pub is_convolution: bool,
    /// Of its weights.
    pub shape: Vec<usize>,
    /// The weights' axis of output channels: the first, or the second of two.
    pub axis: usize,
    /// Whether the channels of its input lie along the first axis.
    pub is_input_transposed: bool,
    /// A MatMul has no bias, but an Add may follow.
    pub added_bias: Option<AddedBias>,
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub kind: Kind,
    /// Its place in the graph.
    pub node: usize,
    /// The place of the Relu, or the Clip from zero, that alone reads it.
    pub activation: Option<usize>,
    /// The activations that it reads, which are its node's first inputs.
    pub inputs: Vec<String>,
    /// After the activation.
    pub output: String,
}

impl Unit {
    pub fn layer(&self) -> Option<&Layer> {
        if let Kind::Layer(layer) = &self.kind { Some(layer) } else { None }
    }

    /// In the graph's order.
    pub fn all(index: &Index<'_>) -> Vec<Self> {
        (0..index.graph.node.len()).filter_map(|at| Self::at(at, index)).collect()
    }

    /// The unit of the node at `at`, unless it must stay in float.
    fn at(at: usize, index: &Index<'_>) -> Option<Self> {
        let node = &index.graph.node[at];
        let (kind, activations) = match node.operator() {
            _ if has_faulty_kernel(node) => return None,
            "MatMul" if index.constant(node.input_at(1)).is_none() => (Kind::Product, 2),
            "Conv" | "MatMul" | "Gemm" => (Kind::Layer(layer_of(node, index)?), 1),
            "Add" | "Mul" => (Kind::Arithmetic, 2),
            "Concat" => (Kind::Arithmetic, node.input.len()),
            "AveragePool" | "GlobalAveragePool" | "LeakyRelu" | "Sigmoid" => (Kind::Arithmetic, 1),
            "Flatten" | "MaxPool" | "Reshape" | "Slice" | "Squeeze" | "Transpose" | "Unsqueeze" => {
                (Kind::Movement, 1)
            }
            "Resize" if picks_values(node) => (Kind::Movement, 1),
            _ => return None,
        };
        let inputs = node.input.get(..activations)?.to_vec();
        if inputs.is_empty() || inputs.iter().any(|input| input.is_empty() || index.constant(input).is_some())
        {
            return None;
        }
        let own = node.sole_output()?;
        let activation =
            index.sole_reader(own).filter(|(_, next)| kind != Kind::Movement && clamps_at_zero(next, index));
        let output = activation.map_or(Some(own), |(_, next)| next.sole_output())?.to_owned();
        Some(Self { kind, node: at, activation: activation.map(|(at, _)| at), inputs, output })
    }
}

/// Whether the runtime's integer kernel is known to differ. Calibration finds such nodes too, but only at its shapes.
pub fn has_faulty_kernel(node: &Node) -> bool {
    let is_set = |name| node.integer(name).is_some_and(|flag| flag != 0);
    // It counts the cells of a window that lie beyond the padding, and has no dilations.
    node.operator() == "AveragePool"
        && ((is_set("ceil_mode") && is_set("count_include_pad")) || node.find("dilations").is_some())
}

fn picks_values(resize: &Node) -> bool {
    resize.text("mode").is_none_or(|mode| mode == b"nearest")
        && resize.text("coordinate_transformation_mode") != Some(b"tf_crop_and_resize")
}

fn clamps_at_zero(node: &Node, index: &Index<'_>) -> bool {
    let bound = |place| index.floats(node.input_at(place)).map(|values| values[0]);
    node.operator() == "Relu"
        || (node.operator() == "Clip"
            && bound(1) == Some(0.0)
            && (node.input_at(2).is_empty() || bound(2) >= Some(1.0)))
}

fn layer_of(node: &Node, index: &Index<'_>) -> Option<Layer> {
    let (shape, is_convolution) = (index.float_shape(node.input_at(1))?, node.operator() == "Conv");
    if shape.len() < 2 || is_convolution != (shape.len() > 2) {
        return None;
    }
    let axis = usize::from(!is_convolution && node.integer("transB").unwrap_or(0) == 0);
    let has_plain_bias = node.input_at(2).is_empty() || index.float_shape(node.input_at(2))? == [shape[axis]];
    let has_no_factors =
        ["alpha", "beta"].iter().all(|name| node.float(name).is_none_or(|factor| factor == 1.0));
    (has_plain_bias && has_no_factors).then(|| Layer {
        name: node.label(),
        is_convolution,
        axis,
        is_input_transposed: node.integer("transA").is_some_and(|flag| flag != 0),
        added_bias: added_bias(node, shape[axis], 0, index).filter(|_| node.operator() == "MatMul"),
        shape,
    })
}
