//! Which rows belong together, so that none of them vouches for another: copies of one row, or the rows of a
//! customer. A tree that has seen one of them knows more of the others than it will of any new row.

use std::collections::{BTreeMap, BTreeSet};

use muster_collective::Collective;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::random::{Purpose, Stream};
use crate::{Rows, exact, folds};

/// A larger table is judged by a sample of about this many rows.
const SAMPLE_ROWS: f64 = 65_536.0;
/// Few enough rows to stay in cache from one feature to the next.
const BLOCK_ROWS: usize = 256;
/// A table with so few combinations of features may list all that there are.
const FEW_CASES: usize = 100;
const MANY_TIMES: f64 = 10.0;
/// With more rows than this in a case, a copy among them tells the trees little.
const SMALL_CASE: f64 = 16.0;
/// So few rows can hardly narrow the others' intervals, even if they are copies after all.
const CASES_ONE_IN: u64 = 20;

/// The groups of a table's rows.
pub struct Related {
    /// For each of this rank's rows. In a small table the groups are numbered without gaps.
    pub numbers: Vec<u64>,
    /// About how many there are on all ranks.
    pub groups: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct RowHash {
    features: u64,
    target: u64,
}

impl Related {
    /// The groups of the column `related`, or else those of copies; `None` if each row stands by itself.
    pub fn of(rows: &Rows, related: Option<&str>, collective: &dyn Collective) -> Option<Self> {
        let mut found = Self::as_found(rows, related, collective)?;
        if related.is_none() {
            found.dissolve_cases(rows, collective);
        }
        Some(found)
    }

    /// A row that is there far more often than others is a case that new rows will repeat, as a rare code's is. A fold must
    /// both see it and be judged on it, or it stops before the trees have learnt it. If such rows are many, they may as
    /// well come of a lopsided join, and stay together.
    fn dissolve_cases(&mut self, rows: &Rows, collective: &dyn Collective) {
        let total = rows.total(collective);
        let large = folds::in_large_groups(&self.numbers, total, self.groups, collective);
        let count: u64 =
            collective.gather(large.iter().filter(|&&is_large| is_large).count() as u64).iter().sum();
        let numbered = self.numbers.iter_mut().zip(rows.numbers_among_all(collective));
        if count * CASES_ONE_IN <= total {
            numbered
                .zip(large)
                .filter(|(_, is_large)| *is_large)
                .for_each(|((number, row), _)| *number = total + row);
        }
    }

    fn as_found(rows: &Rows, related: Option<&str>, collective: &dyn Collective) -> Option<Self> {
        let row_hashes = row_hashes(rows, collective);
        let whole = |row: &RowHash| Stream::new(row.features, Purpose::Related).bits(row.target);
        let share = (SAMPLE_ROWS / rows.total(collective) as f64).min(1.0);
        let is_sampled = |hash: u64| hash <= Stream::threshold(share);
        let keys = if let Some(column) = related {
            // Rows that name no group have nothing in common.
            let named = rows.group_keys(column).iter().zip(&row_hashes);
            Vec::from_iter(named.map(|(&key, hash)| if key == 0 { whole(hash) } else { key }))
        } else {
            let sample = tally(row_hashes.iter().copied().filter(|row| is_sampled(row.features)), collective);
            match copies_in(&sample) {
                Some(Copies::Plain) if !lists_its_cases(rows, collective) => {
                    row_hashes.iter().map(whole).collect()
                }
                Some(Copies::AmongEquals) => row_hashes.iter().map(|row| row.features).collect(),
                _ => return None,
            }
        };
        let sample = tally(keys.iter().copied().filter(|&key| is_sampled(key)), collective);
        if sample.len() as f64 / share > SAMPLE_ROWS {
            return Some(Self {
                numbers: keys.iter().map(|key| key >> 1).collect(),
                groups: (sample.len() as f64 / share) as u64,
            });
        }
        let all = tally(keys.iter().copied(), collective);
        let numbers = keys.iter().map(|&key| all.partition_point(|(other, _)| *other < key) as u64);
        Some(Self { numbers: numbers.collect(), groups: all.len() as u64 })
    }
}

fn row_hashes(rows: &Rows, collective: &dyn Collective) -> Vec<RowHash> {
    let [least, most] = exact::range(&rows.targets, collective);
    // As a share of their range, targets hash alike in any unit.
    let width = (most - least).max(f64::MIN_POSITIVE);
    let of_target = move |target: f64| u64::from((((target - least) / width) as f32).to_bits());
    let of_block = |(handles, targets): (&[u32], &[f64])| {
        let (mut hashes, mut values) = ([Stream::new(0, Purpose::Related); BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        for feature in 0..rows.features() {
            rows.gather_whole(feature, handles, &mut values);
            for (hash, value) in hashes.iter_mut().zip(&values[..handles.len()]) {
                *hash = hash.fork(if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() });
            }
        }
        let row =
            |(hash, &target): (&Stream, &f64)| RowHash { features: hash.key(), target: of_target(target) };
        Vec::from_iter(hashes.iter().zip(targets).map(row))
    };
    let blocks = rows.handles.par_chunks(BLOCK_ROWS).zip(rows.targets.par_chunks(BLOCK_ROWS));
    blocks.flat_map_iter(of_block).collect()
}

/// The different `values` of all ranks in ascending order, and how often each occurs.
fn tally<T: Copy + Ord + Send + Serialize + DeserializeOwned>(
    values: impl Iterator<Item = T>,
    collective: &dyn Collective,
) -> Vec<(T, u64)> {
    let merged = |mut counts: Vec<(T, u64)>| {
        counts.par_sort_unstable();
        let runs = counts.chunk_by(|one, other| one.0 == other.0);
        Vec::from_iter(runs.map(|run| (run[0].0, run.iter().map(|(_, count)| count).sum())))
    };
    merged(collective.gather(merged(values.map(|value| (value, 1)).collect())).concat())
}

/// How the equal rows of a table came about.
enum Copies {
    /// They are copies.
    Plain,
    /// The whole table was repeated, and some of its rows were equal by chance. Rows with equal features stay together.
    AmongEquals,
}

/// Whether the features are whole numbers or categories with few combinations, and each is there many times. Those
/// are cases that new rows will repeat as well, as in a price list.
fn lists_its_cases(rows: &Rows, collective: &dyn Collective) -> bool {
    let mut cases = 1;
    for feature in 0..rows.features() {
        let values = rows.whole_values(feature, &rows.handles);
        let mut own = BTreeSet::new();
        let is_level = |value: &f64| {
            own.insert((!value.is_nan()).then_some(*value as i64));
            own.len() <= FEW_CASES && (value.is_nan() || value.fract() == 0.0)
        };
        if collective.any(!values.iter().all(is_level)) {
            return false;
        }
        cases *= BTreeSet::from_iter(collective.gather(own).into_iter().flatten()).len();
        if cases > FEW_CASES {
            return false;
        }
    }
    rows.total(collective) as f64 >= MANY_TIMES * cases as f64
}

/// `None` if the equal rows of `sample` are no copies. Counts by shop and weekday are equal by chance, and so will new
/// rows be; to keep those together would take all zeros of a case from a fit.
fn copies_in(sample: &[(RowHash, u64)]) -> Option<Copies> {
    let rows = sample.iter().map(|(_, count)| count).sum::<u64>() as f64;
    if rows == sample.len() as f64 {
        return None;
    }
    // The chance that two rows which are not equal have the same target.
    let mut by_target = BTreeMap::<u64, f64>::new();
    sample.iter().for_each(|&(row, count)| *by_target.entry(row.target).or_default() += count as f64);
    let equal_pairs: f64 = sample.iter().map(|&(_, count)| (count as f64).powi(2)).sum();
    let agreeing_pairs = by_target.values().map(|count| count * count).sum::<f64>() - equal_pairs;
    let chance = agreeing_pairs / (rows * rows - equal_pairs).max(1.0);

    let cases = || sample.chunk_by(|(one, _), (other, _)| one.features == other.features);
    // Over the rows whose features recur: how many, how often their fellows agree, and how many targets those have.
    let (mut recurring, mut agreement, mut targets) = (0.0, 0.0, 0.0);
    for case in cases() {
        let size = case.iter().map(|(_, count)| count).sum::<u64>() as f64;
        if size > 1.0 {
            recurring += size;
            agreement +=
                case.iter().map(|&(_, count)| (count * (count - 1)) as f64).sum::<f64>() / (size - 1.0);
            targets += size * case.len() as f64;
        }
    }
    let (agreement, targets) = (agreement / recurring, targets / recurring);
    let agrees_beyond_chance = agreement - chance > 0.75 * (1.0 - chance);
    let leaves_little_to_chance = targets <= 10.0 && targets * chance < 0.1;
    if agrees_beyond_chance || leaves_little_to_chance {
        return Some(Copies::Plain);
    }
    let times = sample.iter().map(|&(_, count)| count).min()?;
    let is_repeated = times > 1 && sample.iter().all(|(_, count)| count % times == 0);
    (is_repeated && rows <= SMALL_CASE * cases().count() as f64 * times as f64).then_some(Copies::AmongEquals)
}
