//! The loss of OpenVINO's Post-training Optimization Tool: as fast as possible, within an allowed drop in accuracy.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Criterion, Direction, Metrics};

/// The metric that `latency-bench` adds.
pub const LATENCY: &str = "latency_ms";
/// The bytes of a model.
pub const SIZE: &str = "size_bytes";
/// The share of layers that a trial quantised; 1 if it does not say.
pub const QUANTIZATION_RATIO: &str = "quantization_ratio";

/// A drop computed from 0.8 and 0.792 must count as 1%, although it rounds to just above.
const ROUNDING: f64 = 1e-12;

/// The loss's settings, under POT's names.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct AccuracyAndLatency {
    /// The accuracy metric. Higher is better, but for `perplexity`.
    pub metric: String,
    /// The metric that takes the place of latency in all that follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimize: Option<String>,
    /// The original's accuracy, for a study that names no baseline point.
    pub baseline_value: Option<f64>,
    /// The allowed relative drop, in per cent.
    pub accuracy_loss: f64,
    /// The last part of that drop, also in per cent. A trial that needs it may well lose too much on other samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy_margin: Option<f64>,
    /// The wanted speed-up, as a ratio.
    pub latency_reduce: f64,
    /// Applies only while the drop is too large.
    pub accuracy_weight: f64,
    /// The weight of the speed-up.
    pub latency_weight: f64,
    /// The weight of the share of quantised layers.
    pub quantization_ratio_weight: f64,
    /// The share at which that term is zero; strictly between 0 and 1.
    pub expected_quantization_ratio: f64,
}

impl Default for AccuracyAndLatency {
    fn default() -> Self {
        Self {
            metric: "accuracy".to_owned(),
            minimize: None,
            baseline_value: None,
            accuracy_loss: 1.0,
            accuracy_margin: None,
            latency_reduce: 1.0,
            accuracy_weight: 1.0,
            latency_weight: 1.0,
            quantization_ratio_weight: 0.0,
            expected_quantization_ratio: 0.5,
        }
    }
}

/// The two results that set the loss's zero and scale.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Anchors {
    /// The original model's metrics.
    pub baseline: Option<Metrics>,
    /// The fully quantised model's metrics.
    pub preset: Option<Metrics>,
}

/// One result against the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Assessment {
    /// The relative drop in accuracy, as a fraction.
    pub accuracy_drop: f64,
    /// The baseline's latency over this one.
    pub speedup: f64,
    /// What the sampler minimises.
    pub loss: f64,
    /// Whether the drop is allowed.
    #[serde(skip)]
    pub is_accurate: bool,
    /// Whether it is allowed, but needs the margin.
    #[serde(skip)]
    pub is_marginal: bool,
    /// The speed-up that trials are ranked by. A marginal one's counts half, on a scale of logarithms.
    #[serde(skip)]
    pub worth: f64,
    /// Whether the speed-up is the wanted one or more.
    #[serde(skip)]
    pub is_fast: bool,
}

impl AccuracyAndLatency {
    /// The metric of which the winner has least.
    pub fn cost(&self) -> &str {
        self.minimize.as_deref().unwrap_or(LATENCY)
    }

    /// Which way the accuracy metric is better.
    pub fn direction(&self) -> Direction {
        if self.metric == "perplexity" { Direction::Minimize } else { Direction::Maximize }
    }

    pub(crate) fn criteria(&self) -> Vec<Criterion> {
        let latency = (self.latency_weight != 0.0).then(|| Criterion::new(self.cost(), Direction::Minimize));
        [Criterion::new(&self.metric, self.direction())].into_iter().chain(latency).collect()
    }

    /// The worst accuracy that is allowed, or the latency that is wanted, in the metric's own units.
    pub fn target_of(&self, metric: &str, baseline: &Metrics) -> Option<f64> {
        match metric {
            _ if metric == self.cost() => Some(baseline.get(metric)?.as_f64()? / self.latency_reduce),
            _ if metric == self.metric => self.original_accuracy(baseline).map(|original| {
                original + self.direction().cost(original.abs() * self.accuracy_loss / 100.0)
            }),
            _ => None,
        }
    }

    fn original_accuracy(&self, baseline: &Metrics) -> Option<f64> {
        self.baseline_value.or_else(|| baseline.get(&self.metric)?.as_f64())
    }

    fn drop_and_speedup(&self, metrics: &Metrics, baseline: &Metrics) -> Option<(f64, f64)> {
        let original = self.original_accuracy(baseline)?;
        let drop = self.direction().cost(metrics.get(&self.metric)?.as_f64()? - original)
            / if original == 0.0 { 1.0 } else { original.abs() };
        let latency = |of: &Metrics| Some(of.get(self.cost())?.as_f64()?.max(ROUNDING));
        Some((drop, latency(baseline).zip(latency(metrics)).map_or(1.0, |(before, after)| before / after)))
    }

    /// Judges `metrics`; `None` until the baseline is measured.
    pub fn assess(&self, metrics: &Metrics, anchors: &Anchors) -> Option<Assessment> {
        let baseline = anchors.baseline.as_ref()?;
        let (drop, speedup) = self.drop_and_speedup(metrics, baseline)?;
        let preset = anchors.preset.as_ref().and_then(|preset| self.drop_and_speedup(preset, baseline));
        let (preset_drop, preset_speedup) = preset.unwrap_or((0.0, 1.0));
        let allowed_drop = self.accuracy_loss / 100.0;
        let preset_drop = if preset_drop == 0.0 { allowed_drop } else { preset_drop };
        let preset_speedup = if preset_speedup == 1.0 { self.latency_reduce } else { preset_speedup };
        let (is_accurate, is_fast) =
            (drop <= allowed_drop + ROUNDING, speedup >= self.latency_reduce - ROUNDING);
        let safe_drop = allowed_drop - self.accuracy_margin.unwrap_or(0.0) / 100.0;
        let is_marginal = is_accurate && drop > safe_drop + ROUNDING;
        let worth = if is_marginal { speedup.sqrt().min(speedup) } else { speedup };

        let mut accuracy_weight = if is_accurate { 0.0 } else { self.accuracy_weight };
        if [accuracy_weight, self.latency_weight, self.quantization_ratio_weight] == [0.0; 3] {
            accuracy_weight = 1.0;
        }
        // POT divides by zero when both the preset and the target are neutral; the term then stays unscaled.
        let scale = |size: f64| if size == 0.0 { 1.0 } else { size.abs() };
        let growth = |drop: f64| drop.min(100.0).exp_m1();
        let ratio = metrics.get(QUANTIZATION_RATIO).and_then(|ratio| ratio.as_f64()).unwrap_or(1.0);
        let expected = self.expected_quantization_ratio;
        let penalty = match (is_accurate, is_fast) {
            (false, _) => 80.0,
            (true, false) => 40.0,
            (true, true) => 0.0,
        };
        let loss = accuracy_weight * 10.0 * growth(drop) / scale(growth(preset_drop))
            + self.latency_weight * 10.0 * (preset_speedup / worth).ln() / scale(preset_speedup.ln())
            - self.quantization_ratio_weight
                * 5.0
                * (3.0 * (ratio - expected) / expected.min(1.0 - expected)).tanh()
            + penalty;
        // Adding zero takes the sign from a drop of -0.
        Some(Assessment {
            accuracy_drop: drop + 0.0,
            speedup,
            loss,
            is_accurate,
            is_marginal,
            worth,
            is_fast,
        })
    }
}

impl fmt::Display for AccuracyAndLatency {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { metric, accuracy_loss, latency_reduce, .. } = self;
        let within =
            format!("within {accuracy_loss}% of the baseline's {metric}, aiming at {latency_reduce} times");
        match &self.minimize {
            Some(cost) => write!(out, "least {cost} {within} less")?,
            None => write!(out, "fastest {within} its speed")?,
        }
        let usual = Self::default();
        self.baseline_value.iter().try_for_each(|value| write!(out, ", baseline_value {value}"))?;
        self.accuracy_margin.iter().try_for_each(|margin| write!(out, ", accuracy_margin {margin}"))?;
        let mut unusual = |name: &str, of: fn(&Self) -> f64| {
            if of(self) == of(&usual) { Ok(()) } else { write!(out, ", {name} {}", of(self)) }
        };
        unusual("accuracy_weight", |loss| loss.accuracy_weight)?;
        unusual("latency_weight", |loss| loss.latency_weight)?;
        unusual("quantization_ratio_weight", |loss| loss.quantization_ratio_weight)?;
        unusual("expected_quantization_ratio", |loss| loss.expected_quantization_ratio)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::tests::params;
    use serde_json::json;

    fn result(drop: f64, speedup: f64) -> Metrics {
        params(
            json!({"accuracy": 0.8 * (1.0 - drop), "latency_ms": 12.0 / speedup, "quantization_ratio": 0.7}),
        )
    }

    #[test]
    fn matches_the_values_of_pots_formula() {
        let anchors = Anchors { baseline: Some(result(0.0, 1.0)), preset: Some(result(0.02, 2.0)) };
        let usual = AccuracyAndLatency { latency_reduce: 1.5, ..AccuracyAndLatency::default() };
        for (drop, speedup, settings, expected) in [
            (0.02, 2.0, &usual, 90.0),
            (0.005, 1.6, &usual, 3.219281),
            (0.005, 1.2, &usual, 47.369656),
            (0.01, 1.5, &usual, 4.150375),
            (0.005, 1.6, &AccuracyAndLatency { latency_weight: 0.0, ..usual.clone() }, 2.481281),
            (0.005, 1.6, &AccuracyAndLatency { quantization_ratio_weight: 1.0, ..usual.clone() }, -0.948992),
        ] {
            let loss = settings.assess(&result(drop, speedup), &anchors).unwrap().loss;
            assert!((loss - expected).abs() < 1e-6, "drop {drop}, speed-up {speedup}: {loss}");
        }
    }

    #[test]
    fn perplexity_drops_as_it_rises_and_size_can_stand_for_latency() {
        let of =
            |perplexity, size| params(json!({"perplexity": perplexity, "size_bytes": size, "latency_ms": 1}));
        let anchors = Anchors { baseline: Some(of(80.0, 400)), preset: None };
        let loss = AccuracyAndLatency {
            metric: "perplexity".to_owned(),
            minimize: Some(SIZE.to_owned()),
            ..AccuracyAndLatency::default()
        };
        let found = [of(79.0, 100), of(82.0, 100)].map(|metrics| loss.assess(&metrics, &anchors).unwrap());
        assert_eq!(
            found.map(|found| (found.accuracy_drop, found.is_accurate, found.speedup)),
            [(-0.0125, true, 4.0), (0.025, false, 4.0)]
        );
        assert_eq!(loss.target_of("perplexity", &of(100.0, 1)), Some(101.0));
    }

    #[test]
    fn a_trial_that_needs_the_margin_must_be_much_faster_to_lead() {
        let anchors = Anchors { baseline: Some(result(0.0, 1.0)), preset: Some(result(0.02, 4.0)) };
        let settings = AccuracyAndLatency { accuracy_margin: Some(0.5), ..AccuracyAndLatency::default() };
        let [safe, marginal, slow] = [(0.005, 2.1), (0.006, 4.0), (0.0, 1.9)]
            .map(|(drop, speedup)| settings.assess(&result(drop, speedup), &anchors).unwrap());
        assert!(marginal.is_accurate && marginal.is_marginal && !safe.is_marginal);
        assert!(safe.loss < marginal.loss && marginal.loss < slow.loss && marginal.worth == 2.0);
    }

    #[test]
    fn neutral_anchors_and_targets_give_a_finite_loss() {
        let anchors = Anchors { baseline: Some(result(0.0, 1.0)), preset: Some(result(0.0, 1.0)) };
        let settings = AccuracyAndLatency { accuracy_loss: 0.0, ..AccuracyAndLatency::default() };
        let loss = settings.assess(&result(0.0, 2.0), &anchors).unwrap().loss;
        assert!((loss + 10.0 * 2_f64.ln()).abs() < 1e-12);
    }
}
