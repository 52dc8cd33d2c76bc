//! Follows a growing model on rows that its trees do not see.

use muster_collective::Collective;
use serde::Serialize;

use crate::model::Variance;
use crate::{BinnedTable, Error, LossOnRows, Model, Score, Simd, exact};

/// How far a fit has come.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Summary {
    /// The model's trees, for each class if there are more than two.
    pub trees: usize,
    /// The metric that early stopping follows, if some rows were kept from the trees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<f64>,
    /// The score on the validation rows, unless there are more than two classes.
    #[serde(flatten)]
    pub validation: Option<Score>,
}

pub struct Validation<'a> {
    pub loss: &'a dyn LossOnRows,
    /// The rows of the loss, in the bins that the trees grow on.
    table: &'a BinnedTable,
    simd: Simd,
    /// As [`Model::sums`], of so many `trees`.
    pub sums: Vec<f64>,
    trees: usize,
    /// From the leaves. Only a score needs them, so they lag behind.
    sds: Vec<f64>,
    trees_in_sds: usize,
}

impl<'a> Validation<'a> {
    /// Starts from `model` as it is.
    pub fn new(loss: &'a dyn LossOnRows, table: &'a BinnedTable, model: &Model, simd: Simd) -> Self {
        let (sums, sds) = model.forecaster(simd).sums_and_sds(&loss.rows().without_added());
        Self { loss, table, simd, sums, trees: model.trees.len(), sds, trees_in_sds: model.trees.len() }
    }

    /// Takes in the trees that `model` has gained, and measures it.
    pub fn follow(&mut self, model: &Model, collective: &dyn Collective) -> Result<f64, Error> {
        self.table.add_rounds(&model.trees[self.trees..], model.sums_per_row(), &mut self.sums, self.simd);
        self.trees = model.trees.len();
        measure(self.loss, model, self.sums.clone(), collective)
    }

    /// That of the `model` that it has followed.
    pub fn score(&mut self, model: &Model, collective: &dyn Collective) -> Option<Score> {
        if model.variance == Variance::Leaves {
            self.table.add_spreads(
                &model.trees[self.trees_in_sds..],
                model.recursion(),
                &mut self.sds,
                self.simd,
            );
            self.trees_in_sds = model.trees.len();
        }
        let forecasts = self.sums.iter().zip(&self.sds).map(|(&sum, &sd)| model.forecast_of(sum, sd));
        (model.sums_per_row() == 1)
            .then(|| Score::of(model.law(), &Vec::from_iter(forecasts), self.loss.rows(), collective))
    }
}

/// How good the `sums` of a model like this one are on the rows of `loss`: by its own measure, or else by the RMSE.
pub fn measure(
    loss: &dyn LossOnRows,
    model: &Model,
    mut sums: Vec<f64>,
    collective: &dyn Collective,
) -> Result<f64, Error> {
    sums.iter_mut().for_each(|sum| *sum = model.bounds.clamp(*sum));
    Ok(loss.measure(&sums, collective)?.unwrap_or_else(|| {
        let rows = loss.rows();
        sums.iter_mut().zip(&rows.targets).for_each(|(sum, target)| *sum = model.link.mean(*sum) - target);
        exact::root_mean_square(&sums, rows.weights(), collective)
    }))
}
