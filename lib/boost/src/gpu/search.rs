//! The groups' histograms on the device, and the search among them.

use muster_gpu::{Buffer, Gpu, launch};

use super::GpuRows;
use crate::BinnedTable;
use crate::grow::{Chances, Layout, Ranking, Resident, Search, Searched, Shortlist, Slot};
use crate::model::Split;
use crate::random::Stream;

/// The integers that a tree's histograms may take: 1 GiB. The host searches larger ones.
const MOST_KEPT: usize = 1 << 27;

/// The kernels' structs of these names.
type Question = [u64; 13];
type Feature = [u32; 6];
type Leaf = [u64; 4];

/// The histograms of one layout.
pub struct Kept {
    layout: Layout,
    features: Buffer<Feature>,
    /// The categorical features, with their bins in a shortlist.
    listed: Vec<Slot>,
    /// The bins of a shortlist.
    width: usize,
    histograms: Buffer<i64>,
    /// A question, and then its leaves.
    asked: Buffer<u64>,
    ranks: Buffer<u64>,
    lists: Buffer<i64>,
}

impl Kept {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            layout: Layout { slots: Vec::new() },
            features: gpu.zeroed(0),
            listed: Vec::new(),
            width: 0,
            histograms: gpu.zeroed(0),
            asked: gpu.zeroed(0),
            ranks: gpu.zeroed(0),
            lists: gpu.zeroed(0),
        }
    }

    fn lay_out(&mut self, gpu: &Gpu, table: &BinnedTable, layout: &Layout, monotone: &[i8]) {
        let is_categorical = |slot: &Slot| table.edges[slot.feature].is_categorical;
        let numeric = layout.slots.iter().filter(|slot| !is_categorical(slot));
        self.width = 1 + numeric.map(|slot| slot.bins.len()).max().unwrap_or(0);
        self.listed.clear();
        let mut features = Vec::new();
        for slot @ Slot { feature, bins } in &layout.slots {
            let listed_at = if is_categorical(slot) { self.width } else { 0 };
            if is_categorical(slot) {
                self.width += bins.len();
                self.listed.push(Slot { feature: *feature, bins: listed_at..self.width });
            }
            let direction = i64::from(monotone.get(*feature).copied().unwrap_or(0)) as usize;
            features.push(
                [*feature, bins.start, bins.len(), listed_at, direction, direction >> 32]
                    .map(|word| word as u32),
            );
        }
        gpu.write(gpu.room(&mut self.features, features.len()), &features);
        self.layout.slots.clone_from(&layout.slots);
    }

    fn shortlist(&self, histogram: &[i64]) -> Shortlist {
        let mut slots = self.listed.clone();
        let best = (histogram[0] as usize).checked_sub(1).map(|place| &self.layout.slots[place]);
        slots.extend(best.map(|slot| Slot { feature: slot.feature, bins: 1..1 + slot.bins.len() }));
        slots.sort_by_key(|slot| slot.feature);
        Shortlist { layout: Layout { slots }, histogram: histogram.to_vec() }
    }
}

fn question(search: &Search, ranking: Ranking, length: usize) -> Question {
    let (kind, chance, level) = match ranking {
        Ranking::Best => (0, 0, [0; 4]),
        Ranking::Random { share } => (1, Stream::threshold(share), [0; 4]),
        Ranking::Level(Chances { most_thresholds, offsets, noises, noise }) => {
            (2, 0, [most_thresholds as u64, offsets.key(), noises.key(), noise.to_bits()])
        }
    };
    let packing = search.packing;
    let cells = [
        length as u64,
        packing.lanes as u64,
        packing.count_bits.into(),
        packing.hessian_scale.is_some().into(),
    ];
    let limits =
        [(!search.monotone.is_empty()).into(), search.min_rows as u64, search.lambda.to_bits(), chance];
    [&[kind][..], &cells, &limits, &level].concat().try_into().expect("those are its fields")
}

impl GpuRows<'_> {
    /// The integers of one histogram.
    fn length(&self) -> usize {
        self.kept.layout.bins() * self.packing.lanes
    }

    fn sum_and_keep(&mut self, [parent, smaller, larger]: [usize; 3]) {
        let length = self.length();
        self.sum(smaller);
        let Kept { layout, features, histograms, .. } = &mut self.kept;
        let features = &features[..layout.slots.len()];
        assert!(
            (parent.max(smaller).max(larger) + 1) * length <= histograms.len(),
            "there is room for each leaf"
        );
        // SAFETY: a block takes one feature, whose bins lie within `length`, and the three histograms have room.
        unsafe {
            launch! { self.kernels, keep_histogram[features.len()](
                self.packing.lanes, parent, smaller, larger, *features, self.summed[..length], **histograms
            ) }
        };
    }
}

impl Resident for GpuRows<'_> {
    fn make_room(&mut self, layout: &Layout, leaves: usize, monotone: &[i8]) -> bool {
        let needed = leaves * layout.bins() * self.packing.lanes;
        if needed > MOST_KEPT {
            return false;
        }
        if !layout.slots.iter().map(|slot| slot.feature).eq(self
            .kept
            .layout
            .slots
            .iter()
            .map(|slot| slot.feature))
        {
            self.kept.lay_out(self.gpu, self.table, layout, monotone);
        }
        self.gpu.room(&mut self.kept.histograms, needed);
        self.windows.fit(self.gpu, layout, self.packing.lanes);
        true
    }

    fn root(&mut self, is_known: bool) -> Vec<i64> {
        if !is_known {
            self.sum_and_keep([0; 3]);
        }
        let (lanes, end) = (self.packing.lanes, self.kept.layout.slots[0].bins.end);
        self.fetch(&self.kept.histograms[(end - 1) * lanes..end * lanes])
    }

    fn split_and_keep(&mut self, split: &Split, smaller: usize) {
        let sides = split.leaf + self.nodes.len();
        self.divide(split);
        self.sum_and_keep([split.leaf, smaller, sides - smaller]);
    }

    fn shortlists(&mut self, search: &Search, ranking: Ranking, leaves: &[Searched]) -> Vec<Shortlist> {
        if leaves.is_empty() {
            return Vec::new();
        }
        let (gpu, length, lanes) = (self.gpu, self.length(), self.packing.lanes);
        let Kept { layout, features, width, histograms, asked, ranks, lists, .. } = &mut self.kept;
        let mut words = question(search, ranking, length).to_vec();
        let head = words.len();
        for Searched { group, bounds, stream } in leaves {
            assert!((group + 1) * length <= histograms.len(), "each leaf has a histogram");
            let [low, high] = bounds.ends().map(f64::to_bits);
            words.extend([*group as u64, low, high, stream.key()]);
        }
        let asked = gpu.room(asked, words.len());
        gpu.write(asked, &words);
        let (question, searched) = (asked[..head].cast::<Question>(), asked[head..].cast::<Leaf>());
        let features = &features[..layout.slots.len()];
        let rows = if matches!(ranking, Ranking::Level(_)) { 1 } else { leaves.len() };
        let (ranks, count) = (gpu.room(ranks, rows * features.len()), leaves.len() * *width * lanes);
        let lists = gpu.room(lists, count);
        // SAFETY: each leaf has a histogram with every feature's bins, a row of ranks unless all share one, and a list
        // with room for the widest numeric feature and all categorical ones.
        unsafe {
            launch!(self.kernels, rank_features[features.len(), rows](*question, *searched, *features, **histograms, *ranks));
            launch! { self.kernels, list_features[leaves.len()](
                *width, *question, *searched, *features, **histograms, *ranks, *lists
            ) };
        }
        let lists = self.fetch(&self.kept.lists[..count]);
        lists.chunks(self.kept.width * lanes).map(|list| self.kept.shortlist(list)).collect()
    }

    fn shift_root(&mut self) {
        let (length, groups) = (self.length(), &self.groups[..self.nodes.len()]);
        assert!(groups.len() * length <= self.kept.histograms.len(), "each group has a histogram");
        // SAFETY: each group has a histogram, and `small` still has the shift of each leaf.
        unsafe {
            launch! { self.kernels, shift_root[self.gpu.blocks_for(self.kept.layout.bins())](
                length, self.packing.lanes, self.packing.count_bits as usize, *groups, *self.small, *self.kept.histograms
            ) }
        };
    }
}
