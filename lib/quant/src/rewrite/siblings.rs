//! Products of one input, such as attention's queries, keys and values, run faster as one product that is then split.

use std::collections::{BTreeMap, HashMap};

use super::weights::Rounded;
use crate::network::{Layer, Placement, Unit};

/// The groups that can be joined without a change to any result, by the place of their first node.
pub fn find<'a>(
    placement: &Placement<'a>,
    layers: &HashMap<usize, Rounded>,
) -> HashMap<usize, Vec<&'a Unit>> {
    let mut by_input = BTreeMap::<(&str, bool), Vec<&Unit>>::new();
    let rounded = placement.network.units.iter().filter(|unit| layers.contains_key(&unit.node));
    for unit in rounded.filter(|_| placement.network.allows_scales_per_channel()) {
        let Some(Layer { shape, added_bias: Some(bias), .. }) = unit.layer() else { continue };
        let Rounded { zero_point, scales, .. } = &layers[&unit.node];
        let has_plain_bias = placement.index.float_shape(&bias.constant).is_some_and(|axes| axes.len() == 1);
        let ends_in_float = !placement.integer_outputs.contains(&*unit.output);
        if has_plain_bias && ends_in_float && *zero_point == 0 && shape[1..] == [scales.len()] {
            by_input
                .entry((&unit.inputs[0], placement.units.contains_key(&unit.node)))
                .or_default()
                .push(unit);
        }
    }
    let groups = by_input.into_values().filter(|group| group.len() > 1);
    groups.map(|group| (group[0].node, group)).collect()
}

/// The codes of matrices of `rows` rows, side by side.
pub fn side_by_side(matrices: &[&Rounded], rows: usize) -> Vec<i8> {
    let pieces = |row| matrices.iter().filter_map(move |each| each.codes.chunks(each.scales.len()).nth(row));
    Vec::from_iter((0..rows).flat_map(pieces)).concat()
}
