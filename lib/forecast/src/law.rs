//! The distribution of one forecast.
//!
//! Trees give a few quantiles, the *anchors*, and straight lines join them over normal scores. A [`Calibration`] from
//! backtests says which position on those lines each score really has.

use std::array::from_fn;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::normal;
use crate::panel::Layout;

pub const ANCHORS: usize = 5;
/// The normal scores of the levels 0.1, 0.3, 0.5, 0.7 and 0.9.
pub const ANCHOR_SCORES: [f64; ANCHORS] =
    [-1.281_551_565_544_6, -0.524_400_512_708_04, 0.0, 0.524_400_512_708_04, 1.281_551_565_544_6];
const KNOTS: usize = 29;
const KNOT_SPACING: f64 = 0.25;
/// A position counts as no farther out than this.
const FARTHEST: f64 = 50.0;

fn knot_score(knot: usize) -> f64 {
    (knot as f64 - (KNOTS / 2) as f64) * KNOT_SPACING
}

/// Each knot's score, level and share of the probability.
static GRID: LazyLock<[[f64; 3]; KNOTS]> = LazyLock::new(|| {
    let density = |knot| libm::exp(-knot_score(knot) * knot_score(knot) / 2.0);
    let total: f64 = (0..KNOTS).map(density).sum();
    from_fn(|knot| [knot_score(knot), normal::level_of(knot_score(knot)), density(knot) / total])
});

/// The nearest whole number, by an addition that drops the fraction. `round` would be a call on the oldest CPUs' instructions.
fn rounded(value: f64) -> f64 {
    const SHIFT: f64 = (1u64 << 52) as f64;
    if value.abs() < SHIFT { (value.abs() + SHIFT - SHIFT).copysign(value) } else { value }
}

/// The values that a series takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub is_whole: bool,
    /// Whether none is below 0, and whether none is above 1.
    pub has_floor: bool,
    pub has_ceiling: bool,
}

impl Support {
    /// What held in training, and still does in the latest `values` of a series.
    pub fn of(values: &[f64], layout: &Layout) -> Self {
        Self {
            is_whole: layout.is_whole
                && values.iter().all(|&value| value.is_nan() || value == value as i64 as f64),
            has_floor: layout.has_floor && !values.iter().any(|&value| value < 0.0),
            has_ceiling: layout.is_share && !values.iter().any(|&value| value > 1.0),
        }
    }

    /// That of a sum of the two.
    pub fn plus(self, other: Self) -> Self {
        Self {
            is_whole: self.is_whole && other.is_whole,
            has_floor: self.has_floor && other.has_floor,
            has_ceiling: false,
        }
    }

    pub fn clamp(self, value: f64) -> f64 {
        // Adding zero turns -0 into 0.
        value.max(if self.has_floor { 0.0 } else { f64::MIN }).min(if self.has_ceiling {
            1.0
        } else {
            f64::MAX
        }) + 0.0
    }

    pub fn nearest(self, value: f64) -> f64 {
        self.clamp(if self.is_whole { rounded(value) } else { value })
    }

    /// A value spread over all that has it as its [nearest](Self::nearest), by a `draw` from 0 to 1. Quantiles of such values are
    /// smooth, and round to the true ones (Machado and Santos Silva, 2005).
    pub fn dithered(self, value: f64, draw: f64, scale: f64) -> f64 {
        match value {
            _ if self.is_whole => value + draw - 0.5,
            0.0 if self.has_floor => -draw * scale,
            _ => value,
        }
    }
}

/// The position that each normal score has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration([f64; KNOTS]);

impl Default for Calibration {
    /// Tails as those of Student's t with five degrees of freedom, beyond the anchors.
    fn default() -> Self {
        Self(from_fn(|knot| {
            let beyond = (knot_score(knot).abs() - ANCHOR_SCORES[ANCHORS - 1]).max(0.0);
            knot_score(knot) * (1.0 + 0.12 * beyond + 0.08 * beyond * beyond)
        }))
    }
}

impl Calibration {
    /// From the `positions` of outcomes, which tell as much as so many independent `cases`, and from a `prior` that counts for
    /// a few. The median keeps its place: a backtest's own lean is mostly that of its few weeks.
    pub fn learn(mut positions: Vec<f64>, cases: f64, prior: &Self) -> Self {
        positions.sort_unstable_by(f64::total_cmp);
        let Some(&median) = positions.get(positions.len() / 2) else { return prior.clone() };
        let quantile = |level: f64| positions[(level * positions.len() as f64) as usize] - median;
        // Where the cases give out, the prior's tail goes on in the width that the body has shown.
        let (low, high) = (KNOTS / 2 - 5, KNOTS / 2 + 5);
        let shown =
            (quantile(GRID[high][1]) - quantile(GRID[low][1])) / (prior.0[high] - prior.0[low]).max(1e-9);
        let width = (cases * shown + 4.0) / (cases + 4.0);
        let mut knots: [f64; KNOTS] = from_fn(|knot| {
            let level = GRID[knot][1];
            let beyond = cases * level.min(1.0 - level);
            (beyond * quantile(level) + 8.0 * width * prior.0[knot]) / (beyond + 8.0)
        });
        knots.sort_unstable_by(f64::total_cmp);
        Self(knots)
    }

    pub fn position(&self, score: f64) -> f64 {
        let place = score / KNOT_SPACING + (KNOTS / 2) as f64;
        let knot = (place as usize).min(KNOTS - 2);
        self.0[knot] + (self.0[knot + 1] - self.0[knot]) * (place - knot as f64)
    }

    pub fn is_sound(&self) -> bool {
        self.0.is_sorted() && self.0.iter().all(|knot| knot.is_finite())
    }
}

/// A forecast before its calibration.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Law {
    pub mean: f64,
    /// In ascending order.
    pub anchors: [f64; ANCHORS],
    pub support: Support,
    /// Whether its series mostly repeats itself exactly.
    pub is_still: bool,
}

/// What sums need of a forecast.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    /// Of its quantiles, and so not quite that of the trees.
    pub mean: f64,
    pub sd: f64,
    /// Its covariance with its own normal score. Two forecasts whose scores have a small correlation ρ have about the
    /// covariance ρ times both of these.
    pub loading: f64,
}

impl Law {
    /// Whether nine in ten outcomes are to be 0. Such a forecast's anchors say little of its tail.
    pub fn is_sparse(&self) -> bool {
        self.support.has_floor && self.support.nearest(self.anchors[ANCHORS - 1]) == 0.0
    }

    /// Beyond the anchors, a line goes on as from the median to the last.
    fn ends(at: usize) -> [usize; 2] {
        match at {
            0 => [0, ANCHORS / 2],
            ANCHORS => [ANCHORS / 2, ANCHORS - 1],
            _ => [at - 1, at],
        }
    }

    /// The value at a position, before the support.
    pub fn value(&self, position: f64) -> f64 {
        let [low, high] = Self::ends(ANCHOR_SCORES.partition_point(|&score| score <= position));
        let along = (position - ANCHOR_SCORES[low]) / (ANCHOR_SCORES[high] - ANCHOR_SCORES[low]);
        self.anchors[low] + (self.anchors[high] - self.anchors[low]) * along
    }

    /// The inverse of that.
    pub fn position(&self, value: f64) -> f64 {
        let [low, high] = Self::ends(self.anchors.partition_point(|&anchor| anchor <= value));
        let along = (value - self.anchors[low]) / (self.anchors[high] - self.anchors[low]);
        let position = ANCHOR_SCORES[low] + (ANCHOR_SCORES[high] - ANCHOR_SCORES[low]) * along;
        if position.is_nan() { 0.0 } else { position.clamp(-FARTHEST, FARTHEST) }
    }

    pub fn quantile(&self, calibration: &Calibration, score: f64) -> f64 {
        self.support.nearest(self.value(calibration.position(score)))
    }

    pub fn moments(&self, calibration: &Calibration) -> Moments {
        let values = calibration.0.map(|position| self.support.nearest(self.value(position)));

        let total =
            |term: &dyn Fn(usize) -> f64| (0..KNOTS).map(|knot| GRID[knot][2] * term(knot)).sum::<f64>();
        let (mean, unit) =
            (total(&|knot| values[knot]), (values[KNOTS - 1] - values[0]).max(f64::MIN_POSITIVE));
        let apart =
            values.map(|value| if values[0] < values[KNOTS - 1] { (value - mean) / unit } else { 0.0 });
        let (variance, loading) =
            (total(&|knot| apart[knot] * apart[knot]), total(&|knot| apart[knot] * GRID[knot][0]));
        Moments { mean, sd: unit * variance.sqrt(), loading: unit * loading }
    }

    /// Twice the pinball loss, integrated over the levels.
    pub fn crps(&self, calibration: &Calibration, outcome: f64) -> f64 {
        let term = |(&position, [_, level, share]): (&f64, &[f64; 3])| {
            share * pinball(*level, outcome - self.support.nearest(self.value(position)))
        };
        calibration.0.iter().zip(&*GRID).map(term).sum()
    }
}

/// Twice the pinball loss of an outcome that lies `error` above the quantile.
pub fn pinball(level: f64, error: f64) -> f64 {
    2.0 * (level * error).max((level - 1.0) * error)
}

/// The calibrations of single forecasts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibrations {
    /// For the steps 1, 2 to 3, 4 to 7, and so on. The last also takes all later ones.
    by_step: Vec<Calibration>,
    /// For [sparse](Law::is_sparse) forecasts.
    sparse: Calibration,
    /// By step, for [still](Law::is_still) forecasts. Most of those are exactly right, which would narrow the intervals of all others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    still: Vec<Calibration>,
}

impl Calibrations {
    /// From each outcome's step, forecast and position. So many outcomes tell as much as one independent `case`.
    pub fn learn<'a>(outcomes: impl Iterator<Item = (usize, &'a Law, f64)>, per_case: f64) -> Self {
        let (mut usual, mut still, mut sparse) = (Vec::<Vec<f64>>::new(), Vec::new(), Vec::new());
        for (step, law, position) in outcomes {
            let by_step = if law.is_still { &mut still } else { &mut usual };
            by_step.resize(by_step.len().max(step.ilog2() as usize + 1), Vec::new());
            if law.is_sparse() && !law.is_still { &mut sparse } else { &mut by_step[step.ilog2() as usize] }
                .push(position);
        }
        let learn = |positions: Vec<f64>, prior: &Calibration| {
            let cases = positions.len() as f64 / per_case;
            Calibration::learn(positions, cases, prior)
        };
        let learn_by_step = |by_step: Vec<Vec<f64>>| {
            let all = learn(by_step.concat(), &Calibration::default());
            (by_step.into_iter().map(|own| learn(own, &all)).collect(), all)
        };
        let (by_step, all) = learn_by_step(usual);
        Self { by_step, sparse: learn(sparse, &all), still: learn_by_step(still).0 }
    }

    pub fn of(&self, law: &Law, step: usize) -> &Calibration {
        let by_step = match law.is_still && !self.still.is_empty() {
            true => &self.still,
            false if law.is_sparse() => return &self.sparse,
            false => &self.by_step,
        };
        by_step.get(step.ilog2() as usize).or(by_step.last()).unwrap_or(&self.sparse)
    }

    pub fn is_sound(&self) -> bool {
        self.by_step.iter().chain(&self.still).chain([&self.sparse]).all(Calibration::is_sound)
    }
}
