//! The files of a fit, which rank 0 alone touches: the model, and beside it a lock and a checkpoint.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use muster::exit::Failure;
use muster_formats::atomic;
use muster_formats::lock::{WriterLock, beside};

pub struct Files {
    model: PathBuf,
    pub checkpoint: PathBuf,
    _lock: WriterLock,
}

impl Files {
    /// Makes sure, before any work is done, that `model` can be written and that nobody else is writing it.
    pub fn claim<'a>(model: &Path, mut inputs: impl Iterator<Item = &'a PathBuf>) -> Result<Self, Failure> {
        let refuse = |reason: &str| Failure::bad_input(format!("{}: {reason}", model.display()));
        if model == Path::new("-") || model.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse("a model is a plain file; give --model the path of one"));
        }
        if let Ok(model) = model.canonicalize()
            && inputs.any(|input| input.canonicalize().is_ok_and(|input| input == model))
        {
            return Err(refuse("the model would replace this table; give --model another path"));
        }
        let lock = WriterLock::acquire(model)
            .map_err(|error| {
                refuse(&format!(
                    "cannot write there: {error}; give --model a path in a folder that exists and is writable"
                ))
            })?
            .ok_or_else(|| {
                refuse("another pgbm-fit is training this model; wait for it, or give --model another path")
            })?;
        Ok(Self { model: model.to_owned(), checkpoint: beside(model, "checkpoint"), _lock: lock })
    }

    /// The checkpoint's bytes: none if there is no checkpoint.
    pub fn read_checkpoint(&self) -> Result<Vec<u8>, Failure> {
        match fs::read(&self.checkpoint) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| failure(&self.checkpoint, "read", &error)),
        }
    }

    pub fn write_checkpoint(&self, bytes: &[u8]) -> Result<(), Failure> {
        atomic::write(&self.checkpoint, bytes).map_err(|error| failure(&self.checkpoint, "write", &error))
    }

    /// Replaces the model, and then removes the checkpoint that led to it.
    pub fn write_model(self, bytes: &[u8]) -> Result<(), Failure> {
        atomic::write(&self.model, bytes).map_err(|error| failure(&self.model, "write", &error))?;
        match fs::remove_file(&self.checkpoint) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(failure(&self.checkpoint, "remove", &error))
            }
            _ => Ok(()),
        }
    }
}

fn failure(path: &Path, verb: &str, error: &io::Error) -> Failure {
    Failure::failed(format!("{}: cannot {verb} it: {error}", path.display()))
}
