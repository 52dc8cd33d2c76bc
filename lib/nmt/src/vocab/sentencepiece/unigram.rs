//! The most probable way to cut a text, by Viterbi's algorithm.
//!
//! As in SentencePiece, sums are f32, and of two equal paths the one with the longer last piece wins.

use super::proto::{Kind, Piece};
use super::trie::{Token, Trie};

/// How much less likely than the rarest piece an unknown character is.
const UNKNOWN_PENALTY: f32 = 10.0;
/// From here on a sum would lose too many digits, so it restarts at zero.
const LARGEST_SUM: f32 = 1e5;

pub struct Unigram {
    pieces: Trie,
    scores: Vec<f32>,
    unk: u32,
    unk_score: f32,
}

/// The best path found so far to a byte of the text.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    score: f32,
    /// Of its last piece; 0 while there is no path.
    length: u32,
    id: u32,
}

impl Unigram {
    pub fn new(pieces: &[Piece], unk: u32) -> Self {
        let score = |piece: &Piece| match piece.kind() {
            // Above any sum of log probabilities, and above two shorter symbols.
            Kind::UserDefined => (0.1 * (piece.text.len() - 1) as f64) as f32,
            _ => piece.score,
        };
        let normal = pieces.iter().filter(|piece| piece.kind() == Kind::Normal);
        Self {
            pieces: Trie::of_pieces(pieces, &[Kind::Normal, Kind::UserDefined]),
            scores: pieces.iter().map(score).collect(),
            unk,
            unk_score: normal.map(|piece| piece.score).fold(f32::MAX, f32::min) - UNKNOWN_PENALTY,
        }
    }

    /// Fills the empty `tokens` with the pieces of `text`. `best` is scratch space.
    pub fn cut(&self, text: &str, best: &mut Vec<Arrival>, tokens: &mut Vec<Token>) {
        best.clear();
        best.resize(text.len() + 1, Arrival::default());
        let mut frontier = 0;
        for (start, character) in text.char_indices() {
            let mut so_far = best[start].score;
            if so_far.abs() > LARGEST_SUM {
                best[start..=frontier.max(start)].iter_mut().for_each(|arrival| arrival.score -= so_far);
                so_far = 0.0;
            }
            let mut offer = |length: usize, id, score: f32| {
                let (arrival, score) = (&mut best[start + length], so_far + score);
                if arrival.length == 0 || score > arrival.score {
                    *arrival = Arrival { score, length: length as u32, id };
                }
                frontier = frontier.max(start + length);
            };
            let mut is_known = false;
            self.pieces.prefixes(&text.as_bytes()[start..], |length, id| {
                is_known |= length == character.len_utf8();
                offer(length, id, self.scores[id as usize]);
            });
            if !is_known {
                offer(character.len_utf8(), self.unk, self.unk_score);
            }
        }
        let mut end = text.len();
        while end > 0 {
            let Arrival { length, id, .. } = best[end];
            tokens.push(Token { id, length: length as usize });
            end -= length as usize;
        }
        tokens.reverse();
    }
}
