//! Who may read a file that takes another's place, or that lies beside one and tells as much.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};

/// The attribute with a file's access control list. Where there is one, the mode's group bits are only its mask.
const LIST: &str = "system.posix_acl_access";
const LONGEST_LIST: usize = 1 << 16;

/// What the tools put after a file's name for its companions.
const SUFFIXES: [&str; 9] =
    ["checkpoint", "set-aside", "corpus", "lock", "partial", "progress", "data", "decoder.yml", "yml"];

/// A file's owner, group, mode and access control list.
#[derive(Clone, Debug)]
pub struct Access {
    owner: u32,
    group: u32,
    mode: u32,
    list: Option<Vec<u8>>,
}

impl Access {
    /// The mode with which a file is made, so that nobody opens it before it is given its own.
    pub const PRIVATE: u32 = 0o600;

    fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok().filter(|found| found.is_file())?;
        let mut list = vec![0; LONGEST_LIST];
        let list = getxattr(path, LIST, &mut list[..]).ok().map(|length| list[..length].to_vec());
        Some(Self { owner: found.uid(), group: found.gid(), mode: found.mode() & 0o777, list })
    }

    /// What `path` has, but no more than the file has that it belongs to: `principal`, or else the one that its name
    /// shows. `None` if neither exists, which leaves it to the umask.
    pub fn due_to(path: &Path, principal: Option<&Path>) -> Option<Self> {
        let principal = principal.map(Path::to_owned).or_else(|| principal_of(path));
        match (Self::of(path), principal.and_then(|principal| Self::due_to(&principal, None))) {
            (own, None) => own,
            (own, Some(most)) => {
                // Its owner must be able to open it again, even beside a file that is only to be read.
                let mode = most.mode & own.map_or(0o666, |own| own.mode) | Self::PRIVATE;
                Some(Self { mode, ..most })
            }
        }
    }

    /// Gives `file` as much of it as this user and the file system allow, and never more than it.
    pub fn give_to(&self, file: &File) {
        let has_group = fchown(file, Some(self.owner), Some(self.group))
            .or_else(|_| fchown(file, None, Some(self.group)))
            .is_ok();
        // A list that it has inherited from the folder may name more readers.
        let _ = fremovexattr(file, LIST);
        let give_list = |list: &Vec<u8>| fsetxattr(file, LIST, list, XattrFlags::empty()).is_ok();
        let mode = if has_group && self.list.as_ref().is_none_or(give_list) {
            self.mode
        } else {
            // The group's rights were meant for other people.
            self.mode & (0o707 | (self.mode & 0o7) << 3)
        };
        let _ = file.set_permissions(Permissions::from_mode(mode));
    }
}

/// Opens a companion that grows in place, and makes it if it is missing.
pub fn append_to_companion(path: &Path) -> io::Result<File> {
    let access = Access::due_to(path, None);
    let mode = if access.is_some() { Access::PRIVATE } else { 0o666 };
    let file = File::options().append(true).create(true).mode(mode).open(path)?;
    // What a link in its place leads to is not ours to give away.
    let is_ours = !path.is_symlink() && file.metadata()?.nlink() == 1;
    access.filter(|_| is_ours).inspect(|access| access.give_to(&file));
    Ok(file)
}

/// The file that `path` is named as a companion of.
fn principal_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.as_bytes();
    let named = |name: &[u8]| Some(path.with_file_name(OsStr::from_bytes(name)));
    let without = |suffix: &&str| name.strip_suffix(suffix.as_bytes())?.strip_suffix(b".");
    if let Some(name) = SUFFIXES.iter().find_map(without).filter(|name| !matches!(*name, b"" | b"." | b".."))
    {
        return named(name);
    }
    // Marian's copies of `model.npz` are `model.iter500.npz`, `model.npz.best-bleu.npz` and `model.npz.dev.npz`.
    let (stem, extension) = (Path::new(path.file_stem()?), path.extension()?);
    let (first, tag) = (stem.file_stem()?.as_bytes(), stem.extension()?.as_bytes());
    if tag.strip_prefix(b"iter").is_some_and(|update| update.iter().all(u8::is_ascii_digit)) {
        named(&[first, b".", extension.as_bytes()].concat())
    } else if tag == b"dev" || tag.starts_with(b"best-") {
        named(first).filter(|model| model.extension() == Some(extension))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_companion_is_known_by_its_name() {
        let principal = |name: &str| principal_of(&Path::new("run").join(name));
        for name in
            ["m.npz.checkpoint", "m.npz.decoder.yml", "m.iter20.npz", "m.npz.best-bleu.npz", "m.npz.dev.npz"]
        {
            assert_eq!(principal(name), Some("run/m.npz".into()), "{name}");
        }
        for name in ["m.npz", "m.npz.csv", "corpus.dev.en", "m.iteration.npz", ".lock", "...lock", "block"] {
            assert_eq!(principal(name), None, "{name}");
        }
    }
}
