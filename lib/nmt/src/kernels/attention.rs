//! Multi-head attention, a sentence and a head at a time, so that its weights never leave the cache.
//!
//! The backward pass computes the weights again, which costs less than to store them.

use std::ops::Range;

use super::dropout::{self, Mask};
use super::small::{self, Shape, View};
use super::vector::{Isa, MOST_LANES, Vector, for_vectors};
use super::{Buffer, Kernels, dispatch, dispatch_alike};

/// The queries whose weights are held at once.
const QUERIES: usize = 32;

/// The rows of one sentence's queries, and those of the keys and values that they attend to.
#[derive(Clone, Debug)]
pub struct Span {
    pub queries: Range<usize>,
    pub keys: Range<usize>,
}

/// How a row is divided.
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub count: usize,
    /// The values of each.
    pub width: usize,
}

/// The inputs of an attention. Each matrix has a row per token, with its heads side by side.
#[derive(Debug)]
pub struct Attended<'a, F: ?Sized = [f32]> {
    pub heads: Heads,
    pub queries: &'a F,
    pub keys: &'a F,
    pub values: &'a F,
    pub spans: &'a [Span],
    /// Whether a query sees only the keys up to its own position.
    pub is_causal: bool,
    /// Dropout of the weights, by the rows of the queries.
    pub mask: Option<Mask<'a>>,
}

impl<F: ?Sized> Clone for Attended<'_, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F: ?Sized> Copy for Attended<'_, F> {}

pub struct Scratch {
    /// A head's keys and values, transposed.
    keys: Buffer,
    values: Buffer,
    /// \[[`QUERIES`], keys\]: the weights, and their gradient.
    weights: Buffer,
    slopes: Buffer,
}

impl Scratch {
    pub fn new(head_width: usize, longest: usize) -> Self {
        let zeroed = |rows| Buffer::zeroed(rows * longest.next_multiple_of(MOST_LANES));
        let [keys, values, weights, slopes] = [head_width, head_width, QUERIES, QUERIES].map(zeroed);
        Self { keys, values, weights, slopes }
    }
}

/// Some queries of one head of one sentence.
#[derive(Clone, Copy)]
struct Part {
    head: usize,
    /// The row of the first query, and its position in the sentence.
    row: usize,
    position: usize,
    queries: usize,
    /// The row of the first key.
    key_row: usize,
    keys: usize,
    /// The floats between two rows of the scratch matrices.
    stride: usize,
}

impl<'a> Attended<'a> {
    #[inline(always)]
    fn parts(&self) -> impl Iterator<Item = Part> {
        let heads = self.heads.count;
        self.spans.iter().flat_map(move |span| {
            (0..heads).flat_map(move |head| {
                (0..span.queries.len()).step_by(QUERIES).map(move |position| Part {
                    head,
                    row: span.queries.start + position,
                    position,
                    queries: QUERIES.min(span.queries.len() - position),
                    key_row: span.keys.start,
                    keys: span.keys.len(),
                    stride: span.keys.len().next_multiple_of(MOST_LANES),
                })
            })
        })
    }

    #[inline(always)]
    fn view<'m>(&self, matrix: &'m [f32], row: usize, head: usize) -> View<'m> {
        let stride = self.heads.count * self.heads.width;
        View { values: &matrix[row * stride + head * self.heads.width..], stride }
    }

    #[inline(always)]
    fn target<'m>(&self, matrix: &'m mut [f32], row: usize, head: usize) -> (&'m mut [f32], usize) {
        let stride = self.heads.count * self.heads.width;
        (&mut matrix[row * stride + head * self.heads.width..], stride)
    }

    /// `output` \[queries, stride\] from the part's rows of `by_query` times the transpose of `by_key`'s.
    #[inline(always)]
    fn compare<I: Isa>(
        &self,
        isa: I,
        part: Part,
        [by_query, by_key]: [&[f32]; 2],
        turned: &mut [f32],
        output: &mut [f32],
    ) {
        let Part { head, stride, .. } = part;
        if part.position == 0 {
            let keys = self.view(by_key, part.key_row, head);
            small::transpose(isa, keys, part.keys, self.heads.width, turned, stride, true);
        }
        let columns = part.keys.next_multiple_of(I::LANES);
        let shape = Shape { rows: part.queries, depth: self.heads.width, columns };
        let factors = [self.view(by_query, part.row, head), View { values: turned, stride }];
        small::product::<I, false>(isa, shape, factors, (output, stride), false);
    }

    /// Leaves the part's weights, before dropout, in the scratch memory.
    #[inline(always)]
    fn weigh<I: Isa>(&self, isa: I, part: Part, scratch: &mut Scratch) {
        self.compare(isa, part, [self.queries, self.keys], &mut scratch.keys, &mut scratch.weights);
        for (query, row) in scratch.weights.chunks_exact_mut(part.stride).take(part.queries).enumerate() {
            let seen = if self.is_causal { part.position + query + 1 } else { part.keys };
            softmax(isa, &mut row[..part.keys.next_multiple_of(I::LANES)], seen, self.heads.scale());
        }
    }

    #[inline(always)]
    fn drop_out(&self, part: Part, matrix: &mut [f32]) {
        if let Some(mask) = self.mask {
            for (query, row) in matrix.chunks_exact_mut(part.stride).take(part.queries).enumerate() {
                dropout::apply(mask.of_head(part.head), part.row + query, row);
            }
        }
    }

    /// The part's rows of `output` from `weights` times the rows of `by_key`.
    #[inline(always)]
    fn mix_keys<I: Isa>(&self, isa: I, part: Part, weights: &[f32], by_key: &[f32], output: &mut [f32]) {
        let shape = Shape { rows: part.queries, depth: part.keys, columns: self.heads.width };
        let factors =
            [View { values: weights, stride: part.stride }, self.view(by_key, part.key_row, part.head)];
        small::product::<I, false>(isa, shape, factors, self.target(output, part.row, part.head), false);
    }

    /// The keys' rows of `output` from the transpose of `weights` times the rows of `by_query`, over all parts.
    #[inline(always)]
    fn mix_queries<I: Isa>(&self, isa: I, part: Part, weights: &[f32], by_query: &[f32], output: &mut [f32]) {
        let shape = Shape { rows: part.keys, depth: part.queries, columns: self.heads.width };
        let factors =
            [View { values: weights, stride: part.stride }, self.view(by_query, part.row, part.head)];
        let target = self.target(output, part.key_row, part.head);
        small::product::<I, true>(isa, shape, factors, target, part.position > 0);
    }
}

impl Heads {
    fn scale(self) -> f32 {
        (self.width as f32).sqrt().recip()
    }
}

/// The softmax of `scale` times the first `seen` values, and zeros for the rest. `row` is whole vectors.
#[inline(always)]
fn softmax<I: Isa>(isa: I, row: &mut [f32], seen: usize, scale: f32) {
    let (mut greatest, mut sum) = (isa.splat(f32::MIN), isa.zero());
    for_vectors!(isa, seen, |at, count| {
        greatest = greatest.max(isa.load_or(row, at, count, f32::MIN));
    });
    let greatest = isa.splat(greatest.greatest());
    for at in (0..row.len()).step_by(I::LANES) {
        let score = isa.load_or(row, at, seen.saturating_sub(at).min(I::LANES), f32::NEG_INFINITY);
        let weight = isa.exp((score - greatest) * isa.splat(scale));
        isa.store(row, at, I::LANES, weight);
        sum = sum + weight;
    }
    let share = isa.splat(sum.sum().recip());
    for at in (0..row.len()).step_by(I::LANES) {
        isa.store(row, at, I::LANES, isa.load(row, at, I::LANES) * share);
    }
}

/// Turns the gradient of [`softmax`]'s output into that of its input. Both rows are whole vectors.
#[inline(always)]
fn softmax_backward<I: Isa>(isa: I, weights: &[f32], slopes: &mut [f32], scale: f32) {
    let mut mean = isa.zero();
    for at in (0..weights.len()).step_by(I::LANES) {
        mean = isa.load(weights, at, I::LANES).mul_add(isa.load(slopes, at, I::LANES), mean);
    }
    let mean = isa.splat(mean.sum());
    for at in (0..weights.len()).step_by(I::LANES) {
        let slope = (isa.load(slopes, at, I::LANES) - mean) * isa.load(weights, at, I::LANES);
        isa.store(slopes, at, I::LANES, slope * isa.splat(scale));
    }
}

impl Kernels {
    /// Writes each query's mixture of the values to its row of `output`.
    pub fn attend(&mut self, input: Attended<'_>, output: &mut [f32]) {
        let scratch = &mut self.attention;
        dispatch_alike!(self.cpu, |isa| for part in input.parts() {
            input.weigh(isa, part, scratch);
            input.drop_out(part, &mut scratch.weights);
            input.mix_keys(isa, part, &scratch.weights, input.values, output);
        });
    }

    /// From the gradient of [`Kernels::attend`]'s output, writes those of the queries, keys and values.
    pub fn attend_backward(
        &mut self,
        input: Attended<'_>,
        slopes: &[f32],
        [queries, keys, values]: [&mut [f32]; 3],
    ) {
        let scratch = &mut self.attention;
        dispatch!(self.cpu.simd, |isa| for part in input.parts() {
            input.weigh(isa, part, scratch);
            input.compare(isa, part, [slopes, input.values], &mut scratch.values, &mut scratch.slopes);
            input.drop_out(part, &mut scratch.slopes);
            let length = part.keys.next_multiple_of(super::vector::lanes(isa));
            for start in (0..part.queries).map(|query| query * part.stride) {
                let (weights, slopes) =
                    (&scratch.weights[start..][..length], &mut scratch.slopes[start..][..length]);
                softmax_backward(isa, weights, slopes, input.heads.scale());
            }
            input.drop_out(part, &mut scratch.weights);
            input.mix_queries(isa, part, &scratch.weights, slopes, values);
            input.mix_queries(isa, part, &scratch.slopes, input.queries, keys);
            input.mix_keys(isa, part, &scratch.slopes, input.keys, queries);
        });
    }

    /// Attention of single queries to rows that lie anywhere in a cache, as when a beam has been reordered.
    /// `histories` has as many row numbers for each query.
    pub fn attend_to_history(
        &mut self,
        heads: Heads,
        [queries, keys, values]: [&[f32]; 3],
        histories: &[u32],
        output: &mut [f32],
    ) {
        let width = heads.count * heads.width;
        let steps = histories.len() / (queries.len() / width);
        let weights = &mut self.attention.weights[..steps.next_multiple_of(MOST_LANES)];
        let rows = queries
            .chunks_exact(width)
            .zip(output.chunks_exact_mut(width))
            .zip(histories.chunks_exact(steps));
        dispatch_alike!(self.cpu, |isa| for ((query, output), history) in rows {
            for start in (0..width).step_by(heads.width) {
                for (weight, &row) in weights.iter_mut().zip(history) {
                    let (key, mut sum) = (row as usize * width + start, isa.zero());
                    for_vectors!(isa, heads.width, |at, count| {
                        sum =
                            isa.load(query, start + at, count).mul_add(isa.load(keys, key + at, count), sum);
                    });
                    *weight = sum.sum();
                }
                softmax(isa, weights, steps, heads.scale());
                for_vectors!(isa, heads.width, |at, count| {
                    let mut sum = isa.zero();
                    for (&weight, &row) in weights.iter().zip(history) {
                        sum = isa
                            .splat(weight)
                            .mul_add(isa.load(values, row as usize * width + start + at, count), sum);
                    }
                    isa.store(output, start + at, count, sum);
                });
            }
        });
    }
}
