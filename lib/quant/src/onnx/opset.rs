//! Raises an older model to operator set 13, the first with scales per channel.
//!
//! Most operators only gained types on the way. The others turned attributes into inputs, or changed a default.

use std::collections::BTreeMap;

use super::Model;
use super::graph::Additions;
use super::node::is_standard;
use super::proto::{Graph, Node, Tensor};
use crate::Result;

const WANTED: i64 = 13;
const OLDEST: i64 = 7;
/// The IR version that came with operator set 13.
const IR_VERSION: i64 = 7;

/// The ranks of tensors by name, as a run of the model showed them.
pub type Ranks = BTreeMap<String, usize>;

fn version(model: &Model) -> i64 {
    model.proto.opset_import.iter().find(|set| is_standard(&set.domain)).map_or(WANTED, |set| set.version)
}

fn flattens(node: &Node) -> bool {
    matches!(node.operator(), "Softmax" | "LogSoftmax" | "Hardmax") && node.integer("axis") != Some(-1)
}

/// The tensors whose ranks would make the raised model simpler.
pub fn wanted_ranks(model: &Model) -> impl Iterator<Item = &str> {
    let is_old = version(model) < WANTED;
    model.graph().node.iter().filter(move |node| is_old && flattens(node)).map(|node| node.input_at(0))
}

pub fn raise(model: &mut Model, ranks: &Ranks) -> Result<()> {
    let from = version(model);
    model.proto.ir_version = Some(model.proto.ir_version().max(IR_VERSION));
    if from >= WANTED {
        return Ok(());
    }
    let nodes = model.graph().all_nodes();
    let obstacle = match nodes.iter().find(|node| cannot_be_raised(node, from)) {
        _ if from < OLDEST => Some("it is too old".to_owned()),
        _ if !model.proto.functions.is_empty() => Some("it defines functions".to_owned()),
        found => found.map(|node| format!("its {} has no later form", node.op_type)),
    };
    if let Some(obstacle) = obstacle {
        return Err(model.fault(format!(
            "it has operator set {from}, and cannot be raised to {WANTED}: {obstacle}; export it with a later one"
        )));
    }
    let mut raiser = Raiser { from, ranks, additions: Additions::to(model.graph()) };
    let nodes = raiser.nodes_of(model.graph());
    raiser.additions.apply(model.graph_mut(), nodes);
    model
        .proto
        .opset_import
        .iter_mut()
        .filter(|set| is_standard(&set.domain))
        .for_each(|set| set.version = WANTED);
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
    ranks: &'a Ranks,
    /// Constants go to the outermost graph, where every subgraph sees them.
    additions: Additions,
}

impl Raiser<'_> {
    fn nodes_of(&mut self, graph: &Graph) -> Vec<Node> {
        let mut nodes = Vec::new();
        for mut node in graph.node.iter().cloned() {
            for inner in node.subgraphs_mut() {
                inner.node = self.nodes_of(inner);
            }
            self.move_attributes(&mut node);
            if flattens(&node) {
                nodes.extend(self.along_last_axis(node));
            } else {
                nodes.push(node);
            }
        }
        nodes
    }

    fn move_attributes(&mut self, node: &mut Node) {
        let moved: &[(&str, usize)] = match (node.operator(), self.from) {
            ("Squeeze" | "Unsqueeze" | "ReduceSum", _) => &[("axes", 1)],
            ("Split", _) => &[("split", 1)],
            ("Dropout", ..12) => &[("ratio", 1)],
            ("Clip", ..11) => &[("min", 1), ("max", 2)],
            ("Pad", ..11) => &[("pads", 1), ("value", 2)],
            ("Slice", ..10) => &[("starts", 1), ("ends", 2), ("axes", 3)],
            ("TopK", ..10) => &[("k", 1)],
            ("Upsample", ..9) => &[("scales", 1)],
            _ => &[],
        };
        for &(name, place) in moved {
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
        match (node.operator(), self.from) {
            ("Upsample" | "Resize", ..11) => {
                node.op_type = "Resize".to_owned();
                node.input.insert(node.input.len().min(1), String::new());
                node.set_text("coordinate_transformation_mode", "asymmetric");
                node.set_text("nearest_mode", "floor");
            }
            ("Scatter", _) => node.op_type = "ScatterElements".to_owned(),
            ("BatchNormalization", _) => drop(node.take("spatial")),
            _ => {}
        }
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
