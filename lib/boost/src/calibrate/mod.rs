//! Learns how far a model's means are off, from residuals that its trees have not seen.
//!
//! Small boosted trees learn the size of a row's residual. The residuals over that size, each taken from trees
//! that have not seen it either, then give the shape, as in normalised conformal prediction.

mod bands;
mod drift;
mod support;
mod trend;

use crate::bins::{Binning, agree_on_edges};
use crate::fit::Fit;
use crate::model::{Calibration, Leaf, Shape, Tree, Trend};
use crate::{
    BinnedTable, Error, FitSettings, Machine, Model, Objective, Pointwise, Rows, Simd, TreeSettings, exact,
    folds,
};
use drift::Sample;

/// With fewer residuals, one size serves all rows.
const FEWEST_ROWS: u64 = 60;
/// With more, the scale takes fewer and bolder trees, to bound its cost.
const MANY_ROWS: u64 = 8000;
/// A residual counts as at least this share of the mean one, as a logarithm cannot follow it to zero.
const SMALLEST_SIZE: f64 = 0.01;
/// Residuals with times are divided into this many periods, each with a drift of its own.
const PERIODS: u64 = 12;
/// Enough of the training rows to tell on which side of the forecasts they lie.
const BALANCE_ROWS: u64 = 20_000;

/// Rows, and the means that trees which have not seen them forecast.
pub struct Residuals {
    pub rows: Rows,
    pub means: Vec<f64>,
}

impl Residuals {
    /// Each row is forecast by one of the `models`, whose position is in `parts`. It gets what that one derives too, as the
    /// whole model has learnt from its target.
    pub fn of_parts(models: &[Model], rows: Rows, parts: &[u64], simd: Simd) -> Self {
        let mut rows = rows.detached();
        let derived = models.first().map_or(0, |model| model.schema.derived.len());
        let mut columns = vec![vec![0.0; rows.count()]; derived + 1];
        for (part, model) in (0..).zip(models) {
            let own = rows.subset(|row| parts[row] == part).derived_by(&model.schema);
            let values = (own.features()..own.inputs()).map(|input| own.values(input, &own.handles));
            for (column, found) in columns.iter_mut().zip(values.chain([model.means(&own, simd)])) {
                own.handles.iter().zip(found).for_each(|(&row, found)| column[row as usize] = found);
            }
        }
        let means = columns.pop().unwrap_or_default();
        columns.iter().for_each(|column| rows.add_values(column));
        Self { rows, means }
    }
}

/// `None` if there is no residual to learn from. `training` has all of this rank's training rows.
pub fn learn(
    Residuals { rows, means }: Residuals,
    training: &Rows,
    model: &Model,
    seed: u64,
    machine: Machine,
) -> Result<Option<Calibration>, Error> {
    let Machine { simd, collective, .. } = machine;
    if !collective.any(rows.count() > 0) {
        return Ok(None);
    }
    let sizes = Vec::from_iter(rows.targets.iter().zip(&means).map(|(target, mean)| (target - mean).abs()));
    let typical = exact::weighted_mean(&sizes, rows.weights(), collective).max(f64::MIN_POSITIVE);
    let mut sizes = Vec::from_iter(sizes.into_iter().map(|size| size / typical));
    let is_enough = rows.total(collective) >= FEWEST_ROWS;
    let trend = if is_enough { trend::of(&sizes, &means, rows.weights(), collective) } else { Trend::NONE };
    sizes.iter_mut().zip(&means).for_each(|(size, &mean)| *size /= libm::exp(trend.log_size(mean)));
    let least = SMALLEST_SIZE * exact::weighted_mean(&sizes, rows.weights(), collective).max(1e-100);
    sizes.iter_mut().for_each(|size| *size = size.max(least));
    let mean_weight = rows.weights().map_or(1.0, |weights| exact::mean(weights, collective));
    let mut sized = rows.clone();
    sized.targets = sizes;
    sized.add_values(&means);
    sized.weights.iter_mut().flatten().for_each(|weight| *weight /= mean_weight);
    // Its trees are too small to gain from a GPU.
    let scale = Scale::learn(&sized, model, seed, Machine { gpu: None, ..machine })?;

    let periods = rows.times.as_deref().map(|times| folds::periods(times, PERIODS, collective));
    let balance = periods.is_some().then(|| {
        let rows = folds::thinned(training.clone(), BALANCE_ROWS, seed, collective);
        drift::balance(model, &rows, simd, collective)
    });
    let sample = |row: usize| {
        let (mean, target) = (means[row], rows.targets[row]);
        Sample {
            mean,
            target,
            standard: (target - mean) / typical / libm::exp(trend.log_size(mean) + scale.unseen[row]),
            weight: rows.weight(row) / mean_weight,
            period: periods.as_ref().map_or(0, |periods| periods[row] as u8),
        }
    };
    let samples = collective.gather(Vec::from_iter((0..rows.count()).map(sample))).concat();
    let support = support::of(&training.targets, samples.iter().map(|sample| sample.target), collective);
    let shape = Shape { bands: bands::of(samples, support.lowest == Some(0.0), balance), support };
    let start = scale.start + libm::log(typical);
    Ok(Some(Calibration { start, trend, trees: scale.trees, shape, uses_family: false, future: None }))
}

/// The mean of one model for each fold, of the logarithm of a residual's size.
struct Scale {
    start: f64,
    trees: Vec<Tree>,
    /// Each row's value by the model that has not seen it.
    unseen: Vec<f64>,
}

impl Scale {
    fn learn(rows: &Rows, model: &Model, seed: u64, machine: Machine) -> Result<Self, Error> {
        let Machine { simd, collective, .. } = machine;
        let total = rows.total(collective);
        let mut scale = Self { start: 0.0, trees: Vec::new(), unseen: vec![0.0; rows.count()] };
        if total < FEWEST_ROWS {
            return Ok(scale);
        }
        let (count, learning_rate, most_trees) =
            if total < MANY_ROWS { (4, 0.08, 100) } else { (2, 0.2, model.trees() / 3) };
        let settings = FitSettings::from(TreeSettings {
            n_estimators: most_trees.clamp(10, 150),
            learning_rate,
            max_leaves: if total < MANY_ROWS { 6 } else { 8 },
            max_bin: 32,
            min_data_in_leaf: (total as usize / 100).clamp(15, 100),
            reg_lambda: 10.0,
            early_stopping_rounds: 10,
            seed,
            ..TreeSettings::default()
        });
        let edges = agree_on_edges(rows, None, &model.schema, &settings, Binning::Quantiles, collective);
        let objective = Objective::Pointwise(Pointwise::Gamma);
        let folds = folds::parts(rows, count, seed, collective);
        for fold in 0..count {
            let [seen, unseen] = [false, true].map(|is_in| rows.subset(|row| (folds[row] == fold) == is_in));
            let loss = objective.over(&seen, learning_rate, collective)?;
            let validation = objective.over(&unseen, learning_rate, collective)?;
            let [table, unseen_table] =
                [&seen, &unseen].map(|rows| BinnedTable::new(rows, edges.clone(), collective));
            let mut fit = Fit::new(&model.schema, &table, &*loss, &settings, machine)?;
            fit.validate_on(&*validation, &unseen_table, collective)?;
            while !fit.is_finished() {
                fit.step(collective)?;
            }
            let (mut fitted, _) = fit.into_best();
            let own = scale.unseen.iter_mut().zip(&folds).filter(|(_, own)| **own == fold);
            let mut sums = vec![fitted.start; unseen.count()];
            unseen_table.add_steps(&fitted.trees, &mut sums, simd);
            own.zip(sums).for_each(|((value, _), found)| *value = found);
            scale.start += fitted.start / count as f64;
            for tree in &mut fitted.trees {
                tree.growth = None;
                tree.leaves
                    .iter_mut()
                    .for_each(|leaf| *leaf = Leaf { step: leaf.step / count as f64, spread: 0.0 });
            }
            scale.trees.append(&mut fitted.trees);
        }
        Ok(scale)
    }
}
