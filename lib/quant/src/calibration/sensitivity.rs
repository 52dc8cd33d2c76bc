//! Ranks layers by the harm that quantising each alone does, against the time that it would take in float.

use super::Sensitivity;
use crate::metrics::floats_of;
use crate::network::{Layer, Unit};
use crate::runtime::{Runner, Runtime};
use crate::samples::{Batch, Samples};
use crate::settings::Settings;
use crate::{Quantiser, Result};

/// The error varies little between samples, and the model is run on these once for each layer.
const SAMPLES: usize = 16;
/// A float layer among integer ones converts and reorders each value, which takes as long as this many products.
const WORK_PER_VALUE: f64 = 50.0;

/// The values of each float output, batch after batch.
fn outputs_of(mut runner: Runner, batches: &[Batch<'_>]) -> Result<Vec<Vec<Vec<f32>>>> {
    let run = |batch| {
        runner.run(batch, |outputs| Ok(outputs.iter().filter_map(floats_of).map(Into::into).collect()))
    };
    batches.iter().map(run).collect()
}

/// The mean over outputs of the squared error, over the variance.
fn relative_error(exact: &[Vec<Vec<f32>>], found: &[Vec<Vec<f32>>]) -> f64 {
    let of_output = |(exact, found): (&Vec<f32>, &Vec<f32>)| {
        let mean = exact.iter().map(|&value| f64::from(value)).sum::<f64>() / exact.len().max(1) as f64;
        let spread: f64 = exact.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum();
        let squares = exact.iter().zip(found).map(|(&exact, &found)| f64::from(exact - found).powi(2));
        // A single number has no spread, and an output whose shape changed is wholly wrong.
        let error = squares.sum::<f64>() / if spread > 0.0 { spread } else { 1.0 + mean * mean };
        if exact.len() == found.len() && error.is_finite() { error } else { 1.0 }
    };
    let errors: Vec<f64> = exact.iter().flatten().zip(found.iter().flatten()).map(of_output).collect();
    errors.iter().sum::<f64>() / errors.len().max(1) as f64
}

fn work_of(unit: &Unit, layer: &Layer, quantiser: &Quantiser<'_>) -> f64 {
    let count = |name: &str| quantiser.statistics.histograms.get(name).map(|histogram| histogram.count());
    let channels = layer.shape[layer.axis] as f64;
    let depth = layer.shape.iter().product::<usize>() as f64 / channels;
    let read = count(&unit.inputs[0]).unwrap_or(0.0);
    let written = count(&unit.output).unwrap_or(read / depth * channels);
    written * depth + WORK_PER_VALUE * (read + written)
}

pub fn rank(
    runtime: &Runtime,
    quantiser: &Quantiser<'_>,
    samples: &Samples<'_>,
    progress: impl Fn(usize, usize),
) -> Result<Vec<Sensitivity>> {
    let runner = runtime.load(&quantiser.network.model)?;
    let few = samples.at_most(SAMPLES);
    let batches: Vec<Batch<'_>> = few.batches(runner.inputs(), 1)?.collect::<Result<_>>()?;
    let exact = outputs_of(runner, &batches)?;
    let (mut ranking, count) = (Vec::new(), quantiser.network.layers().count());
    for (done, (unit, layer)) in quantiser.network.layers().enumerate() {
        progress(done, count);
        let alone = quantiser.with_layers(&Settings::default(), |other| other.name == layer.name)?;
        // A layer whose input was never finite cannot be quantised, and has no place in the ranking.
        if alone.int8_layers > 0 {
            let error = relative_error(&exact, &outputs_of(runtime.load(&alone.model)?, &batches)?);
            ranking.push(Sensitivity {
                layer: layer.name.clone(),
                error,
                work: work_of(unit, layer, quantiser),
            });
        }
    }
    progress(count, count);
    if ranking.is_empty() {
        return Err(quantiser
            .network
            .model
            .fault("no layer gets finite values from these samples; check how they were scaled"));
    }
    let total: f64 = ranking.iter().map(|layer| layer.work).sum();
    ranking.iter_mut().for_each(|layer| layer.work /= total);
    ranking.sort_by(|one, other| (other.error / other.work).total_cmp(&(one.error / one.work)));
    Ok(ranking)
}
