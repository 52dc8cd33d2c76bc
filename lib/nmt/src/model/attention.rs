//! The body of an attention block.

use super::gradient::Gradient;
use super::layout::Layout;
use super::linear::Linear;
use super::pass::Pass;
use crate::backend::{Backend, Floats};
use crate::kernels::{Attended, Finish, Heads};

/// What the queries attend to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Their whole sentence.
    Sentence,
    /// Their sentence up to themselves.
    Prefix,
    /// The encoder's output.
    Context,
}

#[derive(Debug)]
pub struct Attention {
    pub kind: Kind,
    heads: Heads,
    queries: Linear,
    keys: Linear,
    values: Linear,
    output: Linear,
    site: u64,
}

/// The queries, keys and values, and the heads' mixtures; or the gradients of these.
pub struct AttentionTape<B: Backend> {
    queries: B::Buffer,
    keys: B::Buffer,
    values: B::Buffer,
    mixed: B::Buffer,
}

impl<B: Backend> AttentionTape<B> {
    pub fn new(device: &B::Device, length: usize) -> Self {
        let [queries, keys, values, mixed] = [(); 4].map(|()| B::zeroed(device, length));
        Self { queries, keys, values, mixed }
    }
}

/// The keys and values that a block has computed for a batch that is being translated.
pub struct Cache<B: Backend> {
    keys: B::Buffer,
    values: B::Buffer,
    /// The floats of each that are in use.
    length: usize,
}

impl<B: Backend> Cache<B> {
    pub fn new(device: &B::Device) -> Self {
        Self { keys: B::zeroed(device, 0), values: B::zeroed(device, 0), length: 0 }
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Room for `more` floats at the end of the keys, and of the values.
    fn extend(&mut self, kernels: &B, more: usize) -> [&mut B::Floats; 2] {
        let (start, end) = (self.length, self.length + more);
        self.length = end;
        [&mut self.keys, &mut self.values].map(|buffer| {
            if buffer.len() < end {
                let old = std::mem::replace(buffer, B::zeroed(kernels.device(), 2 * end));
                kernels.copy(&mut buffer[..start], &old[..start]);
            }
            &mut buffer[start..end]
        })
    }
}

impl Attention {
    pub fn new(layout: &mut Layout, prefix: &str, kind: Kind, heads: Heads) -> Self {
        let width = heads.count * heads.width;
        let [queries, keys, values, output] =
            ["q", "k", "v", "o"].map(|suffix| Linear::new(layout, prefix, suffix, width, width));
        Self { kind, heads, queries, keys: keys.with_fixed_bias(), values, output, site: layout.add_site() }
    }

    fn attended<'a, B: Backend>(
        &self,
        pass: &Pass<'a, B>,
        [queries, keys, values]: [&'a B::Floats; 3],
    ) -> Attended<'a, B::Floats> {
        let spans = if self.kind == Kind::Context { pass.context } else { &pass.tokens.spans };
        let mask = pass.mask(self.site, pass.dropout.attention);
        let is_causal = self.kind == Kind::Prefix;
        Attended { heads: self.heads, queries, keys, values, spans, is_causal, mask }
    }

    pub fn forward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        tape: &mut AttentionTape<B>,
        output: &mut B::Floats,
    ) {
        let seen = if self.kind == Kind::Context { pass.memory } else { input };
        self.queries.forward(pass, input, &mut tape.queries[..input.len()]);
        self.keys.forward(pass, seen, &mut tape.keys[..seen.len()]);
        self.values.forward(pass, seen, &mut tape.values[..seen.len()]);
        let attended = self.attended(pass, [&tape.queries, &tape.keys, &tape.values]);
        pass.kernels.attend(attended, &mut tape.mixed);
        self.output.forward(pass, &tape.mixed[..input.len()], output);
    }

    /// From `slopes`, finishes the input's gradient in `output`, and adds the memory's to `memory_slopes`.
    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        (input, tape): (&B::Floats, &AttentionTape<B>),
        gradient: &mut Gradient<'_, '_, B>,
        (slopes, inner): (&B::Floats, &mut AttentionTape<B>),
        (output, finish, memory_slopes): (&mut B::Floats, Finish<'_, B::Floats>, &mut B::Floats),
    ) {
        let length = input.len();
        let AttentionTape { queries, keys, values, mixed } = inner;
        let mixed = &mut mixed[..length];
        self.output.backward(pass, [&tape.mixed[..length], slopes], gradient, mixed, Finish::Set);
        let attended = self.attended(pass, [&tape.queries, &tape.keys, &tape.values]);
        pass.kernels.attend_backward(attended, mixed, [queries, keys, values]);
        self.queries.backward(pass, [input, &queries[..length]], gradient, output, finish);
        let seen = if self.kind == Kind::Context { pass.memory } else { input };
        let of_seen = if self.kind == Kind::Context { &mut memory_slopes[..seen.len()] } else { output };
        self.keys.backward(pass, [seen, &keys[..seen.len()]], gradient, of_seen, Finish::Add);
        self.values.backward(pass, [seen, &values[..seen.len()]], gradient, of_seen, Finish::Add);
    }

    /// Appends the keys and values of `rows` to `cache`.
    pub fn remember<B: Backend>(&self, pass: &mut Pass<'_, B>, rows: &B::Floats, cache: &mut Cache<B>) {
        let [keys, values] = cache.extend(pass.kernels, rows.len());
        self.keys.forward(pass, rows, keys);
        self.values.forward(pass, rows, values);
    }

    /// [`Attention::forward`] for one more token of each hypothesis. `histories` lists each one's rows in the cache.
    pub fn step<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        cache: &mut Cache<B>,
        histories: &[u32],
        tape: &mut AttentionTape<B>,
        output: &mut B::Floats,
    ) {
        let (queries, mixed) = (&mut tape.queries[..input.len()], &mut tape.mixed[..input.len()]);
        self.queries.forward(pass, input, queries);
        if self.kind == Kind::Context {
            let attended = self.attended(pass, [queries, &cache.keys, &cache.values]);
            pass.kernels.attend(attended, mixed);
        } else {
            self.remember(pass, input, cache);
            let inputs = [&*queries, &cache.keys, &cache.values];
            pass.kernels.attend_to_history(self.heads, inputs, histories, mixed);
        }
        self.output.forward(pass, mixed, output);
    }
}
