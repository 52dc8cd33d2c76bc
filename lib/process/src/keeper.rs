//! The process that stands between a stage and each command that it runs.
//!
//! A process group cannot hold a command's processes: `mpirun`'s ranks and daemons leave it. So the stage starts
//! itself again as a keeper, which adopts every orphan below it and can therefore find and end them all. The keeper
//! has a group of its own, so it outlives a SIGKILL to the pipeline, and cleans up when its line to the stage closes.
//!
//! That line is its standard input. The stage sends a signal's number to stop the command; the keeper sends a report.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, getpid};
use serde::{Deserialize, Serialize};
use signal_hook::iterator::Signals;

use crate::descendants;
use crate::report::{Exit, Report};

/// The `argv[0]` that makes a tool act as a keeper.
pub(crate) const NAME: &str = "muster-keeper";

/// What a command leaves behind gets this long to end by itself, as `tee` does.
const SETTLING: Duration = Duration::from_millis(200);
/// The grace when the stage has died, and nobody is waiting for the command's last words.
const ORPHAN_GRACE: Duration = Duration::from_millis(500);
/// SIGKILL is repeated at this pace for processes that were being started meanwhile.
const KILL_PACE: Duration = Duration::from_millis(20);
/// A process that is stuck in the kernel is given up on after this long.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

/// The keeper's first argument; the command follows.
#[derive(Deserialize, Serialize)]
pub(crate) struct Orders {
    pub grace: Duration,
    pub cpus: Vec<usize>,
}

enum Event {
    CommandEnded(Exit, Instant),
    AllEnded,
    Stop(Signal),
    /// A signal that came from outside, as Slurm sends one to every process of a job.
    Signalled(Signal),
    StageDied,
}

/// Acts as a keeper if this process was started as one, and says whether it was. Call it first in `main`.
pub fn serve_if_asked() -> bool {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != NAME) {
        return false;
    }
    if let Ok(line) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) {
        let report =
            keep(&line, arguments).unwrap_or_else(|error| Report::of(Exit::NotStarted(error.to_string())));
        // A stage that has died reads no report.
        let _ = muster_formats::jsonl::write_line(&line, &report);
    }
    true
}

fn keep(line: &UnixStream, mut arguments: impl Iterator<Item = OsString>) -> io::Result<Report> {
    let orders: Orders = serde_json::from_slice(arguments.next().unwrap_or_default().as_encoded_bytes())?;
    prctl::set_child_subreaper(true)?;
    let (events, inbox) = mpsc::channel();
    listen(line.try_clone()?, &events)?;
    pin(&orders.cpus)?;

    let mut command = Command::new(arguments.next().unwrap_or_default());
    command.args(arguments).stdin(Stdio::null()).process_group(0);
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
    let started = Instant::now();
    let child = Pid::from_raw(command.spawn()?.id() as i32);
    thread::spawn(move || reap(child, &events));
    Ok(oversee(&inbox, started, orders.grace))
}

fn pin(cpus: &[usize]) -> io::Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    let filled = cpus.iter().try_for_each(|&cpu| set.set(cpu));
    let pinned = filled.and_then(|()| sched_setaffinity(Pid::from_raw(0), &set));
    pinned.map_err(|error| io::Error::other(format!("cannot pin it to CPUs {cpus:?}: {error}")))
}

fn listen(mut line: UnixStream, events: &Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new(crate::halt::stop_signals())?;
    let from_outside = events.clone();
    thread::spawn(move || {
        for signal in signals.forever().filter_map(|number| Signal::try_from(number).ok()) {
            let _ = from_outside.send(Event::Signalled(signal));
        }
    });
    let from_stage = events.clone();
    thread::spawn(move || {
        let mut number = [0];
        while line.read_exact(&mut number).is_ok() {
            let _ = from_stage
                .send(Event::Stop(Signal::try_from(i32::from(number[0])).unwrap_or(Signal::SIGTERM)));
        }
        let _ = from_stage.send(Event::StageDied);
    });
    Ok(())
}

fn reap(command: Pid, events: &Sender<Event>) {
    loop {
        let event = match wait() {
            Ok(WaitStatus::Exited(pid, code)) if pid == command => {
                Event::CommandEnded(Exit::Code(code), Instant::now())
            }
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => {
                Event::CommandEnded(Exit::Signal(signal.to_string()), Instant::now())
            }
            Err(Errno::ECHILD) => break,
            _ => continue,
        };
        let _ = events.send(event);
    }
    let _ = events.send(Event::AllEnded);
}

fn signal_all(signal: Signal) {
    for pid in descendants::of(getpid()) {
        // One that has ended since the listing needs no signal, and a stopped one must wake to take it.
        let _ = kill(pid, signal).and_then(|()| kill(pid, Signal::SIGCONT));
    }
}

/// Waits until no process is left, asking first and killing after `grace`.
fn oversee(inbox: &Receiver<Event>, started: Instant, grace: Duration) -> Report {
    // `nix` cannot name a real-time signal, so a command that dies of one leaves this in place.
    let mut report = Report::of(Exit::Signal("a signal".to_owned()));
    let (mut ask_at, mut kill_at) = (None::<Instant>, None::<Instant>);
    loop {
        let now = Instant::now();
        let due = kill_at.map(|at| at.max(now + KILL_PACE)).or(ask_at);
        let event = inbox.recv_timeout(due.map_or(Duration::MAX, |at| at.saturating_duration_since(now)));
        let (signal, grace) = match event {
            Ok(Event::AllEnded) | Err(RecvTimeoutError::Disconnected) => return report,
            Ok(Event::CommandEnded(exit, at)) => {
                (report.exit, report.elapsed) = (exit, at - started);
                ask_at = Some(at + SETTLING);
                continue;
            }
            Ok(Event::Stop(signal)) => (signal, grace),
            Ok(Event::Signalled(signal)) => {
                report.was_signalled = true;
                (signal, grace)
            }
            Ok(Event::StageDied) => {
                kill_at = kill_at.map(|at| at.min(Instant::now() + ORPHAN_GRACE));
                (Signal::SIGTERM, grace.min(ORPHAN_GRACE))
            }
            Err(RecvTimeoutError::Timeout) => match kill_at {
                None => (Signal::SIGTERM, grace),
                Some(at) if at.elapsed() > KILL_PATIENCE => return report,
                Some(_) => {
                    signal_all(Signal::SIGKILL);
                    continue;
                }
            },
        };
        if kill_at.is_none() {
            report.was_stopped = ask_at.is_none();
            signal_all(signal);
            kill_at = Some(Instant::now() + grace);
        }
    }
}
