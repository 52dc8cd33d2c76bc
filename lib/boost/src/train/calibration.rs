//! Gives a model its variance, from the best residuals that the table allows.

use muster_collective::Collective;

use super::splits::Backtests;
use super::trainer::{Halt, Trainer};
use crate::calibrate::{self, Residuals};
use crate::model::{Calibration, Future, Variance};
use crate::{Error, Forecast, Form, Law, Model, Rows, exact};

/// The central interval that is made to hold.
const INTERVAL: [f64; 2] = [0.05, 0.95];
/// With fewer dated rows, backtests would say more of their own lack of rows than of the future.
const FEWEST_ROWS: u64 = 100;
/// The widest that intervals get is 2 to this power times their usual width.
const MOST_DOUBLINGS: f64 = 12.0;

impl Trainer<'_> {
    /// Calibrates `model`, whose training `rows` were backtested, or had some `spared`, or neither yet.
    pub fn calibrate(
        &mut self,
        model: &mut Model,
        rows: &Rows,
        backtests: Option<&Backtests>,
        spared: Option<Rows>,
    ) -> Result<(), Halt> {
        let simd = self.machine.simd;
        let residuals = match (backtests, spared) {
            (Some(backtests), _) => backtests.residuals(usize::MAX, simd),
            (_, Some(spared)) => Residuals { means: model.means(&spared, simd), rows: spared },
            _ if rows.times.is_some() => self
                .backtest(rows, model.trees(), false)?
                .ok_or(Error::NoLaterGroup)?
                .residuals(usize::MAX, simd),
            _ => self.cross_validate(rows, model.trees())?,
        };
        model.variance = self.variance(residuals, rows, model)?;
        if rows.times.is_none() { self.allow_for_future(model, rows) } else { Ok(()) }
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
        let Some(backtests) = self.backtest(&rows, model.trees(), false)? else { return Ok(()) };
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
