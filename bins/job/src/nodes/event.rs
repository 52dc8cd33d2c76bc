//! All that a supervisor waits for. Threads send these, and one thread decides.

use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use super::link::{self, Link, Message};
use super::verdict::Report;

pub enum Event {
    /// A node has proved the secret, and said who it is.
    Arrived(Link, link::Hello),
    /// A connection from there has failed to.
    Refused(String),
    Heard(link::Id, Message),
    Lost(link::Id),
    /// MPI's launcher wants this command run on a made-up host.
    Agent(Vec<String>),
    /// With the rank's process id.
    RankStarted(i32),
    RankReported(i32, Report),
    RankEnded(i32),
    Signal(i32),
}

/// A node's events, in the order in which they come.
pub struct Events {
    pub sender: Sender<Event>,
    pub receiver: Receiver<Event>,
}

impl Events {
    /// The next, unless `deadline` comes first.
    pub fn next(&self, deadline: Instant) -> Option<Event> {
        self.receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
    }

    /// From now on the link's messages, and its end, arrive here.
    pub fn watch(&self, link: &Link) {
        let (id, sender) = (link.id, self.sender.clone());
        link.watch(move |heard| {
            _ = sender.send(heard.map_or(Event::Lost(id), |message| Event::Heard(id, message)))
        });
    }
}
