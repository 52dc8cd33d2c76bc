//! Why training or translating cannot go on.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Each message names the place and the cure.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Gpu(#[from] muster_gpu::Error),
    /// `origin` is a flag, or a key with its file and line.
    #[error("{origin}: {fault}")]
    Option { origin: String, fault: String },
    #[error("{}: cannot read it: {error}; check the path and the file", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error("{}: cannot write it: {error}", path.display())]
    Write { path: PathBuf, error: io::Error },
    /// A file that was read, and cannot be used.
    #[error("{}: {fault}", path.display())]
    File { path: PathBuf, fault: String },
    #[error(transparent)]
    Vocabulary(#[from] crate::vocab::Error),
    #[error(
        "the {what} is not finite in update {update}; the last checkpoint is kept. Lower --learn-rate, \
         lengthen --lr-warmup or set --clip-norm"
    )]
    Diverged { what: &'static str, update: u64 },
}

impl Error {
    pub(crate) fn file(path: &Path, fault: impl Display) -> Self {
        Self::File { path: path.to_owned(), fault: fault.to_string() }
    }

    /// Makes errors of a failed reading of `path`.
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Read { path: path.to_owned(), error }
    }

    /// Makes errors of a failed writing of `path`.
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Write { path: path.to_owned(), error }
    }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        match self {
            Self::Gpu(error) => error.is_bad_input(),
            Self::Write { .. } | Self::Diverged { .. } => false,
            _ => true,
        }
    }
}
