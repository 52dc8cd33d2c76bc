//! Where a file lies.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Where a file that is written to `path` lies, or would lie: at the end of any symbolic links.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut place = path.to_owned();
    // The links in /proc, to which /dev/stdout leads, stand for open files and not for their paths.
    let is_in_proc =
        |link: &Path| folder_of(link).canonicalize().is_ok_and(|folder| folder.starts_with("/proc"));
    while place.is_symlink() && !is_in_proc(&place) {
        // The kernel refuses a circle of links, and one that a stranger has put into a folder such as /tmp.
        match place.metadata() {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => place = folder_of(&place).join(fs::read_link(&place)?),
        }
    }
    Ok(place)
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
