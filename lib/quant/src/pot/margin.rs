//! How much of the allowed loss a search leaves unused, as it sees only some samples.

use crate::{PERPLEXITY, Report};

/// Standard errors, for one side at 95%.
const CONFIDENCE: f64 = 1.645;

/// Of `allowed` per cent of `metric`, where trials are scored on `samples` like those of `report`.
pub fn margin(allowed: f64, metric: &str, samples: usize, report: &Report) -> f64 {
    let per_sample = |count: u64| count as f64 / report.get("samples").unwrap_or(1.0);
    let (allowed, samples) = (allowed / 100.0, samples as f64);
    let safe = match metric {
        // A change in a token's surprise has twice its mean as its variance.
        PERPLEXITY => safe_share(allowed, samples * per_sample(report.tokens) / 2.0),
        "accuracy" | "top5" | "agreement" => {
            safe_share(allowed, samples * per_sample(report.likeness.rows()).max(1.0))
        }
        // The samples' errors vary by about their mean.
        _ => allowed / (1.0 + CONFIDENCE / samples.sqrt()),
    };
    // Six decimals read well, and are the same on every machine.
    ((allowed - safe) * 1e6).round() / 1e4
}

/// The share of `answers` that may change, for its bound `share + CONFIDENCE √(share / answers)` to be `allowed`.
fn safe_share(allowed: f64, answers: f64) -> f64 {
    let half = CONFIDENCE / answers.sqrt() / 2.0;
    ((half * half + allowed).sqrt() - half).powi(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_safe_share_and_its_error_make_up_what_is_allowed() {
        for answers in [1.0, 200.0, 1e6] {
            let share = safe_share(0.01, answers);
            assert!((share + 1.645 * (share / answers).sqrt() - 0.01).abs() < 1e-12);
        }
    }
}
