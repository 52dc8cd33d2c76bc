//! The flags that say what a table's columns are, and the report of what they were found to be.

use std::io::{self, Write};

use muster::boosting;
use muster_boost::{Columns, Dataset, Feature, Form, Reading, Remark, RemarkKind, Schema};
use muster_cli::output::note;
use muster_formats::spelling::excerpt;
use muster_table::DateOrder;

/// The most names in a line of the report.
const LISTED: usize = 40;
/// The most notes about identifiers.
const WARNED: usize = 10;

#[derive(clap::Args, Clone)]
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

    /// A column of sample weights, of which only the ratios matter
    #[arg(long, value_name = "COLUMN")]
    pub weight: Option<String>,

    /// A column of dates or numbers. Validation and calibration then use only rows later than the trees saw. With --horizon, the times of the series
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,

    /// A column whose equal cells mark related rows, such as a customer's. Intervals then hold for new customers, and
    /// the column is no feature
    #[arg(long, value_name = "COLUMN")]
    related: Option<String>,
}

impl ColumnFlags {
    pub fn columns(&self, reading: Reading) -> Columns {
        let Self { target, ignore, categorical, numeric, weight, time, related } = self.clone();
        Columns { target, ignore, categorical, numeric, weight, time, related, reading, ..Columns::default() }
    }
}

/// Tells what was left out of a table, and for one that its schema was inferred from, what its columns are.
pub fn report(Dataset { schema, remarks, omissions, .. }: &Dataset) {
    let file = &omissions.file;
    if let Some(remarks) = remarks {
        // Like a note, it must not end the run if standard error is closed.
        let _ = io::stderr().write_all(listing(file, schema, remarks).as_bytes());
        remarks.iter().filter_map(warning).take(WARNED).for_each(|text| note(format!("{file}: {text}")));
    }
    boosting::report(omissions, schema);
}

/// A line for each kind of column.
fn listing(file: &str, schema: &Schema, remarks: &[Remark]) -> String {
    let described: Vec<_> = schema.features.iter().zip(schema.feature_date_orders()).map(describe).collect();
    let of_kind = |kind: &'static str| {
        (kind, described.iter().filter(|(own, _)| *own == kind).map(|(_, name)| name.clone()).collect())
    };
    let with = |kind: RemarkKind| {
        let remarks = remarks.iter().filter(|remark| remark.kind == kind);
        remarks.map(|remark| remark.column.clone()).collect()
    };
    let form = match schema.classes.len() {
        0 => schema.target_unit.map(String::from).or(schema.has_boolean_target.then(|| "boolean".to_owned())),
        classes => Some(format!("{classes} classes")),
    };
    let target = schema.target.clone() + &form.map(|form| format!(" ({form})")).unwrap_or_default();
    let lines: [(&str, Vec<String>); 11] = [
        ("target", vec![target]),
        ("classes", schema.classes.clone()),
        of_kind("numbers"),
        of_kind("booleans"),
        of_kind("dates"),
        of_kind("times"),
        of_kind("categories"),
        of_kind("texts"),
        ("ignored", schema.ignored.clone()),
        ("constant", with(RemarkKind::Constant)),
        ("empty", with(RemarkKind::Empty)),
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
        (Some(_), _) => ("categories", Some(feature.all_categories().count().to_string())),
        (None, Form::Number | Form::Lenient) => ("numbers", None),
        (None, Form::Measured(unit)) => ("numbers", Some(unit.to_string())),
        (None, Form::Boolean) => ("booleans", None),
        (None, Form::Date) => ("dates", order.map(|order| format!("{} first", order.first()))),
        (None, Form::Time) => ("times", None),
        (None, Form::Text) => ("texts", Some(format!("{} terms", feature.terms.len()))),
    };
    (kind, feature.name.clone() + &detail.map(|detail| format!(" ({detail})")).unwrap_or_default())
}

fn warning(remark: &Remark) -> Option<String> {
    let name = excerpt(&remark.column);
    let (reason, flag) = match remark.kind {
        RemarkKind::Empty | RemarkKind::Constant => return None,
        RemarkKind::MaybeSerial => {
            return Some(format!(
                "column {name:?} counts the rows, and the target follows it; if it only identifies rows, name it in --ignore"
            ));
        }
        RemarkKind::Serial => ("it numbers the rows".to_owned(), "--numeric"),
        RemarkKind::Named => ("it is named as one, and most of its numbers differ".to_owned(), "--numeric"),
        RemarkKind::Index => ("it is a data frame's index".to_owned(), "--numeric, --categorical or --time"),
        RemarkKind::Identifier { words, cells } => {
            (format!("it has {words} different words in {cells} cells"), "--categorical")
        }
    };
    Some(format!(
        "column {name:?} is left out as an identifier: {reason}; to learn from it, name it in {flag}"
    ))
}
