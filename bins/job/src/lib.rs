//! Runs a tool as one rank of a job, so that however it ends, all ranks end and one of them says why.
//!
//! It is a crate of its own so that only the tools that run on several ranks link MPI.

mod agreement;
mod binding;
mod flags;
mod job;
mod nodes;
mod place;

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, sleep};
use std::time::Duration;

use clap::Parser;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish, note};
use muster_cli::usage;
use muster_collective::{Flavour, Launcher, World};

pub use agreement::Setting;
use flags::NodeFlags;
pub use job::Job;
use job::Signals;
use nodes::{Tether, Verdict};
pub use place::Place;

/// How long a rank that cannot reach rank 0 leaves it to speak, before its own exit gets rank 0 killed.
const HEAD_START: Duration = Duration::from_secs(2);

/// A rank's line to its supervisor, if the job was started by hand.
static TETHER: OnceLock<Tether> = OnceLock::new();

/// How a tool's ranks can be started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// By `mpirun` or `srun`.
    Launched,
    /// Also by `--nodes` and `--processes`.
    ByHand,
    /// The same, with PGBM's letters for those flags.
    ByHandWithLetters,
    /// With those flags, but alone, which leaves MPI to another process of its rank.
    Alone,
}

/// The whole of a trainer's `main`.
pub fn run<Flags: Parser>(
    start: Start,
    train: impl FnOnce(&Flags, &Job) -> Result<Exit, Failure>,
) -> ExitCode {
    if let Some(played) = nodes::play_helper() {
        return finish(played.map(|()| Exit::Done).map_err(Failure::failed));
    }
    if std::env::args_os().skip(1).eq(["--mpi-library"]) {
        let name = Flavour::loaded().map(|flavour| flavour.name);
        return finish(emit(&serde_json::json!({"mpi": name})).map(|()| Exit::Done));
    }
    let mut command = Flags::command();
    if start != Start::Launched {
        command = NodeFlags::add_to(command, start == Start::ByHandWithLetters);
    }
    if let Some(generated) = usage::generate(&mut command) {
        return finish(generated);
    }
    let (program, launcher) =
        (command.get_name().to_owned(), Launcher::detect().filter(|_| start != Start::Alone));
    let parsed = command.try_get_matches_from_mut(arguments(start)).and_then(|mut matches| {
        let settings = agreement::settings_of(&command, &matches);
        let nodes =
            if start == Start::Launched { NodeFlags::default() } else { NodeFlags::take(&mut matches)? };
        Ok((Flags::from_arg_matches_mut(&mut matches)?, nodes, settings))
    });
    let (mut refusal, is_tethered) = (None, start != Start::Alone && Tether::is_expected());
    if let (Ok((_, nodes, _)), false) = (&parsed, is_tethered || start == Start::Launched) {
        match nodes.plan(&program, launcher) {
            Ok(Some(plan)) => return supervise(&plan),
            outcome => refusal = outcome.err(),
        }
    }

    let signals = Signals::catch();
    if is_tethered {
        let Ok(tether) = Tether::attach(|| signal_hook::low_level::exit(Exit::Failed as i32)) else {
            return ExitCode::FAILURE;
        };
        TETHER.get_or_init(|| tether);
    }
    let world = match join_in_time(launcher) {
        Ok(world) => world,
        Err(failure) => return give_up(failure, launcher),
    };
    let (flags, nodes, settings) = match parsed {
        Ok(parsed) => parsed,
        Err(usage) => {
            world.fail(usage.exit_code(), || drop(usage.print()));
            return ExitCode::from(usage.exit_code() as u8);
        }
    };
    if let Some(failure) = refusal.or_else(|| agreement::on_program(&program, world.collective()).err()) {
        return fail(world, failure);
    }
    let job = Job::new(world, nodes, settings, signals);
    match job.conclude(without_panic(|| train(&flags, &job))) {
        Ok(exit) => leave(job, exit),
        Err(failure) => fail(job.world, failure),
    }
}

/// PGBM's `-nr` would be read as `-n r`.
fn arguments(start: Start) -> impl Iterator<Item = OsString> {
    std::env::args_os().map(move |argument| {
        match argument.to_str().and_then(|text| text.strip_prefix("-nr")) {
            Some(rest) if start == Start::ByHandWithLetters && (rest.is_empty() || rest.starts_with('=')) => {
                format!("--nr{rest}").into()
            }
            _ => argument,
        }
    })
}

fn supervise(plan: &nodes::Plan) -> ExitCode {
    let Some(flavour) = Flavour::loaded() else {
        return finish(Err(Failure::bad_input(
            "--nodes and --processes need MPI, and this was built without MPI; rebuild it with the `mpi` feature",
        )));
    };
    let Verdict { code, message } = nodes::supervise(plan, &flavour);
    if !message.is_empty() {
        note(message);
    }
    ExitCode::from(code)
}

fn leave(job: Job, exit: Exit) -> ExitCode {
    if std::env::var_os("MUSTER_TRAFFIC").is_some() {
        job.note(format!("traffic {}", serde_json::json!(job.world.traffic())));
    }
    job.world.leave();
    let Some(tether) = TETHER.get() else { return ExitCode::from(exit as u8) };
    // The supervisor gives the code. On any other than 0, the launcher would kill ranks that have yet to report.
    tether.finish(exit as u8);
    ExitCode::SUCCESS
}

/// A supervisor takes the failure to every node, and does not return.
fn report_to_supervisor(failure: &Failure) {
    if let Some(tether) = TETHER.get() {
        tether.fail(Verdict { code: failure.exit as u8, message: failure.message.clone() });
    }
}

fn fail(world: World, failure: Failure) -> ExitCode {
    report_to_supervisor(&failure);
    let exit = failure.exit;
    world.fail(exit as i32, || _ = finish(Err(failure)));
    ExitCode::from(exit as u8)
}

/// Ends a rank that has no link to the others.
fn give_up(failure: Failure, launcher: Option<Launcher>) -> ExitCode {
    report_to_supervisor(&failure);
    if launcher.is_some_and(|launcher| launcher.rank > 0) {
        sleep(HEAD_START);
        return ExitCode::from(failure.exit as u8);
    }
    finish(Err(failure))
}

/// MPI waits for ever for a rank that it cannot reach, and says nothing.
fn join_in_time(launcher: Option<Launcher>) -> Result<World, Failure> {
    let (joined, has_joined) = mpsc::channel::<()>();
    if let Some(Launcher { rank, size, .. }) = launcher {
        let timeout = flags::start_timeout()?;
        // The first rank that is there speaks, and its exit ends the others.
        let limit = timeout + HEAD_START * rank.min(8) as u32;
        thread::spawn(move || {
            if has_joined.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                give_up(
                    Failure::failed(format!(
                        "MPI has not connected rank {rank} with all {size} ranks after {} s; check that each \
                         was started and that no firewall lies between the hosts, or raise MUSTER_START_TIMEOUT",
                        timeout.as_secs()
                    )),
                    None,
                );
                signal_hook::low_level::exit(Exit::Failed as i32);
            }
        });
    }
    let world = World::join(launcher);
    drop(joined);
    world.map_err(Failure::bad_input)
}

/// Turns a panic on any thread into a failure like any other.
fn without_panic(work: impl FnOnce() -> Result<Exit, Failure>) -> Result<Exit, Failure> {
    static FIRST_PANIC: OnceLock<String> = OnceLock::new();
    panic::set_hook(Box::new(|panic| _ = FIRST_PANIC.set(panic.to_string().replace('\n', " "))));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let panic = FIRST_PANIC.get().map_or("a panic", String::as_str);
        Err(Failure::failed(format!("internal error, please report it: {panic}")))
    })
}
