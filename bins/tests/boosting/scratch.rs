//! A scratch folder, the tools run in it, and tables to give them.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::shell;

pub const CREDIT: &str = include_str!("../../../testdata/credit.csv");

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// A folder that holds `credit.csv`.
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.write("credit.csv", CREDIT);
        scratch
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

    /// The model that a `pgbm-fit` line without `--model` writes.
    #[track_caller]
    pub fn model(&self, line: &str) -> Vec<u8> {
        self.exits(0, &format!("{line} --model model"));
        self.read("model")
    }

    /// Checks that a line is refused as bad input, with one message that holds `words`.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let (stdout, stderr) = self.exits(2, line);
        let messages: Vec<&str> = stderr.lines().filter(|line| line.starts_with("pgbm-")).collect();
        assert!(messages.len() == 1 && messages[0].contains(words), "{line}\n{stderr}");
        assert_eq!(stdout, "");
    }

    /// Starts a trainer, and returns once it has reported progress.
    pub fn start(&self, line: &str) -> Running {
        let mut command = self.command(&format!("exec {line}"));
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("progress")), "{line}");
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

/// Rows of `features` values and then a noisy target, all exact in 32 bits.
pub fn generated(rows: usize, features: usize) -> Vec<Vec<f64>> {
    let mut state = 1u64;
    let mut uniform = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 52) as f64 / 4096.0
    };
    let row = |_| {
        let mut row: Vec<f64> = (0..features).map(|_| uniform()).collect();
        row.push(4.0 * (row[0] - 0.5).abs() + 2.0 * row[features - 1] + uniform() / 4.0);
        row
    };
    (0..rows).map(row).collect()
}

/// Rows under the names that a tensor file gives them.
pub fn csv(rows: &[Vec<f64>]) -> String {
    let header: String = (0..rows[0].len() - 1).map(|column| format!("x{column},")).collect();
    let line =
        |row: &Vec<f64>| row.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(",") + "\n";
    header + "y\n" + &rows.iter().map(line).collect::<String>()
}

/// Rows as `x` in 32 bits and `y` in 64.
pub fn safetensors(rows: &[Vec<f64>]) -> Vec<u8> {
    let width = rows[0].len() - 1;
    let x: Vec<u8> =
        rows.iter().flat_map(|row| &row[..width]).flat_map(|&x| (x as f32).to_le_bytes()).collect();
    let y: Vec<u8> = rows.iter().flat_map(|row| row[width].to_le_bytes()).collect();
    let header = serde_json::json!({
        "x": {"dtype": "F32", "shape": [rows.len(), width], "data_offsets": [0, x.len()]},
        "y": {"dtype": "F64", "shape": [rows.len()], "data_offsets": [x.len(), x.len() + y.len()]},
    })
    .to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &x, &y].concat()
}
