//! Shell lines with the tools on their PATH.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

/// Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_secs(120);

pub fn command(folder: &Path, line: &str) -> Command {
    // Cargo keeps tests one folder below the tools.
    let test = std::env::current_exe().unwrap();
    let tools = test.ancestors().nth(2).unwrap();
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts");
    let (tools, scripts, others) = (tools.display(), scripts.display(), std::env::var("PATH").unwrap());
    let path = format!("{tools}:{scripts}/lib/local-mpi:{others}:{scripts}");
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-c", line]).current_dir(folder).env("PATH", path);
    command
}

/// Runs a command that must end with `exit`, and returns its standard output and error.
#[track_caller]
pub fn exits(exit: i32, command: Command) -> (String, String) {
    let line = command.get_args().last().unwrap().to_string_lossy().into_owned();
    let output = assert_cmd::Command::from_std(command).timeout(DEADLINE).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(exit), "{line}\n{stderr}");
    (stdout, stderr)
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
