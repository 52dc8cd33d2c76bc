//! The files of a run: the model, and beside it its checkpoint, its corpus index and its copies.

use std::path::{Path, PathBuf};

use muster::exit::Failure;
use muster_formats::atomic::folder_of;
use muster_formats::lock::{WriterLock, beside};
use muster_nmt::model::ModelFile;
use muster_nmt::options::Options;

pub struct Files {
    pub model: PathBuf,
    pub checkpoint: PathBuf,
    pub index: PathBuf,
    _lock: Option<WriterLock>,
}

impl Files {
    /// Makes sure, before any work is done, that the model can be written; and if this process `writes` it,
    /// that no other does.
    pub fn claim(options: &Options, writes: bool) -> Result<Self, Failure> {
        let model = options.path("model")?.unwrap_or_default();
        let refuse = |reason: &str| Failure::bad_input(format!("{}: {reason}", model.display()));
        ModelFile::format_of(&model)?;
        if model.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse("a model is a plain file; give --model the path of one"));
        }
        if let Some(pretrained) = options.path("pretrained-model")?
            && is_among_outputs(&ModelFile::locate(&pretrained)?, &model)
        {
            return Err(refuse("this run would write over --pretrained-model; give --model another path"));
        }
        let unwritable =
            |error| refuse(&format!("cannot write there: {error}; give --model a path in a writable folder"));
        std::fs::create_dir_all(folder_of(&model)).map_err(unwritable)?;
        let busy =
            || refuse("another nmt-step is training this model; wait for it, or give --model another path");
        let lock =
            writes.then(|| WriterLock::acquire(&model).map_err(unwritable)?.ok_or_else(busy)).transpose()?;
        let index = options.path("corpus-index")?.unwrap_or_else(|| beside(&model, "corpus"));
        Ok(Self { checkpoint: beside(&model, "checkpoint"), index, model, _lock: lock })
    }

    /// `model.iter500.npz`, as in Marian.
    pub fn numbered(&self, update: u64) -> PathBuf {
        self.model.with_extension(format!("iter{update}.{}", self.extension()))
    }

    /// `model.npz.best-bleu.npz`, as in Marian.
    pub fn tagged(&self, tag: &str) -> PathBuf {
        beside(&self.model, &format!("{tag}.{}", self.extension()))
    }

    fn extension(&self) -> String {
        self.model.extension().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Whether `path` is `model`, or one of its numbered or tagged copies.
fn is_among_outputs(path: &Path, model: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (path.canonicalize(), folder_of(model).canonicalize()) else { return false };
    let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let (name, own, stem) = (text(path.file_name()), text(model.file_name()), text(model.file_stem()));
    let is_copy = [format!("{own}.best-"), format!("{own}.dev."), format!("{stem}.iter")]
        .iter()
        .any(|start| name.starts_with(start));
    folder_of(&path) == folder && (name == own || (is_copy && path.extension() == model.extension()))
}
