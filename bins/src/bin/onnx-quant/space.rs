//! `onnx-quant space`: the user's config, made into that of a study of one model.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster::quantising::scoring::ScoreFlags;
use muster::quantising::with_cure;
use muster::search::connect;
use muster::search::flags::{DEFAULT_WAIT, Place, seconds};
use muster::search::stage::Stage;
use muster_cli::exit::Failure;
use muster_cli::output::{emit, note};
use muster_quant::{INPUTS, Model, Runtime};
use muster_study::{LoadMethod, Role, Study};
use serde_json::{Value, json};

use crate::files::Source;

#[derive(Args, Debug)]
pub struct Flags {
    #[command(flatten)]
    source: Source,

    /// Samples that will judge the winner, in place of a third of --data
    #[arg(long, value_name = "FILE|DIR", requires = "data")]
    test: Option<PathBuf>,

    /// accuracy, top5, r2, perplexity, agreement, cosine or fidelity [default: the config's, or what suits the outputs and labels]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,

    /// A command of yours gives the metric, which may then have any name
    #[arg(long)]
    own_metric: bool,

    /// The budget over all nodes [default: the config's, 30]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    trials: Option<u64>,

    /// The allowed drop, in per cent of the float model's metric [default: the config's, 1]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    accuracy_loss: Option<f64>,

    /// What the winner has least of [default: the config's, latency]
    #[arg(long, value_parser = ["latency", "size"])]
    minimize: Option<String>,

    /// Keep to standard ONNX, without the operators that only ONNX Runtime has
    #[arg(long)]
    portable: bool,

    /// Refuse to go on if the store has this study for another model or other samples. A client waits for it
    #[arg(long)]
    check: bool,

    /// This node's part [default: the config's multinode.type]
    #[arg(long, env = "MUSTER_ROLE", value_parser = ["server", "client"])]
    role: Option<String>,

    /// How long a client waits for the study [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Duration>,

    #[command(flatten)]
    place: Place,

    #[command(flatten)]
    scoring: ScoreFlags,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let share = text.trim_end_matches('%').parse().ok();
    share.filter(|share| (0.0..=100.0).contains(share)).ok_or("give a number from 0 to 100")
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let scoring = &flags.scoring;
    let mut config = scoring.config(flags.place.config.as_deref())?;
    config.metric = flags.metric.clone().or(config.metric);
    config.accuracy_loss = flags.accuracy_loss;
    config.max_trials = flags.trials;
    config.minimises_size = flags.minimize.as_ref().map_or(config.minimises_size, |cost| cost == "size");
    config.is_portable = flags.portable;
    let model = &Model::open(&flags.source.model)?;
    let quantiser = flags.source.quantiser(model)?;
    let data = scoring.reading.open_any(scoring.data.as_ref(), model)?;
    let test = scoring.reading.open_any(flags.test.as_ref(), model)?;
    if let Some(data) = data.as_ref().filter(|_| scoring.can_hold_out() && !flags.own_metric) {
        // Too few samples must show before the search, and not after it.
        data.divide(test.as_ref()).map_err(with_cure)?;
    }
    let mut stand_in = None;
    if !flags.own_metric && scoring.command.is_empty() {
        config.require_built_in_metric()?;
        if let Some(data) = &data {
            let runtime = &Runtime::start(scoring.threads)?;
            let chosen = config.choose_metric(runtime, scoring.evaluation(), model, data, test.as_ref());
            stand_in = chosen.map_err(with_cure)?;
        }
    }
    let study = config.study(&quantiser, data.as_ref()).map_err(with_cure)?;
    if !config.unused_keys.is_empty() {
        let unused = config.unused_keys.join(", ");
        note(format!("warning: these keys under compression mean nothing here, and are ignored: {unused}"));
    }
    if flags.check {
        check(flags, &study["space"][INPUTS]["choices"])?;
    }
    stand_in.into_iter().for_each(note);
    emit(&study)
}

fn check(flags: &Flags, inputs: &Value) -> Result<(), Failure> {
    let mut config = flags.place.load_config()?;
    let role = flags.role.as_deref().map(|role| if role == "client" { Role::Client } else { Role::Server });
    config.role = role.or(config.role);
    let study = match (config.role, config.load_method) {
        (Some(Role::Client), _) => {
            let wait = flags.wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
            Some(flags.place.join(&config, wait, &Stage::<()>::start()?.halt)?)
        }
        (_, Some(LoadMethod::ColdStart | LoadMethod::FineTune)) => None,
        _ => Study::find(&connect(flags.place.address(&config)?)?, &flags.place.tag(&config), None)?,
    };
    match study {
        Some(study) if json!(study.definition().space)[INPUTS]["choices"] != *inputs => {
            Err(Failure::bad_input(format!(
                "the study {:?} in {} is not of this model and these samples; give every node the same files, or use another --study",
                study.tag(),
                study.address()
            )))
        }
        Some(study) if flags.portable && !json!(study.definition().space)["fused"].is_null() => {
            let tag = study.tag();
            Err(Failure::bad_input(format!(
                "the study {tag:?} was started without --portable; use another --study"
            )))
        }
        _ => Ok(()),
    }
}
