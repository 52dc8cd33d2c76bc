//! `nmt-translate`. Alone it runs in its own program, which loads no MPI; as one of several ranks, in `nmt-step`.

use muster_cli::exit::{Exit, Failure};
use muster_cli::threads;
use muster_collective::{Collective, Solo};
use muster_gpu::Gpu;
use muster_nmt::options::{Options, TRANSLATOR, Tool, Translation};
use muster_nmt::{Error, Event, Model, Note, Observer, Share, Translator, Vocabularies};

use super::{Described, explained, log};

/// The tool's description.
pub struct Translate;

impl Described for Translate {
    const TOOL: Tool = TRANSLATOR;
    const TEXTS: [&'static str; 3] = [
        "nmt-translate",
        "Translates text with beam search, a line for each line, or scores pairs",
        "Example:\n  nmt-translate --model run/model.safetensors --vocabs joint.spm joint.spm --beam-size 4 --normalize 1 < test.en",
    ];
}

/// Does the work as one of the ranks of `collective`, which has the share `on_host` of its GPUs, and the same cores
/// as so many `sharers`.
pub fn run(
    mut options: Options,
    collective: &dyn Collective,
    on_host: Share,
    sharers: usize,
) -> Result<Exit, Failure> {
    let Translation { models, vocabularies, task, text } = options.translation()?;
    let (collective, on_host) =
        if text.are_shared(collective) { (collective, on_host) } else { (&Solo as _, Share::WHOLE) };
    let note = |message| {
        if collective.rank() == 0 {
            log::note(message)
        }
    };
    let gpus = Gpu::open(&options.gpus(None, on_host, note)?)?;
    let hardware = options.hardware(&gpus, note)?;
    threads::start(options.threads()?.unwrap_or_else(|| threads::fair_share(sharers)).max(gpus.len()))?;
    let architecture = options.architecture().ok();
    let open =
        |(path, weight): &(std::path::PathBuf, f32)| Ok((Model::open(path, architecture.as_ref())?, *weight));
    let (models, vocabularies) = rayon::join(
        || models.iter().map(open).collect::<Result<_, Error>>(),
        || Vocabularies::open(&vocabularies),
    );
    let translate = || {
        Translator::of_ensemble(models?, vocabularies?, task, &hardware)?.run_as(
            collective,
            &text,
            &Notes(&options),
        )
    };
    translate().map(|()| Exit::Done).map_err(|error| explained(&options, error))
}

/// Passes on what a translator or an export has to say.
pub struct Notes<'a>(pub &'a Options);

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
