//! What is done with a row of logits: the loss and its gradient, or the best next words.

use std::ops::Range;

use super::vector::{Isa, Vector, for_vectors};
use super::{Kernels, dispatch, dispatch_alike};
use crate::backend::LiveBeams;

/// A way to extend a hypothesis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The log-probability of the hypothesis with this word.
    pub score: f32,
    pub row: u32,
    pub word: u32,
}

impl Candidate {
    /// The score to beat for a place in `best`, which is sorted and kept to `most`.
    #[inline(always)]
    fn bar(best: &[Self], most: usize) -> f32 {
        best.get(most - 1).map_or(f32::MIN, |last| last.score)
    }

    /// Takes its place in `best`, if it has one. Ties go to the earlier.
    #[inline(always)]
    pub(crate) fn compete(self, best: &mut Vec<Self>, most: usize) {
        if self.score > Self::bar(best, most) {
            best.truncate(most - 1);
            best.insert(best.partition_point(|better| better.score >= self.score), self);
        }
    }
}

/// The greatest value of a row, and its sum.
#[inline(always)]
fn survey<I: Isa>(isa: I, row: &[f32]) -> (f32, f32) {
    let (mut greatest, mut sum) = (isa.splat(f32::MIN), isa.zero());
    for_vectors!(isa, row.len(), |at, count| {
        greatest = greatest.max(isa.load_or(row, at, count, f32::MIN));
        sum = sum + isa.load(row, at, count);
    });
    (greatest.greatest(), sum.sum())
}

/// The logarithm of the sum of a row's exponentials.
#[inline(always)]
fn log_partition<I: Isa>(isa: I, row: &[f32]) -> f32 {
    let ((greatest, _), mut sum) = (survey(isa, row), isa.zero());
    for_vectors!(isa, row.len(), |at, count| {
        sum = sum + isa.exp(isa.load_or(row, at, count, f32::NEG_INFINITY) - isa.splat(greatest));
    });
    greatest + libm::logf(sum.sum())
}

impl Kernels {
    /// Writes the log-probability of each row's label.
    pub fn log_probabilities(&self, logits: &[f32], labels: &[u32], output: &mut [f32]) {
        let rows = logits.chunks_exact(logits.len() / labels.len()).zip(labels).zip(output);
        dispatch_alike!(self.cpu, |isa| for ((row, &label), output) in rows {
            *output = row[label as usize] - log_partition(isa, row);
        });
    }

    /// Returns the summed cross-entropy, with a share `smoothing` of each label spread over all words.
    /// Turns the logits into its gradient, and adds that gradient's rows to `bias_sums`, if given.
    pub fn cross_entropy(
        &self,
        logits: &mut [f32],
        labels: &[u32],
        smoothing: f32,
        mut bias_sums: Option<&mut [f32]>,
    ) -> f64 {
        let (words, mut loss) = (logits.len() / labels.len(), 0.0);
        let rows = logits.chunks_exact_mut(words).zip(labels);
        dispatch!(self.cpu.simd, |isa| for (row, &label) in rows {
            let ((greatest, total), mut sum) = (survey(isa, row), isa.zero());
            let expected = (1.0 - smoothing) * row[label as usize] + smoothing * total / words as f32;
            for_vectors!(isa, words, |at, count| {
                let weight = isa.exp(isa.load_or(row, at, count, f32::NEG_INFINITY) - isa.splat(greatest));
                isa.store(row, at, count, weight);
                sum = sum + weight;
            });
            let sum = sum.sum();
            loss += f64::from(greatest - expected + sum.ln());
            row[label as usize] -= (1.0 - smoothing) * sum;
            let (share, spread) = (isa.splat(sum.recip()), isa.splat(-smoothing / words as f32));
            for_vectors!(isa, words, |at, count| {
                let slope = isa.load(row, at, count).mul_add(share, spread);
                isa.store(row, at, count, slope);
                if let Some(sums) = &mut bias_sums {
                    isa.add_to(sums, at, count, slope);
                }
            });
        });
        loss
    }

    /// Adds to each row of `sums`, which has so many `words`, `weight` times the log-probabilities of its `logits`.
    pub fn add_log_probabilities(&self, logits: &[f32], words: usize, weight: f32, sums: &mut [f32]) {
        dispatch_alike!(
            self.cpu,
            |isa| for (row, sums) in logits.chunks(words).zip(sums.chunks_mut(words)) {
                let partition = log_partition(isa, row);
                sums.iter_mut().zip(row).for_each(|(sum, logit)| *sum += weight * (logit - partition));
            }
        );
    }

    /// Merges the best extensions of the hypotheses in `rows` into those of each sentence. Unless it `normalises` the
    /// logits, they are log-probabilities already.
    pub fn best_extensions(
        &self,
        (logits, normalises): (&mut [f32], bool),
        rows: Range<usize>,
        beams: LiveBeams<'_>,
        best: &mut [Vec<Candidate>],
    ) {
        let words = logits.len() / rows.len();
        for (row, logits) in rows.zip(logits.chunks_exact_mut(words)) {
            let (sentence, mut score) = (beams.sentences[row], beams.scores[row]);
            if normalises {
                score -= dispatch_alike!(self.cpu, |isa| log_partition(isa, logits));
            }
            self.best_words(
                logits,
                beams.banned,
                (row as u32, score),
                beams.places[sentence],
                &mut best[sentence],
            );
        }
    }

    /// Merges into `best`, which is sorted and kept to `most`, the extensions of the hypothesis in `row`, whose
    /// scores are their logits plus `base`. The `banned` words keep their probability, but are no candidates.
    fn best_words(
        &self,
        logits: &mut [f32],
        banned: &[u32],
        (row, base): (u32, f32),
        most: usize,
        best: &mut Vec<Candidate>,
    ) {
        dispatch!(self.cpu.simd, |isa| {
            for &word in banned {
                logits[word as usize] = f32::NEG_INFINITY;
            }
            let mut least = isa.splat(Candidate::bar(best, most));
            for_vectors!(isa, logits.len(), |at, count| {
                if (isa.load_or(logits, at, count, f32::NEG_INFINITY) + isa.splat(base)).any_above(least) {
                    for (word, logit) in (at as u32..).zip(&logits[at..at + count]) {
                        Candidate { score: logit + base, row, word }.compete(best, most);
                    }
                    least = isa.splat(Candidate::bar(best, most));
                }
            });
            let _ = least;
        });
    }
}
