//! Learns how far a model's means are off, from residuals that its trees have not seen.
//!
//! Small boosted trees learn the size of a row's residual. The residuals over that size, each taken from trees
//! that have not seen it either, then give the shape, as in normalised conformal prediction.

mod bands;
mod drift;
mod support;
mod trend;

use muster_collective::Collective;

use crate::bins::Binning;
use crate::model::{Calibration, Shape, Tree, Trend};
use crate::train::division;
use crate::{
    BinnedTable, Error, Feature, Fit, Model, Objective, Pointwise, Rows, Settings, Simd, Training, exact,
};
use bands::Sample;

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
    pub fn of(model: &Model, rows: Rows, simd: Simd) -> Self {
        Self { means: model.means(&rows.dataset, simd), rows }
    }

    /// The same where each row is forecast by one of the `models`, whose position is in `parts`.
    pub fn of_parts(models: &[Model], rows: Rows, parts: &[u64], simd: Simd) -> Self {
        let mut means = vec![0.0; rows.count()];
        for (part, model) in (0..).zip(models) {
            let found = model.means(&rows.dataset.subset(|row| parts[row] == part), simd);
            let own = means.iter_mut().zip(parts).filter(|(_, own)| **own == part);
            own.zip(found).for_each(|((mean, _), found)| *mean = found);
        }
        Self { rows, means }
    }
}

/// `None` if there is no residual to learn from. `training` has all of this rank's training rows.
pub fn learn(
    Residuals { rows, means }: Residuals,
    training: &Rows,
    (model, uses_family): (&Model, bool),
    (seed, simd): (u64, Simd),
    collective: &dyn Collective,
) -> Result<Option<Calibration>, Error> {
    if !collective.any(rows.count() > 0) {
        return Ok(None);
    }
    let sizes = Vec::from_iter(rows.targets().iter().zip(&means).map(|(target, mean)| (target - mean).abs()));
    let typical = exact::weighted_mean(&sizes, rows.weights(), collective).max(f64::MIN_POSITIVE);
    let mut sizes = Vec::from_iter(sizes.into_iter().map(|size| size / typical));
    let is_enough = rows.total(collective) >= FEWEST_ROWS;
    let trend = if is_enough { trend::of(&sizes, &means, rows.weights(), collective) } else { Trend::NONE };
    sizes.iter_mut().zip(&means).for_each(|(size, &mean)| *size /= libm::exp(trend.log_size(mean)));
    let least = SMALLEST_SIZE * exact::weighted_mean(&sizes, rows.weights(), collective).max(1e-100);
    sizes.iter_mut().for_each(|size| *size = size.max(least));
    let mean_weight = rows.mean_weight(collective);
    let scale = Scale::learn(&rows.recast(sizes, &means, mean_weight), model, (seed, simd), collective)?;

    let periods = rows.times().map(|times| division::periods(times, PERIODS, collective));
    let balance = periods.is_some().then(|| {
        drift::balance(
            model,
            &division::thinned(training.clone(), BALANCE_ROWS, seed, collective),
            simd,
            collective,
        )
    });
    let sample = |row: usize| {
        let (mean, target) = (means[row], rows.targets()[row]);
        Sample {
            mean,
            target,
            standard: (target - mean) / typical / libm::exp(trend.log_size(mean) + scale.unseen[row]),
            weight: rows.weight(row) / mean_weight,
            period: periods.as_ref().map_or(0, |periods| periods[row] as u8),
        }
    };
    let samples = collective.gather(Vec::from_iter((0..rows.count()).map(sample))).concat();
    let support = support::of(training.targets(), samples.iter().map(|sample| sample.target), collective);
    let shape = Shape { bands: bands::of(samples, support.lowest == Some(0.0), balance), support };
    Ok(Some(Calibration {
        start: scale.start + libm::log(typical),
        trend,
        trees: scale.trees,
        shape,
        uses_family,
        future: None,
    }))
}

/// The mean of one model for each fold, of the logarithm of a residual's size.
struct Scale {
    start: f64,
    trees: Vec<Tree>,
    /// Each row's value by the model that has not seen it.
    unseen: Vec<f64>,
}

impl Scale {
    fn learn(
        rows: &Rows,
        model: &Model,
        (seed, simd): (u64, Simd),
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let total = rows.total(collective);
        let mut scale = Self { start: 0.0, trees: Vec::new(), unseen: vec![0.0; rows.count()] };
        if total < FEWEST_ROWS {
            return Ok(scale);
        }
        let (count, learning_rate, most_trees) =
            if total < MANY_ROWS { (4, 0.08, 100) } else { (2, 0.2, model.trees() / 3) };
        let settings = Settings {
            n_estimators: most_trees.clamp(10, 150),
            learning_rate,
            max_leaves: if total < MANY_ROWS { 6 } else { 8 },
            max_bin: 32,
            min_data_in_leaf: (total as usize / 100).clamp(15, 100),
            reg_lambda: 10.0,
            early_stopping_rounds: 10,
            seed,
            ..Settings::default()
        };
        let mut schema = model.schema.clone();
        schema.features.push(Feature { name: "mean".to_owned(), categories: None, form: Default::default() });
        let (edges, objective) = (
            BinnedTable::edges_of((&rows.dataset, None), &schema, &settings, Binning::Quantiles, collective),
            Objective::Pointwise(Pointwise::Gamma),
        );
        let folds = division::parts(rows, count, seed, collective);
        for fold in 0..count {
            let [seen, unseen] = [false, true].map(|is_in| rows.subset(|row| (folds[row] == fold) == is_in));
            let (loss, validation) = (
                objective.over(&seen, learning_rate, collective)?,
                objective.over(&unseen, learning_rate, collective)?,
            );
            let table = BinnedTable::with_edges(&seen.dataset, edges.clone(), collective);
            let mut fit = Fit::new(
                Training { schema: &schema, table: &table, targets: seen.targets(), loss: &*loss },
                None,
                &settings,
                simd,
                collective,
            );
            fit.validate_on(&unseen.dataset, Some(&*validation));
            while !fit.is_finished() {
                fit.step()?;
            }
            let mut fitted = fit.finish().0;
            let own = scale.unseen.iter_mut().zip(&folds).filter(|(_, own)| **own == fold);
            own.zip(fitted.sums(&unseen.dataset, simd)).for_each(|((value, _), found)| *value = found);
            scale.start += fitted.start / count as f64;
            for tree in &mut fitted.trees {
                tree.growth = None;
                tree.leaves
                    .iter_mut()
                    .for_each(|leaf| (leaf.step, leaf.spread) = (leaf.step / count as f64, 0.0));
            }
            scale.trees.append(&mut fitted.trees);
        }
        Ok(scale)
    }
}
