//! Tries a tree's steps on a loss whose curvature is no safe guide, and shortens those that go too far.

use muster_collective::Collective;

use crate::grow::OnHost;
use crate::model::Tree;
use crate::{Error, LossOnRows, exact};

const SHRINKAGE: f64 = 0.25;
/// Enough to shorten a step by 10³⁶.
const MOST_TRIES: usize = 60;

/// A step is too long if the loss climbs at its end by half as steeply as it fell at its start. Only the longest are
/// judged: a short one does no harm, and under a loss that couples rows its slope follows the other leaves.
pub fn shorten(
    tree: &mut Tree,
    loss: &dyn LossOnRows,
    rows: &OnHost<'_>,
    rate: f64,
    collective: &dyn Collective,
) -> Result<(), Error> {
    let leaves = tree.leaves.len();
    let before = leaf_sums(&loss.slopes(rows.predictions, collective)?, rows, leaves, collective);
    let mut shares = vec![1.0; leaves];
    for _ in 0..MOST_TRIES {
        let steps = Vec::from_iter(tree.leaves.iter().zip(&shares).map(|(leaf, share)| leaf.step * share));
        let labels = rows.labels.iter().flat_map(|run| run.iter());
        let moved =
            labels.zip(rows.predictions).map(|(&leaf, prediction)| prediction + steps[usize::from(leaf)]);
        let slopes = loss.slopes(&Vec::from_iter(moved), collective)?;
        let after = leaf_sums(&slopes, rows, leaves, collective);
        let long = SHRINKAGE * steps.iter().fold(0.0, |longest, step| step.abs().max(longest));
        let is_too_long = |leaf: &usize| {
            let (step, slope) = (steps[*leaf], after[*leaf]);
            let climbs = step.signum() * slope > before[*leaf].abs() / 2.0;
            step != 0.0 && (slope.is_nan() || (step.abs() >= long && climbs))
        };
        let too_long = Vec::from_iter((0..leaves).filter(is_too_long));
        if too_long.is_empty() {
            break;
        }
        too_long.into_iter().for_each(|leaf| shares[leaf] *= SHRINKAGE);
    }
    // A shortened step ends near its leaf's least loss, so the learning rate is yet to be applied.
    for (leaf, share) in tree.leaves.iter_mut().zip(shares).filter(|(_, share)| *share < 1.0) {
        leaf.step *= share * rate;
        leaf.spread *= share * rate;
    }
    Ok(())
}

/// The sum of the bagged rows' `slopes` in each leaf, or NaN where one is not finite.
fn leaf_sums(slopes: &[f64], rows: &OnHost<'_>, leaves: usize, collective: &dyn Collective) -> Vec<f64> {
    let finite = Vec::from_iter(slopes.iter().map(|&slope| if slope.is_finite() { slope } else { 0.0 }));
    let scale = exact::scale_for(exact::largest(&finite, collective), exact::SMALL_BITS);
    let terms = |row: usize| {
        let slope = i64::from(rows.is_in_bag(row)) * exact::round(finite[row] * scale);
        [slope.into(), (!slopes[row].is_finite()).into()]
    };
    let sums = rows.sums(leaves, terms, collective).into_iter();
    sums.map(|[sum, undefined]| if undefined > 0 { f64::NAN } else { sum as f64 / scale }).collect()
}
