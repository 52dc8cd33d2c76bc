//! One update as a pipe: `--write-gradient`, then `allreduce`, then `--apply-gradient`.
//!
//! The stages share the checkpoint, and so a folder. None of them starts MPI.

use std::io;
use std::path::{Path, PathBuf};

use muster_cli::exit::{Exit, Failure};
use muster_collective::Launcher;
use muster_formats::jsonl;
use muster_formats::shards::Shards;
use muster_nmt::options::Options;
use muster_nmt::train::{Origin, Tally, Trainer};
use serde::{Deserialize, Serialize};

use crate::session::Session;
use crate::setup::Role;
use muster_job::Job;

pub const STAGES: [&str; 2] = ["write-gradient", "apply-gradient"];

/// `allreduce` sums the numbers and the file, and demands that the rest is the same on all ranks.
#[derive(Serialize, Deserialize)]
struct Line {
    event: String,
    /// The state that the gradient is of. It is text, so that it is compared and not summed.
    step: String,
    gradient: PathBuf,
    #[serde(flatten)]
    tally: Tally,
}

/// Runs the stage that the options ask for, if they ask for one.
pub fn run_stage(options: &Options, job: &Job) -> Result<Option<Exit>, Failure> {
    let (rank, size) = Launcher::detect().map_or((0, 1), |launcher| (launcher.rank, launcher.size));
    let number = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    let sharers = number(["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]).unwrap_or(1).max(1);
    let place = (number(["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"]).unwrap_or(0) % sharers, sharers);
    let role = |writes| Role { ranks: (rank, size), sharers, place, writes, explains: false };
    match (options.path(STAGES[0])?, options.switch(STAGES[1])?) {
        (None, false) => Ok(None),
        (Some(_), true) => Err(options
            .fault(STAGES[1], "it is the other end of the pipe from --write-gradient; give one of them")
            .into()),
        _ if job.collective().size() > 1 => {
            Err(Failure::bad_input("a stage of the pipe is named in a config; give it on the command line"))
        }
        (Some(pattern), _) => write(options, job, role(false), &pattern).map(Some),
        (None, _) => apply(options, job, role(true)).map(Some),
    }
}

fn step_of(trainer: &Trainer) -> String {
    let record = &trainer.record;
    format!(
        "update {} of seed {} on corpus {:x}",
        record.clock.updates + 1,
        record.seed,
        record.corpus.texts[0] ^ record.corpus.texts[1].rotate_left(1)
    )
}

fn write(options: &Options, job: &Job, role: Role, pattern: &Path) -> Result<Exit, Failure> {
    let gradient = match Shards::of(pattern) {
        Some(shards) => shards.path(role.ranks.0),
        None if role.ranks.1 == 1 => pattern.to_owned(),
        None => {
            return Err(options
                .fault(STAGES[0], "all ranks would write one file; put {rank} in its name")
                .into());
        }
    };
    let mut session = Session::open(options, job, role)?;
    if session.origin != Origin::Checkpoint && session.trainer.settings().seed.is_none() {
        return Err(options
            .fault("seed", "the stages of a pipe would each take their own clock's; give a seed other than 0")
            .into());
    }
    if !session.is_finished() {
        session.files.check_output(STAGES[0], &gradient)?;
        let tally = session.trainer.write_gradient(&gradient)?;
        job.emit(&Line { event: "gradient".into(), step: step_of(&session.trainer), gradient, tally })?;
    }
    Ok(Exit::Done)
}

fn apply(options: &Options, job: &Job, role: Role) -> Result<Exit, Failure> {
    let unusable = |fault: &dyn std::fmt::Display| {
        Failure::bad_input(format!("standard input: {fault}; give it the line of --write-gradient"))
    };
    // Only rank 0's allreduce prints, and none does once training is over.
    let Some(line) = jsonl::Reader::new(io::stdin().lock()).next() else { return Ok(Exit::Done) };
    let (_, fields) = line.map_err(|error| unusable(&error))?;
    let line: Line = serde_json::from_value(fields.into()).map_err(|error| unusable(&error))?;
    let mut session = Session::open(options, job, role)?;
    let next = step_of(&session.trainer);
    if line.step != next {
        let cure = "write it again, with the same options and folder at both ends of the pipe";
        return Err(Failure::bad_input(format!(
            "the gradient is for {}, but next is {next}; {cure}",
            line.step
        )));
    }
    session.files.add_inputs([line.gradient.clone()].into_iter())?;
    job.defer_signals();
    session.validate_given_weights()?;
    let update = session.trainer.apply_gradient(&line.gradient, line.tally)?;
    session.after_update(update)?;
    if session.is_finished() { session.finish() } else { session.pause() }
}
