//! How promising a point is: its expected gain, times its chances of keeping the constraints and of not failing.

use faer::MatRef;

use super::guess::Guess;
use crate::model::{Belief, Data, Front, Model, Process, Reach, Sample, Temper, Warp};
use crate::{Point, Score, ranking};

/// The chance of success counts this often, since a failure teaches nothing about the cost beyond it.
const FAILURE_WEIGHT: f64 = 12.0;

/// A model of a value that must stay below 0.
struct Constraint {
    process: Process,
    /// How many times its probability counts.
    weight: f64,
}

fn constraints(model: &Model<'_>, data: &Data<'_>) -> Vec<Constraint> {
    let rows = model.embedding.rows(&Sample::finals(data.scored.iter().chain(&data.failed).copied()));
    let fit = |values: &[f64], warps: &[Warp], weight: f64| {
        let process = Process::fit(&model.embedding.prior, rows.subrows(0, values.len()), values, warps)?;
        Some(Constraint { process, weight })
    };
    let bound = |bound: usize| {
        let excesses = Vec::from_iter(data.scores.iter().map(|score| score.excesses[bound]));
        fit(&excesses, &Warp::family(&excesses), 1.0)
    };
    let mut constraints = Vec::from_iter((0..data.scores[0].excesses.len()).filter_map(bound));
    if !data.failed.is_empty() {
        let labels =
            Vec::from_iter((0..rows.nrows()).map(|row| if row < data.scored.len() { -1.0 } else { 1.0 }));
        constraints.extend(fit(&labels, &Warp::family(&labels)[..1], FAILURE_WEIGHT));
    }
    constraints
}

/// For each row, the log of the chance that all `constraints` hold.
fn log_chances(constraints: &[Constraint], rows: MatRef<'_, f64>) -> Vec<f64> {
    let mut sums = vec![0.0; rows.nrows()];
    for Constraint { process, weight } in constraints {
        for (sum, belief) in sums.iter_mut().zip(process.beliefs(rows)) {
            let noisy = Belief { sd: belief.sd.hypot(process.noise_sd()), ..belief };
            *sum += weight * noisy.log_chance_below(process.warp().apply(0.0));
        }
    }
    sums
}

pub(super) struct Acquisition<'a> {
    model: Model<'a>,
    constraints: Vec<Constraint>,
    /// `None` until some trial is feasible.
    front: Option<Front>,
    guess: &'a Guess,
    scored: &'a [&'a Point],
    temper: Temper,
}

impl<'a> Acquisition<'a> {
    pub fn new(model: Model<'a>, data: &'a Data<'a>, guess: &'a Guess, temper: Temper, reach: Reach) -> Self {
        let constraints = constraints(&model, data);
        // A running trial that will probably succeed is as good as done, and others must improve on it too.
        let rows = model.embedding.rows(&Sample::finals(data.running.iter().copied()));
        let running = model.beliefs(rows.as_ref()).into_iter().zip(log_chances(&constraints, rows.as_ref()));
        let promised =
            Vec::from_iter(running.filter(|(_, chance)| *chance > 0.5_f64.ln()).map(|(beliefs, _)| Score {
                costs: beliefs.iter().map(|belief| belief.mean).collect(),
                excesses: Vec::new(),
            }));
        Self { front: model.front(&promised, reach), model, constraints, guess, scored: &data.scored, temper }
    }

    /// The scored points, from the best down as the model sees them.
    pub fn leaders(&self) -> impl Iterator<Item = &'a Point> {
        ranking::order(&Vec::from_iter(&self.model.believed)).into_iter().map(|index| self.scored[index])
    }

    fn log_gain(&self, front: &Front, mut beliefs: Vec<Belief>) -> f64 {
        // How much of the model's uncertainty counts, and how often the share of a result that would be news.
        let (exploration, news_weight) = if self.temper == Temper::Bold { (1.0, 2.0) } else { (0.45, 1.0) };
        let mut log_news = 0.0;
        for (belief, process) in beliefs.iter_mut().zip(&self.model.costs) {
            // Where the model knows more than one noisy trial could tell it, that trial is wasted (Huang et al., 2006).
            let total = belief.sd.hypot(process.noise_sd());
            log_news += (belief.sd * belief.sd / (total * (total + process.noise_sd()))).ln();
            belief.sd *= exploration;
        }
        front.log_gain(&beliefs) + news_weight * log_news / beliefs.len() as f64
    }

    /// Each point with the log of its promise. Until some trial is feasible, only the chances count.
    pub fn rate(&self, points: Vec<Point>) -> Vec<(f64, Point)> {
        let rows = self.model.embedding.rows(&Sample::finals(&points));
        let mut promises = log_chances(&self.constraints, rows.as_ref());
        if let Some(front) = &self.front {
            for (promise, beliefs) in promises.iter_mut().zip(self.model.beliefs(rows.as_ref())) {
                *promise += self.log_gain(front, beliefs);
            }
        }
        // `max` turns NaN into the least promise.
        let rated =
            |(promise, point): (f64, Point)| ((promise + self.guess.log_pull(&point)).max(f64::MIN), point);
        promises.into_iter().zip(points).map(rated).collect()
    }
}
