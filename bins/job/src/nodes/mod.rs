//! Starts a job from one command on each node, without ssh.
//!
//! MPI cannot join processes that were started apart. So the nodes meet at node 0, which runs MPI's launcher over
//! made-up hosts with this program as its remote shell. That agent hands each daemon's arguments to its node, and
//! the daemon's ranks ask their own node what to run.
//!
//! The process that the user started stays as the node's supervisor. It watches the links and the ranks, so that
//! whatever ends the job, every node ends with the same [`Verdict`].

mod dialect;
mod folder;
mod inside;
mod link;
mod meeting;
mod secret;
mod supervisor;

use std::ffi::OsString;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use signal_hook::iterator::Signals;

pub use inside::{Tether, play_helper};
pub use secret::Secret;

use crate::Flavour;
use link::{Link, Message};

/// The exit codes that a supervisor gives by itself.
const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const INTERRUPTED: u8 = 75;

/// What one node was asked to do.
#[derive(Clone, Debug)]
pub struct Plan {
    /// How many nodes the job has.
    pub nodes: usize,
    /// Which of them this is.
    pub node: usize,
    /// Its ranks.
    pub processes: usize,
    /// The name or address of node 0.
    pub address: String,
    /// The port on which that listens.
    pub port: u16,
    /// What nodes prove to each other. Only on loopback can they do without.
    pub secret: Option<Secret>,
    /// The tool and its version, which all nodes must share.
    pub program: String,
    /// The command line of its ranks, from the tool's name on.
    pub arguments: Vec<OsString>,
    /// The signals that end the job. On SIGUSR1 and SIGTERM the ranks save first.
    pub stop_signals: Vec<i32>,
    /// How long it waits for the other nodes.
    pub start_timeout: Duration,
    /// How long a link may be silent.
    pub link_timeout: Duration,
}

/// How a job ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The exit code.
    pub code: u8,
    /// What to tell the user; empty when there is nothing to say.
    pub message: String,
}

impl Verdict {
    fn failed(message: String) -> Self {
        Self { code: FAILED, message }
    }

    fn bad_input(message: String) -> Self {
        Self { code: BAD_INPUT, message }
    }

    fn interrupted(node: usize) -> Self {
        Self { code: INTERRUPTED, message: format!("node {node} was stopped; the same commands resume") }
    }
}

/// All that a supervisor waits for. Threads send these, and one thread decides.
enum Event {
    /// A node has proved the secret, and said who it is.
    Arrived(Link, link::Hello),
    /// A connection from there has failed to.
    Stranger(String),
    Heard(link::Id, Message),
    Lost(link::Id),
    /// MPI's launcher wants this command run on a made-up host.
    Agent(Vec<String>),
    /// With the rank's process id.
    RankStarted(i32),
    RankReported(i32, inside::Report),
    RankEnded(i32),
    Signal(i32),
}

/// Plays this node's part until the job is over.
pub fn supervise(plan: &Plan, flavour: &Flavour) -> Verdict {
    let (sender, events) = mpsc::channel();
    forward_signals(&plan.stop_signals, sender.clone());
    let supervised = dialect::Dialect::find(flavour).and_then(|dialect| {
        let company = meeting::meet(plan, flavour, (&sender, &events))?;
        Ok(supervisor::run(plan, &dialect, company, (&sender, &events)))
    });
    supervised.unwrap_or_else(|verdict| verdict)
}

fn forward_signals(signals: &[i32], sender: Sender<Event>) {
    let mut signals = Signals::new(signals).expect("these signals can be caught");
    std::thread::spawn(move || signals.forever().any(|signal| sender.send(Event::Signal(signal)).is_err()));
}
