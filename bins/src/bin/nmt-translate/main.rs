//! Translates or scores text with a trained model.

use std::process::ExitCode;
use std::sync::Arc;

use muster::translation::{self, Described, Flags, log};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::finish;
use muster_cli::threads;
use muster_gpu::Gpu;
use muster_nmt::options::{Options, TRANSLATOR, Tool, Translation};
use muster_nmt::{Error, Event, Model, Note, Observer, Share, Translator, Vocabularies};
use signal_hook::consts::{SIGTERM, SIGUSR1};
use signal_hook::flag::register_conditional_shutdown;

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
    if let Some(config) = options.dump()? {
        return translation::print(&config);
    }
    let Translation { model, vocabularies, task, text } = options.translation()?;
    let gpus = Gpu::open(&options.gpus(None, Share::WHOLE, log::note)?)?;
    let hardware = options.hardware(&gpus, log::note)?;
    threads::start(options.threads()?.unwrap_or_else(|| threads::fair_share(1)).max(gpus.len()))?;
    // What was finished is on disk at every moment.
    for signal in [SIGTERM, SIGUSR1] {
        register_conditional_shutdown(signal, Exit::Interrupted as i32, Arc::new(true.into()))
            .expect("these signals can be caught");
    }
    let architecture = options.architecture().ok();
    let (model, vocabularies) =
        rayon::join(|| Model::open(&model, architecture.as_ref()), || Vocabularies::open(&vocabularies));
    let translate = || Translator::new(model?, vocabularies?, task, &hardware)?.run(&text, &Notes(&options));
    translate().map(|()| Exit::Done).map_err(|error| translation::explained(&options, error))
}

struct Notes<'a>(&'a Options);

impl Observer for Notes<'_> {
    fn event(&self, event: Event<'_>) -> Result<(), Error> {
        match event {
            Event::FilesChecked => log::open(self.0)?,
            Event::InputChecked => self.0.idle_note().into_iter().for_each(log::note),
            Event::Answered(lines) => log::progress(format_args!("Answered {lines} line(s)"))?,
            _ => {}
        }
        Ok(())
    }

    fn note(&self, note: Note) {
        log::note(self.0.explain_note(&note));
    }
}
