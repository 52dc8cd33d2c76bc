//! Translating and scoring. A sentence's result does not depend on the others in its batch.

mod beam;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use beam::{Hypothesis, Search};
use rayon::prelude::*;

use crate::model::{Decoding, Piece, Transformer, Weights, Workspace};
use crate::vocab::Vocabulary;
use beam::{WIDEST_BEAM, Words};

/// The hypotheses of a batch: enough that reading the weights is a small part of each step.
const BATCH_ROWS: usize = WIDEST_BEAM;
/// A batch's source tokens, and those times the beam, which decide the size of its caches.
const BATCH_TOKENS: usize = 4096;
const BATCH_CACHE: usize = 16 << 10;

/// A model with each thread's memory for using it.
pub struct Translator<'a> {
    model: &'a Transformer,
    weights: &'a Weights,
    search: Search,
    words: Words,
    workers: Vec<Worker>,
}

struct Worker {
    space: Workspace,
    state: Decoding,
    piece: Piece,
}

impl<'a> Translator<'a> {
    /// For sentences of up to `longest` tokens, on rayon's threads.
    pub fn new(
        model: &'a Transformer,
        weights: &'a Weights,
        target: &Vocabulary,
        search: Search,
        longest: usize,
    ) -> Self {
        let mut banned = target.never_produced();
        banned.extend((!search.allows_unk).then_some(target.unk()));
        let size = model.architecture().words[1] as u32;
        banned.extend(target.size() as u32..size);
        banned.retain(|&word| word < size && word != target.eos());
        let rows = BATCH_TOKENS.max(longest);
        let worker = |_| Worker {
            space: model.workspace(weights.simd(), rows, longest.max(search.limit(longest)), false),
            state: Decoding::default(),
            piece: Piece::with_capacity(rows),
        };
        Self {
            model,
            weights,
            search,
            words: Words { eos: target.eos(), banned },
            workers: (0..rayon::current_num_threads()).map(worker).collect(),
        }
    }

    /// The hypotheses of each source, the best first. Sources end in `</s>`; one with nothing else translates to nothing.
    pub fn translate(&mut self, sources: &[&[u32]]) -> Vec<Vec<Hypothesis>> {
        let Self { model, weights, search, words, workers } = self;
        let lengths = sources.iter().map(|source| source.len()).enumerate().filter(|&(_, length)| length > 1);
        let batches = batches(
            lengths.collect(),
            workers.len(),
            BATCH_ROWS / search.beam,
            BATCH_TOKENS.min(BATCH_CACHE / search.beam),
        );
        let mut results = vec![vec![Hypothesis::default()]; sources.len()];
        share(workers, &batches, &mut results, |worker, batch| {
            let sources = Vec::from_iter(batch.iter().map(|&at| sources[at]));
            beam::search((model, weights), (search, words), &sources, (&mut worker.space, &mut worker.state))
        });
        results
    }

    /// The log-probability of each pair's target. Both sides end in `</s>`.
    pub fn score(&mut self, pairs: &[[Vec<u32>; 2]]) -> Vec<f64> {
        let lengths = pairs.iter().map(|[source, target]| source.len().max(target.len())).enumerate();
        let batches = batches(lengths.collect(), self.workers.len(), usize::MAX, BATCH_TOKENS / 4);
        let mut results = vec![0.0; pairs.len()];
        share(&mut self.workers, &batches, &mut results, |worker, batch| {
            worker.piece.clear();
            batch.iter().for_each(|&at| worker.piece.push([&pairs[at][0], &pairs[at][1]], 0));
            self.model.score(self.weights, &worker.piece, &mut worker.space)
        });
        results
    }
}

/// Groups numbered sentences of like length, so that a batch's searches end together. The longest come first.
fn batches(
    mut lengths: Vec<(usize, usize)>,
    threads: usize,
    most_sentences: usize,
    most_tokens: usize,
) -> Vec<Vec<usize>> {
    lengths.sort_by_key(|&(_, length)| std::cmp::Reverse(length));
    let total: usize = lengths.iter().map(|(_, length)| length).sum();
    let (most_tokens, mut tokens) = (most_tokens.min(total.div_ceil(threads)), 0);
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for (number, length) in lengths {
        match batches.last_mut() {
            Some(batch) if batch.len() < most_sentences && tokens + length <= most_tokens => {
                batch.push(number)
            }
            _ => {
                batches.push(vec![number]);
                tokens = 0;
            }
        }
        tokens += length;
    }
    batches
}

/// Lets each worker take the next batch when it is free, and puts each sentence's result in its place.
fn share<T: Send>(
    workers: &mut [Worker],
    batches: &[Vec<usize>],
    results: &mut [T],
    work: impl Fn(&mut Worker, &[usize]) -> Vec<T> + Sync,
) {
    let next = AtomicUsize::new(0);
    let take_batches = |worker: &mut Worker| {
        let own = std::iter::from_fn(|| batches.get(next.fetch_add(1, Ordering::Relaxed)));
        Vec::from_iter(own.flat_map(|batch| batch.iter().copied().zip(work(worker, batch))))
    };
    let done: Vec<Vec<(usize, T)>> = workers.par_iter_mut().with_max_len(1).map(take_batches).collect();
    done.into_iter().flatten().for_each(|(at, result)| results[at] = result);
}
