//! The batch, the rate and the warm-up that suit a model and a run's length.

use super::clock::{Period, Unit};
use super::optimiser::{Learning, Optimiser};
use crate::corpus::Census;
use crate::{Architecture, BatchSize};

/// The best rate of Muon for a model of this width and a run of so many updates.
const RATE: f64 = 0.005;
const WIDTH: f64 = 256.0;
const UPDATES: f64 = 700.0;
/// Weights that are trained already take this share of the rate.
const IN_TUNING: f64 = 0.1;

/// What a trainer chooses for itself, once it knows its model and its corpus.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recipe {
    /// The rate after warm-up.
    pub picks_rate: bool,
    /// How long the warm-up is.
    pub picks_warm_up: bool,
    /// The batch is what Marian would fit into so many bytes.
    pub workspace: Option<u64>,
}

impl Recipe {
    /// Sets what it picks in `learning`, for a run of so many `updates`.
    pub(super) fn complete(self, learning: &mut Learning, width: usize, updates: f64, is_tuning: bool) {
        if self.picks_rate {
            // A step's largest singular value grows as the root of the width, and a longer run can afford less noise.
            let rate = RATE * (WIDTH / width as f64).sqrt() * (UPDATES / updates).sqrt().sqrt().min(1.0);
            let share = if matches!(learning.optimiser, Optimiser::Muon { .. }) { 1.0 } else { 0.6 };
            learning.rate.peak = rate * share * if is_tuning { IN_TUNING } else { 1.0 };
        }
        if self.picks_warm_up {
            let length = (1.5 * updates.sqrt()).min(updates / 10.0) as u64;
            learning.rate.warm_up = Period { length, unit: Unit::Updates };
        }
    }
}

/// The target tokens that Marian fits into a workspace of so many `bytes`, by the floats that it keeps for each.
pub fn fitting_tokens(bytes: u64, shape: &Architecture) -> u64 {
    let Architecture { width, depths, inner_widths, words, .. } = *shape;
    let layer = |side: usize, attentions: usize| (attentions * 12 + 4) * width + 2 * inner_widths[side];
    let floats = depths[0] * layer(0, 1) + depths[1] * layer(1, 2) + 2 * words[1];
    (bytes / (floats * size_of::<f32>()) as u64).max(1)
}

/// About how many updates there are until the first of `limits`.
pub fn count_updates(limits: &[Period], size: BatchSize, corpus: &Census) -> f64 {
    let labels = corpus.labels as f64;
    let per_epoch = match size {
        BatchSize::TargetTokens(tokens) | BatchSize::SourceTokens(tokens) => labels / tokens.max(1) as f64,
        BatchSize::Pairs(pairs) => corpus.pairs as f64 / pairs.max(1) as f64,
    };
    let per_epoch = per_epoch.ceil().min(corpus.pairs as f64);
    let count = |limit: &Period| match limit.unit {
        Unit::Updates => limit.length as f64,
        Unit::Labels => limit.length as f64 / labels * per_epoch,
        Unit::Epochs => limit.length as f64 * per_epoch,
    };
    limits.iter().filter(|limit| limit.length > 0).map(count).fold(f64::INFINITY, f64::min)
}
