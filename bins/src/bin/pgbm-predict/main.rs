//! Forecasts each row of a table in constant memory, or each request that comes.

mod flags;
mod lines;
mod serve;

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;

use muster::boosting::{failure, report, spare_folder};
use muster_boost::Breakage;
use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{finish, note};
use muster_formats::paths::name_of;

use flags::Flags;
use lines::Lines;

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    flags.common.start_threads(1)?;
    // Once glibc has freed a block this large, it keeps smaller ones for the next batch. Otherwise it returns
    // them to the system, and each batch faults its pages in again.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
    flags.input.as_deref().map_or_else(|| serve::run(flags), |table| forecast(flags, table))
}

fn forecast(flags: &Flags, table: &Path) -> Result<Exit, Failure> {
    spare_inputs("--output", &flags.output, [&flags.model, table])?;
    spare_folder("--output", &flags.output, table)?;
    let model = flags.model()?;
    let lines = Lines::new(flags, &model)?;
    let mut batches = model.forecast_batches(table, flags.query()).map_err(failure)?;

    let (mut destination, mut alarms) = (Destination::open(&flags.output)?, Alarms::new(flags, table));
    // The header waits for the first batch, so that a small table with a fault prints nothing.
    let mut header = lines.header();
    while let Some(forecasts) = batches.next() {
        let forecasts = forecasts.map_err(failure)?;
        alarms.raise(batches.breakages());
        destination.put(&std::mem::take(&mut header))?;
        lines.write(&forecasts, &forecasts.kept(), |text| destination.put(text))?;
    }
    destination.put(&header)?;
    destination.finish()?;
    report(&batches.omissions(), &model.schema);
    Ok(if alarms.is_broken { Exit::TargetMissed } else { Exit::Done })
}

/// Names each broken column once, as soon as it shows.
struct Alarms<'a> {
    flags: &'a Flags,
    table: String,
    named: HashSet<String>,
    /// Whether some column still is.
    is_broken: bool,
}

impl<'a> Alarms<'a> {
    /// The most columns that are named.
    const MOST: usize = 10;

    fn new(flags: &'a Flags, table: &Path) -> Self {
        Self { flags, table: name_of(table), named: HashSet::new(), is_broken: false }
    }

    fn raise(&mut self, mut breakages: Vec<Breakage>) {
        breakages.retain(|breakage| !self.flags.allows_missing(&breakage.feature));
        self.is_broken = !breakages.is_empty();
        for breakage in breakages {
            if self.named.len() < Self::MOST && self.named.insert(breakage.feature.clone()) {
                note(format!("{}: {breakage} so far; mend it, or name it in --allow-missing", self.table));
            }
        }
    }
}
