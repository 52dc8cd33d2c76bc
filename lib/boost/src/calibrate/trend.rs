//! How residuals grow with the mean. Trees are flat beyond their last bin, so without this the largest
//! forecasts of a skewed target, which matter most, would get the narrowest intervals.

use muster_collective::Collective;

use crate::model::Trend;
use crate::{exact, quantiles};

/// From a quarter, by way of counts' ½, to the 1 of errors in proportion.
const POWERS: [f64; 4] = [0.25, 0.5, 0.75, 1.0];
/// The quantiles of the means that are tried as the floor.
const FLOOR_LEVELS: [f64; 3] = [0.1, 0.5, 0.9];

/// The log-likelihood per row that a trend must gain. Without one, forecasts do not depend on the target's offset.
const LEAST_GAIN: f64 = 0.02;

/// The trend under which the residuals' `sizes` are likeliest as exponential ones. It may be none.
pub fn of(sizes: &[f64], means: &[f64], weights: Option<&[f64]>, collective: &dyn Collective) -> Trend {
    let mean = |values: &[f64]| exact::weighted_mean(values, weights, collective);
    let mut best = (libm::log(mean(sizes)) - LEAST_GAIN, Trend::NONE);
    for floor in FLOOR_LEVELS
        .map(|level| quantiles::quantile(means, None, level, collective))
        .into_iter()
        .filter(|floor| floor.is_normal() && *floor > 0.0)
    {
        let logs = Vec::from_iter(means.iter().map(|&mean| Trend { power: 1.0, floor }.log_size(mean)));
        let (mean_log, mut left) = (mean(&logs), sizes.to_vec());
        let steps = Vec::from_iter(logs.iter().map(|log| libm::exp(-POWERS[0] * log)));
        for power in POWERS {
            left.iter_mut().zip(&steps).for_each(|(size, step)| *size *= step);
            let cost = power * mean_log + libm::log(mean(&left));
            if cost < best.0 {
                best = (cost, Trend { power, floor });
            }
        }
    }
    best.1
}
