//! Flags that several search tools have.

use std::env;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use muster_process::halt::Halt;
use muster_search::Params;
use muster_search::space::Space;
use muster_study::config::{Config, PrunerKind, Role};
use muster_study::store::Address;
use muster_study::{Connection, Study};

use super::pacing::Backoff;
use super::{DEFAULT_PATIENCE, abridged, connect, exit_for, patience_for_space};
use muster_cli::exit::Failure;
use muster_cli::output::note;

/// How long a node waits for its study or its server, as in POT.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(3600);

/// Reads `90`, `0.5`, `15m` or `2h`.
pub fn seconds(text: &str) -> Result<Duration, String> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("", 1.0)];
    let seconds = units
        .iter()
        .find_map(|(suffix, factor)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * factor));
    let seconds = seconds.filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "give seconds from 0 to 1e9, or a time such as 15m or 2h".to_owned())
}

/// Like [`seconds`], but not zero.
pub fn positive_seconds(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?)
        .filter(|span| span.as_millis() > 0)
        .ok_or_else(|| "give at least a millisecond".to_owned())
}

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// What a stage's times are measured on.
#[derive(Args, Clone, Debug)]
pub struct Machine {
    /// This kind of machine's name; a study ranks times from only one kind [default: the processor and its count]
    #[arg(long, env = "MUSTER_HARDWARE", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    hardware: Option<String>,
}

impl Machine {
    /// What must match for two machines' times to be compared.
    pub fn hardware(&self) -> String {
        self.hardware.clone().unwrap_or_else(muster_process::host::hardware)
    }
}

/// Where a study is.
#[derive(Args, Clone, Debug)]
pub struct Place {
    /// A folder, or a mongodb:// URL [default: $MUSTER_STORE, the config's server_addr, .muster]
    #[arg(long, global = true, value_name = "DIR|URL")]
    pub store: Option<String>,

    /// The study's tag, which may be any text [default: $MUSTER_STUDY, the config's tag, default]
    #[arg(long, global = true, value_name = "TAG", value_parser = NonEmptyStringValueParser::new())]
    pub study: Option<String>,

    /// The study's config: JSON, with comments allowed
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Place {
    /// The config, which is empty if none was named.
    pub fn load_config(&self) -> Result<Config, Failure> {
        Ok(Config::load(self.config.as_deref(), None)?)
    }

    /// The store that the flag, the environment or the config names.
    pub fn address(&self, config: &Config) -> Result<Address, Failure> {
        let named = self.store.clone().or_else(|| variable("MUSTER_STORE")).or_else(|| config.store.clone());
        Ok(Address::parse(named.as_deref().unwrap_or(".muster"))?)
    }

    /// The tag that the flag, the environment or the config names.
    pub fn tag(&self, config: &Config) -> String {
        let named = self.study.clone().or_else(|| variable("MUSTER_STUDY")).or_else(|| config.tag.clone());
        named.unwrap_or_else(|| "default".to_owned())
    }

    /// Opens a study that must exist.
    pub fn open(&self, config: &Config) -> Result<Study, Failure> {
        let study = Study::open(&connect(self.address(config)?)?, &self.tag(config), None)?;
        study.report_strays();
        Ok(study)
    }

    /// Creates or joins the study if the config describes one, and else waits for it for up to `wait`.
    pub fn join(&self, config: &Config, wait: Duration, halt: &Halt) -> Result<Study, Failure> {
        self.join_patiently(config, wait, DEFAULT_PATIENCE, halt)
    }

    /// Like [`Place::join`], waiting out a full disk for up to `patience`.
    pub fn join_patiently(
        &self,
        config: &Config,
        wait: Duration,
        patience: Duration,
        halt: &Halt,
    ) -> Result<Study, Failure> {
        let (mut connection, tag) = (connect(self.address(config)?)?, self.tag(config));
        connection.set_patience(patience_for_space(halt, patience));
        let study = match config.describes_a_study() {
            true => Study::join(&connection, &tag, config)?,
            false => await_study(&connection, &tag, config, wait, halt)?,
        };
        study.report_strays();
        Ok(study)
    }
}

fn await_study(
    connection: &Connection,
    tag: &str,
    config: &Config,
    wait: Duration,
    halt: &Halt,
) -> Result<Study, Failure> {
    /// A client that finds last night's study over gives a server that was started with it this long to replace it.
    const SERVERS_HEAD_START: Duration = Duration::from_secs(10);
    let (started, backoff, mut has_said) = (Instant::now(), Backoff::start(), false);
    loop {
        if let Some(mut study) = Study::find(connection, tag, None)? {
            let may_be_replaced =
                config.replaces_finished_studies() && started.elapsed() < wait.min(SERVERS_HEAD_START);
            if !(may_be_replaced && study.status()?.is_over()) {
                return Ok(study);
            }
        } else if started.elapsed() >= wait {
            return Err(Study::missing(connection, tag).into());
        }
        if !std::mem::replace(&mut has_said, true) {
            note(format!(
                "waiting for the study {tag:?} in {}, which --config or `tpe-study init` creates",
                connection.address()
            ));
        }
        if let Some(reason) = halt.sleep(backoff.pause().min(wait.saturating_sub(started.elapsed()))) {
            return Err(Failure::new(exit_for(reason), ""));
        }
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum RoleFlag {
    Server,
    Client,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PrunerFlag {
    Median,
    Halving,
}

fn point(text: &str) -> Result<Params, String> {
    serde_json::from_str(text).map_err(|error| format!("{error}; give a JSON object such as {{\"lr\": 0.1}}"))
}

/// What a study is, in place of a config or on top of one.
#[derive(Args, Debug)]
#[command(next_help_heading = "Defining the study (these override the config)")]
pub struct StudyFlags {
    /// A file with the space, for a config that has none
    #[arg(long, value_name = "FILE", conflicts_with = "params")]
    space: Option<PathBuf>,

    /// A parameter: lr=1e-4..0.1:log, layers=1..8, p=0..1:0.1, act=relu,gelu or 'm=0.0..1 if opt=sgd'
    #[arg(long = "param", value_name = "NAME=VALUES")]
    params: Vec<String>,

    /// The budget over all nodes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    trials: Option<u64>,

    /// A metric to minimise [default: loss]
    #[arg(long, value_name = "METRIC")]
    minimize: Vec<String>,

    /// A metric to maximise
    #[arg(long, value_name = "METRIC")]
    maximize: Vec<String>,

    /// A point to try first, such as the present settings
    #[arg(long, value_name = "JSON", value_parser = point)]
    first: Vec<Params>,

    /// Stop poor trials early, from their progress lines
    #[arg(long)]
    pruner: Option<PrunerFlag>,

    /// Repeats one node's run
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// This node's part, so that one config serves all nodes [default: the config's multinode.type]
    #[arg(long, env = "MUSTER_ROLE")]
    role: Option<RoleFlag>,
}

impl StudyFlags {
    /// The config that `place` names, with these flags applied.
    pub fn config(&self, place: &Place) -> Result<Config, Failure> {
        let mut config = Config::load(place.config.as_deref(), self.space.as_deref())?;
        if !self.params.is_empty() {
            config.space = Some(
                Space::from_shorthand(&self.params)
                    .map_err(|fault| Failure::bad_input(abridged(format!("--param: {fault}"))))?,
            );
        }
        if !(self.minimize.is_empty() && self.maximize.is_empty()) {
            config.set_objective(self.minimize.clone(), self.maximize.clone())?;
        }
        match self.pruner {
            Some(PrunerFlag::Median) => config.set_pruner(PrunerKind::Median),
            Some(PrunerFlag::Halving) => config.set_pruner(PrunerKind::Halving),
            None => {}
        }
        config.role = match self.role {
            Some(RoleFlag::Server) => Some(Role::Server),
            Some(RoleFlag::Client) => Some(Role::Client),
            None => config.role,
        };
        config.max_trials = self.trials.or(config.max_trials);
        config.seed = self.seed.or(config.seed);
        config.first.extend(self.first.iter().cloned());
        Ok(config)
    }
}

/// Names, in one warning, the config's keys that mean nothing here.
pub fn warn_of_unused_keys(config: &Config) {
    if !config.unused.is_empty() {
        note(format!(
            "warning: these keys of the config mean nothing here, and are ignored: {}",
            config.unused.join(", ")
        ));
    }
}
