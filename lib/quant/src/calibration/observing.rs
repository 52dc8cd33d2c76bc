//! Runs a model with inner tensors among its outputs, one sample at a time, and keeps only their statistics.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_tensor::{Array, Dtype};
use rayon::prelude::*;

use super::probe::Probe;
use crate::arrays::floats_of;
use crate::network::{Channels, Layer, Network, Scheme, Unit};
use crate::statistics::LayerInput;
use crate::statistics::histogram::{Histogram, Tally};
use crate::{Result, Settings, Statistics};

/// Sums over a layer's input.
struct InputSums<'a> {
    layer: &'a Layer,
    input: &'a str,
    /// By channel.
    sums: Vec<f64>,
    terms: usize,
    /// By channel too, but not for a convolution.
    channel_squares: Vec<f64>,
    extremes: Vec<[f32; 2]>,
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
        Self {
            layer,
            input: &unit.inputs[0],
            sums: Vec::new(),
            terms: 0,
            channel_squares: Vec::new(),
            extremes: Vec::new(),
            squares: 0.0,
            steps: 0.0,
            pairs: 0,
        }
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
        if !self.layer.is_convolution {
            return self.add_rows(values, run);
        }
        // Neighbours along the first axis of space lie this far apart.
        let apart: usize = inner.iter().skip(1).product();
        for block in values.chunks(channels * run) {
            for (sum, values) in self.sums.iter_mut().zip(block.chunks(run)) {
                *sum += sum_over(values, values, |value, _| value);
                self.squares += sum_over(values, values, |value, _| value * value);
                let step = |one, next| (one - next) * (one - next);
                self.steps += sum_over(&values[..run - apart], &values[apart..], step);
                self.pairs += run - apart;
            }
        }
    }

    /// Of a product's input, in which each channel has `run` values in a row.
    fn add_rows(&mut self, values: &[f32], run: usize) {
        let channels = self.sums.len();
        self.channel_squares.resize(channels, 0.0);
        self.extremes.resize(channels, [0.0; 2]);
        for block in values.chunks(channels * run) {
            let tallies = self.sums.iter_mut().zip(&mut self.channel_squares).zip(&mut self.extremes);
            for (((sum, squares), [low, high]), values) in tallies.zip(block.chunks(run)) {
                for &value in values {
                    *sum += f64::from(value);
                    *squares += f64::from(value).powi(2);
                    (*low, *high) = (low.min(value), high.max(value));
                }
            }
        }
    }

    fn channels(&self) -> Channels {
        let terms = self.terms as f64;
        let variance = |(sum, squares): (&f64, &f64)| (squares / terms - (sum / terms).powi(2)) as f32;
        let variances = self.sums.iter().zip(&self.channel_squares).map(variance).collect();
        Channels { extremes: self.extremes.clone(), means: self.finish().means, variances }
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
    let all = network.all(Scheme::Int8);
    let mut sums: Vec<InputSums<'_>> = network.layers().map(InputSums::new).collect();
    let mut histograms =
        observe(probe, network, &network.place(&all, &Settings::widest(), |_| true).tensors, &mut sums)?;
    let inputs = sums.iter().map(|sums| (sums.layer.name.clone(), sums.finish())).collect();
    let smoothing =
        network.best_smoothing(&sums.iter().map(|sums| (&*sums.layer.name, sums.channels())).collect());
    if !smoothing.is_empty() {
        let (smoothed, _) = &network.smoothed(&smoothing, &all);
        let layers = smoothed.layers().filter(|(_, layer)| smoothed.mean_factors.contains_key(&layer.name));
        histograms.extend(observe(
            probe,
            smoothed,
            &layers.map(|(unit, _)| &*unit.inputs[0]).collect(),
            &mut [],
        )?);
    }
    Ok(Statistics { samples: probe.samples.count(), histograms, inputs, smoothing, ..Statistics::default() })
}

/// The histograms of the `watched` tensors that are ever finite.
fn observe(
    probe: Probe<'_>,
    network: &Network,
    watched: &BTreeSet<&str>,
    sums: &mut [InputSums<'_>],
) -> Result<BTreeMap<String, Histogram>> {
    let mut tallies: Vec<(&str, Tally)> = watched.iter().map(|&name| (name, Tally::default())).collect();
    probe.run(&network.model, watched, |batch, outputs| {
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
    Ok(tallies.iter().filter_map(|(name, tally)| Some(((*name).to_owned(), tally.finish()?))).collect())
}
