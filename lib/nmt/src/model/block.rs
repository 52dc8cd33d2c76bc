//! A body between its steps: a third of a decoder layer, or half of an encoder layer.

use std::mem;

use super::Architecture;
use super::attention::{Attention, AttentionTape, Cache, Kind};
use super::feed_forward::{FeedForward, FeedForwardTape};
use super::gradient::Gradient;
use super::layout::Layout;
use super::pass::Pass;
use super::steps::{Steps, StepsTape};
use crate::backend::{Backend, Floats};
use crate::kernels::Finish;

#[derive(Debug)]
pub enum Body {
    Attention(Box<Attention>),
    FeedForward(FeedForward),
}

#[derive(Debug)]
pub struct Block {
    /// Where its tensors start.
    offset: usize,
    before: Steps,
    pub body: Body,
    after: Steps,
}

/// What a block's forward pass leaves for its backward pass. It serves either body: unused parts cost no memory.
pub struct BlockTape<B: Backend> {
    before: StepsTape<B>,
    attention: AttentionTape<B>,
    feed_forward: FeedForwardTape<B>,
    after: StepsTape<B>,
}

impl<B: Backend> BlockTape<B> {
    pub fn new(device: &B::Device, rows: usize, width: usize, inner_width: usize) -> Self {
        Self {
            before: StepsTape::new(device, rows * width),
            attention: AttentionTape::new(device, rows * width),
            feed_forward: FeedForwardTape::new(device, rows * inner_width),
            after: StepsTape::new(device, rows * width),
        }
    }
}

/// The gradients of rows, which all blocks use in turn.
pub struct Slopes<B: Backend> {
    /// That of a block's output when its backward pass starts, and of its input when that ends.
    pub current: B::Buffer,
    /// That of the encoder's output, which the decoder's blocks add to.
    pub memory: B::Buffer,
    input: B::Buffer,
    prepared: B::Buffer,
    attention: AttentionTape<B>,
    feed_forward: B::Buffer,
}

impl<B: Backend> Slopes<B> {
    pub fn new(device: &B::Device, rows: usize, width: usize, inner_width: usize) -> Self {
        let [current, memory, input, prepared] = [(); 4].map(|()| B::zeroed(device, rows * width));
        let attention = AttentionTape::new(device, rows * width);
        let feed_forward = B::zeroed(device, rows * inner_width);
        Self { current, memory, input, prepared, attention, feed_forward }
    }
}

impl Block {
    /// An attention block of `kind`, or without one a feed-forward block. `side` is 0 in the encoder.
    pub fn new(
        layout: &mut Layout,
        shape: &Architecture,
        side: usize,
        layer: &str,
        kind: Option<Kind>,
    ) -> Self {
        let (name, norm) = match kind {
            Some(Kind::Context) => ("context", "Wo"),
            Some(_) => ("self", "Wo"),
            None => ("ffn", "ffn"),
        };
        let offset = layout.length;
        let prefix = format!("{layer}_{name}");
        let norm = format!("{prefix}_{norm}");
        let before = Steps::new(layout, &shape.before_block, &norm, "_pre", shape.width);
        let body = match kind {
            Some(kind) => Body::Attention(Box::new(Attention::new(layout, &prefix, kind, shape.heads()))),
            None => Body::FeedForward(FeedForward::new(layout, &prefix, shape, side)),
        };
        Self { offset, before, body, after: Steps::new(layout, &shape.after_block, &norm, "", shape.width) }
    }

    pub fn output<'t, B: Backend>(&self, tape: &'t BlockTape<B>, length: usize) -> &'t B::Floats {
        self.after.output(&tape.after, length)
    }

    /// With a `past`, each row is the next token of a hypothesis: see [`Attention::step`].
    pub fn forward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        past: Option<(&mut Cache<B>, &[u32])>,
        tape: &mut BlockTape<B>,
    ) {
        self.before.forward_from(pass, input, &mut tape.before);
        let prepared = self.before.output_from(input, &tape.before);
        let output = &mut tape.after.first[..input.len()];
        match (&self.body, past) {
            (Body::FeedForward(body), _) => body.forward(pass, prepared, &mut tape.feed_forward, output),
            (Body::Attention(body), None) => body.forward(pass, prepared, &mut tape.attention, output),
            (Body::Attention(body), Some((cache, histories))) => {
                body.step(pass, prepared, cache, histories, &mut tape.attention, output);
            }
        }
        self.after.forward(pass, &mut tape.after, input.len(), input);
    }

    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,

        tape: &BlockTape<B>,
        gradient: &mut Gradient<'_, '_, B>,
        slopes: &mut Slopes<B>,
    ) {
        let length = input.len();
        let (current, of_input) = (&mut slopes.current[..length], &mut slopes.input[..length]);
        if !self.after.adds() {
            pass.kernels.clear(of_input);
        }
        self.after.backward(pass, None, &tape.after, gradient, current, of_input);

        // With no steps before it, the body's product adds straight to what came by the skip connection.
        let (output, finish) = match self.before.is_empty() {
            true => (&mut *of_input, Finish::Add),
            false => (&mut slopes.prepared[..length], Finish::Set),
        };
        let prepared = self.before.output_from(input, &tape.before);
        match &self.body {
            Body::Attention(body) => {
                let inner = (&*current, &mut slopes.attention);
                let outputs = (output, finish, &mut *slopes.memory);
                body.backward(pass, (prepared, &tape.attention), gradient, inner, outputs);
            }
            Body::FeedForward(body) => {
                let inner = (&*current, &mut *slopes.feed_forward);
                body.backward(pass, (prepared, &tape.feed_forward), gradient, inner, (output, finish));
            }
        }
        if !self.before.is_empty() {
            let of_prepared = &mut slopes.prepared[..length];
            self.before.backward(pass, Some(input), &tape.before, gradient, of_prepared, B::Floats::empty());
            pass.kernels.add(of_input, of_prepared);
        }
        mem::swap(&mut slopes.current, &mut slopes.input);
        gradient.finish_from(self.offset);
    }
}
