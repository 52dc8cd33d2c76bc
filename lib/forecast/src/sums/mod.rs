//! How errors go together, and so how wide a sum's intervals are.
//!
//! The normal score of a forecast's outcome is taken as a sum of independent parts: one that all series share, one for its
//! group in each key or static column, and its series' own. Each of those has a passing part, which is new at every step, and
//! a lasting one, which fades. That gives the variance of any sum in closed form, and [paths] that have the same correlations.

mod learn;
mod paths;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use paths::Paths;

use crate::law::{Calibration, Moments, Support};

/// What some series share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Sharing {
    All,
    /// Their cell in one of the traits.
    Trait(usize),
    Nothing,
}

/// The variances of the parts of one level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Level {
    sharing: Sharing,
    passing: f64,
    lasting: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependence {
    /// Their variances add up to 1.
    levels: Vec<Level>,
    /// The correlation of a lasting part from one step to the next.
    persistence: f64,
    /// For sums over series, over steps, and over both.
    calibrations: [Calibration; 3],
}

/// One series' forecast of one step.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub mean: f64,
    pub moments: Moments,
}

/// A series in a sum.
pub struct Member<'a> {
    /// The same for no other.
    pub identity: u64,
    /// Its group in each of the traits.
    pub groups: &'a [u64],
    pub support: Support,
    /// One for each step.
    pub terms: &'a [Term],
}

impl Sharing {
    fn group(self, identity: u64, groups: &[u64]) -> u64 {
        match self {
            Self::All => 0,
            Self::Trait(at) => groups[at],
            Self::Nothing => identity,
        }
    }
}

/// The forecast of a sum. One that cannot be negative is skewed as a gamma distribution is, by Wilson and Hilferty's cube.
#[derive(Clone, Copy)]
pub struct Sum {
    pub mean: f64,
    pub sd: f64,
    pub support: Support,
}

impl Sum {
    /// The spread of its cube root, if it is skewed.
    fn skew(&self) -> Option<f64> {
        (self.support.has_floor && self.mean > 0.0)
            .then(|| (self.sd / self.mean / 3.0).min(1.0))
            .filter(|&skew| skew > 1e-6)
    }

    pub fn quantile(&self, calibration: &Calibration, score: f64) -> f64 {
        let position = calibration.position(score);
        self.support.nearest(self.skew().map_or(self.mean + self.sd * position, |skew| {
            let root = 1.0 - skew * skew + skew * position;
            self.mean * root * root * root
        }))
    }

    fn position(&self, value: f64) -> f64 {
        self.skew().map_or((value - self.mean) / self.sd, |skew| {
            (libm::cbrt(value / self.mean) - 1.0 + skew * skew) / skew
        })
    }
}

impl Dependence {
    /// The sum of the `members` at each step, or if it `is_cumulative` from the first step up to each.
    pub fn sums(&self, members: &[Member], is_cumulative: bool) -> Vec<Sum> {
        let steps = members[0].terms.len();
        let all_terms = || members.iter().flat_map(|member| member.terms.iter().enumerate());
        // In this unit no square overflows.
        let unit = all_terms().fold(f64::MIN_POSITIVE, |unit, (_, term)| unit.max(term.moments.sd));
        // What each step adds to the mean, and to the variance. The loadings miss a part of a skewed forecast's own.
        let (mut means, mut variances) = (vec![0.0; steps], vec![0.0; steps]);
        for (step, Term { mean, moments }) in all_terms() {
            let (sd, loading) = (moments.sd / unit, moments.loading / unit);
            (means[step], variances[step]) =
                (means[step] + mean, variances[step] + (sd * sd - loading * loading).max(0.0));
        }
        for level in &self.levels {
            let mut groups = BTreeMap::<u64, Vec<f64>>::new();
            for member in members {
                let own = groups
                    .entry(level.sharing.group(member.identity, member.groups))
                    .or_insert_with(|| vec![0.0; steps]);
                own.iter_mut().zip(member.terms).for_each(|(sum, term)| *sum += term.moments.loading / unit);
            }
            for loadings in groups.values() {
                let mut earlier = 0.0;
                for (variance, loading) in variances.iter_mut().zip(loadings) {
                    *variance +=
                        loading * ((level.passing + level.lasting) * loading + 2.0 * level.lasting * earlier);
                    earlier = if is_cumulative { self.persistence * (earlier + loading) } else { 0.0 };
                }
            }
        }
        let support = members.iter().map(|member| member.support).fold(members[0].support, Support::plus);
        let add = |sums: &mut (f64, f64), (mean, variance): (f64, f64)| {
            *sums = if is_cumulative { (sums.0 + mean, sums.1 + variance) } else { (mean, variance) };
            Some(Sum { mean: sums.0, sd: unit * sums.1.sqrt(), support })
        };
        means.into_iter().zip(variances).scan((0.0, 0.0), add).collect()
    }

    /// That of a sum of so many `members`.
    pub fn calibration(&self, members: usize, is_cumulative: bool) -> &Calibration {
        &self.calibrations[Self::kind(members, is_cumulative)]
    }

    fn kind(members: usize, is_cumulative: bool) -> usize {
        usize::from(is_cumulative) * (1 + usize::from(members > 1))
    }

    pub fn is_sound(&self, traits: usize) -> bool {
        let is_sound = |level: &Level| {
            level.passing >= 0.0
                && level.lasting >= 0.0
                && !matches!(level.sharing, Sharing::Trait(at) if at >= traits)
        };
        self.levels.iter().all(is_sound)
            && (0.0..=1.0).contains(&self.persistence)
            && self.calibrations.iter().all(Calibration::is_sound)
    }
}
