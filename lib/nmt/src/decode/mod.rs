//! Translating and scoring. A sentence's result does not depend on the others in its batch.

mod beam;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use beam::{Hypothesis, Search};
use rayon::prelude::*;

use crate::backend::Backend;
use crate::model::{Decoding, Piece, Placed, Transformer, Weights, Workspace};
use crate::vocab::Vocabulary;
use beam::{USUAL_FACTOR, WIDEST_BEAM, Words};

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
    fn search(
        &mut self,
        rules: (&Search, &Words),
        sources: &[&[u32]],
        limits: &[usize],
    ) -> Vec<Vec<Hypothesis>>;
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
    fn search(
        &mut self,
        rules: (&Search, &Words),
        sources: &[&[u32]],
        limits: &[usize],
    ) -> Vec<Vec<Hypothesis>> {
        beam::search((self.model, self.weights), rules, sources, limits, (&mut self.space, &mut self.state))
    }

    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64> {
        self.piece.clear();
        pairs.iter().for_each(|[source, target]| self.piece.push([source, target], 0));
        self.model.score(self.weights, &self.piece, &mut self.space)
    }
}

impl<'a> Translator<'a> {
    /// For input of up to `longest` tokens, and translations that are expected to have up to `longest_target`, on
    /// rayon's threads. After a GPU's failure, results mean nothing.
    pub fn new(
        model: &'a Transformer,
        weights: impl Into<Placed<'a>>,
        target: &Vocabulary,
        search: Search,
        longest: usize,
        longest_target: usize,
    ) -> Self {
        let positions = longest.max(search.limit(longest)).max(search.second_limit(longest_target));
        Self::on(weights.into(), model, target, search, [BATCH_TOKENS.max(longest), positions])
    }

    fn on(
        weights: Placed<'a>,
        model: &'a Transformer,
        target: &Vocabulary,
        search: Search,
        sizes: [usize; 2],
    ) -> Self {
        let mut banned = target.never_produced();
        banned.extend((!search.allows_unk).then_some(target.unk()));
        let size = model.architecture().words[1] as u32;
        banned.extend(target.size() as u32..size);
        banned.retain(|&word| word < size && word != target.eos());
        let workers = match weights {
            Placed::Cpu(shared) => {
                (0..rayon::current_num_threads()).map(|_| Worker::boxed(model, shared, sizes)).collect()
            }
            Placed::Gpus(copies) => copies.iter().map(|copy| Worker::boxed(model, copy, sizes)).collect(),
        };
        Self { search, words: Words { eos: target.eos(), banned }, workers }
    }

    /// The hypotheses of each source, the best first. Sources end in `</s>`; one with nothing else translates to nothing.
    ///
    /// Unless the user has set a limit, a translation that reaches the usual one is searched again, with room for
    /// `longest_target` of its number. If it does not end even so, the model is repeating itself, and the first
    /// result stands.
    pub fn translate(
        &mut self,
        sources: &[&[u32]],
        longest_target: impl Fn(usize) -> usize,
    ) -> Vec<Vec<Hypothesis>> {
        let search = self.search;
        let mut limits = Vec::from_iter(sources.iter().map(|source| search.limit(source.len())));
        let lengths = sources.iter().map(|source| source.len()).enumerate().filter(|&(_, length)| length > 1);
        let mut results = self.search_some(sources, &limits, lengths.collect());

        let mut unfinished = Vec::new();
        for (at, hypotheses) in results.iter().enumerate() {
            let shown = if search.lists_all { hypotheses.len() } else { 1 };
            let limit = search.second_limit(longest_target(at));
            if limit > limits[at] && hypotheses.iter().take(shown).any(|hypothesis| hypothesis.is_cut) {
                limits[at] = limit;
                // It takes the memory of a source whose usual limit this is.
                unfinished.push((at, limit.div_ceil(USUAL_FACTOR).max(sources[at].len())));
            }
        }
        let mut again = self.search_some(sources, &limits, unfinished.clone());
        for (at, _) in unfinished {
            if again[at].first().is_some_and(|best| !best.is_cut) {
                results[at] = std::mem::take(&mut again[at]);
            }
        }
        results
    }

    /// Searches for the sources whose numbers `lengths` has. The others translate to nothing.
    fn search_some(
        &mut self,
        sources: &[&[u32]],
        limits: &[usize],
        lengths: Vec<(usize, usize)>,
    ) -> Vec<Vec<Hypothesis>> {
        let Self { search, words, workers } = self;
        let batches = batches(
            lengths,
            workers.len(),
            BATCH_ROWS / search.beam,
            BATCH_TOKENS.min(BATCH_CACHE / search.beam),
        );
        let mut results = vec![vec![Hypothesis::default()]; sources.len()];
        share(workers, &batches, &mut results, |worker, batch| {
            let (sources, limits): (Vec<_>, Vec<_>) =
                batch.iter().map(|&at| (sources[at], limits[at])).unzip();
            worker.search((search, words), &sources, &limits)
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
