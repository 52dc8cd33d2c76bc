//! Grows a tree whose leaves all take one rule at each level, so that a rule must help many rows to be chosen.
//!
//! Two kinds of chance keep such trees apart: each tree tries thresholds on a grid of its own, and each feature's gain
//! has noise of the size that chance alone would give it. A leaf that the rule would leave too few rows stays whole.

use muster_cpu::dispatch;
use rayon::prelude::*;

use super::cut::Cut;
use super::gradients::Sums;
use super::histogram::Slot;
use super::monotone::Bounds;
use super::split::{Candidate, Search, TASK_FEATURES};
use super::{Chances, Grower, OpenLeaf, Ranking, Round, take_sides};
use crate::bins::MISSING_BIN;
use crate::model::Split;

/// A tree tries at most one of these counts of thresholds for each feature.
const GRIDS: [usize; 3] = [usize::MAX, 16, 6];
/// The standard deviation of the noise on the root of a gain, in that of the gradients.
const NOISE: f64 = 0.6;

/// A leaf with rows enough to split.
struct Member<'a, const LANES: usize> {
    position: usize,
    histogram: &'a [[i64; LANES]],
    sums: Sums,
    bounds: Bounds,
}

/// What the search of one level goes by.
struct Level<'a, const LANES: usize> {
    search: Search<'a>,
    members: Vec<Member<'a, LANES>>,
    chances: Chances,
}

impl Grower<'_> {
    pub(super) fn split_by_levels<const LANES: usize>(
        &mut self,
        round: &Round,
        leaves: &mut Vec<OpenLeaf>,
    ) -> Vec<Split> {
        let Round { sample, search, division } = round;
        let (root, depth, mut splits) = (leaves[0].sums, self.settings.max_leaves.ilog2(), Vec::new());
        let gradient = sample.gradient * sample.packing.gradient_scale;
        let noise = NOISE * gradient * (root.rows as f64 / root.hessian.max(1) as f64).sqrt();
        for number in 1..=depth {
            let open = leaves.iter().enumerate().filter(|(_, leaf)| search.has_rows_to_split(leaf.sums));
            let chances = Chances {
                most_thresholds: GRIDS[(sample.stream.bits(0) % GRIDS.len() as u64) as usize],
                offsets: sample.stream.fork(1),
                noises: sample.stream.fork(2).fork(number.into()),
                noise,
            };
            let shortlists =
                self.shortlists(search, Ranking::Level(chances), open.clone().map(|(_, leaf)| leaf));
            let members = open.enumerate().map(|(at, (position, &OpenLeaf { sums, bounds, group, .. }))| {
                let histogram =
                    shortlists.as_ref().map_or(&self.histograms[group], |lists| &lists[at].histogram);
                Member::<LANES> { position, histogram: histogram.as_chunks().0, sums, bounds }
            });
            let level = Level { search: *search, members: members.collect(), chances };
            let layout = shortlists.iter().flatten().next().map_or(&division.own, |list| &list.layout);
            let own = match search.monotone.is_empty() {
                true => level.best::<false>(&layout.slots),
                false => level.best::<true>(&layout.slots),
            };
            let mut chosen = Vec::new();
            for (member, best) in level.members.iter().zip(division.best(own)) {
                leaves[member.position].best = best.filter(|best| best.gain > 0.0);
                chosen.extend(leaves[member.position].best.as_ref().map(|_| member.position));
            }
            if chosen.is_empty() {
                break;
            }
            for batch in chosen.chunks(division.batch(2 * chosen.len())) {
                self.divide::<LANES>(round, leaves, batch, number == depth);
            }
            splits.extend(chosen.into_iter().map(|at| take_sides(leaves, at)));
        }
        splits
    }
}

impl<const LANES: usize> Level<'_, LANES> {
    /// The best rule among `slots`, as a split of each member. Its gain is 1 where it is to be made, and else 0.
    fn best<const BOUNDED: bool>(&self, slots: &[Slot]) -> Vec<Option<Candidate>> {
        let better = |one: (f64, Cut), other: (f64, Cut)| if other.0 > one.0 { other } else { one };
        let of_slots = |slots: &[Slot]| {
            let (mut gains, mut best) = (Vec::new(), None);
            dispatch!(self.search.simd, |_| for slot in slots {
                best = best.into_iter().chain(self.best_of::<BOUNDED>(slot, &mut gains)).reduce(better);
            });
            best
        };
        let Some((score, mut cut)) = slots.par_chunks(TASK_FEATURES).filter_map(of_slots).reduce_with(better)
        else {
            return vec![None; self.members.len()];
        };
        let slot = &slots[slots.partition_point(|slot| slot.feature < cut.feature)];
        let passing =
            |member: &Member<LANES>, cut| self.search.passing(cut, &member.histogram[slot.bins.clone()]);
        if !self.has_missing(slot) {
            // With no missing value to learn from, one goes where most rows go.
            let lead = self.members.iter().map(|member| 2 * passing(member, cut).rows - member.sums.rows);
            cut.leaves_out_missing = lead.sum::<i64>() < 0;
        }
        let split = |member: &Member<LANES>| {
            let (search, passing) = (Search { bounds: member.bounds, ..self.search }, passing(member, cut));
            let own =
                search.score::<LANES, BOUNDED>(passing, member.sums, search.direction(cut.feature, cut.bin));
            let gains_enough =
                search.min_gain == 0.0 || own - search.unsplit::<BOUNDED>(member.sums) > search.min_gain;
            Some(Candidate {
                score,
                gain: f64::from(own > 0.0 && gains_enough),
                rule: search.rule(cut),
                passing,
            })
        };
        self.members.iter().map(split).collect()
    }

    fn has_missing(&self, slot: &Slot) -> bool {
        let missing = |member: &Member<LANES>| member.histogram[slot.bins.start + MISSING_BIN];
        self.members.iter().any(|member| self.search.packing.unpack(missing(member)).rows > 0)
    }

    /// A feature's best cut, and what that is ranked by. `gains` is scratch space.
    #[inline(always)]
    fn best_of<const BOUNDED: bool>(&self, slot: &Slot, gains: &mut Vec<f64>) -> Option<(f64, Cut)> {
        let (feature, mut best) = (slot.feature, (0.0, None));
        let is_categorical = self.search.edges[feature].is_categorical;
        for leaves_out_missing in [false, true] {
            if leaves_out_missing && (is_categorical || !self.has_missing(slot)) {
                break;
            }
            gains.clear();
            gains.resize(slot.bins.len(), 0.0);
            for member in &self.members {
                self.add_gains::<BOUNDED>(member, slot, leaves_out_missing, gains);
            }
            for (bin, &gain) in gains.iter().enumerate() {
                if gain > best.0 {
                    best = (gain, Some(Cut { feature, bin, leaves_out_missing }));
                }
            }
        }
        let draws = self.chances.noises.fork(feature as u64);
        let about_normal = 2.0 * (draws.uniform(0) + draws.uniform(1) + draws.uniform(2) - 1.5);
        Some((best.0.sqrt() + self.chances.noise * about_normal, best.1?))
    }

    /// Adds what one member gains from each bin's cut that this tree tries.
    #[inline(always)]
    fn add_gains<const BOUNDED: bool>(
        &self,
        member: &Member<LANES>,
        slot: &Slot,
        leaves_out_missing: bool,
        gains: &mut [f64],
    ) {
        let (search, total, feature) =
            (Search { bounds: member.bounds, ..self.search }, member.sums, slot.feature);
        let (bins, unsplit) = (&member.histogram[slot.bins.clone()], search.unsplit::<BOUNDED>(total));
        let gain = |passing: Sums, bin: usize| {
            let score = search.score::<LANES, BOUNDED>(passing, total, search.direction(feature, bin));
            if score > 0.0 { score - unsplit } else { 0.0 }
        };
        if search.edges[feature].is_categorical {
            gains[MISSING_BIN] += gain(search.packing.unpack(bins[MISSING_BIN]), MISSING_BIN);
            for ((sum, &cell), &before) in gains[1..].iter_mut().zip(&bins[1..]).zip(bins) {
                *sum += gain(search.packing.unpack(cell) - search.packing.unpack(before), MISSING_BIN);
            }
            return;
        }
        let left_out =
            if leaves_out_missing { search.packing.unpack(bins[MISSING_BIN]) } else { Sums::default() };
        let step = (bins.len() - 1).div_ceil(self.chances.most_thresholds);
        if step == 1 {
            let allowed = search.allowed_bins(bins, left_out.rows, total.rows);
            let allowed = allowed.start..allowed.end.max(allowed.start);
            for ((sum, &cell), bin) in
                gains[allowed.clone()].iter_mut().zip(&bins[allowed.clone()]).zip(allowed)
            {
                *sum += gain(search.packing.unpack(cell) - left_out, bin);
            }
        } else {
            let first = 1 + (self.chances.offsets.bits(feature as u64) % step as u64) as usize;
            for bin in [MISSING_BIN].into_iter().chain((first..bins.len() - 1).step_by(step)) {
                gains[bin] += gain(search.packing.unpack(bins[bin]) - left_out, bin);
            }
        }
    }
}
