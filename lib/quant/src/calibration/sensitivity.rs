//! Ranks layers by the harm that quantising each alone does, against the time that it would take in float.
//!
//! Each measurement loads the whole model. So that their count does not grow with the model, the layers of a very deep
//! one are measured in groups, and the worst groups are halved. Small errors add up, so a group's is shared out.

use std::collections::HashSet;

use super::{Sensitivity, probe};
use crate::network::{Layer, Reach, Unit};
use crate::runtime::Runtime;
use crate::samples::Samples;
use crate::settings::Settings;
use crate::{Quantiser, Result};

/// Up to this many layers are measured one by one.
const GROUPS: usize = 160;
const HALVINGS: usize = 32;
/// A float layer among integer ones converts and reorders each value, which takes as long as this many products.
const WORK_PER_VALUE: f64 = 50.0;

fn work_of(unit: &Unit, layer: &Layer, quantiser: &Quantiser<'_>) -> f64 {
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
}

pub fn rank(
    runtime: &Runtime,
    quantiser: &Quantiser<'_>,
    samples: &Samples<'_>,
    progress: impl Fn(usize, usize),
) -> Result<Vec<Sensitivity>> {
    // A layer whose input was never finite cannot be quantised, and has no place in the ranking.
    let possible = quantiser.place(|_| true, &quantiser.faulty, Reach::WIDEST).units;
    let layers = Vec::from_iter(possible.into_iter().filter_map(|unit| Some((unit, unit.layer()?))));
    if layers.is_empty() {
        let problem = "no layer gets finite values from these samples; check how they were scaled";
        return Err(quantiser.network.model.fault(problem));
    }
    let exact = &probe::outputs_of(runtime, &quantiser.network.model, samples)?;
    let count = layers.len().min(GROUPS);
    let halvings = (layers.len() - count).min(HALVINGS);
    let mut done = 0..;
    let mut measure = |layers| {
        progress(done.next().unwrap_or(0), count + 2 * halvings);
        let mut group = Group { layers, error: 0.0 };
        let names: HashSet<&str> = group.layers.iter().map(|(_, layer)| &*layer.name).collect();
        let is_chosen = |layer: &Layer| names.contains(&*layer.name);
        let alone = quantiser.with_nodes(&Settings::default(), is_chosen, &quantiser.faulty)?;
        group.error = probe::relative_error(exact, &probe::outputs_of(runtime, &alone.model, samples)?);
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
    for Group { layers, error } in groups {
        ranking.extend(layers.iter().map(|(unit, layer)| Sensitivity {
            layer: layer.name.clone(),
            error: error / layers.len() as f64,
            work: work_of(unit, layer, quantiser),
        }));
    }
    let total: f64 = ranking.iter().map(|layer| layer.work).sum();
    ranking.iter_mut().for_each(|layer| layer.work /= total);
    ranking.sort_by(|one, other| (other.error / other.work).total_cmp(&(one.error / one.work)));
    Ok(ranking)
}
