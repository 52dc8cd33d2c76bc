//! What one node was asked to do.

use std::ffi::OsString;
use std::time::Duration;

use super::secret::Secret;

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
