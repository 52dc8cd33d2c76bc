//! The keys of a POT config that tell how to quantise, score and time. The search tools read the others.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use muster_formats::jsonl::Object;
use muster_formats::{jsonc, spelling};
use muster_quant::Quantiser;
use muster_quant::ignored::Ignored;
use muster_quant::samples::LARGEST_BATCH;
use muster_quant::settings::{Estimator, Mode};
use muster_quant::space::{Scope, Topic};
use muster_quant::timing::Benchmark;
use muster_study::config::Config;
use serde::Deserialize;
use serde_json::Value;

use super::MOST_THREADS;
use muster_cli::exit::Failure;
use muster_cli::threads;

const ALGORITHM_KEYS: [&str; 6] = [
    "preset",
    "stat_subset_size",
    "tuning_scope",
    "estimator_tuning_scope",
    "outlier_prob_choices",
    "ignored",
];

/// Those keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct QuantConfig {
    compression: Compression,
    optimizer: Optimizer,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with \"algorithms\"")]
struct Compression {
    algorithms: Vec<Algorithm>,
    preset: Option<Preset>,
    ignored: Ignored,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with \"name\" and \"params\"")]
struct Algorithm {
    params: AlgorithmParams,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object such as {\"tuning_scope\": [\"layer\"]}")]
struct AlgorithmParams {
    preset: Option<Preset>,
    stat_subset_size: Option<NonZeroUsize>,
    tuning_scope: Option<Vec<Topic>>,
    estimator_tuning_scope: Option<Vec<EstimatorTopic>>,
    outlier_prob_choices: Option<Vec<f64>>,
    ignored: Ignored,
    #[serde(flatten)]
    others: Object,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Preset {
    Performance,
    Mixed,
    Accuracy,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum EstimatorTopic {
    Preset,
    Type,
    Aggregator,
    OutlierProb,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Optimizer {
    params: OptimizerParams,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OptimizerParams {
    eval_subset_size: Option<NonZeroUsize>,
    accuracy_loss: Option<f64>,
    metrics: Vec<Metric>,
    benchmark: BenchmarkKeys,
}

#[derive(Deserialize)]
struct Metric {
    name: String,
}

/// POT writes 0 for what it leaves to the runtime.
#[derive(Default, Deserialize)]
#[serde(default)]
struct BenchmarkKeys {
    duration_seconds: Option<f64>,
    niter: Option<usize>,
    bench_test_number: Option<u16>,
    batch_size: Option<usize>,
    nthreads: Option<usize>,
    api_type: Option<String>,
    nstreams: Value,
    nireq: Option<usize>,
    cpu_bind_thread: Option<String>,
}

impl QuantConfig {
    /// Reads and checks a whole config.
    pub fn load(path: Option<&Path>) -> Result<Self, Failure> {
        let Some(path) = path else { return Ok(Self::default()) };
        Config::load(Some(path), None)?;
        let config: Self =
            jsonc::read_text(path).and_then(|text| jsonc::parse(path, &text)).map_err(Failure::bad_input)?;
        config.check().map_err(|fault| Failure::bad_input(format!("{}: {fault}", path.display())))?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        let misspelt =
            self.unused_keys().find_map(|key| Some((key, spelling::nearest(key, ALGORITHM_KEYS)?)));
        let is_unfit =
            |shares: &Vec<f64>| shares.is_empty() || shares.iter().any(|share| !(0.0..0.5).contains(share));
        let benchmark = self.benchmark(None);
        Err(match misspelt {
            Some((key, near)) => format!("compression has the unknown key {key:?}; did you mean {near:?}?"),
            None if self.first(|params| params.outlier_prob_choices.as_ref()).is_some_and(is_unfit) => {
                "outlier_prob_choices is out of range; list shares from 0 to below 0.5".to_owned()
            }
            None if benchmark.streams.max(benchmark.threads) > MOST_THREADS
                || benchmark.batch_size > LARGEST_BATCH =>
            {
                format!(
                    "benchmark is out of range; give up to {MOST_THREADS} streams and threads, and batches of up to {LARGEST_BATCH}"
                )
            }
            None => return Ok(()),
        })
    }

    fn algorithms(&self) -> impl Iterator<Item = &AlgorithmParams> {
        self.compression.algorithms.iter().map(|algorithm| &algorithm.params)
    }

    fn first<'a, T>(&'a self, key: impl Fn(&'a AlgorithmParams) -> Option<T>) -> Option<T> {
        self.algorithms().find_map(key)
    }

    /// The algorithms' keys that mean nothing here.
    pub fn unused_keys(&self) -> impl Iterator<Item = &str> {
        self.algorithms().flat_map(|params| params.others.keys()).map(String::as_str)
    }

    /// `stat_subset_size`.
    pub fn calibration_samples(&self) -> Option<NonZeroUsize> {
        self.first(|params| params.stat_subset_size)
    }

    /// `eval_subset_size`.
    pub fn evaluation_samples(&self) -> Option<NonZeroUsize> {
        self.optimizer.params.eval_subset_size
    }

    /// `accuracy_loss`, in per cent.
    pub fn accuracy_loss(&self) -> Option<f64> {
        self.optimizer.params.accuracy_loss
    }

    /// The name of the first metric.
    pub fn metric(&self) -> Option<&str> {
        self.optimizer.params.metrics.first().map(|metric| &*metric.name)
    }

    /// What to search in a model.
    pub fn scope(&self, quantiser: &Quantiser<'_>) -> Result<Scope, Failure> {
        let mut scope = Scope::default();
        if self.first(|params| params.preset).or(self.compression.preset) == Some(Preset::Performance) {
            scope.base.activation_mode = Mode::Symmetric;
        }
        if let Some(topics) = self.first(|params| params.tuning_scope.as_ref()) {
            scope.topics.clone_from(topics);
        }
        if let Some(shares) = self.first(|params| params.outlier_prob_choices.as_ref()) {
            scope.outlier_probs.clone_from(shares);
        }
        if let Some(topics) = self.first(|params| params.estimator_tuning_scope.as_ref()) {
            scope.estimators.retain(|estimator| match estimator {
                Estimator::Mse => true,
                Estimator::MinMax => topics
                    .iter()
                    .any(|topic| matches!(topic, EstimatorTopic::Aggregator | EstimatorTopic::Type)),
                Estimator::MeanMinMax => topics.iter().any(|&topic| topic != EstimatorTopic::OutlierProb),
                Estimator::Quantile => topics.iter().any(|&topic| topic != EstimatorTopic::Aggregator),
            });
            if !topics.contains(&EstimatorTopic::OutlierProb) {
                scope.outlier_probs = vec![scope.base.outlier_prob];
            }
        }
        for ignored in self.algorithms().map(|params| &params.ignored).chain([&self.compression.ignored]) {
            scope.ignored.extend(quantiser.ignored_nodes(ignored)?);
        }
        Ok(scope)
    }

    /// How to time. `threads` overrides `nthreads`.
    pub fn benchmark(&self, threads: Option<NonZeroUsize>) -> Benchmark {
        let keys = &self.optimizer.params.benchmark;
        let given = |count: Option<usize>| count.filter(|&count| count > 0);
        // It may be text, such as "CPU:4".
        let streams = keys
            .nstreams
            .to_string()
            .trim_matches('"')
            .rsplit(':')
            .next()
            .and_then(|count| count.parse().ok());
        let streams = match (given(streams), given(keys.nireq)) {
            _ if keys.api_type.as_deref() != Some("async") => 1,
            (Some(streams), Some(requests)) => streams.min(requests),
            (streams, requests) => streams.or(requests).unwrap_or(1),
        };
        let (seconds, repeats) = (
            keys.duration_seconds.filter(|&seconds| seconds > 0.0),
            keys.bench_test_number.unwrap_or(1).max(1),
        );
        Benchmark {
            batch_size: given(keys.batch_size).unwrap_or(1),
            threads: threads
                .map(NonZeroUsize::get)
                .or(given(keys.nthreads))
                .unwrap_or_else(|| threads::fair_share(1)),
            streams,
            binds_threads: keys.cpu_bind_thread.as_deref() == Some("YES"),
            iterations: given(keys.niter).unwrap_or(10).saturating_mul(repeats.into()),
            duration: Duration::from_secs_f64(seconds.unwrap_or(if given(keys.niter).is_some() {
                0.0
            } else {
                1.0
            })) * repeats.into(),
        }
    }
}
