//! Beam search over a batch of sentences, as Marian's: a hypothesis that ends takes its place in the beam with it.

use crate::Error;
use crate::backend::{Backend, Contest};
use crate::kernels::{Candidate, NO_WORD, Span};
use crate::model::{Decoding, Frontier, Transformer, Weights, Workspace};
use crate::options::Options;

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
    pub(super) allows_unk: bool,
    normalisation: f32,
    word_penalty: f32,
    length_factor: Option<f32>,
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

impl Search {
    /// Reads and checks it.
    pub fn from_options(options: &Options) -> Result<Self, Error> {
        Ok(Self {
            beam: options.number("beam-size", 1..=WIDEST_BEAM)?,
            lists_all: false,
            allows_unk: options.switch("allow-unk")?,
            normalisation: options.number("normalize", 0.0..=8.0)?,
            word_penalty: options.number("word-penalty", -1e3..=1e3)?,
            length_factor: options.optional_number("max-length-factor", 0.01..=1e3)?,
        })
    }

    /// The most tokens of the translation of a source of `length`.
    pub(super) fn limit(&self, length: usize) -> usize {
        ((self.length_factor.unwrap_or(USUAL_FACTOR as f32) * length as f32).ceil() as usize)
            .clamp(1, MOST_STEPS)
    }

    /// The most tokens of a second try, where targets have up to `longest`. There is none past the user's own limit.
    pub(super) fn second_limit(&self, longest: usize) -> usize {
        if self.has_given_limit() { 0 } else { (longest + longest / 2).max(LEAST_ROOM) }
    }

    /// Whether the user has asked for translations to be cut.
    pub fn has_given_limit(&self) -> bool {
        self.length_factor.is_some()
    }

    /// Whether a score is anything other than the log-probability.
    pub fn weighs_length(&self) -> bool {
        self.normalisation != 0.0 || self.word_penalty != 0.0
    }

    /// The score of a hypothesis of `length` tokens, `</s>` included.
    pub fn score(&self, log_probability: f32, length: usize) -> f32 {
        (log_probability - self.word_penalty * length as f32) / (length as f32).powf(self.normalisation)
    }

    /// The best score that a hypothesis of `length` could still come to.
    fn hope(&self, log_probability: f32, length: usize, limit: usize) -> f32 {
        let penalty = (self.word_penalty * length as f32).min(self.word_penalty * limit as f32);
        let most = log_probability - penalty;
        most / (if most < 0.0 { limit } else { length } as f32).powf(self.normalisation)
    }
}

/// What a search needs to know of the target's vocabulary.
pub struct Words {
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
    (model, weights): (&Transformer, &Weights<B>),
    (search, words): (&Search, &Words),
    sources: &[&[u32]],
    limits: &[usize],
    (space, state): (&mut Workspace<B>, &mut Decoding<B>),
) -> Vec<Vec<Hypothesis>> {
    let count = sources.len();
    let keys = model.start_decoding(weights, sources, space, state);
    let mut alive = Beams {
        words: vec![NO_WORD; count],
        scores: vec![0.0; count],
        sentences: (0..count).collect(),
        histories: (0..count as u32).collect(),
    };
    let (mut next, mut fed, mut spans, mut places) = (Beams::default(), Vec::new(), Vec::new(), Vec::new());
    let mut finished: Vec<Vec<Hypothesis>> = vec![Vec::new(); count];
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
        let contest = Contest {
            scores: &alive.scores,
            sentences: &alive.sentences,
            places: &places,
            banned: &words.banned,
        };
        model.step(weights, frontier, (space, state), |kernels, rows, logits| {
            kernels.extend_beams(logits, rows, contest, &mut candidates);
        });

        for (sentence, (candidates, finished)) in candidates.iter_mut().zip(&mut finished).enumerate() {
            let limit = limits[sentence];
            let history =
                |candidate: &Candidate| &alive.histories[candidate.row as usize * length..][..length];
            for candidate in
                candidates.extract_if(.., |candidate| candidate.word == words.eos || length == limit)
            {
                let earlier = history(&candidate)[1..].iter().map(|&at| fed[at as usize]);
                finished.push(Hypothesis {
                    words: earlier.chain((candidate.word != words.eos).then_some(candidate.word)).collect(),
                    log_probability: candidate.score,
                    score: search.score(candidate.score, length),
                    is_cut: candidate.word != words.eos,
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
