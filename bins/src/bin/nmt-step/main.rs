//! Trains a Transformer, alone or as one of many ranks.

mod files;
mod logging;
mod meter;
mod pipe;
mod scripts;
mod session;
mod setup;

use std::path::Path;
use std::process::ExitCode;

use muster::translation::{self, Described, Flags, log};
use muster_cli::destination::Destination;
use muster_cli::exit::{Exit, Failure};
use muster_nmt::options::{TRAINER, Tool};

use muster_job::{Job, Start};
use session::Session;

struct Step;

impl Described for Step {
    const TOOL: Tool = TRAINER;
    const TEXTS: [&'static str; 3] = [
        "nmt-step",
        "Trains a Transformer on parallel text, with Marian's flags. The same command resumes",
        "Example:\n  mpirun -n 4 nmt-step --task transformer-base --train-sets train.en train.de \\\n    \
         --vocabs joint.spm joint.spm --global-batch-words 25000 --model run/model.safetensors --after 10e",
    ];
}

fn main() -> ExitCode {
    // Only one process of a rank may start MPI, and in the pipe that is allreduce.
    let names_stage = |argument: &str| {
        pipe::STAGES
            .iter()
            .any(|stage| argument.strip_prefix("--").is_some_and(|flag| flag.starts_with(stage)))
    };
    let is_stage = std::env::args_os().any(|argument| names_stage(&argument.to_string_lossy()));
    muster_job::run(if is_stage { Start::Alone } else { Start::ByHand }, |flags, job| {
        run(flags, job).inspect_err(log::failure)
    })
}

fn run(flags: &Flags<Step>, job: &Job) -> Result<Exit, Failure> {
    let options = flags.options()?;
    if let Some(config) = translation::dumped_config(&options)? {
        if job.is_leader() {
            Destination::open(Path::new("-"))?.put(config.as_bytes())?;
        }
        return Ok(Exit::Done);
    }
    if let Some(exit) = pipe::run_stage(&options, job)? {
        return Ok(exit);
    }
    job.agree(&options.shared())?;
    let mut session = Session::open(&options, job, setup::Role::whole(job))?;
    job.defer_signals();
    session.announce()?;
    session.validate_given_weights()?;
    while !session.is_finished() {
        if session.must_stop() {
            return session.stop();
        }
        let update = session.trainer.update(job.collective())?;
        session.after_update(update)?;
    }
    session.finish()
}
