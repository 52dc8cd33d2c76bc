//! The files of a fit, which rank 0 alone touches: the model, and beside it a lock and a checkpoint.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use muster::boosting::spare_folder;
use muster_cli::destination::spare_inputs;
use muster_cli::exit::Failure;
use muster_formats::atomic::{self, AtomicFile};
use muster_formats::lock::{WriterLock, beside};
use muster_formats::paths::place_of;
use muster_formats::shards::Shards;

use crate::flags::Flags;

pub struct Files {
    model: PathBuf,
    pub checkpoint: PathBuf,
    _lock: WriterLock,
}

impl Files {
    /// Makes sure, before any work is done, that the model can be written, that nobody else is writing it, and that
    /// none of these files is an input.
    pub fn claim(flags: &Flags) -> Result<Self, Failure> {
        let model = &*flags.model;
        let refuse = |reason: &str| Failure::bad_input(format!("{}: {reason}", model.display()));
        let unwritable = |error: io::Error| {
            refuse(&format!(
                "cannot write there: {error}; give --model a path in a folder that exists and is writable"
            ))
        };
        if model == Path::new("-") || !is_for_plain_file(model) {
            return Err(refuse("a model is a plain file; give --model the path of one"));
        }
        let mut inputs =
            Vec::from_iter(flags.valid.iter().chain([&flags.train]).flat_map(|table| files_of(table)));
        for table in &inputs {
            spare_folder("--model", model, table)?;
            flags
                .checkpoint_file()
                .map_or(Ok(()), |checkpoint| spare_folder("--checkpoint", checkpoint, table))?;
        }
        let loss_words = flags.loss.loss_command.iter().flat_map(|line| line.split_whitespace());
        let loss_words = loss_words.map(|word| word.trim_matches(['"', '\'']));
        inputs.extend(loss_words.filter(|&word| word != "-").map(PathBuf::from));
        spare_inputs("--model", model, &inputs)?;
        // To add trees to a model in its place is no mistake.
        inputs.extend(flags.init_model.clone());
        let lock_file = WriterLock::path_for(model).map_err(unwritable)?;
        spare_inputs("--model", &lock_file, &inputs)?;
        let lock = WriterLock::acquire(model).map_err(unwritable)?.ok_or_else(|| {
            refuse("another pgbm-fit is training this model; wait for it, or give --model another path")
        })?;

        let checkpoint = flags.checkpoint_file().map_or_else(|| beside(model, "checkpoint"), Path::to_owned);
        let aside = aside_of(&checkpoint);
        let places = [model, &lock_file, &checkpoint, &aside].map(place_of);
        if !is_for_plain_file(&checkpoint)
            || (2..places.len()).any(|at| places[at].is_none() || places[..at].contains(&places[at]))
        {
            let cure = "give --checkpoint a file of its own in a folder that exists, or no value";
            let path = checkpoint.display();
            return Err(Failure::bad_input(format!("{path}: no checkpoint can go there; {cure}")));
        }
        [&checkpoint, &aside].iter().try_for_each(|output| spare_inputs("--checkpoint", output, &inputs))?;
        Ok(Self { model: model.to_owned(), checkpoint, _lock: lock })
    }

    /// The checkpoint's bytes: none if there is no checkpoint.
    pub fn read_checkpoint(&self) -> io::Result<Vec<u8>> {
        match fs::read(&self.checkpoint) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| named(&self.checkpoint, "read", &error)),
        }
    }

    pub fn write_checkpoint(&self, bytes: &[u8]) -> io::Result<()> {
        let write = |mut file: AtomicFile| file.write_all(bytes).and_then(|()| file.commit());
        AtomicFile::create_as_sole_writer(&self.checkpoint)
            .and_then(|file| write(file.as_companion_of(&self.model)))
            .map_err(|error| named(&self.checkpoint, "write", &error))
    }

    /// Moves a checkpoint that is of no use to this run out of its way, and says where to.
    pub fn set_checkpoint_aside(&self) -> io::Result<PathBuf> {
        let aside = aside_of(&self.checkpoint);
        // It must not take the mode of an earlier one.
        let _ = fs::remove_file(&aside);
        atomic::follow_links(&self.checkpoint)
            .and_then(|checkpoint| atomic::promote(&checkpoint, &aside))
            .map_err(|error| named(&self.checkpoint, "move", &error))?;
        Ok(aside)
    }

    /// Replaces the model, removes the checkpoint that led to it, and gives up the lock.
    pub fn write_model(self, bytes: &[u8]) -> io::Result<()> {
        atomic::write(&self.model, bytes).map_err(|error| named(&self.model, "write", &error))?;
        // This sweeps the draft that a kill during a checkpoint leaves.
        drop(AtomicFile::create_as_sole_writer(&self.checkpoint));
        // A link to it stays, for the next checkpoint.
        match atomic::follow_links(&self.checkpoint).and_then(fs::remove_file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(named(&self.checkpoint, "remove", &error))
            }
            _ => Ok(()),
        }
    }
}

/// A table's file, or those of its shards that are here.
fn files_of(table: &Path) -> Vec<PathBuf> {
    match Shards::of(table) {
        Some(shards) => shards.present().into_iter().map(|rank| shards.path(rank)).collect(),
        None => vec![table.to_owned()],
    }
}

fn aside_of(checkpoint: &Path) -> PathBuf {
    checkpoint.with_extension("set-aside")
}

/// Whether `path` leads to a plain file, or to none yet.
fn is_for_plain_file(path: &Path) -> bool {
    let found = atomic::follow_links(path).and_then(fs::symlink_metadata);
    !found.is_ok_and(|found| !found.is_file())
}

fn named(path: &Path, verb: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: cannot {verb} it: {error}", path.display()))
}
