//! Gives a model its variance, from the best residuals that the table allows.

use muster_collective::Collective;

use super::splits::Trials;
use super::trainer::{Halt, Trainer};
use crate::calibrate::{self, Residuals};
use crate::model::{Calibration, Future, Variance};
use crate::validation::measure;
use crate::{Error, Forecast, Form, Law, Machine, Model, Rows, exact};

/// The central interval that is made to hold.
const INTERVAL: [f64; 2] = [0.05, 0.95];
/// With fewer rows, trials would say more of their own lack of rows than of the model.
const FEWEST_ROWS: u64 = 100;
/// The widest that intervals get is 2 to this power times their usual width.
const MOST_DOUBLINGS: f64 = 12.0;
/// The factors that are tried on the steps of classes, in eighths of a doubling.
const TEMPERINGS: std::ops::RangeInclusive<i32> = -24..=8;

impl Trainer<'_> {
    /// Calibrates `model` by the `trials` of its training `rows`, which it runs if there are none yet.
    pub fn calibrate(&mut self, model: &mut Model, rows: &Rows, trials: Option<&Trials>) -> Result<(), Halt> {
        let residuals = match trials {
            Some(trials) => trials.residuals(usize::MAX, self.machine.simd),
            None => self.cross_validate(rows)?.residuals(usize::MAX, self.machine.simd),
        };
        model.variance = self.variance(residuals, rows, model)?;
        if rows.times.is_none() { self.allow_for_future(model, rows) } else { Ok(()) }
    }

    /// The same for a `model` of classes. A fixed count of trees leaves it too sure or too timid, so its steps are scaled
    /// by the factor with the least loss in the trials.
    pub fn temper(&mut self, model: &mut Model, rows: &Rows, trials: Option<&Trials>) -> Result<(), Halt> {
        let own = trials.is_none().then(|| self.cross_validate(rows)).transpose()?;
        let trials = trials.or(own.as_ref()).expect("there are trials now");
        let Machine { simd, collective, .. } = self.machine;
        let factors = Vec::from_iter(TEMPERINGS.map(|step| libm::exp2(f64::from(step) / 8.0)));
        let mut losses = vec![0.0; factors.len()];
        for (part, tried) in trials.models.iter().enumerate() {
            let unseen = trials.rows_of(part);
            let (sums, loss) = (tried.sums(&unseen, simd), self.objective.over(&unseen, 1.0, collective)?);
            for (total, factor) in losses.iter_mut().zip(&factors) {
                let starts =
                    tried.starts().iter().flat_map(|start| std::iter::repeat_n(start, unseen.count()));
                let scaled = sums.iter().zip(starts).map(|(sum, start)| start + factor * (sum - start));
                *total += measure(&*loss, tried, scaled.collect(), collective)?;
            }
        }
        let best = losses.iter().zip(factors).min_by(|one, other| one.0.total_cmp(other.0));
        if let Some((_, factor)) = best.filter(|_| !trials.models.is_empty() && self.rows >= FEWEST_ROWS) {
            model.trees.iter_mut().flat_map(|tree| &mut tree.leaves).for_each(|leaf| leaf.step *= factor);
        }
        Ok(())
    }

    /// What the `residuals` tell of `model`, which was trained on `rows`.
    pub fn variance(&self, residuals: Residuals, rows: &Rows, model: &Model) -> Result<Variance, Error> {
        let uses_family = self.plan.distribution.is_some() && !self.plan.optimize_distribution;
        let learnt = calibrate::learn(residuals, rows, model, self.plan.settings.seed, self.machine)?;
        Ok(learnt
            .map_or(Variance::Leaves, |learnt| Variance::Calibrated(Calibration { uses_family, ..learnt })))
    }

    /// Gives a `model` that splits on dates its width beyond the last of them in its training `rows`.
    ///
    /// Folds tell how far off a model is among the days that it has seen. Beyond them it knows neither the day's own
    /// level nor the trend, and backtests tell how much wider its intervals must be there.
    fn allow_for_future(&mut self, model: &mut Model, rows: &Rows) -> Result<(), Halt> {
        let collective = self.machine.collective;
        let Some(feature) = most_used_date(model) else { return Ok(()) };
        let dates = rows.values(feature, &rows.handles);
        let mut rows = rows.subset(|row| !dates[row].is_nan());
        rows.times = Some(dates.into_iter().filter(|date| !date.is_nan()).collect());
        let [first, last] = exact::range(rows.times.as_deref().unwrap_or_default(), collective);
        if rows.total(collective) < FEWEST_ROWS || first == last {
            return Ok(());
        }
        let Some(backtests) = self.backtest(&rows, self.settings.n_estimators, false)? else { return Ok(()) };
        let (mut forecasts, mut targets, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (window, trees) in backtests.models.iter().enumerate() {
            let rows = backtests.rows_of(window);
            let backtest = Model { variance: model.variance.clone(), ..trees.clone() };
            forecasts.extend(backtest.apply(&rows, self.machine.simd));
            targets.extend(&rows.targets);
            weights.extend((0..rows.count()).map(|row| rows.weight(row)));
        }
        let factor = widening(model.law(), &forecasts, &targets, &weights, collective);
        if let Variance::Calibrated(calibration) = &mut model.variance {
            calibration.future = (factor > 1.0).then_some(Future { feature, after: last, factor });
        }
        Ok(())
    }
}

fn most_used_date(model: &Model) -> Option<usize> {
    let uses = model.uses_of_features();
    let is_used_date =
        |&feature: &usize| model.schema.features[feature].form == Form::Date && uses[feature] > 0;
    (0..uses.len()).rev().filter(is_used_date).max_by_key(|&feature| uses[feature])
}

/// The least factor of the standard deviations at which the intervals hold their share of the targets. Some targets
/// may lie outside any interval, such as those of a forecast with no spread, and those do not count.
fn widening(
    law: Law<'_>,
    forecasts: &[Forecast],
    targets: &[f64],
    weights: &[f64],
    collective: &dyn Collective,
) -> f64 {
    let [low, high] = INTERVAL.map(|level| law.quantile_function(level));
    let covered = |doublings: f64| {
        let factor = libm::exp2(doublings);
        let holds = |(forecast, target): (&Forecast, &f64)| {
            let forecast = Forecast { sd: factor * forecast.sd, ..*forecast };
            f64::from((low(forecast)..=high(forecast)).contains(target))
        };
        let hits = Vec::from_iter(forecasts.iter().zip(targets).map(holds));
        exact::weighted_mean(&hits, Some(weights), collective)
    };
    let wanted = (INTERVAL[1] - INTERVAL[0]) * covered(MOST_DOUBLINGS);
    if covered(0.0) >= wanted {
        return 1.0;
    }
    let (mut narrow, mut wide) = (0.0f64, MOST_DOUBLINGS);
    for _ in 0..10 {
        let middle = narrow.midpoint(wide);
        *if covered(middle) >= wanted { &mut wide } else { &mut narrow } = middle;
    }
    libm::exp2(wide)
}
