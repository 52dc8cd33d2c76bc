//! The quantiles of standardised residuals, apart for bands of the mean, as skew changes with the level.

use super::drift::{self, Sample};
use crate::model::shape::{Band, KNOTS, knot_odds};

/// The residuals that a band needs for its own 5% quantile to be steady.
const BAND_ROWS: usize = 500;
const MOST_BANDS: usize = 32;

/// `samples` are all ranks' in the table's order, and not none. Those of backtests come with the model's
/// [`drift::balance`].
pub fn of(mut samples: Vec<Sample>, has_floor_at_zero: bool, balance: Option<f64>) -> Vec<Band> {
    samples.sort_by(|one, other| one.mean.total_cmp(&other.mean));
    let rows = samples.len() / (samples.len() / BAND_ROWS).clamp(1, MOST_BANDS);
    let (mut bands, mut rest) = (Vec::new(), &mut samples[..]);
    while !rest.is_empty() {
        // Equal means stay together, and a remainder joins the last band.
        let end = rest.partition_point(|sample| sample.mean <= rest[rows - 1].mean);
        let own;
        (own, rest) = rest.split_at_mut(if rest.len() - end < rows { rest.len() } else { end });
        let (from, middle) = (own[0].mean, own[own.len() / 2].mean);
        let mut own = balance.map_or_else(|| own.to_vec(), |balance| drift::mirrored(own.to_vec(), balance));
        bands.push(band(&mut own, from, middle, has_floor_at_zero));
    }
    bands
}

fn band(samples: &mut [Sample], from: f64, middle: f64, has_floor_at_zero: bool) -> Band {
    let total = samples.iter().map(|sample| sample.weight).sum::<f64>();
    let mean_of = |term: fn(&Sample) -> f64| {
        samples.iter().map(|sample| sample.weight * term(sample)).sum::<f64>() / total
    };
    let factor = mean_of(|sample| sample.standard * sample.standard).sqrt();
    let zeros = if has_floor_at_zero { mean_of(|sample| f64::from(sample.target == 0.0)) } else { 0.0 };
    samples.sort_by(|one, other| one.standard.total_cmp(&other.standard));

    // The kth of n stands at the level k/(n+1), which is the chance that a new residual falls below it.
    let (spare, mut below) = (total / samples.len() as f64, 0.0);
    let point = |sample: &Sample| {
        let before = below + (sample.weight + spare) / 2.0;
        below += sample.weight;
        (libm::log(before / (total + spare - before)), sample.standard / factor.max(f64::MIN_POSITIVE))
    };
    let points: Vec<(f64, f64)> = samples.iter().map(point).collect();
    // Past the ends a tail goes on at its slope over the outer twentieth.
    let (last, reach) = (points.len() - 1, points.len().div_ceil(20).min(points.len() - 1));
    let at = |odds: f64| {
        let (near, far) = match points.partition_point(|point| point.0 < odds) {
            0 => (points[0], points[reach]),
            above if above > last => (points[last], points[last - reach]),
            above => (points[above - 1], points[above]),
        };
        if near.0 == far.0 { near.1 } else { near.1 + (far.1 - near.1) * (odds - near.0) / (far.0 - near.0) }
    };
    let mut knots = Vec::from_iter((0..KNOTS).map(knot_odds).map(at));
    knots.sort_by(f64::total_cmp);
    Band { from, middle, factor, zeros, knots }
}
