//! A rank's rows on a GPU. Only a few bins and numbers for each leaf come back, unless the host must sum the ranks' histograms.
//!
//! The kernels index by what the buffers hold, so launches rely on what [`GpuRows`] keeps true:
//! - a buffer "by row" has a value for each of the table's rows, or is empty where its kernel tests for that;
//! - `order` has two places for each row, and the `segments` of `nodes` are disjoint ranges of it that hold row numbers;
//! - `groups` is as long as `segments`, and it and `labels` hold leaves below `leaf_count`;
//! - `cells` has `packing.lanes` values for each row, and `codes` a code below its feature's bins for each cell.

mod search;
mod table;

use muster_collective::Collective;
use muster_gpu::{Buffer, Gpu, Module, Ring, Rounding, Slice, launch};

use crate::grow::{Layout, OnHost, Packing, Resident, RowWork, Sizes, Squares};
use crate::model::{Split, Test, Tree};
use crate::random::Stream;
use crate::{BinnedTable, Derivatives, Error, LossOnRows, Pointwise, Rows, Simd};
use search::Kept;
use table::{Codes, Windows};

/// A GPU that is ready to grow trees.
pub struct Accelerator {
    kernels: Module,
    ring: Option<Ring>,
}

impl Accelerator {
    /// With a `ring`, NCCL sums the ranks' histograms. Without, the collective does, on the host.
    pub fn new(gpu: &Gpu, ring: Option<Ring>) -> Result<Self, Error> {
        let source = concat!(include_str!("kernels.cu"), include_str!("search.cu"));
        Ok(Self { kernels: gpu.compile(source, Rounding::Separate)?, ring })
    }
}

pub struct GpuRows<'a> {
    gpu: &'a Gpu,
    kernels: &'a Module,
    ring: Option<&'a Ring>,
    table: &'a BinnedTable,
    loss: &'a dyn LossOnRows,
    codes: Codes,
    windows: Windows,
    /// For a built-in loss. Each is empty if it is not needed, as the hessians and the counts are.
    targets: Buffer<f64>,
    weights: Buffer<f64>,
    counts: Buffer<u16>,
    predictions: Buffer<f64>,
    gradients: Buffer<f64>,
    hessians: Buffer<f64>,
    bag: Buffer<u64>,
    packing: Packing,
    cells: Buffer<i64>,
    order: Buffer<u32>,
    /// For each node of the tree.
    segments: Buffer<[u32; 4]>,
    /// Of each group.
    nodes: Vec<usize>,
    among: Buffer<u64>,
    /// A histogram that is being summed. Between uses it is all zero.
    summed: Buffer<i64>,
    kept: Kept,
    /// The node and the leaf of each group, and the leaf of each row.
    groups: Buffer<[u32; 2]>,
    labels: Buffer<u16>,
    leaf_count: usize,
    /// For the few values that go to or come from one kernel.
    small: Buffer<u64>,
    copies: Copies,
}

/// What [`RowWork::on_host`] lends.
#[derive(Default)]
struct Copies {
    floats: [Vec<f64>; 3],
    bag: Vec<u64>,
    labels: Vec<u16>,
}

/// The integers in which a leaf's squares are summed.
const LIMBS: usize = 12;

impl<'a> GpuRows<'a> {
    pub fn new(
        Accelerator { kernels, ring }: &'a Accelerator,
        table: &'a BinnedTable,
        loss: &'a dyn LossOnRows,
        counts: Option<Vec<u16>>,
        most_leaves: usize,
    ) -> Self {
        let gpu = kernels.gpu();
        let rows = table.rows();
        let is_built_in = loss.built_in().is_some();
        let Rows { targets, weights, .. } = loss.rows();
        let lengths = [Some(targets.len()), weights.as_ref().map(Vec::len), counts.as_ref().map(Vec::len)];
        assert!(lengths.into_iter().flatten().all(|length| length == rows), "the loss is over these rows");
        Self {
            gpu,
            kernels,
            ring: ring.as_ref(),
            table,
            loss,
            codes: Codes::new(gpu, table),
            windows: Windows::new(gpu),
            targets: gpu.upload(if is_built_in { targets } else { &[] }),
            weights: gpu.upload(weights.as_deref().filter(|_| is_built_in).unwrap_or_default()),
            counts: gpu.upload(&counts.unwrap_or_default()),
            predictions: gpu.zeroed(rows),
            gradients: gpu.zeroed(rows),
            hessians: gpu.zeroed(if loss.has_unit_hessian() { 0 } else { rows }),
            bag: gpu.upload(&vec![u64::MAX; table.words()]),
            packing: Packing::default(),
            cells: gpu.zeroed(0),
            order: gpu.zeroed(2 * rows),
            segments: gpu.zeroed(2 * most_leaves),
            nodes: Vec::new(),
            among: gpu.zeroed(crate::settings::MAX_BINS / 64),
            summed: gpu.zeroed(3 * table.edges.iter().map(|edges| edges.bins()).sum::<usize>()),
            kept: Kept::new(gpu),
            groups: gpu.zeroed(2 * most_leaves),
            labels: gpu.zeroed(rows),
            leaf_count: 1,
            small: gpu.zeroed(LIMBS * 2 * most_leaves),
            copies: Copies::default(),
        }
    }

    fn blocks(&self) -> usize {
        self.gpu.blocks_for(self.table.rows())
    }

    /// The blocks that share each group's rows. Groups are uneven, so there are more than an even share.
    fn blocks_per_group(&self) -> usize {
        (4 * self.blocks()).div_ceil(self.nodes.len()).min(self.blocks())
    }

    fn survey(&mut self, of_hessians: bool) -> Sizes {
        let values = if of_hessians { &self.hessians } else { &self.gradients };
        self.gpu.clear(&mut self.small[..3]);
        // SAFETY: it reads `values` up to their length, and writes three numbers.
        unsafe { launch!(self.kernels, survey[self.blocks()](**values, self.small[..3])) };
        let mut sizes = [0; 3];
        self.gpu.read(&self.small[..3], bytemuck::cast_slice_mut(&mut sizes));
        sizes
    }

    fn divide(&mut self, Split { leaf: group, rule }: &Split) {
        let sides = 2 * self.nodes.len() - 1;
        // A tree that is replayed may be larger than those that are grown.
        if sides + 2 > self.segments.len() {
            let room = 2 * (sides + 2);
            let mut segments = self.gpu.zeroed(room);
            self.gpu.copy(&mut segments[..sides], (self.gpu, &self.segments[..sides]));
            self.segments = segments;
            self.groups = self.gpu.zeroed(room);
            self.small = self.gpu.zeroed(LIMBS * room);
        }
        let (edges, mut among) = (&self.table.edges[rule.feature], Vec::new());
        let (low, high) = match rule.test {
            Test::Below(threshold) => (usize::from(!rule.missing_passes), edges.last_bin_below(threshold)),
            Test::Among(_) => {
                among.resize(edges.bins().div_ceil(64), 0);
                rule.by_bin(edges.bins())
                    .enumerate()
                    .for_each(|(bin, passes)| among[bin / 64] |= u64::from(passes) << (bin % 64));
                (0, 0)
            }
        };
        self.gpu.write(&mut self.among[..among.len()], &among);
        let node = std::mem::replace(&mut self.nodes[*group], sides);
        self.nodes.push(sides + 1);
        let Codes { codes, columns } = &self.codes;
        // SAFETY: the node and the feature exist, and `among` is empty or has a bit for each bin. The two sides have
        // segments with no rows yet, so the node's rows land within its place in the other half of `order`.
        unsafe {
            launch! { self.kernels, divide_rows[self.blocks()](
                node, sides, rule.feature, low, high, self.among[..among.len()], **codes, **columns,
                *self.segments, *self.order
            ) }
        };
    }

    /// Adds the rows of `group` to `summed`, in the windows' layout; with a ring, those of all ranks.
    fn sum(&mut self, group: usize) {
        let blocks = self.blocks();
        let Windows { windows, slots, count, length, .. } = &self.windows;
        let summed = &mut self.summed[..*length];
        // SAFETY: a block takes one window, whose slots and bins are the layout's and fit its tally. It skips a code
        // outside its window. `Layout::new` has looked each feature up in the table.
        unsafe {
            launch! { self.kernels, sum_by_bin[*count, blocks.div_ceil(*count)](
                self.nodes[group], self.packing.lanes, **windows, **slots, *self.codes.codes, *self.codes.columns,
                *self.segments, *self.order, *self.cells, *summed
            ) }
        };
        self.ring.inspect(|ring| ring.sum([summed]));
    }

    /// A copy of what follows from such sums.
    fn fetch(&self, values: &Slice<i64>) -> Vec<i64> {
        let copy = self.gpu.download(values);
        // Without the sums this rank would grow another tree, and wait for the others in MPI while they wait in NCCL.
        self.ring.inspect(|ring| ring.leave_if_failed());
        copy
    }
}

/// A loss's number in the kernels, and its parameter.
fn encoded(loss: Pointwise) -> (usize, f64) {
    match loss {
        Pointwise::Squared => (0, 0.0),
        Pointwise::Absolute => (1, 0.0),
        Pointwise::Huber(distance) => (2, distance.unwrap_or(f64::MAX)),
        Pointwise::Poisson => (3, 0.0),
        Pointwise::Gamma => (4, 0.0),
        Pointwise::Tweedie(power) => (5, power),
        Pointwise::Quantile(level) => (6, level),
        Pointwise::Logistic => (7, 0.0),
    }
}

impl RowWork for GpuRows<'_> {
    fn check(&self) -> Result<(), muster_gpu::Error> {
        self.kernels.gpu().check()
    }

    fn set_predictions(&mut self, predictions: &[f64]) {
        self.gpu.write(&mut self.predictions, predictions);
    }

    fn add_trees(&mut self, trees: &[Tree]) {
        let mut predictions = self.gpu.download(&self.predictions);
        self.table.add_steps(trees, &mut predictions, Simd::fastest());
        self.set_predictions(&predictions);
    }

    fn draw_bag(&mut self, stream: Stream, fraction: f64) {
        let blocks = self.gpu.blocks_for(self.bag.len());
        let threshold = Stream::threshold(fraction);
        let first = self.table.numbers.start;
        // SAFETY: it writes `bag` up to its length.
        unsafe { launch!(self.kernels, draw_bag[blocks](stream.key(), first, threshold, *self.bag)) };
    }

    fn differentiate(
        &mut self,
        class: usize,
        collective: &dyn Collective,
    ) -> Result<(Sizes, Option<Sizes>), Error> {
        if let Some((loss, parameter)) = self.loss.built_in().map(encoded) {
            // SAFETY: all are by row, and a built-in loss has its targets here.
            unsafe {
                launch! { self.kernels, differentiate[self.blocks()](
                    loss, parameter, *self.predictions, *self.targets, *self.weights, *self.gradients, *self.hessians
                ) }
            };
        } else {
            let (mut gradients, mut hessians) =
                (vec![0.0; self.gradients.len()], vec![0.0; self.hessians.len()]);
            let out = Derivatives { class, gradients: &mut gradients, hessians: &mut hessians };
            self.loss.differentiate(&self.gpu.download(&self.predictions), collective, out)?;
            self.gpu.write(&mut self.gradients, &gradients);
            self.gpu.write(&mut self.hessians, &hessians);
        }
        Ok((self.survey(false), (!self.loss.has_unit_hessian()).then(|| self.survey(true))))
    }

    fn pack(&mut self, packing: Packing) {
        let Packing { lanes, count_bits, gradient_scale, hessian_scale, .. } = packing;
        if lanes > self.cells.len() / self.table.rows().max(1) {
            self.cells = self.gpu.zeroed(lanes * self.table.rows());
        }
        self.packing = packing;
        // SAFETY: `cells` has just been given room, `bag` has a bit for each row, and the others are by row.
        unsafe {
            launch! { self.kernels, pack[self.blocks()](
                lanes, count_bits as usize, gradient_scale, hessian_scale.unwrap_or(0.0),
                *self.gradients, *self.hessians, *self.counts, *self.bag, *self.cells
            ) }
        };
    }

    fn reset(&mut self) {
        self.nodes = vec![0];
        // SAFETY: it writes both up to their lengths.
        unsafe { launch!(self.kernels, start_tree[self.blocks().max(1)](*self.order, *self.segments)) };
    }

    fn split(&mut self, split: &Split) {
        self.divide(split);
    }

    fn split_and_sum(&mut self, split: Option<&Split>, group: usize, layout: &Layout, out: &mut Vec<i64>) {
        split.inspect(|split| self.divide(split));
        let lanes = self.packing.lanes;
        self.windows.fit(self.gpu, layout, lanes);
        self.sum(group);
        *out = self.fetch(&self.summed[..self.windows.length]);
        self.gpu.clear(&mut self.summed[..out.len()]);
        for slot in &layout.slots {
            (slot.bins.start * lanes + lanes..slot.bins.end * lanes)
                .for_each(|at| out[at] += out[at - lanes]);
        }
    }

    fn as_resident(&mut self) -> Option<&mut dyn Resident> {
        Some(self)
    }

    fn sums_over_ranks(&self) -> bool {
        self.ring.is_some()
    }

    fn label(&mut self, leaves: &[u16]) {
        assert_eq!(leaves.len(), self.nodes.len(), "each group has a leaf");
        let groups =
            Vec::from_iter(self.nodes.iter().zip(leaves).map(|(&node, &leaf)| [node as u32, leaf.into()]));
        self.gpu.write(&mut self.groups[..groups.len()], &groups);
        self.leaf_count = leaves.iter().max().map_or(1, |&last| usize::from(last) + 1);
        let blocks = self.blocks_per_group();
        // SAFETY: there is a leaf and a segment for each block along x, and `labels` is by row. The segments cover all rows.
        unsafe {
            launch!(self.kernels, label_rows[groups.len(), blocks](*self.groups, *self.segments, *self.order, *self.labels))
        };
    }

    fn squares(&mut self, leaves: usize) -> Vec<Squares> {
        assert!(leaves >= self.leaf_count, "each leaf has its squares");
        let Packing { lanes, count_bits, hessian_scale, .. } = self.packing;
        let blocks = self.blocks_per_group();
        let limbs = &mut self.small[..LIMBS * leaves];
        self.gpu.clear(limbs);
        // SAFETY: as for the labels, and `limbs` has `LIMBS` for each leaf. A packing with hessians has two lanes or more.
        unsafe {
            launch! { self.kernels, sum_squares[self.nodes.len(), blocks](
                lanes, count_bits as usize, hessian_scale.is_some(), *self.groups, *self.segments, *self.order, *self.cells, *limbs
            ) }
        };
        let whole = |limbs: &[u64; 4]| {
            limbs.iter().rev().fold(0i128, |high, &limb| (high << 32).wrapping_add(limb.into()))
        };
        Vec::from_iter(self.gpu.download(limbs).as_chunks().0.iter().map(whole)).as_chunks().0.to_vec()
    }

    fn step(&mut self, steps: &[f64]) {
        let blocks = self.blocks();
        let small = &mut self.small[..self.leaf_count];
        self.gpu.write(small, bytemuck::cast_slice(&steps[..self.leaf_count]));
        // SAFETY: `small` has a step for each label, and the others are by row.
        unsafe { launch!(self.kernels, add_steps[blocks](*small, *self.labels, *self.predictions)) };
    }

    fn shift(&mut self, shifts: &[i64]) {
        let blocks = self.blocks();
        let small = &mut self.small[..self.leaf_count];
        self.gpu.write(small, bytemuck::cast_slice(&shifts[..self.leaf_count]));
        // SAFETY: `small` has a shift for each label, and `cells` its lanes for each row.
        unsafe {
            launch!(self.kernels, add_shifts[blocks](self.packing.lanes, *small, *self.labels, *self.cells))
        };
    }

    fn on_host(&mut self) -> OnHost<'_> {
        self.copies = Copies {
            floats: [&self.predictions, &self.gradients, &self.hessians]
                .map(|values| self.gpu.download(values)),
            bag: self.gpu.download(&self.bag),
            labels: self.gpu.download(&self.labels),
        };
        let Copies { floats: [predictions, gradients, hessians], bag, labels } = &self.copies;
        OnHost {
            predictions,
            gradients,
            hessians,
            bag,
            labels: labels.chunks(crate::exact::PASS_ROWS).collect(),
        }
    }
}
