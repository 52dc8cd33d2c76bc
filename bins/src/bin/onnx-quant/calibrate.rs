//! `onnx-quant calibrate`.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use muster::quantising::config::QuantConfig;
use muster::quantising::{MOST_THREADS, count_up_to, start_runtime};
use muster::search::flags::Place;
use muster_cli::destination::Destination;
use muster_cli::exit::Failure;
use muster_cli::output::emit;
use muster_cli::threads;
use muster_quant::Quantiser;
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
}

fn show_progress(done: usize, count: usize) {
    if io::stderr().is_terminal() {
        let _ = write!(
            io::stderr(),
            "\r\x1b[K{}",
            if done < count { format!("ranking the layers: {} of {count}", done + 1) } else { String::new() }
        );
    }
}

/// Ranges and rankings help to choose the winner, so they must not come from the samples that judge it.
fn not_held_out<'a>(
    flags: &Flags,
    samples: Samples<'a>,
    others: Option<Samples<'_>>,
) -> Result<Samples<'a>, Failure> {
    let held_out = match others {
        Some(data) if flags.test.is_none() => data.divide(None).ok().map(|division| division.held_out),
        test => test,
    };
    let Some(held_out) = held_out else { return Ok(samples) };
    samples.without(&held_out).ok_or_else(|| {
        let path = flags.calibration.display();
        Failure::bad_input(format!(
            "{path}: all of its samples are held out to judge the result; give others"
        ))
    })
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let config = QuantConfig::load(flags.place.config.as_deref())?;
    let model = Model::open(&flags.model)?;
    Statistics::check(&model)?;
    let files = Files::open(&flags.calibration)?;
    let other_files = flags.data.as_deref().or(flags.test.as_deref()).map(Files::open).transpose()?;
    let inputs = model.paths().chain(files.paths()).chain(other_files.iter().flat_map(Files::paths));
    crate::check_output(&flags.out, &Vec::from_iter(inputs.chain(flags.place.config.as_deref())))?;
    let (parts, other_parts) = (files.read()?, other_files.as_ref().map(Files::read).transpose()?);
    let others = other_parts.as_deref().map(Samples::new).transpose()?;
    let limit = flags.samples.or(config.calibration_samples()).map_or(usize::MAX, NonZeroUsize::get);
    let samples = not_held_out(flags, Samples::new(&parts)?, others)?.at_most(limit);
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
        "kept_in_float": Quantiser::new(&model, &statistics)?.faulty_nodes(),
        "reused": !is_own,
    }))
}
