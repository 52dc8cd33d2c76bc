//! What a backtest's bias says of the future: its size, and little of its sign.
//!
//! If prices rose after a backtest's cut, all its residuals are positive. The model itself has seen that rise, and
//! what comes next may as well be a fall. So each residual is joined by a mirrored one, whose period has drifted the
//! other way. What varies within a period, skew included, stays as it is.

use std::iter::repeat_n;

use muster_collective::Collective;
use serde::{Deserialize, Serialize};

use crate::{Model, Rows, Simd, exact};

/// After three backtests that all drifted one way, the rule of succession gives that way four chances in five.
const MOST_LEAN: f64 = 0.3;

/// One residual.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub mean: f64,
    pub target: f64,
    /// The residual over the size that the scale gave it.
    pub standard: f64,
    pub weight: f64,
    /// Which stretch of time it is from, if it has one.
    pub period: u8,
}

/// The share of the size of `model`'s errors on its own `rows` that lies above the forecasts: ½ if they are means,
/// and less for a high quantile. Such an offset is the loss's aim, and no drift.
pub fn balance(model: &Model, rows: &Rows, simd: Simd, collective: &dyn Collective) -> f64 {
    let means = model.means(rows, simd);
    let [above, below] = [1.0, -1.0].map(|sign: f64| {
        let errors = rows.targets.iter().zip(&means).map(|(target, mean)| (sign * (target - mean)).max(0.0));
        exact::weighted_mean(&Vec::from_iter(errors), rows.weights(), collective)
    });
    if above + below > 0.0 { (above / (above + below)).clamp(1e-4, 1.0 - 1e-4) } else { 0.5 }
}

/// `samples`, and each again with its period's drift reversed. The two share its weight, and the more steadily all
/// periods drift one way, the more of it goes to that way.
pub fn mirrored(mut samples: Vec<Sample>, balance: f64) -> Vec<Sample> {
    samples.sort_by_key(|sample| sample.period);
    let periods = samples.chunk_by(|one, other| one.period == other.period);
    let drifts = Vec::from_iter(periods.flat_map(|period| repeat_n(drift(period, balance), period.len())));
    let size = (drifts.iter().map(|drift| drift * drift).sum::<f64>() * drifts.len() as f64).sqrt();
    let steadiness = drifts.iter().sum::<f64>() / size.max(f64::MIN_POSITIVE);
    let pair = |(sample, drift): (Sample, f64)| {
        let lean = MOST_LEAN * steadiness * drift.signum();
        let standard = sample.standard - 2.0 * drift;
        [
            Sample { weight: sample.weight * (0.5 + lean), ..sample },
            Sample { weight: sample.weight * (0.5 - lean), standard, ..sample },
        ]
    };
    samples.into_iter().zip(drifts).flat_map(pair).collect()
}

/// The shift that gives the residuals of a period the `balance`, less the part that chance explains.
fn drift(period: &[Sample], balance: f64) -> f64 {
    let pull = |sample: &Sample, centre: f64| {
        sample.weight * if sample.standard > centre { 1.0 - balance } else { balance }
    };
    let sum = |term: &dyn Fn(&Sample) -> f64| period.iter().map(term).sum::<f64>();
    // An expectile, by reweighted means.
    let centre = (0..20).fold(0.0, |centre, _| {
        sum(&|sample| pull(sample, centre) * sample.standard) / sum(&|sample| pull(sample, centre))
    });
    let noise = sum(&|sample| (pull(sample, centre) * (sample.standard - centre)).powi(2)).sqrt()
        / sum(&|sample| pull(sample, centre));
    if centre.abs() > noise { centre - noise * noise / centre } else { 0.0 }
}
