//! Reads finished trials from a CSV export: Optuna's `trials_dataframe`, POT's `trials.csv`, or ours.

use std::path::Path;

use muster_formats::jsonl::Object;
use muster_formats::table::{self, Kind, Options, Request, Source, Table};
use muster_search::goal::Criterion;
use muster_search::pot::{LATENCY, QUANTIZATION_RATIO};
use muster_search::space::Domain;
use serde_json::Value;

use super::{FIXED_COLUMNS, METRIC_PREFIX, PARAMETER_PREFIX, POT_COLUMNS, python};
use crate::{Definition, TrialLine};

/// What a column holds.
enum Meaning<'a> {
    Parameter(&'a str, Option<&'a Domain>),
    /// All parameters, as one literal.
    Parameters,
    /// A metric, in a column that must hold numbers.
    Metric(String),
    /// A metric if the column turns out to hold numbers.
    PossibleMetric(String),
    /// POT's dict of accuracy metrics.
    Accuracies,
    State,
    Node,
    Error,
    Nothing,
}

/// The metric of Optuna's `value`, `values_0` or `values_NAME`.
fn objective_named(suffix: &str, criteria: &[Criterion]) -> Result<String, String> {
    let Ok(index) = suffix.parse::<usize>() else { return Ok(suffix.to_owned()) };
    // A config lists what it minimises apart from what it maximises, so only then is there no order among them.
    let is_ordered = criteria.iter().all(|criterion| criterion.direction == criteria[0].direction);
    criteria.get(index).filter(|_| is_ordered).map(|criterion| criterion.metric.clone()).ok_or_else(|| {
        let names: Vec<String> =
            criteria.iter().map(|criterion| format!("values_{}", criterion.metric)).collect();
        format!(
            "it is not clear which objective the column values_{index} holds; rename it to one of {}",
            names.join(", ")
        )
    })
}

fn meaning<'a>(
    heading: &'a str,
    definition: &'a Definition,
    headings: &[String],
) -> Result<Meaning<'a>, String> {
    let (goal, lower) = (&definition.goal, heading.to_lowercase());
    let criteria = goal.criteria();
    let has = |wanted: &str| headings.iter().any(|heading| heading.eq_ignore_ascii_case(wanted));
    let after = |prefix: &str| heading.get(prefix.len()..).filter(|_| lower.starts_with(prefix));
    let needed = criteria.iter().map(|criterion| &criterion.metric).chain(goal.constraints.keys());
    let needed = needed.into_iter().find(|name| name.to_lowercase() == lower);
    let is_pots = has("lat") && has("acc_loss");
    if let Some(name) = after(PARAMETER_PREFIX) {
        let parameters = definition.space.parameters();
        let known = parameters.iter().find(|known| known.name == name);
        let known = known.or_else(|| parameters.iter().find(|known| known.name.eq_ignore_ascii_case(name)));
        return Ok(known.map_or(Meaning::Parameter(name, None), |known| {
            Meaning::Parameter(&known.name, Some(&known.domain))
        }));
    }
    if let Some(suffix) = after("values_") {
        return objective_named(suffix, &criteria).map(Meaning::Metric);
    }
    if let Some(name) = after(METRIC_PREFIX).or_else(|| after("user_attrs_")) {
        return Ok(Meaning::PossibleMetric(name.to_owned()));
    }
    Ok(match (lower.as_str(), needed) {
        ("params", _) => Meaning::Parameters,
        ("state", _) => Meaning::State,
        ("status", _) if !has("state") => Meaning::State,
        ("node", _) => Meaning::Node,
        ("error", _) => Meaning::Error,
        ("acc", _) if is_pots => Meaning::Accuracies,
        ("lat", _) if is_pots => Meaning::Metric(LATENCY.to_owned()),
        ("real_quantization_ratio", _) => Meaning::Metric(QUANTIZATION_RATIO.to_owned()),
        ("loss", _) if goal.is_relative() => Meaning::Nothing,
        (_, Some(metric)) => Meaning::Metric(metric.clone()),
        ("value", _) => Meaning::Metric(criteria[0].metric.clone()),
        (name, _) if FIXED_COLUMNS.contains(&name) || (is_pots && POT_COLUMNS.contains(&name)) => {
            Meaning::Nothing
        }
        (name, _) if ["", "number", "duration"].contains(&name) || name.starts_with("system_attrs_") => {
            Meaning::Nothing
        }
        _ => Meaning::PossibleMetric(heading.to_owned()),
    })
}

impl Meaning<'_> {
    fn kind(&self) -> Kind {
        match self {
            Self::Metric(_) | Self::Parameter(_, Some(Domain::Range(_))) => Kind::Number,
            Self::PossibleMetric(_) => Kind::Unknown,
            _ => Kind::Verbatim,
        }
    }
}

/// The choice that a cell names. pandas writes 32 as `32.0` in a column with gaps, and `None` as nothing.
fn choice(cell: &str, domain: Option<&Domain>) -> Option<Value> {
    let spellings = [cell, cell.trim(), cell.strip_prefix('\'').unwrap_or(cell)].map(Value::from);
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

/// One row, as its cells are read.
#[derive(Default)]
struct Row {
    params: Object,
    literal_params: Option<Object>,
    metrics: Object,
    state: String,
    fields: Object,
}

impl Row {
    fn read_text(&mut self, meaning: &Meaning<'_>, cell: &str, first_metric: &str) -> Result<(), String> {
        let unreadable = || format!("cannot read {cell:?}; write a Python or JSON dict");
        match meaning {
            Meaning::Parameter(name, domain) => {
                self.params.extend(choice(cell, *domain).map(|value| (name.to_string(), value)))
            }
            _ if cell.trim().is_empty() => {}
            Meaning::Parameters => {
                self.literal_params =
                    Some(python::literal(cell).and_then(|p| p.as_object().cloned()).ok_or_else(unreadable)?)
            }
            Meaning::Accuracies => {
                let accuracies = python::literal(cell).ok_or_else(unreadable)?;
                let named = accuracies.as_object().cloned().unwrap_or_default();
                // POT's first metric is the accuracy, under whatever name its evaluator gave it.
                self.metrics
                    .insert(first_metric.to_owned(), named.values().next().unwrap_or(&accuracies).clone());
                self.metrics.extend(named);
            }
            Meaning::State => self.state = cell.trim().to_lowercase().replace("trialstate.", ""),
            Meaning::Node => drop(self.fields.insert("node".to_owned(), cell.into())),
            Meaning::Error => drop(self.fields.insert("error".to_owned(), cell.into())),
            Meaning::Metric(_) | Meaning::PossibleMetric(_) | Meaning::Nothing => {}
        }
        Ok(())
    }

    /// `None` for a trial that has not finished.
    fn into_line(self) -> Result<Option<TrialLine>, String> {
        let mut line = TrialLine(self.fields);
        line.set("params", self.literal_params.unwrap_or(self.params));
        // An empty score fails a trial that claims to be complete, and is expected of any other.
        let claims_score = matches!(self.state.as_str(), "" | "complete" | "ok");
        line.set(
            "metrics",
            self.metrics
                .into_iter()
                .filter(|(_, value)| claims_score || !value.is_null())
                .collect::<Object>(),
        );
        match self.state.as_str() {
            _ if claims_score => {}
            "running" | "waiting" | "new" | "suspended" => return Ok(None),
            "pruned" => line.set("pruned", true),
            "fail" | "failed" => line.set(
                "error",
                line.error().unwrap_or_else(|| "it had failed before it was imported".to_owned()),
            ),
            other => {
                return Err(format!(
                    "the state {other:?} is unknown; write complete, failed, pruned or running"
                ));
            }
        }
        Ok(Some(line))
    }
}

fn rows_of(
    table: &Table,
    meanings: &[Meaning<'_>],
    first_metric: &str,
) -> Vec<Result<Option<TrialLine>, String>> {
    let mut rows: Vec<Result<Row, String>> =
        std::iter::repeat_with(|| Ok(Row::default())).take(table.rows()).collect();
    for (column, meaning) in meanings.iter().enumerate() {
        if meaning.kind() == Kind::Verbatim {
            for (row, cell) in rows.iter_mut().zip(table.texts(column)) {
                if let Ok(Err(fault)) = row.as_mut().map(|row| row.read_text(meaning, cell, first_metric)) {
                    *row = Err(fault);
                }
            }
        } else if table.words(column).is_empty() {
            let cells = rows
                .iter_mut()
                .zip(table.values(column))
                .filter(|(_, number)| !number.is_nan() || matches!(meaning, Meaning::Metric(_)));
            for (row, number) in cells.filter_map(|(row, number)| Some((row.as_mut().ok()?, number))) {
                match meaning {
                    Meaning::Parameter(name, _) => row.params.insert(name.to_string(), number.into()),
                    Meaning::Metric(name) | Meaning::PossibleMetric(name) => {
                        row.metrics.insert(name.clone(), number.into())
                    }
                    _ => None,
                };
            }
        }
    }
    rows.into_iter().map(|row| row?.into_line()).collect()
}

/// The finished trials in the file at `path`, each with its row, counted from 1 below the header.
/// Messages call the file `name`.
pub fn read_csv(path: &Path, name: &str, definition: &Definition) -> Result<Vec<(usize, TrialLine)>, String> {
    let renamed = |error: table::Error| table::Error { file: name.to_owned(), ..error }.to_string();
    let source = Source::open(path, &Options::default()).map_err(renamed)?;
    let headings = source.names().to_vec();
    let meanings = headings.iter().map(|heading| meaning(heading, definition, &headings));
    let meanings: Vec<Meaning<'_>> =
        meanings.collect::<Result<_, _>>().map_err(|fault| format!("{name}: {fault}"))?;
    if !meanings.iter().any(|meaning| matches!(meaning, Meaning::Parameter(..) | Meaning::Parameters)) {
        return Err(format!(
            "{name}, line 1: this is neither JSON lines nor CSV with a column \"params\" or \"params_NAME\"; give either"
        ));
    }
    let requests = meanings
        .iter()
        .enumerate()
        .map(|(column, meaning)| Request { column, kind: meaning.kind() })
        .collect();
    let (first_metric, mut rows) = (&definition.goal.criteria()[0].metric, Vec::new());
    for table in source.batches(requests) {
        rows.extend(rows_of(&table.map_err(renamed)?, &meanings, first_metric));
    }
    let numbered = |(row, line): (usize, Result<Option<TrialLine>, String>)| {
        line.map(|line| Some((row, line?))).map_err(|fault| format!("{name}, row {row}: {fault}")).transpose()
    };
    (1..).zip(rows).filter_map(numbered).collect()
}
