//! Translates or scores text with a trained model.

mod input;
mod output;
mod work;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use muster::destination::Destination;
use muster::exit::{Exit, Failure, finish};
use muster::output::note;
use muster::translation::{self, Described, Flags};
use muster::{devices, threads};
use muster_nmt::Vocabularies;
use muster_nmt::corpus::Pairs;
use muster_nmt::model::{ModelFile, Placed, Weights};
use muster_nmt::options::{Options, TRANSLATOR, Tool};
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
    finish(run(&muster::usage::parse()))
}

fn run(flags: &Flags<Translate>) -> Result<Exit, Failure> {
    let options = &flags.options()?;
    if let Some(config) = translation::dumped_config(options)? {
        return Destination::open(Path::new("-"))?.put(config.as_bytes()).map(|()| Exit::Done);
    }
    let task = Task::from_options(options)?;
    let (gpus, _) = devices::open(&translation::gpu_numbers(options, None, (0, 1), note)?, None)?;
    let devices = translation::prepare(&gpus, options, note)?;
    let simd = gpus.is_empty().then(|| translation::simd(options, note)).transpose()?;
    threads::start(translation::thread_count(options, 1)?.max(gpus.len()))?;
    let (file, vocabularies) = open_model(options)?;
    translation::report_idle(options, note);

    let scored = Pairs::named_in(options, "score")?;
    let files = if task.scores { scored } else { vec![options.path("input")?.unwrap_or("-".into())] };
    let mut input = Input::open(&files, task.scores)?;
    // Everything that decides the output, so that a run resumes only its own work.
    let identify = || {
        let weights = xxh3_64(bytemuck::cast_slice(&file.values));
        xxh3_64(
            format!("{weights} {:?} {:?} {task:?}", file.model.architecture(), vocabularies.fingerprints())
                .as_bytes(),
        )
    };
    let mut output = Output::open(options, &files, &mut input, identify)?;
    // What was finished is on disk at every moment.
    for signal in [SIGTERM, SIGUSR1] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            Exit::Interrupted as i32,
            Arc::new(true.into()),
        )
        .expect("these signals can be caught");
    }

    let copies =
        Vec::from_iter(devices.iter().map(|device| device.weights(file.model.layout(), &file.values)));
    let packed = simd.map(|simd| Weights::new(file.model.layout(), file.values, simd, false));
    let mut work = Work::new(
        task,
        &file.model,
        packed.as_ref().map_or(Placed::Gpus(&copies), Placed::Cpu),
        &vocabularies,
    );
    for stretch in input.stretches(task.stretch()) {
        let stretch = stretch?;
        let answers = work.answer(&stretch);
        muster_gpu::check()?;
        output.put(answers.as_bytes(), stretch.end)?;
    }
    output.finish().map(|()| Exit::Done)
}

fn open_model(options: &Options) -> Result<(ModelFile, Vocabularies), Failure> {
    let path = match &options.paths("model")[..] {
        [path] => ModelFile::locate(path)?,
        [] => return Err(options.fault("model", "it is missing; give the model to translate with").into()),
        _ => return Err(options.fault("model", "ensembles are not supported; give one model").into()),
    };
    let paths = Vocabularies::named_in(options)?.or_else(|| Vocabularies::beside(&path));
    let paths = paths.ok_or_else(|| {
        options.fault("vocabs", "it is missing; give the vocabularies that the model was trained with")
    })?;
    let (file, vocabularies) =
        rayon::join(|| ModelFile::read(&path, options), || Vocabularies::open(paths, options));
    let (file, vocabularies) = (file?, vocabularies?);
    vocabularies.check_sizes(file.model.architecture().words, &path)?;
    if let Some(side) = (0..2)
        .find(|&side| file.vocabularies.is_some_and(|known| known[side] != vocabularies.fingerprints()[side]))
    {
        note(format!(
            "{} is not the vocabulary that {} was trained with; check --vocabs",
            vocabularies.paths[side].display(),
            path.display()
        ));
    }
    Ok((file, vocabularies))
}
