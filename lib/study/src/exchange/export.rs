//! Writes `trials.csv`: POT's columns where they apply, then one for each metric and parameter.

use std::io::{self, Write};

use muster_search::pot::LATENCY;
use serde_json::{Value, json};

use super::{FIXED_COLUMNS, METRIC_PREFIX, PARAMETER_PREFIX, POT_COLUMNS, looks_like_formula};
use crate::trial::timestamp;
use crate::{History, State, Study, Trial};

type Column<'a> = (String, Box<dyn Fn(&Trial) -> Value + 'a>);

fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if looks_like_formula(&text) => format!("'{text}"),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn column<'a>(name: impl Into<String>, value: impl Fn(&Trial) -> Value + 'a) -> Column<'a> {
    (name.into(), Box::new(value))
}

fn metric<'a>(heading: impl Into<String>, name: &'a str) -> Column<'a> {
    column(heading, move |trial| json!(trial.metrics.get(name)))
}

fn columns<'a>(study: &'a Study, history: &'a History) -> Vec<Column<'a>> {
    let first_start = history.trials.iter().filter_map(|trial| trial.started).reduce(f64::min);
    let mut columns = vec![
        column("trial", |trial| json!(trial.number)),
        column("state", |trial| json!(trial.state.name())),
        column("node", |trial| json!(trial.node)),
    ];
    if let Some(accuracy) = study.definition().accuracy_metric() {
        columns.extend([
            column("loss", |trial| json!(study.assess(trial).map(|found| found.loss))),
            metric("acc", accuracy),
            metric("lat", LATENCY),
            column("acc_loss", |trial| json!(study.assess(trial).map(|found| found.accuracy_drop))),
            column("lat_diff", |trial| json!(study.assess(trial).map(|found| found.speedup))),
        ]);
    }
    let is_relative = study.definition().goal.is_relative();
    columns.extend(history.metric_names().into_iter().map(|name| {
        let is_taken = FIXED_COLUMNS.contains(&name)
            || (is_relative && (name == "loss" || POT_COLUMNS.contains(&name)))
            || [PARAMETER_PREFIX, METRIC_PREFIX].iter().any(|prefix| name.starts_with(prefix));
        metric(if is_taken { format!("{METRIC_PREFIX}{name}") } else { name.to_owned() }, name)
    }));
    let parameter = |name: &'a str| {
        column(format!("{PARAMETER_PREFIX}{name}"), move |trial| json!(trial.params.get(name)))
    };
    columns.extend(study.definition().space.names().map(parameter));
    let minutes = move |trial: &Trial| Some(((trial.finished? - first_start?) / 60.0 * 1e4).round() / 1e4);
    columns.extend([
        column("exec_time", move |trial| json!(minutes(trial))),
        column("status", |trial| match trial.state {
            State::Complete => json!("ok"),
            State::Running => json!("running"),
            State::Failed | State::Pruned => json!("fail"),
        }),
        column("attempt", |trial| json!(trial.attempt)),
        column("started", |trial| json!(trial.started.map(timestamp))),
        column("finished", |trial| json!(trial.finished.map(timestamp))),
        column("error", |trial| json!(trial.error)),
        column("params", |trial| json!(trial.params)),
        column("failure", |trial| json!(trial.failure)),
        column("hardware", |trial| json!(trial.extra.get("hardware"))),
    ]);
    columns
}

/// Writes a header and one row per trial.
pub fn write_csv(study: &Study, history: &History, output: impl Write) -> io::Result<()> {
    let columns = columns(study, history);
    let mut writer = csv::Writer::from_writer(output);
    let mut write = |cells: Vec<Value>| {
        writer.write_record(cells.into_iter().map(cell)).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write(columns.iter().map(|(name, _)| json!(name)).collect())?;
    for trial in &history.trials {
        write(columns.iter().map(|(_, value)| value(trial)).collect())?;
    }
    writer.flush()
}
