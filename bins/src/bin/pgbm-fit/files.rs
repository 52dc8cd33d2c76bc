//! The files of a fit, which rank 0 alone touches: the model, and beside it a lock and a checkpoint.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use muster::exit::Failure;
use muster_formats::atomic::{self, AtomicFile};
use muster_formats::lock::{WriterLock, beside};

use crate::flags::Flags;

pub struct Files {
    model: PathBuf,
    pub checkpoint: PathBuf,
    _lock: WriterLock,
}

impl Files {
    /// Makes sure, before any work is done, that `model` can be written and that nobody else is writing it.
    pub fn claim(flags: &Flags) -> Result<Self, Failure> {
        let (model, inputs) = (&*flags.model, || flags.valid.iter().chain([&flags.train]));
        let refuse = |reason: &str| Failure::bad_input(format!("{}: {reason}", model.display()));
        if model == Path::new("-") || model.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse("a model is a plain file; give --model the path of one"));
        }
        if let Ok(model) = model.canonicalize()
            && inputs().any(|input| input.canonicalize().is_ok_and(|input| input == model))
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
        let checkpoint = flags.checkpoint.clone().flatten().unwrap_or_else(|| beside(model, "checkpoint"));
        let place = |path: &Path| Some(atomic::folder_of(path).canonicalize().ok()?.join(path.file_name()?));
        let mut others = inputs().chain(&flags.init_model).chain([&flags.model]);
        if place(&checkpoint).is_none()
            || checkpoint.is_dir()
            || others.any(|other| place(other) == place(&checkpoint))
        {
            let cure = "give --checkpoint a file of its own in a folder that exists, or no value";
            return Err(Failure::bad_input(format!(
                "{}: no checkpoint can go there; {cure}",
                checkpoint.display()
            )));
        }
        Ok(Self { model: model.to_owned(), checkpoint, _lock: lock })
    }

    /// The checkpoint's bytes: none if there is no checkpoint.
    pub fn read_checkpoint(&self) -> Result<Vec<u8>, Failure> {
        match fs::read(&self.checkpoint) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| failure(&self.checkpoint, "read", &error)),
        }
    }

    pub fn write_checkpoint(&self, bytes: &[u8]) -> Result<(), Failure> {
        let write = |mut file: AtomicFile| file.write_all(bytes).and_then(|()| file.commit());
        AtomicFile::create_as_sole_writer(&self.checkpoint)
            .and_then(write)
            .map_err(|error| failure(&self.checkpoint, "write", &error))
    }

    /// Moves a checkpoint that is of no use to this run out of its way, and says where to.
    pub fn set_checkpoint_aside(&self) -> Result<PathBuf, Failure> {
        let aside = self.checkpoint.with_extension("set-aside");
        fs::rename(&self.checkpoint, &aside).map_err(|error| failure(&self.checkpoint, "move", &error))?;
        Ok(aside)
    }

    /// Replaces the model, and then removes the checkpoint that led to it.
    pub fn write_model(self, bytes: &[u8]) -> Result<(), Failure> {
        atomic::write(&self.model, bytes).map_err(|error| failure(&self.model, "write", &error))?;
        // This sweeps the draft that a kill during a checkpoint leaves.
        drop(AtomicFile::create_as_sole_writer(&self.checkpoint));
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
