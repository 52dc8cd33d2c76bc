//! Beam search over a batch of sentences, as Marian's: a hypothesis that ends takes its place in the beam with it.

use crate::backend::{Backend, LiveBeams};
use crate::kernels::{Candidate, NO_WORD, Span};
use crate::model::{Frontier, Weights, Workspace};

/// The widest beam.
pub const WIDEST_BEAM: usize = 512;
/// The most tokens of a translation.
const MOST_STEPS: usize = 1 << 14;
/// Marian's limit, in lengths of the source. Nearly every translation ends within it.
pub(super) const USUAL_FACTOR: usize = 3;
/// The fewest tokens that a translation gets before it is taken never to end.
const LEAST_ROOM: usize = 64;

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
}

/// A translation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hypothesis {
    /// Its ids, without `</s>`.
    pub words: Vec<u32>,
    /// The model's.
    pub log_probability: f32,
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
        ((self.length_factor.unwrap_or(USUAL_FACTOR as f32) * length as f32).ceil() as usize)
            .clamp(1, MOST_STEPS)
    }

    /// The most tokens of a second try, where targets have up to `longest`. There is none past the user's own limit.
    pub(super) fn second_limit(&self, longest: usize) -> usize {
        if self.length_factor.is_some() { 0 } else { (longest + longest / 2).max(LEAST_ROOM) }
    }

    /// Whether a score is anything other than the log-probability.
    pub(crate) fn weighs_length(&self) -> bool {
        self.normalisation != 0.0 || self.word_penalty != 0.0
    }

    /// The score of a hypothesis of `length` tokens, `</s>` included.
    pub(crate) fn score(&self, log_probability: f32, length: usize) -> f32 {
        (log_probability - self.word_penalty * length as f32) / (length as f32).powf(self.normalisation)
    }

    /// The best score that a hypothesis of `length` could still come to.
    fn hope(&self, log_probability: f32, length: usize, limit: usize) -> f32 {
        let penalty = (self.word_penalty * length as f32).min(self.word_penalty * limit as f32);
        let most = log_probability - penalty;
        most / (if most < 0.0 { limit } else { length } as f32).powf(self.normalisation)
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
pub fn search<B: Backend>(
    weights: &Weights<B>,
    Rules { search, eos, banned }: &Rules,
    sources: &[&[u32]],
    limits: &[usize],
    space: &mut Workspace<B>,
) -> Vec<Beam> {
    let count = sources.len();
    let keys = space.start_decoding(weights, sources);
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
        places.extend(finished.iter().map(|finished| search.beam - finished.len()));
        let beams = LiveBeams { scores: &alive.scores, sentences: &alive.sentences, places: &places, banned };
        space.step(weights, frontier, |kernels, rows, logits| {
            kernels.extend_beams(logits, rows, beams, &mut candidates);
        });

        for (sentence, (candidates, finished)) in candidates.iter_mut().zip(&mut finished).enumerate() {
            let limit = limits[sentence];
            let history =
                |candidate: &Candidate| &alive.histories[candidate.row as usize * length..][..length];
            for candidate in candidates.extract_if(.., |candidate| candidate.word == *eos || length == limit)
            {
                let earlier = history(&candidate)[1..].iter().map(|&at| fed[at as usize]);
                finished.push(Hypothesis {
                    words: earlier.chain((candidate.word != *eos).then_some(candidate.word)).collect(),
                    log_probability: candidate.score,
                    score: search.score(candidate.score, length),
                    is_cut: candidate.word != *eos,
                });
            }
            let is_settled = |leader: &Candidate| {
                finished.iter().any(|done| done.score > search.hope(leader.score, length, limit))
            };
            if !search.lists_all && candidates.first().is_some_and(is_settled) {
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
    for hypotheses in &mut finished {
        hypotheses.sort_by(|one, other| other.score.total_cmp(&one.score));
    }
    finished
}
