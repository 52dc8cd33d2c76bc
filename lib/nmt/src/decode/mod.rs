//! Translating and scoring. A sentence's result does not depend on the others in its batch.

mod beam;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use beam::{Hypothesis, Search};
use rayon::prelude::*;

use crate::backend::Backend;
use crate::model::{Decoding, Piece, Placed, Transformer, Weights, Workspace};
use crate::vocab::Vocabulary;
use beam::{WIDEST_BEAM, Words};

/// The hypotheses of a batch: enough that reading the weights is a small part of each step.
const BATCH_ROWS: usize = WIDEST_BEAM;
/// A batch's source tokens, and those times the beam, which decide the size of its caches.
const BATCH_TOKENS: usize = 4096;
const BATCH_CACHE: usize = 16 << 10;

/// A model with each thread's or GPU's memory for using it.
pub struct Translator<'a> {
    search: Search,
    words: Words,
    workers: Vec<Box<dyn Work + 'a>>,
}

/// What is done with a batch, on either back end.
trait Work: Send {
    fn search(&mut self, rules: (&Search, &Words), sources: &[&[u32]]) -> Vec<Vec<Hypothesis>>;
    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64>;
}

struct Worker<'a, B: Backend> {
    model: &'a Transformer,
    weights: &'a Weights<B>,
    space: Workspace<B>,
    state: Decoding<B>,
    piece: Piece,
}

impl<'a, B: Backend> Worker<'a, B> {
    fn boxed(
        model: &'a Transformer,
        weights: &'a Weights<B>,
        [rows, longest]: [usize; 2],
    ) -> Box<dyn Work + 'a> {
        let space = model.workspace(&weights.device, rows, longest, false);
        Box::new(Self {
            model,
            weights,
            space,
            state: Decoding::default(),
            piece: Piece::with_capacity(rows),
        })
    }
}

impl<B: Backend> Work for Worker<'_, B> {
    fn search(&mut self, rules: (&Search, &Words), sources: &[&[u32]]) -> Vec<Vec<Hypothesis>> {
        beam::search((self.model, self.weights), rules, sources, (&mut self.space, &mut self.state))
    }

    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64> {
        self.piece.clear();
        pairs.iter().for_each(|[source, target]| self.piece.push([source, target], 0));
        self.model.score(self.weights, &self.piece, &mut self.space)
    }
}

impl<'a> Translator<'a> {
    /// For sentences of up to `longest` tokens, on rayon's threads. After a GPU's failure, results mean nothing.
    pub fn new(
        model: &'a Transformer,
        weights: impl Into<Placed<'a>>,
        target: &Vocabulary,
        search: Search,
        longest: usize,
    ) -> Self {
        Self::on(weights.into(), model, target, search, longest)
    }

    fn on(
        weights: Placed<'a>,
        model: &'a Transformer,
        target: &Vocabulary,
        search: Search,
        longest: usize,
    ) -> Self {
        let mut banned = target.never_produced();
        banned.extend((!search.allows_unk).then_some(target.unk()));
        let size = model.architecture().words[1] as u32;
        banned.extend(target.size() as u32..size);
        banned.retain(|&word| word < size && word != target.eos());
        let sizes = [BATCH_TOKENS.max(longest), longest.max(search.limit(longest))];
        let workers = match weights {
            Placed::Cpu(shared) => {
                (0..rayon::current_num_threads()).map(|_| Worker::boxed(model, shared, sizes)).collect()
            }
            Placed::Gpus(copies) => copies.iter().map(|copy| Worker::boxed(model, copy, sizes)).collect(),
        };
        Self { search, words: Words { eos: target.eos(), banned }, workers }
    }

    /// The hypotheses of each source, the best first. Sources end in `</s>`; one with nothing else translates to nothing.
    pub fn translate(&mut self, sources: &[&[u32]]) -> Vec<Vec<Hypothesis>> {
        let Self { search, words, workers } = self;
        let lengths = sources.iter().map(|source| source.len()).enumerate().filter(|&(_, length)| length > 1);
        let batches = batches(
            lengths.collect(),
            workers.len(),
            BATCH_ROWS / search.beam,
            BATCH_TOKENS.min(BATCH_CACHE / search.beam),
        );
        let mut results = vec![vec![Hypothesis::default()]; sources.len()];
        share(workers, &batches, &mut results, |worker, batch| {
            worker.search((search, words), &Vec::from_iter(batch.iter().map(|&at| sources[at])))
        });
        results
    }

    /// The log-probability of each pair's target. Both sides end in `</s>`.
    pub fn score(&mut self, pairs: &[[Vec<u32>; 2]]) -> Vec<f64> {
        let lengths = pairs.iter().map(|[source, target]| source.len().max(target.len())).enumerate();
        let batches = batches(lengths.collect(), self.workers.len(), usize::MAX, BATCH_TOKENS / 4);
        let mut results = vec![0.0; pairs.len()];
        share(&mut self.workers, &batches, &mut results, |worker, batch| {
            worker.score(&Vec::from_iter(batch.iter().map(|&at| &pairs[at])))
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
    workers: &mut [Box<dyn Work + '_>],
    batches: &[Vec<usize>],
    results: &mut [T],
    work: impl Fn(&mut dyn Work, &[usize]) -> Vec<T> + Sync,
) {
    let next = AtomicUsize::new(0);
    let take_batches = |worker: &mut dyn Work| {
        let own = std::iter::from_fn(|| batches.get(next.fetch_add(1, Ordering::Relaxed)));
        Vec::from_iter(own.flat_map(|batch| batch.iter().copied().zip(work(worker, batch))))
    };
    let done: Vec<Vec<(usize, T)>> =
        workers.par_iter_mut().with_max_len(1).map(|worker| take_batches(&mut **worker)).collect();
    done.into_iter().flatten().for_each(|(at, result)| results[at] = result);
}
