//! A scratch folder with a store and a study of its own, and nodes that run in it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use muster_testing::server::Mongod;
use muster_testing::shell;
pub use muster_testing::shell::eventually;

/// Flags for a study of one float, `x`; `--trials` follows.
pub const X: &str = "--param x=0.0..1 --trials";
/// The rest of a pipeline whose loss is `x`.
pub const ECHO: &str = "trial-run -- echo {x} | trial-push";

pub struct Lab {
    folder: tempfile::TempDir,
    pub store: String,
    pub tag: String,
    _server: Option<Mongod>,
}

impl Lab {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("lab").tempdir().unwrap();
        let (store, tag) = (folder.path().join("store"), folder.path().file_name().unwrap());
        Self { store: store.display().to_string(), tag: tag.display().to_string(), folder, _server: None }
    }

    /// With the server of `MUSTER_TEST_MONGO_URL`, or else one of its own.
    pub fn on_mongo() -> Self {
        if let Ok(store) = std::env::var("MUSTER_TEST_MONGO_URL") {
            return Self { store, ..Self::new() };
        }
        let server = Mongod::start(&[]);
        Self { store: server.url(), _server: Some(server), ..Self::new() }
    }

    pub fn with_store(store: String) -> Self {
        Self { store, ..Self::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl ToString) {
        fs::write(self.path(name), contents.to_string()).unwrap();
    }

    /// Empty if the file is missing.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = shell::command(self.folder.path(), &format!("set -e\n{line}"));
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("MUSTER_") || name.starts_with("SLURM_"))
        {
            command.env_remove(name);
        }
        command
            .env("MUSTER_STORE", &self.store)
            .env("MUSTER_STUDY", &self.tag)
            .env("TMPDIR", self.folder.path());
        command.env("MUSTER_HOST_LOCK", self.path("host.lock")).env("XDG_STATE_HOME", self.path("state"));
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

    /// The only JSON line of a line that must succeed.
    #[track_caller]
    pub fn one(&self, line: &str) -> Value {
        let [only] = self.json(line).try_into().unwrap_or_else(|lines| panic!("{line} printed {lines:?}"));
        only
    }

    /// Checks a line's exit code, and that its messages hold `words`. Returns its standard output.
    #[track_caller]
    pub fn says(&self, exit: i32, line: &str, words: &str) -> String {
        let (stdout, stderr) = self.exits(exit, line);
        assert!(stderr.contains(words), "{line}\n{stderr}");
        stdout
    }

    pub fn trials(&self) -> Vec<Value> {
        self.json("tpe-study trials")
    }

    pub fn status(&self) -> Value {
        self.one("tpe-study status")
    }

    /// Starts a line in a process group of its own, with its output in `NAME.out` and `NAME.err`.
    pub fn start(&self, name: &str, line: &str) -> Node {
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(&format!("{name}.{kind}")));
        let mut command = self.command(line);
        command
            .stdin(Stdio::null())
            .stdout(fs::File::create(stdout).unwrap())
            .stderr(fs::File::create(&stderr).unwrap());
        Node { child: command.process_group(0).spawn().unwrap(), stderr }
    }

    /// Waits until a file has `count` whole lines, and returns its lines.
    #[track_caller]
    pub fn await_lines(&self, name: &str, count: usize) -> Vec<String> {
        eventually(name, || self.read(name).matches('\n').count() >= count);
        self.read(name).lines().map(str::to_owned).collect()
    }

    /// Waits until none of the processes whose ids are in a file is alive.
    #[track_caller]
    pub fn await_deaths(&self, name: &str) {
        let is_alive = |pid: &str| {
            fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
        };
        assert!(!self.read(name).is_empty());
        eventually("the processes' end", || !self.read(name).split_whitespace().any(is_alive));
    }
}

/// The values at a JSON pointer, as one array.
pub fn column(lines: &[Value], pointer: &str) -> Value {
    lines.iter().map(|line| line.pointer(pointer).cloned().unwrap_or_default()).collect()
}

pub fn numbers(lines: &[Value], pointer: &str) -> Vec<f64> {
    lines.iter().filter_map(|line| line.pointer(pointer)?.as_f64()).collect()
}

pub fn distinct(lines: &[Value], pointer: &str) -> usize {
    lines
        .iter()
        .map(|line| line.pointer(pointer).unwrap().to_string())
        .collect::<std::collections::HashSet<_>>()
        .len()
}

/// A running shell line. It is killed if a test fails before it ends.
pub struct Node {
    child: Child,
    stderr: PathBuf,
}

impl Node {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Signals every stage, as a terminal or Slurm does.
    pub fn signal(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    /// Signals only the first process.
    pub fn signal_leader(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the exit code, which must be `exit`, and returns the standard error.
    #[track_caller]
    pub fn ends(mut self, exit: i32) -> String {
        eventually("a node's end", || !self.is_running());
        let stderr = fs::read_to_string(&self.stderr).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(exit), "{stderr}");
        stderr
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.is_running() {
            self.signal(Signal::SIGKILL);
            self.child.wait().unwrap();
        }
    }
}
