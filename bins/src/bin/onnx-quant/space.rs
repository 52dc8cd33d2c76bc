//! `onnx-quant space`: the user's config, made into that of a study of one model.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster::quantising::config::QuantConfig;
use muster::quantising::scoring::{ScoreFlags, Scorer};
use muster::quantising::start_runtime;
use muster::search::connect;
use muster::search::flags::{DEFAULT_WAIT, Place, seconds};
use muster::search::stage::Stage;
use muster_cli::exit::Failure;
use muster_cli::output::{emit, note};
use muster_formats::jsonc;
use muster_formats::jsonl::Object;
use muster_quant::Quantiser;
use muster_quant::samples::{Files, Samples};
use muster_quant::settings::INPUTS;
use muster_study::Study;
use muster_study::config::{LoadMethod, Role};
use serde_json::{Value, json};

use crate::{Source, metric};

const USUAL_TRIALS: u64 = 30;
/// Of --test, to show a wrong name, shape or label before the search.
const TRIED_SAMPLES: usize = 16;

#[derive(Args, Debug)]
pub struct Flags {
    #[command(flatten)]
    source: Source,

    /// Samples that will judge the winner, in place of a third of --data
    #[arg(long, value_name = "FILE|DIR", requires = "data")]
    test: Option<PathBuf>,

    /// accuracy, top5, r2, agreement, cosine or fidelity [default: the config's, or what suits the outputs and labels]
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

    #[command(flatten)]
    scoring: ScoreFlags,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or("give a number from 0 to 100")
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let (scoring, config) = (&flags.scoring, QuantConfig::load(flags.place.config.as_deref())?);
    let is_own_metric = flags.own_metric || !scoring.command.is_empty();
    let runtime =
        (scoring.data.is_some() && !is_own_metric).then(|| start_runtime(scoring.threads)).transpose()?;
    let (model, statistics) = flags.source.open()?;
    let quantiser = Quantiser::new(&model, &statistics)?;
    let scope = config.scope(&quantiser)?;
    let [files, test_files] =
        [&scoring.data, &flags.test].map(|path| path.as_deref().map(Files::open).transpose());
    let (files, test_files) = (files?, test_files?);
    let [parts, test_parts] = [&files, &test_files].map(|files| files.as_ref().map(Files::read).transpose());
    let (parts, test_parts) = (parts?, test_parts?);
    let all = parts.as_deref().map(Samples::new).transpose()?;
    let test = test_parts.as_deref().map(Samples::new).transpose()?;
    let samples = all.as_ref().map(|all| all.at_most(scoring.limit(&config)));
    let inputs =
        format!("{:016x}", statistics.fingerprint ^ samples.as_ref().map_or(0, Samples::fingerprint));

    let asked = flags.metric.as_deref().or(config.metric());
    let asked = if is_own_metric { asked } else { asked.map(metric::built_in).transpose()? };
    let (mut name, mut stand_in) = (asked.unwrap_or("accuracy"), None);
    let scorer = runtime.as_ref().map(|runtime| Scorer {
        flags: scoring,
        runtime,
        samples: samples.as_ref(),
        metric: name,
    });
    let survey = scorer.map(|scorer| scorer.survey(&model)).transpose()?;
    if let Some(all) = all.filter(|_| scoring.can_hold_out() && !flags.own_metric) {
        // Too few samples must show before the search, and not after it.
        all.divide(test.as_ref())?;
    }
    if let Some(survey) = &survey {
        let allowed = flags.accuracy_loss.or(config.accuracy_loss()).unwrap_or(1.0) / 100.0;
        (name, stand_in) = metric::choose(asked, survey, allowed, model.path())?;
    }
    if let (Some(scorer), Some(test), Some(path)) = (scorer, &test, &flags.test) {
        let few = test.at_most(TRIED_SAMPLES);
        if !(Scorer { samples: Some(&few), ..scorer }).survey(&model)?.metrics.contains_key(name) {
            let path = path.display();
            return Err(Failure::bad_input(format!(
                "{path}: it gives no {name}; give it labels like those of --data"
            )));
        }
    }

    let mut study = users_part(flags, name)?;
    study.extend(quantiser.study(&scope, &inputs)?);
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
    stand_in.into_iter().for_each(note);
    emit(&study)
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
