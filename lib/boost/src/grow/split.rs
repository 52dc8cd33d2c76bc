//! Finds the best split of a leaf in its histogram.
//!
//! Ties go to the first feature, then to missing values passing, then to the lowest threshold.

use muster_cpu::{Simd, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::gradients::{Packing, Sums};
use super::histogram::{Layout, Slot};
use super::monotone::Bounds;
use crate::FitSettings;
use crate::bins::{Edges, MISSING_BIN};
use crate::exact::{small_to_float, to_float};
use crate::model::{Rule, Test};

/// The features that one thread searches at a time.
pub const TASK_FEATURES: usize = 64;
/// When categories are ordered, each is drawn towards the leaf's mean as if by this many more rows.
const CATEGORY_PRIOR_ROWS: f64 = 10.0;

/// A way to split a leaf.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    /// What the splits of one leaf are ranked by. Their gains may round to the same.
    pub score: f64,
    /// In steps of the scales, so comparable only within a tree.
    pub gain: f64,
    pub rule: Rule,
    /// The sums of the rows that pass the rule.
    pub passing: Sums,
}

/// A tree's settings, in steps of its scales.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub edges: &'a [Edges],
    pub packing: Packing,
    pub simd: Simd,
    pub lambda: f64,
    pub min_rows: i64,
    pub min_gain: f64,
    pub monotone: &'a [i8],
    /// Those of the leaf that is searched, which count only if `BOUNDED`.
    pub bounds: Bounds,
}

impl<'a> Search<'a> {
    pub fn new(edges: &'a [Edges], settings: &'a FitSettings, packing: Packing, simd: Simd) -> Self {
        let hessian_scale = packing.hessian_scale.unwrap_or(1.0);
        Self {
            edges,
            packing,
            simd,
            // These bounds change no split, and keep every denominator positive and finite.
            lambda: (settings.penalty * hessian_scale).clamp(1e-30, 1e100),
            min_rows: settings.min_data_in_leaf.min(1 << 60) as i64,
            min_gain: settings.min_split_gain * packing.gradient_scale * packing.gradient_scale
                / hessian_scale,
            monotone: &settings.monotone,
            bounds: Bounds::NONE,
        }
    }

    pub fn has_rows_to_split(&self, sums: Sums) -> bool {
        sums.rows >= 2 * self.min_rows
    }

    /// The step of a leaf, in steps of the scales.
    pub fn value(&self, sums: Sums, bounds: Bounds) -> f64 {
        bounds.clamp(-sums.gradient as f64 / (sums.hessian as f64 + self.lambda))
    }

    /// The best split, if any is allowed and gains enough.
    pub fn best<const LANES: usize>(
        &self,
        layout: &Layout,
        histogram: &[[i64; LANES]],
        total: Sums,
        bounds: Bounds,
    ) -> Option<Candidate> {
        match self.monotone.is_empty() {
            true => self.search::<LANES, false>(layout, histogram, total),
            false => Self { bounds, ..*self }.search::<LANES, true>(layout, histogram, total),
        }
    }

    fn search<const LANES: usize, const BOUNDED: bool>(
        &self,
        layout: &Layout,
        histogram: &[[i64; LANES]],
        total: Sums,
    ) -> Option<Candidate> {
        if !self.has_rows_to_split(total) {
            return None;
        }
        let scores = layout.slots.par_chunks(TASK_FEATURES).map(|slots| {
            dispatch!(self.simd, |_| {
                let mut best = (0.0, &slots[0]);
                for slot in slots {
                    let score = self.best_score::<LANES, BOUNDED>(slot, &histogram[slot.bins.clone()], total);
                    if score > best.0 {
                        best = (score, slot);
                    }
                }
                best
            })
        });
        let (score, slot) =
            scores.reduce_with(|first, second| if second.0 > first.0 { second } else { first })?;
        let gain = score - self.unsplit::<BOUNDED>(total);
        (gain > self.min_gain).then(|| {
            let bins = &histogram[slot.bins.clone()];
            let (missing_passes, test, passing) = match self.edges[slot.feature].is_categorical {
                true => self.categories_scoring::<LANES, BOUNDED>(score, bins, total),
                false => self.threshold_scoring::<LANES, BOUNDED>(score, slot.feature, bins, total),
            };
            Candidate { score, gain, rule: Rule { feature: slot.feature, missing_passes, test }, passing }
        })
    }

    /// What a [`Search::score`] must exceed to be a gain.
    #[inline(always)]
    pub fn unsplit<const BOUNDED: bool>(&self, total: Sums) -> f64 {
        let gradient = total.gradient as f64;
        if BOUNDED { 0.0 } else { gradient * gradient / (total.hessian as f64 + self.lambda) }
    }

    /// Which way the mean must go across the threshold after `bin`. Missing values have no order.
    #[inline(always)]
    pub fn direction(&self, feature: usize, bin: usize) -> i8 {
        if bin == MISSING_BIN { 0 } else { self.monotone.get(feature).copied().unwrap_or(0) }
    }

    /// The gain of a split whose steps stay within the bounds, or 0 if they go against `direction`.
    #[inline(always)]
    fn bounded_gain(&self, passing: Sums, total: Sums, direction: i8) -> f64 {
        let [(low, below), (high, above), (_, unsplit)] = [passing, total - passing, total].map(|sums| {
            let value = self.value(sums, self.bounds);
            (value, -value * (2.0 * sums.gradient as f64 + value * (sums.hessian as f64 + self.lambda)))
        });
        let has_rows = (passing.rows >= self.min_rows) & (total.rows - passing.rows >= self.min_rows);
        if has_rows & (low != high) & ((high - low) * f64::from(direction) >= 0.0) {
            (below + above - unsplit).max(0.0)
        } else {
            0.0
        }
    }

    /// The sum over both sides of gradient² / (hessian + λ), or 0 if a side has too few rows.
    #[inline(always)]
    pub fn score<const LANES: usize, const BOUNDED: bool>(
        &self,
        passing: Sums,
        total: Sums,
        direction: i8,
    ) -> f64 {
        if BOUNDED {
            return self.bounded_gain(passing, total, direction);
        }
        let float = |sum: i64| if LANES == 1 { small_to_float(sum) } else { to_float(sum) };
        let failing = total - passing;
        let (gradient_a, gradient_b) = (float(passing.gradient), float(failing.gradient));
        let (weight_a, weight_b) =
            (float(passing.hessian) + self.lambda, float(failing.hessian) + self.lambda);
        let score =
            (gradient_a * gradient_a * weight_b + gradient_b * gradient_b * weight_a) / (weight_a * weight_b);
        if (passing.rows >= self.min_rows) & (failing.rows >= self.min_rows) { score } else { 0.0 }
    }

    /// Only the score, which vectorises; the winning feature is then searched again for its rule.
    #[inline(always)]
    fn best_score<const LANES: usize, const BOUNDED: bool>(
        &self,
        slot: &Slot,
        bins: &[[i64; LANES]],
        total: Sums,
    ) -> f64 {
        if self.edges[slot.feature].is_categorical {
            let prefixes = self.ordered_categories(bins, total).into_iter();
            return prefixes
                .map(|(_, passing)| self.score::<LANES, BOUNDED>(passing, total, 0))
                .fold(0.0, f64::max);
        }
        let missing = self.packing.unpack(bins[MISSING_BIN]);
        // Scores are not negative, so their bits are in their order, and an integer maximum may be reordered.
        let mut best = 0;
        for &left_out in &[Sums::default(), missing][..if missing.rows > 0 { 2 } else { 1 }] {
            for (bin, &cell) in bins.iter().enumerate() {
                let score = self.score::<LANES, BOUNDED>(
                    self.packing.unpack(cell) - left_out,
                    total,
                    self.direction(slot.feature, bin),
                );
                best = best.max(score.to_bits() as i64);
            }
        }
        f64::from_bits(best as u64)
    }

    fn threshold_scoring<const LANES: usize, const BOUNDED: bool>(
        &self,
        score: f64,
        feature: usize,
        bins: &[[i64; LANES]],
        total: Sums,
    ) -> (bool, Test, Sums) {
        let missing = self.packing.unpack(bins[MISSING_BIN]);
        let find = |left_out: Sums| {
            let sums = bins.iter().map(|&bin| self.packing.unpack(bin) - left_out);
            sums.enumerate().find(|&(bin, passing)| {
                self.score::<LANES, BOUNDED>(passing, total, self.direction(feature, bin)) == score
            })
        };
        let with_missing = find(Sums::default());
        let (bin, passing) = with_missing.or_else(|| find(missing)).expect("some threshold gave the score");
        // With no missing value to learn from, one goes where most rows go.
        let missing_passes =
            if missing.rows == 0 { 2 * passing.rows >= total.rows } else { with_missing.is_some() };
        (missing_passes, Test::Below(self.edges[feature].threshold_after(bin)), passing)
    }

    fn categories_scoring<const LANES: usize, const BOUNDED: bool>(
        &self,
        score: f64,
        bins: &[[i64; LANES]],
        total: Sums,
    ) -> (bool, Test, Sums) {
        let ordered = self.ordered_categories(bins, total);
        let last = ordered
            .iter()
            .position(|&(_, sums)| self.score::<LANES, BOUNDED>(sums, total, 0) == score)
            .expect("some prefix gave the score");
        let (prefix, rest, sums) = (&ordered[..=last], &ordered[last + 1..], ordered[last].1);
        // The smaller side passes, so that a category which the leaf lacks goes where most rows go.
        let (chosen, passing) =
            if 2 * sums.rows <= total.rows { (prefix, sums) } else { (rest, total - sums) };
        let missing_passes = chosen.iter().any(|&(bin, _)| bin == MISSING_BIN);
        (missing_passes, Test::among(chosen.iter().filter_map(|&(bin, _)| bin.checked_sub(1))), passing)
    }

    /// The bins that have rows, by mean gradient, each with the sums up to it. The best subset is a prefix
    /// of that order (Fisher, 1958), but for the smoothing.
    fn ordered_categories<const LANES: usize>(
        &self,
        bins: &[[i64; LANES]],
        total: Sums,
    ) -> Vec<(usize, Sums)> {
        let mean = total.gradient as f64 / (total.hessian as f64 + self.lambda);
        let prior = CATEGORY_PRIOR_ROWS * total.hessian as f64 / total.rows as f64 + self.lambda;
        let mut categories = Vec::with_capacity(bins.len());
        let mut before = Sums::default();
        for (bin, &cell) in bins.iter().enumerate() {
            let up_to = self.packing.unpack(cell);
            let sums = up_to - std::mem::replace(&mut before, up_to);
            if sums.rows > 0 {
                let deviation =
                    (sums.gradient as f64 - mean * sums.hessian as f64) / (sums.hessian as f64 + prior);
                categories.push((deviation, bin, sums));
            }
        }
        categories.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut up_to = Sums::default();
        let accumulate = |(_, bin, sums)| {
            up_to = up_to + sums;
            (bin, up_to)
        };
        categories.into_iter().map(accumulate).collect()
    }
}
