//! BLEU with one reference, the tokeniser `13a` and exponential smoothing.

use super::{is_space, matches, ngrams};

const ORDERS: usize = 4;

/// The hypotheses' length, the references' length, the matches of orders 1 to 4, and the hypotheses' n-grams.
#[derive(Clone, Debug, Default)]
pub struct Bleu(pub [i64; 10]);

impl Bleu {
    /// Counts a sentence of plain text.
    pub fn add(&mut self, hypothesis: &str, reference: &str) {
        let texts = [hypothesis, reference].map(set_punctuation_apart);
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

/// The rules of `mteval-v13a`. Each sees the result of the one before, so their order matters.
fn set_punctuation_apart(text: &str) -> String {
    const REPLACED: [(&str, &str); 6] =
        [("<skipped>", ""), ("-\n", ""), ("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];
    let text = text.trim_end_matches(is_space).to_owned();
    let text = REPLACED.iter().fold(text, |text, (old, new)| text.replace(old, new));
    let mut spaced = String::from(' ');
    for character in text.chars().chain([' ']) {
        if character.is_ascii_punctuation() && !matches!(character, '\'' | ',' | '-' | '.') {
            spaced.extend([' ', character, ' ']);
        } else {
            spaced.push(character);
        }
    }
    let is_stop = |character| matches!(character, '.' | ',');
    let spaced =
        rewrite_pairs(&spaced, |a, b| (!a.is_ascii_digit() && is_stop(b)).then_some([a, ' ', b, ' ']));
    let spaced =
        rewrite_pairs(&spaced, |a, b| (is_stop(a) && !b.is_ascii_digit()).then_some([' ', a, ' ', b]));
    rewrite_pairs(&spaced, |a, b| (a.is_ascii_digit() && b == '-').then_some([a, ' ', b, ' ']))
}

/// Rewrites neighbours from the left and without overlap, as a regular expression does.
fn rewrite_pairs(text: &str, rule: impl Fn(char, char) -> Option<[char; 4]>) -> String {
    let mut rewritten = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        match characters.peek().and_then(|&second| rule(first, second)) {
            Some(replacement) => {
                rewritten.extend(replacement);
                characters.next();
            }
            None => rewritten.push(first),
        }
    }
    rewritten
}
