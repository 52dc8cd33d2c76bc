//! chrF2: the F-score of character n-grams up to order 6, white space aside.

use super::{is_space, matches, ngrams};

/// Recall weighs twice as much as precision.
const BETA_SQUARED: f64 = 4.0;

/// For each order from 1 to 6: the hypotheses' n-grams, the references' n-grams, and the matches.
#[derive(Clone, Debug, Default)]
pub struct Chrf(pub [i64; 18]);

impl Chrf {
    /// Counts a sentence.
    pub fn add(&mut self, hypothesis: &str, reference: &str) {
        let [hypothesis, reference]: [Vec<char>; 2] = [hypothesis, reference]
            .map(|text| text.chars().filter(|&character| !is_space(character)).collect());
        // An order that the reference is too short for does not count against the hypothesis.
        for (counts, order) in self.0.chunks_exact_mut(3).zip(1..=reference.len()) {
            counts[0] += ngrams(&hypothesis, order);
            counts[1] += ngrams(&reference, order);
            counts[2] += matches(&hypothesis, &reference, order);
        }
    }

    /// The score, from 0 to 100.
    pub fn score(&self) -> f64 {
        let (mut precision, mut recall, mut orders) = (0.0, 0.0, 0.0);
        for counts in self.0.chunks_exact(3).filter(|counts| counts[0] > 0 && counts[1] > 0) {
            precision += counts[2] as f64 / counts[0] as f64;
            recall += counts[2] as f64 / counts[1] as f64;
            orders += 1.0;
        }
        if precision == 0.0 {
            return 0.0;
        }
        let (precision, recall) = (precision / orders, recall / orders);
        100.0 * ((1.0 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall))
    }
}
