//! `onnx-quant choose`: from a study to a model, and a report of it.

use std::path::{Path, PathBuf};

use clap::Args;
use muster::quantising::scoring::{HELD_OUT, ScoreFlags, Scorer};
use muster::quantising::with_cure;
use muster::search::flags::Place;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_formats::jsonl::object;
use muster_process::host;
use muster_quant::{Model, Runtime, Samples, Settings};
use muster_search::Objective;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::files::{Source, check_output, save};
use crate::finalists::{self, Selection, Verdict};
use crate::store::shared;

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

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let scoring = &flags.scoring;
    let data = scoring.data.as_deref().expect("--out requires it");
    let float = &Model::open(&flags.source.model)?;
    let all = scoring.reading.open(data, float)?;
    let test = scoring.reading.open_any(flags.test.as_ref(), float)?;
    let mut inputs =
        Vec::from_iter(float.paths().chain(all.paths()).chain(test.iter().flat_map(Samples::paths)));
    inputs.push(&flags.source.statistics);
    inputs.extend(scoring.reading.paths());
    inputs.extend(flags.place.config.as_deref().into_iter().chain(scoring.command.iter().map(Path::new)));
    check_output(&flags.out, &inputs)?;
    if flags.test.is_some() && !scoring.can_hold_out() {
        return Err(Failure::bad_input(
            "the metric's command cannot be given the samples of --test; put {data} in it",
        ));
    }
    if flags.check {
        return Ok(());
    }
    let runtime = &Runtime::start(scoring.threads)?;
    let config = scoring.config(flags.place.config.as_deref())?;
    let quantiser = &flags.source.quantiser(float)?;
    let division =
        scoring.can_hold_out().then(|| all.divide(test.as_ref())).transpose().map_err(with_cure)?;
    let samples = &config.subset(division.as_ref().map_or(&all, |division| &division.search));
    let held_out = division.map(|division| config.subset(&division.held_out));

    let mut study = flags.place.open(&flags.place.load_config()?)?;
    let history = study.history()?;
    let definition = study.definition();
    let name = format!("the study {:?}", study.tag());
    let Objective::AccuracyAndLatency(target) = &definition.goal.objective else {
        let cure = "make it with `onnx-quant space`";
        return Err(Failure::bad_input(format!("{name} has no accuracy_loss; {cure}")));
    };
    let candidates = finalists::candidates(&history.trials);
    if candidates.is_empty() {
        let cure = "see `tpe-study trials` for failures, or add trials with `tpe-study extend`";
        return Err(Failure::new(Exit::NothingToGive, format!("{name} has no quantised model; {cure}")));
    }
    let saw_all = candidates.iter().any(|trial| !trial.metrics.contains_key(HELD_OUT));
    if saw_all && held_out.is_some() && test.is_none() {
        return Err(Failure::bad_input(format!(
            "the trials of {name} saw all of {}, so nothing is left to judge the winner; give other samples as --test",
            data.display()
        )));
    }
    let selection = Selection {
        candidates: &candidates,
        study: &study,
        float,
        quantiser,
        scorer: Scorer { flags: scoring, runtime, samples: None, reference: None, metric: &target.metric },
        samples,
        held_out: held_out.as_ref(),
        benchmark: config.benchmark,
        target,
        constraints: &definition.goal.constraints,
        shares_host: flags.share_host,
    };
    // Like machines, and the same line again, write the same model.
    let numbers = Vec::from_iter(candidates.iter().map(|trial| trial.number));
    let seen = (samples.fingerprint(), held_out.as_ref().map(Samples::fingerprint));
    let scored = (quantiser.statistics().fingerprint, seen, scoring.top_k, &scoring.output, &scoring.command);
    let question = format!("{:?}", (&definition.id, numbers, host::hardware(), config.benchmark, scored));
    let key = format!("verdict-{:016x}", xxh3_64(question.as_bytes()));
    let decide = || Ok(json!(selection.decide()?).to_string().into_bytes());
    let verdict = shared(&flags.place, &key, "checking the finalists", decide)?;
    let verdict: Verdict = serde_json::from_slice(&verdict).map_err(|error| {
        let cure = "add a trial with `tpe-study extend 1`";
        Failure::failed(format!("the store's verdict is damaged ({error}); {cure}"))
    })?;

    let made = quantiser.quantise(&Settings::from_params(&verdict.params)?)?;
    save(&made.model, &flags.out, false, &inputs)?;
    report(&verdict, &flags.out, made.model.is_portable())
}

fn report(verdict: &Verdict, path: &Path, is_portable: bool) -> Result<(), Failure> {
    let row = |name: &str, accuracy: f64, latency: f64, size: u64| {
        format!("{name:<10} {} {accuracy:.4}  {latency:9.3} ms  {:9.3} MB", verdict.metric, size as f64 / 1e6)
    };
    note(row("float", verdict.float_accuracy, verdict.float_latency_ms, verdict.float_size_bytes));
    note(row(&format!("trial {}", verdict.trial), verdict.accuracy, verdict.latency_ms, verdict.size_bytes));
    note(match verdict.held_out {
        0 => "the command's own samples also chose this model, so they flatter it; let it score {data} to have some held out".to_owned(),
        count => format!("these scores are of {count} samples that the search never saw"),
    });
    let mut line = object(json!({"model": path.to_string_lossy(), "portable": is_portable}));
    line.extend(object(verdict));
    // A reader that has gone must not turn a missed target into success.
    let printed = emit(&line);
    if verdict.missed.is_empty() {
        return printed;
    }
    let is_slower = verdict.missed.iter().any(|target| target == finalists::SPEED);
    let cure = if is_slower {
        "keep the float model on this machine"
    } else {
        "allow more, or add samples or trials"
    };
    let missed = verdict.missed.join(" and ");
    let message = format!("{} is the closest model, but misses {missed}; {cure}", path.display());
    Err(Failure::new(Exit::TargetMissed, message))
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use muster_quant::{Benchmark, PotConfig};

    /// Stores hold verdicts under a hash of this text.
    #[test]
    fn a_benchmark_keeps_its_key() {
        let benchmark = Benchmark { threads: NonZeroUsize::MIN, ..PotConfig::load(None).unwrap().benchmark };
        let stored = "Benchmark { batch_size: 1, threads: 1, streams: 1, binds_threads: false, iterations: 10, duration: 1s }";
        assert_eq!(format!("{benchmark:?}"), stored);
    }
}
