//! Weights in a unit of their own, so that only their ratios matter.
//!
//! The unit says how many rows a weight stands for, in a leaf's fewest rows and beside the penalty λ.

use muster_collective::Collective;

use crate::exact;

/// How far a count may lie from a whole number, as a share of it. Files hold a third to about six digits.
const ROUNDING: f64 = 2e-5;
/// Where the rows would stand for more than this many each, whole numbers are sizes and not counts.
const MOST_REPEATS: f64 = 100.0;

/// Positive weights as counts of rows, or `None` if all ranks' are equal. Whole multiples of the lightest
/// become those multiples, and any others get a mean of 1.
pub fn in_rows(given: &[f64], collective: &dyn Collective) -> Option<Vec<f64>> {
    let [lightest, _] = exact::range(given, collective);
    let mean = exact::mean(given, collective);
    let is_fraction = |weight: &f64| {
        let multiple = weight / lightest;
        (multiple - multiple.round()).abs() > ROUNDING * multiple
    };
    let are_counts = mean <= MOST_REPEATS * lightest && !collective.any(given.iter().any(is_fraction));
    let weights = Vec::from_iter(
        given
            .iter()
            .map(|weight| if are_counts { (weight / lightest).round() } else { short(weight / mean) }),
    );
    collective.any(weights.iter().any(|&weight| weight != 1.0)).then_some(weights)
}

/// Rounded to 24 bits, which drops what a change of unit leaves in the last ones.
fn short(value: f64) -> f64 {
    const DROPPED: u32 = 29;
    f64::from_bits((value.to_bits() + (1 << (DROPPED - 1))) >> DROPPED << DROPPED)
}

#[cfg(test)]
mod tests {
    use muster_collective::Solo;

    use super::*;

    #[test]
    fn counts_stay_counts_and_other_weights_get_a_mean_of_one() {
        for unit in [1e-90, 1.0 / 3.0, 1.0, 7e40] {
            let in_unit = |given: [f64; 3]| in_rows(&given.map(|weight| weight * unit), &Solo);
            assert_eq!(in_unit([5.0; 3]), None);
            assert_eq!(in_unit([1.0, 2.0, 7.0]), Some(vec![1.0, 2.0, 7.0]));
            assert_eq!(in_unit([2.0, 3.0, 7.0]), Some(vec![0.5, 0.75, 1.75]));
            assert_eq!(in_unit([1.0, 1024.0, 2047.0]), Some(vec![1.0 / 1024.0, 1.0, 2047.0 / 1024.0]));
        }
    }
}
