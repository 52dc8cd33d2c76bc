//! Runs a command for its metrics.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use muster_formats::jsonl::Object;
use muster_formats::text;
use serde_json::Value;

use crate::capture::{Lines, Logs, Stream};
use crate::score::{Pattern, metrics_in};
use crate::{Error, Job, NoScore, Report, Signal};

const QUOTED_CHARS: usize = 100;
const MAX_RESULT_BYTES: u64 = 1 << 20;

/// Where a command's score is.
#[derive(Clone, Debug)]
pub enum Source {
    /// In its last line of output: a number, or a JSON object of numbers.
    LastLine,
    /// In a pattern's last match in either output.
    Pattern(Pattern),
    /// In a file that it writes.
    File(PathBuf),
    /// It is the command's seconds.
    Elapsed,
}

/// How a command's metrics are read.
#[derive(Clone, Debug)]
pub struct Scoring {
    /// Where they are.
    pub source: Source,
    /// The name of a score that has none.
    pub name: String,
    /// Further metrics that must be finite if they are there. Any other that is not is left out.
    pub required: Vec<String>,
}

fn quoted(text: &str) -> String {
    text.chars().take(QUOTED_CHARS).collect()
}

/// A result file's text. Its time `before` the run tells an earlier trial's result apart.
fn read_result(path: &Path, before: Option<SystemTime>) -> io::Result<String> {
    if fs::metadata(path)?.modified().ok() == before {
        return Err(io::Error::other("the command did not write it"));
    }
    // By itself, the name `-` would stand for standard input.
    text::read(&Path::new(".").join(path), MAX_RESULT_BYTES)
}

impl Scoring {
    /// Runs `job` until it ends or `wants_stop` gives a signal, showing each line of its output to `on_line`.
    /// The metrics mean something only if it [has succeeded](Report::has_succeeded).
    pub fn run(
        &self,
        job: &Job,
        mut logs: Option<Logs>,
        mut on_line: impl FnMut(&str),
        wants_stop: impl Fn() -> Option<Signal>,
    ) -> Result<(Report, Result<Object, NoScore>), Error> {
        let before = match &self.source {
            Source::File(path) => fs::metadata(path).and_then(|found| found.modified()).ok(),
            _ => None,
        };
        let (mut stdout, mut stderr) = (Lines::default(), Lines::default());
        let (mut last_line, mut matched) = (String::new(), Object::new());
        let mut read = |stream, bytes: &[u8]| {
            if stream == Stream::Stdout { &mut stdout } else { &mut stderr }.feed(bytes, |line| {
                if let Source::Pattern(pattern) = &self.source {
                    pattern.read(line, &self.name, &mut matched);
                }
                if stream == Stream::Stdout {
                    line.clone_into(&mut last_line);
                    on_line(line);
                }
            });
        };
        let log_and_read = |stream, bytes: &[u8]| {
            logs.iter_mut().for_each(|logs| logs.feed(stream, bytes));
            read(stream, bytes);
        };
        let report = job.run(log_and_read, wants_stop)?;
        // Last lines may lack their line break.
        read(Stream::Stderr, b"\n");
        read(Stream::Stdout, b"\n");
        let metrics = match &self.source {
            Source::LastLine => {
                self.finite(metrics_in(&last_line, &self.name), NoScore::LastLine(quoted(&last_line)))
            }
            Source::Pattern(_) => self.finite(matched, NoScore::NoMatch),
            Source::File(path) => read_result(path, before)
                .map_err(|source| NoScore::File { path: path.clone(), source })
                .and_then(|text| self.finite(metrics_in(&text, &self.name), NoScore::EmptyFile)),
            Source::Elapsed => {
                Ok(Object::from_iter([(self.name.clone(), report.elapsed.as_secs_f64().into())]))
            }
        };
        Ok((report, metrics))
    }

    /// The numbers among `metrics`. It is a `lack` if there are no metrics at all.
    fn finite(&self, mut metrics: Object, lack: NoScore) -> Result<Object, NoScore> {
        let has_number = metrics.values().any(Value::is_number);
        let is_required = |name: &String| !has_number || *name == self.name || self.required.contains(name);
        if let Some((name, value)) =
            metrics.iter().find(|(name, value)| !value.is_number() && is_required(name))
        {
            return Err(match value.as_str() {
                Some(text) => NoScore::BadMatch { name: name.clone(), text: quoted(text) },
                None => NoScore::NotFinite(name.clone()),
            });
        }
        metrics.retain(|_, value| value.is_number());
        if has_number { Ok(metrics) } else { Err(lack) }
    }
}

/// Each metric's mean over the runs that have it, and its standard deviation as `NAME_sd`.
pub fn averaged(mut runs: Vec<Object>) -> Object {
    if runs.len() == 1 {
        return runs.remove(0);
    }
    let summarise = |name: &String| {
        let values: Vec<f64> = runs.iter().filter_map(|run| run.get(name)?.as_f64()).collect();
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        [(name.clone(), Value::from(mean)), (format!("{name}_sd"), Value::from(variance.sqrt()))]
    };
    runs[0].keys().flat_map(summarise).filter(|(_, value)| !value.is_null()).collect()
}
