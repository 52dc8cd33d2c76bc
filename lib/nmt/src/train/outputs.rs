//! The files of a run: the model, and beside it its checkpoint, its corpus index and its copies. None of them may
//! be a file that the run reads.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use muster_formats::atomic::{self, AtomicFile, folder_of};
use muster_formats::lock::{WriterLock, beside};
use muster_formats::paths::{is_standard_output, is_stream};

use super::clock::Clock;
use super::trainer::Trainer;
use crate::files::marian;
use crate::{Defect, Error, Event, FileSet, Model, Observer, Purpose, Segmenters};

pub struct Outputs<'a> {
    pub checkpoint: PathBuf,
    pub index: PathBuf,
    /// With the outputs whose names are known from the start.
    pub files: FileSet,
    trainer: &'a Trainer,
    lock: Option<WriterLock>,
}

impl<'a> Outputs<'a> {
    /// Makes sure, before any work is done, that the model can be written; and if this process `writes` it,
    /// that no other does.
    pub fn claim(trainer: &'a Trainer, writes: bool) -> Result<Self, Error> {
        let Trainer { model, corpus, vocabularies, validation, .. } = trainer;
        Model::format_of(model)?;
        if is_stream(model) {
            return Err(Defect::NoPlainFile.at(model));
        }
        let unwritable = |error| Defect::Unwritable(error).at(model);
        fs::create_dir_all(folder_of(model)).map_err(unwritable)?;
        let checkpoint = beside(model, "checkpoint");
        let index = corpus.index.clone().unwrap_or_else(|| beside(model, "corpus"));
        let mut files = trainer.other_files.clone();
        files.add(Purpose::Model, [model.clone(), checkpoint.clone()]);
        files.add(Purpose::Model, ["decoder.yml", "lock"].map(|suffix| beside(model, suffix)));
        files.add(Purpose::CorpusIndex, [index.clone(), beside(&index, "lock")]);
        files.add(Purpose::ValidationOutput, validation.output.clone());
        if let Segmenters::Named(paths) = &vocabularies.segmenters {
            files.inputs.extend_from_slice(paths);
        }
        let mut outputs = Self { checkpoint, index, files, trainer, lock: None };
        let inputs =
            [&corpus.files[..], &validation.files, &vocabularies.paths, trainer.pretrained.as_slice()];
        outputs.add_inputs(inputs.concat().into_iter().chain(validation.script.words()))?;
        if writes {
            let lock = WriterLock::acquire(model).map_err(unwritable)?;
            outputs.lock = Some(lock.ok_or_else(|| Defect::BeingTrained.at(model))?);
        }
        Ok(outputs)
    }

    /// Refuses more `inputs` if the run would write over one of them.
    pub fn add_inputs(&mut self, inputs: impl IntoIterator<Item = PathBuf>) -> Result<(), Error> {
        self.files.inputs.extend(inputs);
        match self.files.inputs.iter().find(|input| is_copy_of(input, &self.trainer.model)) {
            Some(input) => Err(Defect::CopiesReplaceInput(input.clone()).at(&self.trainer.model)),
            None => self.files.check(),
        }
    }

    /// Writes `decoder.yml` beside `model`, which is the model or a copy of it.
    pub fn write_decoder_config(&self, model: &Path) -> Result<(), Error> {
        let path = beside(model, "decoder.yml");
        self.files.check_output(Purpose::Model, &path)?;
        let written = marian::decoder_config(model, &self.trainer.vocabularies).and_then(|config| {
            let mut file = AtomicFile::create_as_sole_writer(&path)?;
            file.write_all((config + &self.trainer.decoder_config).as_bytes())?;
            file.commit()
        });
        written.map_err(Error::writing(&path))
    }

    /// Writes the translations of the validation set, if they are wanted.
    pub fn keep_translations(&self, clock: &Clock, text: &str, observer: &dyn Observer) -> Result<(), Error> {
        let Some(pattern) = &self.trainer.validation.output else { return Ok(()) };
        let Clock { updates, labels, place } = *clock;
        let fields = [("{U}", updates), ("{E}", place.epochs + 1), ("{T}", labels), ("{B}", updates)];
        let fill = |path: String, (field, number): (&str, u64)| path.replace(field, &number.to_string());
        let path = &PathBuf::from(fields.into_iter().fold(pattern.to_string_lossy().into_owned(), fill));
        self.files.check_output(Purpose::ValidationOutput, path)?;
        fs::create_dir_all(folder_of(path)).map_err(Error::writing(path))?;
        if is_standard_output(path) {
            return observer.event(Event::Translated(text));
        }
        let written =
            if is_stream(path) { fs::write(path, text) } else { atomic::write(path, text.as_bytes()) };
        written.map_err(Error::writing(path))
    }

    /// `model.iter500.npz`, as in Marian.
    pub fn numbered(&self, update: u64) -> PathBuf {
        self.trainer.model.with_extension(format!("iter{update}.{}", self.extension()))
    }

    /// `model.npz.best-bleu.npz`, as in Marian.
    pub fn tagged(&self, tag: &str) -> PathBuf {
        beside(&self.trainer.model, &format!("{tag}.{}", self.extension()))
    }

    fn extension(&self) -> String {
        self.trainer.model.extension().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Whether `path` has the name of a numbered or tagged copy of `model`.
fn is_copy_of(path: &Path, model: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (path.canonicalize(), folder_of(model).canonicalize()) else { return false };
    let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let (name, own, stem) = (text(path.file_name()), text(model.file_name()), text(model.file_stem()));
    let is_copy = [format!("{own}.best-"), format!("{own}.dev."), format!("{stem}.iter")]
        .iter()
        .any(|start| name.starts_with(start));
    folder_of(&path) == folder && is_copy && path.extension() == model.extension()
}
