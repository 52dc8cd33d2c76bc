//! A file on its way to a place.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
use tempfile::{Builder, TempPath};

use super::access::Access;
use super::leftovers;
use super::place::folder_of;

pub struct Draft {
    pub file: File,
    /// It is removed when this is dropped. A draft without one vanishes with its process, however that ends.
    name: Option<TempPath>,
    place: PathBuf,
}

/// The umask applies to a new file; a temporary file's default would lock colleagues out.
fn first_mode(access: Option<&Access>) -> u32 {
    if access.is_some() { Access::PRIVATE } else { 0o666 }
}

/// The one path of a file without a name.
fn handle(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Draft {
    /// One that is written and committed at once.
    pub fn brief(place: &Path, access: Option<&Access>) -> io::Result<Self> {
        leftovers::sweep_once(place);
        let (file, name) = Builder::new()
            .prefix(&leftovers::prefix(place))
            .permissions(Permissions::from_mode(first_mode(access)))
            .tempfile_in(folder_of(place))?
            .into_parts();
        access.inspect(|access| access.give_to(&file));
        Ok(Self { file, name: Some(name), place: place.to_owned() })
    }

    /// One that may be open for long. It has no name if the file system allows that, as NFS does not.
    pub fn lasting(place: &Path, access: Option<&Access>) -> io::Result<Self> {
        leftovers::sweep_once(place);
        let (flags, mode) = (OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, first_mode(access));
        let draft = match rustix::fs::open(folder_of(place), flags, Mode::from_raw_mode(mode)).map(File::from)
        {
            Ok(file) if handle(&file).exists() => Self { file, name: None, place: place.to_owned() },
            _ => Self::brief(place, access)?,
        };
        // It tells other hosts that the writer lives. Where there are no locks, they go by its age.
        let _ = draft.file.try_lock();
        Ok(draft)
    }

    /// Syncs it, and gives its name and its place. The file comes too, as it holds the lock.
    pub fn finish(self) -> io::Result<(File, TempPath, PathBuf)> {
        let Self { file, name, place } = self;
        let link = |name: &Path| Ok(linkat(CWD, handle(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        file.sync_all()?;
        let name = match name {
            Some(name) => name,
            None => {
                let named =
                    Builder::new().prefix(&leftovers::prefix(&place)).make_in(folder_of(&place), link)?;
                // Its count of names is part of the file, and so has to be synced too.
                file.sync_all()?;
                named.into_temp_path()
            }
        };
        Ok((file, name, place))
    }
}
