//! The two reasons for a stage to stop early: a signal, and a reader that has gone.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use nix::sys::stat::{SFlag, fstat};
use signal_hook::iterator::Signals;

/// Why a stage should stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It got this signal.
    Signal(Signal),
    /// Nothing reads its output any more.
    ReaderGone,
}

/// The first reason that arose, for any thread to see.
#[derive(Clone, Debug)]
pub struct Halt(Arc<OnceLock<Reason>>);

/// The signals that ask for an orderly stop. SIGHUP is one, unless `nohup` has had it ignored.
pub fn stop_signals() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let hangup = (ignored.unwrap_or(0) & (1 << (Signal::SIGHUP as i32 - 1)) == 0).then_some(Signal::SIGHUP);
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGUSR1].into_iter().chain(hangup);
    signals.map(|signal| signal as i32).collect()
}

/// Whether the other end of a pipe or socket closes within `timeout`. A file never does.
pub(crate) fn is_hung_up(stream: BorrowedFd<'_>, timeout: PollTimeout) -> bool {
    // Errors and hang-ups are reported even when no event is asked for.
    let mut polled = [PollFd::new(stream, PollFlags::empty())];
    while poll(&mut polled, timeout) == Err(Errno::EINTR) {}
    polled[0].revents().is_some_and(|events| events.intersects(PollFlags::POLLERR | PollFlags::POLLHUP))
}

/// Whether nothing reads standard output, or that comes about within `timeout`.
pub fn reader_leaves_within(timeout: Duration) -> bool {
    is_hung_up(io::stdout().as_fd(), timeout.try_into().unwrap_or(PollTimeout::MAX))
}

/// Whether standard input is a pipe that an earlier stage still holds open.
pub fn has_upstream() -> bool {
    let kind = fstat(io::stdin().as_fd()).map(|stat| SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT);
    matches!(kind, Ok(SFlag::S_IFIFO | SFlag::S_IFSOCK))
        && !is_hung_up(io::stdin().as_fd(), PollTimeout::ZERO)
}

impl Halt {
    /// Starts to watch for both reasons, even while the stage is idle. `wake` is called when one arises.
    pub fn watch(wake: impl Fn() + Clone + Send + 'static) -> io::Result<Self> {
        let halt = Self(Arc::default());
        let mut signals = Signals::new(stop_signals())?;
        let raise = {
            let halt = halt.clone();
            move |reason| {
                let _ = halt.0.set(reason);
                wake();
            }
        };
        let on_signal = raise.clone();
        thread::spawn(move || {
            let received = signals.forever().filter_map(|number| Signal::try_from(number).ok());
            received.map(Reason::Signal).for_each(on_signal)
        });
        thread::spawn(move || {
            is_hung_up(io::stdout().as_fd(), PollTimeout::NONE).then(|| raise(Reason::ReaderGone))
        });
        Ok(halt)
    }

    /// The reason to stop, if there is one.
    pub fn reason(&self) -> Option<Reason> {
        self.0.get().copied()
    }

    /// The signal that passes a halt on to a command. SIGUSR1 stays itself, since trainers save on it.
    pub fn signal(&self) -> Option<Signal> {
        let is_warning = self.reason()? == Reason::Signal(Signal::SIGUSR1);
        Some(if is_warning { Signal::SIGUSR1 } else { Signal::SIGTERM })
    }

    /// Sleeps for `pause`, or until there is a reason to stop.
    pub fn sleep(&self, pause: Duration) -> Option<Reason> {
        const NAP: Duration = Duration::from_millis(10);
        let started = Instant::now();
        while self.reason().is_none() && started.elapsed() < pause {
            thread::sleep(NAP.min(pause));
        }
        self.reason()
    }
}
