//! Scores for forecasts of a yes or no.

use rayon::prelude::*;
use serde::Serialize;

/// A sure forecast that was wrong costs as much as one of this chance, and not infinitely much.
const LEAST_CHANCE: f64 = f64::EPSILON;
/// The points of the reliability plot.
const GROUPS: f64 = 10.0;

/// A forecast chance of a 1, and the weight of the ones and zeros that it met.
#[derive(Clone, Copy, Default)]
pub struct Chance {
    pub forecast: f64,
    pub ones: f64,
    pub zeros: f64,
}

/// How well chances foretold ones and zeros. A target between them counts as partly each.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BinaryScore {
    /// The mean of −ln of the chance given to what happened.
    pub log_loss: f64,
    /// The share of rows for which a chance above ½ went with a 1, or another with a 0.
    pub accuracy: f64,
    /// The chance that a 1 had a higher forecast than a 0, with ties as half. `None` without both.
    pub auc: Option<f64>,
    /// The mean forecast and the share of ones, in groups of about equal weight.
    #[serde(skip)]
    pub(super) reliability: Vec<(f64, f64)>,
}

impl BinaryScore {
    /// Some row must have weight.
    pub(super) fn of(mut rows: Vec<Chance>) -> Self {
        rows.retain(|row| row.ones + row.zeros > 0.0);
        rows.par_sort_by(|one, other| one.forecast.total_cmp(&other.forecast));
        rows.dedup_by(|row, kept| {
            let is_tie = row.forecast == kept.forecast;
            if is_tie {
                (kept.ones, kept.zeros) = (kept.ones + row.ones, kept.zeros + row.zeros);
            }
            is_tie
        });
        let sum = |term: fn(&Chance) -> f64| rows.iter().map(term).sum::<f64>();
        let (ones, zeros) = (sum(|row| row.ones), sum(|row| row.zeros));
        let log_loss =
            sum(|row| row.ones * surprise(row.forecast) + row.zeros * surprise(1.0 - row.forecast));
        let (mut zeros_below, mut auc) = (0.0, 0.0);
        for row in &rows {
            auc += row.ones * ((zeros_below + row.zeros / 2.0) / zeros);
            zeros_below += row.zeros;
        }
        Self {
            log_loss: log_loss / (ones + zeros),
            accuracy: sum(|row| if row.forecast > 0.5 { row.ones } else { row.zeros }) / (ones + zeros),
            auc: (ones > 0.0 && zeros > 0.0).then_some(auc / ones),
            reliability: reliability(&rows, ones + zeros),
        }
    }
}

fn surprise(chance: f64) -> f64 {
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

    fn score(rows: &[(f64, f64, f64)]) -> BinaryScore {
        BinaryScore::of(
            rows.iter().map(|&(forecast, ones, zeros)| Chance { forecast, ones, zeros }).collect(),
        )
    }

    #[test]
    fn ties_count_as_half_and_weights_as_copies() {
        let score = score(&[(0.8, 2.0, 0.0), (0.4, 0.0, 1.0), (0.1, 0.0, 1.0), (0.4, 1.0, 0.0)]);
        assert_eq!((score.auc, score.accuracy), (Some(5.5 / 6.0), 0.8));
        assert!((score.log_loss + f64::ln(0.8 * 0.8 * 0.6 * 0.9 * 0.4) / 5.0).abs() < 1e-15);
        assert_eq!(score.reliability, [(0.1, 0.0), (0.4, 0.5), (0.8, 1.0)]);
    }

    #[test]
    fn one_class_has_no_auc_and_a_sure_mistake_a_finite_loss() {
        let score = score(&[(0.0, 1.0, 0.0)]);
        assert_eq!((score.auc, score.log_loss.round()), (None, 36.0));
    }
}
