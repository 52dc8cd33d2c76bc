//! `tpe-study extend`: changes a study, and says what changed.

use std::path::PathBuf;

use clap::Args;
use muster::search::cures::{cured, explain_ending};
use muster::search::flags::{Place, point};
use muster_cli::exit::Failure;
use muster_cli::output::{emit, note};
use muster_formats::jsonl::object;
use muster_search::{Comparison, Params};
use muster_study::{Config, Extension, Role};
use serde_json::json;

#[derive(Args, Debug)]
#[group(skip)]
pub struct Flags {
    /// Trials to add
    #[arg(value_name = "N", group = "budget")]
    count: Option<u64>,

    /// The same as N
    #[arg(long, value_name = "N", group = "budget")]
    trials: Option<u64>,

    /// The budget in all, which is safe to repeat
    #[arg(long, value_name = "N", group = "budget")]
    to: Option<u64>,

    /// Minutes to add, counted from now if the time is up
    #[arg(long, value_name = "N", value_parser = minutes)]
    minutes: Option<f64>,

    /// A space, or a config with one, that keeps every parameter of the present space
    #[arg(long, value_name = "FILE")]
    space: Option<PathBuf>,

    /// A new parameter, or other values for one, wider or narrower: lr=1e-3..0.02:log
    #[arg(long = "param", value_name = "NAME=VALUES")]
    params: Vec<String>,

    /// The value of a new parameter that earlier trials ran with
    #[arg(long, value_name = "NAME=VALUE")]
    was: Vec<String>,

    /// A point to try next
    #[arg(long, value_name = "JSON", value_parser = point)]
    first: Vec<Params>,

    /// A limit that replaces those on its metric, such as 'latency_ms<=20'
    #[arg(long = "constraint", value_name = "LIMIT")]
    constraints: Vec<Comparison>,

    /// Remove the limits on a metric
    #[arg(long, value_name = "METRIC")]
    no_constraint: Vec<String>,
}

fn minutes(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|minutes| (0.0..=1e9).contains(minutes)).ok_or("give a number from 0 to 1e9")
}

pub fn run(place: &Place, flags: &Flags) -> Result<(), Failure> {
    let stated = Extension {
        trials: flags.count.or(flags.trials),
        to: flags.to,
        minutes: flags.minutes,
        params: flags.params.clone(),
        former_values: flags.was.clone(),
        first: flags.first.clone(),
        constraints: flags.constraints.clone(),
        unconstrained: flags.no_constraint.clone(),
        ..Extension::default()
    };
    let space = flags.space.as_deref();
    let config = Config::load(place.config.as_deref(), space)?;
    let mut study = place.open(&config)?;
    // A client's config only says where the study is. So does one without a space, beside another change.
    let config = match config.role {
        Some(Role::Client) => space.map(|space| Config::load(None, Some(space))).transpose()?,
        _ => Some(config).filter(|config| config.space.is_some() || !stated.has_amounts()),
    };
    let is_only_config = space.is_none() && !stated.has_amounts();
    let changes = study.extend(&Extension { config, is_only_config, ..stated }).map_err(cured)?;
    study.ending().inspect(|&ending| note(format!("no trial will start yet: {}", explain_ending(ending))));
    let mut line = object(json!({ "changed": changes }));
    line.extend(object(study.status()?));
    emit(&line)
}
