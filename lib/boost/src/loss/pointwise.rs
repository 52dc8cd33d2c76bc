//! The built-in losses, each a function of one row.

use muster_collective::Collective;
use rayon::prelude::*;

use super::{Derivatives, Loss};
use crate::exact::{self, PASS_ROWS};
use crate::{Link, Rows, order};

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
    pub fn names(self) -> [&'static str; 2] {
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

    /// The targets that it takes, and those in words, unless it takes any.
    pub(crate) fn domain(self) -> Option<(std::ops::RangeInclusive<f64>, &'static str)> {
        match self {
            Self::Poisson | Self::Tweedie(_) => Some((0.0..=1e150, "from 0 to 1e150")),
            Self::Gamma => Some((1e-150..=1e150, "above 0, from 1e-150 to 1e150")),
            Self::Logistic => Some((0.0..=1.0, "from 0 to 1")),
            _ => None,
        }
    }

    /// The same, with what it leaves to the training rows filled in.
    pub(crate) fn settled(self, rows: &Rows, collective: &dyn Collective) -> Self {
        if self != Self::Huber(None) {
            return self;
        }
        Self::Huber(Some(HUBER_DEVIATIONS * spread(rows, collective)))
    }

    /// The hessian that the penalty is measured in, so that the targets' unit does not decide what it weighs. Under a
    /// link it is that of the least event among the targets, which for counts is 1.
    pub(crate) fn unit_hessian(self, rows: &Rows, collective: &dyn Collective) -> f64 {
        let least = |event: fn(f64) -> f64| {
            let events = rows.targets().iter().map(|&target| event(target)).filter(|&event| event > 0.0);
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

    fn level(self) -> Option<f64> {
        match self {
            Self::Absolute => Some(0.5),
            Self::Quantile(level) => Some(level),
            _ => None,
        }
    }

    /// The gradient and the curvature. That is the expected hessian under a link, which unlike the observed
    /// one is never tiny where the gradient is large; and for Huber's the least parabola above the loss.
    #[inline(always)]
    fn derivatives(self, prediction: f64, target: f64) -> (f64, f64) {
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

    fn value(self, prediction: f64, target: f64) -> f64 {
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
    let median = |values: &[f64]| order::quantile(values, rows.weights(), 0.5, collective);
    let middle = median(rows.targets());
    let distances = Vec::from_iter(rows.targets().iter().map(|target| (target - middle).abs()));
    let spreads = [median(&distances), exact::weighted_mean(&distances, rows.weights(), collective)];
    spreads.into_iter().find(|&spread| spread > 0.0).unwrap_or(1.0)
}

/// A [`Pointwise`] loss on some rows.
pub struct OnRows<'a>(pub Pointwise, pub &'a Rows);

impl Loss for OnRows<'_> {
    fn start(&self, collective: &dyn Collective) -> f64 {
        let (targets, weights) = (self.1.targets(), self.1.weights());
        match self.0.level().or(matches!(self.0, Pointwise::Huber(_)).then_some(0.5)) {
            Some(level) => order::quantile(targets, weights, level, collective),
            None => self.link().sum(exact::weighted_mean(targets, weights, collective)),
        }
    }

    fn differentiate(&self, predictions: &[f64], _: &dyn Collective, out: Derivatives) {
        let (loss, targets, weights) = (self.0, self.1.targets(), self.1.weights());
        if self.has_unit_hessian() {
            return super::SquaredError(targets).differentiate(predictions, &muster_collective::Solo, out);
        }
        let rows = (out.gradients, out.hessians, predictions, targets).into_par_iter().enumerate();
        rows.with_min_len(PASS_ROWS / 4).for_each(|(row, (gradient, hessian, &prediction, &target))| {
            let (derivatives, weight) =
                (loss.derivatives(prediction, target), weights.map_or(1.0, |weights| weights[row]));
            (*gradient, *hessian) = (weight * derivatives.0, weight * derivatives.1);
        });
    }

    fn has_unit_hessian(&self) -> bool {
        self.0 == Pointwise::Squared && self.1.weights().is_none()
    }

    fn pointwise(&self) -> Option<(Pointwise, &[f64])> {
        Some((self.0, self.1.targets()))
    }

    fn weights(&self) -> Option<&[f64]> {
        self.1.weights()
    }

    fn link(&self) -> Link {
        self.0.link()
    }

    fn quantile(&self) -> Option<(f64, &[f64])> {
        self.0.level().map(|level| (level, self.1.targets()))
    }

    fn measure(&self, predictions: &[f64], collective: &dyn Collective) -> Option<f64> {
        let (loss, rows) =
            (self.0, (predictions, self.1.targets()).into_par_iter().with_min_len(PASS_ROWS / 4));
        (loss != Pointwise::Squared).then(|| {
            let values: Vec<f64> =
                rows.map(|(&prediction, &target)| loss.value(prediction, target).min(f64::MAX)).collect();
            exact::weighted_mean(&values, self.1.weights(), collective)
        })
    }
}
