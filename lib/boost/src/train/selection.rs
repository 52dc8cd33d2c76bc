//! Judges a model on rows that it has not seen, and may choose its family by them.

use rayon::prelude::*;

use super::splits::Trials;
use super::trainer::Trainer;
use crate::model::Variance;
use crate::validation::measure;
use crate::{Distribution, Error, Forecast, Law, Model, Omissions, Rows, Score, Summary, exact, folds};

/// More rows would hardly change the choice of a family, and each costs 210 scores.
const MOST_ROWS: u64 = 5000;

impl Trainer<'_> {
    /// `loss` is that of `model` on the `validation` rows.
    pub fn judge_by_validation(
        &self,
        mut model: Model,
        loss: Option<f64>,
        validation: Option<&Rows>,
    ) -> (Model, Summary) {
        if let Some(rows) = validation.filter(|_| self.plan.optimize_distribution) {
            model = self.with_best_family(model.clone(), model, rows);
        }
        let summary = Summary {
            trees: model.trees(),
            loss,
            validation: validation.and_then(|rows| self.score(&model, rows)),
        };
        (model, summary)
    }

    /// Scores the latest backtest, which has this `loss`, in place of `model`. Its intervals come from the earlier ones, as the model's come
    /// from times before those that it will forecast. `rows` are the training rows, if the model is calibrated.
    pub fn judge_by_backtests(
        &self,
        mut model: Model,
        backtests: &Trials,
        rows: Option<&Rows>,
        loss: Option<f64>,
    ) -> Result<(Model, Summary), Error> {
        let (latest, earlier) = backtests.models.split_last().expect("there is a backtest");
        let variance = match rows.filter(|_| !earlier.is_empty()) {
            Some(rows) => {
                self.variance(backtests.residuals(earlier.len(), self.machine.simd), rows, &model)?
            }
            None => model.variance.clone(),
        };
        let mut proxy = Model { variance, tree_correlation: model.tree_correlation, ..latest.clone() };
        let unseen = backtests.rows_of(earlier.len());
        if self.plan.optimize_distribution {
            model = self.with_best_family(model, proxy.clone(), &unseen);
            if let Law::Family(family) = model.law() {
                proxy = Model { tree_correlation: model.tree_correlation, ..proxy.with_family(family) };
            }
        }
        let summary = Summary { trees: model.trees(), loss, validation: self.score(&proxy, &unseen) };
        Ok((model, summary))
    }

    /// What early stopping would measure.
    pub fn loss_on(&self, model: &Model, rows: &Rows) -> Result<f64, Error> {
        let crate::Machine { simd, collective, .. } = self.machine;
        let loss = self.objective.over(rows, self.settings.learning_rate, collective)?;
        measure(&*loss, model, model.sums(rows, simd), collective)
    }

    fn score(&self, model: &Model, rows: &Rows) -> Option<Score> {
        (model.sums_per_row() == 1).then(|| {
            let outlook = model.forecaster(self.machine.simd).outlook(rows, &mut Omissions::default());
            Score::of(model.law(), &outlook.forecasts, rows, self.machine.collective)
        })
    }

    /// PGBM's search for the family and the tree correlation with the least CRPS for `proxy`, which is the model
    /// itself or its backtest. A calibrated model keeps its learnt shape unless a family beats it. Ties go to the first.
    fn with_best_family(&self, model: Model, mut proxy: Model, rows: &Rows) -> Model {
        if self.has_chances {
            return model;
        }
        let crate::Machine { simd, collective, .. } = self.machine;
        let rows = folds::thinned(rows.clone(), MOST_ROWS, self.plan.settings.seed, collective);
        let crps = |law: Law<'_>, forecasts: &[Forecast]| {
            let pairs = forecasts.par_iter().zip(&rows.targets);
            let scores: Vec<f64> = pairs.map(|(&forecast, &target)| law.crps(forecast, target)).collect();
            exact::weighted_mean(&scores, rows.weights(), collective)
        };
        let grid =
            (-10..10).map(|step| f64::from(step) / 50.0).filter(|_| model.variance == Variance::Leaves);
        let mut least = crps(proxy.law(), &proxy.apply(&rows, simd));
        let mut best = None;
        for correlation in [model.tree_correlation].into_iter().chain(grid) {
            proxy.tree_correlation = correlation;
            let forecasts = proxy.apply(&rows, simd);
            for family in Distribution::ALL {
                let score = crps(Law::Family(family), &forecasts);
                if score < least {
                    least = score;
                    best = Some((family, correlation));
                }
            }
        }
        match best {
            Some((family, tree_correlation)) => Model { tree_correlation, ..model.with_family(family) },
            None => model,
        }
    }
}
