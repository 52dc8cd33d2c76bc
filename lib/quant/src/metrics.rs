//! Accuracy against labels, and likeness to another model's outputs.

use std::borrow::Cow;

use muster_formats::tensor::{Array, Codec, Dtype};

/// Keeps the divergence finite where a model gives a probability of exactly zero.
const LEAST_PROBABILITY: f64 = 1e-12;

/// The values of a tensor of any float type.
pub fn floats_of<'a>(array: &'a Array<'_>) -> Option<Cow<'a, [f32]>> {
    match (array.dtype, bytemuck::try_cast_slice(&array.bytes)) {
        (Dtype::F32, Ok(values)) => Some(Cow::Borrowed(values)),
        _ if Codec::of(array.dtype).ok()?.is_float => {
            Some(array.numbers().ok()?.map(|number| number.as_f64() as f32).collect())
        }
        _ => None,
    }
}

/// A float output, as rows of scores along its last axis that is longer than 1.
pub struct Scores<'a> {
    values: Cow<'a, [f32]>,
    /// Of one sample.
    shape: Vec<usize>,
}

impl<'a> Scores<'a> {
    /// `None` unless it is of floats, and is the output of one sample or starts with the axis of `samples`.
    pub fn of(array: &'a Array<'_>, samples: usize) -> Option<Self> {
        let shape = array.shape.strip_prefix(&[samples]).or((samples == 1).then_some(&array.shape))?;
        Some(Self {
            values: floats_of(array)?,
            shape: shape.iter().copied().filter(|&length| length != 1).collect(),
        })
    }

    pub fn is_one_row(&self) -> bool {
        self.shape.len() == 1
    }

    pub fn is_finite(&self) -> bool {
        self.values.iter().all(|value| value.is_finite())
    }

    fn classes(&self) -> usize {
        self.shape.last().map_or(1, |&length| length.max(1))
    }

    fn sample(&self, place: usize) -> &[f32] {
        let size = self.shape.iter().product::<usize>();
        &self.values[place * size..][..size]
    }
}

/// A running mean.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    fn add(&mut self, value: impl Into<f64>) {
        self.sum += value.into();
        self.count += 1;
    }

    pub fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

fn first_greatest(row: &[f32]) -> usize {
    (0..row.len()).fold(0, |best, place| if row[place] > row[best] { place } else { best })
}

/// How often the label is among the best few scores. Of equal scores the first counts as better, as in `argmax`.
pub struct Hits(pub Vec<(usize, Mean)>);

impl Hits {
    /// `labels` holds classes, of which negative ones are passed over, or else rows whose greatest entry is the class.
    pub fn add(&mut self, scores: &Scores<'_>, labels: &Array<'_>) -> Result<(), String> {
        let numbers: Vec<f64> =
            labels.numbers().map_err(|error| error.to_string())?.map(|label| label.as_f64()).collect();
        let shape: Vec<usize> = labels.shape[1..].iter().copied().filter(|&length| length != 1).collect();
        let (classes, stride, numbers) = match &scores.shape[..] {
            [outer @ .., classes] if outer == shape => (*classes, 1, numbers),
            // As in segmentation.
            [classes, inner @ ..] if inner == shape => (*classes, inner.iter().product(), numbers),
            whole @ &[.., classes] if whole == shape && classes > 0 => {
                let class = |row: &[f64]| {
                    first_greatest(&Vec::from_iter(row.iter().map(|&entry| entry as f32))) as f64
                };
                (classes, 1, numbers.chunks(classes).map(class).collect())
            }
            _ => {
                return Err(format!(
                    "a sample's label has the shape {shape:?} and its scores {:?}, so it names no class; give a command as the metric",
                    scores.shape
                ));
            }
        };
        for (place, &label) in
            numbers.iter().enumerate().filter(|(_, label)| label.is_nan() || **label >= 0.0)
        {
            if label.fract() != 0.0 || label >= classes as f64 {
                return Err(format!(
                    "the label {label} is none of the model's {classes} classes; count them from 0"
                ));
            }
            let score =
                |class: usize| scores.values[(place / stride * classes + class) * stride + place % stride];
            let (label, own) = (label as usize, score(label as usize));
            let better = (0..classes)
                .filter(|&class| score(class) > own || (score(class) == own && class < label))
                .count();
            self.0.iter_mut().for_each(|(k, hits)| hits.add(better < *k));
        }
        Ok(())
    }
}

/// How like a reference's the outputs are.
#[derive(Default)]
pub struct Likeness {
    /// The share of rows with the same greatest score.
    pub agreement: Mean,
    /// Of each sample's output as one vector.
    pub cosine: Mean,
    /// From the reference's probabilities, in nats a row.
    pub kl: Mean,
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

impl Likeness {
    /// Adds the first `samples` of one output. Agreement and divergence are of the `is_main` one alone.
    pub fn add(&mut self, found: &Scores<'_>, reference: &Scores<'_>, samples: usize, is_main: bool) {
        for place in 0..samples {
            if found.shape != reference.shape {
                self.cosine.add(0.0);
                is_main.then(|| self.agreement.add(0.0));
                continue;
            }
            let (one, other) = (found.sample(place), reference.sample(place));
            let dot = |one: &[f32], other: &[f32]| {
                one.iter().zip(other).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
            };
            let lengths = (dot(one, one) * dot(other, other)).sqrt();
            self.cosine.add(if lengths > 0.0 { dot(one, other) / lengths } else { (one == other).into() });
            for (row, exact) in
                one.chunks(found.classes()).zip(other.chunks(found.classes())).filter(|_| is_main)
            {
                self.agreement.add(first_greatest(row) == first_greatest(exact));
                let are_probabilities =
                    exact.iter().all(|&score| score >= 0.0) && (exact.iter().sum::<f32>() - 1.0).abs() < 1e-3;
                let [row, exact] = [row, exact].map(|row| log_probabilities(row, are_probabilities));
                self.kl.add(
                    exact
                        .iter()
                        .zip(row)
                        .map(|(exact, found)| exact.exp() * (exact - found))
                        .sum::<f64>()
                        .max(0.0),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(shape: &[usize], values: &[f32]) -> Array<'static> {
        Array {
            name: String::new(),
            dtype: Dtype::F32,
            shape: shape.to_vec(),
            bytes: bytemuck::cast_slice(values).to_vec().into(),
        }
    }

    fn hits(scores: &Array<'_>, labels: &Array<'_>) -> Result<[Option<f64>; 2], String> {
        let mut hits = Hits(vec![(1, Mean::default()), (2, Mean::default())]);
        hits.add(&Scores::of(scores, labels.shape[0]).unwrap(), labels)?;
        Ok([0, 1].map(|place| hits.0[place].1.get()))
    }

    #[test]
    fn labels_come_in_several_forms() {
        let values = [1.0, 3.0, 3.0, 5.0, 4.0, 0.0];
        let (scores, expected) = (array(&[2, 3, 1, 1], &values), Ok([Some(0.5), Some(1.0)]));
        assert_eq!(hits(&scores, &array(&[2], &[2.0, 0.0])), expected);
        assert_eq!(hits(&scores, &array(&[2, 1], &[2.0, 0.0])), expected);
        assert_eq!(hits(&scores, &array(&[2, 3], &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0])), expected);
        assert_eq!(hits(&array(&[1, 2, 3], &values), &array(&[1, 2], &[-100.0, 0.0])), Ok([Some(1.0); 2]));
        assert_eq!(
            hits(&array(&[1, 2, 3], &values), &array(&[1, 3], &[1.0; 3])),
            Ok([Some(2.0 / 3.0), Some(1.0)])
        );
        assert!(hits(&scores, &array(&[2], &[3.0, 0.0])).unwrap_err().contains("label 3"));
        assert!(
            hits(&array(&[2, 1], &[0.2, 0.9]), &array(&[2], &[0.0, 1.0])).unwrap_err().contains("no class")
        );
    }

    #[test]
    fn logits_and_probabilities_give_the_same_divergence() {
        // Half ln(5/9) + half ln 5.
        for as_logits in [false, true] {
            let [found, exact] = [[0.9_f32, 0.1], [0.5, 0.5]]
                .map(|row| array(&[1, 2], &row.map(|p| if as_logits { p.ln() + 3.0 } else { p })));
            let mut likeness = Likeness::default();
            likeness.add(&Scores::of(&found, 1).unwrap(), &Scores::of(&exact, 1).unwrap(), 1, true);
            assert!((likeness.kl.get().unwrap() - 0.510_825_6).abs() < 1e-6);
        }
    }
}
