//! What the boosting tools share: flags, opening a model, and notes about a table.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_boost::{Cause, Dataset, Distribution, FileError, Model, Schema, Simd, Stranger};
use muster_formats::spelling::excerpt;
use muster_table::{DateOrder, DecimalMark, Heading, Options, Source};

use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_cli::threads;

/// The flags of every boosting tool.
#[derive(clap::Args, Debug)]
#[command(about = None, long_about = None)]
pub struct CommonFlags {
    /// The decimal mark in CSV; the other mark then separates thousands [default: as the file shows]
    #[arg(long, value_name = "MARK", help_heading = "Reading and running", value_parser = decimal_mark())]
    pub decimal: Option<DecimalMark>,

    /// How to read a date such as 01/02/2024 [default: as its column shows in training]
    #[arg(long, value_name = "ORDER", help_heading = "Reading and running", value_parser = date_order())]
    pub date_order: Option<DateOrder>,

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

fn decimal_mark() -> impl TypedValueParser<Value = DecimalMark> {
    let mark = |name: String| if name == "comma" { DecimalMark::Comma } else { DecimalMark::Point };
    PossibleValuesParser::new(["point", "comma"]).map(mark)
}

fn date_order() -> impl TypedValueParser<Value = DateOrder> {
    let order = |name: String| match &*name {
        "day-first" => DateOrder::DayFirst,
        "month-first" => DateOrder::MonthFirst,
        _ => DateOrder::YearFirst,
    };
    PossibleValuesParser::new(["day-first", "month-first", "year-first"]).map(order)
}

/// The parser of a quantile's level.
pub fn level(text: &str) -> Result<f64, &'static str> {
    let level = text.trim().parse().ok().filter(|&level| 0.0 < level && level < 1.0);
    level.ok_or("a level lies strictly between 0 and 1, such as 0.95")
}

/// The parser of `--distribution`.
pub fn family() -> impl TypedValueParser<Value = Distribution> {
    PossibleValuesParser::new(Distribution::ALL.map(Distribution::name))
        .try_map(|name| name.parse::<Distribution>())
}

fn simd(name: &str) -> Result<Simd, String> {
    let available = Simd::available();
    let names: Vec<_> = available.iter().map(|simd| simd.name()).collect();
    available
        .into_iter()
        .find(|simd| simd.name() == name)
        .ok_or_else(|| format!("this CPU has: {}", names.join(", ")))
}

impl CommonFlags {
    /// Whether CSV has a header, if the user said so.
    pub fn heading(&self) -> Option<Heading> {
        self.header.then_some(Heading::Present).or(self.no_header.then_some(Heading::Absent))
    }

    /// How to open a table that should have the columns of `schema`.
    pub fn options<'a>(&self, schema: &'a Schema) -> Options<'a> {
        let usual = schema.options(self.decimal);
        Options { date_order: self.date_order, heading: self.heading().unwrap_or(usual.heading), ..usual }
    }

    /// The instruction set that was asked for, or else the fastest.
    pub fn simd(&self) -> Simd {
        self.simd.unwrap_or_else(|| Simd::available()[0])
    }

    /// Starts the threads of a process that shares its cores with `sharers - 1` others.
    pub fn start_threads(&self, sharers: usize) -> Result<(), Failure> {
        threads::start(self.threads.map_or_else(|| threads::fair_share(sharers), usize::from))
    }
}

/// Opens a model file.
pub fn read_model(path: &Path) -> Result<Model, Failure> {
    let unreadable =
        |error| Failure::bad_input(format!("{}: cannot read it: {error}; check --model", path.display()));
    let mut file = File::open(path).map_err(unreadable)?;
    // The start is enough to refuse a huge file of another kind.
    let mut bytes = Vec::new();
    file.by_ref().take(64).read_to_end(&mut bytes).map_err(unreadable)?;
    if !matches!(Model::from_bytes(&bytes), Err(FileError::Foreign(_))) {
        file.read_to_end(&mut bytes).map_err(unreadable)?;
    }
    Model::from_bytes(&bytes).map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))
}

/// What a table held that a model does not use, over all batches or ranks.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Omissions {
    rows_without_target: usize,
    totals: usize,
    unseen_fields: Vec<String>,
    strangers: BTreeMap<(usize, Cause), Stranger>,
}

impl Omissions {
    /// The most notes about cells.
    const NOTED: usize = 20;

    /// Those that show before any row of `source` is read.
    pub fn of(source: &Source) -> Self {
        Self { unseen_fields: source.unseen_fields().to_vec(), ..Self::default() }
    }

    /// Counts one more part of the table.
    pub fn add(&mut self, dataset: &Dataset) {
        self.rows_without_target += dataset.rows_without_target();
        self.totals += dataset.totals();
        self.add_strangers(dataset.strangers());
    }

    /// Counts the parts that another rank has.
    pub fn merge(&mut self, other: Self) {
        self.rows_without_target += other.rows_without_target;
        self.totals += other.totals;
        self.add_strangers(other.strangers.into_values());
    }

    /// Counts more cells that the model does not know.
    pub fn add_strangers(&mut self, strangers: impl IntoIterator<Item = Stranger>) {
        for stranger in strangers {
            let cells = stranger.cells;
            self.strangers
                .entry((stranger.feature, stranger.cause))
                .and_modify(|known| known.cells += cells)
                .or_insert(stranger);
        }
    }

    /// Tells the user, in a note for each kind.
    pub fn report(&self, file: &str, schema: &Schema) {
        // An absent field is a missing cell, so nothing else would show that a field of JSON lines was renamed.
        if let [first, others @ ..] = &self.unseen_fields[..] {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            note(format!(
                "{file}: its first rows lack the field {first:?}{more}; absent fields count as missing"
            ));
        }
        if self.totals > 0 {
            note(format!("{file}: {} row(s) that are totals of other rows are left out", self.totals));
        }
        if self.rows_without_target > 0 {
            note(format!(
                "{file}: {} row(s) without a value for {:?} are left out",
                self.rows_without_target, schema.target
            ));
        }
        for Stranger { feature, cause, word, cells } in self.strangers.values().take(Self::NOTED) {
            let feature = &schema.features[*feature];
            let fate = match (cause, &feature.categories) {
                (Cause::Gap, _) => {
                    " are missing, as none was in training; forecasts allow for any of its values".to_owned()
                }
                (Cause::Doubtful, _) => {
                    format!(", such as {word:?}, fit several categories and count as the most frequent")
                }
                (Cause::Unknown, None) => format!(", such as {word:?}, are not numbers and count as missing"),
                (Cause::Unknown, Some(categories)) => {
                    format!(
                        ", such as {word:?}, are not among the model's {} categories and count as missing",
                        categories.len()
                    )
                }
            };
            note(format!("{file}: {cells} cell(s) of column {:?}{fate}", excerpt(&feature.name)));
        }
        if self.strangers.len() > Self::NOTED {
            note(format!("{file}: {} more columns have such cells", self.strangers.len() - Self::NOTED));
        }
    }
}
