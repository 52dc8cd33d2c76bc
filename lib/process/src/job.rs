//! Runs one command to its end under a [`keeper`](crate::keeper), without a shell.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::{environment, keeper};

/// How often [`Overseer::wants_stop`] is asked while the command is silent.
const TICK_MILLISECONDS: u16 = 25;

/// A command and the conditions that it runs under. Its standard input is empty.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Variables to set beside the inherited ones.
    pub variables: Vec<(String, String)>,
    /// The time from asking it to stop until SIGKILL.
    pub grace: Duration,
    /// The CPUs that it may use; empty for any.
    pub cpus: Vec<usize>,
}

/// How a command's first process ended.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Exit {
    /// With this status.
    Code(i32),
    /// Of the signal of this name.
    Signal(String),
    /// It could not be started, for this reason.
    NotStarted(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exit {code}"),
            Self::Signal(name) => write!(out, "killed by {name}"),
            Self::NotStarted(reason) => write!(out, "not started: {reason}"),
        }
    }
}

/// What happened. By the time it is given, none of the command's processes is left.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    /// How it ended.
    pub exit: Exit,
    /// From just before its start to its end.
    pub elapsed: Duration,
    /// Whether it was asked to stop before it ended.
    pub was_stopped: bool,
    /// Whether its keeper got a signal from outside.
    pub was_signalled: bool,
}

impl Report {
    pub(crate) fn of(exit: Exit) -> Self {
        Self { exit, elapsed: Duration::ZERO, was_stopped: false, was_signalled: false }
    }
}

/// Takes a running command's output, and may stop it.
pub trait Overseer {
    /// More of standard output.
    fn stdout(&mut self, bytes: &[u8]);
    /// More of standard error.
    fn stderr(&mut self, bytes: &[u8]);
    /// The signal to stop it with, if it should stop. Not asked again after that.
    fn wants_stop(&mut self) -> Option<Signal>;
}

// What waits in both pipes is in no known order. A result belongs on standard output, so that is read as the later.
const STDERR: usize = 0;
const STDOUT: usize = 1;
const KEEPER: usize = 2;

/// The indices of the open streams that can be read without blocking.
fn readable(streams: &[Option<File>; 3], milliseconds: u16) -> io::Result<Vec<usize>> {
    let open =
        streams.iter().enumerate().filter_map(|(index, stream)| Some((index, stream.as_ref()?.as_fd())));
    let (indices, mut polled): (Vec<usize>, Vec<PollFd<'_>>) =
        open.map(|(index, fd)| (index, PollFd::new(fd, PollFlags::POLLIN))).unzip();
    while let Err(error) = poll(&mut polled, milliseconds) {
        if error != Errno::EINTR {
            return Err(error.into());
        }
    }
    Ok(indices
        .into_iter()
        .zip(&polled)
        .filter(|(_, fd)| fd.any() == Some(true))
        .map(|(index, _)| index)
        .collect())
}

impl Job {
    fn keeper_command(&self, line: UnixStream, mpi_session: &Path) -> io::Result<Command> {
        let orders = serde_json::to_string(&keeper::Orders { grace: self.grace, cpus: self.cpus.clone() })?;
        // By this path the keeper is this very program, even if it was upgraded on disk meanwhile.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(keeper::NAME).arg(orders).args(&self.command).process_group(0);
        command.stdin(OwnedFd::from(line)).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| {
                environment::belongs_to_a_launcher(name) || name.starts_with("MUSTER_PARAM_")
            }) {
                command.env_remove(name);
            }
        }
        command.env(environment::MPI_SESSION_VARIABLE, mpi_session);
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        Ok(command)
    }

    /// Runs it. The calling program must call [`keeper::serve_if_asked`] at its start.
    pub fn run(&self, overseer: &mut impl Overseer) -> io::Result<Report> {
        let (mut line, keepers_end) = UnixStream::pair()?;
        let mpi_session = environment::own_mpi_session();
        let spawned = self.keeper_command(keepers_end, &mpi_session)?.spawn();
        let mut keeper = match spawned {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong
                ) =>
            {
                return Ok(Report::of(Exit::NotStarted(error.to_string())));
            }
            spawned => spawned?,
        };
        let ends = [
            keeper.stderr.take().map(OwnedFd::from),
            keeper.stdout.take().map(OwnedFd::from),
            Some(line.try_clone()?.into()),
        ];
        let mut streams = ends.map(|end| end.map(File::from));
        let (mut buffer, mut report, mut is_stopping) = (vec![0; 1 << 16], Vec::new(), false);
        loop {
            // Once the keeper has gone, what is in the pipes is all that will come.
            let has_keeper = streams[KEEPER].is_some();
            let ready = readable(&streams, if has_keeper { TICK_MILLISECONDS } else { 0 })?;
            if !has_keeper && ready.is_empty() {
                break;
            }
            for index in ready {
                match (streams[index].as_mut().map(|stream| stream.read(&mut buffer)), index) {
                    (Some(Ok(length @ 1..)), STDOUT) => overseer.stdout(&buffer[..length]),
                    (Some(Ok(length @ 1..)), STDERR) => overseer.stderr(&buffer[..length]),
                    (Some(Ok(length @ 1..)), _) => report.extend_from_slice(&buffer[..length]),
                    _ => streams[index] = None,
                }
            }
            if !is_stopping && let Some(signal) = overseer.wants_stop() {
                is_stopping = true;
                // A keeper that has just finished needs no order.
                let _ = line.write_all(&[signal as u8]);
            }
            if !has_keeper && report.is_empty() {
                break;
            }
        }
        keeper.wait()?;
        // It is there only if an mpirun was killed.
        let _ = std::fs::remove_dir_all(mpi_session);
        // Only SIGKILL keeps a keeper from reporting, and the command then dies with it.
        Ok(serde_json::from_slice(&report)
            .unwrap_or_else(|_| Report::of(Exit::Signal(Signal::SIGKILL.to_string()))))
    }
}
