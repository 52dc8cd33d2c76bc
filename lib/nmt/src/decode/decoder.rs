//! Sorts sentences into batches, and shares those among the workers.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::beam::{self, Beam, BeamRule, Hypothesis, Rules, Search, USUAL_FACTOR, WIDEST_BEAM};
use super::ensemble::{self, Member};
use super::workers::Work;
use crate::Error;
use crate::error::require;
use crate::vocab::Vocabulary;

/// The hypotheses of a batch: enough that reading the weights is a small part of each step.
const BATCH_ROWS: usize = WIDEST_BEAM;
/// A batch's source tokens, and those times the beam, which decide the size of its caches.
const BATCH_TOKENS: usize = 4096;
const BATCH_CACHE: usize = 16 << 10;

/// Some sentences, each by its number and its length.
type Lengths = Vec<(usize, usize)>;

/// One model or more, with each thread's or GPU's memory for using them.
pub struct Decoder<'a> {
    rules: Rules,
    members: Vec<Member<'a>>,
    workers: Vec<Box<dyn Work + 'a>>,
}

impl<'a> Decoder<'a> {
    /// For input of up to `longest` tokens, and translations that are expected to have up to `longest_target`.
    pub fn new(
        members: Vec<Member<'a>>,
        target: &Vocabulary,
        search: Search,
        longest: usize,
        longest_target: usize,
    ) -> Result<Self, Error> {
        require((1..=WIDEST_BEAM).contains(&search.beam), "beam", search.beam, "1 to 512")?;
        let banned = target.banned(members[0].model.architecture.words[1], search.allows_unk);
        let positions = longest.max(search.limit(longest)).max(search.second_limit(longest_target));
        let workers = ensemble::workers(&members, BATCH_TOKENS.max(positions), positions);
        Ok(Self { rules: Rules { search, eos: target.eos(), banned }, members, workers })
    }

    fn check(&self) -> Result<(), Error> {
        Ok(self.members.iter().try_for_each(|member| member.weights.check())?)
    }

    /// The hypotheses of each source, the best first. Sources end in `</s>`; one with nothing else translates to nothing.
    ///
    /// A translation that reaches the usual limit is searched again, up to the user's. Without one it gets room for
    /// `longest_target` of its number; if it does not end even so, the model is repeating itself, and the first
    /// result stands.
    pub fn translate(
        &mut self,
        sources: &[&[u32]],
        longest_target: impl Fn(usize) -> usize,
    ) -> Result<Vec<Beam>, Error> {
        let search = self.rules.search;
        let mut limits = Vec::from_iter(sources.iter().map(|source| search.limit(source.len())));
        let lengths = sources.iter().map(|source| source.len()).enumerate().filter(|&(_, length)| length > 1);
        let mut results = self.search_some(sources, &limits, lengths.collect());

        let mut unfinished = Vec::new();
        for (at, hypotheses) in results.iter().enumerate() {
            let counted =
                if search.lists_all || search.rule != BeamRule::Marian { hypotheses.len() } else { 1 };
            let limit = search.second_limit(longest_target(at));
            if limit > limits[at] && hypotheses.iter().take(counted).any(|hypothesis| hypothesis.is_cut) {
                limits[at] = limit;
                // It takes the memory of a source whose usual limit this is.
                unfinished.push((at, limit.div_ceil(USUAL_FACTOR).max(sources[at].len())));
            }
        }
        let mut again = self.search_some(sources, &limits, unfinished.clone());
        for (at, _) in unfinished {
            if again[at].first().is_some_and(|best| !best.is_cut || search.is_limited()) {
                results[at] = std::mem::take(&mut again[at]);
            }
        }
        self.check().map(|()| results)
    }

    /// Searches for the sources whose numbers `lengths` has. The others translate to nothing.
    fn search_some(&mut self, sources: &[&[u32]], limits: &[usize], lengths: Lengths) -> Vec<Beam> {
        let Self { rules, workers, .. } = self;
        let beam = rules.search.beam;
        let batches =
            batches(lengths, workers.len(), BATCH_ROWS / beam, BATCH_TOKENS.min(BATCH_CACHE / beam));
        let mut results = vec![vec![Hypothesis::default()]; sources.len()];
        share(workers, &batches, &mut results, |worker, batch| {
            let (sources, limits): (Vec<_>, Vec<_>) =
                batch.iter().map(|&at| (sources[at], limits[at])).unzip();
            let mut beams = beam::search(worker, rules, &sources, &limits);
            for (source, beam) in sources.iter().zip(&mut beams).filter(|_| rules.search.lists_all) {
                worker.itemise(source, beam, rules.eos);
            }
            beams
        });
        results
    }

    /// The log-probability of each pair's target. Both sides end in `</s>`.
    pub fn score(&mut self, pairs: &[[Vec<u32>; 2]]) -> Result<Vec<f64>, Error> {
        let lengths = pairs.iter().map(|[source, target]| source.len().max(target.len())).enumerate();
        let batches = batches(lengths.collect(), self.workers.len(), usize::MAX, BATCH_TOKENS / 4);
        let mut results = vec![0.0; pairs.len()];
        share(&mut self.workers, &batches, &mut results, |worker, batch| {
            worker.score(&Vec::from_iter(batch.iter().map(|&at| &pairs[at])))
        });
        self.check().map(|()| results)
    }
}

/// Groups numbered sentences of like length, so that a batch's searches end together. The longest come first.
fn batches(
    mut lengths: Lengths,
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
