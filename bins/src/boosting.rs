//! What the boosting tools share: flags, opening a model, and the library's messages in terms of flags.

use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_boost::{Distribution, Error, Model, Omissions, Reading, Schema, Simd};
use muster_formats::paths::place_of;
use muster_table::DateOrder::{self, DayFirst, MonthFirst, YearFirst};
use muster_table::{DecimalMark, Heading, Problem};

use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_cli::threads;

/// The flags of every boosting tool.
#[derive(clap::Args, Debug)]
#[command(about = None, long_about = None)]
pub struct CommonFlags {
    /// The decimal mark in CSV; the other mark then separates thousands [default: as the file shows]
    #[arg(long, value_name = "MARK", help_heading = "Reading and running")]
    #[arg(value_parser = one_of([("point", DecimalMark::Point), ("comma", DecimalMark::Comma)]))]
    decimal: Option<DecimalMark>,

    /// How to read a date such as 01/02/2024 [default: as its column shows in training]
    #[arg(long, value_name = "ORDER", help_heading = "Reading and running")]
    #[arg(value_parser = one_of([("day-first", DayFirst), ("month-first", MonthFirst), ("year-first", YearFirst)]))]
    date_order: Option<DateOrder>,

    /// The first row of CSV holds names, even if they look like values
    #[arg(long, help_heading = "Reading and running")]
    header: bool,

    /// The first row of CSV holds values, and columns go by their positions, from 0
    #[arg(long, help_heading = "Reading and running", conflicts_with = "header")]
    no_header: bool,

    /// Threads for each process [default: its cores, divided among the ranks on its host]
    #[arg(long, value_name = "N", help_heading = "Reading and running")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,

    /// The vector instructions to use, which change no result: avx512, avx2 or portable [default: the fastest]
    #[arg(long, value_name = "SET", env = "MUSTER_SIMD", help_heading = "Reading and running", value_parser = simd)]
    simd: Option<Simd>,
}

/// The parser of a flag that takes one of these names, and gives the value beside it.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    // Only a flag that ignores letter case lets another case through.
    PossibleValuesParser::new(choices.map(|(name, _)| name)).map(move |given| {
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        found.expect("it is a possible value").1
    })
}

/// The parser of a quantile's level.
pub fn level(text: &str) -> Result<f64, &'static str> {
    let level = text.trim().parse().ok().filter(|&level| 0.0 < level && level < 1.0);
    level.ok_or("a level lies strictly between 0 and 1, such as 0.95")
}

/// The parser of `--distribution`.
pub fn family() -> impl TypedValueParser<Value = Distribution> {
    one_of(Distribution::ALL.map(|family| (family.name(), family)))
}

fn simd(name: &str) -> Result<Simd, String> {
    let available = Simd::available();
    let names: Vec<_> = available.iter().map(|simd| simd.name()).collect();
    let found = available.into_iter().find(|simd| simd.name() == name);
    found.ok_or_else(|| format!("this CPU has: {}", names.join(", ")))
}

impl CommonFlags {
    /// What the user said of the table's text.
    pub fn reading(&self) -> Reading {
        let heading = self.header.then_some(Heading::Present).or(self.no_header.then_some(Heading::Absent));
        Reading { decimal: self.decimal, date_order: self.date_order, heading }
    }

    /// The instruction set that was asked for, or else the fastest.
    pub fn simd(&self) -> Simd {
        self.simd.unwrap_or_else(Simd::fastest)
    }

    /// Starts the threads of a process that shares its cores with `sharers - 1` others.
    pub fn start_threads(&self, sharers: usize) -> Result<(), Failure> {
        threads::start(self.threads.map_or_else(|| threads::fair_share(sharers), usize::from))
    }
}

/// Opens a model file.
pub fn read_model(path: &Path) -> Result<Model, Failure> {
    Model::open(path).map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))
}

/// Refuses an `output`, given by `flag`, in the folder that `table` may be. It would be taken for a part the next time.
pub fn spare_folder(flag: &str, output: &Path, table: &Path) -> Result<(), Failure> {
    let folder = table.canonicalize().ok().filter(|folder| folder.is_dir() && table != Path::new("-"));
    if folder.zip(place_of(output)).is_some_and(|(folder, place)| place.starts_with(folder)) {
        let fault =
            format!("it would lie among the parts of {}; give {flag} another folder", table.display());
        return Err(Failure::bad_input(format!("{}: {fault}", output.display())));
    }
    Ok(())
}

/// Tells the user what was left out of a table.
pub fn report(omissions: &Omissions, schema: &Schema) {
    omissions.notes(schema).iter().for_each(|text| note(format!("{}: {text}", omissions.file)));
}

/// An error of the library, with the flags that cure it.
pub fn failure(error: Error) -> Failure {
    let setting = if let Error::Setting { name, .. } = error { Some(name) } else { None };
    let means = if let Error::Table(error) = &error { flags_to_settle(error.problem.cause()) } else { "" };
    let failure = Failure::from(error);
    Failure { message: with_flags(failure.message, setting) + means, ..failure }
}

/// The same, where the fault may lie with the `model`.
pub fn failure_of(model: &Path, error: Error) -> Failure {
    match error {
        Error::NoProfile | Error::NoLeafRows | Error::Incomparable { .. } => {
            Failure::bad_input(format!("{}: {error}", model.display()))
        }
        _ => failure(error),
    }
}

/// What ends a message that asks how a table is written.
fn flags_to_settle(problem: &Problem) -> &'static str {
    match problem {
        Problem::AmbiguousNumber { .. } => " with --decimal point or --decimal comma",
        Problem::DoubtfulHeader => " with --header or --no-header",
        Problem::AmbiguousDate { .. } => " with --date-order day-first, month-first or year-first",
        Problem::DateAgainstOrder { .. } => " with --date-order",
        _ => "",
    }
}

/// Puts its flag for each setting that a message of the library has in backticks, of the usual ones and `another`.
pub fn with_flags(message: String, another: Option<&str>) -> String {
    const USUAL: &str = "target ignore numeric categorical time related loss group learning_rate init_model \
        monotone_constraints optimize_distribution";
    let message =
        message.replace("`validation`", "--valid").replace("`Objective::Command`", "--loss-command");
    let replace = |text: String, name: &str| {
        text.replace(&format!("`{name}`"), &format!("--{}", name.replace('_', "-")))
    };
    USUAL.split(' ').chain(another).fold(message, replace)
}
