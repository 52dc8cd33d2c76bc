//! Finds which values a target takes: only positive ones, only two, or only multiples of a step, as counts do.

use muster_collective::Collective;

use crate::exact;
use crate::model::shape::Support;

/// With fewer targets, that all are multiples of something other than 1 may be chance.
const FEWEST_FOR_STEP: usize = 30;
/// A finer step cannot be told from rounding.
const MOST_STEPS: f64 = 1e7;

/// `targets` are this rank's, and `sample` some of all ranks', the same on each.
pub fn of(targets: &[f64], sample: impl Iterator<Item = f64>, collective: &dyn Collective) -> Support {
    let [least, most] = exact::range(targets, collective);
    if least < 0.0 {
        return Support::default();
    }
    let is_step = |step: &f64| {
        let is_off = |target: &f64| (target / step - (target / step).round()).abs() > 1e-7;
        // Targets in a tiny unit are all nearly 0, and so nearly whole.
        let is_in_reach = most == 0.0 || (0.5..=MOST_STEPS).contains(&(most / step));
        is_in_reach && !collective.any(targets.iter().any(is_off))
    };
    let step = smallest_gap(sample.collect()).into_iter().chain([1.0]).find(is_step);
    let half = Support { step, ..Support::default() }.nearest(least / 2.0);
    let is_flag = least == 0.0 && step == Some(most);
    // A positive target may fall below the least that was seen, but not to zero.
    Support { lowest: Some(if half > 0.0 { half } else { least }), highest: is_flag.then_some(most), step }
}

/// The least distance between two of `values` or zero, freed of the rounding of their difference.
fn smallest_gap(mut values: Vec<f64>) -> Option<f64> {
    if values.len() < FEWEST_FOR_STEP {
        return None;
    }
    values.push(0.0);
    values.sort_by(f64::total_cmp);
    let gap =
        values.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0).min_by(f64::total_cmp)?;
    let most = values[values.len() - 1];
    let step = most / (most / gap).round();
    let tidy = if step < 1.0 { step.recip().round().recip() } else { step.round() };
    Some(if (tidy / step - 1.0).abs() < 1e-12 { tidy } else { step })
}

#[cfg(test)]
mod tests {
    use muster_collective::Solo;

    use super::*;

    fn support(values: &[f64]) -> (Option<f64>, Option<f64>, Option<f64>) {
        let targets = values.repeat(20);
        let Support { lowest, highest, step } = of(&targets, targets.iter().copied(), &Solo);
        (lowest, highest, step)
    }

    #[test]
    fn counts_flags_prices_and_real_numbers_are_told_apart() {
        assert_eq!(support(&[0.0, 2.0, 5.0]), (Some(0.0), None, Some(1.0)));
        assert_eq!(support(&[0.0, 1.0]), (Some(0.0), Some(1.0), Some(1.0)));
        assert_eq!(support(&[1000.0, 2000.0, 7000.0]), (Some(1000.0), None, Some(1000.0)));
        assert_eq!(support(&[19.99, 20.0, 4.14]), (Some(2.07), None, Some(0.01)));
        assert_eq!(support(&[2f64.sqrt(), 3f64.sqrt()]), (Some(0.5f64.sqrt()), None, None));
        assert_eq!(support(&[2f64.sqrt() * 1e-9, 3f64.sqrt() * 1e-9]).2, None);
        assert_eq!(support(&[-1.0, 2.0]), (None, None, None));
    }
}
