//! `onnx-quant choose`: from a study to a model, and a report of it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use muster::exit::{Exit, Failure};
use muster::output::{emit, note};
use muster::quantising::config::QuantConfig;
use muster::quantising::scoring::{ScoreFlags, Scorer};
use muster::quantising::start_runtime;
use muster::search::flags::Place;
use muster_formats::jsonl::object;
use muster_process::host;
use muster_quant::Quantiser;
use muster_quant::samples::{Files, Samples};
use muster_quant::settings::Settings;
use muster_search::goal::Objective;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::Source;
use crate::finalists::{self, Jury, Verdict};

#[derive(Args, Debug)]
pub struct Flags {
    #[command(flatten)]
    source: Source,

    /// Where the model goes
    #[arg(long, value_name = "FILE", requires = "data")]
    out: PathBuf,

    /// Measure even while other benchmarks and trials run on this host
    #[arg(long, env = "MUSTER_SHARE_HOST", value_parser = clap::builder::FalseyValueParser::new())]
    share_host: bool,

    #[command(flatten)]
    place: Place,

    #[command(flatten)]
    scoring: ScoreFlags,
}

pub fn run(flags: &Flags) -> Result<Exit, Failure> {
    let (scoring, data) = (&flags.scoring, flags.scoring.data.as_deref().expect("--out requires it"));
    crate::check_output(&flags.out, &[&flags.source.model, &flags.source.statistics, data])?;
    let runtime = &start_runtime(scoring.threads)?;
    let config = QuantConfig::load(flags.place.config.as_deref())?;
    let (float, statistics) = flags.source.open()?;
    let quantiser = &Quantiser::new(&float, &statistics)?;
    let files = Files::open(data)?;
    let parts = files.read()?;
    let limit = scoring.samples.or(config.evaluation_samples()).map_or(usize::MAX, NonZeroUsize::get);
    let samples = &Samples::new(&parts)?.at_most(limit);

    let mut study = flags.place.open(&flags.place.load_config()?)?;
    let (history, definition) = (study.history()?, study.definition());
    let Objective::AccuracyAndLatency(target) = &definition.goal.objective else {
        return Err(Failure::bad_input(format!(
            "the study {:?} has no accuracy_loss; make it with `onnx-quant space`",
            study.tag()
        )));
    };
    let candidates = finalists::candidates(&history.trials);
    if candidates.is_empty() {
        let cure = "see `tpe-study trials` for failures, or add trials with `tpe-study extend`";
        return Err(Failure::new(
            Exit::NothingToGive,
            format!("the study {:?} has no quantised model; {cure}", study.tag()),
        ));
    }
    let jury = Jury {
        float: &float,
        quantiser,
        scorer: &Scorer { flags: scoring, runtime, samples: Some(samples), metric: &target.metric },
        samples,
        benchmark: config.benchmark(scoring.threads),
        target,
        constraints: &definition.goal.constraints,
        shares_host: flags.share_host,
    };
    // Like machines, and the same line again, write the same model.
    let numbers: Vec<u64> = candidates.iter().map(|trial| trial.number).collect();
    let scored =
        (statistics.fingerprint(), samples.fingerprint(), scoring.top_k, &scoring.output, &scoring.command);
    let question = format!("{:?}", (&definition.id, numbers, host::hardware(), jury.benchmark, scored));
    let decide = || Ok(json!(jury.decide(candidates)?).to_string().into_bytes());
    let verdict = crate::shared(
        &flags.place,
        &format!("verdict-{:016x}", xxh3_64(question.as_bytes())),
        "checking the finalists",
        decide,
    )?;
    let verdict: Verdict = serde_json::from_slice(&verdict).map_err(|error| {
        Failure::failed(format!(
            "the store's verdict is damaged ({error}); add a trial with `tpe-study extend 1`"
        ))
    })?;

    quantiser.quantise(&Settings::from_params(&verdict.params)?)?.model.save(&flags.out)?;
    report(&verdict);
    let mut line = object(json!({"model": flags.out.to_string_lossy()}));
    line.extend(object(&verdict));
    emit(&line)?;
    if verdict.missed.is_empty() {
        return Ok(Exit::Done);
    }
    let (path, missed) = (flags.out.display(), verdict.missed.join(" and "));
    Err(Failure::new(
        Exit::TargetMissed,
        format!("{path} is the closest model, but misses {missed}; allow more, or add trials"),
    ))
}

fn report(verdict: &Verdict) {
    let row = |name: &str, accuracy: f64, latency: f64, size: u64| {
        format!("{name:<10} {} {accuracy:.4}  {latency:9.3} ms  {:9.3} MB", verdict.metric, size as f64 / 1e6)
    };
    note(row("float", verdict.float_accuracy, verdict.float_latency_ms, verdict.float_size_bytes));
    note(row(&format!("trial {}", verdict.trial), verdict.accuracy, verdict.latency_ms, verdict.size_bytes));
    if verdict.speedup < 1.0 {
        note(format!(
            "warning: on this machine the int8 model is slower than the float one, by {:.0}%",
            100.0 / verdict.speedup - 100.0
        ));
    }
}
