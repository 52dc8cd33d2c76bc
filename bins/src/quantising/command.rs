//! Runs the user's command that stands in as the metric.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use muster_cli::exit::{Exit, Failure};
use muster_formats::jsonl::Object;
use muster_process::Signal;
use muster_process::capture::Lines;
use muster_process::job::{self, Job, Overseer};
use muster_process::score::metrics_in;

use crate::search::command::{check_started, common_variables};

/// The metrics of the command's last line, where a bare number is called `metric`. `paths` replace their placeholders.
pub fn metrics(written: &[OsString], paths: &[(&str, &Path)], metric: &str) -> Result<Object, Failure> {
    let expand =
        |word: &OsString| word.to_str().map_or_else(|| word.clone(), |text| filled(text, paths).into());
    let command = written.iter().map(expand).collect();
    let job = Job { command, variables: common_variables(), grace: Duration::from_secs(2), ..Job::default() };
    let mut last = LastLine::default();
    let report =
        job.run(&mut last).map_err(|error| Failure::failed(format!("cannot start a process: {error}")))?;
    check_started(&job, written, &report)?;
    last.stdout(b"\n");
    let metrics = metrics_in(&last.line, metric);
    match report.exit {
        job::Exit::Code(0) if !metrics.is_empty() => Ok(metrics),
        job::Exit::Code(0) => Err(Failure::failed(
            "the metric's command gave no score; end its output with a number or a JSON object",
        )),
        job::Exit::Code(code) if code == Exit::Interrupted as i32 => Err(Failure::new(Exit::Interrupted, "")),
        exit => Err(Failure::failed(format!("the metric's command failed: {exit}"))),
    }
}

/// `text` with each placeholder's path in its place. A path is not searched for more of them.
fn filled(text: &str, paths: &[(&str, &Path)]) -> String {
    let Some(((placeholder, path), others)) = paths.split_first() else { return text.to_owned() };
    Vec::from_iter(text.split(placeholder).map(|part| filled(part, others))).join(&path.to_string_lossy())
}

#[derive(Default)]
struct LastLine {
    lines: Lines,
    line: String,
}

impl Overseer for LastLine {
    fn stdout(&mut self, bytes: &[u8]) {
        self.lines.feed(bytes, |line| line.clone_into(&mut self.line));
    }

    fn stderr(&mut self, bytes: &[u8]) {
        let _ = io::stderr().write_all(bytes);
    }

    fn wants_stop(&mut self) -> Option<Signal> {
        None
    }
}
