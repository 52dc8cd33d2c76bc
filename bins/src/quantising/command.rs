//! Runs the user's command that stands in as the metric.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use muster_cli::exit::{Exit, Failure};
use muster_formats::jsonl::Object;
use muster_process::Job;
use muster_process::score::metrics_in;

use crate::search::command::{check_started, common_variables};

/// The metrics of the command's last line, where a bare number is called `metric`. `paths` replace their placeholders.
pub fn metrics(written: &[OsString], paths: &[(&str, &Path)], metric: &str) -> Result<Object, Failure> {
    let expand =
        |word: &OsString| word.to_str().map_or_else(|| word.clone(), |text| filled(text, paths).into());
    let command = written.iter().map(expand).collect();
    let job = Job { command, variables: common_variables(), grace: Duration::from_secs(2), ..Job::default() };
    let (report, last_line) = job.last_line()?;
    check_started(&job, written, &report)?;
    let metrics = metrics_in(&last_line, metric);
    match report.exit {
        muster_process::Exit::Code(0) if !metrics.is_empty() => Ok(metrics),
        muster_process::Exit::Code(0) => Err(Failure::failed(
            "the metric's command gave no score; end its output with a number or a JSON object",
        )),
        muster_process::Exit::Code(code) if code == Exit::Interrupted as i32 => {
            Err(Failure::new(Exit::Interrupted, ""))
        }
        exit => Err(Failure::failed(format!("the metric's command failed: {exit}"))),
    }
}

/// `text` with each placeholder's path in its place. A path is not searched for more of them.
fn filled(text: &str, paths: &[(&str, &Path)]) -> String {
    let Some(((placeholder, path), others)) = paths.split_first() else { return text.to_owned() };
    Vec::from_iter(text.split(placeholder).map(|part| filled(part, others))).join(&path.to_string_lossy())
}
