//! Finds rare values that are codes and not amounts, such as -999, so that they get bins of their own.

/// In fewer rows than this, a value could not fill a leaf of the default size.
const FEWEST_ROWS: f64 = 3.0;
/// A heap has this many times the rows of the values around it.
const HEAP_FACTOR: usize = 6;
const HEAP_NEIGHBOURS: usize = 16;
/// More heaps than this come from rounding, and only those in the outer hundredths of the values may be codes.
const MOST_HEAPS: usize = 4;
/// Codes may take one bin in this many.
const ONE_BIN_IN: usize = 8;

/// The positions in `runs` after which a bin must end, the surest first. `runs` are a sample's distinct values in
/// ascending order with their counts, and `one_row` is what one row of the whole table adds to a count.
pub fn ends(runs: &[(f64, usize)], bins: usize, one_row: f64) -> Vec<usize> {
    let fewest = (FEWEST_ROWS * one_row).ceil() as usize;
    let mut ends = Vec::new();
    let around = |at: usize| [at.checked_sub(1), Some(at)].into_iter().flatten();
    let heaps = heaps(runs, fewest).into_iter().flat_map(around);
    for end in signs(runs, bins, fewest).into_iter().chain(gaps(runs, bins, fewest)).chain(heaps) {
        if ends.len() < bins / ONE_BIN_IN && end + 1 < runs.len() && !ends.contains(&end) {
            ends.push(end);
        }
    }
    ends
}

fn count(runs: &[(f64, usize)]) -> usize {
    runs.iter().map(|(_, count)| count).sum()
}

/// Around zero, where too few values lie on one side of it to fill a bin: -1 or 0 among amounts.
fn signs(runs: &[(f64, usize)], bins: usize, fewest: usize) -> Vec<usize> {
    let rare = fewest..count(runs) / bins;
    let starts = [runs.partition_point(|run| run.0 < 0.0), runs.partition_point(|run| run.0 <= 0.0)];
    let is_rare =
        |start: &usize| [&runs[..*start], &runs[*start..]].iter().any(|side| rare.contains(&count(side)));
    starts.into_iter().filter(is_rare).filter_map(|start| start.checked_sub(1)).collect()
}

/// Before gaps that are wider than a whole bin beside them, the widest first.
fn gaps(runs: &[(f64, usize)], bins: usize, fewest: usize) -> Vec<usize> {
    // Gaps between values that are drawn at random are never as wide as this many others together.
    let (reach, total) = ((runs.len() / bins).max(32), count(runs));
    let (mut gaps, mut below) = (Vec::new(), 0);
    for (at, pair) in runs.windows(2).enumerate() {
        below += pair[0].1;
        let before = at.checked_sub(reach).map_or(f64::INFINITY, |first| pair[0].0 - runs[first].0);
        let after = runs.get(at + 1 + reach).map_or(f64::INFINITY, |last| last.0 - pair[1].0);
        let (gap, bin) = (pair[1].0 - pair[0].0, before.min(after));
        if gap > bin && below.min(total - below) >= fewest {
            gaps.push((gap / bin, at));
        }
    }
    gaps.sort_by(|one, other| other.0.total_cmp(&one.0));
    gaps.into_iter().map(|(_, at)| at).collect()
}

/// The whole numbers that are far more frequent than those around them, the most frequent first.
fn heaps(runs: &[(f64, usize)], fewest: usize) -> Vec<usize> {
    let least = fewest.max(HEAP_FACTOR * runs.iter().map(|run| run.1).min().unwrap_or(0));
    let is_heap = |at: &usize| {
        let near = &runs[at.saturating_sub(HEAP_NEIGHBOURS)..runs.len().min(at + HEAP_NEIGHBOURS + 1)];
        2 * near.iter().filter(|run| HEAP_FACTOR * run.1 <= runs[*at].1).count() >= near.len()
    };
    let candidates = (0..runs.len()).filter(|&at| runs[at].1 >= least && runs[at].0.fract() == 0.0);
    let mut heaps = Vec::from_iter(candidates.filter(is_heap));
    if heaps.len() > MOST_HEAPS {
        heaps.retain(|&at| at.min(runs.len() - 1 - at) <= runs.len() / 100);
    }
    heaps.sort_by_key(|&at| std::cmp::Reverse(runs[at].1));
    heaps
}

/// Adds a bin at either end of `thresholds`, for a code too rare to be in a sample from `least` to `most`.
/// Each starts as far beyond the sample as its last bin is wide.
pub fn add_outer_bins(thresholds: &mut Vec<f64>, [least, most]: [f64; 2]) {
    let low = thresholds.first().map_or(least, |first| least - (first - least));
    let high = thresholds.last().map_or(most, |last| most + (most - last)).max(most.next_up());
    thresholds.splice(0..0, low.is_finite().then_some(low));
    thresholds.extend((high.is_finite() && most.is_finite()).then_some(high));
}
