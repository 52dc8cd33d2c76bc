//! Whether a new model may replace an old one, by their scores on the same rows.

use std::path::Path;

use muster_formats::spelling::folded_name;
use rayon::prelude::*;
use serde::Serialize;

use super::classes::surprise;
use super::overlap::Marks;
use crate::model::Outlook;
use crate::{Error, Law, Model, Rows};

/// With fewer rows, a standard error says little.
pub const FEWEST_ROWS: f64 = 50.0;
/// The standard errors that count as noise.
const NOISE: f64 = 2.0;
/// A model that seems this much worse beyond the tolerance does not pass for want of rows to prove it.
const ALARMING: f64 = 0.5;

/// What a model must pass.
#[derive(Clone, Copy, Debug)]
pub struct Gate<'a> {
    /// The model that it is to replace, if there is one yet.
    pub old: Option<&'a Model>,
    /// How much worse it may be, as a share of the old one's score.
    pub tolerance: f64,
    /// The table that it was trained on. With this, it does not pass on rows that it has seen.
    pub training: Option<&'a Path>,
}

/// Why a model has passed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is not worse by more than the tolerance and noise.
    Passed,
    /// There is nothing to compare it with, so it passes.
    NoOldModel,
    /// It is worse by more than that.
    Worse,
    /// The rows cannot tell, so it does not pass.
    TooFewRows,
    /// It was trained on many of the rows, which flatters it, so it does not pass.
    SeenRows,
}

/// Two models on the same rows. Lower scores are better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// Whether the new one may replace the old.
    pub passed: bool,
    /// Why.
    pub verdict: Verdict,
    /// How many rows had a target and a weight.
    pub rows: usize,
    /// How many of those its training table has too, if that is the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<usize>,
    /// `crps`, or `log_loss` for probabilities.
    pub metric: &'static str,
    /// The new one's score.
    pub new: f64,
    /// The old one's.
    pub old: Option<f64>,
    /// New less old.
    pub difference: Option<f64>,
    /// That of the difference, from those of the rows.
    pub standard_error: Option<f64>,
    /// As in the [`Gate`].
    pub tolerance: f64,
}

/// Gathers a [`Comparison`].
pub struct Comparer<'a> {
    new: &'a Model,
    gate: Gate<'a>,
    /// Each row's, under the new model and under the old.
    scores: [Vec<f64>; 2],
    weights: Vec<f64>,
    marks: Marks,
}

fn has_chances(model: &Model) -> bool {
    matches!(model.law(), Law::Binary)
}

impl<'a> Comparer<'a> {
    pub fn new(new: &'a Model, gate: Gate<'a>) -> Result<Self, Error> {
        let kind = |model: &Model| {
            let what = if has_chances(model) { "the classes" } else { "the amount" };
            format!("{what} of {:?}", model.schema.target)
        };
        match gate.old {
            Some(old)
                if has_chances(old) != has_chances(new)
                    || folded_name(&old.schema.target) != folded_name(&new.schema.target) =>
            {
                Err(Error::Incomparable { new: kind(new), old: kind(old) })
            }
            _ => Ok(Self {
                new,
                gate,
                scores: Default::default(),
                weights: Vec::new(),
                marks: Marks::default(),
            }),
        }
    }

    /// Adds the same rows as each model has read and forecast them.
    pub fn add(&mut self, new: (&Outlook, &Rows), old: Option<(&Outlook, &Rows)>) {
        let counted = Vec::from_iter((0..new.1.count()).filter(|&row| new.1.weight(row) > 0.0));
        self.weights.extend(counted.iter().map(|&row| new.1.weight(row)));
        self.marks.add(new.1);
        let sides = [(self.new, new)].into_iter().chain(self.gate.old.zip(old));
        for (scores, (model, (outlook, rows))) in self.scores.iter_mut().zip(sides) {
            scores.par_extend(counted.par_iter().map(|&row| score(model, outlook, row, rows.targets[row])));
        }
    }

    /// Some row must have had weight. The training table is `read` only if the scores would let the model pass.
    pub fn finish(self, read: impl FnOnce(&Path) -> Result<Marks, Error>) -> Result<Comparison, Error> {
        let comparison = self.by_scores();
        let training = self.gate.training.filter(|_| comparison.passed).map(read).transpose()?;
        Ok(match training.and_then(|training| self.marks.seen_in(training)) {
            None => comparison,
            seen => Comparison { passed: false, verdict: Verdict::SeenRows, seen, ..comparison },
        })
    }

    fn by_scores(&self) -> Comparison {
        let heaviest = self.weights.iter().copied().fold(0.0, f64::max);
        let total: f64 = self.weights.iter().map(|weight| weight / heaviest).sum();
        let shares = Vec::from_iter(self.weights.iter().map(|weight| weight / heaviest / total));
        let mean =
            |scores: &[f64]| scores.iter().zip(&shares).map(|(score, share)| score * share).sum::<f64>();
        let [new_scores, old_scores] = &self.scores;
        let (metric, new) = (if has_chances(self.new) { "log_loss" } else { "crps" }, mean(new_scores));
        let alone = Comparison::alone(metric, new, shares.len(), self.gate.tolerance);
        if self.gate.old.is_none() {
            return alone;
        }
        // Kish's count of the rows of equal weight that would tell as much.
        let (effective, old) =
            (shares.iter().map(|share| share * share).sum::<f64>().recip(), mean(old_scores));
        let deviations = new_scores.iter().zip(old_scores).map(|(own, other)| own - other - (new - old));
        let spread =
            deviations.zip(&shares).map(|(deviation, share)| deviation * share).fold(0.0, libm::hypot);
        alone.against(old, spread * (effective / (effective - 1.0).max(f64::MIN_POSITIVE)).sqrt(), effective)
    }
}

impl Comparison {
    /// That of a model with the score `new` on so many `rows`, and no old one.
    pub fn alone(metric: &'static str, new: f64, rows: usize, tolerance: f64) -> Self {
        let (old, difference, standard_error) = (None, None, None);
        Self {
            passed: true,
            verdict: Verdict::NoOldModel,
            rows,
            seen: None,
            metric,
            new,
            old,
            difference,
            standard_error,
            tolerance,
        }
    }

    /// The same against an `old` score, where the rows tell as much as so many `effective` ones of equal weight.
    pub fn against(self, old: f64, standard_error: f64, effective: f64) -> Self {
        let verdict = match self.new - old - self.tolerance * old {
            _ if effective.round() < FEWEST_ROWS => Verdict::TooFewRows,
            excess if excess > NOISE * standard_error || excess.is_nan() => Verdict::Worse,
            excess if excess > ALARMING * old => Verdict::TooFewRows,
            _ => Verdict::Passed,
        };
        Self {
            passed: verdict == Verdict::Passed,
            verdict,
            old: Some(old),
            difference: Some(self.new - old),
            standard_error: Some(standard_error),
            ..self
        }
    }
}

/// A class that the model lacks costs as much as one that it has ruled out.
fn score(model: &Model, outlook: &Outlook, row: usize, target: f64) -> f64 {
    let (forecast, classes) = (outlook.forecasts[row], model.schema.classes.len());
    match model.law() {
        Law::Binary if target.is_nan() || target < 0.0 => surprise(0.0),
        Law::Binary if classes > 0 => surprise(outlook.probabilities[row * classes + target as usize]),
        Law::Binary => target * surprise(forecast.mean) + (1.0 - target) * surprise(1.0 - forecast.mean),
        law => law.crps(forecast, target),
    }
}

impl std::fmt::Display for Comparison {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [new, old, error] = [Some(self.new), self.old, self.standard_error]
            .map(|number| muster_page::short(number.unwrap_or(0.0)));
        let (metric, rows) = (if self.metric == "crps" { "CRPS" } else { "log loss" }, self.rows);
        let scores = format!("its {metric} is {new} against {old}, give or take {error}");
        match self.verdict {
            Verdict::NoOldModel => write!(out, "there is no old model yet, so the new one passes"),
            Verdict::Passed => write!(out, "the new model passes on {rows} rows: {scores}"),
            Verdict::Worse => write!(out, "the new model is worse than the old on {rows} rows: {scores}"),
            Verdict::TooFewRows => write!(out, "{rows} rows are too few to judge the new model by: {scores}"),
            Verdict::SeenRows => {
                let seen = self.seen.unwrap_or(0);
                write!(out, "the new model was trained on {seen} of its {rows} rows, so they cannot judge it")
            }
        }
    }
}
