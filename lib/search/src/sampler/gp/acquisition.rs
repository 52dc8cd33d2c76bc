//! How promising a point is: its expected improvement, times its chances of keeping the constraints and of not failing.

use std::f64::consts::{SQRT_2, TAU};

use super::embedding::Embedding;
use super::process::{Belief, Process, Warp};
use crate::space::Point;

/// Below this many standard deviations the normal's tail is taken from its asymptote.
const FAR_TAIL: f64 = -6.0;
/// The chance of success counts this often, since a failure teaches nothing about the cost beyond it.
const FAILURE_WEIGHT: f64 = 3.0;
/// How often the share of a result that would be news, and not noise, counts.
const NEWS_WEIGHT: f64 = 2.0;

fn log_normal_density(z: f64) -> f64 {
    -0.5 * (z * z + TAU.ln())
}

fn log_normal_cdf(z: f64) -> f64 {
    if z > FAR_TAIL {
        (0.5 * libm::erfc(-z / SQRT_2)).ln()
    } else {
        log_normal_density(z) - (-z - 1.0 / z).ln()
    }
}

/// In logs, so that candidates are still ranked where the improvement itself rounds to zero (Ament et al., 2023).
fn log_expected_improvement(belief: Belief, incumbent: f64) -> f64 {
    let z = (incumbent - belief.mean) / belief.sd;
    let unit = match z > FAR_TAIL {
        true => (log_normal_density(z).exp() + z * log_normal_cdf(z).exp()).ln(),
        false => log_normal_density(z) - (z * z + 3.0).ln(),
    };
    belief.sd.ln() + unit
}

/// Trials, sorted into what each model needs.
#[derive(Default)]
pub(super) struct Data<'a> {
    pub scored: Vec<&'a Point>,
    pub costs: Vec<f64>,
    /// For each bound of a constraint, each scored point's excess.
    pub excesses: Vec<Vec<f64>>,
    pub failed: Vec<&'a Point>,
    pub running: Vec<&'a Point>,
}

/// A model of a value that must stay below `limit`.
struct Hurdle<'a> {
    process: Process<'a>,
    limit: f64,
    /// How many times its probability counts.
    weight: f64,
}

impl<'a> Hurdle<'a> {
    fn fit(
        features: &'a [usize],
        rows: faer::MatRef<'_, f64>,
        values: &[f64],
        warps: &[Warp],
        weight: f64,
    ) -> Option<Self> {
        let process = Process::fit(features, rows, values, warps)?;
        Some(Self { limit: process.warp().apply(0.0), process, weight })
    }

    fn add_log_chances(&self, rows: faer::MatRef<'_, f64>, sums: &mut [f64]) {
        for (sum, belief) in sums.iter_mut().zip(self.process.beliefs(rows)) {
            *sum += self.weight
                * log_normal_cdf((self.limit - belief.mean) / belief.sd.hypot(self.process.noise_sd()));
        }
    }
}

pub(super) struct Acquisition<'a> {
    embedding: &'a Embedding<'a>,
    cost: Process<'a>,
    hurdles: Vec<Hurdle<'a>>,
    /// The lowest cost that is expected among feasible trials, if there is one.
    incumbent: Option<f64>,
    /// What the model's uncertainty is multiplied by: below 1 it refines more and explores less.
    curiosity: f64,
    /// The scored points, from the best down as the model sees them through the noise.
    pub leaders: Vec<&'a Point>,
}

impl<'a> Acquisition<'a> {
    pub(super) fn fit(
        embedding: &'a Embedding<'a>,
        features: &'a [usize],
        data: &Data<'a>,
        curiosity: f64,
    ) -> Option<Self> {
        let (scored, ended) = (data.scored.len(), data.scored.len() + data.failed.len());
        let rows = embedding.rows(&[&data.scored[..], &data.failed, &data.running].concat());
        let cost = Process::fit(features, rows.as_ref(), &data.costs, &Warp::family(&data.costs))?;

        let constraint = |excesses: &Vec<f64>| {
            Hurdle::fit(features, rows.subrows(0, scored), excesses, &Warp::family(excesses), 1.0)
        };
        let mut hurdles: Vec<Hurdle<'_>> = data.excesses.iter().filter_map(constraint).collect();
        if !data.failed.is_empty() {
            let labels: Vec<f64> = (0..ended).map(|row| if row < scored { -1.0 } else { 1.0 }).collect();
            hurdles.extend(Hurdle::fit(
                features,
                rows.subrows(0, ended),
                &labels,
                &Warp::family(&labels)[..1],
                FAILURE_WEIGHT,
            ));
        }

        let beliefs = cost.beliefs(rows.as_ref());
        let violation = |row: usize| data.excesses.iter().map(|excesses| excesses[row].max(0.0)).sum::<f64>();
        let mut order: Vec<usize> = (0..scored).collect();
        order.sort_by(|&one, &other| {
            violation(one)
                .total_cmp(&violation(other))
                .then(beliefs[one].mean.total_cmp(&beliefs[other].mean))
        });
        // A running trial that will probably succeed is as good as done, and others must improve on it too.
        let mut chances = vec![0.0; data.running.len()];
        hurdles
            .iter()
            .for_each(|hurdle| hurdle.add_log_chances(rows.subrows(ended, data.running.len()), &mut chances));
        let promised = beliefs[ended..]
            .iter()
            .zip(chances)
            .filter(|(_, chance)| *chance > 0.5_f64.ln())
            .map(|(belief, _)| belief.mean);
        let incumbent = (violation(order[0]) == 0.0).then(|| promised.fold(beliefs[order[0]].mean, f64::min));
        Some(Self {
            embedding,
            cost,
            hurdles,
            incumbent,
            curiosity,
            leaders: order.into_iter().map(|row| data.scored[row]).collect(),
        })
    }

    /// Each point with the log of its promise. Until some trial is feasible, only the chances count.
    pub(super) fn rate(&self, points: Vec<Point>) -> Vec<(f64, Point)> {
        let rows = self.embedding.rows(&points.iter().collect::<Vec<_>>());
        let noise = self.cost.noise_sd();
        let promise = |belief: Belief, incumbent: f64| {
            // Where the model knows more than one noisy trial could tell it, that trial is wasted (Huang et al., 2006).
            let total = belief.sd.hypot(noise);
            let news = belief.sd * belief.sd / (total * (total + noise));
            log_expected_improvement(Belief { sd: belief.sd * self.curiosity, ..belief }, incumbent)
                + NEWS_WEIGHT * news.ln()
        };
        let mut promises = match self.incumbent {
            Some(incumbent) => self
                .cost
                .beliefs(rows.as_ref())
                .into_iter()
                .map(|belief| promise(belief, incumbent))
                .collect(),
            None => vec![0.0; points.len()],
        };
        self.hurdles.iter().for_each(|hurdle| hurdle.add_log_chances(rows.as_ref(), &mut promises));
        promises.into_iter().zip(points).filter(|(promise, _)| !promise.is_nan()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tails_match_scipys() {
        // norm.logcdf(z), and log(norm.pdf(z) + z * norm.cdf(z)).
        for (z, cdf, improvement) in
            [(1.0, -0.172754, 0.080026), (-5.0, -15.064998, -16.744301), (-10.0, -53.231285, -55.553122)]
        {
            assert!((log_normal_cdf(z) - cdf).abs() < 1e-3, "{z}");
            assert!(
                (log_expected_improvement(Belief { mean: -z, sd: 1.0 }, 0.0) - improvement).abs() < 1e-3,
                "{z}"
            );
        }
    }
}
