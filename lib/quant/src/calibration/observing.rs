//! Runs a model with inner tensors among its outputs, one sample at a time, and keeps only their statistics.

use std::collections::HashMap;

use muster_tensor::{Array, Dtype};
use rayon::prelude::*;

use super::probe::Probe;
use crate::arrays::floats_of;
use crate::network::{Layer, Network, Scheme, Unit};
use crate::statistics::LayerInput;
use crate::statistics::histogram::Tally;
use crate::{Result, Settings, Statistics};

/// Sums over a layer's input.
struct InputSums<'a> {
    layer: &'a Layer,
    input: &'a str,
    /// By channel.
    sums: Vec<f64>,
    terms: usize,
    /// Over all channels.
    squares: f64,
    /// Of the squared differences between neighbours, of which there are `pairs`.
    steps: f64,
    pairs: usize,
}

/// The sum of `term` over two slices, in lanes that a vector unit adds at once.
fn sum_over(one: &[f32], other: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    const LANES: usize = 8;
    let ((ones, one_rest), (others, other_rest)) = (one.as_chunks::<LANES>(), other.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (one, other) in ones.iter().zip(others) {
        (0..LANES).for_each(|lane| sums[lane] += term(one[lane], other[lane]));
    }
    let rest = one_rest.iter().zip(other_rest).map(|(&one, &other)| term(one, other));
    sums.into_iter().chain(rest).map(f64::from).sum()
}

impl<'a> InputSums<'a> {
    fn new((unit, layer): (&'a Unit, &'a Layer)) -> Self {
        Self { layer, input: &unit.inputs[0], sums: Vec::new(), terms: 0, squares: 0.0, steps: 0.0, pairs: 0 }
    }

    fn add(&mut self, array: &Array<'_>, values: &[f32]) {
        let axis = match self.layer {
            Layer { is_convolution: true, .. } => 1,
            Layer { is_input_transposed: true, .. } => 0,
            _ => array.shape.len().saturating_sub(1),
        };
        let Some((&channels, inner)) = array.shape.get(axis..).and_then(<[_]>::split_first) else { return };
        let run: usize = inner.iter().product();
        if values.is_empty() {
            return;
        }
        self.sums.resize(channels, 0.0);
        self.terms += values.len() / channels;
        // Neighbours along the first axis of space lie this far apart.
        let apart: usize = inner.iter().skip(1).product();
        for block in values.chunks(channels * run) {
            for (sum, values) in self.sums.iter_mut().zip(block.chunks(run)) {
                if !self.layer.is_convolution {
                    *sum += values.iter().copied().map(f64::from).sum::<f64>();
                    continue;
                }
                *sum += sum_over(values, values, |value, _| value);
                self.squares += sum_over(values, values, |value, _| value * value);
                let step = |one, next| (one - next) * (one - next);
                self.steps += sum_over(&values[..run - apart], &values[apart..], step);
                self.pairs += run - apart;
            }
        }
    }

    fn finish(&self) -> LayerInput {
        let means: Vec<f64> = self.sums.iter().map(|sum| sum / self.terms as f64).collect();
        let spread = self.squares / self.terms as f64 - means.iter().map(|mean| mean * mean).sum::<f64>();
        let correlation = 1.0 - self.steps / self.pairs as f64 / 2.0 / (spread / means.len() as f64);
        LayerInput {
            means: means.iter().map(|&mean| mean as f32).collect(),
            correlation: if correlation.is_finite() { correlation.clamp(0.0, 1.0) as f32 } else { 0.0 },
        }
    }
}

/// A histogram of each tensor that any settings could quantise, and what each layer reads.
pub fn statistics(probe: Probe<'_>, network: &Network) -> Result<Statistics> {
    let watched = network.place(&network.all(Scheme::Int8), &Settings::widest(), |_| true).tensors;
    let mut tallies: Vec<(&str, Tally)> = watched.iter().map(|&name| (name, Tally::default())).collect();
    let mut sums: Vec<InputSums<'_>> = network.layers().map(InputSums::new).collect();
    probe.run(&network.model, &watched, |batch, outputs| {
        let floats = batch.arrays.iter().chain(outputs).filter(|array| array.dtype == Dtype::F32);
        let seen: HashMap<&str, _> =
            floats.filter_map(|array| Some((&*array.name, (array, floats_of(array)?)))).collect();
        tallies.par_iter_mut().for_each(|(name, tally)| {
            seen.get(name).inspect(|(_, values)| tally.add(values));
        });
        sums.par_iter_mut().for_each(|sums| {
            seen.get(sums.input).inspect(|(array, values)| sums.add(array, values));
        });
        Ok(())
    })?;
    let histograms =
        tallies.iter().filter_map(|(name, tally)| Some(((*name).to_owned(), tally.finish()?))).collect();
    let inputs = sums.iter().map(|sums| (sums.layer.name.clone(), sums.finish())).collect();
    Ok(Statistics { samples: probe.samples.count(), histograms, inputs, ..Statistics::default() })
}
