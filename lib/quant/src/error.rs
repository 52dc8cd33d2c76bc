//! What can go wrong with a model, its samples or the runtime.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Each message names the place and the cure.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("{0}")]
    Settings(String),
    #[error(
        "cannot load ONNX Runtime ({0}); run scripts/setup, or `pip install --no-deps --target FOLDER onnxruntime` \
         and set ORT_DYLIB_PATH to that folder"
    )]
    NoRuntime(String),
    #[error("{}: cannot write it: {error}; check its folder and the free space", path.display())]
    Write { path: PathBuf, error: std::io::Error },
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::file(path, format!("{error}; check the path"))
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Write { path: path.to_owned(), error }
    }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Write { .. })
    }
}
