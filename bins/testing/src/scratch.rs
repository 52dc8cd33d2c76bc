//! A scratch folder, and the trainers run in it.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::shell;

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = shell::command(self.0.path(), line);
        // Two mpiruns that start at once race to make the same session folder.
        command.env("TMPDIR", self.0.path());
        command.env("TESTDATA", concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata"));
        command
    }

    /// Runs a shell line that must end with `exit`, and returns its standard output and error.
    #[track_caller]
    pub fn exits(&self, exit: i32, line: &str) -> (String, String) {
        shell::exits(exit, self.command(line))
    }

    /// The JSON lines of a line that must succeed.
    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        shell::json_lines(&self.exits(0, line).0)
    }

    /// Checks that a line is refused as bad input, with one message that holds `words`.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let (stdout, stderr) = self.exits(2, line);
        let messages: Vec<&str> = stderr
            .lines()
            .filter(|line| {
                ["pgbm-", "nmt-", "onnx-", "quantize:", "allreduce:", "tensor-cat:"]
                    .iter()
                    .any(|tool| line.starts_with(tool))
            })
            .collect();
        assert!(messages.len() == 1 && messages[0].contains(words), "{line}\n{stderr}");
        assert_eq!(stdout, "");
    }

    /// Starts a trainer, and returns once it has reported progress.
    pub fn start(&self, line: &str) -> Running {
        let mut command = self.command(&format!("exec {line}"));
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(
            lines.any(|line| ["progress", "\"event\":\"update"]
                .iter()
                .any(|mark| line.as_ref().unwrap().contains(mark))),
            "{line}"
        );
        Running { child, lines }
    }
}

pub struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    /// Sends a signal, and returns the exit code and the last line of output.
    pub fn signal(mut self, signal: Signal) -> (Option<i32>, String) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        let last = self.lines.by_ref().map(Result::unwrap).last().unwrap_or_default();
        (self.child.wait().unwrap().code(), last)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn number(line: &Value, field: &str) -> f64 {
    line[field].as_f64().unwrap_or_else(|| panic!("no number {field} in {line}"))
}

/// Defines a suite's own `Scratch`, to which it can add its data and its commands.
#[macro_export]
macro_rules! own_scratch {
    () => {
        pub(crate) struct Scratch($crate::scratch::Scratch);

        impl Scratch {
            pub fn empty() -> Self {
                Self($crate::scratch::Scratch::empty())
            }
        }

        impl std::ops::Deref for Scratch {
            type Target = $crate::scratch::Scratch;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}
