//! The body of a feed-forward block.

use super::Architecture;
use super::gradient::Gradient;
use super::layout::Layout;
use super::linear::Linear;
use super::pass::Pass;
use crate::backend::Backend;
use crate::kernels::{Activation, Finish};

#[derive(Debug)]
pub struct FeedForward {
    up: Linear,
    down: Linear,
    activation: Activation,
    site: u64,
}

/// The inner rows before the activation, which ReLU does not need, and after it and the dropout.
pub struct FeedForwardTape<B: Backend> {
    raw: B::Buffer,
    active: B::Buffer,
}

impl<B: Backend> FeedForwardTape<B> {
    pub fn new(device: &B::Device, length: usize) -> Self {
        Self { raw: B::zeroed(device, length), active: B::zeroed(device, length) }
    }
}

impl FeedForward {
    pub fn new(layout: &mut Layout, prefix: &str, shape: &Architecture, side: usize) -> Self {
        let mut up = Linear::new(layout, prefix, "1", shape.width, shape.inner_widths[side]);
        up.has_relu = shape.activation == Activation::Relu;
        let down = Linear::new(layout, prefix, "2", shape.inner_widths[side], shape.width);
        Self { up, down, activation: shape.activation, site: layout.add_site() }
    }

    pub fn forward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        tape: &mut FeedForwardTape<B>,
        output: &mut B::Floats,
    ) {
        let length = pass.tokens.rows() * self.up.outputs;
        let active = &mut tape.active[..length];
        if self.activation == Activation::Relu {
            self.up.forward(pass, input, active);
        } else {
            let raw = &mut tape.raw[..length];
            self.up.forward(pass, input, raw);
            pass.kernels.activate(self.activation, raw, active);
        }
        pass.drop_out(self.site, pass.dropout.feed_forward, active);
        self.down.forward(pass, active, output);
    }

    /// From `slopes`, finishes the input's gradient in `output`.
    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        (input, tape): (&B::Floats, &FeedForwardTape<B>),
        gradient: &mut Gradient<'_, '_, B>,
        (slopes, inner): (&B::Floats, &mut B::Floats),
        (output, finish): (&mut B::Floats, Finish<'_, B::Floats>),
    ) {
        let length = pass.tokens.rows() * self.up.outputs;
        let (active, inner) = (&tape.active[..length], &mut inner[..length]);
        if self.activation == Activation::Relu {
            self.down.backward(pass, [active, slopes], gradient, inner, Finish::Gate(active));
        } else {
            self.down.backward(pass, [active, slopes], gradient, inner, Finish::Set);
            pass.kernels.activate_backward(self.activation, &tape.raw[..length], inner);
        }
        pass.drop_out(self.site, pass.dropout.feed_forward, inner);
        self.up.backward(pass, [input, inner], gradient, output, finish);
    }
}
