//! Which rows a fit sees, and which are kept from it. All follows from a row's number in the whole table, its
//! [kin](super::kin), or its time.

use muster_collective::Collective;

use crate::random::{Purpose, Stream};
use crate::{Rows, order};

/// The shares of the rows that lie before each backtest's cut. Each is judged on the rows up to the next.
const EARLIER_SHARES: [f64; 3] = [0.4, 0.6, 0.8];

/// Each row's fold among `count`. Any `count` rows or groups in a row fill all of them, so that tiny tables are even too.
pub fn folds(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    match rows.kin() {
        Some(kin) => deal(kin.iter().copied(), count, seed),
        None => folds_of_single_rows(rows, count, seed, collective),
    }
}

/// The same, whatever kin the rows have.
pub fn folds_of_single_rows(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    deal(rows.dataset.numbers_among_all(collective).0, count, seed)
}

fn deal(numbers: impl Iterator<Item = u64>, count: u64, seed: u64) -> Vec<u64> {
    let stream = Stream::new(seed, Purpose::Folds).fork(count);
    numbers.map(|number| (number + stream.bits(number / count) % count) % count).collect()
}

/// About `most` of the rows, or all if there are no more.
pub fn thinned(rows: Rows, most: u64, seed: u64, collective: &dyn Collective) -> Rows {
    let (stream, (numbers, total)) =
        (Stream::new(seed, Purpose::Thinning), rows.dataset.numbers_among_all(collective));
    if total <= most {
        rows
    } else {
        rows.subset(|row| stream.chance(numbers.start + row as u64, most as f64 / total as f64))
    }
}

/// Each row's period among `count` with about as many rows each. No time is in two.
pub fn periods(times: &[f64], count: u64, collective: &dyn Collective) -> Vec<u64> {
    let cut = |cut: u64| order::quantile(times, None, cut as f64 / count as f64, collective);
    let cuts = Vec::from_iter((1..count).map(cut));
    Vec::from_iter(times.iter().map(|time| cuts.partition_point(|cut| cut < time) as u64))
}

/// `count` parts of which none is empty: periods, as rows of one day must not vouch for each other, or else folds.
pub fn parts(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    let fills_all = |parts: &Vec<u64>| (0..count).all(|part| collective.any(parts.contains(&part)));
    (rows.times().map(|times| periods(times, count, collective)).filter(fills_all))
        .or_else(|| Some(folds(rows, count, seed, collective)).filter(fills_all))
        .unwrap_or_else(|| folds_of_single_rows(rows, count, seed, collective))
}

/// The last time that each backtest sees, in ascending order, for rows with at least two times.
pub fn cuts(times: &[f64], collective: &dyn Collective) -> Vec<f64> {
    let [_, latest] = crate::exact::range(times, collective);
    let cut = |share| order::quantile(times, None, share, collective).min(latest.next_down());
    let mut cuts = EARLIER_SHARES.map(cut).to_vec();
    // A cut just before the latest time may divide the rows as an earlier one does.
    cuts.dedup_by(|later, earlier| {
        !collective.any(times.iter().any(|time| *earlier < *time && time <= later))
    });
    cuts
}
