//! A model as a folder that other toolkits load.

mod opus;
mod transformers;

use std::fs;
use std::path::{Path, PathBuf};

use muster_formats::atomic;
use muster_formats::lock::WriterLock;

use crate::vocabularies::SEGMENTERS;
use crate::{Defect, Error, FileSet, Model, Observer, Purpose, Search, Vocabularies};

/// The kind of folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// OPUS-MT's, for Marian and for CTranslate2's converter.
    Marian,
    /// That of `MarianMTModel` and `MarianTokenizer`.
    Transformers,
}

/// Where a model goes.
#[derive(Clone, Debug)]
pub struct Export {
    /// The kind of folder.
    pub form: Form,
    /// It is made if it is missing, and an earlier export in it is replaced.
    pub folder: PathBuf,
    /// What the folder recommends.
    pub search: Search,
    /// Those of the caller, which must not clash with the folder's.
    pub other_files: FileSet,
}

/// Each small file that a form may have, with its contents if this export has it. The first describes the others.
type SmallFiles = Vec<(&'static str, Option<Vec<u8>>)>;

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(Error::reading(path))
}

impl Export {
    /// Refuses what the form cannot hold, and otherwise returns the names of the files that it has written.
    pub fn write(
        &self,
        model: &Model,
        vocabularies: &Vocabularies,
        observer: &dyn Observer,
    ) -> Result<Vec<&'static str>, Error> {
        model.check_vocabularies(vocabularies)?;
        let (weights, mut files) = match self.form {
            Form::Marian => (opus::WEIGHTS, opus::small_files(model, vocabularies, self.search)?),
            Form::Transformers => {
                (transformers::WEIGHTS, transformers::small_files(model, vocabularies, self.search)?)
            }
        };
        for (side, name) in SEGMENTERS.into_iter().enumerate() {
            files.push((name, vocabularies.cutter(side).map(read).transpose()?));
        }
        let _lock = self.claim(weights, &files, vocabularies.files().chain([model.path.clone()]))?;
        // The weights go first and come last, so a folder that has them is whole.
        for (name, contents) in [&(weights, None)].into_iter().chain(&files) {
            let path = self.folder.join(name);
            match contents {
                Some(contents) => atomic::write(&path, contents),
                None if path.exists() => fs::remove_file(&path),
                None => Ok(()),
            }
            .map_err(Error::writing(&path))?;
        }
        match self.form {
            Form::Marian => opus::write_weights(&self.folder.join(weights), model, observer),
            Form::Transformers => {
                transformers::write_weights(&self.folder.join(weights), model, vocabularies, observer)
            }
        }?;
        Ok(files
            .iter()
            .filter_map(|(name, contents)| contents.as_ref().and(Some(*name)))
            .chain([weights])
            .collect())
    }

    /// Makes sure that nothing but an earlier export is replaced.
    fn claim(
        &self,
        weights: &str,
        files: &SmallFiles,
        inputs: impl Iterator<Item = PathBuf>,
    ) -> Result<WriterLock, Error> {
        let mut set = self.other_files.clone();
        set.inputs.extend(inputs);
        let paths = Vec::from_iter(
            files.iter().map(|&(name, _)| name).chain([weights]).map(|name| self.folder.join(name)),
        );
        set.add(Purpose::Export, paths.clone());
        set.check()?;
        if let Some(own) = paths.iter().find(|path| path.exists() && !paths[0].exists()) {
            return Err(Defect::NoExport.at(own));
        }
        let unwritable = |error| Defect::Unwritable(error).at(&self.folder);
        fs::create_dir_all(&self.folder).map_err(unwritable)?;
        let lock = WriterLock::acquire(&self.folder.join(weights)).map_err(unwritable)?;
        lock.ok_or_else(|| Defect::BeingExported.at(&self.folder))
    }
}
