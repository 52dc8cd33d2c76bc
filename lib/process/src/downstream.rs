//! The later stages of this process's pipeline, as `/proc` shows them.
//!
//! A program such as `tee` learns that its reader has died only when it next writes, and `sed` keeps its output until
//! it has a block of it. A stage that sends nothing more until its line has been through them would wait for ever.
//! Whatever cannot be seen, such as another user's process, is taken to be at work.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::libc;
use nix::poll::PollTimeout;

use crate::descendants;
use crate::halt::is_hung_up;

/// Our own stages. They have several threads, and while they hold a line one of those wakes at least every second.
const OWN_STAGES: [&str; 3] = ["trial-run", "latency-bench", "trial-push"];

/// Why a line that was printed will never reach the end of the pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blockage {
    /// A later stage has gone.
    Broken,
    /// Every stage up to `trial-push` waits for input. These are the ones that are not ours.
    Swallowed(Vec<String>),
}

fn stream(pid: i32, descriptor: u8) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()
}

/// The name of the pipe that a process writes to, if it writes to one.
fn output_pipe(pid: i32) -> Option<PathBuf> {
    let output = fs::metadata(format!("/proc/{pid}/fd/1")).ok()?;
    stream(pid, 1).filter(|_| output.file_type().is_fifo())
}

fn has_lost_its_reader(pid: i32) -> bool {
    match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(format!("/proc/{pid}/fd/1")) {
        Ok(pipe) => is_hung_up(pipe.as_fd(), PollTimeout::ZERO),
        // That is how a named pipe says so.
        Err(error) => error.raw_os_error() == Some(libc::ENXIO),
    }
}

fn name_of(pid: i32) -> String {
    fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim_end().to_owned()
}

/// The pipes that a process has beside its standard streams.
fn further_pipes(pid: i32) -> HashSet<PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let is_further_pipe = |entry: &fs::DirEntry| {
        !["0", "1", "2"].iter().any(|standard| entry.file_name() == *standard)
            && fs::metadata(entry.path()).is_ok_and(|found| found.file_type().is_fifo())
    };
    descriptors.filter(is_further_pipe).filter_map(|entry| fs::read_link(entry.path()).ok()).collect()
}

/// Whether a process may be awaiting a worker's answer from a pipe that the whole pipeline did not inherit.
fn has_further_pipes(pid: i32) -> bool {
    !further_pipes(pid).is_subset(&further_pipes(std::process::id() as i32))
}

/// How often a process has gone to sleep, if all that it does now is to wait for a pipe.
fn sleeps_of_reader(pid: i32) -> Option<u64> {
    let threads: Vec<PathBuf> =
        fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().map(|entry| entry.path()).collect();
    let reads = |thread: &PathBuf| {
        fs::read_to_string(thread.join("wchan")).is_ok_and(|place| place.contains("pipe_read"))
    };
    let sleeps = |thread: &PathBuf| {
        let status =
            fs::read_to_string(thread.join("status")).ok().filter(|status| status.contains("State:\tS"))?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<u64>().ok())
    };
    let is_simple =
        (threads.len() == 1 && !has_further_pipes(pid)) || OWN_STAGES.contains(&name_of(pid).as_str());
    (is_simple && threads.iter().any(reads)).then(|| threads.iter().map(sleeps).sum()).flatten()
}

/// Looks down the pipeline now and then.
#[derive(Debug, Default)]
pub struct Downstream {
    /// Each stage and its sleeps, if all were waiting for input at the last look.
    idle: Option<Vec<(i32, u64)>>,
}

impl Downstream {
    /// What keeps this process's lines from arriving, if anything does. Call it at intervals of two seconds or more.
    pub fn look(&mut self) -> Option<Blockage> {
        let before = self.idle.take();
        let own = std::process::id() as i32;
        let mut pipe = output_pipe(own);
        let mut readers = HashMap::<PathBuf, Vec<i32>>::new();
        for (input, pid) in descendants::all().filter_map(|pid| Some((stream(pid, 0)?, pid))) {
            readers.entry(input).or_default().push(pid);
        }
        let (mut stages, mut pipes) = (Vec::new(), HashSet::new());
        while let Some((name, group)) = pipe.and_then(|name| readers.remove_entry(&name)) {
            // A shell's loop and the commands in it share one input, and are followed only if they share the output.
            pipe = output_pipe(group[0])
                .filter(|first| group.iter().all(|&pid| stream(pid, 1).as_ref() == Some(first)));
            if pipe.is_some() && has_lost_its_reader(group[0]) {
                return Some(Blockage::Broken);
            }
            pipes.insert(name);
            stages.extend(group);
        }

        // Without trial-push in sight, results may be on their way by another road.
        let names: Vec<String> = stages.iter().map(|&pid| name_of(pid)).collect();
        stages.truncate(names.iter().position(|name| name == "trial-push")? + 1);
        let foreign =
            names.into_iter().take(stages.len()).filter(|name| !OWN_STAGES.contains(&name.as_str()));
        let foreign = Some(foreign.collect::<Vec<_>>()).filter(|foreign| !foreign.is_empty())?;
        let sleeps =
            stages.iter().map(|&pid| Some((pid, sleeps_of_reader(pid)?))).collect::<Option<Vec<_>>>()?;
        let works_for_a_stage = |pid: i32| {
            descendants::parent_of(pid).is_some_and(|parent| stages.contains(&parent))
                || stream(pid, 1).is_some_and(|output| pipes.contains(&output))
        };
        let has_workers =
            descendants::all().filter(|pid| *pid != own && !stages.contains(pid)).any(works_for_a_stage);
        self.idle = (!has_workers).then_some(sleeps);
        (self.idle.is_some() && self.idle == before).then_some(Blockage::Swallowed(foreign))
    }
}
