//! This machine: its name, its hardware, and the lock that gives a benchmark the machine to itself.
//!
//! The lock is a pair of `flock`s on local files, so the kernel frees it when its holder dies. Trials share it and a
//! benchmark holds it alone. A benchmark that waits holds the gate, so that a stream of trials cannot starve it.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use crate::Error;

/// Set for commands that run under the lock, so that a stage nested in one does not wait for its own parent.
pub const HELD_VARIABLE: &str = "MUSTER_HOST_HELD";
const PATH_VARIABLE: &str = "MUSTER_HOST_LOCK";
/// Not `$TMPDIR`, which Slurm makes anew for each job.
const FOLDERS: [&str; 2] = ["/dev/shm", "/tmp"];
const PACE: Duration = Duration::from_millis(5);

/// The host name.
pub fn name() -> String {
    nix::unistd::gethostname()
        .map_or_else(|_| "unknown".to_owned(), |name| name.to_string_lossy().into_owned())
}

/// The processor and its count: what must match for two machines' latencies to be compared.
pub fn hardware() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let fields = || {
        info.lines().filter_map(|line| line.split_once(':')).map(|(key, value)| (key.trim(), value.trim()))
    };
    let first = |wanted: &str| fields().find(|(key, _)| *key == wanted).map(|(_, value)| value);
    // Virtual machines often give one name to several generations.
    let generation =
        first("cpu family").zip(first("model")).map(|(family, model)| format!(" ({family}/{model})"));
    let name = first("model name").or_else(|| first("CPU part")).unwrap_or(env::consts::ARCH);
    format!(
        "{name}{}, {} CPUs",
        generation.unwrap_or_default(),
        fields().filter(|(key, _)| *key == "processor").count()
    )
}

/// Whether this process may run on a CPU.
pub fn may_use_cpu(cpu: usize) -> bool {
    nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0))
        .and_then(|allowed| allowed.is_set(cpu))
        .unwrap_or(false)
}

/// What the machine is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Beside other trials.
    Trial,
    /// Alone.
    Benchmark,
}

/// A turn on the machine, until it is dropped. The default one excludes nobody.
#[derive(Debug, Default)]
pub struct Turn {
    _locked: Option<File>,
}

/// Opens before it creates: in a shared folder, Linux refuses `O_CREAT` on another user's file.
fn open(path: &Path) -> Result<File, Error> {
    let create =
        || File::create_new(path).inspect(|file| drop(file.set_permissions(Permissions::from_mode(0o644))));
    let opened = File::open(path).or_else(|_| create()).or_else(|_| File::open(path));
    opened.map_err(|source| Error::Lock { path: path.to_owned(), source })
}

fn lock_path() -> PathBuf {
    let folder = FOLDERS.iter().map(Path::new).find(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    env::var_os(PATH_VARIABLE)
        .filter(|path| !path.is_empty())
        .map_or_else(|| folder.join("muster-host.lock"), PathBuf::from)
}

impl Turn {
    /// Waits for a turn, for as long as `keeps_waiting` says; `None` if it gave up.
    pub fn take(purpose: Use, keeps_waiting: impl FnMut() -> bool) -> Result<Option<Self>, Error> {
        match env::var_os(HELD_VARIABLE) {
            Some(_) => Ok(Some(Self::default())),
            None => Self::take_at(&lock_path(), purpose, keeps_waiting),
        }
    }

    fn take_at(
        path: &Path,
        purpose: Use,
        mut keeps_waiting: impl FnMut() -> bool,
    ) -> Result<Option<Self>, Error> {
        let (gate, lock) = (open(&path.with_extension("gate"))?, open(path)?);
        for file in [&gate, &lock] {
            loop {
                match if purpose == Use::Trial { file.try_lock_shared() } else { file.try_lock() } {
                    Ok(()) => break,
                    Err(TryLockError::WouldBlock) if keeps_waiting() => thread::sleep(PACE),
                    Err(TryLockError::WouldBlock) => return Ok(None),
                    Err(TryLockError::Error(source)) => {
                        return Err(Error::Lock { path: path.into(), source });
                    }
                }
            }
        }
        Ok(Some(Self { _locked: Some(lock) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_share_the_host_and_queue_behind_a_waiting_benchmark() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("host.lock");
        let at_once = |purpose| Turn::take_at(&path, purpose, || false).unwrap();
        let mut trials = vec![at_once(Use::Trial).unwrap(), at_once(Use::Trial).unwrap()];
        assert!(at_once(Use::Benchmark).is_none());

        let benchmark = Turn::take_at(&path, Use::Benchmark, || {
            assert!(at_once(Use::Trial).is_none());
            trials.pop().is_some()
        });
        assert!(benchmark.as_ref().unwrap().is_some() && trials.is_empty());
        assert!(at_once(Use::Trial).is_none() && at_once(Use::Benchmark).is_none());
        drop(benchmark);
        assert!(at_once(Use::Trial).is_some());
    }
}
