//! Trains a probabilistic boosted model, alone or as one of many ranks.

mod columns;
mod files;
mod flags;
mod loss;
mod progress;
mod series;

use std::process::ExitCode;
use std::time::Instant;

use muster::boosting::{failure, read_model};
use muster_boost::{Accelerator, Dataset, Error, Law, Machine, Model, Plan};
use muster_cli::exit::{Exit, Failure};
use muster_job::Job;

use files::Files;
use flags::Flags;
use progress::{Event, Reporter, Timed};

fn main() -> ExitCode {
    muster_job::run(muster_job::Start::ByHandWithLetters, train)
}

fn train(flags: &Flags, job: &Job) -> Result<Exit, Failure> {
    let started = Instant::now();
    let mut plan = flags.plan(|message| job.note(message))?;
    job.agree(&flags::shared(&job.settings))?;
    flags.common.start_threads(job.sharers())?;
    job.check_binding(rayon::current_num_threads());
    let number = (job.wants_gpu() == Some(true)).then(|| job.place_on_host().own_gpu(flags.first_gpu()));
    let (gpus, ring) = job.open_gpus(number.as_slice())?;
    let accelerator = gpus.first().map(|gpu| Accelerator::new(gpu, ring)).transpose()?;
    let machine =
        Machine { simd: flags.common.simd(), gpu: accelerator.as_ref(), collective: job.collective() };
    let files = job.is_leader().then(|| Files::claim(flags)).transpose()?;
    let gpu = gpus.first().map(|gpu| gpu.name());
    if let Some(spec) = flags.spec() {
        return series::train(
            &spec,
            &plan.settings,
            series::Setup { flags, job, machine, files, gpu, started },
        );
    }
    if let Some(path) = &flags.init_model {
        let own = job.is_leader().then(|| read_model(path)).transpose()?;
        plan.init_model = Model::broadcast(own, job.collective());
    }

    let (training, validation) = load(flags, &plan, job).map_err(failure)?;
    let mut reporter = Reporter::new(flags, job, files.as_ref(), gpu, started);
    let outcome = plan.fit_with(training, validation.as_ref(), machine, &mut reporter);
    reporter.finish();
    match outcome {
        Ok((model, summary)) => {
            files.map_or(Ok(()), |files| files.write_model(&model.to_bytes())).map_err(Failure::failed)?;
            model.history.choices.iter().for_each(|choice| job.emit(&Event::Chosen(choice)));
            if plan.optimize_distribution {
                let distribution =
                    if let Law::Family(family) = model.law() { family.name() } else { "calibrated" };
                job.emit(&Event::Family { distribution, tree_correlation: model.tree_correlation() });
            }
            job.emit(&Event::Done(Timed::since(started, summary)));
            Ok(Exit::Done)
        }
        Err(Error::Stopped { trees }) => Ok(stopped(job, files.as_ref(), trees)),
        Err(error) => Err(failure(error)),
    }
}

fn stopped(job: &Job, files: Option<&Files>, trees: usize) -> Exit {
    if let Some(path) = files.map(|files| files.checkpoint.display()) {
        job.note(format!("stopped, with {trees} trees saved in {path}; the same command resumes"));
    }
    job.emit(&Event::Stopped { trees });
    Exit::Interrupted
}

/// This rank's training and validation rows. Rank 0 tells what they hold.
fn load(flags: &Flags, plan: &Plan, job: &Job) -> Result<(Dataset, Option<Dataset>), Error> {
    let training =
        plan.load(&flags.train, flags.columns.columns(flags.common.reading()), job.collective())?;
    if flags.columns.weight.is_none() && training.weight_column().is_some() {
        job.note("the column \"w\" is taken as --weight, as the loss names it");
    }
    let report = |dataset: &Dataset| _ = job.is_leader().then(|| columns::report(dataset));
    report(&training);
    let validation = flags.valid.as_ref().map(|path| training.load_validation(path, job.collective()));
    Ok((training, validation.transpose()?.inspect(report)))
}
