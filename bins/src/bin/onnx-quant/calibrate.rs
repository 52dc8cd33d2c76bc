//! `onnx-quant calibrate`.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use muster::quantising::reading::ReadFlags;
use muster::quantising::{count_up_to, load_config};
use muster::search::flags::Place;
use muster_cli::destination::Destination;
use muster_cli::exit::Failure;
use muster_cli::output::emit;
use muster_cli::threads;
use muster_quant::{MOST_THREADS, Model, Quantiser, Runtime, Samples, Statistics};
use serde_json::json;

use crate::files::check_output;
use crate::store::shared;

#[derive(Args, Debug)]
pub struct Flags {
    /// The float model
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// Typical sentences, pictures or tensors; a few hundred are enough
    #[arg(long, value_name = "FILE|DIR")]
    calibration: PathBuf,

    /// Use only this many samples, spread evenly [default: the config's stat_subset_size, all]
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,

    /// Leave out the samples that a search on these holds out
    #[arg(long, value_name = "FILE|DIR")]
    data: Option<PathBuf>,

    /// Leave out these samples
    #[arg(long, value_name = "FILE|DIR", conflicts_with = "data")]
    test: Option<PathBuf>,

    /// Where the statistics go
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Take the statistics from the store, and put them there if this is the first node to want them
    #[arg(long)]
    shared: bool,

    /// The runtime's threads [default: the cores]
    #[arg(long, value_name = "N", value_parser = count_up_to::<MOST_THREADS>)]
    threads: Option<NonZeroUsize>,

    #[command(flatten)]
    place: Place,

    #[command(flatten)]
    reading: ReadFlags,
}

fn show_progress(done: usize, count: usize) {
    if io::stderr().is_terminal() {
        let line = if done < count { &format!("ranking the layers: {} of {count}", done + 1) } else { "" };
        let _ = write!(io::stderr(), "\r\x1b[K{line}");
    }
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let config = load_config(flags.place.config.as_deref())?;
    let model = Model::open(&flags.model)?;
    Statistics::check(&model)?;
    let mut samples = flags.reading.open(&flags.calibration, &model)?;
    let others = flags.reading.open_any(flags.data.as_ref().or(flags.test.as_ref()), &model)?;
    let inputs = model.paths().chain(samples.paths()).chain(others.iter().flat_map(Samples::paths));
    check_output(
        &flags.out,
        &Vec::from_iter(inputs.chain(flags.place.config.as_deref()).chain(flags.reading.paths())),
    )?;
    let held_out = match others {
        Some(data) if flags.test.is_none() => data.divide(None).ok().map(|division| division.held_out),
        test => test,
    };
    if let Some(held_out) = held_out {
        samples = samples.without_held_out(&held_out)?;
    }
    let samples =
        samples.at_most(flags.samples.or(config.stat_subset_size).map_or(usize::MAX, NonZeroUsize::get));
    let runtime = Runtime::start(flags.threads)?;
    flags.threads.map(|count| threads::start(count.get())).transpose()?;

    let mut is_own = false;
    let mut gather = || {
        is_own = true;
        Ok(Statistics::gather(&runtime, &model, &samples, show_progress)?.to_bytes())
    };
    let key = || format!("statistics-{}", Statistics::key(&model, &samples));
    let bytes = if flags.shared { shared(&flags.place, &key(), "calibrating", gather)? } else { gather()? };
    let statistics = Statistics::from_bytes(&bytes, Path::new("the store"))?;
    let mut destination = Destination::open(&flags.out)?;
    destination.put(&bytes)?;
    destination.finish()?;
    emit(&json!({
        "statistics": flags.out.to_string_lossy(),
        "samples": statistics.samples,
        "layers": statistics.ranking.len(),
        "kept_in_float": Quantiser::new(&model, statistics)?.faulty_nodes(),
        "reused": !is_own,
    }))
}
