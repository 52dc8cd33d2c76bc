//! Runs a tool as one rank of a job, so that however it ends, all ranks end and one of them says why.
//!
//! The tools that use MPI include this file, which must stay out of the library that every tool links.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::{self, sleep};
use std::time::Duration;

use clap::Parser;
use muster::exit::{Exit, Failure, finish};
use muster::output::{emit, note};
use muster_collective::{Collective, Launcher, World};
use serde::Serialize;
use signal_hook::consts::{SIGTERM, SIGUSR1};
use signal_hook::flag;

/// How long a rank that cannot reach rank 0 leaves it to speak, before its own exit gets rank 0 killed.
const HEAD_START: Duration = Duration::from_secs(2);

/// The variable that gives MPI more or fewer seconds to start.
const START_TIMEOUT: &str = "MUSTER_START_TIMEOUT";

pub struct Job {
    world: World,
    is_signalled: Arc<AtomicBool>,
    /// While this holds, a signal ends the process at once, even if it is waiting for input.
    has_nothing_to_save: Arc<AtomicBool>,
}

impl Job {
    pub fn collective(&self) -> &dyn Collective {
        self.world.collective()
    }

    pub fn ranks_on_host(&self) -> usize {
        self.world.ranks_on_host()
    }

    /// Whether this is the rank that prints and writes files.
    pub fn is_leader(&self) -> bool {
        self.collective().rank() == 0
    }

    /// From now on a signal only asks the job to stop, and [`Job::must_stop`] tells of it.
    pub fn defer_signals(&self) {
        self.has_nothing_to_save.store(false, Ordering::SeqCst);
    }

    /// Whether any rank has been asked to stop. All ranks call it together, and get the same answer.
    pub fn must_stop(&self) -> bool {
        self.collective().any(self.is_signalled.load(Ordering::Relaxed))
    }

    /// Prints a message that every rank would print.
    pub fn note(&self, message: impl std::fmt::Display) {
        if self.is_leader() {
            note(message);
        }
    }

    pub fn emit(&self, event: &impl Serialize) -> Result<(), Failure> {
        if self.is_leader() { emit(event) } else { Ok(()) }
    }
}

/// The whole of a trainer's `main`.
pub fn run<Flags: Parser>(train: impl FnOnce(&Flags, &Job) -> Result<Exit, Failure>) -> ExitCode {
    run_under(Launcher::detect(), train)
}

/// Without a `launcher` the tool runs alone, which leaves MPI to another process of its rank.
pub fn run_under<Flags: Parser>(
    launcher: Option<Launcher>,
    train: impl FnOnce(&Flags, &Job) -> Result<Exit, Failure>,
) -> ExitCode {
    let is_signalled = Arc::new(AtomicBool::new(false));
    let has_nothing_to_save = Arc::new(AtomicBool::new(true));
    for signal in [SIGUSR1, SIGTERM] {
        flag::register_conditional_shutdown(signal, Exit::Interrupted as i32, has_nothing_to_save.clone())
            .and_then(|_| flag::register(signal, is_signalled.clone()))
            .expect("these signals can be caught");
    }
    let job = match join_in_time(launcher) {
        Ok(world) => Job { world, is_signalled, has_nothing_to_save },
        Err(_) if launcher.is_some_and(|launcher| launcher.rank > 0) => {
            sleep(HEAD_START);
            return ExitCode::from(Exit::BadInput as u8);
        }
        Err(error) => return finish(Err(Failure::bad_input(error))),
    };
    let flags = match Flags::try_parse() {
        Ok(flags) => flags,
        Err(usage) => {
            job.world.fail(usage.exit_code(), || drop(usage.print()));
            return ExitCode::from(usage.exit_code() as u8);
        }
    };
    let exit = match without_panic(|| train(&flags, &job)) {
        Ok(exit) => {
            job.world.leave();
            exit
        }
        Err(failure) => {
            let exit = failure.exit;
            job.world.fail(exit as i32, || _ = finish(Err(failure)));
            exit
        }
    };
    ExitCode::from(exit as u8)
}

/// MPI waits for ever for a rank that it cannot reach, and says nothing.
fn join_in_time(launcher: Option<Launcher>) -> Result<World, muster_collective::Error> {
    let (joined, has_joined) = mpsc::channel::<()>();
    if let Some(Launcher { rank, size, .. }) = launcher {
        let seconds =
            std::env::var(START_TIMEOUT).ok().and_then(|seconds| seconds.parse().ok()).unwrap_or(300);
        // The first rank that is there speaks, and its exit ends the others.
        let limit = Duration::from_secs(seconds) + HEAD_START * rank.min(8) as u32;
        thread::spawn(move || {
            if has_joined.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                note(format!(
                    "MPI has not connected rank {rank} with all {size} ranks after {seconds} s; check that each \
                     was started and that no firewall lies between the hosts, or raise {START_TIMEOUT}"
                ));
                signal_hook::low_level::exit(Exit::Failed as i32);
            }
        });
    }
    let world = World::join(launcher);
    drop(joined);
    world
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
