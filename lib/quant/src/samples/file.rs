//! One file of samples. All of them have one shape, so it takes several files to give shapes that vary.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_formats::atomic::{AtomicFile, folder_of};
use muster_tensor::{Array, Format, TensorFile};

use crate::{Error, Problem, Result};

type Arrays<'a> = Vec<Array<'a>>;

self_cell::self_cell! {
    /// Arrays, and the mapped file that they lie in, if there is one.
    struct Tensors {
        owner: Option<TensorFile>,
        #[covariant]
        dependent: Arrays,
    }
}

pub struct SampleFile {
    pub path: PathBuf,
    /// What tells it from the other files of its samples.
    pub stem: OsString,
    tensors: Tensors,
}

/// A file, and those of its samples that count.
#[derive(Clone)]
pub struct Part {
    pub file: Arc<SampleFile>,
    pub rows: Vec<usize>,
}

impl SampleFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = TensorFile::open(path).map_err(Error::in_file(path))?;
        let tensors = Tensors::try_new(Some(file), |file| match file {
            Some(file) if file.holds_binary() => file.arrays(),
            _ => Err(muster_tensor::Error::NotTensors),
        });
        let stem = path.file_stem().unwrap_or_default().to_owned();
        Ok(Self { path: path.to_owned(), stem, tensors: tensors.map_err(Error::in_file(path))? })
    }

    /// `path` names the arrays in messages.
    pub fn in_memory(path: &Path, stem: &str, arrays: Arrays<'static>) -> Self {
        Self { path: path.to_owned(), stem: stem.into(), tensors: Tensors::new(None, |_| arrays) }
    }

    pub fn arrays(&self) -> &[Array<'_>] {
        self.tensors.borrow_dependent()
    }

    pub fn find(&self, name: &str) -> Option<&Array<'_>> {
        self.arrays().iter().find(|array| array.name == name)
    }

    pub fn labels(&self) -> Option<&Array<'_>> {
        let is_label =
            |array: &&Array<'_>| ["label", "labels"].iter().any(|name| array.name.eq_ignore_ascii_case(name));
        self.find("label").or_else(|| self.arrays().iter().find(is_label))
    }

    /// How many samples it has, by which all its tensors must start.
    pub fn count(&self) -> Result<usize> {
        let Some(first) = self.arrays().first() else { return Ok(0) };
        let is_odd =
            |array: &&Array<'_>| array.shape.is_empty() || array.shape.first() != first.shape.first();
        let Some(odd) = self.arrays().iter().find(is_odd) else { return Ok(first.shape[0]) };
        let [first, other] = [first, odd].map(|array| format!("{:?} is {}", array.name, array.description()));
        Err(Problem::Uneven { first, other }.at(&self.path))
    }

    /// Where the tensors that belong to this file lie in `folder`.
    pub fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(&self.stem).with_added_extension("safetensors")
    }

    /// Writes `arrays` there.
    pub fn save_in(&self, folder: &Path, arrays: &[Array<'_>]) -> Result<()> {
        let path = &self.path_in(folder);
        let save = || {
            std::fs::create_dir_all(folder_of(path))?;
            let mut file = AtomicFile::create(path)?;
            Format::Safetensors.write(arrays, None, &mut file).map_err(std::io::Error::other)?;
            file.commit()
        };
        save().map_err(Error::writing(path))
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}
