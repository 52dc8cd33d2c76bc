//! Follows one run of a command: logs its output, picks out its numbers, and decides when to stop it.

use std::time::{Duration, Instant};

use muster::search::command::STDERR_KEPT;
use muster_formats::jsonl::Object;
use muster_process::Signal;
use muster_process::capture::{CappedLog, Lines, Tail};
use muster_process::job::Overseer;
use muster_process::score;
use muster_study::{Pruner, Tenancy};

use crate::flags::Flags;

/// What a run printed, as far as it matters.
#[derive(Debug, Default)]
pub struct Printed {
    pub last_line: String,
    /// What `--regex` found.
    pub matched: Object,
    /// The last progress line's metric, by name.
    pub progress: Object,
}

pub struct Listener<'a> {
    flags: &'a Flags,
    pruning: Option<(&'a Pruner, &'a Tenancy)>,
    interruption: &'a dyn Fn() -> Option<Signal>,
    logs: [CappedLog; 2],
    lines: [Lines; 2],
    started: Instant,
    pub stderr: Tail,
    pub printed: Printed,
    /// The limit that it ran into.
    pub timed_out: Option<Duration>,
}

const STDOUT: usize = 0;
const STDERR: usize = 1;

impl<'a> Listener<'a> {
    pub fn new(
        flags: &'a Flags,
        logs: [CappedLog; 2],
        pruning: Option<(&'a Pruner, &'a Tenancy)>,
        interruption: &'a dyn Fn() -> Option<Signal>,
    ) -> Self {
        let (lines, printed, stderr) = (Default::default(), Printed::default(), Tail::new(STDERR_KEPT));
        Self {
            flags,
            pruning,
            interruption,
            logs,
            lines,
            started: Instant::now(),
            stderr,
            printed,
            timed_out: None,
        }
    }

    fn read_line(&mut self, stream: usize, line: &str) {
        if let Some(pattern) = &self.flags.regex {
            pattern.read(line, &self.flags.metric, &mut self.printed.matched);
        }
        if stream == STDERR {
            return;
        }
        line.clone_into(&mut self.printed.last_line);
        if let Some((pruner, tenancy)) = self.pruning
            && let Some((step, numbers)) = score::progress_in(line, &pruner.metric, pruner.step.as_deref())
        {
            self.printed.progress.insert(pruner.metric.clone(), numbers[&pruner.metric].as_f64().into());
            tenancy.report(step, numbers);
        }
    }

    fn feed(&mut self, stream: usize, bytes: &[u8]) {
        self.logs[stream].feed(bytes);
        let mut lines = std::mem::take(&mut self.lines[stream]);
        lines.feed(bytes, |line| self.read_line(stream, line));
        self.lines[stream] = lines;
    }

    /// Reads last lines that lack a line break.
    pub fn finish(&mut self) {
        for stream in [STDERR, STDOUT] {
            std::mem::take(&mut self.lines[stream]).finish(|line| self.read_line(stream, line));
        }
    }
}

impl Overseer for Listener<'_> {
    fn stdout(&mut self, bytes: &[u8]) {
        self.feed(STDOUT, bytes);
    }

    fn stderr(&mut self, bytes: &[u8]) {
        self.stderr.feed(bytes);
        self.feed(STDERR, bytes);
    }

    fn wants_stop(&mut self) -> Option<Signal> {
        (self.interruption)().or_else(|| {
            self.timed_out = self.flags.timeout.filter(|&limit| self.started.elapsed() >= limit);
            self.timed_out.map(|_| Signal::SIGTERM)
        })
    }
}
