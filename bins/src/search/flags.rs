//! Flags that several search tools have.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use muster_cli::exit::{Exit, Failure, abridged};
use muster_cli::output::note;
use muster_process::halt::Halt;
use muster_search::{Comparison, Params, Space};
use muster_study::store::Address;
use muster_study::{Config, PrunerKind, Role, Study};
use serde::de::DeserializeOwned;

use super::cures::cured;
use super::{connect, exit_for, patience_for_space, variable};

/// How long a node keeps trying a full disk.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(600);
/// How long a node waits for its study or its server, as in POT.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(3600);

/// Reads `90`, `0.5`, `15m` or `2h`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("", 1.0)];
    let read = |(suffix, factor): (&str, f64)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * factor);
    let seconds = units.into_iter().find_map(read).filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give seconds from 0 to 1e9, or a time such as 15m or 2h")
}

/// Like [`seconds`], but not zero.
pub fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|span| span.as_millis() > 0).ok_or("give at least a millisecond")
}

/// Reads one of the `names` that a library's enum has in JSON.
pub fn one_of<T: Clone + DeserializeOwned + Send + Sync + 'static>(
    names: impl IntoIterator<Item = impl Into<PossibleValue>>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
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
        let study = Study::open(&connect(self.address(config)?)?, &self.tag(config), None).map_err(cured)?;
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
        let mut connection = connect(self.address(config)?)?;
        connection.set_patience(patience_for_space(halt, patience));
        let tag = self.tag(config);
        let study = if config.describes_a_study() {
            let study = Study::join(&connection, &tag, config).map_err(cured)?;
            note_what_is_kept(&study, config);
            study
        } else {
            let store = connection.address();
            let mut notice = Some(format!(
                "waiting for the study {tag:?} in {store}, which --config or `tpe-study init` creates"
            ));
            let found = Study::wait_for(&connection, &tag, config, wait, |pause| {
                notice.take().inspect(|notice| note(notice));
                halt.sleep(pause).is_none()
            });
            found
                .map_err(cured)?
                .ok_or_else(|| Failure::new(halt.reason().map_or(Exit::Done, exit_for), ""))?
        };
        study.report_strays();
        Ok(study)
    }
}

/// Names the settings of `config` that joining a study does not change.
fn note_what_is_kept(study: &Study, config: &Config) {
    if config.has_another_pruner_than(study.definition()) {
        note("the study keeps its own way of pruning; `tpe-study extend --config FILE` changes it");
    }
    if config.warm_from.as_ref().is_some_and(|earlier| earlier != study.tag())
        && study.definition().warm_start.is_none()
    {
        note("the study was there already, and learns from no earlier one; give a new --study for that");
    }
    if let Some((budget, wanted)) = study.definition().max_trials.zip(config.max_trials)
        && wanted > budget
    {
        note(format!(
            "the study keeps its budget of {budget} trials; `tpe-study extend --to {wanted}` raises it"
        ));
    }
}

/// Reads a point in JSON.
pub fn point(text: &str) -> Result<Params, String> {
    serde_json::from_str(text).map_err(|error| format!("{error}; give a JSON object such as {{\"lr\": 0.1}}"))
}

/// What a study is, in place of a config or on top of one.
#[derive(Args, Debug)]
#[command(next_help_heading = "Defining the study (these override the config)")]
pub struct StudyFlags {
    /// A file with the space, for a config that has none
    #[arg(long, value_name = "FILE", conflicts_with = "params")]
    space: Option<PathBuf>,

    /// A parameter: lr=1e-4..0.1:log, width=8..512:log:8, act=relu,gelu, 'layers=1..8 default 3' or 'm=0.0..1 if opt=sgd'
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

    /// A limit on a metric, such as 'latency_ms<=20'
    #[arg(long = "constraint", value_name = "LIMIT")]
    constraints: Vec<Comparison>,

    /// A point to try first, such as the present settings
    #[arg(long, value_name = "JSON", value_parser = point)]
    first: Vec<Params>,

    /// Have a new study learn from this earlier one in the same store, whose trials do not count
    #[arg(long, value_name = "STUDY", value_parser = NonEmptyStringValueParser::new())]
    warm_from: Option<String>,

    /// Stop poor trials early, from their progress lines
    #[arg(long, value_parser = one_of::<PrunerKind>(["auto", "median", "halving"]))]
    pruner: Option<PrunerKind>,

    /// Repeats one node's run
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// This node's part, so that one config serves all nodes [default: the config's multinode.type]
    #[arg(long, env = "MUSTER_ROLE", value_parser = one_of::<Role>(["server", "client"]))]
    role: Option<Role>,
}

impl StudyFlags {
    /// The config that `place` names, with these flags applied.
    pub fn config(&self, place: &Place) -> Result<Config, Failure> {
        let mut config = Config::load(place.config.as_deref(), self.space.as_deref())?;
        if !self.params.is_empty() {
            let refusal = |fault| Failure::bad_input(abridged(format!("--param: {fault}")));
            config.space = Some(Space::from_shorthand(&self.params).map_err(refusal)?);
        }
        if !(self.minimize.is_empty() && self.maximize.is_empty()) {
            config.set_objective(self.minimize.clone(), self.maximize.clone())?;
        }
        config.set_constraints(&self.constraints)?;
        config.warm_from = self.warm_from.clone().or(config.warm_from);
        self.pruner.inspect(|&kind| config.set_pruner(kind));
        config.role = self.role.or(config.role);
        config.max_trials = self.trials.or(config.max_trials);
        config.seed = self.seed.or(config.seed);
        config.first.extend(self.first.iter().cloned());
        Ok(config)
    }
}

/// Names, in one warning, the config's keys that mean nothing here.
pub fn warn_of_unused_keys(config: &Config) {
    if !config.unused.is_empty() {
        let keys = config.unused.join(", ");
        note(format!("warning: these keys of the config mean nothing here, and are ignored: {keys}"));
    }
}
