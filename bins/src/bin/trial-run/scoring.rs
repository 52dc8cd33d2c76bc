//! From what a command printed or wrote to its metrics.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use muster_formats::jsonl::{Object, object};
use muster_process::score;
use serde_json::{Value, json};

use crate::flags::Flags;
use crate::listener::Printed;

const QUOTED_CHARS: usize = 100;
const MAX_RESULT_BYTES: u64 = 1 << 20;

/// The metrics of a run that exited 0, or the kind of failure and its reason. `objectives` must be finite.
pub fn metrics_of(
    flags: &Flags,
    objectives: &[String],
    printed: &Printed,
    elapsed: Duration,
    result_file: Option<ResultFile>,
) -> Result<Object, (&'static str, String)> {
    let name = &flags.metric;
    let (mut metrics, lack) = if let Some(file) = result_file {
        (
            score::metrics_in(&file.read().map_err(|fault| ("no_score", fault))?, name),
            "--result holds no number".to_owned(),
        )
    } else if flags.regex.is_some() {
        (printed.matched.clone(), "--regex matched no number".to_owned())
    } else if flags.elapsed {
        (object(json!({ name: elapsed.as_secs_f64() })), String::new())
    } else {
        let quoted: String = printed.last_line.chars().take(QUOTED_CHARS).collect();
        let lack =
            format!("the last line of output is {quoted:?}; print a number or a JSON object of numbers");
        (score::metrics_in(&printed.last_line, name), lack)
    };
    let has_number = metrics.values().any(Value::is_number);
    match metrics
        .iter()
        .find(|(name, value)| !value.is_number() && (!has_number || objectives.contains(name)))
    {
        Some((name, Value::String(text))) => {
            let quoted: String = text.chars().take(QUOTED_CHARS).collect();
            return Err((
                "no_score",
                format!("no score: the last match of --regex for {name} is {quoted:?}, which is no number"),
            ));
        }
        Some((name, _)) => return Err(("nan", format!("{name} is NaN or infinite"))),
        None => {}
    }
    metrics.retain(|_, value| value.is_number());
    if has_number { Ok(metrics) } else { Err(("no_score", format!("no score: {lack}"))) }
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

/// The file that `--result` names, and its time before the run, by which an earlier trial's result is told apart.
pub struct ResultFile {
    path: PathBuf,
    modified: Option<SystemTime>,
}

impl ResultFile {
    pub fn before_run(path: OsString) -> Self {
        Self { modified: fs::metadata(&path).and_then(|found| found.modified()).ok(), path: path.into() }
    }

    fn read(&self) -> Result<String, String> {
        let fault = |reason: &dyn std::fmt::Display| format!("no score: {}: {reason}", self.path.display());
        let found = fs::metadata(&self.path).map_err(|error| fault(&error))?;
        if found.modified().ok() == self.modified {
            return Err(fault(&"the command did not write it"));
        }
        if found.len() > MAX_RESULT_BYTES {
            return Err(fault(&"it is larger than the limit of 1 MiB"));
        }
        fs::read_to_string(&self.path).map_err(|error| fault(&error))
    }
}
