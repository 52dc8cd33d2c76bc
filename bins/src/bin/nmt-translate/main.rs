//! Translates or scores text with a trained model.

mod input;
mod output;
mod work;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use muster::translation::log::{self, note};
use muster::translation::{self, Described, Flags};
use muster_cli::destination::Destination;
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::threads;
use muster_job::devices;
use muster_nmt::corpus::{Intake, Pairs};
use muster_nmt::model::{ModelFile, Placed, Weights};
use muster_nmt::options::{Options, TRANSLATOR, Tool};
use muster_nmt::opus::Package;
use muster_nmt::{Error, Vocabularies};
use signal_hook::consts::{SIGTERM, SIGUSR1};
use xxhash_rust::xxh3::xxh3_64;

use input::Input;
use output::Output;
use work::{Task, Work};

struct Translate;

impl Described for Translate {
    const TOOL: Tool = TRANSLATOR;
    const TEXTS: [&'static str; 3] = [
        "nmt-translate",
        "Translates text with beam search, a line for each line, or scores pairs",
        "Example:\n  nmt-translate --model run/model.safetensors --vocabs joint.spm joint.spm --beam-size 4 --normalize 1 < test.en",
    ];
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()).inspect_err(log::failure))
}

fn run(flags: &Flags<Translate>) -> Result<Exit, Failure> {
    let mut options = flags.options()?;
    if let Some(config) = translation::dumped_config(&options)? {
        return Destination::open(Path::new("-"))?.put(config.as_bytes()).map(|()| Exit::Done);
    }
    let package = find_model(&options)?;
    package.complete(&mut options)?;
    let options = &options;
    let task = Task::from_options(options)?;
    let (gpus, _) = devices::open(&translation::gpu_numbers(options, None, (0, 1), note)?, None)?;
    let devices = translation::prepare(&gpus, options)?;
    let simd = gpus.is_empty().then(|| translation::simd(options, note)).transpose()?;
    threads::start(translation::thread_count(options, 1)?.max(gpus.len()))?;
    let (file, vocabularies) = open_model(&package, options)?;

    let scored = Pairs::named_in(options, "score")?;
    let files = if task.scores { scored } else { vec![options.path("input")?.unwrap_or("-".into())] };
    let read = files
        .iter()
        .cloned()
        .chain(options.paths("config"))
        .chain(package.files())
        .chain(vocabularies.files());
    output::spare(options, &Vec::from_iter(read))?;
    log::open(options)?;
    // What was finished is on disk at every moment.
    for signal in [SIGTERM, SIGUSR1] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            Exit::Interrupted as i32,
            Arc::new(true.into()),
        )
        .expect("these signals can be caught");
    }
    // A flaw in a file's last line should not wait for the translation of the others.
    let mut survey = Intake::new(&vocabularies, &files, task.limit, 0);
    let is_surveyed = Input::preview(&files, task.scores, |records| drop(survey.admit(records)))?;
    survey.check_lines()?;
    survey.check_coverage()?;
    translation::report_idle(options, note);
    survey.notes().into_iter().for_each(note);

    let mut input = Input::open(&files, task.scores)?;
    // Everything that decides the output, so that a run resumes only its own work.
    let identify = || {
        let weights = xxh3_64(bytemuck::cast_slice(&file.values));
        let cutting = (vocabularies.fingerprints(), vocabularies.punctuation_fingerprint());
        xxh3_64(format!("{weights} {:?} {cutting:?} {task:?}", file.model.architecture()).as_bytes())
    };
    let mut output = Output::open(options, &files, &mut input, identify)?;
    let copies =
        Vec::from_iter(devices.iter().map(|device| device.weights(file.model.layout(), &file.values)));
    let packed = simd.map(|simd| Weights::new(file.model.layout(), file.values, simd, false));
    let weights = packed.as_ref().map_or(Placed::Gpus(&copies), Placed::Cpu);
    let mut work = Work::new(task, &file.model, weights, &vocabularies.sides[1], file.longest_target);
    let mut intake = Intake::new(&vocabularies, &files, task.limit, input.lines());
    for stretch in input.stretches(task.stretch()) {
        let stretch = stretch?;
        let lines = intake.admit(&stretch.records);
        intake.check_lines()?;
        if !is_surveyed && intake.has_seen_enough() {
            intake.check_coverage()?;
        }
        let answers = work.answer(&lines, stretch.end.lines - lines.len() as u64);
        weights.check()?;
        output.put(answers?.as_bytes(), stretch.end)?;
        log::progress(format_args!("Answered {} line(s)", stretch.end.lines))?;
    }
    if !is_surveyed {
        intake.check_coverage()?;
        intake.notes().into_iter().for_each(note);
    }
    work.remark().into_iter().for_each(note);
    output.finish().map(|()| Exit::Done)
}

fn find_model(options: &Options) -> Result<Package, Error> {
    match &options.paths("model")[..] {
        [path] => Package::find(path),
        [] => Err(options.fault("model", "it is missing; give the model to translate with")),
        _ => Err(options.fault("model", "ensembles are not supported; give one model")),
    }
}

fn open_model(package: &Package, options: &Options) -> Result<(ModelFile, Vocabularies), Failure> {
    let paths = Vocabularies::named_in(options)?.or_else(|| package.vocabularies.clone());
    let paths = paths.ok_or_else(|| {
        options.fault("vocabs", "it is missing; give the vocabularies that the model was trained with")
    })?;
    let (file, vocabularies) =
        rayon::join(|| ModelFile::read(&package.model, options), || Vocabularies::open(paths, options));
    let (file, vocabularies) = (file?, vocabularies?);
    vocabularies.check_sizes(file.model.architecture().words, &package.model)?;
    if let Some(foreign) = file.vocabularies.and_then(|known| vocabularies.first_foreign(known)) {
        return Err(Failure::bad_input(format!(
            "{} is not the vocabulary that {} was trained with; check --vocabs, their order, and any --segmenters",
            foreign.display(),
            package.model.display()
        )));
    }
    Ok((file, vocabularies))
}
