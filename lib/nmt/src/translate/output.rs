//! Where the answers go. A file appears only when whole, and until then grows beside its place, with a note of
//! how far it has come.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use muster_formats::atomic;
use muster_formats::lock::{WriterLock, beside};
use muster_formats::paths::{is_standard_output, is_stream};
use serde::{Deserialize, Serialize};

use super::input::{Input, Mark};
use crate::{Defect, Error, FileSet, Note, Observer, Purpose};

pub enum Output {
    Standard,
    /// A pipe or a device, which must not be replaced by a file.
    Stream(PathBuf, File),
    File(Resumable),
}

#[derive(Serialize, Deserialize)]
struct Progress {
    /// A hash of the model and the task.
    task: u64,
    read: Mark,
    bytes: u64,
}

pub struct Resumable {
    path: PathBuf,
    partial: File,
    progress: Progress,
    _lock: WriterLock,
}

/// A link stays, and the file that it names is replaced.
fn behind_links(path: &Path) -> Result<PathBuf, Error> {
    atomic::follow_links(path).map_err(|error| Defect::Unwritable(error).at(path))
}

/// Refuses `files` that clash with each other, with the output at `path`, or with those that lie beside it.
pub fn check(path: &Path, mut files: FileSet) -> Result<(), Error> {
    if !is_standard_output(path) && !is_stream(path) {
        let path = behind_links(path)?;
        files.add(Purpose::Answers, ["partial", "progress", "lock"].map(|suffix| beside(&path, suffix)));
        files.add(Purpose::Answers, [path]);
    }
    files.check()
}

impl Output {
    /// If it resumes an earlier run of the same `task`, `input` is moved past the lines that were answered.
    pub fn open(
        path: &Path,
        input: &mut Input,
        task: impl FnOnce() -> Result<u64, Error>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let unwritable = |error| Defect::Unwritable(error).at(path);
        if is_standard_output(path) {
            return Ok(Self::Standard);
        } else if is_stream(path) {
            let file = File::options().write(true).open(path).map_err(unwritable)?;
            return Ok(Self::Stream(path.into(), file));
        }
        let mut progress = Progress { task: task()?, read: Mark::default(), bytes: 0 };
        let path = behind_links(path)?;
        let lock =
            WriterLock::acquire(&path).map_err(unwritable)?.ok_or_else(|| Defect::BeingWritten.at(&path))?;
        let partial = atomic::append_to_companion(&beside(&path, "partial")).map_err(unwritable)?;
        let stored = fs::read(beside(&path, "progress")).unwrap_or_default();
        if let Ok(earlier) = serde_json::from_slice::<Progress>(&stored) {
            let is_whole = partial.metadata().is_ok_and(|found| found.len() >= earlier.bytes);
            if earlier.task == progress.task && is_whole && input.skip_to(earlier.read)? {
                observer.note(Note::Resuming(earlier.read.lines));
                progress = earlier;
            } else {
                observer.note(Note::OtherOutput(path.clone()));
                fs::remove_file(beside(&path, "progress")).map_err(unwritable)?;
            }
        }
        partial.set_len(progress.bytes).map_err(unwritable)?;
        Ok(Self::File(Resumable { path, partial, progress, _lock: lock }))
    }

    /// Adds the answers to the lines up to `read`.
    pub fn put(&mut self, answers: &[u8], read: Mark) -> Result<(), Error> {
        match self {
            Self::Standard => io::stdout().write_all(answers).map_err(Error::StandardOutput),
            Self::Stream(path, file) => file.write_all(answers).map_err(Error::writing(path)),
            Self::File(file) => file.put(answers, read).map_err(Error::writing(&file.path)),
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        if let Self::File(Resumable { path, .. }) = &self {
            atomic::promote(&beside(path, "partial"), path).map_err(Error::writing(path))?;
            // An empty input leaves none.
            let _ = fs::remove_file(beside(path, "progress"));
        }
        Ok(())
    }
}

impl Resumable {
    fn put(&mut self, answers: &[u8], read: Mark) -> io::Result<()> {
        self.partial.write_all(answers)?;
        self.partial.sync_data()?;
        self.progress = Progress { read, bytes: self.progress.bytes + answers.len() as u64, ..self.progress };
        atomic::write(&beside(&self.path, "progress"), &serde_json::to_vec(&self.progress)?)
    }
}
