//! Tells penalties from measurements.
//!
//! Commands often mark an invalid point with a score such as 1e9 or the largest float. Beside it all real differences
//! vanish, so whatever models sizes, and not only ranks, must set it aside.

/// The usual `gap` of [`ordinary_ceiling`].
pub(crate) const PENALTY_GAP: f64 = 100.0;
/// This many of the first values come from points that were drawn at random, and show the ordinary spread.
const EARLY: usize = 10;
/// So many of those, or so many values that are nearly the same penalty, settle what is ordinary.
const WITNESSES: usize = 3;

/// The largest of `values` that is no penalty. They are in the order of their trials, and lower is better.
///
/// A penalty lies `gap` times further from the best value than every ordinary one does. A converged search has such
/// gaps too, but there the far side holds its early points, and is not flat.
pub(crate) fn ordinary_ceiling(values: &[f64], gap: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let Some(&best) = sorted.first() else { return f64::INFINITY };
    // Halved, so that no difference overflows.
    let distance = |rank: usize| sorted[rank] / 2.0 - best / 2.0;
    let mut kept = sorted.len();
    for far in (2..sorted.len()).rev() {
        if distance(far - 1) > 0.0 && distance(far) / gap > distance(far - 1) {
            let is_flat = kept - far >= WITNESSES && distance(kept - 1) / 2.0 <= distance(far);
            let early_below = values.iter().take(EARLY).filter(|&&value| value < sorted[far]).count();
            if is_flat || early_below >= WITNESSES {
                kept = far;
            }
        }
    }
    sorted[kept - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn penalties_are_told_from_a_search_that_has_converged() {
        let ceiling = |values: &[f64]| ordinary_ceiling(values, PENALTY_GAP);
        assert_eq!(ceiling(&[0.3, f64::MAX, 0.1, 1e9, 0.5, 1e40]), 0.5);
        assert_eq!(ceiling(&[&[999.0; 10][..], &[-0.3, -0.1]].concat()), -0.1);
        assert_eq!(
            ceiling(&[0.3, 0.9, 0.1, 0.02, 0.4, 0.2, 0.5, 0.1, 0.6, 0.7, 1e-7, 2e-9, 1e-9, 3e-9]),
            0.9
        );
        assert_eq!(ceiling(&[0.0, 0.0, 0.0, 1.0, 1.0, 1.0]), 1.0);
    }
}
