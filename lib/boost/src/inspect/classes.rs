//! Scores for forecasts of classes, or of a yes or no.

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Rows;
use crate::model::Outlook;

/// A sure forecast that was wrong costs as much as one of this chance, and not infinitely much.
const LEAST_CHANCE: f64 = f64::EPSILON;
/// The points of the reliability plot.
const GROUPS: f64 = 10.0;

/// A forecast chance of one class, and the weight of the rows with that which were of the class, and were not.
#[derive(Clone, Copy, Default)]
struct Chance {
    forecast: f64,
    ones: f64,
    zeros: f64,
}

/// How well probabilities foretold classes. A target between 0 and 1 counts as partly each.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassScore {
    /// The mean of −ln of the probability given to what happened.
    pub log_loss: f64,
    /// The share of rows whose class was the likeliest. Of equals, the first counts.
    pub accuracy: f64,
    /// The chance that a row of a class had a higher probability of it than another row, with ties as half. Among more
    /// than two classes it is the mean over those that the rows have. `None` if they have only one.
    pub auc: Option<f64>,
    /// For each true class by name, the rows or their weight by the name of the likeliest.
    pub confusion: Map<String, Value>,
    /// The mean probability and the share that came true, in groups of about equal weight.
    #[serde(skip)]
    pub(super) reliability: Vec<(f64, f64)>,
}

/// Gathers a [`ClassScore`].
pub struct ClassTally {
    names: Vec<String>,
    /// For each class. Of two, only the second has them.
    chances: Vec<Vec<Chance>>,
    /// [true class, likeliest]
    confusion: Vec<Vec<f64>>,
    surprise: f64,
}

impl ClassTally {
    /// Without `names`, the classes are 0 and 1.
    pub fn new(names: &[String]) -> Self {
        let names = if names.is_empty() { vec!["0".to_owned(), "1".to_owned()] } else { names.to_vec() };
        let count = names.len();
        Self {
            names,
            chances: vec![Vec::new(); count],
            confusion: vec![vec![0.0; count]; count],
            surprise: 0.0,
        }
    }

    pub fn add(&mut self, outlook: &Outlook, rows: &Rows) {
        let count = self.names.len();
        for (row, &target) in rows.targets.iter().enumerate().filter(|&(row, _)| rows.weight(row) > 0.0) {
            let (weight, mean) = (rows.weight(row), outlook.forecasts[row].mean);
            let chances =
                if count == 2 { &[1.0 - mean, mean] } else { &outlook.probabilities[row * count..][..count] };
            let likeliest = Outlook::likeliest(chances);
            for (class, &forecast) in chances.iter().enumerate() {
                let ones = weight * (1.0 - (target - class as f64).abs()).max(0.0);
                self.surprise += ones * surprise(forecast);
                self.confusion[class][likeliest] += ones;
                if count > 2 || class == 1 {
                    self.chances[class].push(Chance { forecast, ones, zeros: weight - ones });
                }
            }
        }
    }

    /// Some row must have had weight.
    pub fn finish(mut self) -> ClassScore {
        let total: f64 = self.confusion.iter().flatten().sum();
        let right: f64 = self.confusion.iter().enumerate().map(|(class, row)| row[class]).sum();
        self.chances.iter_mut().for_each(merge_ties);
        let aucs = Vec::from_iter(self.chances.iter().filter_map(|chances| auc(chances)));
        let mut all = self.chances.concat();
        merge_ties(&mut all);
        let count = |&rows: &f64| {
            if rows.fract() == 0.0 && rows < 1e15 { Value::from(rows as u64) } else { rows.into() }
        };
        let by_name =
            |row: &Vec<f64>| Value::Object(self.names.iter().cloned().zip(row.iter().map(count)).collect());
        ClassScore {
            log_loss: self.surprise / total,
            accuracy: right / total,
            auc: (!aucs.is_empty()).then(|| aucs.iter().sum::<f64>() / aucs.len() as f64),
            confusion: self.names.iter().cloned().zip(self.confusion.iter().map(by_name)).collect(),
            reliability: reliability(&all, all.iter().map(|row| row.ones + row.zeros).sum()),
        }
    }
}

/// Also puts them in ascending order.
fn merge_ties(rows: &mut Vec<Chance>) {
    rows.par_sort_by(|one, other| one.forecast.total_cmp(&other.forecast));
    rows.dedup_by(|row, kept| {
        let is_tie = row.forecast == kept.forecast;
        if is_tie {
            (kept.ones, kept.zeros) = (kept.ones + row.ones, kept.zeros + row.zeros);
        }
        is_tie
    });
}

fn auc(ascending: &[Chance]) -> Option<f64> {
    let sum = |term: fn(&Chance) -> f64| ascending.iter().map(term).sum::<f64>();
    let (ones, zeros) = (sum(|row| row.ones), sum(|row| row.zeros));
    let (mut zeros_below, mut area) = (0.0, 0.0);
    for row in ascending {
        area += row.ones * ((zeros_below + row.zeros / 2.0) / zeros);
        zeros_below += row.zeros;
    }
    (ones > 0.0 && zeros > 0.0).then_some(area / ones)
}

pub fn surprise(chance: f64) -> f64 {
    -libm::log(chance.max(LEAST_CHANCE))
}

fn reliability(ascending: &[Chance], total: f64) -> Vec<(f64, f64)> {
    // Each group's weight, expected ones and ones.
    let (mut groups, mut before) = ([[0.0; 3]; GROUPS as usize], 0.0);
    for row in ascending {
        let weight = row.ones + row.zeros;
        let group = &mut groups[((before + weight / 2.0) / total * GROUPS).min(GROUPS - 1.0) as usize];
        *group = [group[0] + weight, group[1] + weight * row.forecast, group[2] + row.ones];
        before += weight;
    }
    let filled = groups.into_iter().filter(|[weight, ..]| *weight > 0.0);
    filled.map(|[weight, expected, ones]| (expected / weight, ones / weight)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a chance, a target and a weight.
    fn score(rows: &[(f64, f64, f64)]) -> ClassScore {
        let mut tally = ClassTally::new(&[]);
        let forecasts = rows.iter().map(|row| crate::Forecast::of_chance(row.0)).collect();
        let mut own = Rows::default();
        (own.targets, own.weights) =
            (rows.iter().map(|row| row.1).collect(), Some(rows.iter().map(|row| row.2).collect()));
        tally.add(&Outlook { forecasts, probabilities: Vec::new() }, &own);
        tally.finish()
    }

    #[test]
    fn ties_count_as_half_and_weights_as_copies() {
        let score = score(&[(0.8, 1.0, 2.0), (0.4, 0.0, 1.0), (0.1, 0.0, 1.0), (0.4, 1.0, 1.0)]);
        assert_eq!((score.auc, score.accuracy), (Some(5.5 / 6.0), 0.8));
        assert!((score.log_loss + f64::ln(0.8 * 0.8 * 0.6 * 0.9 * 0.4) / 5.0).abs() < 1e-15);
        assert_eq!(score.reliability, [(0.1, 0.0), (0.4, 0.5), (0.8, 1.0)]);
    }

    #[test]
    fn one_class_has_no_auc_and_a_sure_mistake_a_finite_loss() {
        let score = score(&[(0.0, 1.0, 1.0)]);
        assert_eq!((score.auc, score.log_loss.round()), (None, 36.0));
    }
}
