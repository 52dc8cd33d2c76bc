//! Files that appear whole or not at all: written beside their target, synced, then renamed.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// How the name of an unfinished file starts. Code that lists a folder skips such names.
pub const DRAFT_PREFIX: &str = ".draft-";

/// A file under construction. Dropping it without [`AtomicFile::commit`] leaves the target as it was.
#[derive(Debug)]
pub struct AtomicFile {
    draft: BufWriter<NamedTempFile>,
    target: PathBuf,
}

impl AtomicFile {
    /// Starts a draft in the target's folder, which must exist.
    pub fn create(target: &Path) -> io::Result<Self> {
        Self::with_prefix(target, DRAFT_PREFIX)
    }

    /// Like [`AtomicFile::create`], for a large file that nobody else is writing. It first removes the drafts
    /// that killed writers of `target` left, which would otherwise fill the disk.
    pub fn create_as_sole_writer(target: &Path) -> io::Result<Self> {
        let name = target.file_name().unwrap_or_default();
        let prefix = format!("{DRAFT_PREFIX}{:.200}~", name.to_string_lossy());
        for entry in fs::read_dir(folder_of(target))?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                // One that stays costs only space.
                let _ = fs::remove_file(entry.path());
            }
        }
        Self::with_prefix(target, &prefix)
    }

    fn with_prefix(target: &Path, prefix: &str) -> io::Result<Self> {
        // The umask applies, as for any new file; a temporary file's default would lock colleagues out.
        let draft = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(target))?;
        Ok(Self { draft: BufWriter::new(draft), target: target.to_owned() })
    }

    /// Replaces the target, and returns once the change would survive a power cut.
    pub fn commit(self) -> io::Result<()> {
        Self::synced(self.draft)?.persist(&self.target)?;
        sync_folder(folder_of(&self.target))
    }

    /// Like [`AtomicFile::commit`], but only if the target does not exist; says whether it did so.
    /// Of several processes at most one succeeds, on NFS too, where this falls back to a hard link.
    pub fn commit_if_absent(self) -> io::Result<bool> {
        match Self::synced(self.draft)?.persist_noclobber(&self.target) {
            Ok(_) => sync_folder(folder_of(&self.target)).map(|()| true),
            Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
        }
    }

    fn synced(draft: BufWriter<NamedTempFile>) -> io::Result<NamedTempFile> {
        let draft = draft.into_inner().map_err(io::IntoInnerError::into_error)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.flush()
    }
}

/// Replaces `target` with `bytes`.
pub fn write(target: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = AtomicFile::create(target)?;
    file.write_all(bytes)?;
    file.commit()
}

/// Makes a folder's entries durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder; their renames are synchronous already.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// The folder that holds `path`: `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sole_writer_sweeps_only_its_own_drafts() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["model", "model.checkpoint", "model"] {
            std::mem::forget(AtomicFile::create_as_sole_writer(&folder.path().join(name)).unwrap());
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn an_abandoned_draft_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("model");
        write(&target, b"old").unwrap();
        let mut draft = AtomicFile::create(&target).unwrap();
        draft.write_all(b"half").unwrap();
        drop(draft);
        assert_eq!(fs::read(&target).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        write(&target, b"new").unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"new");
    }
}
