//! The flags that say what a table's columns are, and the report of what they were found to be.

use std::io::{self, Write};
use std::path::Path;

use muster::boosting::{CommonFlags, Omissions};
use muster_boost::{Columns, Dataset, Feature, Form, Oddity, Remark, Schema, Side};
use muster_cli::output::note;
use muster_formats::spelling::excerpt;
use muster_table::DateOrder;

use muster_job::Job;

/// The most names in a line of the report.
const LISTED: usize = 40;
/// The most notes about identifiers.
const WARNED: usize = 10;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ColumnFlags {
    /// The column to forecast: its name, or else its position from 0, or -1 for the last [default: a tensor
    /// file's y]
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,

    /// Columns not to learn from, between commas
    #[arg(long, value_name = "COLUMNS")]
    ignore: Vec<String>,

    /// Columns to read as categories, even if they hold numbers or dates, or seem to identify rows
    #[arg(long, value_name = "COLUMNS")]
    categorical: Vec<String>,

    /// Columns to read as numbers, even if they seem to identify rows; their words count as missing
    #[arg(long, value_name = "COLUMNS")]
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
    let (mut own, mut omissions) = (Omissions::default(), Omissions::default());
    own.add(dataset);
    job.collective().gather(own).into_iter().for_each(|other| omissions.merge(other));
    if !job.is_leader() {
        return;
    }
    let file = if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
    if let Some(remarks) = dataset.remarks() {
        // Like a note, it must not end the run if standard error is closed.
        let _ = io::stderr().write_all(listing(&file, schema, remarks).as_bytes());
        remarks
            .iter()
            .filter_map(warning)
            .take(WARNED)
            .for_each(|warning| note(format!("{file}: {warning}")));
    }
    omissions.report(&file, schema);
}

/// A line for each kind of column.
fn listing(file: &str, schema: &Schema, remarks: &[Remark]) -> String {
    let described: Vec<_> = schema.features.iter().zip(schema.feature_date_orders()).map(describe).collect();
    let of_kind = |kind: &'static str| {
        (kind, described.iter().filter(|(own, _)| *own == kind).map(|(_, name)| name.clone()).collect())
    };
    let with = |oddity: Oddity| {
        let remarks = remarks.iter().filter(|remark| remark.oddity == oddity);
        remarks.map(|remark| remark.column.clone()).collect()
    };
    let form =
        schema.target_unit.map(String::from).or(schema.has_boolean_target.then(|| "boolean".to_owned()));
    let target = schema.target.clone() + &form.map(|form| format!(" ({form})")).unwrap_or_default();
    let lines: [(&str, Vec<String>); 9] = [
        ("target", vec![target]),
        of_kind("numbers"),
        of_kind("booleans"),
        of_kind("dates"),
        of_kind("times"),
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
        let listed = Vec::from_iter(listed.iter().map(|name| excerpt(name)));
        text += &format!("  {kind:<10}  {}{more}\n", listed.join(", "));
    }
    text
}

/// A feature's line in the listing, and its entry there.
fn describe((feature, order): (&Feature, Option<DateOrder>)) -> (&'static str, String) {
    let (kind, detail) = match (&feature.categories, feature.form) {
        (Some(categories), _) => ("categories", Some(categories.len().to_string())),
        (None, Form::Number | Form::Lenient) => ("numbers", None),
        (None, Form::Measured(unit)) => ("numbers", Some(unit.to_string())),
        (None, Form::Boolean) => ("booleans", None),
        (None, Form::Date) => ("dates", order.map(|order| format!("{} first", order.first()))),
        (None, Form::Time) => ("times", None),
    };
    (kind, feature.name.clone() + &detail.map(|detail| format!(" ({detail})")).unwrap_or_default())
}

fn warning(remark: &Remark) -> Option<String> {
    let name = excerpt(&remark.column);
    let (reason, flag) = match remark.oddity {
        Oddity::Empty | Oddity::Constant => return None,
        Oddity::MaybeSerial => {
            return Some(format!(
                "column {name:?} counts the rows, and the target follows it; if it only identifies rows, name it in --ignore"
            ));
        }
        Oddity::Serial => ("it numbers the rows".to_owned(), "--numeric"),
        Oddity::Named => ("it is named as one, and most of its numbers differ".to_owned(), "--numeric"),
        Oddity::Index => ("it is a data frame's index".to_owned(), "--numeric, --categorical or --time"),
        Oddity::Identifier { words, cells } => {
            (format!("it has {words} different words in {cells} cells"), "--categorical")
        }
    };
    Some(format!(
        "column {name:?} is left out as an identifier: {reason}; to learn from it, name it in {flag}"
    ))
}
