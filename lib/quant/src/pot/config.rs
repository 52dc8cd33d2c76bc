//! The keys of a POT config that tell how to quantise, score and time. A study reads the others.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_formats::jsonl::Object;
use muster_formats::{jsonc, spelling};
use serde::Deserialize;
use serde_json::Value;

use super::ignored::Ignored;
use super::space::{Scope, Topic};
use crate::runtime::all_cores;
use crate::settings::OUTLIER_PROBS;
use crate::{Benchmark, Estimator, LARGEST_BATCH, MOST_THREADS, Mode, Problem, Result, Samples, Settings};

const ALGORITHM_KEYS: [&str; 6] = [
    "preset",
    "stat_subset_size",
    "tuning_scope",
    "estimator_tuning_scope",
    "outlier_prob_choices",
    "ignored",
];

/// The keys of a config for OpenVINO's Post-training Optimization Tool, checked.
pub struct PotConfig {
    /// The most samples to calibrate on.
    pub stat_subset_size: Option<NonZeroUsize>,
    /// The most samples to score.
    pub eval_subset_size: Option<NonZeroUsize>,
    /// The allowed drop in per cent, in place of the config's.
    pub accuracy_loss: Option<f64>,
    /// The budget of trials, in place of the config's.
    pub max_trials: Option<u64>,
    /// The name of the first metric.
    pub metric: Option<String>,
    /// Whether the smallest model wins, and not the fastest.
    pub minimises_size: bool,
    /// Whether to keep to standard ONNX.
    pub is_portable: bool,
    /// How to time.
    pub benchmark: Benchmark,
    /// The algorithms' keys that mean nothing here.
    pub unused_keys: Vec<String>,
    /// In per cent, once the metric is chosen.
    pub(super) margin: Option<f64>,
    pub(super) scope: Scope,
    pub(super) written: Value,
    pub(super) path: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    compression: Compression,
    optimizer: Named<OptimizerParams>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with \"algorithms\"")]
struct Compression {
    algorithms: Vec<Named<AlgorithmParams>>,
    preset: Option<Preset>,
    ignored: Ignored,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with \"name\" and \"params\"")]
struct Named<P: Default> {
    params: P,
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
struct OptimizerParams {
    eval_subset_size: Option<NonZeroUsize>,
    metrics: Vec<Metric>,
    minimize: Cost,
    benchmark: BenchmarkKeys,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cost {
    #[default]
    LatencyMs,
    SizeBytes,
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

impl PotConfig {
    /// Reads a config. Without one, every key has its default.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let text = path.map_or(Ok("{}".to_owned()), jsonc::read_text)?;
        let path = path.unwrap_or(Path::new(""));
        let Keys { compression, optimizer: Named { params } } = jsonc::parse(path, &text)?;
        let unused_keys = compression.algorithms().flat_map(|params| params.others.keys());
        let unused_keys = Vec::from_iter(unused_keys.cloned());
        for key in &unused_keys {
            if let Some(nearest) = spelling::nearest(key, ALGORITHM_KEYS) {
                return Err(Problem::UnknownKey { key: key.clone(), nearest }.at(path));
            }
        }
        Ok(Self {
            stat_subset_size: compression.algorithms().find_map(|params| params.stat_subset_size),
            eval_subset_size: params.eval_subset_size,
            accuracy_loss: None,
            margin: None,
            max_trials: None,
            minimises_size: params.minimize == Cost::SizeBytes,
            is_portable: false,
            metric: params.metrics.into_iter().next().map(|metric| metric.name),
            scope: compression.scope().map_err(|problem| problem.at(path))?,
            benchmark: params.benchmark.checked().map_err(|problem| problem.at(path))?,
            unused_keys,
            written: jsonc::parse(path, &text)?,
            path: path.to_owned(),
        })
    }

    /// As many of the `samples` as are scored.
    pub fn subset(&self, samples: &Samples) -> Samples {
        samples.at_most(self.eval_subset_size.map_or(usize::MAX, NonZeroUsize::get))
    }
}

impl Compression {
    /// Of those that have a key, the first counts.
    fn algorithms(&self) -> impl Iterator<Item = &AlgorithmParams> {
        self.algorithms.iter().map(|algorithm| &algorithm.params)
    }

    fn scope(&self) -> Result<Scope, Problem> {
        use EstimatorTopic::{Aggregator, OutlierProb, Type};
        let mut base = Settings::default();
        if self.algorithms().find_map(|params| params.preset).or(self.preset) == Some(Preset::Performance) {
            base.activation_mode = Mode::Symmetric;
        }
        let shares = self.algorithms().find_map(|params| params.outlier_prob_choices.clone());
        let shares = shares.unwrap_or(vec![1e-3, 1e-4, 1e-5, 1e-6]);
        if shares.is_empty() || !shares.iter().all(|share| OUTLIER_PROBS.contains(share)) {
            return Err(Problem::OutlierProbs(shares));
        }
        let topics = self.algorithms().find_map(|params| params.estimator_tuning_scope.as_deref());
        let topics = topics.unwrap_or(&[Type, OutlierProb]);
        let mut estimators = vec![Estimator::Mse];
        let has_extremes = topics.contains(&Aggregator) || topics.contains(&Type);
        estimators.extend(has_extremes.then_some(Estimator::MinMax));
        estimators.extend(topics.iter().any(|&topic| topic != OutlierProb).then_some(Estimator::MeanMinMax));
        estimators.extend(topics.iter().any(|&topic| topic != Aggregator).then_some(Estimator::Quantile));
        Ok(Scope {
            topics: self.algorithms().find_map(|params| params.tuning_scope.clone()),
            estimators,
            outlier_probs: if topics.contains(&OutlierProb) { shares } else { vec![base.outlier_prob] },
            ignored: self
                .algorithms()
                .map(|params| &params.ignored)
                .chain([&self.ignored])
                .cloned()
                .collect(),
            base,
        })
    }
}

impl BenchmarkKeys {
    fn checked(&self) -> Result<Benchmark, Problem> {
        let given = |count: Option<usize>| count.and_then(NonZeroUsize::new);
        // It may be text, such as "CPU:4".
        let streams = self.nstreams.to_string();
        let streams = streams.trim_matches('"').rsplit(':').next().and_then(|count| count.parse().ok());
        let streams = [streams, self.nireq].into_iter().filter_map(given).min();
        let streams = streams.filter(|_| self.api_type.as_deref() == Some("async"));
        let usual_seconds = if given(self.niter).is_some() { 0.0 } else { 1.0 };
        let seconds = self.duration_seconds.filter(|&seconds| seconds > 0.0).unwrap_or(usual_seconds);
        let repeats = self.bench_test_number.unwrap_or(1).max(1);
        let once = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let up_to = |most: usize, key, count: Option<NonZeroUsize>| match count.unwrap_or(NonZeroUsize::MIN) {
            count if count.get() > most => Err(Problem::TooMany { key, value: count.get(), most }),
            count => Ok(count),
        };
        Ok(Benchmark {
            batch_size: up_to(LARGEST_BATCH, "benchmark.batch_size", given(self.batch_size))?,
            threads: up_to(MOST_THREADS, "benchmark.nthreads", given(self.nthreads).or(Some(all_cores())))?,
            streams: up_to(MOST_THREADS, "benchmark.nstreams or nireq", streams)?,
            binds_threads: self.cpu_bind_thread.as_deref() == Some("YES"),
            iterations: given(self.niter).map_or(10, NonZeroUsize::get).saturating_mul(repeats.into()),
            duration: once.saturating_mul(repeats.into()),
        })
    }
}
