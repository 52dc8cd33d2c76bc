//! How well a model's outputs meet labels, which may be classes, answers of yes or no, or numbers.

use muster_tensor::Array;
use xxhash_rust::xxh3::xxh3_64;

use super::explained::Explained;
use super::{Counts, Mean, Scores, are_probabilities, first_greatest, longer_axes};
use crate::Problem;

/// What PyTorch's losses pass over.
const PADDING: f32 = -100.0;

/// What labels of the scores' own shape are.
#[derive(Clone, Copy)]
enum Kind {
    /// Rows whose greatest entry is the class.
    Shares,
    /// 1 for yes. Other labels below `no` are passed over.
    Answers {
        no: f32,
    },
    Numbers,
}

fn values(labels: &Array<'_>) -> impl Iterator<Item = f32> {
    labels.numbers().into_iter().flatten().map(|label| label.as_f64() as f32)
}

impl Kind {
    fn of(files: &[&Array<'_>]) -> Self {
        let are_shares = |labels: &&Array<'_>| {
            let width = longer_axes(&labels.shape[1..]).pop().filter(|&width| width > 0);
            width.is_some_and(|width| Vec::from_iter(values(labels)).chunks(width).all(are_probabilities))
        };
        let all = || files.iter().flat_map(|labels| values(labels));
        if files.iter().all(are_shares) {
            Self::Shares
        } else if all().all(|label| [0.0, 1.0, -1.0, PADDING].contains(&label)) {
            Self::Answers { no: if all().any(|label| label == 0.0) { 0.0 } else { -1.0 } }
        } else {
            Self::Numbers
        }
    }
}

#[derive(Default)]
pub struct Accuracy<'a> {
    /// The labels of all files, so that any part of the samples is read in the same way.
    files: Vec<&'a Array<'a>>,
    kind: Option<Kind>,
    /// How often the label is among the best k scores. Of equal scores the first counts as better, as in `argmax`.
    hits: [(usize, Mean); 2],
    /// How often answers are right if the scores are logits, and if they are probabilities.
    answers: [Mean; 2],
    has_logits: bool,
    numbers: Option<Explained>,
    seen: Counts,
}

impl<'a> Accuracy<'a> {
    pub fn new(files: Vec<&'a Array<'a>>, top_k: usize) -> Self {
        Self { files, hits: [top_k, 5].map(|k| (k, Mean::default())), ..Self::default() }
    }

    pub fn add(&mut self, scores: &Scores<'_>, labels: &Array<'_>) -> Result<(), Problem> {
        let numbers = Vec::from_iter(labels.numbers()?.map(|label| label.as_f64() as f32));
        if let Some(&odd) = numbers.iter().find(|label| !label.is_finite()) {
            return Err(Problem::LabelNotFinite(odd));
        }
        let shape = longer_axes(&labels.shape[1..]);
        match &scores.shape[..] {
            [outer @ .., _] if outer == shape => self.add_classes(scores, &numbers, outer.len()),
            // As in segmentation.
            [_, inner @ ..] if inner == shape => self.add_classes(scores, &numbers, 0),
            whole if whole == shape && !numbers.is_empty() => self.add_alike(scores, &numbers),
            _ => Err(Problem::LabelShape { label: shape, scores: scores.shape.clone() }),
        }
    }

    fn add_alike(&mut self, scores: &Scores<'_>, labels: &[f32]) -> Result<(), Problem> {
        match *self.kind.get_or_insert_with(|| Kind::of(&self.files)) {
            Kind::Shares => {
                let classes = labels.chunks(scores.classes()).map(|row| first_greatest(row) as f32);
                return self.add_classes(scores, &Vec::from_iter(classes), scores.shape.len() - 1);
            }
            Kind::Answers { no } => self.add_answers(scores, labels, no),
            Kind::Numbers => {
                for (place, exact) in labels.chunks(labels.len() / scores.samples).enumerate() {
                    self.numbers.get_or_insert_default().add(&scores.shape, exact, scores.sample(place));
                }
            }
        }
        Ok(())
    }

    /// The classes lie along this `axis` of a sample's scores. Negative labels are passed over.
    fn add_classes(&mut self, scores: &Scores<'_>, labels: &[f32], axis: usize) -> Result<(), Problem> {
        let classes = scores.shape[axis];
        let stride: usize = scores.shape[axis + 1..].iter().product();
        for (place, &label) in labels.iter().enumerate().filter(|(_, label)| **label >= 0.0) {
            if label.fract() != 0.0 || label as usize >= classes {
                return Err(Problem::UnknownClass { label, classes });
            }
            let score =
                |class: usize| scores.values[(place / stride * classes + class) * stride + place % stride];
            let label = label as usize;
            let own = score(label);
            let is_better = |&class: &usize| score(class) > own || (score(class) == own && class < label);
            let better = (0..classes).filter(is_better).count();
            self.hits.iter_mut().for_each(|(k, hits)| hits.add(better < *k));
            self.seen.add(label as u64);
        }
        Ok(())
    }

    /// A sample's one row of answers is right only as a whole, as most of many labels are plainly no.
    fn add_answers(&mut self, scores: &Scores<'_>, labels: &[f32], no: f32) {
        let width = if let [width] = scores.shape[..] { width } else { 1 };
        self.has_logits |= scores.values.iter().any(|score| !(0.0..=1.0).contains(score));
        for (row, labels) in scores.values.chunks(width).zip(labels.chunks(width)) {
            let given = || row.iter().zip(labels).filter(|(_, label)| **label >= no);
            if given().next().is_some() {
                for (right, threshold) in self.answers.iter_mut().zip([0.0, 0.5]) {
                    right.add(given().all(|(&score, &label)| (score > threshold) == (label == 1.0)));
                }
                self.seen.add(xxh3_64(bytemuck::cast_slice(labels)));
            }
        }
    }

    /// Each metric that these labels give, with what the best constant answer would score.
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, f64, f64)> {
        let [(k, best), (_, five)] = self.hits;
        let all = [
            ("accuracy", best.get(), self.seen.share_of_commonest(k)),
            ("top5", five.get(), self.seen.share_of_commonest(5)),
            ("accuracy", self.answers[usize::from(!self.has_logits)].get(), self.seen.share_of_commonest(1)),
            ("r2", self.numbers.as_ref().map(Explained::share), 0.0),
        ];
        all.into_iter().filter_map(|(name, value, constant)| Some((name, value?, constant)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(shape: &[usize], values: &[f32]) -> crate::Array<'static> {
        crate::float_array("", shape, values)
    }

    fn marks(
        scores: &Array<'_>,
        labels: &Array<'_>,
        top_k: usize,
    ) -> Result<(&'static str, f64, f64), String> {
        let mut marks = Accuracy::new(vec![labels], top_k);
        marks.add(&Scores::of(scores).unwrap(), labels).map_err(|problem| problem.to_string())?;
        Ok(marks.metrics().next().unwrap())
    }

    #[test]
    fn classes_come_in_several_forms() {
        let hits =
            |scores: &Array<'_>, labels: &Array<'_>| [1, 2].map(|k| marks(scores, labels, k).unwrap().1);
        let values = [1.0, 3.0, 3.0, 5.0, 4.0, 0.0];
        let scores = array(&[2, 3, 1, 1], &values);
        assert_eq!(hits(&scores, &array(&[2], &[2.0, 0.0])), [0.5, 1.0]);
        assert_eq!(hits(&scores, &array(&[2, 1], &[2.0, 0.0])), [0.5, 1.0]);
        assert_eq!(hits(&scores, &array(&[2, 3], &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0])), [0.5, 1.0]);
        assert_eq!(hits(&array(&[1, 2, 3], &values), &array(&[1, 2], &[-100.0, 0.0])), [1.0; 2]);
        assert_eq!(hits(&array(&[1, 2, 3], &values), &array(&[1, 3], &[1.0; 3])), [2.0 / 3.0, 1.0]);
        assert!(marks(&scores, &array(&[2], &[3.0, 0.0]), 1).unwrap_err().contains("label 3"));
        assert!(marks(&scores, &array(&[2, 2], &[0.0; 4]), 1).unwrap_err().contains("no class"));
    }

    #[test]
    fn one_logit_or_probability_answers_yes_or_no() {
        for scores in [[-2.0, 0.3, 3.0, -0.1], [0.1, 0.6, 0.9, 0.4]] {
            for labels in [[0.0, 1.0, 1.0, 1.0], [-1.0, 1.0, 1.0, 1.0]] {
                let found = marks(&array(&[4, 1], &scores), &array(&[4], &labels), 1);
                assert_eq!(found, Ok(("accuracy", 0.75, 0.75)));
            }
        }
    }

    #[test]
    fn several_answers_and_numbers_are_not_read_as_one_hot_rows() {
        let scores = array(&[2, 2], &[2.0, -1.0, 4.0, -3.0]);
        assert_eq!(marks(&scores, &array(&[2, 2], &[1.0, 1.0, 1.0, 0.0]), 1), Ok(("accuracy", 0.5, 0.5)));
        assert_eq!(marks(&scores, &array(&[2, 2], &[2.0, -2.0, 4.0, -4.0]), 1), Ok(("r2", 0.5, 0.0)));
    }
}
