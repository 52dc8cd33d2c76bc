//! The names of drafts, and removing those of writers that were killed.
//!
//! A name is `.draft-TARGET~HOST-PROCESS-RANDOM`. A writer holds a lock on a lasting draft, and none that is locked
//! goes. Its own host also asks whether the process lives. Other hosts wait until it is old, as some shared file
//! systems keep locks to one host.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirEntry, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, gethostname};

use super::place::folder_of;

/// How the name of an unfinished file starts. Code that lists a folder skips such names.
pub const DRAFT_PREFIX: &str = ".draft-";
const OLD: Duration = Duration::from_secs(24 * 3600);
/// How much of its target's name fits into a draft's.
const NAME_BYTES: usize = 200;

/// Stands for all processes that know each other by the same ids: those of one host, boot and container.
static HOST: LazyLock<u32> = LazyLock::new(|| {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let container = fs::metadata("/proc/self/ns/pid").map_or(0, |found| found.ino());
    let name = gethostname().unwrap_or_default();
    crc32fast::hash(&[&boot[..], &container.to_le_bytes(), name.as_encoded_bytes()].concat())
});

fn start_of_names(target: &Path) -> String {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    format!("{DRAFT_PREFIX}{}~", &name[..name.floor_char_boundary(NAME_BYTES)])
}

/// What comes before the random letters in the names of this process's drafts of `target`.
pub fn prefix(target: &Path) -> OsString {
    format!("{}{:08x}-{}-", start_of_names(target), *HOST, std::process::id()).into()
}

/// The host and the process in a draft's name.
fn writer_of(name: &str) -> Option<(u32, Pid)> {
    let (_, writer) = name.strip_prefix(DRAFT_PREFIX)?.rsplit_once('~')?;
    let [host, process, _] = Vec::from_iter(writer.split('-')).try_into().ok()?;
    let host = u32::from_str_radix(host, 16).ok().filter(|_| host.len() == 8)?;
    Some((host, Pid::from_raw(process.parse().ok()?)))
}

/// A killed process keeps its id until its parent asks for it, which in a container may be never.
fn has_ended(process: Pid) -> bool {
    /// `PF_EXITING`, among the flags that are the seventh field after the command's name.
    const EXITING: u32 = 4;
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let flags =
        status.rsplit_once(')').and_then(|(_, fields)| fields.split_whitespace().nth(6)?.parse::<u32>().ok());
    flags.is_some_and(|flags| flags & EXITING != 0) || kill(process, None) == Err(Errno::ESRCH)
}

fn is_locked(entry: &DirEntry) -> bool {
    File::open(entry.path())
        .map_or(true, |file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn is_old(entry: &DirEntry) -> bool {
    let age = entry.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
    age > Some(OLD)
}

/// Nobody else is writing the drafts whose names begin with `unshared`.
fn sweep(folder: &Path, unshared: Option<&str>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if !name.starts_with(DRAFT_PREFIX) || !entry.file_type().is_ok_and(|kind| kind.is_file()) {
            continue;
        }
        let is_left = match writer_of(&name) {
            Some((host, process)) if host == *HOST => has_ended(process),
            _ if unshared.is_some_and(|start| name.starts_with(start)) => true,
            Some(_) => is_old(&entry),
            None => false,
        };
        if is_left && !is_locked(&entry) {
            // One that stays costs only space.
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Sweeps the folder of `target`.
pub fn sweep_beside(target: &Path) {
    sweep(folder_of(target), None);
}

/// The same, unless this process has done so before: a listing costs more than a record.
pub fn sweep_once(target: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(folder_of(target).to_owned()) {
        sweep_beside(target);
    }
}

/// Sweeps the folder of a `target` that nobody else is writing.
pub fn sweep_as_sole_writer(target: &Path) {
    sweep(folder_of(target), Some(&start_of_names(target)));
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_the_drafts_of_dead_writers_go() {
        let folder = tempfile::tempdir().unwrap();
        let mut ended = Command::new("true").spawn().unwrap();
        ended.wait().unwrap();
        let draft =
            |target: &str, host: u32, process: u32| format!(".draft-{target}~{host:08x}-{process}-abcdef");
        let make = |name: &str, age: Duration| {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::now() - age).unwrap();
            (file, folder.path().join(name))
        };
        let (here, there, new, old) = (*HOST, !*HOST, Duration::ZERO, 2 * OLD);
        let mut zombie = Command::new("true").stdout(Stdio::piped()).spawn().unwrap();
        zombie.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        let gone = [
            make(&draft("a", here, ended.id()), new),
            make(&draft("a", here, zombie.id()), new),
            make(&draft("a", there, 1), old),
        ];
        let unshared = [make(&draft("model", there, 1), new), make(".draft-model~abcdef", new)];
        let kept = [
            make(&draft("a", there, 2), old),
            make(&draft("model", there, 2), old),
            make(&draft("a", there, ended.id()), new),
            make(&draft("model", here, std::process::id()), old),
            make(&draft("model.checkpoint", there, 1), new),
            make(".draft-thesis", old),
        ];
        kept[..2].iter().for_each(|(file, _)| file.lock().unwrap());
        let count = |files: &[(File, PathBuf)]| files.iter().filter(|(_, path)| path.exists()).count();
        sweep_once(&folder.path().join("model"));
        assert_eq!([count(&gone), count(&unshared), count(&kept)], [0, 2, kept.len()]);
        sweep_as_sole_writer(&folder.path().join("model"));
        assert_eq!([count(&unshared), count(&kept)], [0, kept.len()]);
        zombie.wait().unwrap();
    }
}
