//! A pipeline stage's one place to wait: for input, for its own workers, and for a reason to stop.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use muster_cli::exit::{Failure, abridged};
use muster_formats::jsonl;
use muster_process::halt::Halt;
use muster_study::TrialLine;

/// A trial line, and where it was in the input.
#[derive(Debug)]
pub struct Input {
    /// Counts from 1.
    pub position: u64,
    /// The line.
    pub line: TrialLine,
}

/// Bad input at a line of standard input.
pub fn bad_line(position: u64, fault: impl std::fmt::Display) -> Failure {
    Failure::bad_input(abridged(format!("standard input, line {position}: {fault}")))
}

/// What a stage wakes up for.
#[derive(Debug)]
pub enum Event<Own> {
    /// The line that was asked for.
    Line(Input),
    /// There is no more input: it has ended, or with an error it is bad.
    End(Result<(), Failure>),
    /// Something may have changed: see [`Stage::halt`].
    Wake,
    /// From one of the stage's own threads.
    Own(Own),
}

/// The events of one stage.
#[derive(Debug)]
pub struct Stage<Own = ()> {
    /// Whether the stage should stop.
    pub halt: Halt,
    sender: Sender<Event<Own>>,
    events: Receiver<Event<Own>>,
    requests: Option<Sender<()>>,
    is_line_requested: bool,
}

impl<Own: Send + 'static> Stage<Own> {
    /// Starts to watch for signals and for a closed output.
    pub fn start() -> Result<Self, Failure> {
        let (sender, events) = mpsc::channel();
        let waker = sender.clone();
        let halt = Halt::watch(move || drop(waker.send(Event::Wake)));
        let halt = halt.map_err(|error| Failure::failed(format!("cannot watch for signals: {error}")))?;
        Ok(Self { halt, sender, events, requests: None, is_line_requested: false })
    }

    /// Reads trial lines from `input`, one for each [`Stage::request_line`], so that none is taken and left undone.
    pub fn reading(mut self, input: impl Read + Send + 'static) -> Self {
        let (requests, requested) = mpsc::channel();
        let events = self.sender.clone();
        thread::spawn(move || {
            let mut lines = jsonl::Reader::new(io::BufReader::new(input));
            for () in requested {
                let _ = events.send(match lines.next() {
                    None => Event::End(Ok(())),
                    Some(Err(error)) => {
                        Event::End(Err(Failure::bad_input(format!("standard input, {error}"))))
                    }
                    Some(Ok((position, fields))) => match TrialLine::new(fields) {
                        Ok(line) => Event::Line(Input { position, line }),
                        Err(fault) => Event::End(Err(bad_line(position, fault))),
                    },
                });
            }
        });
        self.requests = Some(requests);
        self
    }

    /// Asks for the next line, unless that is under way or the input has ended.
    pub fn request_line(&mut self) {
        if let Some(requests) = self.requests.as_ref().filter(|_| !self.is_line_requested) {
            self.is_line_requested = requests.send(()).is_ok();
        }
    }

    /// Asks for the next line and waits for it, but no longer than until `timeout`, a wake-up or the end of the input.
    pub fn next_line(&mut self, timeout: Duration) -> Result<Option<Input>, Failure> {
        self.request_line();
        match self.wait(timeout) {
            Some(Event::Line(input)) => Ok(Some(input)),
            Some(Event::End(ended)) => ended.map(|()| None),
            _ => Ok(None),
        }
    }

    /// Whether the input has ended.
    pub fn is_drained(&self) -> bool {
        self.requests.is_none()
    }

    /// For the stage's own threads.
    pub fn sender(&self) -> Sender<Event<Own>> {
        self.sender.clone()
    }

    /// Ends a wait when it is called, and says whether the stage is still there.
    pub fn waker(&self) -> impl Fn() -> bool + Send + use<Own> {
        let sender = self.sender();
        move || sender.send(Event::Wake).is_ok()
    }

    /// The next event, unless `timeout` passes first.
    pub fn wait(&mut self, timeout: Duration) -> Option<Event<Own>> {
        let event = self.events.recv_timeout(timeout).ok()?;
        match event {
            Event::Line(_) => self.is_line_requested = false,
            Event::End(_) => self.requests = None,
            Event::Wake | Event::Own(_) => {}
        }
        Some(event)
    }
}
