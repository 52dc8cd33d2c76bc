//! Runs one command to its end under a [`keeper`], without a shell.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use crate::capture::{Lines, Stream, Tail};
use crate::{Error, Exit, Report, environment, keeper};

/// How often a job asks whether to stop while the command is silent.
const TICK_MILLISECONDS: u16 = 25;
/// How much of standard error goes into the report.
const STDERR_KEPT: usize = 2000;

/// A command and the conditions that it runs under. Its standard input is empty.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Variables to set beside the inherited ones.
    pub variables: Vec<(String, String)>,
    /// The time from asking it to stop until SIGKILL.
    pub grace: Duration,
    /// How long it may run.
    pub timeout: Option<Duration>,
    /// The CPUs that it may use; empty for any.
    pub cpus: Vec<usize>,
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
    let ready = indices.into_iter().zip(&polled).filter(|(_, fd)| fd.any() == Some(true));
    Ok(ready.map(|(index, _)| index).collect())
}

impl Job {
    fn keeper_command(&self, line: UnixStream, mpi_session: &Path) -> io::Result<Command> {
        let orders = serde_json::to_string(&keeper::Orders { grace: self.grace, cpus: self.cpus.clone() })?;
        // By this path the keeper is this very program, even if it was upgraded on disk meanwhile.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(keeper::NAME).arg(orders).args(&self.command).process_group(0);
        command.stdin(OwnedFd::from(line)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let is_stale =
            |name: &str| environment::belongs_to_a_launcher(name) || name.starts_with("MUSTER_PARAM_");
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_stale)) {
            command.env_remove(name);
        }
        command.env(environment::MPI_SESSION_VARIABLE, mpi_session);
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        Ok(command)
    }

    /// Runs it with its standard error passed on, and gives the last line of its output that is not blank.
    pub fn last_line(&self) -> Result<(Report, String), Error> {
        let (mut lines, mut last) = (Lines::default(), String::new());
        let mut read = |stream, bytes: &[u8]| match stream {
            Stream::Stdout => lines.feed(bytes, |line| line.clone_into(&mut last)),
            Stream::Stderr => drop(io::stderr().write_all(bytes)),
        };
        let report = self.run(&mut read, || None)?;
        read(Stream::Stdout, b"\n");
        Ok((report, last))
    }

    /// Runs it until it ends, or `wants_stop` gives the signal to stop it with.
    /// The calling program must call [`keeper::serve_if_asked`] at its start.
    pub fn run(
        &self,
        mut on_output: impl FnMut(Stream, &[u8]),
        wants_stop: impl Fn() -> Option<Signal>,
    ) -> Result<Report, Error> {
        let (mut line, keepers_end) = UnixStream::pair()?;
        let mpi_session = environment::own_mpi_session();
        let mut keeper = match self.keeper_command(keepers_end, &mpi_session)?.spawn() {
            Err(error)
                if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong) =>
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
        let (mut buffer, mut report) = (vec![0; 1 << 16], Vec::new());
        let mut stderr = Tail::new(STDERR_KEPT);
        let started = Instant::now();
        let (mut is_stopping, mut timed_out) = (false, None);
        loop {
            // Once the keeper has gone, what is in the pipes is all that will come.
            let has_keeper = streams[KEEPER].is_some();
            let ready = readable(&streams, if has_keeper { TICK_MILLISECONDS } else { 0 })?;
            if !has_keeper && ready.is_empty() {
                break;
            }
            for index in ready {
                match (streams[index].as_mut().map(|stream| stream.read(&mut buffer)), index) {
                    (Some(Ok(length @ 1..)), STDOUT) => on_output(Stream::Stdout, &buffer[..length]),
                    (Some(Ok(length @ 1..)), STDERR) => {
                        stderr.feed(&buffer[..length]);
                        on_output(Stream::Stderr, &buffer[..length]);
                    }
                    (Some(Ok(length @ 1..)), _) => report.extend_from_slice(&buffer[..length]),
                    _ => streams[index] = None,
                }
            }
            let timeout = || {
                timed_out = self.timeout.filter(|&limit| started.elapsed() >= limit);
                timed_out.map(|_| Signal::SIGTERM)
            };
            if !is_stopping && let Some(signal) = wants_stop().or_else(timeout) {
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
        let killed = Report::of(Exit::Signal(Signal::SIGKILL.to_string()));
        let report: Report = serde_json::from_slice(&report).unwrap_or(killed);
        let exit = timed_out.filter(|_| report.was_stopped).map_or(report.exit, Exit::TimedOut);
        Ok(Report { exit, stderr: stderr.text(), ..report })
    }
}
