//! Several models that search together. As in Marian, a word's score is the weighted sum of their log-probabilities.

use std::ops::Range;
use std::sync::Arc;

use super::beam::Beam;
use super::workers::{Placed, Work, Worker};
use crate::backend::LiveBeams;
use crate::kernels::{Candidate, Kernels};
use crate::model::{Frontier, Transformer};

/// One of the models of a search.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub model: &'a Arc<Transformer>,
    pub weights: &'a dyn Placed,
    /// What its log-probabilities are multiplied by.
    pub factor: f32,
}

/// One thread's or GPU's workers of all models, each with its factor.
struct Ensemble<'a> {
    members: Vec<(Worker<'a>, f32)>,
    kernels: Kernels,
    words: usize,
    /// \[hypothesis, word\].
    sums: Vec<f32>,
}

/// One for each thread or GPU, for up to `rows` tokens a side in sentences of up to `longest`. All `members` have the
/// same words, and lie on the same devices.
pub fn workers<'a>(members: &[Member<'a>], rows: usize, longest: usize) -> Vec<Box<dyn Work + 'a>> {
    let of = |member: &Member<'a>| member.weights.workers(member.model, rows, longest).into_iter();
    let mut all = Vec::from_iter(members.iter().map(of));
    if let [Member { factor: 1.0, .. }] = members {
        return all.swap_remove(0).map(|worker| worker as _).collect();
    }
    let (cpu, words) = (members[0].weights.cpu(), members[0].model.architecture.words[1]);
    let next =
        || all.iter_mut().zip(members).map(|(own, member)| Some((own.next()?, member.factor))).collect();
    let join = |members| Ensemble { members, kernels: Kernels::new(cpu, 1, 1), words, sums: Vec::new() };
    std::iter::from_fn(next).map(|members| Box::new(join(members)) as _).collect()
}

impl Work for Ensemble<'_> {
    fn start(&mut self, sources: &[&[u32]]) -> Vec<Range<usize>> {
        self.members.iter_mut().fold(Vec::new(), |_, (member, _)| member.start(sources))
    }

    fn extend(&mut self, frontier: Frontier<'_>, beams: LiveBeams<'_>, best: &mut [Vec<Candidate>]) {
        let Self { ref mut members, ref kernels, words, ref mut sums } = *self;
        sums.clear();
        sums.resize(frontier.words.len() * words, 0.0);
        for (member, factor) in members {
            member.for_logits(frontier, &mut |rows, logits| {
                kernels.add_log_probabilities(logits, words, *factor, &mut sums[rows.start * words..]);
            });
        }
        kernels.best_extensions((sums, false), 0..frontier.words.len(), beams, best);
    }

    fn itemise(&mut self, source: &[u32], beam: &mut Beam, eos: u32) {
        for hypothesis in beam {
            let end = (!hypothesis.is_cut).then_some(eos);
            let pair = [source.to_vec(), hypothesis.words.iter().copied().chain(end).collect()];
            hypothesis.by_model =
                self.members.iter_mut().map(|(member, _)| member.score(&[&pair])[0] as f32).collect();
        }
    }

    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64> {
        let mut sums = vec![0.0; pairs.len()];
        for (member, factor) in &mut self.members {
            sums.iter_mut()
                .zip(member.score(pairs))
                .for_each(|(sum, score)| *sum += f64::from(*factor) * score);
        }
        sums
    }
}
