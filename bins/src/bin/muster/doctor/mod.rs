//! `muster doctor`: tries out what the tools need of this node, and prints a line for each thing.

mod mpi;
mod node;

use std::fmt::Display;

use clap::{Args, ValueEnum};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::emit;
use muster_quant::Runtime;
use serde::Serialize;

#[derive(Args)]
pub struct Flags {
    /// The store to try: a folder, or a mongodb:// URL
    #[arg(
        long,
        env = "MUSTER_STORE",
        hide_env_values = true,
        value_name = "DIR|URL",
        default_value = ".muster"
    )]
    store: String,

    /// Check only these parts [default: all]
    #[arg(long, value_name = "PARTS", value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Mpi,
    Store,
    Secret,
    Cuda,
    Onnx,
    Vectors,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Only some jobs need it.
    Absent,
    /// It works, but not well.
    Poor,
    Broken,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    state: State,
    found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cure: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, found: impl Display) -> Self {
        Self { check, state: State::Ok, found: found.to_string(), cure: None }
    }

    /// `message` ends with its cure after a semicolon, as all of the tools' errors do.
    fn fault(check: &'static str, state: State, message: impl Display) -> Self {
        let message = message.to_string();
        let (found, cure) =
            message.rsplit_once("; ").map_or((&*message, None), |(found, cure)| (found, Some(cure)));
        Self { check, state, found: found.to_owned(), cure: cure.map(str::to_owned) }
    }
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let is_wanted = |part: &&Part| flags.only.is_empty() || flags.only.contains(part);
    // It must load before any thread starts.
    let runtime = is_wanted(&&Part::Onnx).then(|| Runtime::start(None));
    let mut broken = Vec::new();
    for part in Part::value_variants().iter().filter(is_wanted) {
        let findings = match part {
            Part::Mpi => mpi::examine(),
            Part::Store => node::store(&flags.store),
            Part::Secret => vec![node::secret()],
            Part::Cuda => node::cuda(),
            Part::Onnx => Vec::from_iter(runtime.as_ref().map(node::onnx_runtime)),
            Part::Vectors => vec![node::vectors()],
        };
        for finding in findings {
            broken.extend((finding.state == State::Broken).then_some(finding.check));
            // The exit status must tell of every part, also into a closed pipe.
            emit(&finding)
                .or_else(|failure| if failure.exit == Exit::Done { Ok(()) } else { Err(failure) })?;
        }
    }
    if broken.is_empty() {
        return Ok(());
    }
    Err(Failure::new(
        Exit::TargetMissed,
        format!("broken: {}; each one's line has its cure", broken.join(", ")),
    ))
}
