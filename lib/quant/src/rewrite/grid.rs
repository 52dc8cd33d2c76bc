//! The scale and the zero point of an activation.
//!
//! Codes are unsigned, since x86 has fast kernels only for unsigned activations.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::network::{Kind, Placement};
use crate::statistics::histogram::Histogram;
use crate::{Estimator, Mode, Settings, Statistics};

const LAST_CODE: f32 = 255.0;
/// The width for a tensor that was always zero.
const WIDTH_OF_NOTHING: f32 = 1e-3;
/// An end of a range is tried at this many places, each this share of the one before.
const PLACES: i32 = 80;
const SHRINKING: f32 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub scale: f32,
    pub zero_point: u8,
}

/// The grid of each tensor that is quantised.
pub type Grids<'a> = HashMap<&'a str, Grid>;

pub fn grids<'a>(placement: &Placement<'a>, statistics: &Statistics, settings: &Settings) -> Grids<'a> {
    let movements = || placement.units.values().filter(|unit| unit.kind == Kind::Movement);
    // Of a tensor that only a MaxPool reads, only the values that the pool keeps matter.
    let is_pooled =
        |name| placement.index.sole_reader(name).is_some_and(|(_, node)| node.operator() == "MaxPool");
    let pooled: HashMap<&str, &str> = movements()
        .map(|unit| (&*unit.inputs[0], &*unit.output))
        .filter(|&(input, _)| is_pooled(input))
        .collect();
    let grid_of = |name: &str| Grid::of(&statistics.histograms[*pooled.get(name).unwrap_or(&name)], settings);
    let mut grids: Grids<'_> = placement.tensors.par_iter().map(|&name| (name, grid_of(name))).collect();
    for unit in movements() {
        grids.insert(&unit.output, grids[&*unit.inputs[0]]);
    }
    grids
}

impl Grid {
    fn of(histogram: &Histogram, settings: &Settings) -> Self {
        let range = match settings.range_estimator {
            Estimator::Mse => least_squared_error(histogram, settings.activation_mode),
            Estimator::MinMax => histogram.extremes,
            Estimator::MeanMinMax => histogram.mean_extremes,
            Estimator::Quantile => histogram.without_outliers(settings.outlier_prob),
        };
        // So few values of a sparse tensor may be other than zero that all count as outliers.
        let is_empty = range[1] - range[0] < f32::MIN_POSITIVE;
        Self::covering(if is_empty { histogram.extremes } else { range }, settings.activation_mode)
    }

    fn covering([low, high]: [f32; 2], mode: Mode) -> Self {
        let scale = high / LAST_CODE - low / LAST_CODE;
        match mode {
            _ if !scale.is_normal() => Self { scale: WIDTH_OF_NOTHING / LAST_CODE, zero_point: 0 },
            Mode::Symmetric if low < 0.0 => Self { scale: high.max(-low) / 127.0, zero_point: 128 },
            _ => Self { scale, zero_point: (-low / scale).round() as u8 },
        }
    }

    /// Of values at these places with these counts. Rounding errs evenly within a step, but never by more than the value.
    fn squared_error(self, points: &[(f64, f64)]) -> f64 {
        let (step, zero) = (f64::from(self.scale), f64::from(self.zero_point));
        let (low, high) = (-zero * step, (f64::from(LAST_CODE) - zero) * step);
        let error =
            |value: f64| (value - value.clamp(low, high)).powi(2) + (value * value).min(step * step / 12.0);
        points.iter().map(|&(value, count)| count * error(value)).sum()
    }
}

fn least_squared_error(histogram: &Histogram, mode: Mode) -> [f32; 2] {
    let points: Vec<(f64, f64)> =
        histogram.bins().map(|([low, high], count)| (low.midpoint(high), count)).collect();
    let best = |ranges: &mut dyn Iterator<Item = [f32; 2]>| {
        let rated = ranges.map(|range| (Grid::covering(range, mode).squared_error(&points), range));
        rated.min_by(|one, other| one.0.total_cmp(&other.0)).expect("there are places").1
    };
    let ([least, most], shares) = (histogram.extremes, (0..PLACES).map(|place| SHRINKING.powi(place)));
    let [low, high] = best(&mut shares.clone().map(|share| [least * share, most * share]));
    if least == 0.0 || mode == Mode::Symmetric {
        return [low, high];
    }
    let [_, high] = best(&mut shares.clone().map(|share| [low, most * share]));
    best(&mut shares.map(|share| [least * share, high]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::histogram::Tally;

    fn grid(values: &[f32], range_estimator: Estimator, activation_mode: Mode) -> Grid {
        let mut tally = Tally::default();
        tally.add(values);
        Grid::of(
            &tally.finish().unwrap(),
            &Settings { range_estimator, activation_mode, ..Settings::default() },
        )
    }

    #[test]
    fn extremes_give_the_grid_of_onnxs_own_example() {
        // DynamicQuantizeLinear's documented case.
        let found = grid(&[0.0, 2.0, -3.0, -2.5, 1.34, 0.5], Estimator::MinMax, Mode::Asymmetric);
        assert!((found.scale - 0.019_607_844).abs() < 1e-8 && found.zero_point == 153);
        assert_eq!(
            grid(&[2.0, -127.0], Estimator::MinMax, Mode::Symmetric),
            Grid { scale: 1.0, zero_point: 128 }
        );
        assert_eq!(grid(&[255.0], Estimator::MinMax, Mode::Symmetric), Grid { scale: 1.0, zero_point: 0 });
    }

    #[test]
    fn a_laplace_distribution_is_clipped_where_theory_says() {
        // Banner et al. (2019) give 9.89 scales for 8 bits.
        let half = (0..2_000_000).map(|at| -((at as f32 + 0.5) / 2e6).ln());
        let values: Vec<f32> = half.flat_map(|value| [value, -value]).collect();
        let reach = grid(&values, Estimator::Mse, Mode::Symmetric).scale * 127.0;
        assert!((reach / 9.89 - 1.0).abs() < 0.05, "{reach}");
    }

    #[test]
    fn every_tensor_gets_a_usable_scale() {
        let mut sparse = vec![0.0; 1_000_000];
        sparse[0] = 5.0;
        for estimator in [Estimator::Mse, Estimator::MinMax, Estimator::MeanMinMax, Estimator::Quantile] {
            for values in [&[0.0][..], &[1e-44], &[f32::MIN, f32::MAX]] {
                assert!(grid(values, estimator, Mode::Asymmetric).scale.is_normal());
            }
            assert!((grid(&sparse, estimator, Mode::Asymmetric).scale * 255.0 - 5.0).abs() < 0.01);
        }
    }
}
