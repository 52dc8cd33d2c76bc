//! How like a reference's a model's outputs are.

use std::collections::BTreeMap;

use super::explained::Explained;
use super::{Counts, Mean, Scores, are_probabilities, first_greatest};

/// Keeps the divergence finite where a model gives a probability of exactly zero.
const LEAST_PROBABILITY: f64 = 1e-12;
/// A classifier's best class has at least this mean probability. An embedding's softmax is far flatter.
const LEAST_CONFIDENCE: f64 = 0.3;
/// It gives no class more than this share of the samples, and uses all its classes or this many. Of unlike quantities,
/// the same few are always the greatest.
const LARGEST_SHARE: f64 = 0.9;
const CLASSES_IN_USE: usize = 8;

#[derive(Default)]
pub struct Likeness {
    /// The share of rows with the same greatest score.
    agreement: Mean,
    /// Of each sample's output as one vector.
    cosine: Mean,
    /// From the reference's probabilities, in nats a row.
    kl: Mean,
    /// By output.
    explained: BTreeMap<String, Explained>,
    /// The name of the first output.
    main: Option<String>,
    /// Of the reference's first output: its best classes, their probability, and its shape.
    winners: Counts,
    confidence: Mean,
    shape: Vec<usize>,
}

fn log_probabilities(row: &[f32], are_probabilities: bool) -> Vec<f64> {
    let row = row.iter().map(|&score| f64::from(score));
    if are_probabilities {
        let total = row.clone().sum::<f64>().max(LEAST_PROBABILITY);
        return row.map(|probability| (probability / total).max(LEAST_PROBABILITY).ln()).collect();
    }
    let top = row.clone().fold(f64::MIN, f64::max);
    let log_total = top + row.clone().map(|score| (score - top).exp()).sum::<f64>().ln();
    row.map(|score| score - log_total).collect()
}

/// Of a `row` of scores from the `exact` one, in nats; and the greatest exact probability.
pub fn divergence(row: &[f32], exact: &[f32]) -> (f64, f64) {
    let are_probabilities = are_probabilities(exact);
    let [row, exact] = [row, exact].map(|row| log_probabilities(row, are_probabilities));
    let terms = exact.iter().zip(row).map(|(exact, found)| exact.exp() * (exact - found));
    (terms.sum::<f64>().max(0.0), exact.iter().copied().fold(f64::MIN, f64::max).exp())
}

pub fn cosine(one: &[f32], other: &[f32]) -> f64 {
    let dot = |one: &[f32], other: &[f32]| {
        one.iter().zip(other).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
    };
    let lengths = (dot(one, one) * dot(other, other)).sqrt();
    if lengths > 0.0 { dot(one, other) / lengths } else { (one == other).into() }
}

impl Likeness {
    /// Adds all samples of one output. Agreement and divergence are of the first one alone.
    pub fn add(&mut self, found: &Scores<'_>, reference: &Scores<'_>) {
        let is_main = self.main.get_or_insert_with(|| found.name.to_owned()) == found.name;
        for place in 0..reference.samples {
            let explained = self.explained.entry(found.name.to_owned()).or_default();
            let exact = reference.sample(place);
            if found.shape != reference.shape {
                explained.add(&reference.shape, exact, &vec![0.0; exact.len()]);
                self.cosine.add(0.0);
                is_main.then(|| self.agreement.add(0.0));
                continue;
            }
            let own = found.sample(place);
            explained.add(&reference.shape, exact, own);
            // A single number is always its own greatest, and has no direction but its sign.
            if reference.shape.is_empty() {
                continue;
            }
            self.cosine.add(cosine(own, exact));
            if is_main {
                self.shape.clone_from(&reference.shape);
                let rows = own.chunks(found.classes()).zip(exact.chunks(found.classes()));
                rows.for_each(|(row, exact)| self.add_row(row, exact));
            }
        }
    }

    fn add_row(&mut self, row: &[f32], exact: &[f32]) {
        let (best, (divergence, confidence)) = (first_greatest(exact), divergence(row, exact));
        self.agreement.add(first_greatest(row) == best);
        self.winners.add(best as u64);
        self.confidence.add(confidence);
        self.kl.add(divergence);
    }

    /// Each metric that means something for these outputs.
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let fidelity = self.explained.values().map(Explained::share).reduce(f64::min);
        let all = [
            ("agreement", self.agreement.get()),
            ("cosine", self.cosine.get()),
            ("kl", self.kl.get()),
            ("fidelity", fidelity),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// The agreement of a model that always gives the same class.
    pub fn constant_agreement(&self) -> f64 {
        self.winners.share_of_commonest(1)
    }

    /// Whether the reference's outputs differ between samples.
    pub fn varies(&self) -> bool {
        self.explained.values().any(Explained::varies)
    }

    /// How many rows of scores were compared.
    pub fn rows(&self) -> u64 {
        self.agreement.count
    }

    /// The reference's only output, if its values look like a row of scores for classes.
    pub fn classifying_output(&self) -> Option<&str> {
        let [classes] = self.shape[..] else { return None };
        self.main.as_deref().filter(|_| {
            self.explained.len() == 1
                && self.confidence.get() >= Some(LEAST_CONFIDENCE)
                && self.constant_agreement() <= LARGEST_SHARE
                && self.winners.0.len() >= classes.min(CLASSES_IN_USE)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn likeness(shape: &[usize], found: &[f32], exact: &[f32]) -> BTreeMap<&'static str, f64> {
        let mut likeness = Likeness::default();
        let arrays = [found, exact].map(|values| crate::float_array("", shape, values));
        let [found, exact] = arrays.each_ref().map(|array| Scores::of(array).unwrap());
        likeness.add(&found, &exact);
        likeness.metrics().collect()
    }

    #[test]
    fn logits_and_probabilities_give_the_same_divergence() {
        // Half ln(5/9) + half ln 5.
        for as_logits in [false, true] {
            let [found, exact] =
                [[0.9_f32, 0.1], [0.5, 0.5]].map(|row| row.map(|p| if as_logits { p.ln() + 3.0 } else { p }));
            assert!((likeness(&[1, 2], &found, &exact)["kl"] - 0.510_825_6).abs() < 1e-6);
        }
    }

    #[test]
    fn a_single_number_has_only_a_fidelity() {
        let reversed = likeness(&[3, 1], &[3.0, 2.0, 1.0], &[1.0, 2.0, 3.0]);
        assert_eq!(reversed, BTreeMap::from([("fidelity", -3.0)]));
    }

    #[test]
    fn a_constant_answer_has_no_fidelity_however_near_it_lies() {
        let found = likeness(&[2, 2], &[1000.0, 5.0, 1000.0, 5.0], &[999.0, 4.0, 1001.0, 6.0]);
        assert!(
            found["agreement"] == 1.0 && found["cosine"] > 0.9999 && found["fidelity"] == 0.0,
            "{found:?}"
        );
    }
}
