//! Intervals for rows that are dated after all training rows, when no column was named as the time.
//!
//! Folds tell how far off a model is among the days that it has seen. Beyond them it knows neither the day's own
//! level nor the trend, and backtests tell how much wider its intervals must be there.

use muster_collective::Collective;

use super::{Observer, Step, Training};
use crate::model::{Future, Variance};
use crate::{Forecast, Form, Law, Model, Rows, Schema, exact};

/// The central interval that is made to hold.
const INTERVAL: [f64; 2] = [0.05, 0.95];
/// With fewer dated rows, backtests would say more of their own lack of rows than of the future.
const FEWEST_ROWS: u64 = 100;
/// The widest that intervals get is 2 to this power times their usual width.
const MOST_DOUBLINGS: f64 = 12.0;

pub fn has_dates(schema: &Schema) -> bool {
    schema.features.iter().any(|feature| feature.form == Form::Date)
}

impl<O: Observer> Training<'_, O> {
    /// Gives a calibrated `model` that splits on dates its width beyond the last of them in its training `rows`.
    pub(super) fn allow_for_future(&mut self, model: &mut Model, rows: &Rows) -> Step<(), O> {
        let (collective, simd) = (self.runner.collective, self.runner.simd);
        let Some(feature) = most_used_date(model) else { return Ok(()) };
        let rows = rows.timed_by(feature);
        let [first, last] = exact::range(rows.times().unwrap_or_default(), collective);
        if rows.total(collective) < FEWEST_ROWS || first == last {
            return Ok(());
        }
        let Some(backtests) = self.try_backtests(&rows, model.trees(), false)? else { return Ok(()) };
        let (mut forecasts, mut targets, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (window, trees) in backtests.models.iter().enumerate() {
            let rows = backtests.rows_of(window);
            forecasts.extend(
                Model { variance: model.variance.clone(), ..trees.clone() }.forecast(&rows.dataset, simd),
            );
            targets.extend(rows.targets());
            weights.extend((0..rows.count()).map(|row| rows.weight(row)));
        }
        let factor = widening(model.law(), &forecasts, (&targets, &weights), collective);
        if let Variance::Calibrated(calibration) = &mut model.variance {
            calibration.future = (factor > 1.0).then_some(Future { feature, after: last, factor });
        }
        Ok(())
    }
}

fn most_used_date(model: &Model) -> Option<usize> {
    let mut uses = vec![0; model.schema.features.len()];
    model.trees.iter().flat_map(|tree| &tree.splits).for_each(|split| uses[split.rule.feature] += 1);
    let is_used_date =
        |&feature: &usize| model.schema.features[feature].form == Form::Date && uses[feature] > 0;
    (0..uses.len()).rev().filter(is_used_date).max_by_key(|&feature| uses[feature])
}

/// The least factor of the standard deviations at which the intervals hold their share of the targets. Some targets
/// may lie outside any interval, such as those of a forecast with no spread, and those do not count.
fn widening(
    law: Law<'_>,
    forecasts: &[Forecast],
    (targets, weights): (&[f64], &[f64]),
    collective: &dyn Collective,
) -> f64 {
    let [low, high] = INTERVAL.map(|level| law.quantile_function(level));
    let covered = |doublings: f64| {
        let factor = libm::exp2(doublings);
        let holds = |(forecast, target): (&Forecast, &f64)| {
            let forecast = Forecast { sd: factor * forecast.sd, ..*forecast };
            f64::from((low(forecast)..=high(forecast)).contains(target))
        };
        exact::weighted_mean(
            &Vec::from_iter(forecasts.iter().zip(targets).map(holds)),
            Some(weights),
            collective,
        )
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
