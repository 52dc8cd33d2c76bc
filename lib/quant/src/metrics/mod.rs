//! Accuracy against labels, and likeness to another model's outputs.

mod explained;
mod labels;
mod likeness;
mod perplexity;

use std::borrow::Cow;
use std::collections::HashMap;

use muster_tensor::Array;

pub use self::labels::Accuracy;
pub use self::likeness::{Likeness, cosine, divergence};
pub use self::perplexity::Perplexity;
use crate::arrays::floats_of;

/// A float output, as rows of scores along its last axis that is longer than 1.
pub struct Scores<'a> {
    pub name: &'a str,
    values: Cow<'a, [f32]>,
    samples: usize,
    /// Of one sample.
    shape: Vec<usize>,
}

impl<'a> Scores<'a> {
    /// `None` unless it is of floats. Its first axis is that of the samples.
    pub fn of(array: &'a Array<'_>) -> Option<Self> {
        let (&samples, shape) = array.shape.split_first()?;
        Some(Self { name: &array.name, values: floats_of(array)?, samples, shape: longer_axes(shape) })
    }

    pub fn is_finite(&self) -> bool {
        self.values.iter().all(|value| value.is_finite())
    }

    fn classes(&self) -> usize {
        self.shape.last().map_or(1, |&length| length.max(1))
    }

    fn sample(&self, place: usize) -> &[f32] {
        let size = self.shape.iter().product::<usize>();
        &self.values[place * size..][..size]
    }
}

/// A running mean.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    fn add(&mut self, value: impl Into<f64>) {
        self.sum += value.into();
        self.count += 1;
    }

    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

fn first_greatest(row: &[f32]) -> usize {
    (0..row.len()).fold(0, |best, place| if row[place] > row[best] { place } else { best })
}

/// Whether a row of several numbers adds up to 1, none being negative.
fn are_probabilities(row: &[f32]) -> bool {
    let total: f64 = row.iter().copied().map(f64::from).sum();
    row.len() > 1 && row.iter().all(|&score| score >= 0.0) && (total - 1.0).abs() < 5e-3
}

pub fn longer_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&length| length != 1).collect()
}

/// How often each answer came.
#[derive(Default)]
struct Counts(HashMap<u64, u64>);

impl Counts {
    fn add(&mut self, answer: u64) {
        *self.0.entry(answer).or_default() += 1;
    }

    fn share_of_commonest(&self, answers: usize) -> f64 {
        let mut counts = Vec::from_iter(self.0.values().copied());
        counts.sort_unstable();
        counts.iter().rev().take(answers).sum::<u64>() as f64 / counts.iter().sum::<u64>().max(1) as f64
    }
}
