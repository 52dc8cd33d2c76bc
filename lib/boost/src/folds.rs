//! Which rows a fit sees, and which are kept from it. All follows from a row's number in the whole table, its
//! group of related rows, or its time.

use muster_collective::{Collective, Reduction};

use crate::random::{Purpose, Stream};
use crate::{Rows, quantiles};

/// The shares of the rows that lie before each backtest's cut. Each is judged on the rows up to the next.
const EARLIER_SHARES: [f64; 3] = [0.4, 0.6, 0.8];
/// A group is large from so many times the mean size on. Groups share counters, which makes a few more seem so.
const LARGE_GROUP: u64 = 8;
const MOST_COUNTERS: u64 = 1 << 18;

/// Each row's fold among `count`. Any `count` rows or groups in a row fill all of them, so that tiny tables are even too.
pub fn assign(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    match &rows.related {
        Some(groups) => deal(groups.iter().copied(), count, seed),
        None => assign_single_rows(rows, count, seed, collective),
    }
}

/// Whether each row is in fold 0, which is the only one that is kept from the trees. A group that is far larger than the
/// others never is, as the trees would then know nothing of, say, a rare code whose rows are all alike.
pub fn spared(rows: &Rows, count: u64, groups: u64, seed: u64, collective: &dyn Collective) -> Vec<bool> {
    let mut spared = Vec::from_iter(assign(rows, count, seed, collective).into_iter().map(|fold| fold == 0));
    let Some(numbers) = &rows.related else { return spared };
    let large = in_large_groups(numbers, rows.total(collective), groups, collective);
    spared.iter_mut().zip(large).for_each(|(is_spared, is_large)| *is_spared &= !is_large);
    spared
}

/// Whether each of this rank's group `numbers` is of a large one, among all ranks' `rows` in so many `groups`.
pub fn in_large_groups(numbers: &[u64], rows: u64, groups: u64, collective: &dyn Collective) -> Vec<bool> {
    let (stream, counters) = (Stream::new(0, Purpose::Groups), (16 * groups).clamp(1024, MOST_COUNTERS));
    let counter = |number: u64| (stream.bits(number) % counters) as usize;
    let mut sizes = vec![0; counters as usize];
    numbers.iter().for_each(|&number| sizes[counter(number)] += 1);
    collective.all_reduce(Reduction::Sum, &mut sizes);
    // The count of groups may be an estimate, and so above that of the rows.
    let large = LARGE_GROUP * (rows / groups.max(1)).max(1) + 2 * rows / counters;
    numbers.iter().map(|&number| sizes[counter(number)] as u64 >= large).collect()
}

/// Each row's fold, whichever rows are related.
pub fn assign_single_rows(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    deal(rows.numbers_among_all(collective), count, seed)
}

fn deal(numbers: impl Iterator<Item = u64>, count: u64, seed: u64) -> Vec<u64> {
    let stream = Stream::new(seed, Purpose::Folds).fork(count);
    numbers.map(|number| (number + stream.bits(number / count) % count) % count).collect()
}

/// About `most` of the rows, or all if there are no more.
pub fn thinned(rows: Rows, most: u64, seed: u64, collective: &dyn Collective) -> Rows {
    let total = rows.total(collective);
    if total <= most {
        return rows;
    }
    let stream = Stream::new(seed, Purpose::Thinning);
    let first = rows.numbers_among_all(collective).start;
    rows.subset(|row| stream.chance(first + row as u64, most as f64 / total as f64))
}

/// Each row's period among `count` with about as many rows each. No time is in two.
pub fn periods(times: &[f64], count: u64, collective: &dyn Collective) -> Vec<u64> {
    let cut = |cut: u64| quantiles::quantile(times, None, cut as f64 / count as f64, collective);
    let cuts = Vec::from_iter((1..count).map(cut));
    Vec::from_iter(times.iter().map(|time| cuts.partition_point(|cut| cut < time) as u64))
}

/// `count` parts of which none is empty: periods, as rows of one day must not vouch for each other, or else folds.
pub fn parts(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    let fills_all = |parts: &Vec<u64>| (0..count).all(|part| collective.any(parts.contains(&part)));
    (rows.times.as_deref().map(|times| periods(times, count, collective)).filter(fills_all))
        .or_else(|| Some(assign(rows, count, seed, collective)).filter(fills_all))
        .unwrap_or_else(|| assign_single_rows(rows, count, seed, collective))
}

/// The last time that each backtest sees, in ascending order, for rows with at least two times.
pub fn cuts(times: &[f64], collective: &dyn Collective) -> Vec<f64> {
    let [_, latest] = crate::exact::range(times, collective);
    let cut = |share| quantiles::quantile(times, None, share, collective).min(latest.next_down());
    let mut cuts = EARLIER_SHARES.map(cut).to_vec();
    // A cut just before the latest time may divide the rows as an earlier one does.
    cuts.dedup_by(|later, earlier| {
        !collective.any(times.iter().any(|time| *earlier < *time && time <= later))
    });
    cuts
}
