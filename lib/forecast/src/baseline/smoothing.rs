//! Exponential smoothing, as an average over a fixed bank of smoothers that run side by side.
//!
//! Nothing is optimised. Each smoother counts by how well it has forecast this series: one step ahead for the near future,
//! and half a horizon ahead for the far one. That is steadier than picking the best, and costs one pass.

use std::array::from_fn;
use std::sync::LazyLock;

use muster_cpu::{Simd, dispatch};

use super::mean_of;

const RATES: [f32; 12] = [0.005, 0.015, 0.03, 0.06, 0.1, 0.17, 0.27, 0.4, 0.55, 0.7, 0.85, 1.0];
const TREND_RATES: [f32; 6] = [0.05, 0.15, 0.3, 0.5, 0.75, 1.0];
/// What is left of a trend after a step.
const DAMPINGS: [f32; 3] = [1.0, 0.95, 0.85];
const BANK: usize = 64;
/// The smoothers of each family: without a trend, with half the series' slope as the Theta method has, and Holt's.
const FAMILIES: [std::ops::Range<usize>; 3] = [0..12, 12..24, 24..BANK];
/// What each family weighs beforehand. Holt's smoothers have seen the slope of all values, and so seem better than they are:
/// their errors count as if they had a few more parameters.
const PRIORS: [f64; FAMILIES.len()] = [0.5, 1.0, 1.0];
const HANDICAPS: [f64; FAMILIES.len()] = [0.0, 0.0, 3.0];
/// A smoother weighs its squared errors to minus this power for each case, where the likelihood would have a half. A family
/// weighs those of its best to a fixed power, as families do best when they are averaged.
const SHARPNESS: f64 = 0.3;
const FAMILY_SHARPNESS: f64 = 3.0;
/// The most that the far future's smoothers count for.
const FAR_SHARE: f64 = 0.7;
/// What a rate's own word on the growth of errors counts for.
const IMPLIED_CASES: f64 = 5.0;
/// What an error counts for a step later.
const FADING: f32 = 0.995;

type Lanes = [f32; BANK];

struct Bank {
    rates: Lanes,
    trend_rates: Lanes,
    dampings: Lanes,
    damping_numbers: [usize; BANK],
    /// The part of the series' slope that each starts with.
    slopes: Lanes,
}

static SMOOTHERS: LazyLock<Bank> = LazyLock::new(|| {
    let level = [0.0, 0.5].into_iter().flat_map(|slope| RATES.map(|rate| [rate, 0.0, 1.0, slope]));
    let trends = [(0.0, 0), (0.05, 0), (0.05, 1), (0.25, 0), (0.25, 1), (0.25, 2)];
    let holt = trends
        .into_iter()
        .flat_map(|(share, damping)| TREND_RATES.map(|rate| [rate, rate * share, DAMPINGS[damping], 1.0]));
    let quick = [(0.7, 0), (1.0, 0), (0.7, 2), (1.0, 2)]
        .map(|(rate, damping)| [rate, rate * 0.7, DAMPINGS[damping], 1.0]);
    let all = Vec::from_iter(level.chain(holt).chain(quick));
    let [rates, trend_rates, dampings, slopes]: [Lanes; 4] =
        from_fn(|field| from_fn(|lane| all[lane][field]));
    let damping_numbers = dampings.map(|own| DAMPINGS.iter().take_while(|&&other| other != own).count());
    Bank { rates, trend_rates, dampings, damping_numbers, slopes }
});

/// How far a trend of 1 carries in so many `steps`.
fn reach(damping: f32, steps: f64) -> f64 {
    let damping = f64::from(damping);
    if damping == 1.0 { steps } else { damping * (1.0 - libm::pow(damping, steps)) / (1.0 - damping) }
}

/// A level, and a trend for each of the dampings.
#[derive(Clone, Copy, Default)]
struct Course {
    level: f64,
    trends: [f64; DAMPINGS.len()],
}

/// The forecasts of one step.
pub struct Smoothed {
    pub blend: f64,
    /// The average of each family, for the near future and for the far.
    pub families: [[f64; FAMILIES.len()]; 2],
}

#[derive(Default)]
pub struct Smoothing {
    /// For the near future and the far: each family's course, and its weight.
    courses: [[(Course, f64); FAMILIES.len()]; 2],
    /// The steps to the far future.
    lead: f64,
    /// The mean absolute error one step ahead.
    pub error: f64,
    /// The power of the steps that the error grows by.
    pub power: f64,
    /// The mean rate of the level's smoothing.
    pub rate: f64,
    /// Of the straight line through all values.
    pub slope: f64,
}

/// The slope of the least squares line.
fn slope_of(values: &[f32]) -> f32 {
    let points = values
        .iter()
        .enumerate()
        .filter(|(_, value)| !value.is_nan())
        .map(|(at, &value)| (at as f64, f64::from(value)));
    let [count, places, squares, products] = points.fold([0.0; 4], |sums, (at, value)| {
        [sums[0] + 1.0, sums[1] + at, sums[2] + at * at, sums[3] + at * value]
    });
    // The values' mean is 0.
    (products / (squares - places * places / count).max(1.0)) as f32
}

/// The smoothers after some values.
struct Run {
    levels: Lanes,
    trends: Lanes,
    /// For the near future and the far: the fading sums of squared errors, of absolute ones, and of their count.
    squares: [Lanes; 2],
    sizes: [Lanes; 2],
    weights: [f32; 2],
}

impl Run {
    /// Far errors are those of `lead` steps ahead.
    #[inline(always)]
    fn over(values: &[f32], slope: f32, lead: usize, bank: &Bank) -> Self {
        let reaches = DAMPINGS.map(|damping| reach(damping, lead as f64) as f32);
        let reaches: Lanes = bank.damping_numbers.map(|number| reaches[number]);
        let (first, trends) =
            (values.iter().find(|value| !value.is_nan()).unwrap_or(&0.0), bank.slopes.map(|own| own * slope));
        let mut run = Self {
            levels: trends.map(|trend| first - trend),
            trends,
            squares: [[0.0; BANK]; 2],
            sizes: [[0.0; BANK]; 2],
            weights: [0.0; 2],
        };
        let mut seen = 0.0f32;
        for (at, &value) in values.iter().enumerate() {
            let later = values.get(at + lead).copied().unwrap_or(f32::NAN);
            let is_known = !value.is_nan();
            // A step without a value or an error is one whose weight is 0, so that the loop has no branch.
            let [known, near, far] =
                [is_known, is_known && seen > 0.0, is_known && !later.is_nan()].map(f32::from);
            let [value, later] = [value, later].map(|own| if own.is_nan() { 0.0 } else { own });
            let fading = [near, far].map(|counts| if counts > 0.0 { FADING } else { 1.0 });
            seen += known;
            // A smoother starts as the mean of what it has seen, until its own rate is the greater.
            let least = seen.max(1.0).recip();
            for (lane, reach) in reaches.iter().enumerate() {
                // A trend that has all but died away would slow the arithmetic down.
                let trend =
                    if run.trends[lane].abs() > 1e-12 { run.trends[lane] * bank.dampings[lane] } else { 0.0 };
                let miss = known * (value - run.levels[lane] - trend);
                let level = run.levels[lane]
                    + trend
                    + miss * if bank.rates[lane] > least { bank.rates[lane] } else { least };
                let trend = trend + miss * bank.trend_rates[lane];
                (run.levels[lane], run.trends[lane]) = (level, trend);
                for (which, miss) in
                    [near * miss, far * (later - level - reach * trend)].into_iter().enumerate()
                {
                    run.squares[which][lane] = fading[which] * run.squares[which][lane] + miss * miss;
                    run.sizes[which][lane] = fading[which] * run.sizes[which][lane] + miss.abs();
                }
            }
            run.weights = [fading[0] * run.weights[0] + near, fading[1] * run.weights[1] + far];
        }
        run
    }

    /// Each smoother's weight for the near or the far future, whose errors tell as much as so many `cases`; and each family's.
    fn weigh(&self, which: usize, cases: f64) -> ([f64; BANK], [f64; FAMILIES.len()]) {
        let squares = self.squares[which].map(|own| f64::from(own) + 1e-9);
        let least = FAMILIES.map(|lanes| squares[lanes].iter().copied().fold(f64::MAX, f64::min));
        let fits: [f64; FAMILIES.len()] =
            from_fn(|family| least[family] * (1.0 + HANDICAPS[family] / cases.max(1.0)));
        let best = fits.into_iter().fold(f64::MAX, f64::min);
        let mut shares = from_fn(|family| PRIORS[family] * libm::pow(best / fits[family], FAMILY_SHARPNESS));
        normalise(&mut shares);
        let (mut weights, sharpness) = ([0.0; BANK], (SHARPNESS * cases).max(FAMILY_SHARPNESS));
        for (lanes, least) in FAMILIES.into_iter().zip(least) {
            lanes.clone().for_each(|lane| {
                weights[lane] =
                    libm::expf(sharpness as f32 * libm::logf((least / squares[lane]) as f32)).into()
            });
            normalise(&mut weights[lanes]);
        }
        (weights, shares)
    }
}

fn normalise(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
}

impl Smoothing {
    pub fn of(values: &[f64], horizon: usize, simd: Simd) -> Self {
        let middle = Some(mean_of(values, |value| value)).filter(|middle| !middle.is_nan()).unwrap_or(0.0);
        let size =
            mean_of(values, |value| (value - middle).abs()).max(1e-12 * middle.abs()).max(f64::MIN_POSITIVE);
        // In these units, 32 bits will do.
        let values = Vec::from_iter(values.iter().map(|value| ((value - middle) / size) as f32));
        let (lead, slope, bank) =
            (horizon.div_ceil(2).min(values.len() / 4).max(1), slope_of(&values), &*SMOOTHERS);
        let run = dispatch!(simd, |_| Run::over(&values, slope, lead, bank));

        let mut smoothing = Self { lead: lead as f64, slope: size * f64::from(slope), ..Self::default() };
        let (mut errors, cases) =
            ([0.0; 2], [f64::from(run.weights[0]), f64::from(run.weights[1]) / lead as f64]);
        for which in 0..2 {
            let (weights, shares) = run.weigh(which, cases[which]);
            for ((lanes, share), own) in FAMILIES.into_iter().zip(shares).zip(&mut smoothing.courses[which]) {
                let mut course = Course { level: middle, ..Course::default() };
                for (lane, weight) in lanes.map(|lane| (lane, weights[lane])) {
                    course.level += weight * size * f64::from(run.levels[lane]);
                    course.trends[bank.damping_numbers[lane]] += weight * size * f64::from(run.trends[lane]);
                    errors[which] += share
                        * weight
                        * size
                        * f64::from(run.sizes[which][lane] / run.weights[which].max(1.0));
                    smoothing.rate +=
                        if which == 0 { share * weight * f64::from(bank.rates[lane]) } else { 0.0 };
                }
                *own = (course, share);
            }
        }
        // What the far errors show of the growth, drawn towards what the rate implies.
        let (steps, cases) = ((lead as f64).max(2.0), if lead > 1 { cases[1] } else { 0.0 });
        let implied = libm::log(1.0 + (steps - 1.0) * smoothing.rate * smoothing.rate) / 2.0;
        let shown =
            if errors[0] > 0.0 && errors[1] > 0.0 { libm::log(errors[1] / errors[0]) } else { implied };
        let power = (cases * shown + IMPLIED_CASES * implied) / (cases + IMPLIED_CASES) / libm::log(steps);
        Self { error: errors[0], power: power.clamp(0.0, 0.9), ..smoothing }
    }

    /// So many `steps` after the last value.
    pub fn ahead(&self, steps: f64) -> Smoothed {
        let reaches = DAMPINGS.map(|damping| reach(damping, steps));
        let of_course = |Course { level, trends }: Course| {
            level + (0..reaches.len()).map(|at| reaches[at] * trends[at]).sum::<f64>()
        };
        let families = self.courses.map(|own| own.map(|(course, _)| of_course(course)));
        let [near, far] = [0, 1].map(|which| {
            (0..FAMILIES.len()).map(|at| self.courses[which][at].1 * families[which][at]).sum::<f64>()
        });
        let along = FAR_SHARE * ((steps - 1.0) / self.lead).min(1.0).sqrt();
        Smoothed { blend: near + along * (far - near), families }
    }

    /// How much larger the error is after so many `steps`.
    pub fn growth(&self, steps: f64) -> f64 {
        libm::pow(steps, self.power)
    }
}
