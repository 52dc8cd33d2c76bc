//! Statistics of latency samples.

use serde::Serialize;
use serde_json::Value;

/// Tukey's fences lie this many interquartile ranges outside the quartiles.
const FENCE: f64 = 1.5;

/// A benchmark's result, in milliseconds. The fields are the metrics that it adds to a trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The median.
    pub latency_ms: f64,
    /// The width of the middle half.
    pub latency_iqr_ms: f64,
    /// The mean without the outliers.
    pub latency_mean_ms: f64,
    /// The fastest sample.
    pub latency_min_ms: f64,
    /// The slowest sample.
    pub latency_max_ms: f64,
    /// How many samples there were.
    pub latency_samples: usize,
    /// How many of them lay outside the fences.
    pub latency_outliers: usize,
}

/// Interpolates linearly between order statistics, as NumPy does by default.
fn quantile(sorted: &[f64], level: f64) -> f64 {
    let position = level * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

impl Summary {
    /// `None` if there are no samples.
    pub fn of(mut samples: Vec<f64>) -> Option<Self> {
        samples.sort_by(f64::total_cmp);
        let (&fastest, &slowest) = samples.first().zip(samples.last())?;
        let (lower, upper) = (quantile(&samples, 0.25), quantile(&samples, 0.75));
        let fences = lower - FENCE * (upper - lower)..=upper + FENCE * (upper - lower);
        let usual: Vec<f64> = samples.iter().copied().filter(|sample| fences.contains(sample)).collect();
        let to_nanoseconds = |milliseconds: f64| (milliseconds * 1e6).round() / 1e6;
        Some(Self {
            latency_ms: to_nanoseconds(quantile(&samples, 0.5)),
            latency_iqr_ms: to_nanoseconds(upper - lower),
            latency_mean_ms: to_nanoseconds(usual.iter().sum::<f64>() / usual.len() as f64),
            latency_min_ms: fastest,
            latency_max_ms: slowest,
            latency_samples: samples.len(),
            latency_outliers: samples.len() - usual.len(),
        })
    }
}

/// The samples in a line that a command printed: a number, a list, or either as an object's `latency_ms`.
pub(crate) fn samples_in(line: &str) -> Vec<f64> {
    let value =
        line.parse::<f64>().map(Value::from).or_else(|_| serde_json::from_str(line)).unwrap_or_default();
    let values = match value.get("latency_ms").unwrap_or(&value) {
        Value::Array(values) => values.as_slice(),
        single => std::slice::from_ref(single),
    };
    // No real latency is above a year, and the sum of such numbers cannot overflow.
    values.iter().filter_map(Value::as_f64).filter(|sample| (0.0..3.2e10).contains(sample)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_numpys_quartiles() {
        // numpy.percentile([1, 2, 3, 4, 6, 100], [25, 50, 75]) is [2.25, 3.5, 5.5].
        let summary = Summary::of(vec![100.0, 1.0, 6.0, 3.0, 2.0, 4.0]).unwrap();
        assert_eq!((summary.latency_ms, summary.latency_iqr_ms), (3.5, 3.25));
        assert_eq!(
            (summary.latency_mean_ms, summary.latency_outliers, summary.latency_max_ms),
            (3.2, 1, 100.0)
        );
    }

    #[test]
    fn identical_samples_are_all_kept() {
        let summary = Summary::of(vec![7.0; 5]).unwrap();
        assert_eq!((summary.latency_mean_ms, summary.latency_outliers), (7.0, 0));
    }

    #[test]
    fn samples_come_in_three_forms() {
        let lines = [
            "1",
            "[2, 3]",
            r#"{"latency_ms": [4]}"#,
            r#"{"latency_ms": 5}"#,
            "loading",
            "nan",
            "-1",
            r#"{"n": 9}"#,
        ];
        assert_eq!(lines.into_iter().flat_map(samples_in).collect::<Vec<_>>(), [1.0, 2.0, 3.0, 4.0, 5.0]);
    }
}
