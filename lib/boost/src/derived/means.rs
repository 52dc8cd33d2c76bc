//! The mean target of each category, after CatBoost's ordered target statistics (Prokhorenkova et al., 2018).
//!
//! A training row gets the mean of the blocks before its own. One of all other rows would still give its target
//! away, as the lower of two such means in a category belongs to the higher target.

use muster_collective::Reduction;

use super::{BLOCKS, Lesson};
use crate::exact;

/// The least and the most rows at the overall mean that a category is given beside its own.
const PRIOR_ROWS: [f64; 2] = [0.1, 10.0];

impl Lesson<'_> {
    /// The means of so many `categories`, and each row's value.
    pub(super) fn means(&self, categories: usize) -> (Vec<Option<f32>>, Vec<f64>) {
        let rows = self.rows;
        let mut own = vec![0.0; rows.count()];
        rows.gather_whole(self.feature, &rows.handles, &mut own);
        let weights = Vec::from_iter((0..rows.count()).map(|row| rows.weight(row)));
        let terms = Vec::from_iter(self.signal.iter().zip(&weights).map(|(signal, weight)| signal * weight));
        let (term_scale, weight_scale) = (self.scale_of(&terms), self.scale_of(&weights));

        let mut members = vec![Vec::new(); BLOCKS as usize];
        (0..rows.count())
            .filter(|&row| !own[row].is_nan())
            .for_each(|row| members[self.blocks[row] as usize].push(row as u32));
        let mut sums = vec![[0i64; 2]; categories];
        let as_floats = |[sum, weight]: [i64; 2]| [sum as f64 / term_scale, weight as f64 / weight_scale];
        let mut before = vec![[0.0; 2]; rows.count()];
        for members in members {
            let mut block = vec![[0; 2]; categories];
            for row in members.into_iter().map(|row| row as usize) {
                let category = own[row] as usize;
                before[row] = as_floats(sums[category]);
                block[category][0] += exact::round(terms[row] * term_scale);
                block[category][1] += exact::round(weights[row] * weight_scale);
            }
            self.collective.all_reduce(Reduction::Sum, block.as_flattened_mut());
            sums.as_flattened_mut().iter_mut().zip(block.as_flattened()).for_each(|(sum, more)| *sum += more);
        }

        let totals = Vec::from_iter(sums.into_iter().map(as_floats));
        let prior = prior_rows(&totals);
        let mean = |[sum, weight]: [f64; 2]| (weight > 0.0).then(|| (sum / (weight + prior)) as f32);
        let values = before.into_iter().map(|sums| mean(sums).map_or(f64::NAN, f64::from));
        (totals.into_iter().map(mean).collect(), values.collect())
    }
}

/// The variance within categories over that between them, from each one's sum and weight. A mean that is drawn in
/// by so many rows is right on average whatever its own count, so the trees can treat early and late rows alike.
fn prior_rows(totals: &[[f64; 2]]) -> f64 {
    let seen = || totals.iter().filter(|[_, weight]| *weight > 0.0);
    let (count, rows) = (seen().count() as f64, seen().map(|[_, weight]| weight).sum::<f64>());
    let explained: f64 = seen().map(|[sum, weight]| sum * sum / weight).sum();
    let within = (rows - explained).max(0.0) / (rows - count);
    let typical_rows = (rows - seen().map(|[_, weight]| weight * weight).sum::<f64>() / rows) / (count - 1.0);
    let between = (explained / (count - 1.0) - within) / typical_rows;
    let [least, most] = PRIOR_ROWS;
    if rows > count && between > 0.0 { (within / between).max(least).min(most) } else { most }
}
