//! Trains a Transformer, alone or as one of many ranks.
//!
//! One update can also be a pipe: `--write-gradient`, then `allreduce`, then `--apply-gradient`. Its stages share the
//! checkpoint, and so a folder. The ranks of `nmt-translate` run in this program too, under that name.

mod lines;

use std::io;
use std::process::ExitCode;
use std::time::Instant;

use muster::translation::translate::{self, Translate};
use muster::translation::{self, Described, Flags, log};
use muster_cli::exit::{Exit, Failure};
use muster_cli::threads;
use muster_collective::Launcher;
use muster_formats::jsonl;
use muster_job::{Job, Place, Start};
use muster_nmt::options::{Stage, TRAINER, Tool};
use muster_nmt::{Ending, Rank, Share, WrittenGradient};

use lines::{Lines, line};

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
    if std::env::args_os().next().is_some_and(|name| name == Translate::TEXTS[0]) {
        return muster_job::run(Start::Launched, |flags: &Flags<Translate>, job| {
            let Place { rank, ranks } = job.place_on_host();
            let on_host = Share { number: rank, count: ranks };
            translate::run(flags.options()?, job.collective(), on_host, job.sharers())
                .inspect_err(log::failure)
        });
    }
    // Only one process of a rank may start MPI, and in the pipe that is allreduce.
    let is_stage = std::env::args_os().any(|argument| {
        ["--write-gradient", "--apply-gradient"]
            .iter()
            .any(|flag| argument.to_string_lossy().starts_with(flag))
    });
    muster_job::run(if is_stage { Start::Alone } else { Start::ByHand }, |flags, job| {
        run(flags, job).inspect_err(log::failure)
    })
}

fn run(flags: &Flags<Step>, job: &Job) -> Result<Exit, Failure> {
    let options = &flags.options()?;
    if let Some(config) = options.dump()? {
        return translation::print(if job.is_leader() { &config } else { "" });
    }
    let collective = job.collective();
    let launched =
        Launcher::detect().map_or(Share::WHOLE, |found| Share { number: found.rank, count: found.size });
    let stage = options.stage(launched)?;
    let share = if stage.is_some() {
        launched
    } else {
        Share { number: collective.rank(), count: collective.size() }
    };
    let place = if stage.is_some() { Place::from_launcher() } else { job.place_on_host() };
    let sharers = if stage.is_some() { place.ranks } else { job.sharers() };
    if stage.is_none() {
        job.agree(&options.shared())?;
    } else if collective.size() > 1 {
        return Err(Failure::bad_input(
            "a stage of the pipe is named in a config; give it on the command line",
        ));
    }
    let mut sum = None;
    if let Some(Stage::ApplyGradient) = stage {
        // Only rank 0's allreduce prints, and none does once training is over.
        let Some(read) = read_gradient() else { return Ok(Exit::Done) };
        sum = Some(read?);
    }

    let lines = &Lines { options, job, stage: stage.as_ref(), started: Instant::now() };
    let trainer = options.trainer(share.count)?;
    let on_host = Share { number: place.rank, count: place.ranks };
    let mut numbers = options.gpus(job.wants_gpu(), on_host, |note| lines.explain(note))?;
    if numbers.is_empty() && job.wants_gpu() == Some(true) {
        numbers.push(place.own_gpu(0));
    }
    let (gpus, ring) = job.open_gpus(&numbers)?;
    let hardware = options.hardware(&gpus, |note| lines.explain(note))?;
    let count = options.threads()?.unwrap_or_else(|| threads::fair_share(sharers)).max(gpus.len());
    if collective.size() > 1 { threads::start_beside(count) } else { threads::start(count) }?;
    job.check_binding(count);

    let rank = Rank { collective, share, hardware, ring };
    let explained = |error| translation::explained(options, error);
    let ending = match (&stage, sum) {
        (Some(Stage::WriteGradient(path)), _) => {
            if let Some(written) = trainer.write_gradient(path, rank, lines).map_err(explained)? {
                job.emit(&line("gradient", written));
            }
            return Ok(Exit::Done);
        }
        (_, Some(sum)) => trainer.apply_gradient(sum, rank, lines),
        _ => trainer.run_as(rank, lines),
    };
    match ending.map_err(explained)? {
        Ending::Finished => {}
        Ending::Paused(at) if stage.is_some() => job.emit(&line("applied", at)),
        Ending::Paused(at) => {
            lines.explain(format!("stopped after update {}; the same command resumes", at.update));
            job.emit(&line("stopped", at));
            return Ok(Exit::Interrupted);
        }
    }
    Ok(Exit::Done)
}

fn read_gradient() -> Option<Result<WrittenGradient, Failure>> {
    let unusable = |fault: &dyn std::fmt::Display| {
        Failure::bad_input(format!("standard input: {fault}; give it the line of --write-gradient"))
    };
    let line = jsonl::Reader::new(io::stdin().lock()).next()?.map_err(|error| unusable(&error));
    Some(line.and_then(|(_, fields)| serde_json::from_value(fields.into()).map_err(|error| unusable(&error))))
}
