//! Marian's Transformer, with each backward pass written by hand beside its forward pass.
//!
//! A [`Transformer`] is only a plan: which tensor lies where, and what is done with it. The numbers are in
//! [`Weights`], which all threads share, and in each thread's [`Workspace`] and [`Gradient`].

mod architecture;
mod attention;
mod block;
mod decoder_config;
mod feed_forward;
pub(crate) mod file;
mod gradient;
mod layout;
mod linear;
mod output;
mod pass;
mod stack;
mod steps;
#[cfg(test)]
mod tests;
mod tokens;
mod weights;

use std::mem;
use std::ops::Range;

pub use architecture::Architecture;
pub use decoder_config::decoder_config;
pub use file::ModelFile;
pub(crate) use gradient::{BUCKET, Gradient};
pub use layout::{Layout, Tensor};
pub use pass::Dropout;
pub(crate) use tokens::Piece;
pub use weights::{Placed, Weights};

use crate::backend::{Backend, Floats};
use crate::kernels::Span;
use attention::{Cache, Memory};
use block::{Reach, Slopes};
use layout::Start;
use output::Output;
use pass::Pass;
use stack::{SIDES, Stack, StackTape};
use tokens::Tokens;

/// The plan of a model.
#[derive(Debug)]
pub struct Transformer {
    architecture: Architecture,
    layout: Layout,
    encoder: Stack,
    decoder: Stack,
    output: Output,
}

/// All the memory that one thread's passes need. It is taken once, and no pass allocates.
pub(crate) struct Workspace<B: Backend> {
    kernels: B,
    encoder: StackTape<B>,
    decoder: StackTape<B>,
    logits: B::Buffer,
    slopes: Slopes<B>,
}

/// What the decoder keeps between the steps of translating a batch.
pub(crate) struct Decoding<B: Backend> {
    tokens: Tokens,
    caches: Vec<Cache<B>>,
}

impl<B: Backend> Default for Decoding<B> {
    fn default() -> Self {
        Self { tokens: Tokens::default(), caches: Vec::new() }
    }
}

/// The next token of each hypothesis in a batch.
pub(crate) struct Frontier<'a> {
    pub words: &'a [u32],
    pub position: usize,
    /// For each hypothesis, the number of each of its tokens among all that were stepped so far, this one included.
    pub histories: &'a [u32],
    /// For each sentence, its hypotheses and its source's tokens.
    pub spans: &'a [Span],
}

impl Transformer {
    /// Lays out a model whose vocabularies' sizes are known.
    pub fn new(architecture: Architecture) -> Self {
        let (shape, mut layout) = (&architecture, Layout::default());
        let add_table = |layout: &mut Layout, side: usize| {
            let name = if shape.ties_source { "Wemb".to_owned() } else { format!("{}_Wemb", SIDES[side]) };
            layout.add(
                name,
                [shape.words[side], shape.width],
                Start::Uniform((3.0 / shape.width as f32).sqrt()),
            )
        };
        let mut table = add_table(&mut layout, 0);
        let encoder = Stack::new(&mut layout, shape, 0, table.clone());
        if !shape.ties_source {
            table = add_table(&mut layout, 1);
        }
        let decoder = Stack::new(&mut layout, shape, 1, table.clone());
        let output = Output::new(&mut layout, shape, table);
        Self { architecture, layout, encoder, decoder, output }
    }

    /// Its shape.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// Its tensors.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The multiply-adds with weights that a source and a target token take in a forward pass.
    pub fn work_per_token(&self) -> [u64; 2] {
        let Architecture { width, depths, inner_widths, words, .. } = self.architecture;
        let (square, feed_forward) = (width * width, |side: usize| 2 * width * inner_widths[side]);
        let source = depths[0] * (4 * square + feed_forward(0)) + depths[1] * 2 * square;
        [source as u64, (depths[1] * (6 * square + feed_forward(1)) + width * words[1]) as u64]
    }

    /// For passes of up to `rows` tokens a side, in sentences of up to `longest`.
    pub(crate) fn workspace<B: Backend>(
        &self,
        device: &B::Device,
        rows: usize,
        longest: usize,
        is_for_training: bool,
    ) -> Workspace<B> {
        let shape = &self.architecture;
        Workspace {
            kernels: B::new(device, shape.heads().width, longest),
            encoder: self.encoder.tape(device, shape, rows, longest, is_for_training),
            decoder: self.decoder.tape(device, shape, rows, longest, is_for_training),
            logits: B::zeroed(device, B::LOGIT_ROWS * shape.words[1]),
            slopes: Slopes::new(
                device,
                if is_for_training { rows } else { 0 },
                shape.width,
                shape.inner_widths[0].max(shape.inner_widths[1]),
            ),
        }
    }

    fn forward<B: Backend>(
        &self,
        weights: &Weights<B>,
        piece: &Piece,
        dropout: Dropout,
        space: &mut Workspace<B>,
    ) {
        let pass = &mut Pass { kernels: &mut space.kernels, weights, dropout, tokens: &piece.source };
        self.encoder.forward(pass, Reach::Whole(Memory::none()), &mut space.encoder);
        let memory =
            Memory { rows: self.encoder.output(&space.encoder, piece.source.rows()), spans: &piece.context };
        pass.tokens = &piece.target;
        self.decoder.forward(pass, Reach::Whole(memory), &mut space.decoder);
    }

    /// Returns the piece's summed loss, and adds its gradient to `gradient`.
    pub(crate) fn learn<B: Backend>(
        &self,
        weights: &Weights<B>,
        (piece, dropout, smoothing): (&Piece, Dropout, f32),
        space: &mut Workspace<B>,
        gradient: &mut Gradient<'_, '_, B>,
    ) -> f64 {
        self.forward(weights, piece, dropout, space);
        let Workspace { kernels, encoder, decoder, logits, slopes } = space;
        let pass = &mut Pass { kernels, weights, dropout, tokens: &piece.target };
        let top = self.decoder.output(decoder, piece.target.rows());
        let loss =
            self.output.learn(pass, (top, &piece.labels, smoothing), logits, gradient, &mut slopes.current);

        let memory: Memory<'_, B> =
            Memory { rows: self.encoder.output(encoder, piece.source.rows()), spans: &piece.context };
        pass.kernels.clear(&mut slopes.memory[..memory.rows.len()]);
        self.decoder.backward(pass, (memory, decoder), gradient, slopes);
        mem::swap(&mut slopes.current, &mut slopes.memory);
        pass.tokens = &piece.source;
        self.encoder.backward(pass, (Memory::none(), encoder), gradient, slopes);
        loss
    }

    /// The log-probability of each pair's target.
    pub(crate) fn score<B: Backend>(
        &self,
        weights: &Weights<B>,
        piece: &Piece,
        space: &mut Workspace<B>,
    ) -> Vec<f64> {
        self.forward(weights, piece, Dropout::default(), space);
        let pass = &mut Pass {
            kernels: &mut space.kernels,
            weights,
            dropout: Dropout::default(),
            tokens: &piece.target,
        };
        let mut scores = vec![0.0; piece.labels.len()];
        let top = self.decoder.output(&space.decoder, piece.target.rows());
        self.output.for_logits(pass, top, &mut space.logits, |pass, rows, logits| {
            pass.kernels.log_probabilities(logits, &piece.labels[rows.clone()], &mut scores[rows]);
        });
        piece
            .context
            .iter()
            .map(|span| scores[span.queries.clone()].iter().copied().map(f64::from).sum())
            .collect()
    }

    /// Encodes a batch, and returns each source's tokens.
    pub(crate) fn start_decoding<B: Backend>(
        &self,
        weights: &Weights<B>,
        sources: &[&[u32]],
        space: &mut Workspace<B>,
        state: &mut Decoding<B>,
    ) -> Vec<Range<usize>> {
        state.tokens.clear();
        let ranges = sources.iter().map(|source| state.tokens.push(source.iter().copied(), 0)).collect();
        let pass = &mut Pass {
            kernels: &mut space.kernels,
            weights,
            dropout: Dropout::default(),
            tokens: &state.tokens,
        };
        self.encoder.forward(pass, Reach::Whole(Memory::none()), &mut space.encoder);
        self.decoder.start_caches(
            pass,
            self.encoder.output(&space.encoder, state.tokens.rows()),
            &mut state.caches,
        );
        ranges
    }

    /// Feeds each hypothesis its next token, and calls `consume` with each stretch of rows and their logits.
    pub(crate) fn step<B: Backend>(
        &self,
        weights: &Weights<B>,
        frontier: Frontier<'_>,
        (space, state): (&mut Workspace<B>, &mut Decoding<B>),
        mut consume: impl FnMut(&mut B, Range<usize>, &mut B::Floats),
    ) {
        let Frontier { words, position, histories, spans } = frontier;
        state.tokens.clear();
        state.tokens.words.extend_from_slice(words);
        state.tokens.positions.resize(words.len(), position as u32);
        let pass = &mut Pass {
            kernels: &mut space.kernels,
            weights,
            dropout: Dropout::default(),
            tokens: &state.tokens,
        };
        self.decoder.forward(
            pass,
            Reach::Step { caches: &mut state.caches, histories, spans },
            &mut space.decoder,
        );
        self.output.for_logits(
            pass,
            self.decoder.output(&space.decoder, words.len()),
            &mut space.logits,
            |pass, rows, logits| consume(pass.kernels, rows, logits),
        );
    }
}
