//! BLEU with one reference and exponential smoothing.

use super::{Tokeniser, is_space, matches, ngrams};

const ORDERS: usize = 4;

/// The hypotheses' length, the references' length, the matches of orders 1 to 4, and the hypotheses' n-grams.
#[derive(Clone, Debug, Default)]
pub struct Bleu(pub [i64; 10]);

impl Bleu {
    /// Counts a sentence of plain text.
    pub fn add(&mut self, tokeniser: Tokeniser, hypothesis: &str, reference: &str) {
        let texts = [hypothesis, reference].map(|text| tokeniser.separate(text));
        self.add_words(texts.each_ref().map(|text| words(text, is_space)));
    }

    /// Counts a sentence that is already cut into tokens by spaces.
    pub fn add_segmented(&mut self, hypothesis: &str, reference: &str) {
        self.add_words([hypothesis, reference].map(|text| words(text, |character| character == ' ')));
    }

    fn add_words(&mut self, [hypothesis, reference]: [Vec<&str>; 2]) {
        self.0[0] += hypothesis.len() as i64;
        self.0[1] += reference.len() as i64;
        for order in 1..=ORDERS {
            self.0[1 + order] += matches(&hypothesis, &reference, order);
            self.0[1 + ORDERS + order] += ngrams(&hypothesis, order);
        }
    }

    /// The score, from 0 to 100.
    pub fn score(&self) -> f64 {
        let [length, reference_length, counts @ ..] = self.0.map(|count| count as f64);
        let (matched, totals) = counts.split_at(ORDERS);
        if matched[0] == 0.0 || totals.contains(&0.0) {
            return 0.0;
        }
        let mut stand_in = 1.0;
        let mut log_sum = 0.0;
        for (&matched, total) in matched.iter().zip(totals) {
            if matched == 0.0 {
                stand_in /= 2.0;
            }
            log_sum += libm::log(100.0 * matched.max(stand_in) / total);
        }
        let brevity = libm::exp((1.0 - reference_length / length).min(0.0));
        brevity * libm::exp(log_sum / ORDERS as f64)
    }
}

fn words(text: &str, is_gap: impl Fn(char) -> bool) -> Vec<&str> {
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}
