//! Trains a probabilistic boosted model, alone or as one of many ranks.

mod columns;
mod files;
mod flags;
#[path = "../../job.rs"]
mod job;

use std::process::ExitCode;
use std::time::Instant;

use muster::exit::{Exit, Failure};
use muster::output::note;
use muster_boost::{BinnedTable, Dataset, Fit, SquaredError, Summary, Training};
use serde::Serialize;

use files::Files;
use flags::Flags;
use job::Job;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event<'a> {
    Start {
        rows: u64,
        features: usize,
        categorical: Vec<&'a str>,
        ranks: usize,
        threads: usize,
        simd: &'a str,
    },
    Resumed {
        trees: usize,
    },
    Progress(Standing),
    Stopped {
        trees: usize,
    },
    Done(Standing),
}

#[derive(Serialize)]
struct Standing {
    #[serde(flatten)]
    summary: Summary,
    seconds: f64,
}

fn main() -> ExitCode {
    job::run(train)
}

fn train(flags: &Flags, job: &Job) -> Result<Exit, Failure> {
    let started = Instant::now();
    let standing = |summary| Standing { summary, seconds: started.elapsed().as_millis() as f64 / 1000.0 };
    let (collective, simd, settings) = (job.collective(), flags.common.simd(), flags.settings()?);
    flags.common.start_threads(job.ranks_on_host())?;
    let inputs = flags.valid.iter().chain([&flags.train]);
    let files = job.is_leader().then(|| Files::claim(&flags.model, inputs)).transpose()?;

    let columns = flags.columns.columns(&flags.common, Vec::new());
    let (schema, dataset) = Dataset::for_training(&flags.train, &columns, settings.max_bin, collective)?;
    let load = |path| Dataset::with_schema(path, &schema, &columns, collective);
    let validation = flags.valid.as_deref().map(load).transpose()?;
    for (path, dataset) in [(&flags.train, &dataset)].into_iter().chain(flags.valid.iter().zip(&validation)) {
        columns::report(&schema, dataset, path, job);
    }
    let table = BinnedTable::new(&dataset, &schema, &settings, collective);
    let targets = dataset.into_targets();
    job.defer_signals();
    job.emit(&Event::Start {
        rows: table.total_rows(),
        features: schema.features.len(),
        categorical: schema
            .features
            .iter()
            .filter(|feature| feature.categories.is_some())
            .map(|feature| &*feature.name)
            .collect(),
        ranks: collective.size(),
        threads: rayon::current_num_threads(),
        simd: simd.name(),
    })?;

    let training =
        Training { schema: &schema, table: &table, targets: &targets, loss: &SquaredError(&targets) };
    let mut fit = Fit::new(training, validation, &settings, simd, collective);
    resume(&mut fit, files.as_ref(), job)?;
    while !fit.is_finished() {
        if job.must_stop() {
            return stop(&fit, files.as_ref(), job);
        }
        fit.step()?;
        if fit.trees() % flags.report_every == 0 {
            job.emit(&Event::Progress(standing(fit.summary())))?;
        }
    }
    let (model, summary) = fit.finish();
    files.map(|files| files.write_model(&model.to_bytes())).transpose()?;
    job.emit(&Event::Done(standing(summary)))?;
    Ok(Exit::Done)
}

fn resume(fit: &mut Fit, files: Option<&Files>, job: &Job) -> Result<(), Failure> {
    let own = files.map(Files::read_checkpoint).transpose()?.unwrap_or_default();
    let checkpoint = job.collective().all_gather(&own).swap_remove(0);
    if checkpoint.is_empty() {
        return Ok(());
    }
    if fit.resume(&checkpoint)? {
        return job.emit(&Event::Resumed { trees: fit.trees() });
    }
    if let Some(files) = files {
        job.note(format!(
            "{} is damaged, or from other data or parameters; starting afresh",
            files.checkpoint.display()
        ));
    }
    Ok(())
}

fn stop(fit: &Fit, files: Option<&Files>, job: &Job) -> Result<Exit, Failure> {
    let checkpoint = fit.checkpoint();
    if let Some(files) = files {
        files.write_checkpoint(&checkpoint)?;
        note(format!(
            "stopped, with {} trees saved in {}; the same command resumes",
            fit.trees(),
            files.checkpoint.display()
        ));
    }
    // Whoever sent the signal may have closed the pipe as well, and the exit code must still say "resume me".
    let _ = job.emit(&Event::Stopped { trees: fit.trees() });
    Ok(Exit::Interrupted)
}
