//! Which nodes run on integers, and so which tensors are quantised.
//!
//! An integer convolution needs a quantised output, and a product of matrices can give a float one. A node between
//! layers joins them only if its inputs are quantised anyway and a later integer node wants its output.

use std::collections::{BTreeSet, HashSet};

use super::{Kind, Layer, Network, Unit};
use crate::onnx::graph::Index;

/// What is quantised besides the layers.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub matmul_outputs: bool,
    pub products: bool,
    pub arithmetic: bool,
}

impl Reach {
    pub const WIDEST: Self = Self { matmul_outputs: true, products: true, arithmetic: true };
}

pub struct Placement<'a> {
    /// In the graph's order.
    pub units: Vec<&'a Unit>,
    /// The tensors that pass through a QuantizeLinear.
    pub tensors: BTreeSet<&'a str>,
    /// Those of them that an integer kernel writes.
    pub integer_outputs: BTreeSet<&'a str>,
}

impl Network {
    /// The `kept` nodes stay in float. `has_range` tells which tensors can be quantised at all.
    pub fn place(
        &self,
        is_chosen: impl Fn(&Layer) -> bool,
        kept: &HashSet<usize>,
        reach: Reach,
        has_range: impl Fn(&str) -> bool,
    ) -> Placement<'_> {
        let index = Index::new(self.model.graph());
        let needs_output = |unit: &Unit| unit.layer().is_some_and(|layer| layer.is_convolution);
        let computes = |unit: &&Unit| {
            let is_wanted = unit.layer().map_or(unit.kind == Kind::Product && reach.products, &is_chosen);
            is_wanted
                && unit.inputs.iter().all(|input| has_range(input))
                && (has_range(&unit.output) || !needs_output(unit))
        };
        let free = || self.units.iter().filter(|unit| !kept.contains(&unit.node));
        let mut units: Vec<&Unit> = free().filter(computes).collect();
        let writes_integers = |unit: &&&Unit| {
            needs_output(unit)
                || (reach.matmul_outputs && has_range(&unit.output) && !index.is_output(&unit.output))
        };
        let mut integer_outputs: BTreeSet<&str> =
            units.iter().filter(writes_integers).map(|unit| &*unit.output).collect();
        let mut wanted: BTreeSet<&str> =
            units.iter().flat_map(|unit| &unit.inputs).map(String::as_str).collect();

        let (mut available, mut possible) = (&wanted | &integer_outputs, Vec::new());
        for unit in free() {
            let is_allowed =
                unit.kind == Kind::Movement || (unit.kind == Kind::Arithmetic && reach.arithmetic);
            let is_inner = has_range(&unit.output) && !index.is_output(&unit.output);
            if is_allowed && is_inner && unit.inputs.iter().all(|input| available.contains(&**input)) {
                available.insert(&unit.output);
                possible.push(unit);
            }
        }
        for unit in possible.into_iter().rev() {
            if wanted.contains(&*unit.output) {
                wanted.extend(unit.inputs.iter().map(String::as_str));
                integer_outputs.insert(&unit.output);
                units.push(unit);
            }
        }
        units.sort_by_key(|unit| unit.node);
        Placement { units, tensors: &wanted | &integer_outputs, integer_outputs }
    }
}
