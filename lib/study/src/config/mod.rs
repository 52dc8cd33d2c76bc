//! A node's config: where its study is, what part the node plays, and what to publish if there is no study yet.

mod objective;
mod revising;
mod written;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use muster_formats::jsonc;
use muster_formats::jsonl::Object;
use muster_search::{Bounds, Comparison, Direction, Goal, Objective, Params, Space};
use serde::{Deserialize, Serialize};

pub(crate) use self::objective::constrain;
use crate::store::Address;
use crate::{Definition, Error, Mode, Result};

const MONGODB_PORT: u16 = 27017;

/// A node's part in POT's scheme. A node with neither does whatever is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Publishes the study, and runs its baseline and preset.
    Server,
    /// Waits for those, and takes everything from the store.
    Client,
}

/// What to do with a study that is already there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadMethod {
    /// Archive it if it is over, or if it has another config and no live node. Else resume it.
    ColdStart,
    /// Resume it with its own space, up to this config's budget.
    WarmStart,
    /// Archive it, and search around its best trial.
    FineTune,
    /// Search nothing, and give its best trial to be run again.
    Eval,
}

/// The pruners that a config or a flag can name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PrunerKind {
    /// By a model of the parameters and the curves.
    Auto,
    /// Against the median of complete trials.
    #[default]
    Median,
    /// Successive halving.
    Halving,
}

/// Settings from a file, which flags may then change.
#[derive(Debug, Default)]
pub struct Config {
    /// The file's name, with which messages start.
    source: Option<String>,
    /// `multinode.server_addr`, as a URL.
    pub store: Option<String>,
    /// `multinode.tag`, or the model's name.
    pub tag: Option<String>,
    /// `multinode.name`.
    pub node: Option<String>,
    /// `multinode.type`.
    pub role: Option<Role>,
    /// `multinode.time_limit`: how long a client waits for the server.
    pub wait: Option<Duration>,
    /// `trials_load_method`, if it was stated.
    pub load_method: Option<LoadMethod>,
    /// The keys that mean nothing here.
    pub unused: Vec<String>,
    /// What to search.
    pub space: Option<Space>,
    /// The budget in trials.
    pub max_trials: Option<u64>,
    /// The budget in time.
    pub max_minutes: Option<f64>,
    /// The source of random choices; a new study without one draws its own.
    pub seed: Option<u64>,
    /// Points to try first.
    pub first: Vec<Params>,
    /// Points that the report marks, by their names.
    pub labels: BTreeMap<String, Params>,
    /// The study in the same store that a new one learns from.
    pub warm_from: Option<String>,
    objective: Option<Objective>,
    constraints: BTreeMap<String, Bounds>,
    stop_on_target: Option<bool>,
    baseline: Option<Params>,
    preset: Option<Params>,
    pruner: Option<written::Pruner>,
    mode: Mode,
    benchmark: Object,
}

/// `server_addr` as a URL. It is `HOST`, `HOST:PORT`, or a URL already.
fn server_url(server: &str) -> Result<String> {
    let has_port = server.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let url = match server {
        _ if server.contains("://") => server.to_owned(),
        _ if server.parse::<std::net::Ipv6Addr>().is_ok() => format!("mongodb://[{server}]:{MONGODB_PORT}"),
        _ if has_port => format!("mongodb://{server}"),
        _ => format!("mongodb://{server}:{MONGODB_PORT}"),
    };
    match Address::parse(&url) {
        Ok(address) if address.has_secret() => {
            let fault = "holds a password, which later stages could not get; put the URL in MUSTER_STORE";
            Err(Error::Misfit { subject: "server_addr", fault })
        }
        parsed => parsed.map(|_| url).map_err(Error::within("server_addr")),
    }
}

fn refusal(source: Option<&String>, error: Error) -> Error {
    if let Some(source) = source { Error::within(source)(error) } else { error }
}

impl Config {
    /// Reads a config. `space_file` is a space alone, or a config whose space and given points win.
    pub fn load(file: Option<&Path>, space_file: Option<&Path>) -> Result<Self> {
        let mut written: written::File = match file {
            Some(path) => jsonc::parse(path, &jsonc::read_text(path)?)?,
            None => written::File::default(),
        };
        if let Some(path) = space_file {
            let text = jsonc::read_text(path)?;
            let keys: Object = jsonc::parse(path, &text)?;
            // A parameter may be called "space" too, but then it has a type.
            if keys.get("space").is_some_and(|space| !space["type"].is_string()) {
                let more: written::File = jsonc::parse(path, &text)?;
                written.space = more.space;
                written.baseline = more.baseline.or(written.baseline);
                written.preset = more.preset.or(written.preset);
                written.first.extend(more.first);
            } else {
                written.space = Some(jsonc::parse(path, &text)?);
            }
        }
        let source = file.or(space_file).map(|path| path.display().to_string());
        Self::from_written(written, source.clone()).map_err(|error| refusal(source.as_ref(), error))
    }

    fn from_written(file: written::File, source: Option<String>) -> Result<Self> {
        let unused = file.unused_keys();
        let settings = file.optimizer.params;
        let has_baseline = file.baseline.is_some() || settings.baseline.is_some();
        let is_pots = file.compression.is_some() || settings.loss_keys().next().is_some();
        let objective = match file.objective {
            Some(written) => Some(objective::of_metrics(written)?),
            None => is_pots.then(|| objective::of_pot(&settings, has_baseline)).transpose()?,
        };
        objective::check_constraints(&file.constraints)?;
        let time_limit = settings.multinode.as_ref().and_then(|multinode| multinode.time_limit);
        let spans = [
            ("max_minutes", settings.max_minutes),
            ("time_limit", time_limit),
            ("duration_seconds", settings.benchmark.duration_seconds),
        ];
        for (key, span) in spans {
            objective::checked(key, span, |span| (0.0..=1e9).contains(&span), "a number from 0 to 1e9")?;
        }
        let model_name = file.model.model_name.filter(|_| settings.multinode.is_some());
        let multinode = settings.multinode.unwrap_or_default();
        // POT goes on past its targets unless told; a target of ours is there to be stopped at.
        let is_relative = matches!(objective, Some(Objective::AccuracyAndLatency(_)));
        let stop_on_target = settings.stop_on_target.or(is_relative.then_some(false));
        Ok(Self {
            source,
            store: multinode.server_addr.as_deref().map(server_url).transpose()?,
            tag: multinode.tag.or(model_name),
            node: multinode.name,
            role: multinode.role,
            wait: time_limit.map(Duration::from_secs_f64),
            load_method: settings.trials_load_method,
            unused,
            space: file.space,
            max_trials: settings.max_trials,
            max_minutes: settings.max_minutes.filter(|&minutes| minutes > 0.0),
            seed: settings.seed,
            first: file.first,
            labels: file.labels,
            warm_from: file.warm_from,
            stop_on_target,
            objective,
            constraints: file.constraints,
            baseline: file.baseline.or(settings.baseline),
            preset: file.preset.or(settings.preset),
            pruner: file.pruner,
            mode: multinode.mode,
            benchmark: settings.benchmark.given(),
        })
    }

    pub(crate) fn refusal(&self, error: Error) -> Error {
        refusal(self.source.as_ref(), error)
    }

    /// Replaces the objective.
    pub fn set_objective(&mut self, minimize: Vec<String>, maximize: Vec<String>) -> Result<()> {
        self.objective = Some(Objective::Metrics(objective::criteria(minimize, maximize)?));
        Ok(())
    }

    /// Replaces the constraints on the metrics that `limits` name.
    pub fn set_constraints(&mut self, limits: &[Comparison]) -> Result<()> {
        constrain(&mut self.constraints, limits)
    }

    /// Replaces the pruner with one of default settings, which watches the same fields.
    pub fn set_pruner(&mut self, kind: PrunerKind) {
        let written::Pruner { metric, direction, step, .. } = self.pruner.take().unwrap_or_default();
        self.pruner = Some(written::Pruner { kind, metric, direction, step, ..written::Pruner::default() });
    }

    /// Whether it says anything of what the study is, and not only where it is.
    pub fn describes_a_study(&self) -> bool {
        self.role != Some(Role::Client)
            && (self.space.is_some() || self.objective.is_some() || self.max_trials.is_some())
    }

    /// Only the part that says where the study is.
    pub fn locating(self) -> Self {
        Self { store: self.store, tag: self.tag, ..Self::default() }
    }

    /// How long a benchmark should run, if the config says.
    pub fn benchmark_seconds(&self) -> Option<f64> {
        self.benchmark.get("duration_seconds")?.as_f64()
    }

    /// Whether this is a client whose server, given the same load method, starts anew when the study is over.
    pub(crate) fn replaces_finished_studies(&self) -> bool {
        self.role == Some(Role::Client)
            && matches!(self.load_method, Some(LoadMethod::ColdStart | LoadMethod::FineTune))
    }

    /// The goal, if the config states one or implies the default by stating a space.
    pub(crate) fn goal(&self) -> Option<Goal> {
        let least_loss = || self.space.as_ref().map(|_| Goal::new("loss", Direction::Minimize).objective);
        let objective = self.objective.clone().or_else(least_loss)?;
        Some(Goal { objective, constraints: self.constraints.clone() })
    }

    /// The study that this config would publish.
    pub fn definition(&self, tag: &str) -> Result<Definition> {
        self.checked_definition(tag).map_err(|fault| self.refusal(fault))
    }

    fn checked_definition(&self, tag: &str) -> Result<Definition> {
        let (space, goal) = self.space.as_ref().zip(self.goal()).ok_or(Error::NoSpace)?;
        if self.max_trials == Some(0) || (self.max_trials.is_none() && self.max_minutes.is_none()) {
            return Err(Error::NoBudget);
        }
        let admit = |key: &str, point: &Params| space.admit(point).map_err(Error::within(key));
        // The original may lie outside the space, as a float model does when every layer must be quantised.
        let admit_baseline = |point: &Params| {
            let names_every_parameter =
                point.len() == space.names().count() && space.names().all(|n| point.contains_key(n));
            admit("baseline", point)
                .or_else(|fault| if names_every_parameter { Ok(point.clone()) } else { Err(fault) })
        };
        Ok(Definition {
            tag: tag.to_owned(),
            id: crate::token(),
            space: space.clone(),
            former_spaces: Vec::new(),
            former_values: Params::new(),
            former_goals: Vec::new(),
            warm_start: None,
            max_trials: self.max_trials,
            max_minutes: self.max_minutes,
            stop_on_target: self.stop_on_target.unwrap_or(true) && goal.has_target(),
            // Small enough to survive tools that read every number as a float.
            seed: self.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            baseline: self.baseline.as_ref().map(admit_baseline).transpose()?,
            preset: self.preset.as_ref().map(|point| admit("preset", point)).transpose()?,
            first: self.first.iter().map(|point| admit("first", point)).collect::<Result<_>>()?,
            labels: (self.labels.iter().map(|(name, point)| Ok((name.clone(), admit("labels", point)?))))
                .collect::<Result<_>>()?,
            pruner: self.pruner.as_ref().map(|pruner| objective::pruner(pruner, &goal)).transpose()?,
            goal,
            mode: self.mode,
            benchmark: self.benchmark.clone(),
            fine_tunes: None,
            hardware: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_without_a_port_gets_mongodbs() {
        for (server, url) in [
            ("localhost", "mongodb://localhost:27017"),
            ("localhost:9", "mongodb://localhost:9"),
            ("::1", "mongodb://[::1]:27017"),
            ("[::1]", "mongodb://[::1]:27017"),
            ("mongodb://localhost/?tls=true", "mongodb://localhost/?tls=true"),
        ] {
            assert_eq!(server_url(server).unwrap(), url);
        }
        assert!(!server_url("ann:secret@localhost").unwrap_err().to_string().contains("secret"));
    }
}
