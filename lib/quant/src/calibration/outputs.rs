//! A model's outputs for a few samples, and how far another form's lie from them.

use std::collections::HashSet;

use muster_tensor::Array;
use rayon::prelude::*;

use crate::Model;
use crate::arrays::floats_of;
use crate::metrics::{cosine, divergence, longer_axes};

/// One float output for one sample.
pub struct Output {
    values: Vec<f32>,
    /// The length of its rows, if it is the first and may be scores: one row, or one for each token.
    classes: Option<usize>,
}

/// Sample after sample.
pub type Outputs = Vec<Output>;

pub fn own_floats(model: &Model, outputs: &[Array<'_>]) -> Outputs {
    let own: HashSet<&str> = model.graph().output.iter().map(|output| &*output.name).collect();
    let floats = outputs.iter().filter(|array| own.contains(&*array.name));
    let floats = floats.filter_map(|array| Some((longer_axes(&array.shape), floats_of(array)?)));
    let output = |(place, (axes, values)): (usize, (Vec<usize>, _))| Output {
        classes: axes.last().copied().filter(|&length| place == 0 && length > 0 && axes.len() <= 2),
        values: Vec::from(values),
    };
    floats.enumerate().map(output).collect()
}

/// The mean of `distance` over the outputs that have one. One whose shape changed, or that is not finite, counts 1.
fn mean(exact: &Outputs, found: &Outputs, distance: impl Fn(&Output, &[f32]) -> Option<f64> + Sync) -> f64 {
    let of_output = |(exact, found): (&Output, &Output)| match exact.values.len() == found.values.len() {
        true => distance(exact, &found.values).map(|apart| if apart.is_finite() { apart } else { 1.0 }),
        false => Some(1.0),
    };
    let distances: Vec<f64> = exact.par_iter().zip(found).filter_map(of_output).collect();
    distances.iter().sum::<f64>() / distances.len().max(1) as f64
}

/// The squared error, over the variance.
pub fn relative_error(exact: &Outputs, found: &Outputs) -> f64 {
    mean(exact, found, |Output { values: exact, .. }, found| {
        let mean = exact.iter().map(|&value| f64::from(value)).sum::<f64>() / exact.len().max(1) as f64;
        let spread: f64 = exact.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum();
        let squares = exact.iter().zip(found).map(|(&exact, &found)| f64::from(exact - found).powi(2));
        // A single number has no spread.
        Some(squares.sum::<f64>() / if spread > 0.0 { spread } else { 1.0 + mean * mean })
    })
}

pub fn cosine_distance(exact: &Outputs, found: &Outputs) -> f64 {
    mean(exact, found, |exact, found| Some((1.0 - cosine(&exact.values, found)).max(0.0)))
}

pub fn mean_divergence(exact: &Outputs, found: &Outputs) -> f64 {
    mean(exact, found, |Output { values, classes }, found| {
        let rows = found.chunks((*classes)?).zip(values.chunks((*classes)?));
        let count = rows.len().max(1) as f64;
        Some(rows.map(|(row, exact)| divergence(row, exact).0).sum::<f64>() / count)
    })
}
