//! Trains a probabilistic boosted model, alone or as one of many ranks.

mod columns;
mod files;
mod flags;
mod loss;
mod monotone;
mod watch;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use muster::boosting::read_model;
use muster_boost::{Accelerator, Dataset, Law, Objective, Outcome, Plan, Role, Rows, Schema, Side, Tables};
use muster_cli::exit::{Exit, Failure};
use muster_job::devices;

use files::Files;
use flags::Flags;
use muster_job::Job;
use watch::{Event, Standing, Watch};

fn main() -> ExitCode {
    muster_job::run(muster_job::Start::ByHandWithLetters, train)
}

fn train(flags: &Flags, job: &Job) -> Result<Exit, Failure> {
    let (started, collective, simd) = (Instant::now(), job.collective(), flags.common.simd());
    let mut plan = flags.plan(|message| job.note(message))?;
    job.agree(&flags::shared(&job.settings))?;
    flags.common.start_threads(job.sharers())?;
    job.check_binding(rayon::current_num_threads());
    let number =
        (job.wants_gpu() == Some(true)).then(|| devices::own_number(flags.first_gpu(), job.place_on_host()));
    let (gpus, ring) = job.open_gpus(number.as_slice())?;
    let accelerator = gpus.first().map(|gpu| Accelerator::new(gpu, ring)).transpose()?;
    let files = job.is_leader().then(|| Files::claim(flags)).transpose()?;
    if let Some(path) = &flags.init_model {
        let own = job.is_leader().then(|| read_model(path)).transpose()?;
        let checksum = collective.gather(own.as_ref().and_then(|model| model.checksum)).swap_remove(0);
        plan.initial = collective.gather(own).swap_remove(0);
        plan.initial.iter_mut().for_each(|model| model.checksum = checksum);
    }

    let (schema, training, validation) = load(flags, &plan, job)?;
    plan.settings.monotone = monotone::directions(&flags.monotone_constraints, &schema)?;
    let (file, valid_file) =
        (flags.train.to_string_lossy(), flags.valid.as_deref().map(Path::to_string_lossy));
    let tables = Tables {
        schema: &schema,
        file: &file,
        training,
        validation: valid_file.as_deref().zip(validation.as_ref()),
    };
    plan.check(&tables, collective)?;
    job.defer_signals();
    job.emit(&Event::Start {
        rows: tables.training.total(collective),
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
        gpu: gpus.first().map(|gpu| gpu.name()),
    })?;

    let own = files.as_ref().map(Files::read_checkpoint).transpose()?.unwrap_or_default();
    let (checkpoint, mut watch) =
        (collective.all_gather(&own).swap_remove(0), Watch::new(flags, job, files.as_ref(), started));
    match muster_boost::train_on(
        accelerator.as_ref(),
        &plan,
        tables,
        &checkpoint,
        (simd, collective),
        &mut watch,
    )? {
        Outcome::Done(model, summary) => {
            files.map(|files| files.write_model(&model.to_bytes())).transpose()?;
            if plan.searches_family {
                let distribution =
                    if let Law::Family(family) = model.law() { family.name() } else { "calibrated" };
                job.emit(&Event::Family { distribution, tree_correlation: model.tree_correlation() })?;
            }
            job.emit(&Event::Done(Standing::new(summary, started))).map(|()| Exit::Done)
        }
        Outcome::Stopped(trees) => {
            if let Some(files) = files {
                job.note(format!(
                    "stopped, with {trees} trees saved in {}; the same command resumes",
                    files.checkpoint.display()
                ));
            }
            // Whoever sent the signal may have closed the pipe as well, and the exit code must still say "resume me".
            let _ = job.emit(&Event::Stopped { trees });
            Ok(Exit::Interrupted)
        }
    }
}

/// The columns, and this rank's training and validation rows.
fn load(flags: &Flags, plan: &Plan, job: &Job) -> Result<(Schema, Rows, Option<Rows>), Failure> {
    let collective = job.collective();
    let related = plan.related.clone().map(|name| Side { name, role: Role::Group });
    let read = |weight: Option<&String>| {
        let named = [(weight, Role::Weight), (flags.time.as_ref(), Role::Time)];
        let sides = named.into_iter().filter_map(|(name, role)| Some(Side { name: name?.clone(), role }));
        let mut columns = flags.columns.columns(&flags.common, sides.chain(plan.objective.sides()).collect());
        columns.sides.extend(related.clone());
        columns.ignore.extend(plan.related.clone());
        match &plan.initial {
            Some(model) => Dataset::with_schema(&flags.train, &model.schema, &columns, collective)
                .map(|dataset| (model.schema.continued_on(&dataset, collective), dataset)),
            None => Dataset::for_training(&flags.train, &columns, plan.settings.max_bin, collective),
        }
        .map(|(schema, dataset)| (schema, dataset, columns))
    };
    let mut loaded = read(flags.weight.as_ref())?;
    let names_w =
        matches!(&plan.objective, Objective::Expression { expression, .. } if expression.uses_weights());
    let mut columns = loaded.0.features.iter().map(|feature| &feature.name).chain(&loaded.0.ignored);
    if let Some(column) = columns.find(|name| names_w && flags.weight.is_none() && *name == "w").cloned() {
        job.note("the column \"w\" is taken as --weight, as the loss names it");
        loaded = read(Some(&column))?;
    }
    let (schema, dataset, mut columns) = loaded;
    if let Some(target) = columns.target.as_ref().filter(|target| {
        plan.initial.is_some()
            && !target.eq_ignore_ascii_case(&schema.target)
            && target.parse::<i64>().is_err()
    }) {
        return Err(Failure::bad_input(format!(
            "--init-model forecasts {:?}, and not {target:?}; leave out --target or --init-model",
            schema.target
        )));
    }
    columns::report(&schema, &dataset, &flags.train, job);
    let training = Rows::new(dataset, &columns.sides, &flags.train.to_string_lossy(), collective)?;
    // Validation rows are not divided, and so need no groups.
    columns.sides.pop_if(|_| related.is_some());
    let validate = |path: &Path| {
        let dataset = Dataset::with_schema(path, &schema, &columns, collective)?;
        columns::report(&schema, &dataset, path, job);
        Rows::new(dataset, &columns.sides, &path.to_string_lossy(), collective)
    };
    let validation = flags.valid.as_deref().map(validate).transpose()?;
    Ok((schema, training, validation))
}
