//! All that a supervisor waits for. Threads send these, and one thread decides.

use std::sync::mpsc::Sender;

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

/// From now on the link's messages, and its end, arrive as events.
pub fn watch(link: &Link, events: &Sender<Event>) {
    let (id, events) = (link.id, events.clone());
    link.watch(move |heard| {
        _ = events.send(heard.map_or(Event::Lost(id), |message| Event::Heard(id, message)))
    });
}
