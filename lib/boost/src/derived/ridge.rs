//! What the terms of a text say of the target: a ridge regression on which of them it has.
//!
//! It is solved once without each part of the rows, which gives that part its values. The model keeps the mean of
//! the solutions. All are found side by side, by conjugate gradients whose sums over rows are integers.

use std::array::from_fn;

use muster_collective::Reduction;
use rayon::prelude::*;

use super::{BLOCKS, Lesson};
use crate::exact;

const PARTS: usize = 8;
const PENALTY: f64 = 1.0;
const STEPS: usize = 12;

/// A number for each solution.
type Lanes = [f64; PARTS];

/// What each of a text's `terms` counts for, so that long and short texts weigh the same.
pub fn term_value(terms: &[u32]) -> f64 {
    (terms.len().max(1) as f64).sqrt().recip()
}

struct Texts<'a> {
    lesson: &'a Lesson<'a>,
    terms: Vec<&'a [u32]>,
    vocabulary: usize,
}

impl Lesson<'_> {
    /// The weights of a `vocabulary` of so many terms, and each row's value.
    pub(super) fn ridge(&self, vocabulary: usize) -> (Vec<f32>, Vec<f64>) {
        let texts =
            Texts { lesson: self, terms: self.rows.terms(self.feature, &self.rows.handles), vocabulary };
        let weights = texts.solve();
        let values = texts
            .scores(&weights)
            .into_iter()
            .enumerate()
            .map(|(row, scores)| f64::from(scores[texts.part(row)] as f32));
        (
            weights.iter().map(|lanes| (lanes.iter().sum::<f64>() / PARTS as f64) as f32).collect(),
            values.collect(),
        )
    }
}

impl Texts<'_> {
    fn part(&self, row: usize) -> usize {
        self.lesson.blocks[row] as usize * PARTS / BLOCKS as usize
    }

    fn scores(&self, weights: &[Lanes]) -> Vec<Lanes> {
        let score = |terms: &&[u32]| {
            let sums = terms
                .iter()
                .fold([0.0; PARTS], |sums, &term| from_fn(|lane| sums[lane] + weights[term as usize][lane]));
            sums.map(|sum| sum * term_value(terms))
        };
        self.terms.par_iter().map(score).collect()
    }

    /// For each term, the weighted sum of the `values` of all ranks' rows that have it. A lane lacks its own part.
    fn by_term(&self, mut values: Vec<Lanes>) -> Vec<Lanes> {
        for (row, lanes) in values.iter_mut().enumerate() {
            let factor = self.lesson.rows.weight(row) * term_value(self.terms[row]);
            *lanes = lanes.map(|value| value * factor);
            lanes[self.part(row)] = 0.0;
        }
        let (scale, mut sums) =
            (self.lesson.scale_of(values.as_flattened()), vec![[0i64; PARTS]; self.vocabulary]);
        for (lanes, terms) in values.iter().zip(&self.terms) {
            let whole = lanes.map(|value| exact::round(value * scale));
            for &term in *terms {
                sums[term as usize].iter_mut().zip(whole).for_each(|(sum, value)| *sum += value);
            }
        }
        self.lesson.collective.all_reduce(Reduction::Sum, sums.as_flattened_mut());
        sums.into_iter().map(|lanes| lanes.map(|sum| sum as f64 / scale)).collect()
    }

    fn solve(&self) -> Vec<Lanes> {
        let diagonal = self.by_term(self.terms.iter().map(|terms| [term_value(terms); PARTS]).collect());
        let eased = |residuals: &[Lanes]| {
            let terms = residuals.iter().zip(&diagonal);
            Vec::from_iter(
                terms.map(|(residual, diagonal)| from_fn(|lane| residual[lane] / (diagonal[lane] + PENALTY))),
            )
        };
        let mut weights = vec![[0.0; PARTS]; self.vocabulary];
        let mut residuals = self.by_term(self.lesson.signal.iter().map(|&signal| [signal; PARTS]).collect());
        let mut directions = eased(&residuals);
        let mut size = dot(&residuals, &directions);
        for _ in 0..STEPS {
            let mut products = self.by_term(self.scores(&directions));
            add(&mut products, [PENALTY; PARTS], &directions);
            let lengths = ratio(size, dot(&directions, &products));
            add(&mut weights, lengths, &directions);
            add(&mut residuals, lengths.map(|length| -length), &products);
            let mut next = eased(&residuals);
            let next_size = dot(&residuals, &next);
            add(&mut next, ratio(next_size, size), &directions);
            (directions, size) = (next, next_size);
        }
        weights
    }
}

fn dot(one: &[Lanes], other: &[Lanes]) -> Lanes {
    one.iter()
        .zip(other)
        .fold([0.0; PARTS], |sums, (one, other)| from_fn(|lane| sums[lane] + one[lane] * other[lane]))
}

fn add(sums: &mut [Lanes], factors: Lanes, terms: &[Lanes]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum = from_fn(|lane| sum[lane] + factors[lane] * term[lane]));
}

/// 0 for a solution that has been found.
fn ratio(over: Lanes, under: Lanes) -> Lanes {
    from_fn(|lane| if under[lane] > 1e-200 { over[lane] / under[lane] } else { 0.0 })
}
