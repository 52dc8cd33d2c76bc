//! `onnx-quant space`: the user's config, made into that of a study of one model.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster::exit::Failure;
use muster::output::{emit, note};
use muster::quantising::config::QuantConfig;
use muster::search::connect;
use muster::search::flags::{DEFAULT_WAIT, Place, seconds};
use muster::search::stage::Stage;
use muster_formats::jsonl::Object;
use muster_formats::{jsonc, spelling};
use muster_quant::Quantiser;
use muster_quant::calibration::Statistics;
use muster_quant::samples::{Files, Samples};
use muster_quant::settings::INPUTS;
use muster_study::Study;
use muster_study::config::{LoadMethod, Role};
use serde_json::{Value, json};

use crate::Source;

const USUAL_TRIALS: u64 = 30;
const METRICS: [&str; 4] = ["accuracy", "top5", "agreement", "cosine"];

#[derive(Args, Debug)]
pub struct Flags {
    #[command(flatten)]
    source: Source,

    /// The samples that trials will be scored on. They decide the metric, and tie the study to them
    #[arg(long, value_name = "FILE|DIR")]
    data: Option<PathBuf>,

    /// Use only this many of them [default: the config's eval_subset_size, all]
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,

    /// accuracy, top5, agreement or cosine [default: the config's; accuracy with labels, else agreement or cosine]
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
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or("give a number from 0 to 100")
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let config = QuantConfig::load(flags.place.config.as_deref())?;
    let (model, statistics) = flags.source.open()?;
    let quantiser = Quantiser::new(&model, &statistics)?;
    let files = flags.data.as_deref().map(Files::open).transpose()?;
    let parts = files.as_ref().map(Files::read).transpose()?;
    let limit = flags.samples.or(config.evaluation_samples()).map_or(usize::MAX, NonZeroUsize::get);
    let samples = parts.as_deref().map(Samples::new).transpose()?.map(|all| all.at_most(limit));
    let inputs =
        format!("{:016x}", statistics.fingerprint() ^ samples.as_ref().map_or(0, Samples::fingerprint));

    let mut study = users_part(flags, &metric(flags, &config, &statistics, samples.as_ref())?)?;
    study.extend(quantiser.study(&config.scope(&quantiser), &inputs)?);
    let unused: Vec<&str> = config.unused_keys().collect();
    if !unused.is_empty() {
        note(format!(
            "warning: these keys under compression mean nothing here, and are ignored: {}",
            unused.join(", ")
        ));
    }
    if flags.check {
        check(flags, &inputs)?;
    }
    emit(&study)
}

fn metric(
    flags: &Flags,
    config: &QuantConfig,
    statistics: &Statistics,
    samples: Option<&Samples<'_>>,
) -> Result<String, Failure> {
    let unlabelled = if statistics.classifies { "agreement" } else { "cosine" };
    let name = match flags.metric.as_deref().or(config.metric()).unwrap_or("accuracy") {
        name if flags.own_metric => return Ok(name.to_owned()),
        // As POT's accuracy checker calls them.
        "accuracy@top1" => "accuracy",
        "accuracy@top5" => "top5",
        name if METRICS.contains(&name) => name,
        name => {
            let advice = spelling::advice(name, METRICS);
            return Err(Failure::bad_input(format!(
                "{name:?} is no built-in metric, and no command gives it; {advice}"
            )));
        }
    };
    if METRICS[..2].contains(&name) && samples.is_some_and(|samples| !samples.has_labels()) {
        note(format!(
            "the samples have no \"label\", so {unlabelled} with the float model stands in for {name}"
        ));
        return Ok(unlabelled.to_owned());
    }
    Ok(name.to_owned())
}

/// The config without the keys that only the ONNX tools read, and with the flags and the defaults in it.
fn users_part(flags: &Flags, metric: &str) -> Result<Object, Failure> {
    let read = |path| {
        jsonc::read_text(path).and_then(|text| jsonc::parse::<Value>(path, &text)).map_err(Failure::bad_input)
    };
    let mut written = flags.place.config.as_deref().map(read).transpose()?.unwrap_or_default();
    let mut params = written["optimizer"]["params"].as_object().cloned().unwrap_or_default();
    let is_given = |key: &&&str| !written[**key].is_null() || params.contains_key(**key);
    if let Some(key) = ["space", "objective", "baseline", "preset", "first"].iter().find(is_given) {
        let path = flags.place.config.clone().unwrap_or_default();
        return Err(Failure::bad_input(format!(
            "{}: {key:?} comes from the model when quantising; remove it, and steer with tuning_scope and accuracy_loss",
            path.display()
        )));
    }
    params.retain(|key, _| !matches!(key.as_str(), "benchmark" | "eval_subset_size"));
    params.insert("metrics".to_owned(), json!([{"name": metric}]));
    params.extend(flags.accuracy_loss.map(|loss| ("accuracy_loss".to_owned(), json!(loss))));
    params.extend(flags.trials.map(|trials| ("max_trials".to_owned(), json!(trials))));
    if !params.get("max_minutes").is_some_and(|minutes| minutes.as_f64() > Some(0.0)) {
        params.entry("max_trials").or_insert(json!(USUAL_TRIALS));
    }
    let mut study = Object::from_iter([("optimizer".to_owned(), json!({"name": "Tpe", "params": params}))]);
    let name = written["model"]["model_name"].take();
    study.extend(name.is_string().then(|| ("model".to_owned(), json!({"model_name": name}))));
    study.extend(
        written.get("constraints").map(|constraints| ("constraints".to_owned(), constraints.clone())),
    );
    Ok(study)
}

fn check(flags: &Flags, inputs: &str) -> Result<(), Failure> {
    let mut config = flags.place.load_config()?;
    config.role = flags
        .role
        .as_deref()
        .map(|role| if role == "client" { Role::Client } else { Role::Server })
        .or(config.role);
    let study = match (config.role, config.load_method) {
        (Some(Role::Client), _) => {
            let wait = flags.wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
            Some(flags.place.join(&config, wait, &Stage::<()>::start()?.halt)?)
        }
        (_, Some(LoadMethod::ColdStart | LoadMethod::FineTune)) => None,
        _ => Study::find(&connect(flags.place.address(&config)?)?, &flags.place.tag(&config), None)?,
    };
    match study {
        Some(study) if json!(study.definition().space)[INPUTS]["choices"] != json!([inputs]) => {
            Err(Failure::bad_input(format!(
                "the study {:?} in {} is not of this model and these samples; give every node the same files, or use another --study",
                study.tag(),
                study.address()
            )))
        }
        _ => Ok(()),
    }
}
