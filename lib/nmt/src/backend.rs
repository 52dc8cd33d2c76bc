//! The kernels that the model is written over, which the CPU and a GPU each provide.
//!
//! The CPU's `Kernels` say what each computes. Words, positions and spans are always the host's.

use std::borrow::Cow;
use std::ops::{DerefMut, IndexMut, Range, RangeTo};

use crate::kernels::{Activation, Attended, Candidate, Finish, Heads, Mask, Positions};

/// A run of floats that can be cut, wherever it lies.
pub trait Floats:
    IndexMut<Range<usize>, Output = Self> + IndexMut<RangeTo<usize>, Output = Self> + Send + Sync + 'static
{
    fn empty<'a>() -> &'a mut Self;
    fn len(&self) -> usize;
    fn split_at_mut(&mut self, middle: usize) -> (&mut Self, &mut Self);
}

/// The hypotheses that compete for the places in their sentences' beams.
#[derive(Clone, Copy)]
pub struct LiveBeams<'a> {
    /// Each row's log-probability so far.
    pub scores: &'a [f32],
    /// Each row's sentence.
    pub sentences: &'a [usize],
    /// Each sentence's free places.
    pub places: &'a [usize],
    /// Words that keep their probability, but are no candidates.
    pub banned: &'a [u32],
}

/// One thread's kernels on one device.
pub trait Backend: Sized + Send + 'static {
    type Device: Clone + Send + Sync;
    type Floats: Floats + ?Sized;
    /// Zeroed memory, which costs nothing until it is used.
    type Buffer: DerefMut<Target = Self::Floats> + Send + Sync;
    /// What products need of a weight matrix besides its values.
    type Packed: Send + Sync;

    /// The tokens a side of one pass.
    const PIECE_TOKENS: usize;
    /// The rows whose logits are held at once.
    const LOGIT_ROWS: usize;

    fn new(device: &Self::Device, head_width: usize, longest: usize) -> Self;
    fn device(&self) -> &Self::Device;
    fn zeroed(device: &Self::Device, length: usize) -> Self::Buffer;
    fn packed(device: &Self::Device, depth: usize, columns: usize) -> Self::Packed;
    fn pack(device: &Self::Device, packed: &mut Self::Packed, matrix: &Self::Floats, is_transposed: bool);

    fn on_host<'a>(&self, values: &'a Self::Floats) -> Cow<'a, [f32]>;
    fn clear(&self, values: &mut Self::Floats);
    fn copy(&self, to: &mut Self::Floats, from: &Self::Floats);
    fn add(&self, sums: &mut Self::Floats, terms: &Self::Floats);

    fn product(
        &mut self,
        left: &Self::Floats,
        right: (&Self::Floats, &Self::Packed),
        output: &mut Self::Floats,
        finish: Finish<'_, Self::Floats>,
    );
    fn add_outer_products(
        &mut self,
        rows: usize,
        left: &Self::Floats,
        right: &Self::Floats,
        sums: &mut Self::Floats,
        column_sums: Option<&mut Self::Floats>,
    );

    fn embed(
        &mut self,
        table: &Self::Floats,
        tokens: [&[u32]; 2],
        mask: Option<Mask<'_>>,
        vectors: &mut Positions,
        output: &mut Self::Floats,
    );
    fn embed_backward(
        &mut self,
        words: &[u32],
        mask: Option<Mask<'_>>,
        slopes: &Self::Floats,
        sums: &mut Self::Floats,
    );

    fn normalise(&mut self, input: &Self::Floats, weights: [&Self::Floats; 2], output: &mut Self::Floats);
    fn normalise_backward(
        &mut self,
        input: &Self::Floats,
        scale: &Self::Floats,
        slopes: &mut Self::Floats,
        sums: [&mut Self::Floats; 2],
    );

    fn activate(&mut self, activation: Activation, input: &Self::Floats, output: &mut Self::Floats);
    fn activate_backward(&mut self, activation: Activation, input: &Self::Floats, slopes: &mut Self::Floats);

    fn drop_out(&mut self, mask: Mask<'_>, matrix: &mut Self::Floats);
    fn drop_out_and_add(&mut self, mask: Mask<'_>, matrix: &mut Self::Floats, terms: &Self::Floats);

    fn attend(&mut self, input: Attended<'_, Self::Floats>, output: &mut Self::Floats);
    fn attend_backward(
        &mut self,
        input: Attended<'_, Self::Floats>,
        slopes: &Self::Floats,
        outputs: [&mut Self::Floats; 3],
    );
    fn attend_to_history(
        &mut self,
        heads: Heads,
        inputs: [&Self::Floats; 3],
        histories: &[u32],
        output: &mut Self::Floats,
    );

    fn log_probabilities(&mut self, logits: &Self::Floats, labels: &[u32], output: &mut [f32]);
    /// Turns the logits into their slopes. Returns the loss, but for what it leaves to [`Backend::take_loss`].
    fn cross_entropy(
        &mut self,
        logits: &mut Self::Floats,
        labels: &[u32],
        smoothing: f32,
        bias_sums: Option<&mut Self::Floats>,
    ) -> f64;
    /// A device keeps its losses until this is called, as it must finish all its work to hand them over.
    fn take_loss(&mut self) -> f64 {
        0.0
    }
    /// Merges the best extensions of the hypotheses in `rows` into those of each sentence. It spoils the logits.
    fn extend_beams(
        &mut self,
        logits: &mut Self::Floats,
        rows: Range<usize>,
        beams: LiveBeams<'_>,
        best: &mut [Vec<Candidate>],
    );
}
