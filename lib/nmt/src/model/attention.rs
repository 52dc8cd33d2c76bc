//! The body of an attention block.

use super::gradient::Gradient;
use super::layout::Layout;
use super::linear::Linear;
use super::pass::Pass;
use crate::kernels::{Attended, Buffer, Finish, Heads, Span};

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
pub struct AttentionTape {
    queries: Buffer,
    keys: Buffer,
    values: Buffer,
    mixed: Buffer,
}

impl AttentionTape {
    pub fn new(length: usize) -> Self {
        let [queries, keys, values, mixed] = [length; 4].map(Buffer::zeroed);
        Self { queries, keys, values, mixed }
    }
}

/// The keys and values that a block has computed for a batch that is being translated.
#[derive(Debug, Default)]
pub struct Cache {
    keys: Vec<f32>,
    values: Vec<f32>,
}

impl Cache {
    pub fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
    }
}

/// The encoder's output, and which of its rows each target sees. The encoder itself has none.
#[derive(Clone, Copy, Default)]
pub struct Memory<'a> {
    pub rows: &'a [f32],
    pub spans: &'a [Span],
}

impl Attention {
    pub fn new(layout: &mut Layout, prefix: &str, kind: Kind, heads: Heads) -> Self {
        let width = heads.count * heads.width;
        let [queries, keys, values, output] =
            ["q", "k", "v", "o"].map(|suffix| Linear::new(layout, prefix, suffix, width, width));
        Self { kind, heads, queries, keys: keys.with_fixed_bias(), values, output, site: layout.add_site() }
    }

    fn attended<'a>(
        &self,
        pass: &Pass<'a>,
        memory: Memory<'a>,
        [queries, keys, values]: [&'a [f32]; 3],
    ) -> Attended<'a> {
        let spans = if self.kind == Kind::Context { memory.spans } else { &pass.tokens.spans };
        let mask = pass.mask(self.site, pass.dropout.attention);
        Attended {
            heads: self.heads,
            queries,
            keys,
            values,
            spans,
            is_causal: self.kind == Kind::Prefix,
            mask,
        }
    }

    pub fn forward(
        &self,
        pass: &mut Pass<'_>,
        input: &[f32],
        memory: Memory<'_>,
        tape: &mut AttentionTape,
        output: &mut [f32],
    ) {
        let seen = if self.kind == Kind::Context { memory.rows } else { input };
        self.queries.forward(pass, input, &mut tape.queries[..input.len()]);
        self.keys.forward(pass, seen, &mut tape.keys[..seen.len()]);
        self.values.forward(pass, seen, &mut tape.values[..seen.len()]);
        let attended = self.attended(pass, memory, [&tape.queries, &tape.keys, &tape.values]);
        pass.kernels.attend(attended, &mut tape.mixed);
        self.output.forward(pass, &tape.mixed[..input.len()], output);
    }

    /// From `slopes`, finishes the input's gradient in `output`, and adds the memory's to `memory_slopes`.
    pub fn backward(
        &self,
        pass: &mut Pass<'_>,
        (input, memory, tape): (&[f32], Memory<'_>, &AttentionTape),
        gradient: &mut Gradient<'_, '_>,
        (slopes, inner): (&[f32], &mut AttentionTape),
        (output, finish, memory_slopes): (&mut [f32], Finish<'_>, &mut [f32]),
    ) {
        let length = input.len();
        self.output.backward(
            pass,
            [&tape.mixed[..length], slopes],
            gradient,
            &mut inner.mixed[..length],
            Finish::Set,
        );
        let attended = self.attended(pass, memory, [&tape.queries, &tape.keys, &tape.values]);
        pass.kernels.attend_backward(
            attended,
            &inner.mixed,
            [&mut inner.queries, &mut inner.keys, &mut inner.values],
        );
        self.queries.backward(pass, [input, &inner.queries[..length]], gradient, output, finish);
        let (seen, seen_slopes) =
            if self.kind == Kind::Context { (memory.rows, memory_slopes) } else { (input, output) };
        self.keys.backward(pass, [seen, &inner.keys[..seen.len()]], gradient, seen_slopes, Finish::Add);
        self.values.backward(pass, [seen, &inner.values[..seen.len()]], gradient, seen_slopes, Finish::Add);
    }

    /// Appends the keys and values of `rows` to `cache`.
    pub fn remember(&self, pass: &mut Pass<'_>, rows: &[f32], cache: &mut Cache) {
        for (linear, cached) in [(&self.keys, &mut cache.keys), (&self.values, &mut cache.values)] {
            let start = cached.len();
            cached.resize(start + rows.len(), 0.0);
            linear.forward(pass, rows, &mut cached[start..]);
        }
    }

    /// [`Attention::forward`] for one more token of each hypothesis. `histories` lists each one's rows in the cache.
    pub fn step(
        &self,
        pass: &mut Pass<'_>,
        input: &[f32],
        (cache, histories, spans): (&mut Cache, &[u32], &[Span]),
        tape: &mut AttentionTape,
        output: &mut [f32],
    ) {
        let (queries, mixed) = (&mut tape.queries[..input.len()], &mut tape.mixed[..input.len()]);
        self.queries.forward(pass, input, queries);
        if self.kind == Kind::Context {
            let attended =
                self.attended(pass, Memory { rows: &[], spans }, [queries, &cache.keys, &cache.values]);
            pass.kernels.attend(attended, mixed);
        } else {
            self.remember(pass, input, cache);
            pass.kernels.attend_to_history(
                self.heads,
                [queries, &cache.keys, &cache.values],
                histories,
                mixed,
            );
        }
        self.output.forward(pass, mixed, output);
    }
}
