//! `onnx-quant choose`: from a study to a model, and a report of it.

use std::path::{Path, PathBuf};

use clap::Args;
use muster::quantising::config::QuantConfig;
use muster::quantising::scoring::{HELD_OUT, ScoreFlags, Scorer};
use muster::quantising::start_runtime;
use muster::search::flags::Place;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_formats::jsonl::object;
use muster_process::host;
use muster_quant::Quantiser;
use muster_quant::calibration::Statistics;
use muster_quant::onnx::Model;
use muster_quant::samples::{Division, Files, Samples};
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

    /// Samples that judge the winner, and that no trial saw [default: the third of --data that `onnx-eval --part search` leaves]
    #[arg(long, value_name = "FILE|DIR")]
    test: Option<PathBuf>,

    /// Only check that --out can be written, and is none of the inputs
    #[arg(long)]
    check: bool,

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
    let float = Model::open(&flags.source.model)?;
    let (files, test_files) = (Files::open(data)?, flags.test.as_deref().map(Files::open).transpose()?);
    let inputs = Vec::from_iter(
        (float.paths().chain(files.paths()).chain(test_files.iter().flat_map(Files::paths)))
            .chain([&*flags.source.statistics])
            .chain(flags.place.config.as_deref())
            .chain(scoring.command.iter().map(Path::new)),
    );
    crate::check_output(&flags.out, &inputs)?;
    if flags.test.is_some() && !scoring.can_hold_out() {
        return Err(Failure::bad_input(
            "the metric's command cannot be given the samples of --test; put {data} in it",
        ));
    }
    if flags.check {
        return Ok(Exit::Done);
    }
    let runtime = &start_runtime(scoring.threads)?;
    let config = QuantConfig::load(flags.place.config.as_deref())?;
    let statistics = Statistics::open(&flags.source.statistics)?;
    let quantiser = &Quantiser::new(&float, &statistics)?;
    let (parts, test_parts) = (files.read()?, test_files.as_ref().map(Files::read).transpose()?);
    let (all, test) = (Samples::new(&parts)?, test_parts.as_deref().map(Samples::new).transpose()?);
    let limit = scoring.limit(&config);
    let (samples, held_out) = match scoring.can_hold_out().then(|| all.divide(test.as_ref())).transpose()? {
        Some(Division { search, held_out }) => (&search.at_most(limit), Some(held_out.at_most(limit))),
        None => (&all.at_most(limit), None),
    };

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
    if held_out.is_some()
        && test.is_none()
        && candidates.iter().any(|trial| !trial.metrics.contains_key(HELD_OUT))
    {
        return Err(Failure::bad_input(format!(
            "the trials of the study {:?} saw all of {}, so nothing is left to judge the winner; give other samples as --test",
            study.tag(),
            data.display()
        )));
    }
    let jury = Jury {
        float: &float,
        quantiser,
        scorer: &Scorer { flags: scoring, runtime, samples: Some(samples), metric: &target.metric },
        samples,
        held_out: held_out.as_ref(),
        benchmark: config.benchmark(scoring.threads),
        target,
        constraints: &definition.goal.constraints,
        shares_host: flags.share_host,
    };
    // Like machines, and the same line again, write the same model.
    let numbers: Vec<u64> = candidates.iter().map(|trial| trial.number).collect();
    let seen = (samples.fingerprint(), held_out.as_ref().map(Samples::fingerprint));
    let scored = (statistics.fingerprint, seen, scoring.top_k, &scoring.output, &scoring.command);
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

    let made = quantiser.quantise(&Settings::from_params(&verdict.params)?)?;
    crate::save(&made.model, &flags.out, false, &inputs)?;
    report(&verdict);
    let mut line = object(json!({"model": flags.out.to_string_lossy()}));
    line.extend(object(&verdict));
    // A reader that has gone must not turn a missed target into success.
    let printed = emit(&line);
    if verdict.missed.is_empty() {
        return printed.map(|()| Exit::Done);
    }
    let (path, missed) = (flags.out.display(), verdict.missed.join(" and "));
    let cure = if verdict.speedup < 1.0 {
        "keep the float model on this machine"
    } else {
        "allow more, or add trials"
    };
    Err(Failure::new(Exit::TargetMissed, format!("{path} is the closest model, but misses {missed}; {cure}")))
}

fn report(verdict: &Verdict) {
    let row = |name: &str, accuracy: f64, latency: f64, size: u64| {
        format!("{name:<10} {} {accuracy:.4}  {latency:9.3} ms  {:9.3} MB", verdict.metric, size as f64 / 1e6)
    };
    note(row("float", verdict.float_accuracy, verdict.float_latency_ms, verdict.float_size_bytes));
    note(row(&format!("trial {}", verdict.trial), verdict.accuracy, verdict.latency_ms, verdict.size_bytes));
    note(match verdict.held_out {
        0 => "the command's own samples also chose this model, so they flatter it; let it score {data} to have some held out".to_owned(),
        count => format!("these scores are of {count} samples that the search never saw"),
    });
}
