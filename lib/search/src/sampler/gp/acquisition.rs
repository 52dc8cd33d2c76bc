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
struct Constraint<'a> {
    process: Process<'a>,
    limit: f64,
    /// How many times its probability counts.
    weight: f64,
}

impl<'a> Constraint<'a> {
    fn new(process: Process<'a>, weight: f64) -> Self {
        Self { limit: process.warp().apply(0.0), process, weight }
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
    constraints: Vec<Constraint<'a>>,
    /// The lowest cost that is expected among feasible trials, if there is one.
    incumbent: Option<f64>,
    /// What the model's uncertainty is multiplied by: below 1 it refines more and explores less.
    exploration: f64,
    /// The scored points, from the best down as the model sees them through the noise.
    pub leaders: Vec<&'a Point>,
}

impl<'a> Acquisition<'a> {
    pub(super) fn fit(
        embedding: &'a Embedding<'a>,
        features: &'a [usize],
        data: &Data<'a>,
        exploration: f64,
    ) -> Option<Self> {
        let (scored, ended) = (data.scored.len(), data.scored.len() + data.failed.len());
        let rows = embedding.rows(&[&data.scored[..], &data.failed, &data.running].concat());
        let cost = Process::fit(features, rows.as_ref(), &data.costs, &Warp::family(&data.costs))?;

        let bound = |excesses: &Vec<f64>| {
            Process::fit(features, rows.subrows(0, scored), excesses, &Warp::family(excesses))
        };
        let mut constraints: Vec<_> =
            data.excesses.iter().filter_map(bound).map(|process| Constraint::new(process, 1.0)).collect();
        if !data.failed.is_empty() {
            let labels: Vec<f64> = (0..ended).map(|row| if row < scored { -1.0 } else { 1.0 }).collect();
            let failure =
                Process::fit(features, rows.subrows(0, ended), &labels, &Warp::family(&labels)[..1]);
            constraints.extend(failure.map(|process| Constraint::new(process, FAILURE_WEIGHT)));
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
        constraints.iter().for_each(|constraint| {
            constraint.add_log_chances(rows.subrows(ended, data.running.len()), &mut chances)
        });
        let promised = beliefs[ended..]
            .iter()
            .zip(chances)
            .filter(|(_, chance)| *chance > 0.5_f64.ln())
            .map(|(belief, _)| belief.mean);
        let incumbent = (violation(order[0]) == 0.0).then(|| promised.fold(beliefs[order[0]].mean, f64::min));
        let leaders = order.into_iter().map(|row| data.scored[row]).collect();
        Some(Self { embedding, cost, constraints, incumbent, exploration, leaders })
    }

    /// Each point with the log of its promise. Until some trial is feasible, only the chances count.
    pub(super) fn rate(&self, points: Vec<Point>) -> Vec<(f64, Point)> {
        let rows = self.embedding.rows(&points.iter().collect::<Vec<_>>());
        let noise = self.cost.noise_sd();
        let promise = |belief: Belief, incumbent: f64| {
            // Where the model knows more than one noisy trial could tell it, that trial is wasted (Huang et al., 2006).
            let total = belief.sd.hypot(noise);
            let news = belief.sd * belief.sd / (total * (total + noise));
            log_expected_improvement(Belief { sd: belief.sd * self.exploration, ..belief }, incumbent)
                + NEWS_WEIGHT * news.ln()
        };
        let mut promises = match self.incumbent {
            Some(best) => {
                self.cost.beliefs(rows.as_ref()).iter().map(|&belief| promise(belief, best)).collect()
            }
            None => vec![0.0; points.len()],
        };
        self.constraints
            .iter()
            .for_each(|constraint| constraint.add_log_chances(rows.as_ref(), &mut promises));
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
