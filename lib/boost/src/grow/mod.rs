//! Grows one tree, best split first or level by level.
//!
//! Only the smaller side of a split is summed from its rows; the other is its parent less that. To save round trips,
//! ranks on a network divide several leaves ahead of their turn. The splits are still taken best first, so a leaf
//! may end as two *groups* of rows.

mod cut;
mod division;
mod gradients;
mod histogram;
mod moments;
pub mod monotone;
mod partition;
mod parts;
mod random_split;
mod resident;
mod split;
mod symmetric;
mod work;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;

use muster_collective::{Collective, Reduction, Solo};
use muster_cpu::{Simd, dispatch};
use rayon::prelude::*;

pub use gradients::{Packing, Sizes, counts};
pub use histogram::{Layout, Slot};
pub use moments::{Spread, Squares};
pub use parts::Parts;
pub use resident::{Chances, Ranking, Resident, Searched, Shortlist};
pub use split::Search;
pub use work::{OnHost, RowWork};

use crate::bins::BinnedTable;
use crate::exact::{self, PASS_ROWS};
use crate::model::{Split, Tree};
use crate::random::Stream;
use crate::{FitSettings, TreeShape};
use division::Division;
use gradients::{Sums, with_lanes};
use monotone::Bounds;
use split::Candidate;

/// What a tree is grown from.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// That of the rows' cells.
    pub packing: Packing,
    /// The features that it sees.
    pub layout: &'a Layout,
    /// Its random choices.
    pub stream: Stream,
    /// About the root mean square of the gradients, or 0 if that is unknown.
    pub gradient: f64,
    pub collective: &'a dyn Collective,
}

pub struct OpenLeaf {
    sums: Sums,
    bounds: Bounds,
    /// Its random choices, which follow from its path and not from the order of the splits.
    stream: Stream,
    /// Its rows' number in the partition.
    group: usize,
    best: Option<Candidate>,
    /// The leaves that its best split makes, once its rows have been divided. The first keeps its group.
    sides: Option<Box<[OpenLeaf; 2]>>,
}

/// Makes the best split of the leaf `at`, whose rows have been divided.
fn take_sides(leaves: &mut Vec<OpenLeaf>, at: usize) -> Split {
    let (best, sides) = leaves[at].best.take().zip(leaves[at].sides.take()).expect("it was divided");
    let [passing, failing] = *sides;
    leaves[at] = passing;
    leaves.push(failing);
    Split { leaf: at, rule: best.rule }
}

/// What stays the same while one tree grows.
struct Round<'a> {
    sample: Sample<'a>,
    search: Search<'a>,
    division: Division<'a>,
}

pub struct Grower<'a> {
    table: &'a BinnedTable,
    settings: &'a FitSettings,
    simd: Simd,
    pub rows: Box<dyn RowWork + 'a>,
    /// For each group of the tree that is growing, or that grew last. One is empty once nothing needs it.
    histograms: Vec<Vec<i64>>,
    keeps_histograms: bool,
    /// Whether they are on a device, which leaves those here empty.
    is_resident: bool,
    /// The last tree's leaf for each group.
    leaves: Vec<u16>,
    /// The next tree's root histogram, if it could be worked out from the last tree's leaves.
    next_root: Option<Vec<i64>>,
    spare_histograms: Vec<Vec<i64>>,
}

impl<'a> Grower<'a> {
    pub fn new(
        rows: Box<dyn RowWork + 'a>,
        table: &'a BinnedTable,
        settings: &'a FitSettings,
        simd: Simd,
    ) -> Self {
        Self {
            table,
            settings,
            simd,
            rows,
            histograms: Vec::new(),
            keeps_histograms: false,
            is_resident: false,
            leaves: Vec::new(),
            next_root: None,
            spare_histograms: Vec::new(),
        }
    }

    /// Grows a tree. `will_shift` says that [`Grower::shift`] may follow, for a next tree on the same sample.
    pub fn grow(&mut self, sample: Sample, will_shift: bool) -> Tree {
        // A root from the leaves costs a pass over their bins, where one from the rows costs a pass over those.
        let cells =
            self.table.total_rows / sample.collective.size() as u64 * sample.layout.slots.len() as u64;
        self.clear();
        self.keeps_histograms =
            will_shift && cells > (self.settings.max_leaves * sample.layout.bins()) as u64;
        // Histograms that the host sums over ranks are on the host anyway.
        let needs_no_sums = self.summing(sample.collective).size() == 1;
        let settings = self.settings;
        self.is_resident = needs_no_sums
            && self.rows.as_resident().is_some_and(|device| {
                device.make_room(sample.layout, settings.max_leaves, &settings.monotone)
            });
        with_lanes!(sample.packing, |LANES| self.grow_in_lanes::<LANES>(sample))
    }

    fn grow_in_lanes<const LANES: usize>(&mut self, sample: Sample) -> Tree {
        let packing = sample.packing;
        let round = Round {
            sample,
            search: Search::new(&self.table.edges, self.settings, packing, self.simd),
            division: Division::new(sample.layout, LANES, self.summing(sample.collective)),
        };
        let mut leaves = vec![self.root::<LANES>(&round)];
        let splits = match self.settings.shape {
            TreeShape::Symmetric => self.split_by_levels::<LANES>(&round, &mut leaves),
            TreeShape::BestFirst | TreeShape::Random => self.split_best_first::<LANES>(&round, &mut leaves),
        };
        self.leaves.resize(self.histograms.len(), 0);
        for (at, leaf) in leaves.iter().enumerate() {
            let groups = leaf.sides.iter().map(|sides| sides[1].group).chain([leaf.group]);
            groups.for_each(|group| self.leaves[group] = at as u16);
        }
        self.rows.label(&self.leaves);
        self.tree_of(splits, leaves.iter().map(|leaf| leaf.sums).collect(), packing, sample.collective)
    }

    fn split_best_first<const LANES: usize>(
        &mut self,
        round: &Round,
        leaves: &mut Vec<OpenLeaf>,
    ) -> Vec<Split> {
        let mut splits = Vec::new();
        // Gains are positive, so their bits are in their order. Ties go to the oldest leaf.
        let place =
            |leaves: &[OpenLeaf], at: usize| Some((Reverse(leaves[at].best.as_ref()?.gain.to_bits()), at));
        let mut queue = BTreeSet::from_iter(place(leaves, 0));
        while let (room @ 1.., Some(&(_, leaf))) = (self.settings.max_leaves - leaves.len(), queue.first()) {
            if leaves[leaf].sides.is_none() {
                let best = queue.iter().take(round.division.batch(room)).map(|&(_, at)| at);
                let undivided = Vec::from_iter(best.filter(|&at| leaves[at].sides.is_none()));
                self.divide::<LANES>(round, leaves, &undivided, room == 1);
            }
            queue.pop_first();
            splits.push(take_sides(leaves, leaf));
            queue.extend([leaf, leaves.len() - 1].into_iter().filter_map(|at| place(leaves, at)));
        }
        splits
    }

    /// The tree whose leaves have these `sums`, once the rows are labelled.
    fn tree_of(
        &mut self,
        splits: Vec<Split>,
        sums: Vec<Sums>,
        packing: Packing,
        collective: &dyn Collective,
    ) -> Tree {
        let mut squares = self.rows.squares(sums.len());
        collective.sum_wide(squares.as_flattened_mut());
        let leaves = sums
            .iter()
            .zip(&squares)
            .map(|(&sums, &squares)| moments::leaf(sums, squares, &packing, self.settings));
        Tree {
            leaves: leaves.collect(),
            growth: Some(moments::growth(&splits, sums, &squares, &packing, self.settings)),
            splits,
        }
    }

    /// What has to sum the rows' histograms.
    fn summing<'c>(&self, collective: &'c dyn Collective) -> &'c dyn Collective {
        if self.rows.sums_over_ranks() { &Solo } else { collective }
    }

    /// What growing the splits of the tree that was just replayed would have given.
    pub fn with_own_leaves(&mut self, tree: &Tree, packing: Packing, collective: &dyn Collective) -> Tree {
        let mut totals = self.rows.totals(tree.leaves.len(), &Layout::new(self.table, [0]));
        self.summing(collective).all_reduce(Reduction::Sum, &mut totals);
        let sums = with_lanes!(packing, |LANES| {
            totals.as_chunks::<LANES>().0.iter().map(|&total| packing.unpack(total)).collect()
        });
        self.tree_of(tree.splits.clone(), sums, packing, collective)
    }

    fn root<const LANES: usize>(&mut self, round: &Round) -> OpenLeaf {
        let known = self.next_root.take();
        let (histogram, last_bin) = if let Some(device) = self.resident() {
            (Vec::new(), device.root(known.is_some()).first_chunk::<LANES>().copied())
        } else {
            let histogram = known.unwrap_or_else(|| {
                let mut histogram = [self.sum_own_rows(round.sample, None, 0)];
                round.division.sum(&mut histogram);
                mem::take(&mut histogram[0])
            });
            let first = round.division.own.slots.first();
            let last_bin = first.map(|slot| histogram.as_chunks::<LANES>().0[slot.bins.end - 1]);
            (histogram, last_bin)
        };
        let sums = round.division.total(last_bin.map(|bin| round.sample.packing.unpack(bin)));
        self.histograms.push(histogram);
        let mut root = OpenLeaf {
            sums,
            bounds: Bounds::NONE,
            stream: round.sample.stream,
            group: 0,
            best: None,
            sides: None,
        };
        self.search::<LANES>(round, vec![&mut root]);
        root
    }

    /// Gives the `chosen` leaves their sides, and those their histograms and best splits unless the tree `is_full` then.
    fn divide<const LANES: usize>(
        &mut self,
        round: &Round,
        leaves: &mut [OpenLeaf],
        chosen: &[usize],
        is_full: bool,
    ) {
        let mut divided = Vec::new();
        // The histograms of the smaller sides, and for each the groups of its parent, of itself and of the larger side.
        let (mut summed, mut groups) = (Vec::new(), Vec::new());
        for leaf in chosen.iter().map(|&at| &leaves[at]) {
            let (split, sides) = self.sides_of(leaf, &round.search);
            let may_split_again =
                !is_full && sides.iter().any(|side| round.search.has_rows_to_split(side.sums));
            self.histograms.push(Vec::new());
            let smaller = usize::from(sides[0].sums.rows > sides[1].sums.rows);
            if !may_split_again && !self.keeps_histograms {
                self.rows.split(&split);
                self.recycle(leaf.group);
            } else if let Some(device) = self.resident() {
                device.split_and_keep(&split, sides[smaller].group);
            } else {
                summed.push(self.sum_own_rows(round.sample, Some(&split), sides[smaller].group));
                groups.push([leaf.group, sides[smaller].group, sides[1 - smaller].group]);
            }
            divided.push((sides, may_split_again));
        }
        if !summed.is_empty() {
            round.division.sum(&mut summed);
        }
        for (summed, [parent, smaller, larger]) in summed.into_iter().zip(groups) {
            let mut rest = mem::take(&mut self.histograms[parent]);
            rest.par_chunks_mut(PASS_ROWS).zip(summed.par_chunks(PASS_ROWS)).for_each(|(rest, summed)| {
                dispatch!(self.simd, |_| rest
                    .iter_mut()
                    .zip(summed)
                    .for_each(|(rest, summed)| *rest -= summed));
            });
            (self.histograms[smaller], self.histograms[larger]) = (summed, rest);
        }
        let open = divided.iter_mut().filter(|(_, may_split_again)| *may_split_again);
        self.search::<LANES>(round, open.flat_map(|(sides, _)| sides).collect());
        chosen.iter().zip(divided).for_each(|(&at, (sides, _))| leaves[at].sides = Some(sides.into()));
    }

    /// The best split of a leaf's group, and the leaves that it makes.
    fn sides_of(&self, leaf: &OpenLeaf, search: &Search) -> (Split, [OpenLeaf; 2]) {
        let Candidate { rule, passing, .. } = leaf.best.clone().expect("a queued leaf has a split");
        let (failing, bounds) = (leaf.sums - passing, leaf.bounds);
        let middle = search.value(passing, bounds).midpoint(search.value(failing, bounds));
        let [below, above] = bounds.divide(monotone::direction(&rule, &self.settings.monotone), middle);
        let side = |side, sums, bounds, group| OpenLeaf {
            sums,
            bounds,
            stream: leaf.stream.fork(u64::MAX - side),
            group,
            best: None,
            sides: None,
        };
        let sides = [side(0, passing, below, leaf.group), side(1, failing, above, self.histograms.len())];
        (Split { leaf: leaf.group, rule }, sides)
    }

    fn search<const LANES: usize>(
        &mut self,
        Round { search, division, .. }: &Round,
        leaves: Vec<&mut OpenLeaf>,
    ) {
        // A level of a symmetric tree is searched as a whole.
        if leaves.is_empty() || self.settings.shape == TreeShape::Symmetric {
            return;
        }
        let ranking = match self.settings.shape {
            TreeShape::Random => Ranking::Random { share: search.random_share(self.settings.max_leaves) },
            _ => Ranking::Best,
        };
        let shortlists = self.shortlists(search, ranking, leaves.iter().map(|leaf| &**leaf));
        let own = leaves.iter().enumerate().map(|(at, leaf)| {
            let (layout, histogram) = match &shortlists {
                Some(lists) => (&lists[at].layout, &lists[at].histogram),
                None => (&division.own, &self.histograms[leaf.group]),
            };
            let (histogram, _) = histogram.as_chunks::<LANES>();
            match ranking {
                Ranking::Random { share } => search.best_of_random(layout, histogram, leaf, share),
                _ => search.best(layout, histogram, leaf.sums, leaf.bounds),
            }
        });
        let found = division.best(own.collect());
        for (leaf, best) in leaves.into_iter().zip(found) {
            if best.is_none() && !self.keeps_histograms {
                self.recycle(leaf.group);
            }
            leaf.best = best;
        }
    }

    /// This rank's histogram of `group`, once `split` is made.
    fn sum_own_rows(&mut self, sample: Sample, split: Option<&Split>, group: usize) -> Vec<i64> {
        let mut histogram = self.spare_histograms.pop().unwrap_or_default();
        self.rows.split_and_sum(split, group, sample.layout, &mut histogram);
        histogram
    }

    fn recycle(&mut self, group: usize) {
        let histogram = mem::take(&mut self.histograms[group]);
        if !histogram.is_empty() {
            self.spare_histograms.push(histogram);
        }
    }

    fn clear(&mut self) {
        (0..self.histograms.len()).for_each(|group| self.recycle(group));
        self.histograms.clear();
        self.keeps_histograms = false;
        self.rows.reset();
    }

    /// Goes on after `trees` that it has not grown.
    pub fn skip(&mut self, trees: &[Tree]) {
        self.next_root = None;
        self.rows.add_trees(trees);
    }

    /// Divides the rows as an earlier run's tree did, in place of growing it.
    pub fn replay(&mut self, tree: &Tree) {
        self.clear();
        tree.splits.iter().for_each(|split| self.rows.split(split));
        self.leaves = (0..tree.leaves.len()).map(|leaf| leaf as u16).collect();
        self.rows.label(&self.leaves);
    }

    /// Adds the last tree's steps to the rows' predictions.
    pub fn step(&mut self, tree: &Tree) {
        self.rows.step(&Vec::from_iter(tree.leaves.iter().map(|leaf| leaf.step)));
    }

    /// Adds the last tree's steps to the gradients, which is all that they do under a hessian of 1.
    ///
    /// A bin of the root then gains each leaf's step times that leaf's count in the bin. So the next tree's
    /// largest histogram follows exactly from the last tree's, without a look at any row.
    pub fn shift(&mut self, tree: &Tree, packing: Packing) {
        let shifts: Vec<i64> = (tree.leaves.iter())
            .map(|leaf| packing.gradient_lane(exact::round(leaf.step * packing.gradient_scale)))
            .collect();
        self.rows.shift(&shifts);
        self.next_root = with_lanes!(packing, |LANES| self.shifted_root::<LANES>(&packing, &shifts));
    }

    fn shifted_root<const LANES: usize>(&mut self, packing: &Packing, shifts: &[i64]) -> Option<Vec<i64>> {
        let length = self.keeps_histograms.then(|| self.histograms[0].len())?;
        if let Some(device) = self.resident() {
            device.shift_root();
            return Some(Vec::new());
        }
        let mut root = self.spare_histograms.pop().unwrap_or_default();
        root.clear();
        root.resize(length, 0);
        let (histograms, leaves, simd) = (&self.histograms, &self.leaves, self.simd);
        root.as_chunks_mut::<LANES>().0.par_chunks_mut(PASS_ROWS / 4).enumerate().for_each(
            |(chunk, root)| {
                for (histogram, &leaf) in histograms.iter().zip(leaves) {
                    let bins = &histogram.as_chunks::<LANES>().0[chunk * PASS_ROWS / 4..];
                    let shift = shifts[usize::from(leaf)];
                    dispatch!(simd, |_| {
                        for (sum, &bin) in root.iter_mut().zip(bins) {
                            *sum = std::array::from_fn(|lane| sum[lane] + bin[lane]);
                            sum[0] += shift * packing.unpack(bin).rows;
                        }
                    });
                }
            },
        );
        Some(root)
    }
}
