//! `onnx-quant calibrate`.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use muster::destination::Destination;
use muster::exit::Failure;
use muster::output::emit;
use muster::quantising::config::QuantConfig;
use muster::quantising::start_runtime;
use muster::search::flags::Place;
use muster::threads;
use muster_quant::calibration::Statistics;
use muster_quant::onnx::Model;
use muster_quant::samples::{Files, Samples};
use serde_json::json;

#[derive(Args, Debug)]
pub struct Flags {
    /// The float model
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// A tensor file or a folder of them, with typical inputs; a few hundred are enough
    #[arg(long, value_name = "FILE|DIR")]
    calibration: PathBuf,

    /// Use only this many samples, spread evenly [default: the config's stat_subset_size, all]
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,

    /// Where the statistics go
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Take the statistics from the store, and put them there if this is the first node to want them
    #[arg(long)]
    shared: bool,

    /// The runtime's threads [default: the cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    #[command(flatten)]
    place: Place,
}

fn show_progress(done: usize, count: usize) {
    if io::stderr().is_terminal() {
        eprint!(
            "\r\x1b[K{}",
            if done < count { format!("ranking layer {} of {count}", done + 1) } else { String::new() }
        );
    }
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    crate::check_output(&flags.out, &[&flags.model, &flags.calibration])?;
    let config = QuantConfig::load(flags.place.config.as_deref())?;
    let model = Model::open(&flags.model)?;
    Statistics::check(&model)?;
    let files = Files::open(&flags.calibration)?;
    let parts = files.read()?;
    let limit = flags.samples.or(config.calibration_samples()).map_or(usize::MAX, NonZeroUsize::get);
    let samples = Samples::new(&parts)?.at_most(limit);
    let runtime = start_runtime(flags.threads)?;
    flags.threads.map(|count| threads::start(count.get())).transpose()?;

    let mut is_own = false;
    let mut gather = || {
        is_own = true;
        Ok(Statistics::gather(&runtime, &model, &samples, show_progress)?.to_bytes())
    };
    let bytes = match flags.shared {
        true => crate::shared(
            &flags.place,
            &format!("statistics-{}", Statistics::key(&model, &samples)),
            "calibrating",
            gather,
        )?,
        false => gather()?,
    };
    let statistics = Statistics::from_bytes(&bytes, Path::new("the store"))?;
    let mut destination = Destination::open(&flags.out)?;
    destination.put(&bytes)?;
    destination.finish()?;
    emit(&json!({
        "statistics": flags.out.to_string_lossy(),
        "samples": statistics.samples,
        "layers": statistics.ranking.len(),
        "reused": !is_own,
    }))
}
