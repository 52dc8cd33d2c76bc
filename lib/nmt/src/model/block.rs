//! A body between its steps: a third of a decoder layer, or half of an encoder layer.

use std::mem;

use super::Architecture;
use super::attention::{Attention, AttentionTape, Cache, Kind, Memory};
use super::feed_forward::{FeedForward, FeedForwardTape};
use super::gradient::Gradient;
use super::layout::Layout;
use super::pass::Pass;
use super::steps::{Steps, StepsTape};
use crate::backend::{Backend, Floats};
use crate::kernels::{Finish, Span};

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
        let (attention, feed_forward) =
            (AttentionTape::new(device, rows * width), B::zeroed(device, rows * inner_width));
        Self { current, memory, input, prepared, attention, feed_forward }
    }
}

/// What attention can reach beyond a block's input.
pub enum Reach<'a, B: Backend> {
    /// The rows are whole sentences.
    Whole(Memory<'a, B>),
    /// Each row is the next token of a hypothesis. There is a cache for each block.
    Step { caches: &'a mut [Cache<B>], histories: &'a [u32], spans: &'a [Span] },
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
        let (offset, prefix, norm) =
            (layout.length(), format!("{layer}_{name}"), format!("{layer}_{name}_{norm}"));
        let before = Steps::new(layout, &shape.before_block, &norm, "_pre", shape.width);
        let body = match kind {
            Some(kind) => Body::Attention(Box::new(Attention::new(layout, &prefix, kind, shape.heads()))),
            None => Body::FeedForward(FeedForward::new(
                layout,
                &prefix,
                [shape.width, shape.inner_widths[side]],
                shape.activation,
            )),
        };
        Self { offset, before, body, after: Steps::new(layout, &shape.after_block, &norm, "", shape.width) }
    }

    pub fn output<'t, B: Backend>(&self, tape: &'t BlockTape<B>, length: usize) -> &'t B::Floats {
        self.after.output(&tape.after, length)
    }

    /// `number` is the block's place in its stack.
    pub fn forward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        (number, reach): (usize, &mut Reach<'_, B>),
        tape: &mut BlockTape<B>,
    ) {
        self.before.forward_from(pass, input, &mut tape.before);
        let (prepared, output) =
            (self.before.output_from(input, &tape.before), &mut tape.after.first[..input.len()]);
        match (&self.body, reach) {
            (Body::FeedForward(body), _) => body.forward(pass, prepared, &mut tape.feed_forward, output),
            (Body::Attention(body), Reach::Whole(memory)) => {
                body.forward(pass, prepared, *memory, &mut tape.attention, output)
            }
            (Body::Attention(body), Reach::Step { caches, histories, spans }) => {
                body.step(
                    pass,
                    prepared,
                    (&mut caches[number], histories, spans),
                    &mut tape.attention,
                    output,
                );
            }
        }
        self.after.forward(pass, &mut tape.after, input.len(), input);
    }

    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        (input, memory, tape): (&B::Floats, Memory<'_, B>, &BlockTape<B>),
        gradient: &mut Gradient<'_, '_, B>,
        slopes: &mut Slopes<B>,
    ) {
        let length = input.len();
        let (current, of_input) = (&mut slopes.current[..length], &mut slopes.input[..length]);
        if !self.after.adds() {
            pass.kernels.clear(of_input);
        }
        self.after.backward(pass, (None, &tape.after), gradient, current, of_input);

        // With no steps before it, the body's product adds straight to what came by the skip connection.
        let (output, finish) = match self.before.is_empty() {
            true => (&mut *of_input, Finish::Add),
            false => (&mut slopes.prepared[..length], Finish::Set),
        };
        let prepared = self.before.output_from(input, &tape.before);
        match &self.body {
            Body::Attention(body) => {
                let outputs = (output, finish, &mut slopes.memory[..memory.rows.len()]);
                body.backward(
                    pass,
                    (prepared, memory, &tape.attention),
                    gradient,
                    (current, &mut slopes.attention),
                    outputs,
                );
            }
            Body::FeedForward(body) => {
                body.backward(
                    pass,
                    (prepared, &tape.feed_forward),
                    gradient,
                    (current, &mut slopes.feed_forward),
                    (output, finish),
                );
            }
        }
        if !self.before.is_empty() {
            let of_prepared = &mut slopes.prepared[..length];
            self.before.backward(
                pass,
                (Some(input), &tape.before),
                gradient,
                of_prepared,
                B::Floats::empty(),
            );
            pass.kernels.add(of_input, of_prepared);
        }
        mem::swap(&mut slopes.current, &mut slopes.input);
        gradient.finish_from(self.offset);
    }
}
