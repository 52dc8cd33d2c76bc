//! Files that appear whole or not at all: written beside their target, synced, then renamed.
//!
//! To its users that looks like writing in place: a link is followed, and the file keeps its mode and owners.

mod access;
mod draft;
mod leftovers;
mod place;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use access::Access;
pub use access::append_to_companion;
use draft::Draft;
pub use leftovers::DRAFT_PREFIX;
pub(crate) use leftovers::sweep_beside;
pub use place::{folder_of, follow_links, sync_folder};

/// A file up to this size waits in memory, and has a draft only while it is committed.
const BUFFER_BYTES: usize = 64 << 10;

/// A file under construction. Dropping it without [`AtomicFile::commit`] leaves the target as it was.
pub struct AtomicFile {
    target: PathBuf,
    principal: Option<PathBuf>,
    buffer: Vec<u8>,
    sink: Option<Sink>,
}

enum Sink {
    Draft(Draft),
    /// A pipe or a device, which must not be replaced by a file.
    Stream(File),
}

impl Sink {
    fn file(&self) -> &File {
        match self {
            Self::Draft(Draft { file, .. }) | Self::Stream(file) => file,
        }
    }
}

impl AtomicFile {
    /// Starts a file in the target's folder, which must exist. Flushing it shows early whether it can be written.
    pub fn create(target: &Path) -> io::Result<Self> {
        rustix::fs::access(folder_of(target), rustix::fs::Access::EXISTS)?;
        Ok(Self { target: target.to_owned(), principal: None, buffer: Vec::new(), sink: None })
    }

    /// Like [`AtomicFile::create`], for a large file that nobody else is writing. It first removes the drafts
    /// that killed writers of `target` left, on any host, which would otherwise fill the disk.
    pub fn create_as_sole_writer(target: &Path) -> io::Result<Self> {
        leftovers::sweep_as_sole_writer(&follow_links(target)?);
        Self::create(target)
    }

    /// Keeps it from all who cannot read `principal`. A file that is named after its principal, as `MODEL.checkpoint`
    /// is, needs no such call.
    #[must_use]
    pub fn as_companion_of(self, principal: &Path) -> Self {
        Self { principal: Some(principal.to_owned()), ..self }
    }

    /// Replaces the target, and returns once the change would survive a power cut.
    pub fn commit(mut self) -> io::Result<()> {
        let has_lasted = self.sink.is_some();
        let sink = self.sink.take().map_or_else(|| self.open(Draft::brief), Ok)?;
        sink.file().write_all(&self.buffer)?;
        let Sink::Draft(draft) = sink else { return Ok(()) };
        // The target may have been made private since the draft was started.
        has_lasted.then(|| self.access()).flatten().inspect(|access| access.give_to(&draft.file));
        let (_open, name, place) = draft.finish()?;
        name.persist(&place)?;
        sync_folder(folder_of(&place))
    }

    /// Like [`AtomicFile::commit`], but only if the target does not exist; says whether it did so.
    /// Of several processes at most one succeeds, on NFS too, where this falls back to a hard link.
    pub fn commit_if_absent(self) -> io::Result<bool> {
        let draft = match self.sink {
            Some(Sink::Draft(draft)) => draft,
            Some(Sink::Stream(_)) => return Ok(false),
            // There is nothing to take after, so a record costs no look at its target.
            None => Draft::brief(&self.target, None)?,
        };
        (&draft.file).write_all(&self.buffer)?;
        let (_open, name, place) = draft.finish()?;
        match name.persist_noclobber(&place) {
            Ok(()) => sync_folder(folder_of(&place)).map(|()| true),
            Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
        }
    }

    fn access(&self) -> Option<Access> {
        Access::due_to(&self.target, self.principal.as_deref())
    }

    fn open(&self, start: fn(&Path, Option<&Access>) -> io::Result<Draft>) -> io::Result<Sink> {
        let place = follow_links(&self.target)?;
        if place.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return File::options().append(true).open(place).map(Sink::Stream);
        }
        start(&place, self.access().as_ref()).map(Sink::Draft)
    }

    /// Writes what has waited, and then `bytes`.
    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let sink = self.sink.take().map_or_else(|| self.open(Draft::lasting), Ok)?;
        let mut file = self.sink.insert(sink).file();
        file.write_all(&self.buffer)?;
        self.buffer.clear();
        file.write_all(bytes)
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.spill(bytes)?;
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.spill(&[])
    }
}

/// Puts a `whole` file, which is synced already, in the place of `target`, and as durably as a commit.
pub fn promote(whole: &Path, target: &Path) -> io::Result<()> {
    let (place, mut file) = (follow_links(target)?, File::open(whole)?);
    Access::due_to(target, None).inspect(|access| access.give_to(&file));
    match fs::rename(whole, &place) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            let mut copy = AtomicFile::create(target)?;
            io::copy(&mut file, &mut copy)?;
            copy.commit().and_then(|()| fs::remove_file(whole))
        }
        renamed => renamed.and_then(|()| sync_folder(folder_of(&place))),
    }
}

/// Replaces `target` with `bytes`.
pub fn write(target: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = AtomicFile::create(target)?;
    file.write_all(bytes)?;
    file.commit()
}

#[cfg(test)]
mod tests;
