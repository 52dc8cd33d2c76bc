//! Forecasts each row of a table, in constant memory.

mod flags;
mod lines;

use std::process::ExitCode;

use muster::boosting::{failure, read_model, report, spare_folder};
use muster_boost::{Law, Model, Query};
use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::finish;

use flags::Flags;
use lines::Lines;

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    spare_inputs("--output", &flags.output, [&flags.model, &flags.input])?;
    spare_folder("--output", &flags.output, &flags.input)?;
    flags.common.start_threads(1)?;
    // Once glibc has freed a block this large, it keeps smaller ones for the next batch. Otherwise it returns
    // them to the system, and each batch faults its pages in again.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
    let model = overridden(read_model(&flags.model)?, flags)?;
    let lines = Lines::new(flags, &model)?;
    let query = Query {
        reading: flags.common.reading(),
        has_targets: flags.density,
        keep: flags.keep.clone(),
        simd: Some(flags.common.simd()),
    };
    let mut batches = model.forecast_batches(&flags.input, query).map_err(failure)?;

    let mut destination = Destination::open(&flags.output)?;
    // The header waits for the first batch, so that a small table with a fault prints nothing.
    let mut header = lines.header();
    for forecasts in &mut batches {
        let forecasts = forecasts.map_err(failure)?;
        destination.put(&std::mem::take(&mut header))?;
        lines.write(&forecasts, |text| destination.put(text))?;
    }
    destination.put(&header)?;
    destination.finish()?;
    report(&batches.omissions(), &model.schema);
    Ok(Exit::Done)
}

fn overridden(mut model: Model, flags: &Flags) -> Result<Model, Failure> {
    if matches!(model.law(), Law::Binary)
        && (flags.distribution.is_some() || flags.tree_correlation.is_some())
    {
        return Err(Failure::bad_input(format!(
            "{}: it forecasts probabilities, which are a whole distribution; \
             leave out --distribution and --tree-correlation",
            flags.model.display()
        )));
    }
    if let Some(correlation) = flags.tree_correlation {
        model = model.with_tree_correlation(correlation);
    }
    Ok(match flags.distribution {
        Some(family) => model.with_family(family),
        None => model,
    })
}
