//! A split that needs no order of categories: a threshold, or one category against the others.

use std::ops::Range;

use super::gradients::Sums;
use super::split::Search;
use crate::bins::MISSING_BIN;
use crate::model::{Rule, Test};

#[derive(Clone, Copy)]
pub struct Cut {
    pub feature: usize,
    /// The last bin that passes, or of categories the only one.
    pub bin: usize,
    /// Whether missing values are taken out of those that pass a threshold.
    pub leaves_out_missing: bool,
}

impl Search<'_> {
    /// The sums that pass `cut`, from its feature's `bins`.
    #[inline(always)]
    pub fn passing<const LANES: usize>(&self, cut: Cut, bins: &[[i64; LANES]]) -> Sums {
        let left_out = match self.edges[cut.feature].is_categorical {
            true => cut.bin.checked_sub(1),
            false => cut.leaves_out_missing.then_some(MISSING_BIN),
        };
        self.packing.unpack(bins[cut.bin])
            - left_out.map_or(Sums::default(), |bin| self.packing.unpack(bins[bin]))
    }

    /// The bins after which a threshold leaves enough of `rows` on both sides, without `left_out` of those that pass.
    #[inline(always)]
    pub fn allowed_bins<const LANES: usize>(
        &self,
        bins: &[[i64; LANES]],
        left_out: i64,
        rows: i64,
    ) -> Range<usize> {
        // The last bin has no threshold after it.
        let first_with = |passing: i64| {
            bins[..bins.len() - 1].partition_point(|&bin| self.packing.unpack(bin).rows - left_out < passing)
        };
        first_with(self.min_rows)..first_with(rows - self.min_rows + 1)
    }

    pub fn rule(&self, Cut { feature, bin, leaves_out_missing }: Cut) -> Rule {
        let edges = &self.edges[feature];
        if edges.is_categorical {
            Rule {
                feature,
                missing_passes: bin == MISSING_BIN,
                test: Test::among(bin.checked_sub(1).into_iter()),
            }
        } else {
            Rule {
                feature,
                missing_passes: !leaves_out_missing,
                test: Test::Below(edges.threshold_after(bin)),
            }
        }
    }
}
