//! Scores a model on the latest times of a table, alone or against the one that it is to replace.

use std::collections::HashMap;

use muster_boost::{Comparison, Input, Reading, Simd};
use muster_formats::spelling::folded_name;

use crate::baseline::mean;
use crate::examples::{Examples, Occasion};
use crate::{Error, Forecaster};

/// The origins lie a horizon apart. There are as many as the unseen times allow, up to the first; and more while the outcomes
/// are fewer than the second.
const MOST_ORIGINS: i64 = 4;
const ENOUGH_OUTCOMES: i64 = 200;
const BATCH_SERIES: usize = 2048;

/// How a model has done on a table.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// Its mean CRPS, and that of the old model.
    pub comparison: Comparison,
    /// Whether either was trained on some of the times that it was scored on, which flatters it.
    pub was_seen: bool,
}

/// The CRPS of each series, by its hash, and period.
type Errors = Vec<((u64, i64), f64)>;

impl Forecaster {
    /// Forecasts the latest times of a table from the times before, and compares that with what came. `table` is called
    /// for each model. It passes if it is worse than `old` by no more than noise and the share `tolerance`.
    pub fn try_on(
        &self,
        table: impl Fn() -> Input,
        old: Option<&Self>,
        tolerance: f64,
        reading: Reading,
        simd: Simd,
    ) -> Result<Trial, Error> {
        let subject = |model: &Self| {
            let (layout, keys) =
                (&model.layout, Vec::from_iter(model.layout.keys.iter().map(|key| &*key.name)));
            format!("{:?} in steps of {} by {keys:?}", layout.target.name, layout.step())
        };
        if let Some(old) = old.filter(|old| folded_name(&subject(old)) != folded_name(&subject(self))) {
            return Err(Error::Incomparable { new: subject(self), old: subject(old) });
        }
        let models = || [self].into_iter().chain(old);
        let steps = models().map(|model| model.layout.horizon).min().unwrap_or(1);
        let seen = models().map(|model| model.end).max().unwrap_or(0);
        let (new, first_origin) = self.errors(table(), steps, seen, reading, simd)?;
        let mut comparison =
            Comparison::alone("crps", mean(new.iter().map(|(_, error)| *error)), new.len(), tolerance);
        if let Some(old) = old {
            let old: HashMap<_, _> = old.errors(table(), steps, seen, reading, simd)?.0.into_iter().collect();
            let pairs = Vec::from_iter(
                new.iter().filter_map(|(place, error)| Some((*place, error - old.get(place)?))),
            );
            let difference = mean(pairs.iter().map(|(_, own)| *own));
            // Errors of one series go together, and so do those of one time. The widest of the three counts.
            let error_by = |cluster: fn((u64, i64)) -> (u64, i64)| {
                let mut sums = std::collections::BTreeMap::<_, f64>::new();
                pairs
                    .iter()
                    .for_each(|&(place, own)| *sums.entry(cluster(place)).or_default() += own - difference);
                let count = sums.len() as f64;
                sums.into_values().fold(0.0, libm::hypot) / pairs.len() as f64
                    * (count / (count - 1.0).max(1.0)).sqrt()
            };
            let error = error_by(|place| place)
                .max(error_by(|(series, _)| (series, 0)))
                .max(error_by(|(_, period)| (0, period)));
            comparison = comparison.against(comparison.new - difference, error, pairs.len() as f64);
        }
        Ok(Trial { comparison, was_seen: first_origin < seen })
    }

    /// With the first origin. Models have `seen` the times up to that period.
    fn errors(
        &self,
        table: Input,
        steps: usize,
        seen: i64,
        reading: Reading,
        simd: Simd,
    ) -> Result<(Errors, i64), Error> {
        let (panel, _) = self.layout.load(table, &[], reading)?;
        let ([first, last], length) = (panel.span, steps as i64);
        let needed = (ENOUGH_OUTCOMES / panel.count as i64).max(1);
        let unseen = (last - seen).min((MOST_ORIGINS * length).max(needed));
        let scored = if unseen > 0 { unseen } else { length.max(needed) }.min((last - first + 1) / 2);
        let mut errors = Vec::new();
        for some in Vec::from_iter(0..panel.count).chunks(BATCH_SERIES) {
            let mut occasions = Vec::new();
            for (&series, origin) in some
                .iter()
                .flat_map(|series| (last - scored..last).step_by(steps).map(move |origin| (series, origin)))
            {
                let own = &panel.series[series];
                let steps =
                    Vec::from_iter((1..=steps).filter(|&step| !own.value(origin + step as i64).is_nan()));
                occasions.extend((origin >= own.start && !steps.is_empty()).then_some(Occasion {
                    series,
                    origin,
                    steps,
                }));
            }
            let examples = Examples::of(&panel, &occasions, self.trees.framing, simd);
            errors.extend(examples.cases.iter().zip(self.trees.laws(&examples, simd)).map(|(case, law)| {
                (
                    (panel.series[case.series].hash, case.period()),
                    law.crps(self.calibrations.of(&law, case.step), case.outcome),
                )
            }));
        }
        if errors.is_empty() {
            Err(Error::NothingToScore { file: panel.file })
        } else {
            Ok((errors, last - scored))
        }
    }
}
