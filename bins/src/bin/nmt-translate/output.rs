//! Where the answers go. A file appears only when whole, and until then grows beside its place, with a note of
//! how far it has come.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use muster::translation::log::note;
use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::Failure;
use muster_formats::atomic;
use muster_formats::lock::{WriterLock, beside};
use muster_nmt::Error;
use muster_nmt::options::Options;
use serde::{Deserialize, Serialize};

use crate::input::{Input, Mark};

pub enum Output<'a> {
    Stream(Destination<'a>),
    File(Resumable),
}

#[derive(Serialize, Deserialize)]
struct Progress {
    /// A hash of the model and the options.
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

fn named_in(options: &Options) -> Result<&Path, Error> {
    Ok(Path::new(match options.text("output")? {
        "" | "stdout" | "/dev/stdout" => "-",
        path => path,
    }))
}

fn is_stream(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file())
}

/// A link stays, and the file that it names is replaced.
fn behind_links(path: &Path) -> Result<PathBuf, Failure> {
    atomic::follow_links(path).map_err(|error| {
        Failure::bad_input(format!("{}: cannot write it: {error}; check the link", path.display()))
    })
}

/// Refuses an `--output` or a `--log` that would change one of `inputs`, also by the files that lie beside it.
pub fn spare(options: &Options, inputs: &[PathBuf]) -> Result<(), Failure> {
    let (path, log) = (behind_links(named_in(options)?)?, options.path("log")?);
    if let Some(log) = &log {
        spare_inputs("--log", log, inputs)?;
    }
    if is_stream(&path) {
        return Ok(());
    }
    let companions = ["partial", "progress", "lock"].map(|suffix| beside(&path, suffix));
    for output in [&path].into_iter().chain(&companions) {
        if log.as_ref() == Some(output) {
            return Err(options.fault("log", "--output writes that file; give another path").into());
        }
        spare_inputs("--output", output, inputs.iter().chain(&log))?;
    }
    Ok(())
}

impl<'a> Output<'a> {
    /// If it resumes an earlier run, `input` is moved past the lines that were answered.
    pub fn open(
        options: &'a Options,
        inputs: &[PathBuf],
        input: &mut Input,
        task: impl FnOnce() -> u64,
    ) -> Result<Self, Failure> {
        let path = named_in(options)?;
        if is_stream(path) {
            return Destination::open(path).map(Self::Stream);
        }
        let path = &behind_links(path)?;
        let refuse = |reason: &str| Failure::bad_input(format!("{}: {reason}", path.display()));
        let unwritable = |error: io::Error| refuse(&format!("cannot write it: {error}; check its folder"));
        let lock = WriterLock::acquire(path).map_err(unwritable)?;
        let lock = lock.ok_or_else(|| {
            refuse("another nmt-translate is writing it; wait for that, or give --output another path")
        })?;
        let partial = atomic::append_to_companion(&beside(path, "partial")).map_err(unwritable)?;

        let mut progress = Progress { task: task(), read: Mark::default(), bytes: 0 };
        let earlier = fs::read(beside(path, "progress"))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Progress>(&bytes).ok());
        if let Some(earlier) = earlier {
            let is_whole = partial.metadata().is_ok_and(|found| found.len() >= earlier.bytes);
            if earlier.task == progress.task
                && is_whole
                && input.is_file
                && input.skip_to(earlier.read, inputs)?
            {
                note(format!("resuming after line {}", earlier.read.lines));
                progress = earlier;
            } else {
                note(format!(
                    "the unfinished {} is of another input, model or search; starting afresh",
                    path.display()
                ));
                fs::remove_file(beside(path, "progress")).map_err(unwritable)?;
            }
        }
        partial.set_len(progress.bytes).map_err(unwritable)?;
        Ok(Self::File(Resumable { path: path.to_owned(), partial, progress, _lock: lock }))
    }

    /// Adds the answers to the lines up to `read`.
    pub fn put(&mut self, answers: &[u8], read: Mark) -> Result<(), Failure> {
        match self {
            Self::Stream(stream) => {
                stream.put(answers).and_then(|()| stream.flush().map_err(|error| stream.failure(error)))
            }
            Self::File(file) => Ok(file.put(answers, read).map_err(Error::writing(&file.path))?),
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        match self {
            Self::Stream(stream) => stream.finish(),
            Self::File(file) => Ok(file.finish().map_err(Error::writing(&file.path))?),
        }
    }
}

impl Resumable {
    fn put(&mut self, answers: &[u8], read: Mark) -> io::Result<()> {
        self.partial.write_all(answers)?;
        self.partial.sync_data()?;
        self.progress = Progress { read, bytes: self.progress.bytes + answers.len() as u64, ..self.progress };
        atomic::write(&beside(&self.path, "progress"), &serde_json::to_vec(&self.progress)?)
    }

    fn finish(&self) -> io::Result<()> {
        atomic::promote(&beside(&self.path, "partial"), &self.path)?;
        // An empty input leaves none.
        let _ = fs::remove_file(beside(&self.path, "progress"));
        Ok(())
    }
}
