//! Fits a unigram model (Kudo 2018, "Subword Regularization"): expectation maximisation estimates the
//! probabilities of many candidates, those that the text misses least are dropped, and so on down to the size.
//!
//! Counts cross threads as integers and logarithms are portable, so the result is the same anywhere.

use rayon::prelude::*;

use super::lattice::{Lattice, Word};
use super::sample::LONGEST_WORD;

/// The fixed-point 1.
const UNIT: f64 = (1 << 20) as f64;
/// Its power of [`LONGEST_WORD`] is still a float, so paths are summed without logarithms.
const LEAST_PROBABILITY: f64 = 1e-9;
/// A candidate that is expected less often than this in the whole text is not worth an id.
const LEAST_COUNT: f64 = 0.5;
const DISCOUNT: f64 = 0.5;
/// `exp(digamma(0.5))`. A character that only ever occurs inside longer pieces keeps this weight.
const LEAST_WEIGHT: f64 = 0.14;
const STEPS_PER_ROUND: usize = 2;

/// At most `size` pieces, every character among them, with their log probabilities; the likeliest first.
pub fn fit(mut lattice: Lattice, occurrences: &[u64], size: usize) -> Vec<(String, f32)> {
    // The first guess is the amount of text that each candidate covers.
    let covered =
        occurrences.iter().zip(&lattice.candidates).map(|(&count, piece)| count * piece.length() as u64);
    let mut counts = refined(&lattice, covered.map(|count| count as f64).collect());
    // Only here may the size fall short. Later, a piece that falls out of use stays if none can take its place.
    let size = size.min((0..counts.len()).filter(|&piece| is_useful(&lattice, &counts, piece)).count());
    while counts.len() > size {
        let stays = survivors(&lattice, &counts, size);
        lattice.retain(&stays);
        let left = counts.into_iter().zip(stays).filter_map(|(count, stays)| stays.then_some(count));
        counts = refined(&lattice, left.collect());
    }
    let mut pieces: Vec<(String, f32)> = (lattice.candidates.iter().zip(probabilities(&counts)))
        .map(|(piece, probability)| {
            (lattice.characters(piece.span()).iter().collect(), libm::log(probability) as f32)
        })
        .collect();
    pieces.sort_by(|one, other| other.1.total_cmp(&one.1));
    pieces
}

fn refined(lattice: &Lattice, counts: Vec<f64>) -> Vec<f64> {
    (0..STEPS_PER_ROUND).fold(counts, |counts, _| expected_counts(lattice, &probabilities(&counts)))
}

fn is_useful(lattice: &Lattice, counts: &[f64], piece: usize) -> bool {
    counts[piece] >= LEAST_COUNT || lattice.candidates[piece].length() == 1
}

/// The discount starves rare candidates, much as the digamma function of a sparse Bayesian prior does.
fn probabilities(counts: &[f64]) -> Vec<f64> {
    let weights = counts.iter().map(|count| (count - DISCOUNT).max(LEAST_WEIGHT));
    let total: f64 = weights.clone().sum();
    weights.map(|weight| (weight / total).max(LEAST_PROBABILITY)).collect()
}

/// How often each candidate is used, over all the ways to cut each word.
fn expected_counts(lattice: &Lattice, probabilities: &[f64]) -> Vec<f64> {
    // Each task has a table of its own, so there are only a few for each thread.
    let share = lattice.words.len().div_ceil(4 * rayon::current_num_threads()).max(1024);
    let tables = lattice.words.par_chunks(share).map(|words| {
        let mut counts = vec![0; probabilities.len()];
        words.iter().for_each(|word| count_word(lattice, probabilities, word, &mut counts));
        counts
    });
    let sums = tables.reduce_with(|mut sums, counts| {
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        sums
    });
    sums.into_iter().flatten().map(|sum| sum as f64 / UNIT).collect()
}

/// The forward-backward algorithm.
fn count_word(lattice: &Lattice, probabilities: &[f64], word: &Word, counts: &mut [u64]) {
    // The probability of the characters before each position, and of those from it on.
    let (mut before, mut after) = ([0.0; LONGEST_WORD + 1], [0.0; LONGEST_WORD + 1]);
    (before[0], after[word.span.len()]) = (1.0, 1.0);
    for (offset, position) in word.span.clone().enumerate() {
        for (piece, length) in lattice.starting_at(position) {
            before[offset + length] += before[offset] * probabilities[piece];
        }
    }
    let (whole, weight) = (before[word.span.len()], word.count as f64 * UNIT);
    for (offset, position) in word.span.clone().enumerate().rev() {
        let scale = before[offset] / whole * weight;
        for (piece, length) in lattice.starting_at(position) {
            let onward = probabilities[piece] * after[offset + length];
            after[offset] += onward;
            counts[piece] += (scale * onward) as u64;
        }
    }
}

/// Which candidates enter the next round.
fn survivors(lattice: &Lattice, counts: &[f64], size: usize) -> Vec<bool> {
    let probabilities = probabilities(counts);
    // How much the log likelihood of the text would fall without a candidate.
    let worth = |piece: usize| match lattice.candidates[piece].length() {
        1 => f64::INFINITY,
        _ if !is_useful(lattice, counts, piece) => f64::NEG_INFINITY,
        _ => counts[piece] * libm::log(probabilities[piece] / next_best(lattice, &probabilities, piece)),
    };
    let mut ranked: Vec<_> = (0..counts.len()).into_par_iter().map(|piece| (worth(piece), piece)).collect();
    ranked.par_sort_by(|one, other| other.0.total_cmp(&one.0));
    let useful = ranked.partition_point(|&(worth, _)| worth > f64::NEG_INFINITY);
    // Each worth assumes that all the others stay, so the last steps are small.
    let kept = if useful / 2 > size { useful * 3 / 4 } else { useful * 9 / 10 };
    let mut stays = vec![false; counts.len()];
    ranked.iter().take(kept.max(size)).for_each(|&(_, piece)| stays[piece] = true);
    stays
}

/// The probability of the best way to spell `piece` without it.
fn next_best(lattice: &Lattice, probabilities: &[f64], piece: usize) -> f64 {
    let span = lattice.candidates[piece].span();
    let mut best = [0.0_f64; LONGEST_WORD + 1];
    best[0] = 1.0;
    for (offset, position) in span.clone().enumerate() {
        for (part, length) in lattice.starting_at(position).filter(|&(part, _)| part != piece) {
            best[offset + length] = best[offset + length].max(best[offset] * probabilities[part]);
        }
    }
    best[span.len()]
}
