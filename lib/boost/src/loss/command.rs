//! A loss in another process, which may be written in any language.
//!
//! The two share a safetensors file of doubles, which the helper maps, and take turns by JSON lines. The file
//! has no name in any folder, so nothing is left of it however the processes end.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use muster_collective::Collective;
use muster_tensor::{self as tensor, Array, Dtype, Format};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::custom::Bare;
use super::groups::Groups;
use super::{Derivatives, Level};
use crate::{Error, Rows};

/// The tensors that change. `y`, `w` and the user's columns do not.
const EXCHANGED: [&str; 5] = ["pred", "gradient", "hessian", "loss", "sum"];
const LONGEST_ANSWER: u64 = 1 << 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// Asks for the tensor `sum` to be summed over the groups of these columns.
    sum: Option<Vec<String>>,
    /// Whether the tensor `loss` was written.
    #[serde(default)]
    loss: bool,
    error: Option<String>,
}

pub struct Helper<'a> {
    command: &'a str,
    groups: Vec<(&'a [String], Groups)>,
    file: File,
    /// Where each tensor's bytes start.
    offsets: Map<String, Value>,
    process: RefCell<(Child, BufReader<ChildStdout>)>,
    fault: RefCell<Option<String>>,
}

impl<'a> Helper<'a> {
    pub fn start(
        command: &'a str,
        (columns, levels): (&[String], &'a [Level]),
        rows: &Rows,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let failed =
            |error: io::Error| Error::Helper { command: command.to_owned(), fault: error.to_string() };
        let (file, offsets) = shared_file(rows, columns).map_err(failed)?;
        // In a group of its own, it is spared the signal that asks the trainer to save and stop.
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().map_err(failed)?;
        let answers = BufReader::new(child.stdout.take().expect("its output is piped"));
        let groups = levels
            .iter()
            .map(|level| {
                (&level.columns[..], Groups::new(rows, [&level.columns[..]].into_iter(), collective))
            })
            .collect();
        Ok(Self { command, groups, file, offsets, process: (child, answers).into(), fault: None.into() })
    }

    fn offset(&self, name: &str) -> u64 {
        self.offsets[name].as_u64().expect("an offset is a number")
    }

    fn put(&self, name: &str, values: &[f64]) -> io::Result<()> {
        self.file.write_all_at(bytemuck::cast_slice(values), self.offset(name))
    }

    fn get(&self, name: &str, values: &mut [f64]) -> io::Result<()> {
        self.file.read_exact_at(bytemuck::cast_slice_mut(values), self.offset(name))
    }

    fn say(&self, line: Value) -> io::Result<Answer> {
        let (child, answers) = &mut *self.process.borrow_mut();
        let mut text = String::new();
        // If it has ended, the missing answer says so better than a broken pipe.
        let _ = writeln!(child.stdin.as_ref().expect("its input is piped"), "{line}");
        if answers.take(LONGEST_ANSWER).read_line(&mut text)? == 0 {
            return Err(io::Error::other("it ended without an answer"));
        }
        match serde_json::from_str(&text) {
            Ok(Answer { error: Some(error), .. }) => Err(io::Error::other(error)),
            Ok(answer) => Ok(answer),
            Err(error) => Err(io::Error::other(format!(
                "it printed {:.80?}, which is no answer ({error})",
                text.trim_end()
            ))),
        }
    }

    /// Has the helper fill its tensors for `predictions`, and says whether every rank's wrote the loss.
    /// Ranks compare each turn, so that one helper's failure ends all their conversations.
    fn converse(&self, predictions: &[f64], collective: &dyn Collective) -> Result<bool, String> {
        let path = format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd());
        let mut line =
            json!({"event": "predictions", "file": path, "rows": predictions.len(), "offsets": self.offsets});
        let mut written = self.put("pred", predictions);
        loop {
            let own = written
                .and_then(|()| self.say(line))
                .map(|answer| (answer.sum, answer.loss))
                .map_err(|error| error.to_string());
            let all: Vec<_> = collective.gather(own).into_iter().collect::<Result<_, _>>()?;
            if all.iter().any(|answer| answer.0 != all[0].0) {
                return Err("the ranks' helpers asked for different sums; each must ask for the same, even with no rows".to_owned());
            }
            let Some(columns) = &all[0].0 else { return Ok(all.iter().all(|answer| answer.1)) };
            let Some((_, groups)) = self.groups.iter().find(|(known, _)| known == columns) else {
                return Err(format!("it asked for sums over {columns:?}; add --group {}", columns.join(",")));
            };
            let mut values = vec![0.0; predictions.len()];
            let read = self.get("sum", &mut values);
            groups.spread_sums(&mut values, collective);
            (written, line) = (read.and_then(|()| self.put("sum", &values)), json!({"event": "sums"}));
        }
    }

    /// Runs `work` unless an earlier call failed, and remembers its failure.
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T, String>) -> Option<T> {
        let has_failed = self.fault.borrow().is_some();
        if has_failed { None } else { work().map_err(|fault| self.fault.replace(Some(fault))).ok() }
    }
}

fn shared_file(rows: &Rows, columns: &[String]) -> io::Result<(File, Map<String, Value>)> {
    let (zeros, ones) = (vec![0.0; rows.count()], vec![1.0; rows.count()]);
    let fixed = [("y".to_owned(), rows.targets()), ("w".to_owned(), rows.given_weights().unwrap_or(&ones))];
    let own = columns.iter().map(|name| (format!("column.{name}"), rows.numbers(name)));
    let tensors = fixed.into_iter().chain(EXCHANGED.map(|name| (name.to_owned(), &zeros[..]))).chain(own);
    let array = |(name, values): (String, &[f64])| Array {
        name,
        dtype: Dtype::F64,
        shape: vec![values.len()],
        bytes: bytemuck::cast_slice(values).to_vec().into(),
    };
    let mut bytes = Vec::new();
    Format::Safetensors
        .write(&Vec::from_iter(tensors.map(array)), None, &mut bytes)
        .map_err(io::Error::other)?;
    let offsets = tensor::list(&bytes)
        .map_err(io::Error::other)?
        .into_iter()
        .map(|tensor| (tensor.name, tensor.bytes.start.into()))
        .collect();
    let mut file = tempfile::tempfile()?;
    file.write_all(&bytes).map(|()| (file, offsets))
}

impl Drop for Helper<'_> {
    fn drop(&mut self) {
        // Waiting closes its input, at whose end it must exit. One that has failed may not listen any more.
        let child = &mut self.process.get_mut().0;
        if self.fault.get_mut().is_some() {
            let _ = child.kill();
        }
        let _ = child.wait();
    }
}

impl Bare for Helper<'_> {
    fn differentiate(&self, predictions: &[f64], collective: &dyn Collective, out: Derivatives) {
        self.attempt(|| {
            self.converse(predictions, collective)?;
            self.get("gradient", out.gradients)
                .and_then(|()| self.get("hessian", out.hessians))
                .map_err(|error| error.to_string())
        });
    }

    fn values(&self, predictions: &[f64], collective: &dyn Collective) -> Option<Vec<f64>> {
        let mut values = vec![0.0; predictions.len()];
        self.attempt(|| self.converse(predictions, collective))?.then_some(())?;
        self.attempt(|| self.get("loss", &mut values).map_err(|error| error.to_string()))?;
        Some(values)
    }

    fn check(&self) -> Result<(), Error> {
        self.fault
            .borrow()
            .clone()
            .map_or(Ok(()), |fault| Err(Error::Helper { command: self.command.to_owned(), fault }))
    }
}
