//! The passes of one thread: learning, scoring, and the steps of translating.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::attention::Cache;
use super::block::Slopes;
use super::gradient::Gradient;
use super::pass::{Dropout, Pass};
use super::plan::Transformer;
use super::stack::{Stack, StackTape};
use super::tokens::Piece;
use super::weights::Weights;
use crate::backend::{Backend, Floats};
use crate::kernels::{NO_WORD, Span};

/// All the memory that one thread's passes need. It is taken once, and no pass of training allocates.
pub struct Workspace<B: Backend> {
    /// The pairs of the next pass.
    pub piece: Piece,
    model: Arc<Transformer>,
    /// Only in training.
    dropout: Dropout,
    kernels: B,
    encoder: StackTape<B>,
    decoder: StackTape<B>,
    logits: B::Buffer,
    slopes: Slopes<B>,
    /// What the decoder keeps between the steps of translating a batch.
    caches: Vec<Cache<B>>,
}

/// The next token of each hypothesis in a batch.
#[derive(Clone, Copy)]
pub struct Frontier<'a> {
    pub words: &'a [u32],
    pub position: usize,
    /// For each hypothesis, the number of each of its tokens among all that were stepped so far, this one included.
    pub histories: &'a [u32],
    /// For each sentence, its hypotheses and its source's tokens.
    pub spans: &'a [Span],
}

impl<B: Backend> Workspace<B> {
    /// For passes of up to `rows` tokens a side, in sentences of up to `longest`. Only one with a `dropout` can learn.
    pub fn new(
        model: &Arc<Transformer>,
        device: &B::Device,
        rows: usize,
        longest: usize,
        dropout: Option<Dropout>,
    ) -> Self {
        let shape = &model.architecture;
        let inner_width = shape.inner_widths[0].max(shape.inner_widths[1]);
        let tape = |stack: &Stack| stack.tape(device, rows, longest, dropout.is_some());
        Self {
            piece: Piece::new(rows, shape.start_word()),
            model: model.clone(),
            dropout: dropout.unwrap_or_default(),
            kernels: B::new(device, shape.heads().width, longest),
            encoder: tape(&model.encoder),
            decoder: tape(&model.decoder),
            logits: B::zeroed(device, B::LOGIT_ROWS * shape.words[1]),
            slopes: Slopes::new(device, if dropout.is_some() { rows } else { 0 }, shape.width, inner_width),
            caches: Vec::new(),
        }
    }

    fn forward(&mut self, weights: &Weights<B>) {
        let Self { piece, model, .. } = self;
        let pass = &mut Pass::new(&mut self.kernels, weights, self.dropout, &piece.source, &piece.context);
        model.encoder.forward(pass, None, &mut self.encoder);
        pass.memory = model.encoder.output(&self.encoder, piece.source.rows());
        pass.tokens = &piece.target;
        model.decoder.forward(pass, None, &mut self.decoder);
    }

    /// Returns the piece's summed loss, and adds its gradient to `gradient`.
    pub fn learn(&mut self, weights: &Weights<B>, smoothing: f32, gradient: &mut Gradient<'_, '_, B>) -> f64 {
        self.forward(weights);
        let Self { piece, model, encoder, decoder, logits, slopes, .. } = self;
        let pass = &mut Pass::new(&mut self.kernels, weights, self.dropout, &piece.target, &piece.context);
        let top = model.decoder.output(decoder, piece.target.rows());
        let loss =
            model.output.learn(pass, (top, &piece.labels, smoothing), logits, gradient, &mut slopes.current);

        pass.memory = model.encoder.output(encoder, piece.source.rows());
        pass.kernels.clear(&mut slopes.memory[..pass.memory.len()]);
        model.decoder.backward(pass, decoder, gradient, slopes);
        mem::swap(&mut slopes.current, &mut slopes.memory);
        pass.tokens = &piece.source;
        model.encoder.backward(pass, encoder, gradient, slopes);
        loss
    }

    /// The part of the pieces' loss that `learn` has not returned.
    pub fn take_loss(&mut self) -> f64 {
        self.kernels.take_loss()
    }

    /// The log-probability of each target in the piece.
    pub fn score(&mut self, weights: &Weights<B>) -> Vec<f64> {
        self.forward(weights);
        let Piece { target, labels, context, .. } = &self.piece;
        let pass = &mut Pass::new(&mut self.kernels, weights, self.dropout, target, context);
        let mut scores = vec![0.0; labels.len()];
        let top = self.model.decoder.output(&self.decoder, target.rows());
        self.model.output.for_logits(pass, top, &mut self.logits, |pass, rows, logits| {
            pass.kernels.log_probabilities(logits, &labels[rows.clone()], &mut scores[rows]);
        });
        context.iter().map(|span| scores[span.queries.clone()].iter().copied().map(f64::from).sum()).collect()
    }

    /// Encodes a batch, and returns each source's tokens.
    pub fn start_decoding(&mut self, weights: &Weights<B>, sources: &[&[u32]]) -> Vec<Range<usize>> {
        let tokens = &mut self.piece.source;
        tokens.clear();
        let ranges = sources.iter().map(|source| tokens.push(source.iter().copied(), 0)).collect();
        let pass = &mut Pass::new(&mut self.kernels, weights, self.dropout, tokens, &[]);
        self.model.encoder.forward(pass, None, &mut self.encoder);
        pass.memory = self.model.encoder.output(&self.encoder, tokens.rows());
        self.model.decoder.start_caches(pass, &mut self.caches);
        ranges
    }

    /// Feeds each hypothesis its next token, and calls `consume` with each stretch of rows and their logits.
    pub fn step(
        &mut self,
        weights: &Weights<B>,
        Frontier { words, position, histories, spans }: Frontier<'_>,
        mut consume: impl FnMut(&mut B, Range<usize>, &mut B::Floats),
    ) {
        let Self { model, logits, caches, .. } = self;
        let tokens = &mut self.piece.target;
        tokens.clear();
        let start_word = model.architecture.start_word();
        tokens.words.extend(words.iter().map(|&word| if word == NO_WORD { start_word } else { word }));
        tokens.positions.resize(words.len(), position as u32);
        let pass = &mut Pass::new(&mut self.kernels, weights, self.dropout, tokens, spans);
        model.decoder.forward(pass, Some((caches, histories)), &mut self.decoder);
        let top = model.decoder.output(&self.decoder, words.len());
        model.output.for_logits(pass, top, logits, |pass, rows, logits| consume(pass.kernels, rows, logits));
    }
}
