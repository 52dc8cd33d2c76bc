//! How much a model leans on each feature: what taking its values from other rows adds to the squared error.
//!
//! The gains of splits would not do. They credit noise in a weak model, and in a strong one they hide a feature that
//! explains little of the target but much of what is left.

use rayon::prelude::*;

use super::survey::Sample;
use crate::random::{Purpose, Stream};
use crate::simd::WORD;
use crate::{Forecast, Machine, Model, Rows};

const ROWS: u64 = 4 * WORD as u64;
/// The features with the most gains are measured, and the others follow in proportion to theirs.
const MEASURED: usize = 64;
/// A feature matters from this effect on, which is 2% of the RMSE, or from this part of the greatest.
const MATTERING: f64 = 0.04;
const PART_OF_GREATEST: f64 = 0.1;
/// The same part of the split importance, for a model that has no record of effects.
const PART_OF_GAINS: f64 = 0.01;

/// Each feature's importance, and the least that matters.
pub struct Stakes {
    pub importance: Vec<f64>,
    pub least: f64,
}

impl Stakes {
    pub fn of(model: &Model) -> Self {
        let greatest = |all: &[f64]| all.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let Some(profile) = &model.profile else {
            let importance = model.split_shares();
            return Self { least: PART_OF_GAINS * greatest(&importance), importance };
        };
        let importance = Vec::from_iter(profile.columns.iter().map(|column| f64::from(column.effect)));
        Self { least: MATTERING.min(PART_OF_GREATEST * greatest(&importance)), importance }
    }
}

/// This rank's part of the training rows that [`effects`] takes, which outlives their table.
pub fn witnesses(rows: &Rows, machine: Machine) -> Rows {
    let sample = Sample::of(rows, ROWS, machine.collective);
    rows.subset(|row| sample.positions.binary_search(&row).is_ok()).detached()
}

/// For each feature, the mean square of the forecasts' change, over their variance.
pub fn effects(model: &Model, witnesses: &Rows, Machine { simd, collective, .. }: Machine) -> Vec<f32> {
    let (forecaster, schema) = (model.forecaster(simd), &model.schema);
    let of_input = |input| {
        let mut values = vec![0.0; witnesses.count()];
        witnesses.gather_input(schema, input, &witnesses.handles, &mut values);
        values
    };
    let by_rank = collective.gather(Vec::from_iter((0..schema.inputs()).map(of_input)));
    let inputs = Vec::from_iter(
        (0..schema.inputs()).map(|input| Vec::from_iter(by_rank.iter().flat_map(|own| &own[input]))),
    );
    let count = inputs.first().map_or(0, Vec::len);
    let donors = crate::inspect::shuffled(count, Stream::new(0, Purpose::Features));
    let means = |shuffled: Option<usize>| {
        forecaster.means_by(count, |input, row| {
            let is_shuffled = shuffled == Some(schema.feature_behind(input));
            *inputs[input][if is_shuffled { donors[row] } else { row }]
        })
    };
    let usual = means(None);
    let sds = match model.sums_per_row() {
        1 => collective.gather(Vec::from_iter(forecaster.apply(witnesses).iter().map(|own| own.sd))).concat(),
        _ => usual.iter().map(|&chance| Forecast::of_chance(chance).sd).collect(),
    };
    let spread = sds.into_iter().fold(0.0, libm::hypot).max(f64::MIN_POSITIVE);
    let effect = |&feature: &usize| {
        let changes =
            means(Some(feature)).into_iter().zip(&usual).map(|(moved, usual)| (moved - usual) / spread);
        changes.map(|change| change * change).sum::<f64>().min(1e30)
    };
    let shares = model.split_shares();
    let mut ranked = Vec::from_iter((0..shares.len()).filter(|&feature| shares[feature] > 0.0));
    ranked.sort_by(|&one, &other| shares[other].total_cmp(&shares[one]));
    ranked.truncate(MEASURED);
    let measured: Vec<f64> = ranked.par_iter().map(effect).collect();
    let (last_effects, last_shares) =
        (measured.iter().rev().take(MEASURED / 4), ranked.iter().rev().take(MEASURED / 4));
    let per_share = last_effects.sum::<f64>()
        / last_shares.map(|&feature| shares[feature]).sum::<f64>().max(f64::MIN_POSITIVE);
    let mut effects = Vec::from_iter(shares.iter().map(|share| (share * per_share) as f32));
    ranked.into_iter().zip(measured).for_each(|(feature, effect)| effects[feature] = effect as f32);
    effects
}
