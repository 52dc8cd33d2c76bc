//! A config file's keys: POT's, and ours beside them. Any other key is an error.

use std::collections::BTreeMap;

use muster_formats::jsonl::{Object, object};
use muster_search::{Bounds, Direction, Params, Space};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LoadMethod, PrunerKind, Role};
use crate::Mode;

/// A key of POT's that is accepted and means nothing here. It is read all the same, which bounds its nesting.
type Unused = Option<Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a config: an object with \"space\" and \"optimizer\"")]
pub(super) struct File {
    pub space: Option<Space>,
    pub objective: Option<Objective>,
    pub constraints: BTreeMap<String, Bounds>,
    pub baseline: Option<Params>,
    pub preset: Option<Params>,
    pub first: Vec<Params>,
    pub labels: BTreeMap<String, Params>,
    pub warm_from: Option<String>,
    pub pruner: Option<Pruner>,
    pub optimizer: Optimizer,
    pub model: Model,
    engine: Unused,
    pub compression: Unused,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an objective such as {\"minimize\": \"loss\"}")]
pub(super) struct Objective {
    pub minimize: Option<Names>,
    pub maximize: Option<Names>,
    pub target: Option<Target>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a metric's name, or a list of names")]
pub(super) enum Names {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a number, or an object of numbers by metric")]
pub(super) enum Target {
    One(f64),
    Several(BTreeMap<String, f64>),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a pruner such as {\"type\": \"median\"}")]
pub(super) struct Pruner {
    #[serde(rename = "type")]
    pub kind: PrunerKind,
    pub metric: Option<String>,
    pub direction: Option<Direction>,
    pub step: Option<String>,
    pub startup_trials: Option<usize>,
    pub warmup_steps: Option<f64>,
    pub min_steps: Option<f64>,
    pub reduction_factor: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with \"name\" and \"params\"")]
pub(super) struct Optimizer {
    #[serde(rename = "name")]
    _name: Option<OptimizerName>,
    pub params: Settings,
}

#[derive(Deserialize)]
enum OptimizerName {
    Tpe,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {\"max_trials\": 100}")]
pub(super) struct Settings {
    pub max_trials: Option<u64>,
    pub max_minutes: Option<f64>,
    pub stop_on_target: Option<bool>,
    pub seed: Option<u64>,
    pub trials_load_method: Option<LoadMethod>,
    pub multinode: Option<Multinode>,
    pub baseline: Option<Params>,
    pub preset: Option<Params>,
    pub accuracy_loss: Option<f64>,
    pub accuracy_margin: Option<f64>,
    pub minimize: Option<String>,
    pub latency_reduce: Option<f64>,
    pub accuracy_weight: Option<f64>,
    pub latency_weight: Option<f64>,
    pub quantization_ratio_weight: Option<f64>,
    pub expected_quantization_ratio: Option<f64>,
    pub metrics: Vec<Metric>,
    pub benchmark: Benchmark,
    eval_subset_size: Option<u64>,
    anneal: Option<bool>,
    debug: Option<bool>,
    keep_uncompressed_weights: Unused,
    model_log_dir: Unused,
    exec_log_dir: Unused,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a metric such as {\"name\": \"accuracy\"}")]
pub(super) struct Metric {
    pub name: String,
    pub baseline_value: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with \"type\" and \"server_addr\"")]
pub(super) struct Multinode {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub role: Option<Role>,
    pub server_addr: Option<String>,
    pub tag: Option<String>,
    pub mode: Mode,
    pub time_limit: Option<f64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {\"duration_seconds\": 5}")]
pub(super) struct Benchmark {
    pub duration_seconds: Option<f64>,
    api_type: Option<ApiType>,
    cpu_bind_thread: Option<Binding>,
    nireq: Option<u64>,
    nstreams: Option<Value>,
    nthreads: Option<u64>,
    batch_size: Option<u64>,
    niter: Option<u64>,
    performance_count: Option<bool>,
    benchmark_app_dir: Option<String>,
    bench_test_number: Option<u64>,
    benchmark_cpp: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum ApiType {
    Sync,
    Async,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Binding {
    Yes,
    No,
    Numa,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with \"model_name\"")]
pub(super) struct Model {
    pub model_name: Option<String>,
    model: Unused,
    weights: Unused,
    cascade: Unused,
}

fn present<const N: usize>(keys: [(&'static str, bool); N]) -> impl Iterator<Item = &'static str> {
    keys.into_iter().filter_map(|(key, is_present)| is_present.then_some(key))
}

impl Benchmark {
    /// The keys that were given.
    pub fn given(&self) -> Object {
        object(self).into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

impl Settings {
    /// The keys of POT's loss that were given.
    pub fn loss_keys(&self) -> impl Iterator<Item = &'static str> {
        present([
            ("accuracy_loss", self.accuracy_loss.is_some()),
            ("accuracy_margin", self.accuracy_margin.is_some()),
            ("minimize", self.minimize.is_some()),
            ("latency_reduce", self.latency_reduce.is_some()),
            ("accuracy_weight", self.accuracy_weight.is_some()),
            ("latency_weight", self.latency_weight.is_some()),
            ("quantization_ratio_weight", self.quantization_ratio_weight.is_some()),
            ("expected_quantization_ratio", self.expected_quantization_ratio.is_some()),
            ("metrics", !self.metrics.is_empty()),
        ])
    }
}

impl File {
    /// The keys that were given and that a search does not use.
    pub fn unused_keys(&self) -> Vec<String> {
        let settings = &self.optimizer.params;
        let fixed = present([
            ("model.model", self.model.model.is_some()),
            ("model.weights", self.model.weights.is_some()),
            ("model.cascade", self.model.cascade.is_some()),
            ("engine", self.engine.is_some()),
            ("compression", self.compression.is_some()),
            ("eval_subset_size", settings.eval_subset_size.is_some()),
            ("anneal", settings.anneal.is_some()),
            ("debug", settings.debug.is_some()),
            ("keep_uncompressed_weights", settings.keep_uncompressed_weights.is_some()),
            ("model_log_dir", settings.model_log_dir.is_some()),
            ("exec_log_dir", settings.exec_log_dir.is_some()),
        ]);
        let overruled = settings.loss_keys().filter(|_| self.objective.is_some());
        let benchmark = settings.benchmark.given();
        let benchmark =
            benchmark.keys().filter(|key| *key != "duration_seconds").map(|key| format!("benchmark.{key}"));
        fixed.chain(overruled).map(str::to_owned).chain(benchmark).collect()
    }
}
