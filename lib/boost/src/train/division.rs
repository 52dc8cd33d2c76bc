//! Which rows a fit sees, and which are kept from it. All follows from a row's number in the whole table, or its time.

use muster_collective::Collective;

use crate::random::{Purpose, Stream};
use crate::{Rows, order};

/// The share of the rows that lie before a backtest's cut.
const EARLIER_SHARE: f64 = 0.8;

/// Each row's fold among `folds`. Any `folds` rows in a row fill all of them, so that tiny tables are even too.
pub fn folds(rows: &Rows, folds: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    let stream = Stream::new(seed, Purpose::Folds).fork(folds);
    rows.dataset
        .numbers_among_all(collective)
        .0
        .map(|number| (number + stream.bits(number / folds) % folds) % folds)
        .collect()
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

/// Like [`folds`], but rows with times are divided into periods, if they have enough different ones. Rows of
/// one day are alike, and must not vouch for each other.
pub fn periods(rows: &Rows, count: u64, seed: u64, collective: &dyn Collective) -> Vec<u64> {
    let periods = rows.times().map(|times| {
        let cuts = Vec::from_iter(
            (1..count).map(|cut| order::quantile(times, None, cut as f64 / count as f64, collective)),
        );
        Vec::from_iter(times.iter().map(|time| cuts.partition_point(|cut| cut < time) as u64))
    });
    let fills_all = |periods: &Vec<u64>| (0..count).all(|period| collective.any(periods.contains(&period)));
    periods.filter(fills_all).unwrap_or_else(|| folds(rows, count, seed, collective))
}

/// The earlier rows and the later ones, of rows with at least two times. No time is in both.
pub fn by_time(rows: &Rows, times: &[f64], collective: &dyn Collective) -> [Rows; 2] {
    let cut = order::quantile(times, None, EARLIER_SHARE, collective);
    let has_later = collective.any(times.iter().any(|&time| time > cut));
    let is_later = |row: usize| times[row] > cut || (!has_later && times[row] == cut);
    [rows.subset(|row| !is_later(row)), rows.subset(is_later)]
}
