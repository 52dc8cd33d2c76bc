//! The flags that say what a table's columns are, and the report of what they were found to be.

use std::io::{self, Write};
use std::path::Path;

use muster::boosting::{CommonFlags, Omissions};
use muster::output::note;
use muster_boost::{Columns, Dataset, Feature, Form, Oddity, Remark, Schema, Side};
use muster_formats::table::DateOrder;

use crate::job::Job;

/// The most names in a line of the report.
const LISTED: usize = 40;
/// The most warnings of identifiers.
const WARNED: usize = 10;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ColumnFlags {
    /// The column to forecast: its name, or else its position from 0, or -1 for the last [default: a tensor
    /// file's y]
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,

    /// Columns not to learn from
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,

    /// Columns to read as categories, even if they hold numbers or dates
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,

    /// Columns to read as numbers, also if written like $5 or 12%; their words count as missing
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    numeric: Vec<String>,
}

impl ColumnFlags {
    pub fn columns(&self, common: &CommonFlags, sides: Vec<Side>) -> Columns {
        Columns {
            target: self.target.clone(),
            ignore: self.ignore.clone(),
            categorical: self.categorical.clone(),
            numeric: self.numeric.clone(),
            decimal: common.decimal,
            date_order: common.date_order,
            heading: common.heading(),
            sides,
        }
    }
}

/// Tells what was left out of a table, and for the one that `schema` was inferred from, what its columns are.
/// All ranks call it together.
pub fn report(schema: &Schema, dataset: &Dataset, path: &Path, job: &Job) {
    let mut omissions = Omissions::default();
    let own = (dataset.rows_without_target(), Vec::from_iter(dataset.strangers()));
    job.collective().gather(own).into_iter().for_each(|(rows, strangers)| omissions.add(rows, strangers));
    if !job.is_leader() {
        return;
    }
    let file = if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
    if let Some(remarks) = dataset.remarks() {
        // Like a note, it must not end the run if standard error is closed.
        let _ = io::stderr().write_all(listing(&file, schema, remarks).as_bytes());
        for warning in remarks.iter().filter_map(|remark| warning(remark, schema)).take(WARNED) {
            note(format!("{file}: {warning}; if it only identifies rows, name it in --ignore"));
        }
    }
    omissions.report(&file, schema);
}

/// A line for each kind of column.
fn listing(file: &str, schema: &Schema, remarks: &[Remark]) -> String {
    let described: Vec<_> = schema.features.iter().map(|feature| describe(feature, schema)).collect();
    let of_kind = |kind: &'static str| {
        (kind, described.iter().filter(|(own, _)| *own == kind).map(|(_, name)| name.clone()).collect())
    };
    let with = |oddity: Oddity| {
        let remarks = remarks.iter().filter(|remark| remark.oddity == oddity);
        remarks.map(|remark| schema.features[remark.feature].name.clone()).collect()
    };
    let target = schema.target.clone() + if schema.has_boolean_target { " (boolean)" } else { "" };
    let lines: [(&str, Vec<String>); 8] = [
        ("target", vec![target]),
        of_kind("numbers"),
        of_kind("booleans"),
        of_kind("dates"),
        of_kind("categories"),
        ("ignored", schema.ignored.clone()),
        ("constant", with(Oddity::Constant)),
        ("empty", with(Oddity::Empty)),
    ];
    let mut text =
        format!("Columns of {file}{}:\n", if schema.is_headerless { ", which has no header" } else { "" });
    for (kind, names) in lines.iter().filter(|(_, names)| !names.is_empty()) {
        let (listed, others) = names.split_at(names.len().min(LISTED));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        text += &format!("  {kind:<10}  {}{more}\n", listed.join(", "));
    }
    text
}

/// A feature's line in the listing, and its entry there.
fn describe(feature: &Feature, schema: &Schema) -> (&'static str, String) {
    let name = &feature.name;
    match (&feature.categories, feature.form) {
        (Some(categories), _) => ("categories", format!("{name} ({})", categories.len())),
        (None, Form::Number | Form::Lenient) => ("numbers", name.clone()),
        (None, Form::Boolean) => ("booleans", name.clone()),
        (None, Form::Date) => match schema.date_order(name) {
            Some(DateOrder::DayFirst) => ("dates", format!("{name} (day first)")),
            Some(DateOrder::MonthFirst) => ("dates", format!("{name} (month first)")),
            None => ("dates", name.clone()),
        },
    }
}

fn warning(remark: &Remark, schema: &Schema) -> Option<String> {
    let name = &schema.features[remark.feature].name;
    match remark.oddity {
        Oddity::RowNumber => Some(format!("column {name:?} goes up by one from row to row")),
        Oddity::Identifier { words, cells } => {
            Some(format!("column {name:?} has {words} different words in {cells} cells"))
        }
        Oddity::Empty | Oddity::Constant => None,
    }
}
