//! What a study is: the part of a config that is published in the store, and that every node obeys.

use muster_formats::jsonl::Object;
use muster_search::pot::Anchors;
use muster_search::{Direction, Goal, Metrics, Objective, Params, Pruner, Space};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Who measures latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Each node, for its own trials.
    #[default]
    Peer,
    /// The server, for all.
    Master,
}

/// How a command's progress lines are read and judged.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pruning {
    /// When to stop a trial.
    pub rule: Pruner,
    /// The field that is compared.
    pub metric: String,
    /// Which way it is better; for a metric that is no objective, a guess unless it `is_direction_stated`.
    pub direction: Direction,
    /// Whether the config gave the direction.
    #[serde(default)]
    pub is_direction_stated: bool,
    /// The field that counts progress, if it is none of the usual ones.
    pub step: Option<String>,
}

impl Pruning {
    /// If not, it is learnt from complete trials.
    pub(crate) fn knows_direction(&self, goal: &Goal) -> bool {
        self.is_direction_stated || goal.criteria().iter().any(|criterion| criterion.metric == self.metric)
    }
}

/// What a study has been told of an earlier one. These are none of its own trials.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct WarmStart {
    /// The earlier study.
    pub tag: String,
    /// Some of its results.
    pub results: Vec<(Params, Metrics)>,
}

/// A study's settings. It never holds a command or a password.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Definition {
    /// The study's name.
    pub tag: String,
    /// Tells this study from any other that had the same name.
    pub id: String,
    /// What is searched.
    pub space: Space,
    /// The spaces that `space` was derived from. Nodes whose config still has one may join.
    pub former_spaces: Vec<Space>,
    /// For parameters that were added later, the values that trials had until then.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub former_values: Params,
    /// What is wanted.
    pub goal: Goal,
    /// The goals that `goal` was derived from. Nodes whose config still has one may join.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_goals: Vec<Goal>,
    /// The budget over all nodes.
    pub max_trials: Option<u64>,
    /// No trial starts later than this after the first.
    pub max_minutes: Option<f64>,
    /// Whether the study ends when a trial reaches the goal's targets.
    pub stop_on_target: bool,
    /// The source of all random choices.
    pub seed: u64,
    /// The original model's point.
    pub baseline: Option<Params>,
    /// The fully quantised model's point.
    pub preset: Option<Params>,
    /// Points to try before any is sampled.
    pub first: Vec<Params>,
    /// Points that the report marks, by their names.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub labels: std::collections::BTreeMap<String, Params>,
    /// What the sampler learns from besides the trials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warm_start: Option<WarmStart>,
    /// How trials are stopped early.
    pub pruner: Option<Pruning>,
    /// Who measures latency.
    pub mode: Mode,
    /// POT's `benchmark` block.
    pub benchmark: Object,
    /// The measurements taken over from the study that this one fine-tunes.
    pub fine_tunes: Option<Anchors>,
    /// What those were measured on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<String>,
}

impl Definition {
    /// The baseline and the preset, which clients leave to the server.
    pub(crate) fn references(&self) -> impl Iterator<Item = &Params> {
        self.baseline.iter().chain(&self.preset)
    }

    /// Whether the present space was derived from `space`.
    pub(crate) fn once_had(&self, space: &Space) -> bool {
        self.former_spaces.iter().any(|former| former.differences(space).is_empty())
    }

    /// Gives a point that lacks a parameter that parameter's former value. Says whether it lacked any.
    pub(crate) fn complete(&self, params: &mut Params) -> bool {
        let count = params.len();
        if !self.former_values.is_empty() {
            *params = self.space.completed(params, &self.former_values);
        }
        params.len() > count
    }

    /// What has changed since `earlier`, in sentences.
    pub(crate) fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let settings = |own: &Self| {
            let text = |value: Option<String>| value.unwrap_or_else(|| "none".to_owned());
            [
                ("the goal", format!("\"{}\"", own.goal)),
                ("the budget in trials", text(own.max_trials.map(|trials| trials.to_string()))),
                ("the budget in minutes", text(own.max_minutes.map(|minutes| format!("{minutes:.1}")))),
                ("stop_on_target", own.stop_on_target.to_string()),
                ("the seed", own.seed.to_string()),
                (
                    "the pruner",
                    text(own.pruner.as_ref().map(|own| format!("{} on {}", json!(own.rule), own.metric))),
                ),
                ("the benchmark", json!(own.benchmark).to_string()),
            ]
        };
        let mut changes = self.space.changes_since(&earlier.space);
        let pairs = settings(earlier).into_iter().zip(settings(self)).filter(|(before, now)| before != now);
        changes
            .extend(pairs.map(|((name, before), (_, now))| format!("{name} was {before}, and is now {now}")));
        changes
    }

    /// The accuracy metric, if the objective is POT's loss.
    pub fn accuracy_metric(&self) -> Option<&str> {
        if let Objective::AccuracyAndLatency(loss) = &self.goal.objective { Some(&loss.metric) } else { None }
    }

    /// How long a benchmark should run, if the config says.
    pub fn benchmark_seconds(&self) -> Option<f64> {
        self.benchmark.get("duration_seconds")?.as_f64()
    }
}
