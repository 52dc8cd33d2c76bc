//! Ranks layers by the harm that quantising each alone does, against the time that it would take in float.
//!
//! Each measurement loads the whole model. So that their count does not grow with the model, the layers of a very deep
//! one are measured in groups, and the worst groups are halved. Small errors add up, so a group's is shared out.

use super::outputs::{cosine_distance, mean_divergence, relative_error};
use super::probe::Probe;
use crate::network::{Layer, Scheme, Unit};
use crate::{Problem, Quantiser, Result, Sensitivity, Settings};

/// Up to this many layers are measured one by one.
const GROUPS: usize = 160;
const HALVINGS: usize = 32;
/// A float layer among integer ones converts and reorders each value, which takes as long as this many products.
const WORK_PER_VALUE: f64 = 50.0;

fn work_of(unit: &Unit, layer: &Layer, quantiser: &Quantiser) -> f64 {
    let count = |name: &str| quantiser.statistics.histograms.get(name).map(|histogram| histogram.count());
    let channels = layer.shape[layer.axis] as f64;
    let depth = layer.shape.iter().product::<usize>() as f64 / channels;
    let read = count(&unit.inputs[0]).unwrap_or(0.0);
    let written = count(&unit.output).unwrap_or(read / depth * channels);
    written * depth + WORK_PER_VALUE * (read + written)
}

/// Neighbouring layers, and the error of quantising just them.
struct Group<'a> {
    layers: &'a [(&'a Unit, &'a Layer)],
    error: f64,
    divergence: f64,
    cosine_distance: f64,
}

/// Fills in the ranking of the `quantiser`'s statistics.
pub fn rank(probe: Probe<'_>, quantiser: &mut Quantiser, progress: impl Fn(usize, usize)) -> Result<()> {
    // A layer whose input was never finite cannot be quantised, and has no place in the ranking.
    let possible = quantiser.widest().units;
    let layers = Vec::from_iter(possible.into_values().filter_map(|unit| Some((unit, unit.layer()?))));
    if layers.is_empty() {
        return Err(quantiser.network.model.fault(Problem::NoFiniteLayer));
    }
    let exact = &probe.outputs_of(&quantiser.network.model)?;
    let count = layers.len().min(GROUPS);
    let halvings = (layers.len() - count).min(HALVINGS);
    let all_float = quantiser.schemes(|_| Scheme::Float);
    let mut done = 0..;
    let mut measure = |layers| {
        progress(done.next().unwrap_or(0), count + 2 * halvings);
        let mut group = Group { layers, error: 0.0, divergence: 0.0, cosine_distance: 0.0 };
        let mut schemes = all_float.clone();
        group.layers.iter().for_each(|(unit, _)| schemes[unit.node] = Scheme::Int8);
        let alone = quantiser.with_schemes(&Settings::default(), &schemes)?;
        let found = &probe.outputs_of(&alone.model)?;
        group.error = relative_error(exact, found);
        group.divergence = mean_divergence(exact, found);
        group.cosine_distance = cosine_distance(exact, found);
        Ok(group)
    };
    let edge = |place: usize| place * layers.len() / count;
    let mut groups: Vec<Group<'_>> =
        (0..count).map(|place| measure(&layers[edge(place)..edge(place + 1)])).collect::<Result<_>>()?;
    for _ in 0..halvings {
        let divisible = (0..groups.len()).filter(|&at| groups[at].layers.len() > 1);
        let worst = divisible.max_by(|&one, &other| groups[one].error.total_cmp(&groups[other].error));
        let worst = groups.swap_remove(worst.expect("there are more layers than groups")).layers;
        let (first, second) = worst.split_at(worst.len() / 2);
        groups.extend([measure(first)?, measure(second)?]);
    }
    progress(1, 1);

    let mut ranking = Vec::new();
    for Group { layers, error, divergence, cosine_distance } in groups {
        ranking.extend(layers.iter().map(|(unit, layer)| Sensitivity {
            layer: layer.name.clone(),
            error: error / layers.len() as f64,
            divergence: divergence / layers.len() as f64,
            cosine_distance: cosine_distance / layers.len() as f64,
            work: work_of(unit, layer, quantiser),
        }));
    }
    let total: f64 = ranking.iter().map(|layer| layer.work).sum();
    ranking.iter_mut().for_each(|layer| layer.work /= total);
    ranking.sort_by(|one, other| (other.error / other.work).total_cmp(&(one.error / one.work)));
    quantiser.statistics.ranking = ranking;
    Ok(())
}
