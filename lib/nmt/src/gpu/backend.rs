//! A GPU as a back end: the grid and the arguments of each kernel.
//!
//! A device checks no index, so each method asserts what its kernel's indices rely on.

use std::borrow::Cow;
use std::ops::Range;

use muster_gpu::{Argument, Buffer, Factor, Gpu, Precision, Slice, THREADS, WARP, launch};

use super::Device;
use super::uploads::Uploads;
use crate::backend::{Backend, Floats, LiveBeams};
use crate::kernels::{Activation, Attended, Candidate, Finish, Heads, Mask, NO_WORD, Positions, Span};

type Values = Slice<f32>;

impl Floats for Values {
    fn empty<'a>() -> &'a mut Self {
        Self::empty()
    }

    fn len(&self) -> usize {
        self.len()
    }

    fn split_at_mut(&mut self, middle: usize) -> (&mut Self, &mut Self) {
        self.split_at_mut(middle)
    }
}

/// cuBLAS takes a matrix as it lies.
#[derive(Clone, Copy)]
pub struct Shape {
    depth: usize,
    columns: usize,
    is_transposed: bool,
}

/// One thread's kernels on a GPU, with the scratch memory that they need.
pub struct GpuKernels {
    device: Device,
    uploads: Uploads,
    ones: Buffer<f32>,
    positions: Buffer<f32>,
    scratch: Buffer<f32>,
    candidates: Buffer<u64>,
    /// Of the first `waiting_losses` labels since they were last taken.
    losses: Buffer<f32>,
    waiting_losses: usize,
}

/// The labels whose losses may wait on the device.
const WAITING_LOSSES: usize = 1 << 17;

/// The blocks that give each of `items` a warp.
fn warps(items: usize) -> usize {
    items.div_ceil(THREADS / WARP)
}

fn plain(values: &Values) -> Factor<'_> {
    Factor { values, is_transposed: false }
}

/// Whether each of `ids` is below `count`.
fn are_below<'a>(ids: impl IntoIterator<Item = &'a u32>, count: usize) -> bool {
    ids.into_iter().all(|&id| (id as usize) < count)
}

/// Asserts that `words` index `table`, and that a mask has a key for each.
fn check_words(words: &[u32], mask: Option<Mask<'_>>, table: &Values, width: usize) {
    assert!(are_below(words.iter().filter(|&&word| word != NO_WORD), table.len() / width));
    assert!(mask.is_none_or(|mask| mask.keys.len() >= words.len()));
}

/// The same as [`launch!`], and as unsafe, for a kernel whose first arguments are a mask's.
macro_rules! launch_masked {
    ($self:ident, $mask:expr, $kernel:ident[$blocks:expr]($($argument:expr),*)) => {{
        let mask = $mask.unwrap_or(Mask { keys: &[], site: 0, rate: 0.0 });
        let keys = $self.uploads.of(mask.keys);
        let (threshold, survivor) = mask.threshold_and_survivor();
        launch!($self.device.kernels, $kernel[$blocks](keys, mask.site, threshold as usize, survivor, $($argument),*))
    }};
}

impl GpuKernels {
    fn gpu(&self) -> &Gpu {
        self.device.gpu()
    }

    /// Makes sure of `rows` ones, with which a product sums a matrix's rows in a fixed order.
    fn prepare_sums(&mut self, rows: usize) {
        if self.ones.len() < rows {
            self.ones = self.gpu().upload(&vec![1.0; 2 * rows]);
        }
    }

    fn add_rows(&self, matrix: &Values, sums: &mut Values) {
        let rows = matrix.len() / sums.len();
        let factors = [plain(&self.ones[..rows]), plain(matrix)];
        self.gpu().multiply([1, rows, sums.len()], factors, (sums, true), Precision::Float32);
    }

    /// The spans as an argument, and how many queries and keys they have. It asserts that the spans take the queries
    /// in order, and that the inputs and the mask have all those rows.
    fn spans(&mut self, input: Attended<'_, Values>) -> (Argument, [usize; 2]) {
        let [mut tokens, mut seen] = [0; 2];
        for Span { queries, keys } in input.spans {
            assert!(queries.start == tokens && !queries.is_empty() && !keys.is_empty());
            assert!(!input.is_causal || queries.len() <= keys.len());
            tokens = queries.end;
            seen = seen.max(keys.end);
        }
        let row = input.heads.count * input.heads.width;
        assert!(
            input.queries.len() >= tokens * row && input.keys.len().min(input.values.len()) >= seen * row
        );
        assert!(input.mask.is_none_or(|mask| mask.keys.len() >= tokens));
        let ends = |Span { queries, keys }: &Span| {
            [queries.start, queries.end, keys.start, keys.end].map(|end| end as u32)
        };
        (self.uploads.of(&Vec::from_iter(input.spans.iter().map(ends))), [tokens, seen])
    }

    fn run_activation(&self, activation: Activation, is_backward: bool, input: &Values, values: &mut Values) {
        assert_eq!(input.len(), values.len());
        let blocks = self.gpu().blocks_for(input.len());
        let is_gelu = activation == Activation::Gelu;
        // SAFETY: it indexes both slices below their one length.
        unsafe { launch!(self.device.kernels, activate[blocks](is_gelu, is_backward, *input, *values)) };
    }
}

impl Backend for GpuKernels {
    type Device = Device;
    type Floats = Values;
    type Buffer = Buffer<f32>;
    type Packed = Shape;

    /// Enough for the products to fill a large device.
    const PIECE_TOKENS: usize = 8192;
    const LOGIT_ROWS: usize = 4096;

    fn new(device: &Device, _: usize, _: usize) -> Self {
        let gpu = device.gpu();
        let [ones, positions, scratch] = [(); 3].map(|()| gpu.zeroed(0));
        let candidates = gpu.zeroed(0);
        let losses = gpu.zeroed(WAITING_LOSSES);
        Self {
            device: device.clone(),
            uploads: Uploads::new(gpu),
            ones,
            positions,
            scratch,
            candidates,
            losses,
            waiting_losses: 0,
        }
    }

    fn device(&self) -> &Device {
        &self.device
    }

    fn zeroed(device: &Device, length: usize) -> Buffer<f32> {
        device.gpu().zeroed(length)
    }

    fn packed(_: &Device, depth: usize, columns: usize) -> Shape {
        Shape { depth, columns, is_transposed: false }
    }

    fn pack(_: &Device, shape: &mut Shape, _: &Values, is_transposed: bool) {
        shape.is_transposed = is_transposed;
    }

    fn on_host<'a>(&self, values: &'a Values) -> Cow<'a, [f32]> {
        self.gpu().download(values).into()
    }

    fn clear(&self, values: &mut Values) {
        self.gpu().clear(values);
    }

    fn copy(&self, to: &mut Values, from: &Values) {
        self.gpu().copy(to, (self.gpu(), from));
    }

    fn add(&self, sums: &mut Values, terms: &Values) {
        assert_eq!(sums.len(), terms.len());
        // SAFETY: it indexes both slices below their one length.
        unsafe { launch!(self.device.kernels, add_terms[self.gpu().blocks_for(sums.len())](*terms, *sums)) };
    }

    fn product(
        &mut self,
        left: &Values,
        (values, shape): (&Values, &Shape),
        output: &mut Values,
        finish: Finish<'_, Values>,
    ) {
        let Shape { depth, columns, is_transposed } = *shape;
        let rows = left.len() / depth;
        let factors = [plain(left), Factor { values, is_transposed }];
        let adds = matches!(finish, Finish::Add);
        self.gpu().multiply([rows, depth, columns], factors, (output, adds), self.device.precision);
        let kernels = &self.device.kernels;
        match finish {
            Finish::Set | Finish::Add => {}
            Finish::Bias(bias) | Finish::BiasRelu(bias) => {
                assert_eq!(output.len(), rows * bias.len());
                let is_relu = matches!(finish, Finish::BiasRelu(_));
                // SAFETY: the output is whole rows of the bias's length, and a warp past the last does nothing.
                unsafe { launch!(kernels, add_bias[warps(rows)](*bias, is_relu, *output)) }
            }
            Finish::Gate(gate) => {
                assert_eq!(gate.len(), output.len());
                // SAFETY: it indexes both slices below their one length.
                unsafe { launch!(kernels, gate_values[self.gpu().blocks_for(gate.len())](*gate, *output)) }
            }
        }
    }

    fn add_outer_products(
        &mut self,
        rows: usize,
        left: &Values,
        right: &Values,
        sums: &mut Values,
        column_sums: Option<&mut Values>,
    ) {
        let factors = [Factor { values: left, is_transposed: true }, plain(right)];
        let shape = [left.len() / rows, rows, right.len() / rows];
        self.gpu().multiply(shape, factors, (sums, true), self.device.precision);
        if let Some(column_sums) = column_sums {
            self.prepare_sums(rows);
            self.add_rows(right, column_sums);
        }
    }

    fn embed(
        &mut self,
        table: &Values,
        [words, positions]: [&[u32]; 2],
        mask: Option<Mask<'_>>,
        vectors: &mut Positions,
        output: &mut Values,
    ) {
        let width = output.len() / words.len();
        let needed = positions.iter().max().map_or(0, |&last| last as usize + 1);
        if self.positions.len() < needed * width {
            self.positions = self.gpu().upload(vectors.first(needed.next_power_of_two()));
        }
        check_words(words, mask, table, width);
        assert!(positions.len() == words.len() && self.positions.len() >= needed * width);
        let blocks = warps(words.len());
        let [words, positions] = [words, positions].map(|list| self.uploads.of(list));
        // SAFETY: the output has a row for each word, and each word and position was found to have its vector.
        unsafe {
            launch_masked! { self, mask, embed[blocks](width, *table, *self.positions, words, positions, *output) }
        };
    }

    fn embed_backward(&mut self, words: &[u32], mask: Option<Mask<'_>>, slopes: &Values, sums: &mut Values) {
        let mut sorted = Vec::from_iter((0..).zip(words).map(|(row, &word)| u64::from(word) << 32 | row));
        sorted.sort_unstable();
        let sorted = self.uploads.of(&sorted);
        let width = slopes.len() / words.len();
        check_words(words, mask, sums, width);
        // SAFETY: each block has an entry of `sorted`, which names a row of the slopes and a word of the sums.
        unsafe { launch_masked!(self, mask, embed_backward[words.len()](width, sorted, *slopes, *sums)) };
    }

    fn normalise(&mut self, input: &Values, [scale, bias]: [&Values; 2], output: &mut Values) {
        let rows = input.len() / scale.len();
        assert_eq!([input.len(), output.len(), rows * bias.len()], [rows * scale.len(); 3]);
        // SAFETY: both matrices are whole rows of the weights' length, and a warp past the last does nothing.
        unsafe { launch!(self.device.kernels, normalise[warps(rows)](*input, *scale, *bias, *output)) };
    }

    fn normalise_backward(
        &mut self,
        input: &Values,
        scale: &Values,
        slopes: &mut Values,
        [scale_sums, bias_sums]: [&mut Values; 2],
    ) {
        let rows = input.len() / scale.len();
        self.prepare_sums(rows);
        self.add_rows(slopes, bias_sums);
        let terms = self.device.gpu().room(&mut self.scratch, input.len());
        assert_eq!([input.len(), slopes.len()], [rows * scale.len(); 2]);
        // SAFETY: the three matrices are whole rows of the scale's length, and a warp past the last does nothing.
        unsafe {
            launch!(self.device.kernels, normalise_backward[warps(rows)](*input, *scale, *slopes, *terms))
        };
        self.add_rows(&self.scratch[..input.len()], scale_sums);
    }

    fn activate(&mut self, activation: Activation, input: &Values, output: &mut Values) {
        self.run_activation(activation, false, input, output);
    }

    fn activate_backward(&mut self, activation: Activation, input: &Values, slopes: &mut Values) {
        self.run_activation(activation, true, input, slopes);
    }

    fn drop_out(&mut self, mask: Mask<'_>, matrix: &mut Values) {
        self.drop_out_and_add(mask, matrix, Values::empty());
    }

    fn drop_out_and_add(&mut self, mask: Mask<'_>, matrix: &mut Values, terms: &Values) {
        let rows = mask.keys.len();
        let width = matrix.len() / rows;
        assert!(terms.is_empty() || terms.len() == matrix.len());
        // SAFETY: the matrix, and any terms, have `width` values for each of the mask's keys.
        unsafe { launch_masked!(self, Some(mask), drop_out[warps(rows)](width, *terms, *matrix)) };
    }

    fn attend(&mut self, input: Attended<'_, Values>, output: &mut Values) {
        let Attended { heads: Heads { count, width }, queries, keys, values, is_causal, mask, .. } = input;
        let (spans, [tokens, _]) = self.spans(input);
        assert!(output.len() >= tokens * count * width);
        // SAFETY: it reads only rows that the spans name, which `spans` has checked, and writes one for each query.
        unsafe {
            launch_masked! { self, mask, attend[warps(tokens * count)](
                tokens, count, width, is_causal, spans, *Values::empty(), *queries, *keys, *values, *output
            )}
        };
    }

    fn attend_backward(
        &mut self,
        input: Attended<'_, Values>,
        slopes: &Values,
        [of_queries, of_keys, of_values]: [&mut Values; 3],
    ) {
        let Attended { heads: Heads { count, width }, queries, keys, values, is_causal, mask, .. } = input;
        let (spans, [tokens, seen]) = self.spans(input);
        assert!(slopes.len().min(of_queries.len()) >= tokens * count * width);
        assert!(of_keys.len().min(of_values.len()) >= seen * count * width);
        let notes = self.device.gpu().room(&mut self.scratch, 2 * tokens * count);
        // SAFETY: both touch only rows that the spans name, which every matrix has, and two notes for each head of a query.
        unsafe {
            launch_masked! { self, mask, attend_backward_queries[warps(tokens * count)](
                tokens, count, width, is_causal, spans, *queries, *keys, *values, *slopes, *notes, *of_queries
            )}
            launch_masked! { self, mask, attend_backward_keys[warps(seen * count)](
                seen, count, width, is_causal, spans, *queries, *keys, *values, *slopes, *notes, *of_keys, *of_values
            )}
        };
    }

    fn attend_to_history(
        &mut self,
        Heads { count, width }: Heads,
        [queries, keys, values]: [&Values; 3],
        histories: &[u32],
        output: &mut Values,
    ) {
        let tokens = queries.len() / (count * width);
        let cached = keys.len().min(values.len()) / (count * width);
        assert!(output.len() >= queries.len() && are_below(histories, cached));
        let histories = self.uploads.of(histories);
        // SAFETY: each query reads an equal share of the histories, whose rows the keys and the values have.
        unsafe {
            launch_masked! { self, None, attend[warps(tokens * count)](
                tokens, count, width, false, *Values::empty(), histories, *queries, *keys, *values, *output
            )}
        };
    }

    fn log_probabilities(&mut self, logits: &Values, labels: &[u32], output: &mut [f32]) {
        let rows = labels.len();
        let words = logits.len() / rows;
        assert!(are_below(labels, words));
        let labels = self.uploads.of(labels);
        let scores = self.device.gpu().room(&mut self.scratch, rows);
        // SAFETY: each block has a row of logits, a label within it, and a score.
        unsafe { launch!(self.device.kernels, log_probabilities[rows](words, *logits, labels, *scores)) };
        self.device.gpu().read(scores, output);
    }

    fn cross_entropy(
        &mut self,
        logits: &mut Values,
        labels: &[u32],
        smoothing: f32,
        bias_sums: Option<&mut Values>,
    ) -> f64 {
        let rows = labels.len();
        let words = logits.len() / rows;
        let labels = self.uploads.of(labels);
        let earlier = if self.waiting_losses + rows > WAITING_LOSSES { self.take_loss() } else { 0.0 };
        let losses = &mut self.losses[self.waiting_losses..][..rows];
        self.waiting_losses += rows;
        // SAFETY: each block has a row of logits, a loss, and a label, which is no index.
        unsafe {
            launch!(self.device.kernels, cross_entropy[rows](words, smoothing, labels, *logits, *losses))
        };
        if let Some(bias_sums) = bias_sums {
            self.prepare_sums(rows);
            self.add_rows(logits, bias_sums);
        }
        earlier
    }

    fn take_loss(&mut self) -> f64 {
        let count = std::mem::take(&mut self.waiting_losses);
        self.gpu().download(&self.losses[..count]).into_iter().map(f64::from).sum()
    }

    fn extend_beams(
        &mut self,
        logits: &mut Values,
        rows: Range<usize>,
        beams: LiveBeams<'_>,
        best: &mut [Vec<Candidate>],
    ) {
        let places = |row: usize| beams.places[beams.sentences[row]];
        let most = rows.clone().map(places).max().unwrap_or(1);
        let words = logits.len() / rows.len();
        assert!(words > 0 && are_below(beams.banned, words));
        let banned = self.uploads.of(beams.banned);
        let scores = self.uploads.of(&beams.scores[rows.clone()]);
        let found = self.device.gpu().room(&mut self.candidates, rows.len() * most);
        // SAFETY: each block has a score, `most` places, and a row of logits that holds every word it bans or picks.
        unsafe {
            launch!(self.device.kernels, best_words[rows.len()](words, most, banned, scores, *logits, *found))
        };
        for (row, found) in rows.zip(self.device.gpu().download(found).chunks(most)) {
            for &bits in found {
                let score = f32::from_bits((bits >> 32) as u32);
                let candidate = Candidate { score, row: row as u32, word: bits as u32 };
                candidate.compete(&mut best[beams.sentences[row]], places(row));
            }
        }
    }
}
