//! Rounds the weights of every layer, as its scheme needs them.

use std::collections::HashMap;

use rayon::prelude::*;

use super::blocks::Blocks;
use super::grid::Grids;
use super::weights::{Float, Rounded};
use crate::network::{Layer, Placement, Scheme, Unit};
use crate::onnx::tensor::transposed;
use crate::{Problem, Result, Settings, Statistics};

/// By the places of their nodes.
pub struct Constants {
    /// Of static and dynamic layers.
    pub rounded: HashMap<usize, Rounded>,
    pub blocks: HashMap<usize, Blocks>,
}

impl Constants {
    pub fn new(
        placement: &Placement<'_>,
        grids: &Grids<'_>,
        statistics: &Statistics,
        settings: &Settings,
    ) -> Result<Self> {
        let Placement { network, schemes, index, .. } = placement;
        let floats = |unit: &Unit, layer: &Layer| {
            let [weights, bias] = [1, 2]
                .map(|place| index.floats(index.graph.node[unit.node].input_at(place)).unwrap_or_default());
            match weights.iter().chain(&bias).fold(true, |all, value| all & value.is_finite()) {
                true => Ok([weights, bias]),
                false => Err(network.model.fault(Problem::WeightsNotFinite(layer.name.clone()))),
            }
        };
        let round = |&(unit, layer): &(&Unit, &Layer)| {
            let (node, [weights, bias]) = (&index.graph.node[unit.node], floats(unit, layer)?);
            let is_static = schemes[unit.node] == Scheme::Int8;
            let input = statistics.inputs.get(&layer.name);
            let mut means = input.filter(|_| settings.bias_correction).map(|input| input.means.clone());
            let factors = network.mean_factors.get(&layer.name).into_iter().flatten();
            means.iter_mut().flatten().zip(factors).for_each(|(mean, factor)| *mean *= factor);
            let steps = node.find("dilations").and_then(|steps| steps.ints.iter().max());
            let dilation = steps.map_or(1, |&step| step.clamp(1, 64));
            let float = Float {
                layer,
                weights: &weights,
                bias: if is_static { &bias } else { &[] },
                input_means: means.as_deref().unwrap_or_default(),
                input_scale: if is_static { grids[&*unit.inputs[0]].scale } else { 1.0 },
                correlation: input.map_or(0.0, |input| (0..dilation).map(|_| input.correlation).product()),
            };
            let weights = float.round(settings);
            let takes_bias =
                is_static && (!bias.is_empty() || (means.is_some() && node.operator() != "MatMul"));
            Ok((unit.node, Rounded { bias: takes_bias.then(|| float.round_bias(&weights)), ..weights }))
        };
        let is_rounded = |(unit, _): &&(&Unit, &Layer)| {
            placement.units.contains_key(&unit.node) || schemes[unit.node] == Scheme::Dynamic
        };
        let layers = Vec::from_iter(network.layers());
        let mut blocks = HashMap::new();
        for &(unit, layer) in &layers {
            let Scheme::Weights(bits) = schemes[unit.node] else { continue };
            let [weights, _] = floats(unit, layer)?;
            let by_channel = if layer.axis == 0 { weights } else { transposed(&weights, layer.shape[0]) };
            blocks.insert(unit.node, Blocks::new(&by_channel, layer.shape[layer.axis], bits));
        }
        Ok(Self { rounded: layers.par_iter().filter(is_rounded).map(round).collect::<Result<_>>()?, blocks })
    }
}
