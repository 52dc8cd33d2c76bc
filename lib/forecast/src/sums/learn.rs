//! Learns a [`Dependence`] from a backtest, by the method of moments: its parts are as large as makes the products of errors
//! within each group come out right.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{Dependence, Level, Member, Sharing, Term};
use crate::law::{ANCHOR_SCORES, ANCHORS, Calibration, Calibrations, Support};
use crate::train::Outcome;

/// The traits with the fewest groups that get a level.
const MOST_TRAITS: usize = 6;
/// An error counts for at most so many standard deviations.
const FARTHEST: f64 = 6.0;
/// The most of a score's variance that series may share.
const MOST_SHARED: f64 = 0.98;
/// What is assumed of series that give no backtest: the shared variance, the lasting part of a series' own, and how it lasts.
const ASSUMED: [f64; 3] = [0.2, 0.5, 0.9];

/// One series from one origin, with a number for each step that is 0 where it has no outcome.
struct Run<'a> {
    series: usize,
    groups: &'a [u64],
    support: Support,
    is_still: bool,
    terms: Vec<Term>,
    values: Vec<f64>,
    /// The errors, and the loadings.
    weighted: [Vec<f64>; 2],
}

/// Those of one origin's `outcomes`.
fn runs<'a>(
    outcomes: &[Outcome],
    groups: &'a [Vec<u64>],
    calibrations: &Calibrations,
    horizon: usize,
) -> Vec<Run<'a>> {
    let run = |outcomes: &[Outcome]| {
        let (mut terms, mut values) = (vec![Term::default(); horizon], vec![0.0; horizon]);
        for Outcome { step, law, value, .. } in outcomes {
            (terms[step - 1], values[step - 1]) =
                (Term { mean: law.mean, moments: law.moments(calibrations.of(law, *step)) }, *value);
        }
        let Outcome { series, law, .. } = outcomes[0];
        Run {
            series,
            groups: &groups[series],
            support: law.support,
            is_still: law.is_still,
            terms,
            values,
            weighted: Default::default(),
        }
    };
    outcomes.chunk_by(|one, other| one.series == other.series).map(run).collect()
}

impl Run<'_> {
    fn size(&self) -> f64 {
        self.terms.iter().fold(0.0, |size, term| size.max(term.moments.loading))
    }

    /// Large series rule a sum, but must not be all that is learnt from. So each counts by the root of its size over the `largest`.
    fn weigh(&mut self, largest: f64) {
        let unit = (self.size().sqrt() * largest.sqrt()).max(f64::MIN_POSITIVE);
        let error = |(term, value): (&Term, &f64)| {
            (value - term.mean).clamp(-FARTHEST * term.moments.sd, FARTHEST * term.moments.sd) / unit
        };
        self.weighted = [
            self.terms.iter().zip(&self.values).map(error).collect(),
            self.terms.iter().map(|term| term.moments.loading / unit).collect(),
        ];
    }

    fn member(&self) -> Member<'_> {
        Member {
            identity: self.series as u64,
            groups: self.groups,
            support: self.support,
            terms: &self.terms,
        }
    }
}

fn grouped<'r, 'a, K: Ord>(runs: &'r [Run<'a>], key: impl Fn(&Run) -> K) -> Vec<Vec<&'r Run<'a>>> {
    let mut groups = BTreeMap::<K, Vec<&Run>>::new();
    runs.iter().for_each(|run| groups.entry(key(run)).or_default().push(run));
    groups.into_values().collect()
}

/// The sums of the products of some numbers: of each with itself, and of those of different steps.
fn products(numbers: &[f64]) -> [f64; 2] {
    let (sum, squares) =
        (numbers.iter().sum::<f64>(), numbers.iter().map(|number| number * number).sum::<f64>());
    [squares, sum * sum - squares]
}

/// For errors and for loadings, the same over pairs of different series that share both ways.
fn shared_products(by_origin: &[Vec<Run>], ways: [Sharing; 2]) -> [[f64; 2]; 2] {
    let mut totals = [[0.0; 2]; 2];
    let groups =
        by_origin.iter().flat_map(|runs| grouped(runs, |run| ways.map(|way| way.group(0, run.groups))));
    for group in groups.filter(|group| group.len() > 1) {
        for (which, total) in totals.iter_mut().enumerate() {
            let mut sums = vec![0.0; group[0].terms.len()];
            for own in group.iter().map(|run| &run.weighted[which]) {
                sums.iter_mut().zip(own).for_each(|(sum, number)| *sum += number);
                total.iter_mut().zip(products(own)).for_each(|(total, own)| *total -= own);
            }
            total.iter_mut().zip(products(&sums)).for_each(|(total, all)| *total += all);
        }
    }
    totals
}

/// The least squares solution without negative parts, by coordinate descent.
fn solve(matrix: &[Vec<f64>], wanted: &[f64]) -> Vec<f64> {
    let mut parts = vec![0.0; wanted.len()];
    for at in (0..wanted.len()).cycle().take(200 * wanted.len()).filter(|&at| matrix[at][at] > 1e-12) {
        let lack = wanted[at] - matrix[at].iter().zip(&parts).map(|(own, part)| own * part).sum::<f64>();
        parts[at] = (parts[at] + lack / matrix[at][at]).max(0.0);
    }
    parts
}

/// The persistence under which series' errors go together over all steps as they did, given how they did from one step to the
/// next. With it come the lasting part of a score, and the mean of its correlations between different steps.
fn persistence(by_origin: &[Vec<Run>]) -> [f64; 3] {
    let runs = || by_origin.iter().flatten();
    let neighbours = |which: usize| {
        runs().flat_map(|run| run.weighted[which].windows(2)).map(|pair| pair[0] * pair[1]).sum::<f64>()
    };
    let any = |which: usize| runs().map(|run| products(&run.weighted[which])[1]).sum::<f64>();
    let faded = |persistence: f64| {
        let of_run = |run: &Run| {
            run.weighted[1]
                .iter()
                .fold((0.0, 0.0), |(sum, earlier), own| {
                    (sum + 2.0 * own * earlier, persistence * (earlier + own))
                })
                .0
        };
        runs().map(of_run).sum::<f64>() / any(1)
    };
    // Over the errors' own variance, so that intervals which were too wide or too narrow do not pass for correlation.
    let size = |which: usize| runs().map(|run| products(&run.weighted[which])[0]).sum::<f64>();
    let excess = (size(0) / size(1)).clamp(1.0, 1.2);
    let (next, all) = (neighbours(0) / neighbours(1) / excess, any(0) / any(1) / excess);
    if !(next > 0.0 && all > 0.0) {
        return [1.0, 0.0, 1.0];
    }
    let (mut low, mut high) = (0.0, 1.0f64);
    for _ in 0..16 {
        let middle = high.midpoint(low);
        *if (next / middle).min(1.0) * faded(middle) < all { &mut low } else { &mut high } = middle;
    }
    [high, (all / faded(high)).min(1.0), faded(high)]
}

impl Dependence {
    /// From `outcomes` by origin, series and step, whose series have these `groups`.
    pub fn learn(
        outcomes: &[Outcome],
        groups: &[Vec<u64>],
        calibrations: &Calibrations,
        horizon: usize,
    ) -> Self {
        let by_origin = outcomes.par_chunk_by(|one, other| one.origin == other.origin);
        let mut by_origin: Vec<Vec<Run>> =
            by_origin.map(|own| runs(own, groups, calibrations, horizon)).collect();
        let largest = by_origin.iter().flatten().map(Run::size).fold(0.0, f64::max);
        by_origin.iter_mut().flatten().for_each(|run| run.weigh(largest));

        let count = |at: usize| BTreeSet::from_iter(groups.iter().map(|own| own[at])).len();
        let mut traits = Vec::from_iter((0..groups.first().map_or(0, Vec::len)).map(|at| (count(at), at)));
        traits.retain(|(count, _)| (2..groups.len()).contains(count));
        traits.sort_unstable();
        let ways = Vec::from_iter(
            [Sharing::All]
                .into_iter()
                .chain(traits.iter().take(MOST_TRAITS).map(|&(_, at)| Sharing::Trait(at))),
        );
        let found: Vec<Vec<_>> = ways
            .par_iter()
            .map(|&one| ways.iter().map(|&other| shared_products(&by_origin, [one, other])).collect())
            .collect();
        let [mut same_step, other_steps] = [0, 1].map(|steps| {
            let matrix =
                Vec::from_iter(found.iter().map(|row| Vec::from_iter(row.iter().map(|own| own[1][steps]))));
            solve(&matrix, &Vec::from_iter((0..ways.len()).map(|at| found[at][at][0][steps])))
        });
        let [mut persistence, mut lasting, faded] = persistence(&by_origin);
        if groups.len() < 2 {
            same_step[0] = ASSUMED[0];
        }
        if outcomes.iter().all(|own| own.step == 1) {
            [lasting, persistence] = [ASSUMED[1], ASSUMED[2]];
        }
        let shrinkage = (MOST_SHARED / same_step.iter().sum::<f64>()).min(1.0);
        let level = |at: usize| {
            let (all, lasting) = (same_step[at] * shrinkage, other_steps[at] / faded);
            Level { sharing: ways[at], passing: all - lasting.min(all), lasting: lasting.min(all) }
        };
        let mut levels =
            Vec::from_iter((0..ways.len()).map(level).filter(|level| level.passing + level.lasting > 0.0));
        let left = 1.0 - levels.iter().map(|level| level.passing + level.lasting).sum::<f64>();
        let lasting = (lasting - levels.iter().map(|level| level.lasting).sum::<f64>()).clamp(0.0, left);
        levels.push(Level { sharing: Sharing::Nothing, passing: left - lasting, lasting });
        let mut dependence = Self { levels, persistence, calibrations: Default::default() };
        dependence.calibrate(&by_origin, &ways, horizon);
        dependence
    }

    /// By the sums of each group at each of the `ways`, and of each series over its steps.
    fn calibrate(&mut self, by_origin: &[Vec<Run>], ways: &[Sharing], horizon: usize) {
        let are_all_still = by_origin.iter().flatten().all(|run| run.is_still);
        let positions = |way: Sharing, is_cumulative: bool| {
            // A sum of still series is exactly right, and would narrow the intervals of the others.
            let groups = Vec::from_iter(
                by_origin
                    .iter()
                    .flat_map(|runs| grouped(runs, |run| way.group(run.series as u64, run.groups)))
                    .filter(|group| are_all_still || group.iter().any(|run| !run.is_still)),
            );
            let of_group = |group: &Vec<&Run>| {
                let (sums, mut value) =
                    (self.sums(&Vec::from_iter(group.iter().map(|run| run.member())), is_cumulative), 0.0);
                let mut positions = Vec::new();
                for (step, sum) in sums.iter().enumerate() {
                    value = group.iter().map(|run| run.values[step]).sum::<f64>()
                        + if is_cumulative { value } else { 0.0 };
                    let has_outcome = group.iter().any(|run| run.terms[step].moments.sd > 0.0);
                    // Where counts are small, their steps would be learnt in place of their spread.
                    let is_smooth = !sum.support.is_whole || sum.sd > 1.5;
                    positions
                        .extend((has_outcome && is_smooth).then(|| sum.position(value).clamp(-50.0, 50.0)));
                }
                positions
            };
            let summed = groups.par_iter().filter(|group| group.len() > 1 || way == Sharing::Nothing);
            summed.flat_map_iter(of_group).filter(|position| !position.is_nan()).collect::<Vec<f64>>()
        };
        // Each way counts alike, and a backtest's own lean tells only of the width.
        let learn = |ways: &[Sharing], is_cumulative: bool| {
            let mut each = Vec::from_iter(
                ways.iter().map(|&way| positions(way, is_cumulative)).filter(|own| !own.is_empty()),
            );
            let count = each.iter().map(Vec::len).max().unwrap_or(0).min(5000);
            let cases = each.iter().map(Vec::len).sum::<usize>() as f64
                / if is_cumulative { 2.0 * horizon as f64 } else { 4.0 };
            each.iter_mut().for_each(|own| own.sort_unstable_by(f64::total_cmp));
            let even =
                each.iter().flat_map(|own| (0..count).map(|at| own[(2 * at + 1) * own.len() / (2 * count)]));
            let positions = match ways {
                [Sharing::Nothing] => even.collect(),
                _ => even.flat_map(|position| [position, -position]).collect(),
            };
            Calibration::learn(positions, cases, &Calibration::default())
        };
        self.calibrations = [learn(ways, false), learn(&[Sharing::Nothing], true), learn(ways, true)];
    }

    /// Each period of the total of one origin's `outcomes`: what came, the mean, and the 80% interval.
    pub fn trace(
        &self,
        outcomes: &[Outcome],
        groups: &[Vec<u64>],
        calibrations: &Calibrations,
        horizon: usize,
    ) -> Vec<(i64, [f64; 4])> {
        let runs = runs(outcomes, groups, calibrations, horizon);
        let sums = self.sums(&Vec::from_iter(runs.iter().map(Run::member)), false);
        let point = |step: usize| {
            let (sum, own) =
                (sums[step - 1], outcomes.iter().find(|own| own.step == step).filter(|_| runs.len() == 1));
            let [low, high] = [ANCHOR_SCORES[0], ANCHOR_SCORES[ANCHORS - 1]].map(|score| match own {
                Some(own) => own.law.quantile(calibrations.of(&own.law, step), score),
                None => sum.quantile(self.calibration(runs.len(), false), score),
            });
            (
                outcomes[0].origin + step as i64,
                [runs.iter().map(|run| run.values[step - 1]).sum(), sum.mean, low, high],
            )
        };
        BTreeSet::from_iter(outcomes.iter().map(|own| own.step)).into_iter().map(point).collect()
    }
}
