//! Starts two ranks in each way. The trainers do it, as this program must run where MPI's library is missing.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use muster_collective::Launcher;
use serde_json::Value;

use super::{Finding, State};

const SECONDS: &str = "20";
const NOT_FOUND: i32 = 127;
const TIMED_OUT: i32 = 124;
/// So that neither root nor a single core is taken for a fault, under Open MPI 4 and 5.
const LENIENCE: [(&str, &str); 4] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

struct Trouble {
    code: Option<i32>,
    message: String,
}

/// The first line that a shell `line` prints in `folder`. In it, `$TOOLS` is the folder of this program.
fn first_line(folder: &Path, line: &str) -> Result<Value, Trouble> {
    let own = |error: io::Error| Trouble { code: None, message: error.to_string() };
    let mut command = Command::new("timeout");
    command.args(["--kill-after=2", SECONDS, "sh", "-c", line]).current_dir(folder).stdin(Stdio::null());
    command.env("TOOLS", env::current_exe().map_err(own)?.with_file_name("")).envs(LENIENCE);
    // Under srun, each node tries its own MPI.
    Launcher::hide_from(&mut command);
    let output = command.output().map_err(own)?;
    let [printed, notes] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let value = printed.lines().next().and_then(|line| serde_json::from_str(line).ok());
    value.filter(|_| output.status.success()).ok_or_else(|| {
        let ours = notes
            .lines()
            .find_map(|line| line.strip_prefix("allreduce: ").or(line.strip_prefix("pgbm-fit: ")));
        let words = notes.split_whitespace().filter(|word| !word.starts_with("-----")).take(60);
        // Only our own messages have a cure after their semicolon.
        let message = match output.status.code() {
            Some(TIMED_OUT) => format!("it has not ended in {SECONDS} s"),
            _ => ours.map_or_else(|| Vec::from_iter(words).join(" ").replace("; ", ", "), str::to_owned),
        };
        Trouble { code: output.status.code(), message }
    })
}

fn two_ranks(check: &'static str, outcome: Result<Value, Trouble>) -> Finding {
    const CURE: &str = "install the launcher of this MPI, such as openmpi-bin, and put it first on the PATH";
    match outcome {
        Ok(line) if line["ranks"] == 2 => Finding::ok(check, "two ranks have started and exchanged sums"),
        Ok(_) => Finding::fault(check, State::Broken, format!("the two ranks did not meet; {CURE}")),
        Err(Trouble { code: Some(NOT_FOUND), message }) => {
            Finding::fault(check, State::Absent, format!("{message}; {CURE}"))
        }
        Err(Trouble { message, .. }) if message.contains("; ") => {
            Finding::fault(check, State::Broken, message)
        }
        Err(Trouble { message, .. }) => Finding::fault(check, State::Broken, format!("{message}; {CURE}")),
    }
}

pub fn examine() -> Vec<Finding> {
    let fault = |state, message: String| vec![Finding::fault("mpi", state, message)];
    let with_table = |folder: tempfile::TempDir| {
        fs::write(folder.path().join("t.csv"), "x,y\n1,5\n4,2\n2,7\n3,3\n").map(|()| folder)
    };
    let folder = match tempfile::tempdir().and_then(with_table) {
        Ok(folder) => folder,
        Err(error) => {
            return fault(State::Broken, format!("{error}; set TMPDIR to a folder that you can write to"));
        }
    };
    let run = |line| first_line(folder.path(), line);
    let library = match run(r#"exec "$TOOLS/allreduce" --mpi-library"#)
        .map(|line| line["mpi"].as_str().map(str::to_owned))
    {
        Ok(Some(library)) => library,
        Ok(None) => {
            return fault(
                State::Absent,
                "the tools were built without MPI; for several ranks, build them with it".into(),
            );
        }
        Err(Trouble { message, .. }) => {
            return fault(
                State::Broken,
                format!("{message}; install the MPI that the tools were built with, or load its module"),
            );
        }
    };
    let launched = run(r#"exec mpirun -n 2 sh -c 'echo {\"ranks\":1} | "$TOOLS/allreduce" --op sum'"#);
    let by_hand = run(
        r#"exec "$TOOLS/pgbm-fit" -p 2 --train t.csv --target y --n-estimators 1 --variance leaves --model m"#,
    );
    let mut by_hand = two_ranks("processes", by_hand);
    // Some MPIs have only their own launcher.
    if by_hand.cure.as_ref().is_some_and(|cure| cure.ends_with("with mpirun")) {
        by_hand.state = State::Absent;
    }
    vec![Finding::ok("mpi", library), two_ranks("mpirun", launched), by_hand]
}
