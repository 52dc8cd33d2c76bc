//! From options to a trainer: vocabularies, weights, the validation set and the corpus, the quick refusals first.

use std::path::{Path, PathBuf};

use muster::translation;
use muster::translation::log;
use muster_cli::exit::Failure;
use muster_cli::threads;
use muster_formats::atomic;
use muster_formats::lock::beside;
use muster_job::devices::Place;
use muster_nmt::corpus::{Census, Corpus};
use muster_nmt::kernels::Simd;
use muster_nmt::model::Architecture;
use muster_nmt::options::Options;
use muster_nmt::opus::Package;
use muster_nmt::train::{Chosen, Origin, Settings, Start, State, Trainer, Validation};
use muster_nmt::vocab::{self, TrainSettings};
use muster_nmt::{Error, Vocabularies};

use crate::files::Files;
use muster_job::Job;

/// What this process is to the run.
#[derive(Clone, Copy)]
pub struct Role {
    /// Whose share of each batch it takes, and among how many.
    pub ranks: (usize, usize),
    /// The ranks that share its cores, and its place among those of its host.
    pub sharers: usize,
    pub place: Place,
    /// Whether it writes the model and the checkpoint.
    pub writes: bool,
    /// Whether it gives notes on the options and the data.
    pub explains: bool,
}

impl Role {
    /// A rank that does all of training.
    pub fn whole(job: &Job) -> Self {
        let ranks = (job.collective().rank(), job.collective().size());
        Self {
            ranks,
            sharers: job.sharers(),
            place: job.place_on_host(),
            writes: job.is_leader(),
            explains: job.is_leader(),
        }
    }
}

pub struct Setup {
    pub files: Files,
    pub vocabularies: Vocabularies,
    pub validation: Option<Validation>,
    pub trainer: Trainer,
    pub origin: Origin,
    pub simd: Simd,
    /// Their names.
    pub gpus: Vec<String>,
}

impl Setup {
    pub fn new(options: &Options, job: &Job, role: Role) -> Result<Self, Failure> {
        let note = |message: String| {
            if role.explains {
                log::note(message);
            }
        };
        let (collective, mut settings) = (job.collective(), Settings::from_options(options, role.ranks.1)?);
        let pretrained = options.path("pretrained-model")?.map(|path| Package::find(&path)).transpose()?;
        if pretrained.is_none() {
            Architecture::from_options(options)?;
        }
        let (gpus, ring) =
            job.open_gpus(&translation::gpu_numbers(options, job.wants_gpu(), role.place, note)?)?;
        let devices = translation::prepare(&gpus, options)?;
        let simd = if gpus.is_empty() { translation::simd(options, note)? } else { Simd::available()[0] };
        let count = translation::thread_count(options, role.sharers)?.max(gpus.len());
        if collective.size() > 1 { threads::start_beside(count) } else { threads::start(count) }?;
        job.check_binding(count);
        let mut files = Files::claim(options, pretrained.iter().flat_map(Package::files), role.writes)?;

        let open = || open_vocabularies(options, &settings, pretrained.as_ref(), &files, note);
        // Rank 0 goes first, so that a missing vocabulary is made once for each folder.
        let first = job.is_leader().then(open).transpose()?;
        collective.any(false);
        let mut vocabularies = first.map_or_else(open, Ok)?;
        files.add_inputs(vocabularies.files())?;
        if role.writes {
            log::open(options)?;
        }

        let start = Start {
            options,
            settings: &settings,
            vocabularies: &vocabularies,
            model: &files.model,
            checkpoint: &files.checkpoint,
        };
        let chosen = job.is_leader().then(|| start.choose(note)).transpose()?;
        let origin = collective
            .gather(chosen.as_ref().map(|chosen| chosen.origin.clone()))
            .swap_remove(0)
            .expect("rank 0 has chosen");
        // A run goes on with the pairs that it began with.
        if let Some(earlier) =
            collective.gather(chosen.as_ref().and_then(Chosen::earlier_corpus)).swap_remove(0)
        {
            if !settings.recipe.is_limit_given {
                settings.recipe.longest = earlier.longest;
            }
            vocabularies.punctuation.take_if(|_| earlier.punctuation.is_none());
        }
        let start = Start {
            options,
            settings: &settings,
            vocabularies: &vocabularies,
            model: &files.model,
            checkpoint: &files.checkpoint,
        };
        let validation = Validation::from_options(options, &vocabularies, collective)?;
        let corpus = Corpus::prepare(&files.index, &settings.recipe, &vocabularies, collective)?;
        let state = chosen.map(|chosen| start.with_corpus(chosen, &corpus)).transpose()?;
        let mut state = State::share(state, collective)?;
        translation::report_idle(options, note);
        report_skipped(corpus.census(), &settings, note);
        if let Some(validation) = &validation {
            if validation.adopt(&mut state.record.standings) {
                note(
                    "the validation set or its tokeniser has changed, so its best values and patience start afresh".to_owned(),
                );
            }
            validation.notes.iter().cloned().for_each(note);
        }
        let trainer = match &devices[..] {
            [] => Trainer::new(state, settings, corpus, simd, role.ranks),
            devices => Trainer::on_gpus(state, settings, corpus, (devices, ring), role.ranks),
        };
        let gpus = gpus.iter().map(|gpu| gpu.name().to_owned()).collect();
        Ok(Self { files, vocabularies, validation, trainer, origin, simd, gpus })
    }
}

fn open_vocabularies(
    options: &Options,
    settings: &Settings,
    pretrained: Option<&Package>,
    files: &Files,
    note: impl Fn(String),
) -> Result<Vocabularies, Failure> {
    let texts = &settings.recipe.files;
    let of_pretrained = pretrained.and_then(|package| package.vocabularies.clone());
    let paths = match (Vocabularies::named_in(options)?.or(of_pretrained), &texts[..]) {
        (Some(paths), _) => paths,
        (None, [source, target]) if pretrained.is_none() => [source, target].map(|text| beside(text, "yml")),
        _ => {
            return Err(options
                .fault("vocabs", "it is missing; give the source's and the target's vocabulary")
                .into());
        }
    };
    // Weights that exist already need their own vocabulary, and no new one.
    let has_weights = pretrained.is_some()
        || (!options.switch("restart")? && (files.checkpoint.exists() || files.model.exists()));
    let sizes = Vocabularies::stated_sizes(options)?;
    for side in 0..2 {
        if !has_weights && !paths[side].exists() && texts.iter().all(|text| text.is_file()) {
            files.check_output("vocabs", &paths[side])?;
            let size =
                make_vocabulary(&paths[side], texts, (paths[0] != paths[1]).then_some(side), sizes[side])?;
            note(format!(
                "{} was missing, so it was made from the corpus, with {size} words",
                paths[side].display()
            ));
        }
    }
    Ok(Vocabularies::open(paths, options)?)
}

/// For one `side`, or else for both.
fn make_vocabulary(path: &Path, texts: &[PathBuf], side: Option<usize>, size: usize) -> Result<usize, Error> {
    let (inputs, tsv_field) = match side {
        Some(side) if texts.len() == 2 => (&texts[side..=side], None),
        _ => (texts, side),
    };
    let settings = TrainSettings { size: (size > 0).then_some(size), tsv_field, ..TrainSettings::default() };
    let trained = vocab::train(path, inputs, &settings)?;
    atomic::write(path, &trained.bytes).map_err(Error::writing(path))?;
    Ok(trained.size)
}

fn report_skipped(census: &Census, settings: &Settings, note: impl Fn(String)) {
    let overlong = format!("with more than --max-length {} tokens on a side", settings.recipe.longest);
    let kinds = [
        (census.invalid, "with invalid UTF-8"),
        (census.empty, "with an empty side"),
        (census.overlong, &*overlong),
        (census.malformed, "without exactly one tab"),
    ];
    for (skipped, reason) in kinds {
        if let Some(line) = skipped.first_line {
            note(format!("skipped {} pair(s) {reason}, the first in line {line}", skipped.count));
        }
    }
    if let Some(line) = census.cropped.first_line {
        note(format!("cut {} pair(s) {overlong}, the first in line {line}", census.cropped.count));
    }
}
