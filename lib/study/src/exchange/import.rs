//! Reads finished trials from a CSV export: Optuna's `trials_dataframe`, POT's `trials.csv`, or ours.

use std::path::Path;

use muster_formats::jsonl::Object;
use muster_search::Domain;
use muster_table::{self as table, Kind, Options, Request, Source};
use serde_json::Value;

use super::columns::{Header, Meaning};
use super::{python, unguarded};
use crate::{Definition, Error, Result, TrialLine};

/// The choice that a cell names. pandas writes 32 as `32.0` in a column with gaps, and `None` as nothing.
fn choice(cell: &str, domain: Option<&Domain>) -> Option<Value> {
    let spellings = [cell, cell.trim(), unguarded(cell)].map(Value::from);
    let literals = [
        python::literal(cell),
        python::literal(&cell.to_lowercase().replace(',', ".")),
        cell.is_empty().then_some(Value::Null),
    ];
    let mut readings = spellings.into_iter().chain(literals.into_iter().flatten());
    let known = readings.find(|value| domain.is_some_and(|domain| domain.coordinate_of(value).is_some()));
    let in_another_case = || {
        let Some(Domain::Choices(choices)) = domain else { return None };
        let mut alike = choices.iter().filter(|choice| {
            choice.as_str().is_some_and(|text| text.to_lowercase() == cell.trim().to_lowercase())
        });
        alike.next().filter(|_| alike.next().is_none()).cloned()
    };
    known.or_else(in_another_case).or_else(|| (!cell.trim().is_empty()).then(|| cell.into()))
}

/// A second column's value for a metric.
struct Duplicate {
    metric: String,
    heading: String,
    value: f64,
}

/// One row, as its cells are read.
#[derive(Default)]
struct Row {
    params: Object,
    literal_params: Option<Object>,
    metrics: Object,
    duplicates: Vec<Duplicate>,
    breaks_a_constraint: bool,
    fields: Object,
}

impl Row {
    fn read_text(&mut self, meaning: &Meaning<'_>, cell: &str, first_metric: &str) -> Result<()> {
        let unreadable = |wanted| Error::BadCell { cell: cell.to_owned(), wanted };
        let no_dict = || unreadable("a Python or JSON dict");
        match meaning {
            Meaning::Parameter(name, domain) => {
                self.params.extend(choice(cell, *domain).map(|value| (name.to_string(), value)))
            }
            _ if cell.trim().is_empty() => {}
            Meaning::Parameters => {
                self.literal_params =
                    Some(python::literal(cell).and_then(|p| p.as_object().cloned()).ok_or_else(no_dict)?)
            }
            Meaning::Accuracies => {
                let accuracies = python::literal(cell).ok_or_else(no_dict)?;
                let named = accuracies.as_object().cloned().unwrap_or_default();
                // POT's first metric is the accuracy, under whatever name its evaluator gave it.
                self.metrics
                    .insert(first_metric.to_owned(), named.values().next().unwrap_or(&accuracies).clone());
                self.metrics.extend(named);
            }
            Meaning::Violations => {
                let written = python::literal(cell).or_else(|| python::literal(&cell.replace(',', ".")));
                let written = written.ok_or_else(|| unreadable("the constraints as numbers"))?;
                let values = written.as_array().map_or(std::slice::from_ref(&written), Vec::as_slice);
                self.breaks_a_constraint |=
                    values.iter().any(|value| value.as_f64().is_none_or(|value| value > 0.0));
            }
            Meaning::Field(name) => drop(self.fields.insert((*name).to_owned(), unguarded(cell).into())),
            _ => {}
        }
        Ok(())
    }

    fn read_number(&mut self, meaning: &Meaning<'_>, number: f64) {
        match meaning {
            Meaning::Metric(name) => drop(self.metrics.insert(name.clone(), number.into())),
            _ if number.is_nan() => {}
            Meaning::Parameter(name, _) => drop(self.params.insert(name.to_string(), number.into())),
            Meaning::PossibleMetric(name) => drop(self.metrics.insert(name.clone(), number.into())),
            Meaning::Duplicate { metric, heading } => self.duplicates.push(Duplicate {
                metric: metric.clone(),
                heading: heading.to_string(),
                value: number,
            }),
            _ => {}
        }
    }

    /// `columns` are the parameters that our own export lists, of which a trial may lack any.
    fn into_line(self, columns: &[&str]) -> Result<TrialLine> {
        let mut line = TrialLine(self.fields);
        let is_complete = line.text("state").is_none_or(|state| {
            ["complete", "ok"].iter().any(|word| state.trim().to_lowercase().ends_with(word))
        });
        for Duplicate { metric, heading, value } in self.duplicates.into_iter().filter(|_| is_complete) {
            if let Some(other) = self.metrics.get(&metric).and_then(Value::as_f64).filter(|&it| it != value) {
                return Err(Error::ColumnsDisagree { metric, heading, value, other });
            }
        }
        if is_complete && self.breaks_a_constraint {
            line.set("error", "it broke a constraint of the study that it came from");
            line.set("failure", "constraint");
        }
        let params = self.literal_params.unwrap_or(self.params);
        let inactive = columns.iter().copied().filter(|name| !params.contains_key(*name));
        line.set("inactive", Vec::from_iter(inactive));
        line.set("params", params);
        line.set("metrics", self.metrics);
        Ok(line)
    }
}

/// Makes an error name its row, counted from 1 below the header.
pub(crate) fn at_row(file: &str, index: usize) -> impl Fn(Error) -> Error {
    move |error| Error::within(format!("{file}, row {}", index + 1))(error)
}

/// The trials in the file at `path`, one for each row. Messages call the file `name`.
pub fn read_csv(path: &Path, name: &str, definition: &Definition) -> Result<Vec<TrialLine>> {
    let renamed = |error: table::Error| Error::Table(table::Error { file: name.to_owned(), ..error }.into());
    let source = Source::open(path, &Options::default()).map_err(renamed)?;
    let headings = source.names().to_vec();
    let header = Header::new(&headings, definition);
    let meanings = header.meanings().map_err(Error::within(name))?;
    if !meanings.iter().any(|meaning| matches!(meaning, Meaning::Parameter(..) | Meaning::Parameters)) {
        let fault = "is neither JSON lines nor CSV with a column \"params\" or \"params_NAME\"; give either";
        return Err(Error::within(format!("{name}, line 1"))(Error::Misfit { subject: "this", fault }));
    }
    let requests =
        meanings.iter().enumerate().map(|(column, meaning)| Request { column, kind: meaning.kind() });
    let first_metric = &definition.goal.criteria()[0].metric;
    let mut rows = Vec::new();
    for table in source.batches(requests.collect()) {
        let table = table.map_err(renamed)?;
        let start = rows.len();
        rows.resize_with(start + table.rows(), Row::default);
        for (column, meaning) in meanings.iter().enumerate() {
            if meaning.kind() == Kind::Verbatim {
                for (index, cell) in (start..).zip(table.texts(column)) {
                    rows[index].read_text(meaning, cell, first_metric).map_err(at_row(name, index))?;
                }
            } else if table.words(column).is_empty() {
                (start..)
                    .zip(table.values(column))
                    .for_each(|(at, value)| rows[at].read_number(meaning, value));
            }
        }
    }
    let own_columns: Vec<&str> = (meanings.iter().filter(|_| header.is_ours))
        .filter_map(|meaning| if let Meaning::Parameter(name, _) = meaning { Some(*name) } else { None })
        .collect();
    (0..).zip(rows).map(|(index, row)| row.into_line(&own_columns).map_err(at_row(name, index))).collect()
}
