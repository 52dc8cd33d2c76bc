//! Which rows a fit sees, and which are kept from it. All follows from a row's number in the whole table, or its time.

use muster_collective::Collective;

use crate::random::{Purpose, Stream};
use crate::{Error, Rows, order};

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

/// The earlier rows and the later ones. No time is in both.
pub fn by_time(rows: &Rows, times: &[f64], collective: &dyn Collective) -> Result<[Rows; 2], Error> {
    let cut = order::quantile(times, None, EARLIER_SHARE, collective);
    let has_later = collective.any(times.iter().any(|&time| time > cut));
    if !has_later && !collective.any(times.iter().any(|&time| time < cut)) {
        return Err(Error::Plan("all rows have the same --time, so none is later than another; name another column, or leave --time out".to_owned()));
    }
    let is_later = |row: usize| times[row] > cut || (!has_later && times[row] == cut);
    Ok([rows.subset(|row| !is_later(row)), rows.subset(is_later)])
}
