//! Forecasts for rows that lack a value which every training row had.
//!
//! The trees have learnt nothing about such a gap, and would give it one side's mean with that side's narrow
//! spread. So the model keeps a few of the feature's quantiles, the row is forecast with each in the gap, and its
//! forecast is their mixture, which is as wide as not knowing the value makes it.

use muster_collective::{Collective, Reduction};

use super::{Cause, Dataset, Schema, Stranger};
use crate::random::{Purpose, Stream};
use crate::{Forecast, Model, Simd};

/// How many values stand in for a feature, and from how many rows they are taken.
const STAND_INS: usize = 32;
const SAMPLED_ROWS: u64 = 512;
/// 2⁶⁴ over the golden ratio. Its multiples spread evenly over a table, and fall in with no period of its rows.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// [`Schema::stand_ins`], from all ranks' training rows.
pub fn stand_ins(dataset: &Dataset, collective: &dyn Collective) -> Vec<Vec<f64>> {
    let (own, rows) = dataset.numbers_among_all(collective);
    let pick = |draw: u64| ((u128::from(draw.wrapping_mul(GOLDEN_STEP)) * u128::from(rows)) >> 64) as u64;
    let numbers = (0..rows.min(SAMPLED_ROWS)).map(|draw| if rows > SAMPLED_ROWS { pick(draw) } else { draw });
    let handle = |number: u64| dataset.handles()[(number - own.start) as usize];
    let mut handles = Vec::from_iter(numbers.filter(|number| own.contains(number)).map(handle));
    handles.sort_unstable();
    let sample = |feature| dataset.gaps(feature).is_empty().then(|| dataset.values(feature, &handles));
    let mut samples = collective.gather(Vec::from_iter((0..dataset.features()).map(sample)));
    let quantiles = |feature: usize| {
        let mut values =
            samples.iter_mut().map(|rank| rank[feature].take()).collect::<Option<Vec<_>>>()?.concat();
        values.sort_by(f64::total_cmp);
        // They are shuffled, lest the gaps of one row be filled with values that are all low or all high.
        let (count, order) =
            (values.len().min(STAND_INS), Stream::new(0, Purpose::Features).fork(feature as u64));
        let mut levels = Vec::from_iter(0..count);
        levels.sort_by_key(|&level| order.bits(level as u64));
        Some(levels.into_iter().map(|level| values[(2 * level + 1) * values.len() / (2 * count)]).collect())
    };
    (0..dataset.features()).map(quantiles).map(Option::unwrap_or_default).collect()
}

impl Schema {
    /// The same for trees that are added on `dataset`, and so learn what the gaps in it mean.
    pub fn continued_on(&self, dataset: &Dataset, collective: &dyn Collective) -> Self {
        let has_gaps = |feature| i64::from(!dataset.gaps(feature).is_empty());
        let mut has_gaps = Vec::from_iter((0..self.features.len()).map(has_gaps));
        collective.all_reduce(Reduction::Max, &mut has_gaps);
        let mut schema = self.clone();
        let learnt = schema.stand_ins.iter_mut().zip(has_gaps).filter(|(_, has_gaps)| *has_gaps > 0);
        learnt.for_each(|(values, _)| values.clear());
        schema
    }
}

/// The gaps of a dataset that a model has not been trained on, and that matter to it.
pub struct Gaps<'a> {
    dataset: &'a Dataset,
    model: &'a Model,
    /// Each feature that has some, with the positions of those rows.
    found: Vec<(usize, Vec<usize>)>,
}

impl<'a> Gaps<'a> {
    /// Looks for them.
    pub fn of(dataset: &'a Dataset, model: &'a Model) -> Self {
        let features = model.schema.stand_ins.iter().take(model.schema.features.len()).enumerate();
        let complete = features.filter(|(_, values)| !values.is_empty()).map(|(feature, _)| feature);
        let gaps = complete.map(|feature| (feature, dataset.gaps(feature)));
        let mut found = Vec::from_iter(gaps.filter(|(_, rows)| !rows.is_empty()));
        if !found.is_empty() {
            let mut is_used = vec![false; model.schema.features.len()];
            model
                .trees
                .iter()
                .flat_map(|tree| &tree.splits)
                .for_each(|split| is_used[split.rule.feature] = true);
            found.retain(|&(feature, _)| is_used[feature]);
        }
        Self { dataset, model, found }
    }

    /// Those of them that are missing cells, and not unknown words.
    pub fn strangers(&self) -> impl Iterator<Item = Stranger> {
        self.found.iter().filter_map(|&(feature, ref rows)| {
            let handles = Vec::from_iter(rows.iter().map(|&row| self.dataset.handles()[row]));
            let mut cells = vec![0.0; rows.len()];
            self.dataset.table().gather(feature, &handles, &mut cells);
            let cells = cells.iter().filter(|cell| cell.is_nan()).count() as u64;
            (cells > 0).then_some(Stranger { feature, cause: Cause::Gap, word: String::new(), cells })
        })
    }

    /// A forecast for each row of the dataset.
    pub fn forecast(&self, simd: Simd) -> Vec<Forecast> {
        let mut forecasts = self.model.forecast(self.dataset, simd);
        let mut rows = Vec::from_iter(self.found.iter().flat_map(|(_, rows)| rows).copied());
        rows.sort_unstable();
        rows.dedup();
        let Some(count) =
            self.found.iter().map(|&(feature, _)| self.model.schema.stand_ins[feature].len()).min()
        else {
            return forecasts;
        };
        let (mut part, mut mixtures) = (self.dataset.rows_at(&rows), vec![Mixture::default(); rows.len()]);
        for turn in 0..count {
            part.fill_gaps(
                self.found.iter().map(|&(feature, _)| (feature, self.model.schema.stand_ins[feature][turn])),
            );
            mixtures
                .iter_mut()
                .zip(self.model.forecast(&part, simd))
                .for_each(|(mixture, own)| mixture.add(own));
        }
        rows.into_iter().zip(mixtures).for_each(|(row, mixture)| forecasts[row] = mixture.forecast());
        forecasts
    }
}

/// Forecasts of equal weight. No square is taken, so that they may be of any size.
#[derive(Clone, Copy, Default)]
struct Mixture {
    count: f64,
    mean: f64,
    /// The root of the sum of their variances and of their squared distances from `mean`.
    spread: f64,
}

impl Mixture {
    fn add(&mut self, forecast: Forecast) {
        let distance = forecast.mean - self.mean;
        let share = (self.count / (self.count + 1.0)).sqrt();
        self.count += 1.0;
        self.mean += distance / self.count;
        self.spread = libm::hypot(self.spread, libm::hypot(forecast.sd, distance * share));
    }

    fn forecast(self) -> Forecast {
        Forecast { mean: self.mean, sd: self.spread / self.count.sqrt() }
    }
}
