//! Embedding tables, and the layers that are tied to them.

use std::collections::BTreeSet;

use super::Unit;
use crate::onnx::graph::Index;
use crate::onnx::proto::Node;
use crate::onnx::tensor::transposed;

/// A smaller table would save next to nothing.
const FEWEST_VALUES: usize = 1 << 12;
/// Each row has a scale, which takes the room of four codes.
const NARROWEST: usize = 8;

/// A constant matrix whose rows Gather reads.
#[derive(Clone)]
pub struct Table {
    pub constant: String,
    pub rows: usize,
    /// The name of a layer that has the same weights, as the last of a language model often does.
    pub tied_layer: Option<String>,
}

impl Table {
    pub fn is_read_by(&self, node: &Node) -> bool {
        reads_rows(node) && node.input_at(0) == self.constant
    }
}

fn reads_rows(node: &Node) -> bool {
    node.operator() == "Gather" && node.integer("axis").unwrap_or(0) == 0 && node.sole_output().is_some()
}

pub fn find(index: &Index<'_>, units: &[Unit]) -> Vec<Table> {
    let gathered = index.graph.node.iter().filter(|node| reads_rows(node)).map(|node| node.input_at(0));
    let table = |name: &str| {
        let [rows, width] = index.float_shape(name)?[..] else { return None };
        let is_large = rows * width >= FEWEST_VALUES && width >= NARROWEST;
        let values =
            index.floats(name).filter(|values| is_large && values.iter().all(|value| value.is_finite()))?;
        let is_tied = |unit: &&Unit| {
            let weights = || index.floats(index.graph.node[unit.node].input_at(1)).unwrap_or_default();
            unit.layer().is_some_and(|layer| match layer.axis {
                0 => layer.shape == [rows, width] && weights() == values,
                _ => layer.shape == [width, rows] && transposed(&weights(), width) == values,
            })
        };
        let tied_layer = units.iter().find(is_tied).and_then(Unit::layer).map(|layer| layer.name.clone());
        Some(Table { constant: name.to_owned(), rows, tied_layer })
    };
    BTreeSet::from_iter(gathered).into_iter().filter_map(table).collect()
}
