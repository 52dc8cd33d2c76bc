//! Chooses what training starts from: a checkpoint, a model's weights, or the seed.

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use muster_formats::{atomic, text};
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, Record};
use super::optimiser::{Optimiser, State};
use super::outputs::Outputs;
use super::trainer::Trainer;
use crate::corpus::{Identity, Index};
use crate::files::transformers;
use crate::model::Transformer;
use crate::vocab;
use crate::{Architecture, Change, Defect, Error, Model, Note, Observer, Purpose, Vocabularies};

/// What a start depends on.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub trainer: &'a Trainer,
    pub checkpoint: &'a Path,
    pub observer: &'a dyn Observer,
}

/// Where the weights came from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Seed,
    Model,
    Checkpoint,
}

/// Opens them, after making any that is missing.
pub fn open_vocabularies(
    trainer: &Trainer,
    outputs: &Outputs<'_>,
    observer: &dyn Observer,
) -> Result<Vocabularies, Error> {
    let Trainer { corpus, vocabularies: files, .. } = trainer;
    // Weights that exist already need their own vocabulary, and no new one.
    let has_own = trainer.restart.is_none() && (outputs.checkpoint.exists() || trainer.model.exists());
    let may_make = !has_own && trainer.pretrained.is_none() && corpus.files.iter().all(|text| text.is_file());
    for (side, path) in files.paths.iter().enumerate().filter(|(_, path)| may_make && !path.exists()) {
        outputs.files.check_output(Purpose::Vocabulary, path)?;
        let (inputs, tsv_field) = match corpus.files.len() {
            _ if files.paths[0] == files.paths[1] => (&corpus.files[..], None),
            2 => (&corpus.files[side..=side], None),
            _ => (&corpus.files[..], Some(side)),
        };
        let size = Some(files.sizes[side]).filter(|&size| size > 0);
        let trained = vocab::train(path, inputs, &vocab::Settings { size, tsv_field, ..Default::default() })?;
        atomic::write(path, &trained.bytes).map_err(Error::writing(path))?;
        observer.note(Note::VocabularyMade { path: path.clone(), size: trained.size });
    }
    Vocabularies::open(files)
}

impl Start<'_> {
    /// Reads or makes the weights, and checks them as far as that can be done before the corpus is read.
    pub fn choose(self, vocabularies: &Vocabularies) -> Result<(Checkpoint, Origin), Error> {
        let Trainer { restart, learning, pretrained, .. } = self.trainer;
        match self.checkpoint.exists().then(|| Checkpoint::read(self.checkpoint)) {
            Some(Ok(checkpoint)) if self.may_resume(&checkpoint.record) => {
                return Ok((self.resume(checkpoint, vocabularies)?, Origin::Checkpoint));
            }
            Some(Err(error)) if restart.is_none() => return Err(Error::Checkpoint(error.into())),
            _ => {}
        }
        let clock = || SystemTime::now().duration_since(UNIX_EPOCH).map_or(1, |time| time.as_micros() as u64);
        let mut record = Record {
            seed: self.trainer.seed.unwrap_or_else(clock),
            shuffles: learning.shuffles,
            normalises_gradient: Some(learning.normalises_gradient),
            is_muon: matches!(learning.optimiser, Optimiser::Muon { .. }),
            restarted_by: restart.map(|restart| restart.key),
            ..Record::default()
        };
        let Model { plan: model, values: weights, description, .. } = match pretrained {
            _ if restart.is_none() && self.trainer.model.exists() => self.read_own_model(vocabularies)?,
            Some(path) => self.read_pretrained(path, vocabularies)?,
            None => {
                let model = self.new_model(vocabularies.sizes())?;
                let weights = model.layout.initial_values(record.seed);
                return Ok((Checkpoint { model, record, weights, state: State::EMPTY }, Origin::Seed));
            }
        };
        record.longest_target = description.longest_target;
        record.is_tuning = true;
        Ok((Checkpoint { model, record, weights, state: State::EMPTY }, Origin::Model))
    }

    /// A restart resumes only the run that it began itself.
    fn may_resume(self, record: &Record) -> bool {
        self.trainer.restart.is_none_or(|restart| {
            let is_version_1 = record.normalises_gradient.is_none();
            record.restarted_by == Some(if is_version_1 { restart.key_in_version_1 } else { restart.key })
        })
    }

    fn read_model(self, path: &Path, vocabularies: &Vocabularies) -> Result<Model, Error> {
        let model = Model::open(path, self.trainer.architecture.as_ref())?;
        vocabularies.check_sizes(model.architecture().words, path).map(|()| model)
    }

    fn read_own_model(self, vocabularies: &Vocabularies) -> Result<Model, Error> {
        let path = &self.trainer.model;
        if transformers::is_weights(path) {
            return Err(Defect::OfTransformers.at(path));
        }
        self.observer.note(Note::NoCheckpoint(path.clone()));
        let model = self.read_model(path, vocabularies)?;
        self.refuse_other_architecture(model.architecture(), path)?;
        match model.first_foreign(vocabularies) {
            Some(foreign) => Err(Defect::Changed(Change::Vocabulary(foreign.into())).at(path)),
            None => Ok(model),
        }
    }

    fn read_pretrained(self, path: &Path, vocabularies: &Vocabularies) -> Result<Model, Error> {
        let model = self.read_model(path, vocabularies)?;
        self.observer.check_architecture(path, model.architecture(), true)?;
        match model.first_foreign(vocabularies).filter(|_| !self.trainer.accepts_other_vocabularies) {
            Some(foreign) => Err(Defect::NotPretrainedWith { model: path.into() }.at(foreign)),
            None => Ok(model),
        }
    }

    fn new_model(self, words: [usize; 2]) -> Result<Arc<Transformer>, Error> {
        let architecture =
            Architecture { words, ..self.trainer.architecture.clone().ok_or(Error::NoArchitecture)? };
        architecture.check()?;
        if architecture.ties_source && words[0] != words[1] {
            return Err(Error::TiesUnequalSizes(words));
        }
        let model = Transformer::new(architecture);
        // Weights, their two packed copies, a gradient and Adam's moments.
        let needed = 6 * size_of::<f32>() * model.layout.length;
        match installed_memory().filter(|&installed| needed > installed) {
            Some(installed) => {
                Err(Error::Memory { parameters: model.layout.parameters(), needed, installed })
            }
            None => Ok(model),
        }
    }

    fn refuse_other_architecture(self, found: &Architecture, path: &Path) -> Result<(), Error> {
        let is_same = |given: Architecture| Architecture { words: found.words, ..given } == *found;
        let is_expected = self.trainer.architecture.clone().is_none_or(is_same);
        if self.trainer.pretrained.is_some() {
            return Ok(());
        }
        self.observer.check_architecture(path, found, is_expected)
    }

    fn resume(self, mut checkpoint: Checkpoint, vocabularies: &Vocabularies) -> Result<Checkpoint, Error> {
        self.refuse_other_architecture(&checkpoint.model.architecture, self.checkpoint)?;
        let Trainer { corpus, seed, learning, validation, .. } = self.trainer;
        let suits = checkpoint.suits(learning.optimiser);
        let record = &mut checkpoint.record;
        let now = Identity { vocabularies: vocabularies.fingerprints(), ..record.corpus };
        let changes = [
            record.corpus.difference(&now, corpus, vocabularies),
            seed.is_some_and(|seed| seed != record.seed).then_some(Change::Seed(record.seed)),
            (learning.shuffles != record.shuffles).then_some(Change::Shuffling),
            (!suits).then_some(Change::Optimiser),
            (record.normalises_gradient == Some(!learning.normalises_gradient))
                .then_some(Change::Normalising),
        ];
        if let Some(change) = changes.into_iter().flatten().next() {
            return Err(Defect::Changed(change).at(self.checkpoint));
        }
        if validation.forgets_all {
            record.standings = Default::default();
        } else if validation.forgets_stalls {
            record.standings.metrics.values_mut().for_each(|standing| standing.stalled = 0);
        }
        Ok(checkpoint)
    }

    /// Binds a start to its corpus, which must be the `earlier` one if it resumes. A new corpus is checked.
    pub fn bind(
        self,
        record: &mut Record,
        earlier: Option<Identity>,
        index: &Index,
        vocabularies: &Vocabularies,
    ) -> Result<(), Error> {
        let corpus = &self.trainer.corpus;
        record.corpus = *index.identity();
        record.longest_target = record.longest_target.max(index.census().longest[1]);
        match earlier.map(|earlier| earlier.difference(&record.corpus, corpus, vocabularies)) {
            Some(None) => return Ok(()),
            Some(Some(change)) if !self.trainer.accepts_other_corpus => {
                return Err(Defect::OtherCorpus(change).at(self.checkpoint));
            }
            _ => record.clock.place.pairs = 0,
        }
        index.census().check(corpus, record.corpus.longest, vocabularies)
    }
}

fn installed_memory() -> Option<usize> {
    let table = text::read(Path::new("/proc/meminfo"), 1 << 20).ok()?;
    Some(table.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
