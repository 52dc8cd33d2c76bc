//! Beam search over a batch of sentences, as Marian's or as that of transformers.

use super::workers::Work;
use crate::backend::LiveBeams;
use crate::kernels::{Candidate, NO_WORD, Span};
use crate::model::Frontier;

/// The widest beam.
pub const WIDEST_BEAM: usize = 512;
/// The most tokens of a translation.
pub const MOST_STEPS: usize = 1 << 14;
/// Marian's limit, in lengths of the source. Nearly every translation ends within it.
pub(super) const USUAL_FACTOR: usize = 3;
/// The fewest tokens that a translation gets before it is taken never to end.
const LEAST_ROOM: usize = 64;

/// What a hypothesis that ends does to its beam.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BeamRule {
    /// It takes its place with it.
    Marian,
    /// Another takes its place, until as many have ended as the beam holds, and no live one is better so far.
    Transformers,
    /// The same, until so many have ended.
    TransformersEarly,
    /// The same, until no live one can become better.
    TransformersLate,
}

/// How to search.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// Hypotheses for each sentence.
    pub beam: usize,
    /// Whether all of them are wanted. If not, a search ends once its best cannot be beaten.
    pub lists_all: bool,
    /// Whether a translation may hold `<unk>`.
    pub allows_unk: bool,
    /// A score is divided by the length to this power.
    pub normalisation: f32,
    /// This is taken from a score for each token.
    pub word_penalty: f32,
    /// Translations are cut at so many lengths of their source. By default they go on until the model ends them.
    pub length_factor: Option<f32>,
    /// They are also cut at so many tokens.
    pub most_tokens: Option<usize>,
    /// When it ends.
    pub rule: BeamRule,
}

/// A translation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hypothesis {
    /// Its ids, without `</s>`.
    pub words: Vec<u32>,
    /// The model's, or the weighted sum of an ensemble's.
    pub log_probability: f32,
    /// That of each model of an ensemble, if all hypotheses are wanted.
    pub by_model: Vec<f32>,
    /// The same after the word penalty and the normalisation, by which hypotheses are ranked.
    pub score: f32,
    /// Whether the search ended before it did.
    pub is_cut: bool,
}

/// A source's hypotheses, the best first.
pub type Beam = Vec<Hypothesis>;

impl Search {
    /// The most tokens of the translation of a source of `length`.
    pub(super) fn limit(&self, length: usize) -> usize {
        let most = self.most_tokens.unwrap_or(MOST_STEPS).max(1);
        match (self.rule, self.length_factor, self.most_tokens) {
            // Its end depends on its limit, so it cannot try a lower one first.
            (BeamRule::TransformersLate, None, Some(_)) => most,
            (_, factor, _) => {
                ((factor.unwrap_or(USUAL_FACTOR as f32) * length as f32).ceil() as usize).clamp(1, most)
            }
        }
    }

    /// The most tokens of a second try, where targets have up to `longest`. There is none past the user's own limit.
    pub(super) fn second_limit(&self, longest: usize) -> usize {
        let usual = (longest + longest / 2).max(LEAST_ROOM);
        if self.length_factor.is_some() { 0 } else { self.most_tokens.unwrap_or(usual) }
    }

    /// Whether the user has set a limit.
    pub(crate) fn is_limited(&self) -> bool {
        self.length_factor.is_some() || self.most_tokens.is_some()
    }

    /// Whether a score is anything other than the log-probability.
    pub(crate) fn weighs_length(&self) -> bool {
        self.normalisation != 0.0 || self.word_penalty != 0.0
    }

    /// The score of a hypothesis of `length` tokens, `</s>` included.
    pub(crate) fn score(&self, log_probability: f32, length: usize) -> f32 {
        (log_probability - self.word_penalty * length as f32) / (length as f32).powf(self.normalisation)
    }

    /// The length of a hypothesis that is cut at `limit`. transformers adds `</s>` to it, at no cost.
    fn length_when_cut(&self, limit: usize) -> usize {
        limit + usize::from(self.rule != BeamRule::Marian)
    }

    /// The best score that a hypothesis of `length` could still come to.
    fn hope(&self, log_probability: f32, length: usize, limit: usize) -> f32 {
        let penalty = (self.word_penalty * length as f32).min(self.word_penalty * limit as f32);
        let most = log_probability - penalty;
        most / (if most < 0.0 { limit } else { length } as f32).powf(self.normalisation)
    }

    /// Whether a sentence's search is over, given its best live hypothesis and the `finished` ones, the best first.
    fn is_over(&self, leader: f32, length: usize, limit: usize, finished: &[Hypothesis]) -> bool {
        let hope = self.hope(leader, length, self.length_when_cut(limit));
        let is_settled = !self.lists_all && finished.first().is_some_and(|best| best.score > hope);
        is_settled
            || finished.get(self.beam - 1).is_some_and(|worst| match self.rule {
                BeamRule::Marian | BeamRule::TransformersEarly => true,
                BeamRule::Transformers => worst.score >= self.score(leader, length),
                BeamRule::TransformersLate => worst.score >= hope,
            })
    }
}

/// How to search among the target's words.
pub struct Rules {
    pub search: Search,
    pub eos: u32,
    pub banned: Vec<u32>,
}

/// The hypotheses that are alive, sentence by sentence.
#[derive(Default)]
struct Beams {
    words: Vec<u32>,
    scores: Vec<f32>,
    sentences: Vec<usize>,
    /// \[hypothesis, position\]: indices into the list of all words that were fed.
    histories: Vec<u32>,
}

/// Each source's hypotheses of up to its limit of tokens, the best first. Only logits that overflow leave none.
pub fn search(
    worker: &mut dyn Work,
    Rules { search, eos, banned }: &Rules,
    sources: &[&[u32]],
    limits: &[usize],
) -> Vec<Beam> {
    let count = sources.len();
    let keys = worker.start(sources);
    let mut alive = Beams {
        words: vec![NO_WORD; count],
        scores: vec![0.0; count],
        sentences: (0..count).collect(),
        histories: (0..count as u32).collect(),
    };
    let (mut next, mut fed, mut spans, mut places) = (Beams::default(), Vec::new(), Vec::new(), Vec::new());
    let mut finished: Vec<Beam> = vec![Vec::new(); count];
    let mut candidates: Vec<Vec<Candidate>> = vec![Vec::new(); count];
    for length in 1.. {
        if alive.words.is_empty() {
            break;
        }
        fed.extend_from_slice(&alive.words);
        spans.clear();
        for rows in alive.sentences.chunk_by(PartialEq::eq) {
            let start = spans.last().map_or(0, |last: &Span| last.queries.end);
            spans.push(Span { queries: start..start + rows.len(), keys: keys[rows[0]].clone() });
        }
        let frontier = Frontier {
            words: &alive.words,
            position: length - 1,
            histories: &alive.histories,
            spans: &spans,
        };
        places.clear();
        // With twice the candidates, a beam stays full even if each of its hypotheses ends.
        let is_refilled = search.rule != BeamRule::Marian;
        places.extend(
            finished.iter().map(|done| if is_refilled { 2 * search.beam } else { search.beam - done.len() }),
        );
        let beams = LiveBeams { scores: &alive.scores, sentences: &alive.sentences, places: &places, banned };
        worker.extend(frontier, beams, &mut candidates);

        for (sentence, (candidates, finished)) in candidates.iter_mut().zip(&mut finished).enumerate() {
            let limit = limits[sentence];
            let history =
                |candidate: &Candidate| &alive.histories[candidate.row as usize * length..][..length];
            let ends = |candidate: &Candidate| candidate.word == *eos || length == limit;
            for candidate in candidates.iter().take(search.beam).filter(|candidate| ends(candidate)) {
                let earlier = history(candidate)[1..].iter().map(|&at| fed[at as usize]);
                let length = if candidate.word == *eos { length } else { search.length_when_cut(limit) };
                finished.push(Hypothesis {
                    words: earlier.chain((candidate.word != *eos).then_some(candidate.word)).collect(),
                    log_probability: candidate.score,
                    by_model: Vec::new(),
                    score: search.score(candidate.score, length),
                    is_cut: candidate.word != *eos,
                });
            }
            finished.sort_by(|one, other| other.score.total_cmp(&one.score));
            finished.truncate(search.beam);
            candidates.retain(|candidate| !ends(candidate));
            candidates.truncate(search.beam);
            if candidates.first().is_some_and(|leader| search.is_over(leader.score, length, limit, finished))
            {
                candidates.clear();
            }
            for candidate in candidates.drain(..) {
                next.histories.extend_from_slice(history(&candidate));
                next.histories.push((fed.len() + next.words.len()) as u32);
                next.words.push(candidate.word);
                next.scores.push(candidate.score);
                next.sentences.push(sentence);
            }
        }
        alive = std::mem::take(&mut next);
    }
    finished
}
