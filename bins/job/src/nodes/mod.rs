//! Starts a job from one command on each node, without ssh.
//!
//! MPI cannot join processes that were started apart. So the nodes meet at node 0, which runs MPI's launcher over
//! made-up hosts with this program as its remote shell. That agent hands each daemon's arguments to its node, and
//! the daemon's ranks ask their own node what to run.
//!
//! The process that the user started stays as the node's supervisor. It watches the links and the ranks, so that
//! whatever ends the job, every node ends with the same [`Verdict`].

mod dialect;
mod event;
mod folder;
mod inside;
mod link;
mod meeting;
mod plan;
mod secret;
mod supervisor;
mod verdict;

use std::sync::mpsc::{self, Sender};

use muster_collective::Flavour;
use signal_hook::iterator::Signals;

use event::{Event, Events};
pub use inside::{Tether, play_helper};
pub use plan::Plan;
pub use secret::Secret;
pub use verdict::Verdict;

/// Plays this node's part until the job is over.
pub fn supervise(plan: &Plan, flavour: &Flavour) -> Verdict {
    let (sender, receiver) = mpsc::channel();
    forward_signals(&plan.stop_signals, sender.clone());
    let events = &Events { sender, receiver };
    let supervised = dialect::Dialect::find(flavour).and_then(|dialect| {
        Ok(supervisor::run(plan, &dialect, meeting::meet(plan, flavour, events)?, events))
    });
    supervised.unwrap_or_else(|verdict| verdict)
}

fn forward_signals(signals: &[i32], sender: Sender<Event>) {
    let mut signals = Signals::new(signals).expect("these signals can be caught");
    std::thread::spawn(move || signals.forever().any(|signal| sender.send(Event::Signal(signal)).is_err()));
}
