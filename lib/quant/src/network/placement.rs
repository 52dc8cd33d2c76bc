//! Which nodes run on integers, and so which tensors are quantised.
//!
//! An integer convolution needs a quantised output, and a product of matrices can give a float one. A node between
//! layers joins them only if its inputs are quantised anyway and a later integer node wants its output.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Network, Unit};
use crate::onnx::graph::Index;
use crate::{Precision, Settings};

/// How a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// With calibrated ranges, if it has an integer kernel and the settings allow that.
    Int8,
    /// A layer whose input's range is found in each run.
    Dynamic,
    /// A layer whose weights have so many bits, and whose input stays as it is.
    Weights(u8),
    /// For a layer, which needs less to stay in float than other nodes do.
    Float,
    /// In float, between nodes that keep the runtime from giving it an integer kernel.
    Fenced,
}

pub struct Placement<'a> {
    pub network: &'a Network,
    pub schemes: Vec<Scheme>,
    pub index: Index<'a>,
    /// Those that run on integers, by their place in the graph.
    pub units: BTreeMap<usize, &'a Unit>,
    /// The tensors that pass through a QuantizeLinear.
    pub tensors: BTreeSet<&'a str>,
    /// Those of them that an integer kernel writes.
    pub integer_outputs: BTreeSet<&'a str>,
}

impl Network {
    /// The same scheme for each node.
    pub fn all(&self, scheme: Scheme) -> Vec<Scheme> {
        vec![scheme; self.model.graph().node.len()]
    }

    /// There is a scheme for each node. `has_range` tells which tensors can be quantised at all.
    pub fn place(
        &self,
        schemes: &[Scheme],
        settings: &Settings,
        has_range: impl Fn(&str) -> bool,
    ) -> Placement<'_> {
        let index = Index::new(self.model.graph());
        let is_allowed = |unit: &&Unit| match unit.kind {
            _ if schemes[unit.node] != Scheme::Int8 => false,
            Kind::Product => settings.products == Precision::Int8,
            Kind::Arithmetic => settings.between_layers == Precision::Int8,
            Kind::Layer(_) | Kind::Movement => true,
        };
        let multiplies = |unit: &&Unit| matches!(unit.kind, Kind::Layer(_) | Kind::Product);
        let (mut units, between): (Vec<&Unit>, Vec<_>) =
            self.units.iter().filter(is_allowed).partition(multiplies);
        let needs_output = |unit: &Unit| unit.layer().is_some_and(|layer| layer.is_convolution);
        let is_inner = |unit: &Unit| has_range(&unit.output) && !index.is_output(&unit.output);
        units.retain(|unit| unit.inputs.iter().all(|input| has_range(input)));
        units.retain(|unit| has_range(&unit.output) || !needs_output(unit));
        let writes_integers = |unit: &&&Unit| {
            needs_output(unit) || (settings.matmul_outputs == Precision::Int8 && is_inner(unit))
        };
        let mut integer_outputs: BTreeSet<&str> =
            units.iter().filter(writes_integers).map(|unit| &*unit.output).collect();
        let mut wanted = BTreeSet::from_iter(units.iter().flat_map(|unit| &unit.inputs).map(String::as_str));

        let mut available = &wanted | &integer_outputs;
        let mut possible = Vec::new();
        for unit in between {
            if is_inner(unit) && unit.inputs.iter().all(|input| available.contains(&**input)) {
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
        let units = units.into_iter().map(|unit| (unit.node, unit)).collect();
        let tensors = &wanted | &integer_outputs;
        Placement { network: self, schemes: schemes.to_vec(), index, units, tensors, integer_outputs }
    }
}
