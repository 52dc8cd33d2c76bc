//! Products of one input, such as attention's queries, keys and values, run faster as one product that is then split.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::weights::Rounded;
use crate::network::{Placement, Unit};
use crate::onnx::graph::Index;

/// The groups that can be joined without a change to any result, by the place of their first node.
pub fn find<'a>(
    placement: &Placement<'a>,
    index: &Index<'_>,
    has_scale_per_channel: impl Fn(&Unit) -> bool,
) -> HashMap<usize, Vec<&'a Unit>> {
    let mut by_input = BTreeMap::<&str, Vec<&Unit>>::new();
    let placed: HashSet<usize> = placement.units.iter().map(|unit| unit.node).collect();
    for &unit in &placement.units {
        let Some((at, place)) = unit.layer().and_then(|layer| layer.added_bias) else { continue };
        let has_plain_bias =
            index.float_shape(index.graph.node[at].input_at(place)).is_some_and(|shape| shape.len() == 1);
        let ends_in_float = !placement.integer_outputs.contains(&*unit.output) && !placed.contains(&at);
        if has_plain_bias && ends_in_float && has_scale_per_channel(unit) {
            by_input.entry(&unit.inputs[0]).or_default().push(unit);
        }
    }
    let groups = by_input.into_values().filter(|group| group.len() > 1);
    groups.filter_map(|group| Some((group.iter().map(|unit| unit.node).min()?, group))).collect()
}

/// The codes of matrices of `rows` rows, side by side.
pub fn side_by_side(matrices: &[&Rounded], rows: usize) -> Vec<i8> {
    let mut codes = Vec::with_capacity(matrices.iter().map(|matrix| matrix.codes.len()).sum());
    for row in 0..rows {
        for matrix in matrices {
            codes.extend_from_slice(&matrix.codes[row * matrix.scales.len()..][..matrix.scales.len()]);
        }
    }
    codes
}
