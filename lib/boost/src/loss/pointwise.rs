//! The built-in losses, each a function of one row.

use muster_collective::Collective;

use crate::settings::{require, require_level};
use crate::{Error, Link, Rows, exact, quantiles};

/// Huber's constant for 95% efficiency on normal noise, in median absolute deviations of that noise.
const HUBER_DEVIATIONS: f64 = 1.345 / 0.6745;

/// A loss of one prediction and one target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointwise {
    /// Half the squared error.
    Squared,
    /// The absolute error.
    Absolute,
    /// Squared up to this distance, and linear beyond. By default it follows from the targets' spread.
    Huber(Option<f64>),
    /// Poisson's deviance, on a log link.
    Poisson,
    /// The gamma deviance, on a log link.
    Gamma,
    /// Tweedie's deviance with this power between 1 and 2, on a log link.
    Tweedie(f64),
    /// The pinball loss at this level.
    Quantile(f64),
    /// The log loss of targets from 0 to 1.
    Logistic,
}

impl Pointwise {
    /// Its name, and that of its metric.
    pub(super) fn names(self) -> [&'static str; 2] {
        match self {
            Self::Squared => ["squared", "rmse"],
            Self::Absolute => ["absolute", "mae"],
            Self::Huber(_) => ["huber", "huber"],
            Self::Poisson => ["poisson", "deviance"],
            Self::Gamma => ["gamma", "deviance"],
            Self::Tweedie(_) => ["tweedie", "deviance"],
            Self::Quantile(_) => ["quantile", "pinball"],
            Self::Logistic => ["logistic", "log_loss"],
        }
    }

    pub(crate) fn link(self) -> Link {
        match self {
            Self::Poisson | Self::Gamma | Self::Tweedie(_) => Link::Log,
            Self::Logistic => Link::Logit,
            _ => Link::Identity,
        }
    }

    pub(super) fn check(self) -> Result<(), Error> {
        let between = |low: f64, high: f64| low.next_up()..=high.next_down();
        match self {
            Self::Huber(Some(delta)) => {
                require("huber_delta", delta, between(0.0, f64::INFINITY), "finite and above 0")
            }
            Self::Tweedie(power) => require("tweedie_power", power, between(1.0, 2.0), "between 1 and 2"),
            Self::Quantile(level) => require_level("quantile", level),
            _ => Ok(()),
        }
    }

    /// Refuses targets that it is not defined for. `file` is where the rows are from.
    pub(crate) fn check_targets(
        self,
        rows: &Rows,
        file: &str,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let (range, allowed) = match self {
            Self::Poisson | Self::Tweedie(_) => (0.0..=1e150, "from 0 to 1e150"),
            Self::Gamma => (1e-150..=1e150, "above 0, from 1e-150 to 1e150"),
            Self::Logistic => (0.0..=1.0, "from 0 to 1"),
            _ => return Ok(()),
        };
        let [loss, _] = self.names();
        match rows.first_where(&rows.targets, |target| !range.contains(&target), collective) {
            Some((row, value)) => Err(Error::Domain { file: file.to_owned(), row, value, loss, allowed }),
            None => Ok(()),
        }
    }

    /// The same, with what it leaves to the training rows filled in.
    pub(crate) fn settled(self, rows: &Rows, collective: &dyn Collective) -> Self {
        match self {
            Self::Huber(None) => Self::Huber(Some(HUBER_DEVIATIONS * spread(rows, collective))),
            _ => self,
        }
    }

    /// The hessian that the penalty is measured in, so that the targets' unit does not decide what it weighs. Under a
    /// link it is that of the least event among the targets, which for counts is 1.
    pub(crate) fn unit_hessian(self, rows: &Rows, collective: &dyn Collective) -> f64 {
        let least = |event: fn(f64) -> f64| {
            let events = rows.targets.iter().map(|&target| event(target)).filter(|&event| event > 0.0);
            Some(exact::range(&Vec::from_iter(events), collective)[0]).filter(|least| least.is_finite())
        };
        match self {
            Self::Huber(Some(distance)) => Some((distance / spread(rows, collective)).min(1.0)),
            Self::Poisson => least(|target| target),
            Self::Tweedie(power) => least(|target| target).map(|least| libm::pow(least, 2.0 - power)),
            Self::Logistic => least(|target| target.min(1.0 - target)),
            _ => None,
        }
        .unwrap_or(1.0)
    }

    /// The level, if its best constant is a quantile of the residuals. Such a loss has no curvature, so its gradients
    /// choose the splits, and each leaf then takes that quantile.
    pub(crate) fn level(self) -> Option<f64> {
        match self {
            Self::Absolute => Some(0.5),
            Self::Quantile(level) => Some(level),
            _ => None,
        }
    }

    /// The gradient and the curvature. That is the expected hessian under a link, which unlike the observed
    /// one is never tiny where the gradient is large; and for Huber's the least parabola above the loss.
    #[inline(always)]
    pub(super) fn derivatives(self, prediction: f64, target: f64) -> (f64, f64) {
        let (error, mean) = (prediction - target, || self.link().mean(prediction));
        match self {
            Self::Squared => (error, 1.0),
            Self::Absolute => (f64::from(error > 0.0) - f64::from(error < 0.0), 1.0),
            // A row on its prediction has no pull, or a pile of equal targets would hide the rest from the splits.
            Self::Quantile(level) => {
                (f64::from(error > 0.0) * (1.0 - level) - f64::from(error < 0.0) * level, 1.0)
            }
            Self::Huber(distance) => {
                let curvature = (distance.unwrap_or(f64::MAX) / error.abs()).min(1.0);
                (curvature * error, curvature)
            }
            Self::Poisson => {
                let mean = mean();
                (mean - target, mean)
            }
            Self::Gamma => (1.0 - target / mean(), 1.0),
            Self::Tweedie(power) => {
                let curvature = Link::Log.mean((2.0 - power) * prediction);
                (curvature * (1.0 - target / mean()), curvature)
            }
            Self::Logistic => {
                let mean = mean();
                (mean - target, mean * (1.0 - mean))
            }
        }
    }

    pub(super) fn value(self, prediction: f64, target: f64) -> f64 {
        let (error, mean) = (prediction - target, self.link().mean(prediction));
        match self {
            Self::Squared => error * error / 2.0,
            Self::Absolute => error.abs(),
            Self::Quantile(level) => ((1.0 - level) * error).max(-level * error),
            Self::Huber(distance) => {
                let within = error.abs().min(distance.unwrap_or(f64::MAX));
                within * (error.abs() - within / 2.0)
            }
            Self::Poisson if target == 0.0 => 2.0 * mean,
            Self::Poisson => 2.0 * (target * (libm::log(target) - prediction) - target + mean),
            Self::Gamma => 2.0 * (prediction - libm::log(target) + target / mean - 1.0),
            Self::Tweedie(power) => {
                let (low, high) = (1.0 - power, 2.0 - power);
                2.0 * (libm::pow(target, high) / (low * high)
                    - libm::pow(mean, low) * (target / low - mean / high))
            }
            Self::Logistic => {
                prediction.max(0.0) + libm::log1p(libm::exp(-prediction.abs())) - target * prediction
            }
        }
    }
}

/// The targets' median absolute deviation, or where that is 0, their mean one.
fn spread(rows: &Rows, collective: &dyn Collective) -> f64 {
    let median = |values: &[f64]| quantiles::quantile(values, rows.weights(), 0.5, collective);
    let middle = median(&rows.targets);
    let distances = Vec::from_iter(rows.targets.iter().map(|target| (target - middle).abs()));
    let spreads = [median(&distances), exact::weighted_mean(&distances, rows.weights(), collective)];
    spreads.into_iter().find(|&spread| spread > 0.0).unwrap_or(1.0)
}
