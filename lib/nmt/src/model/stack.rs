//! The encoder or the decoder: embeddings, blocks, and the steps on top.

use std::ops::Range;

use super::Architecture;
use super::attention::{Cache, Kind};
use super::block::{Block, BlockTape, Body, Slopes};
use super::gradient::Gradient;
use super::layout::Layout;
use super::pass::Pass;
use super::steps::{Steps, StepsTape};
use crate::backend::{Backend, Floats};
use crate::kernels::{Frequencies, Positions};

pub const SIDES: [&str; 2] = ["encoder", "decoder"];

#[derive(Debug)]
pub struct Stack {
    side: usize,
    width: usize,
    inner_width: usize,
    frequencies: Frequencies,
    table: Range<usize>,
    word_site: u64,
    entry: Steps,
    blocks: Vec<Block>,
    top: Steps,
}

pub struct StackTape<B: Backend> {
    positions: Positions,
    entry: StepsTape<B>,
    /// One for each block in training. Otherwise two, which the blocks take in turns.
    blocks: Vec<BlockTape<B>>,
    top: StepsTape<B>,
}

impl Stack {
    pub fn new(layout: &mut Layout, shape: &Architecture, side: usize, table: Range<usize>) -> Self {
        let (name, width) = (SIDES[side], shape.width);
        let entry = Steps::new(layout, &shape.after_embedding, &format!("{name}_emb"), "_pre", width);
        let kinds: &[_] = if side == 0 {
            &[Some(Kind::Sentence), None]
        } else {
            &[Some(Kind::Prefix), Some(Kind::Context), None]
        };
        let places = (1..=shape.depths[side]).flat_map(|layer| kinds.iter().map(move |&kind| (layer, kind)));
        let blocks = places
            .map(|(layer, kind)| Block::new(layout, shape, side, &format!("{name}_l{layer}"), kind))
            .collect();
        let top = Steps::new(layout, &shape.on_top, &format!("{name}_top"), "", width);
        Self {
            side,
            width,
            inner_width: shape.inner_widths[side],
            frequencies: shape.frequencies,
            table,
            word_site: layout.add_site(),
            entry,
            blocks,
            top,
        }
    }

    pub fn tape<B: Backend>(
        &self,
        device: &B::Device,
        rows: usize,
        longest: usize,
        is_for_training: bool,
    ) -> StackTape<B> {
        let count = if is_for_training { self.blocks.len() } else { 2 };
        StackTape {
            positions: Positions::new(self.width, self.frequencies, longest),
            entry: StepsTape::new(device, rows * self.width),
            blocks: (0..count).map(|_| BlockTape::new(device, rows, self.width, self.inner_width)).collect(),
            top: StepsTape::new(device, rows * self.width),
        }
    }

    /// The input of block `number`, or the last block's output.
    fn input_of<'t, B: Backend>(
        &self,
        number: usize,
        tape: &'t StackTape<B>,
        length: usize,
    ) -> &'t B::Floats {
        match number.checked_sub(1) {
            None => self.entry.output(&tape.entry, length),
            Some(last) => self.blocks[last].output(&tape.blocks[last % tape.blocks.len()], length),
        }
    }

    pub fn output<'t, B: Backend>(&self, tape: &'t StackTape<B>, rows: usize) -> &'t B::Floats {
        self.top.output_from(self.input_of(self.blocks.len(), tape, rows * self.width), &tape.top)
    }

    /// A `past` is a cache for each block, and each hypothesis's rows in them.
    pub fn forward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        past: Option<(&mut [Cache<B>], &[u32])>,
        tape: &mut StackTape<B>,
    ) {
        let tokens = pass.tokens;
        let length = tokens.rows() * self.width;
        let [table] = pass.tensors([&self.table]);
        let mask = pass.mask(self.word_site, pass.dropout.words[self.side]);
        let embedded = &mut tape.entry.first[..length];
        pass.kernels.embed(table, [&tokens.words, &tokens.positions], mask, &mut tape.positions, embedded);
        self.entry.forward(pass, &mut tape.entry, length, B::Floats::empty());
        let entered = self.entry.output(&tape.entry, length);
        let mut pasts = past
            .into_iter()
            .flat_map(|(caches, histories)| caches.iter_mut().map(move |cache| (cache, histories)));
        self.blocks[0].forward(pass, entered, pasts.next(), &mut tape.blocks[0]);
        let count = tape.blocks.len();
        for (number, pair) in (1..).zip(self.blocks.windows(2)) {
            let tapes = tape.blocks.get_disjoint_mut([(number - 1) % count, number % count]);
            let [last, own] = tapes.expect("there are two tapes");
            pair[1].forward(pass, pair[0].output(last, length), pasts.next(), own);
        }
        let last = self.blocks.len() - 1;
        let below_top = self.blocks[last].output(&tape.blocks[last % count], length);
        self.top.forward_from(pass, below_top, &mut tape.top);
    }

    /// Starts from the gradient of the output in `slopes`.
    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,

        tape: &StackTape<B>,
        gradient: &mut Gradient<'_, '_, B>,
        slopes: &mut Slopes<B>,
    ) {
        let length = pass.tokens.rows() * self.width;
        let below_top = self.input_of(self.blocks.len(), tape, length);
        let of_top = &mut slopes.current[..length];
        self.top.backward(pass, Some(below_top), &tape.top, gradient, of_top, B::Floats::empty());
        for (number, block) in self.blocks.iter().enumerate().rev() {
            let input = self.input_of(number, tape, length);
            block.backward(pass, input, &tape.blocks[number], gradient, slopes);
        }
        let slopes = &mut slopes.current[..length];
        self.entry.backward(pass, None, &tape.entry, gradient, slopes, B::Floats::empty());
        let mask = pass.mask(self.word_site, pass.dropout.words[self.side]);
        pass.kernels.embed_backward(&pass.tokens.words, mask, slopes, gradient.view(&self.table));
    }

    /// Starts the decoder's caches for a new batch.
    pub fn start_caches<B: Backend>(&self, pass: &mut Pass<'_, B>, caches: &mut Vec<Cache<B>>) {
        caches.resize_with(self.blocks.len(), || Cache::new(pass.kernels.device()));
        for (block, cache) in self.blocks.iter().zip(caches) {
            cache.clear();
            if let Body::Attention(attention) = &block.body
                && attention.kind == Kind::Context
            {
                attention.remember(pass, pass.memory, cache);
            }
        }
    }
}
