//! Raises an older model to a later operator set.
//!
//! Most operators only gained types on the way. The others turned attributes into inputs, or changed a default.

use std::collections::BTreeMap;

use super::Model;
use super::graph::{Additions, Index};
use super::node::is_standard;
use super::proto::{Graph, Node, Tensor};
use crate::{Problem, Result};

/// The first operator set with scales per channel.
pub const PER_CHANNEL: i64 = 13;
/// The first with DynamicQuantizeLinear.
pub const DYNAMIC: i64 = 11;
/// The first with QuantizeLinear.
pub const PER_TENSOR: i64 = 10;
const OLDEST: i64 = 7;

/// The ranks of tensors by name, as runs of the model showed them.
pub type Ranks = BTreeMap<String, usize>;

pub fn version(model: &Model) -> i64 {
    let standard = model.proto.opset_import.iter().find(|set| is_standard(&set.domain));
    standard.map_or(PER_CHANNEL, |set| set.version)
}

fn flattens(node: &Node) -> bool {
    matches!(node.operator(), "Softmax" | "LogSoftmax" | "Hardmax") && node.integer("axis") != Some(-1)
}

/// The tensors whose ranks would make the raised model simpler.
pub fn wanted_ranks(model: &Model) -> impl Iterator<Item = &str> {
    let is_old = version(model) < PER_CHANNEL;
    model.graph().node.iter().filter(move |node| is_old && flattens(node)).map(|node| node.input_at(0))
}

/// `to` is [`PER_CHANNEL`] or [`PER_TENSOR`]. A model of a later operator set keeps it.
pub fn raise(model: &mut Model, to: i64, ranks: &Ranks) -> Result<()> {
    let from = version(model);
    if from >= to {
        return Ok(());
    }
    let nodes = model.graph().all_nodes();
    let obstacle = match nodes.iter().find(|node| cannot_be_raised(node, from)) {
        _ if from < OLDEST => Some("it is too old".to_owned()),
        _ if !model.proto.functions.is_empty() => Some("it defines functions".to_owned()),
        found => found.map(|node| format!("its {} has no later form", node.op_type)),
    };
    if let Some(obstacle) = obstacle {
        return Err(model.fault(Problem::CannotRaise { from, to, obstacle }));
    }
    let index = &Index::new(model.graph());
    let mut raiser = Raiser { from, to, ranks, index, additions: Additions::to(model.graph()) };
    let nodes = raiser.nodes_of(model.graph());
    raiser.additions.apply(model.graph_mut(), nodes);
    let standard = model.proto.opset_import.iter_mut().filter(|set| is_standard(&set.domain));
    standard.for_each(|set| set.version = to);
    Ok(())
}

fn cannot_be_raised(node: &Node, from: i64) -> bool {
    match node.operator() {
        "Scan" => from < 9,
        "BatchNormalization" => node.integer("spatial") == Some(0),
        "Resize" => node.text("coordinate_transformation_mode") == Some(b"tf_half_pixel_for_nn"),
        _ => false,
    }
}

struct Raiser<'a> {
    from: i64,
    to: i64,
    ranks: &'a Ranks,
    index: &'a Index<'a>,
    /// Constants go to the outermost graph, where every subgraph sees them.
    additions: Additions,
}

impl Raiser<'_> {
    /// Whether the model gets what changed with this operator set.
    fn passes(&self, version: i64) -> bool {
        self.from < version && version <= self.to
    }

    fn nodes_of(&mut self, graph: &Graph) -> Vec<Node> {
        let mut nodes = Vec::new();
        for mut node in graph.node.iter().cloned() {
            for inner in node.subgraphs_mut() {
                inner.node = self.nodes_of(inner);
            }
            self.move_attributes(&mut node);
            let renamed = |operator: &str| vec![Node { op_type: operator.to_owned(), ..node.clone() }];
            nodes.extend(match node.operator() {
                "Upsample" | "Resize" if self.passes(11) => self.resize(node),
                "Upsample" if self.passes(10) => renamed("Resize"),
                "DynamicSlice" if self.passes(10) => renamed("Slice"),
                "Scatter" if self.to >= 11 => renamed("ScatterElements"),
                "ImageScaler" | "Affine" if self.passes(10) => self.scale_and_shift(&node),
                _ if flattens(&node) && self.passes(13) => self.along_last_axis(node),
                _ => vec![node],
            });
        }
        nodes
    }

    fn move_attributes(&mut self, node: &mut Node) {
        let (since, moved): (_, &[(&str, usize)]) = match node.operator() {
            "Squeeze" | "Unsqueeze" | "ReduceSum" => (13, &[("axes", 1)]),
            "Split" => (13, &[("split", 1)]),
            "Dropout" => (12, &[("ratio", 1)]),
            "Clip" => (11, &[("min", 1), ("max", 2)]),
            "Pad" => (11, &[("pads", 1), ("value", 2)]),
            "Slice" => (10, &[("starts", 1), ("ends", 2), ("axes", 3)]),
            "TopK" => (10, &[("k", 1)]),
            "Upsample" => (9, &[("scales", 1)]),
            "BatchNormalization" => return drop(node.take("spatial")),
            _ => return,
        };
        for &(name, place) in if self.passes(since) { moved } else { &[] } {
            let Some(attribute) = node.take(name) else { continue };
            let tensor = match name {
                "ratio" | "min" | "max" | "value" => Tensor::scalar(attribute.f()),
                "k" => Tensor::list(&[attribute.i()]),
                "scales" => Tensor::list(&attribute.floats),
                _ => Tensor::list(&attribute.ints),
            };
            let input = self.additions.constant(node.input_at(0), name, tensor);
            node.set_input(place, input);
        }
    }

    /// In operator set 10, ONNX Runtime rounds a coordinate up along an axis that shrinks, and down along the others.
    /// A later Resize rounds all alike, so one that may do both becomes two.
    fn resize(&mut self, node: Node) -> Vec<Node> {
        let later = |mut node: Node, input: &str, scales: &str, rounding| {
            node.op_type = "Resize".to_owned();
            node.input = [input, "", scales].map(str::to_owned).into();
            node.set_text("coordinate_transformation_mode", "asymmetric");
            node.set_text("nearest_mode", rounding);
            node
        };
        let [input, scales] = [0, 1].map(|place| node.input_at(place).to_owned());
        let known = self.index.floats(&scales);
        let all = |holds: fn(&f32) -> bool| known.as_ref().is_some_and(|scales| scales.iter().all(holds));
        let interpolates = node.text("mode").is_some_and(|mode| mode != b"nearest");
        if node.operator() == "Upsample" || interpolates || all(|&scale| scale >= 1.0) {
            return vec![later(node, &input, &scales, "floor")];
        }
        if all(|&scale| scale <= 1.0) {
            return vec![later(node, &input, &scales, "ceil")];
        }
        let output = node.output.concat();
        let one = self.additions.constant(&output, "one", Tensor::scalar(1.0_f32));
        let [down, up, shrunk] = ["down", "up", "shrunk"].map(|role| self.additions.name(&output, role));
        vec![
            Node::new("Min", &[&scales, &one], &down),
            Node::new("Max", &[&scales, &one], &up),
            later(Node::new("Resize", &[], &shrunk), &input, &down, "ceil"),
            later(node, &shrunk, &up, "floor"),
        ]
    }

    /// Two experimental operators, which old converters put at the start of a network.
    fn scale_and_shift(&mut self, node: &Node) -> Vec<Node> {
        let output = node.output.concat();
        let factor = Tensor::scalar(node.float("scale").or(node.float("alpha")).unwrap_or(1.0));
        let shift = match node.find("bias") {
            Some(bias) => Tensor::of(&[bias.floats.len(), 1, 1], &bias.floats),
            None => Tensor::scalar(node.float("beta").unwrap_or(0.0)),
        };
        let [factor, shift] = [("factor", factor), ("shift", shift)]
            .map(|(role, tensor)| self.additions.constant(&output, role, tensor));
        let scaled = self.additions.name(&output, "scaled");
        let add = Node { name: node.name.clone(), ..Node::new("Add", &[&scaled, &shift], &output) };
        vec![Node::new("Mul", &[node.input_at(0), &factor], &scaled), add]
    }

    /// Softmax and its kin worked on all axes from `axis` on, and now work on that one alone.
    fn along_last_axis(&mut self, mut node: Node) -> Vec<Node> {
        let (input, axis) = (node.input_at(0).to_owned(), node.integer("axis").unwrap_or(1));
        node.set_integer("axis", -1);
        let output = match node.sole_output() {
            Some(output) if self.ranks.get(&input).map(|&rank| rank as i64 - 1) != Some(axis) => {
                output.to_owned()
            }
            _ => return vec![node],
        };
        let [shape, flat, result] = ["shape", "flat", "rows"].map(|role| self.additions.name(&output, role));
        let mut flatten = Node::new("Flatten", &[&input], &flat);
        flatten.set_integer("axis", axis);
        let restore = Node::new("Reshape", &[&result, &shape], &output);
        (node.input, node.output) = (vec![flat], vec![result]);
        vec![Node::new("Shape", &[&input], &shape), flatten, node, restore]
    }
}
