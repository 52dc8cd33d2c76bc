//! Where a feature's bins meet: at quantiles of a sample of rows that does not depend on their ranks.

use muster_collective::Collective;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::codes;
use crate::model::{Rule, Test};
use crate::random::{Purpose, Stream};
use crate::{Rows, Schema, TreeSettings, quantiles};

/// The bin of missing values. The others follow in ascending order.
pub const MISSING_BIN: usize = 0;
/// The sample's size, unless the table is smaller or the bins are many.
const SAMPLE_ROWS: usize = 1 << 16;
const SAMPLE_ROWS_PER_BIN: usize = 64;
/// How many features are sampled at a time, which bounds the memory.
const FEATURES_AT_ONCE: usize = 32;

/// How bins are placed. A checkpoint's trees are replayed on the bins that they were grown on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binning {
    /// At quantiles alone, as for the scale of residuals, and in checkpoints up to version 2.
    Quantiles,
    /// Rare [codes] have their own.
    WithCodes,
}

/// The bins of one feature.
#[derive(Clone, Debug, PartialEq)]
pub struct Edges {
    /// Ascending. Each is the lowest value of a bin, from bin 2 on.
    pub thresholds: Vec<f64>,
    /// Whether its values are categories, with a bin each.
    pub is_categorical: bool,
}

impl Edges {
    /// How many there are, the one for missing values included.
    pub fn bins(&self) -> usize {
        self.thresholds.len() + 2
    }

    /// The value below which lie just the values of the bins up to `bin`.
    pub fn threshold_after(&self, bin: usize) -> f64 {
        bin.checked_sub(1).map_or(f64::NEG_INFINITY, |index| self.thresholds[index])
    }

    /// The inverse of [`Edges::threshold_after`].
    pub fn last_bin_below(&self, threshold: f64) -> usize {
        self.thresholds.partition_point(|&edge| edge <= threshold)
    }

    /// The first and the last bin that pass `rule`, unless it is a set of several categories.
    pub fn passing_bins(&self, rule: &Rule) -> Option<[usize; 2]> {
        match rule.test {
            Test::Below(threshold) => {
                Some([usize::from(!rule.missing_passes), self.last_bin_below(threshold)])
            }
            Test::Among(_) => rule.only_bin().filter(|&bin| bin < self.bins()).map(|bin| [bin; 2]),
        }
    }

    /// Writes each value's bin.
    #[inline(always)]
    pub fn encode<const N: usize>(&self, values: &[f64; N], bins: &mut [u32; N]) {
        // Binary searches side by side, without branches: each alone would wait on its loads.
        const SEARCHES: usize = 8;
        const { assert!(N.is_multiple_of(SEARCHES), "a remainder would get no bins") };
        for (values, bins) in values.as_chunks::<SEARCHES>().0.iter().zip(bins.as_chunks_mut::<SEARCHES>().0)
        {
            let mut passed = [0; SEARCHES];
            let mut candidates = self.thresholds.len() + 1;
            while candidates > 1 {
                let half = candidates / 2;
                let thresholds = &self.thresholds[half - 1..];
                for (passed, &value) in passed.iter_mut().zip(values) {
                    *passed = std::hint::select_unpredictable(
                        thresholds[*passed] <= value,
                        *passed + half,
                        *passed,
                    );
                }
                candidates -= half;
            }
            *bins = std::array::from_fn(|index| passed[index] as u32 + u32::from(!values[index].is_nan()));
        }
    }
}

/// The share of so many `rows` that edges come from.
fn sampled_share(rows: u64, settings: &TreeSettings) -> f64 {
    SAMPLE_ROWS.max(SAMPLE_ROWS_PER_BIN * settings.max_bin) as f64 / rows as f64
}

/// Whether edges come from a row, by its number among so many `rows`. With more rows, no other one becomes so.
pub fn sample_of(rows: u64, settings: &TreeSettings) -> impl Fn(u64) -> bool + use<> {
    let (stream, share) = (Stream::new(settings.seed, Purpose::BinSample), sampled_share(rows, settings));
    move |number| stream.chance(number, share)
}

/// The positions of the `rows` that edges come from.
pub fn sampled_rows(rows: &Rows, settings: &TreeSettings, collective: &dyn Collective) -> Vec<usize> {
    let (first, is_sampled) =
        (rows.numbers_among_all(collective).start, sample_of(rows.total(collective), settings));
    (0..rows.count()).filter(|&row| is_sampled(first + row as u64)).collect()
}

/// The edges of every input of `rows`, whose rows have these `weights`. Any beyond the `schema` holds numbers.
pub fn agree_on_edges(
    rows: &Rows,
    weights: Option<&[f64]>,
    schema: &Schema,
    settings: &TreeSettings,
    binning: Binning,
    collective: &dyn Collective,
) -> Vec<Edges> {
    let (share, sampled) =
        (sampled_share(rows.total(collective), settings), sampled_rows(rows, settings, collective));
    let sample = Vec::from_iter(sampled.iter().map(|&row| rows.handles[row]));
    let weights = weights.map(|weights| Vec::from_iter(sampled.iter().map(|&row| weights[row])));
    let unit_weight = weights.as_ref().map_or(1.0, |weights| quantiles::whole_unit(weights, collective));
    let weights =
        weights.map(|weights| collective.gather(quantiles::whole_weights(&weights, collective)).concat());
    let placing = Placing {
        bins: settings.max_bin - 1,
        binning,
        one_row: share.min(1.0) * unit_weight,
        is_sample: share < 1.0,
    };

    let categories = |feature: usize| schema.features.get(feature)?.categories.as_ref().map(Vec::len);
    let numeric = Vec::from_iter((0..rows.inputs()).filter(|&feature| categories(feature).is_none()));
    // Each rank sorts only some of the features.
    let (rank, size) = (collective.rank(), collective.size());
    let mut own = Vec::new();
    for features in numeric.chunks(FEATURES_AT_ONCE) {
        let samples = collective.all_gather(bytemuck::cast_slice(&by_column(rows, features, &sample)));
        let mine = features.par_iter().enumerate().filter(|(_, feature)| *feature % size == rank);
        own.par_extend(mine.map(|(position, &feature)| {
            let mut values =
                Vec::with_capacity(samples.iter().map(Vec::len).sum::<usize>() / features.len() / 8);
            for bytes in &samples {
                let length = bytes.len() / features.len();
                let (floats, _) = bytes[position * length..][..length].as_chunks();
                values.extend(floats.iter().copied().map(f64::from_ne_bytes));
            }
            let runs = match &weights {
                Some(weights) => weighted_runs(&values, weights),
                None => runs(values),
            };
            (feature, placing.thresholds(&runs))
        }));
    }

    let of_categories = |count: Option<usize>| Edges {
        thresholds: (1..count.unwrap_or(0)).map(|category| category as f64).collect(),
        is_categorical: count.is_some(),
    };
    let mut edges = Vec::from_iter((0..rows.inputs()).map(categories).map(of_categories));
    for (feature, thresholds) in collective.gather(own).into_iter().flatten() {
        edges[feature].thresholds = match rows.levels(feature) {
            Some(levels) if binning == Binning::WithCodes => levels.edges.thresholds.clone(),
            Some(levels) => thresholds.into_iter().map(|threshold| levels.edge_for(threshold)).collect(),
            None => thresholds,
        };
    }
    edges
}

/// The values of `features` at `handles`, one feature after another.
fn by_column(rows: &Rows, features: &[usize], handles: &[u32]) -> Vec<f64> {
    // Few enough rows to stay in cache from one feature to the next.
    const BLOCK: usize = 256;
    let mut values = vec![0.0; features.len() * handles.len()];
    for (block, block_rows) in handles.chunks(BLOCK).enumerate() {
        for (column, &feature) in values.chunks_mut(handles.len()).zip(features) {
            rows.gather(feature, block_rows, &mut column[block * BLOCK..]);
        }
    }
    values
}

/// The distinct values in ascending order, with their counts.
fn runs(mut values: Vec<f64>) -> Vec<(f64, usize)> {
    values.retain(|value| !value.is_nan());
    // Integers sort faster.
    let mut keys: Vec<u64> = values.into_iter().map(quantiles::key_of).collect();
    keys.sort_unstable();
    let mut runs = Vec::with_capacity(keys.len());
    runs.extend(keys.chunk_by(u64::eq).map(|run| (quantiles::value_of(run[0]), run.len())));
    runs
}

/// The same as if each value were repeated by its weight.
fn weighted_runs(values: &[f64], weights: &[i64]) -> Vec<(f64, usize)> {
    let weighted = values.iter().zip(weights).map(|(value, &weight)| (value + 0.0, weight as usize));
    let mut weighted = Vec::from_iter(weighted.filter(|(value, _)| !value.is_nan()));
    weighted.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let runs = weighted
        .chunk_by(|one, other| one.0 == other.0)
        .map(|run| (run[0].0, run.iter().map(|(_, weight)| weight).sum()));
    runs.collect()
}

struct Placing {
    /// The most, without the one for missing values.
    bins: usize,
    binning: Binning,
    /// What one row of the whole table adds to a count in the sample.
    one_row: f64,
    /// Whether the table has rows beyond the sample.
    is_sample: bool,
}

impl Placing {
    fn thresholds(&self, runs: &[(f64, usize)]) -> Vec<f64> {
        if self.binning == Binning::Quantiles || runs.is_empty() {
            return quantiles(runs, self.bins);
        }
        // Few bins are better spent on the values that are known.
        let has_outer_bins = self.is_sample && self.bins >= 32;
        let bins = self.bins - if has_outer_bins { 2 } else { 0 };
        let mut thresholds = quantiles(runs, bins);
        let ends = codes::ends(runs, bins, self.one_row).into_iter();
        let needed = Vec::from_iter(ends.map(|end| between(runs[end].0, runs[end + 1].0)));
        if !needed.iter().all(|threshold| thresholds.contains(threshold)) {
            thresholds = [quantiles(runs, bins - needed.len()), needed].concat();
            thresholds.sort_by(f64::total_cmp);
            thresholds.dedup();
        }
        if has_outer_bins {
            codes::add_outer_bins(&mut thresholds, [runs[0].0, runs[runs.len() - 1].0]);
        }
        thresholds
    }
}

/// The threshold that parts two neighbouring values.
fn between(value: f64, next: f64) -> f64 {
    let middle = value.midpoint(next);
    if middle > value { middle } else { next }
}

/// The thresholds of at most `bins` bins with about as many values each. A frequent value is alone in its bin.
fn quantiles(runs: &[(f64, usize)], bins: usize) -> Vec<f64> {
    let total: usize = runs.iter().map(|(_, count)| count).sum();
    let is_frequent = |count: usize| runs.len() <= bins || count * bins >= total;
    let frequent = runs.iter().map(|&(_, count)| count).filter(|&count| is_frequent(count));
    let (mut values_left, mut bins_left) = (total - frequent.clone().sum::<usize>(), bins - frequent.count());
    let (mut thresholds, mut filled) = (Vec::new(), 0);
    for (&(value, count), &(next, next_count)) in runs.iter().zip(runs.iter().skip(1)) {
        if !is_frequent(count) {
            filled += count;
            if filled * bins_left < values_left && !is_frequent(next_count) {
                continue;
            }
            (values_left, bins_left, filled) = (values_left - filled, bins_left.saturating_sub(1), 0);
        }
        thresholds.push(between(value, next));
    }
    thresholds.truncate(bins - 1);
    thresholds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_values_get_a_bin_each() {
        let values = [3.0, -0.0, 1.0, f64::NAN, 0.0, f64::INFINITY, f64::NEG_INFINITY, 1f64.next_up()];
        let thresholds = quantiles(&runs(values.to_vec()), 10);
        assert_eq!(thresholds, [0.0, 0.5, 1f64.next_up(), 2.0, f64::INFINITY]);
        let mut bins = [0; 8];
        Edges { thresholds, is_categorical: false }.encode(&values, &mut bins);
        assert_eq!(bins, [5, 2, 3, 0, 2, 6, 1, 4]);
    }

    #[test]
    fn a_frequent_value_takes_one_bin_from_the_others() {
        let values = (0..100).map(f64::from).chain([500.0; 900]).collect();
        assert_eq!(quantiles(&runs(values), 5), [24.5, 49.5, 74.5, 299.5]);
    }

    #[test]
    fn rare_codes_are_alone_in_their_bins() {
        let (stream, placing) = (
            Stream::new(1, Purpose::BinSample),
            Placing { bins: 255, binning: Binning::WithCodes, one_row: 1.0, is_sample: false },
        );
        type Case = (fn(f64) -> f64, &'static [f64]);
        let cases: [Case; 6] = [
            (|draw| 100.0 * draw, &[-999.0, -998.0, -1.0, 0.0, 999.0]),
            (|draw| (1000.0 * draw).ceil(), &[-1.0, 0.0, 9999.0]),
            (|draw| (1000.0 * draw).floor() - 500.0, &[-9999.0, -999.0]),
            (|draw| 200.0 * draw - 100.0, &[0.0, 99.0]),
            (|draw| 1.0 / draw, &[9999.0, 999_999.0]),
            (|draw| -100.0 * draw, &[1.0]),
        ];
        for (amount, codes) in cases {
            let amounts = (0..20_000).map(|row| amount(stream.uniform(row)));
            let runs = runs(amounts.chain(codes.repeat(10)).collect());
            let edges = Edges { thresholds: placing.thresholds(&runs), is_categorical: false };
            assert!((240..=256).contains(&edges.bins()), "{codes:?}: {} bins", edges.bins());
            for &code in codes {
                let fellows =
                    runs.iter().filter(|run| edges.last_bin_below(run.0) == edges.last_bin_below(code));
                assert_eq!(fellows.count(), 1, "{code} of {codes:?}");
            }
        }
    }

    #[test]
    fn a_code_that_the_sample_lacks_has_a_bin_beyond_it() {
        let placing = Placing { bins: 255, binning: Binning::WithCodes, one_row: 0.01, is_sample: true };
        assert_eq!(placing.thresholds(&[(1.0, 9), (2.0, 9)]), [0.5, 1.5, 2.5]);
        assert_eq!(placing.thresholds(&[(7.0, 9)]), [7.0, 7f64.next_up()]);
        assert_eq!(placing.thresholds(&runs((0..9999).map(f64::from).collect())).len(), 254);
    }
}
