//! Values to forecast with, where a row lacks one that every training row had.

use muster_collective::{Collective, Reduction};

use super::{Rows, Schema};
use crate::random::{Purpose, Stream};

/// How many values stand in for a feature, and from how many rows they are taken.
const STAND_INS: usize = 32;
const SAMPLED_ROWS: u64 = 512;
/// 2⁶⁴ over the golden ratio. Its multiples spread evenly over a table, and fall in with no period of its rows.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// [`Schema::stand_ins`], from all ranks' training rows. A feature that `needs_none` gets none.
pub fn agree(rows: &Rows, needs_none: &[bool], collective: &dyn Collective) -> Vec<Vec<f64>> {
    let own = rows.numbers_among_all(collective);
    let total = rows.total(collective);
    let pick = |draw: u64| ((u128::from(draw.wrapping_mul(GOLDEN_STEP)) * u128::from(total)) >> 64) as u64;
    let numbers =
        (0..total.min(SAMPLED_ROWS)).map(|draw| if total > SAMPLED_ROWS { pick(draw) } else { draw });
    let handle = |number: u64| rows.handles[(number - own.start) as usize];
    let mut handles = Vec::from_iter(numbers.filter(|number| own.contains(number)).map(handle));
    handles.sort_unstable();
    let sample = |feature: usize| {
        (!needs_none[feature] && rows.gaps(feature).is_empty()).then(|| rows.whole_values(feature, &handles))
    };
    let mut samples = collective.gather(Vec::from_iter((0..rows.features()).map(sample)));
    let quantiles = |feature: usize| {
        let mut values =
            samples.iter_mut().map(|rank| rank[feature].take()).collect::<Option<Vec<_>>>()?.concat();
        values.sort_by(f64::total_cmp);
        // They are shuffled, lest the gaps of one row be filled with values that are all low or all high.
        let (count, order) =
            (values.len().min(STAND_INS), Stream::new(0, Purpose::Features).fork(feature as u64));
        let mut levels = Vec::from_iter(0..count);
        levels.sort_by_key(|&level| order.bits(level as u64));
        Some(levels.into_iter().map(|level| values[(2 * level + 1) * values.len() / (2 * count)]).collect())
    };
    (0..rows.features()).map(quantiles).map(Option::unwrap_or_default).collect()
}

impl Schema {
    /// The same for trees that are added on `rows`, and so learn what the gaps in it mean.
    pub(super) fn continued_on(&self, rows: &Rows, collective: &dyn Collective) -> Self {
        let has_gaps = |feature| i64::from(!rows.gaps(feature).is_empty());
        let mut has_gaps = Vec::from_iter((0..self.features.len()).map(has_gaps));
        collective.all_reduce(Reduction::Max, &mut has_gaps);
        let mut schema = self.clone();
        let learnt = schema.stand_ins.iter_mut().zip(has_gaps).filter(|(_, has_gaps)| *has_gaps > 0);
        learnt.for_each(|(values, _)| values.clear());
        schema
    }
}
