//! Points as Euclidean vectors, so that all of a kernel's distances are one matrix product.
//!
//! Each parameter appears twice: in the distance between points, and as a trend of its own. Most of what real
//! parameters do is such a trend, which holds across the space and is learnt from few trials. The usual weights
//! come from the development problems of `scripts/bench/run tuning`, where halving or doubling one changes little.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use faer::Mat;

use super::data::Sample;
use super::earlier::Earlier;
use super::kernel::Group;
use super::process::Prior;
use super::window::Window;
use crate::space::{Domain, Space};

/// How far an absent number is from the middle of its range.
const ABSENCE: f64 = 0.4;
/// The cosines in a number's trend, which warp its scale. With more numbers than this, trends are straight.
const WAVES: usize = 3;
const MAX_WAVY: usize = 32;

/// What a group of features shows.
#[derive(Clone, Copy)]
enum View {
    /// A choice, one-hot and scaled so that two differ by 1.
    Choice(usize),
    /// A number's place, and perhaps whether it is absent.
    Place(usize),
    /// Cosines of a number's place.
    Waves(usize),
    /// Powers of how early in its trial a value was reported.
    Earliness,
    /// How each number matters otherwise early on: this is where late bloomers differ.
    EarlyPlaces,
    /// What an earlier study expects.
    Expectation,
}

/// What a model expects of a problem. Real ones are partly of each kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Temper {
    /// Strong, curved trends, and hope for the places that no trial has seen. It finds the right region.
    Bold,
    /// Detail over short distances. It finds the bottom of that region.
    Fine,
}

pub(crate) struct Embedding<'a> {
    window: &'a Window,
    earlier: Option<&'a Earlier>,
    numbers: Vec<usize>,
    views: Vec<View>,
    pub prior: Prior,
}

impl<'a> Embedding<'a> {
    /// One that can tell the `seen` samples apart.
    pub fn new(
        space: &Space,
        window: &'a Window,
        temper: Temper,
        earlier: Option<&'a Earlier>,
        seen: &[Sample<'_>],
    ) -> Self {
        let domains = || space.parameters().iter().map(|parameter| &parameter.domain).enumerate();
        let numbers =
            domains().filter(|(_, domain)| matches!(domain, Domain::Range(_))).map(|(axis, _)| axis);
        let (numbers, is_bold) = (Vec::from_iter(numbers), temper == Temper::Bold);
        // Distances grow with the root of the dimension, so the weights that are expected shrink (Hvarfner et al., 2024).
        let unit = if is_bold { 1.25 } else { 2.85 } / (space.parameters().len() as f64).sqrt();
        // Each view with its width, and its usual weights in the distance and as a trend.
        let mut planned: Vec<(View, usize, [f64; 2])> = Vec::new();
        for (axis, domain) in domains() {
            if let Domain::Choices(choices) = domain {
                planned.push((View::Choice(axis), choices.len(), [unit, 1.5 * unit]));
                continue;
            }
            let may_lack = seen.iter().any(|sample| sample.point[axis].is_nan());
            planned.push((
                View::Place(axis),
                1 + usize::from(may_lack),
                [unit, if is_bold { 5.0 } else { 2.0 } * unit],
            ));
            if is_bold && numbers.len() <= MAX_WAVY && domain.count().is_none_or(|count| count > 2) {
                planned.push((View::Waves(axis), WAVES, [0.0, 2.3 * unit]));
            }
        }
        if seen.iter().any(|sample| sample.earliness > 0.0) {
            planned.push((View::Earliness, 1, [0.3, 0.0]));
            planned
                .extend([(View::Earliness, 2, [0.0, 1.0]), (View::EarlyPlaces, numbers.len(), [0.0, unit])]);
        }
        planned.extend(earlier.map(|_| (View::Expectation, 1, [0.5, 3.0])));

        let (mut views, mut prior) = (Vec::new(), Prior { groups: Vec::new(), is_hopeful: is_bold });
        for is_trend in [false, true] {
            for &(view, width, weights) in &planned {
                let (start, usual) = (prior.width(), weights[usize::from(is_trend)]);
                if usual > 0.0 {
                    views.push(view);
                    prior.groups.push(Group { features: start..start + width, is_trend, usual });
                }
            }
        }
        Self { window, earlier, numbers, views, prior }
    }

    /// One row per sample.
    pub fn rows(&self, samples: &[Sample<'_>]) -> Mat<f64> {
        let mut rows = Mat::zeros(samples.len(), self.prior.width());
        let expectations = self.earlier.map(|earlier| earlier.expectations(samples)).unwrap_or_default();
        for (&view, Group { features, .. }) in self.views.iter().zip(&self.prior.groups) {
            for (row, &Sample { point, earliness }) in samples.iter().enumerate() {
                let mut put = |offset: usize, value: f64| {
                    if offset < features.len() && !value.is_nan() {
                        rows[(row, features.start + offset)] = value;
                    }
                };
                let place = |axis: usize| self.window.share_of(axis, point[axis]) - 0.5;
                match view {
                    View::Place(axis) if point[axis].is_nan() => put(1, ABSENCE),
                    View::Choice(axis) | View::Waves(axis) if point[axis].is_nan() => {}
                    View::Choice(axis) => put(point[axis] as usize, FRAC_1_SQRT_2),
                    View::Place(axis) => put(0, place(axis)),
                    View::Waves(axis) => {
                        let first = -(PI * place(axis)).sin();
                        let (mut before, mut wave) = (1.0, first);
                        for order in 1..=WAVES {
                            put(order - 1, 0.5 * wave / (order * order) as f64);
                            (before, wave) = (wave, 2.0 * first * wave - before);
                        }
                    }
                    View::Earliness => (0..2).for_each(|power| put(power, earliness.powi(power as i32 + 1))),
                    View::EarlyPlaces => self
                        .numbers
                        .iter()
                        .enumerate()
                        .for_each(|(at, &axis)| put(at, earliness * place(axis))),
                    View::Expectation => put(0, expectations[row]),
                }
            }
        }
        rows
    }
}
