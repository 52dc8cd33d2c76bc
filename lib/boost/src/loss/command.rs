//! A loss in another process, which may be written in any language.
//!
//! The two share a safetensors file of doubles, which the program maps, and take turns by JSON lines. The file
//! has no name in any folder, so nothing is left of it however the processes end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_collective::Collective;
use muster_tensor::{self as tensor, Array, Dtype, Format};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Level;
use super::groups::Groups;
use super::guarded::{RawDerivatives, RawLoss};
use crate::{Error, Rows};

/// The tensors that change. `y`, `w` and the user's columns do not.
const EXCHANGED: [&str; 5] = ["pred", "gradient", "hessian", "loss", "sum"];
const LONGEST_ANSWER: u64 = 1 << 16;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// Asks for the tensor `sum` to be summed over the groups of these columns.
    sum: Option<Vec<String>>,
    /// Whether the tensor `loss` was written.
    #[serde(default)]
    loss: bool,
    error: Option<String>,
}

pub struct Program<'a> {
    command: &'a str,
    groups: Vec<(&'a [String], Groups)>,
    rows: usize,
    file: File,
    /// Where each tensor's bytes start.
    offsets: Map<String, Value>,
    child: Child,
    answers: Mutex<BufReader<ChildStdout>>,
    has_failed: AtomicBool,
}

impl<'a> Program<'a> {
    pub fn start(
        command: &'a str,
        columns: &[String],
        levels: &'a [Level],
        rows: &Rows,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let failed =
            |error: io::Error| Error::LossCommand { command: command.to_owned(), fault: error.to_string() };
        let (file, offsets) = shared_file(rows, columns).map_err(failed)?;
        // In a group of its own, it is spared the signal that asks the trainer to save and stop.
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().map_err(failed)?;
        let answers = BufReader::new(child.stdout.take().expect("its output is piped")).into();
        let groups = levels.iter().map(|level| &level.columns[..]);
        let groups = groups.map(|columns| (columns, Groups::new(rows, [columns], collective))).collect();
        Ok(Self {
            command,
            groups,
            rows: rows.count(),
            file,
            offsets,
            child,
            answers,
            has_failed: false.into(),
        })
    }

    fn offset(&self, name: &str) -> u64 {
        self.offsets[name].as_u64().expect("an offset is a number")
    }

    fn put(&self, name: &str, values: &[f64]) -> io::Result<()> {
        self.file.write_all_at(bytemuck::cast_slice(values), self.offset(name))
    }

    fn get(&self, name: &str) -> Result<Vec<f64>, Error> {
        let mut values = vec![0.0; self.rows];
        let read = self.file.read_exact_at(bytemuck::cast_slice_mut(&mut values), self.offset(name));
        read.map(|()| values).map_err(|error| self.failure(error))
    }

    fn say(&self, line: Value) -> io::Result<Answer> {
        let mut text = String::new();
        // If it has ended, the missing answer says so better than a broken pipe.
        let _ = writeln!(self.child.stdin.as_ref().expect("its input is piped"), "{line}");
        if self
            .answers
            .lock()
            .expect("a panic ends the training")
            .by_ref()
            .take(LONGEST_ANSWER)
            .read_line(&mut text)?
            == 0
        {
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

    /// Has the program fill its tensors for `predictions`, and says whether every rank's wrote the loss.
    /// Ranks compare each turn, so that one program's failure ends all their conversations.
    fn converse(&self, predictions: &[f64], collective: &dyn Collective) -> Result<bool, Error> {
        let path = format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd());
        let mut line =
            json!({"event": "predictions", "file": path, "rows": predictions.len(), "offsets": self.offsets});
        let mut written = self.put("pred", predictions);
        loop {
            let own = written.and_then(|()| self.say(line)).map_err(|error| error.to_string());
            let all: Result<Vec<_>, _> = collective.gather(own).into_iter().collect();
            let all = all.map_err(|fault| self.failure(fault))?;
            if all.iter().any(|answer| answer.sum != all[0].sum) {
                return Err(self.failure("the ranks' programs asked for different sums; each must ask for the same, even with no rows"));
            }
            let Some(columns) = &all[0].sum else { return Ok(all.iter().all(|answer| answer.loss)) };
            let Some((_, groups)) = self.groups.iter().find(|(known, _)| known == columns) else {
                let list = columns.join(",");
                return Err(self.failure(format!("it asked for sums over {columns:?}; add `group` {list}")));
            };
            let mut values = self.get("sum")?;
            groups.spread_sums(&mut values, collective);
            written = self.put("sum", &values);
            line = json!({"event": "sums"});
        }
    }

    fn failure(&self, fault: impl ToString) -> Error {
        self.has_failed.store(true, Ordering::Relaxed);
        Error::LossCommand { command: self.command.to_owned(), fault: fault.to_string() }
    }
}

fn shared_file(rows: &Rows, columns: &[String]) -> io::Result<(File, Map<String, Value>)> {
    let (zeros, ones) = (vec![0.0; rows.count()], vec![1.0; rows.count()]);
    let fixed = [
        ("y".to_owned(), &rows.targets[..]),
        ("w".to_owned(), rows.given_weights.as_deref().unwrap_or(&ones)),
    ];
    let own = columns.iter().map(|name| (format!("column.{name}"), rows.numbers(name)));
    let tensors = fixed.into_iter().chain(EXCHANGED.map(|name| (name.to_owned(), &zeros[..]))).chain(own);
    let array = |(name, values): (String, &[f64])| Array {
        name,
        dtype: Dtype::F64,
        shape: vec![values.len()],
        bytes: bytemuck::cast_slice(values).to_vec().into(),
    };
    let mut bytes = Vec::new();
    let arrays = Vec::from_iter(tensors.map(array));
    Format::Safetensors.write(&arrays, None, &mut bytes).map_err(io::Error::other)?;
    let listed = tensor::list(&bytes).map_err(io::Error::other)?;
    let offsets = listed.into_iter().map(|tensor| (tensor.name, tensor.bytes.start.into())).collect();
    let mut file = tempfile::tempfile()?;
    file.write_all(&bytes).map(|()| (file, offsets))
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // Waiting closes its input, at whose end it must exit. One that has failed may not listen any more.
        if self.has_failed.load(Ordering::Relaxed) {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}

impl RawLoss for Program<'_> {
    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
    ) -> Result<RawDerivatives, Error> {
        self.converse(predictions, collective)?;
        Ok(RawDerivatives { gradients: self.get("gradient")?, hessians: self.get("hessian")? })
    }

    fn values(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<Vec<f64>>, Error> {
        self.converse(predictions, collective)?.then(|| self.get("loss")).transpose()
    }
}
