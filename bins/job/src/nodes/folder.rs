//! A node's private folder, in which MPI finds this program under two other names, and these find the supervisor.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

pub const AGENT: &str = "muster-agent";
pub const RANK: &str = "muster-rank";
pub const SOCKET: &str = "socket";
/// Gives the folder's path to all that a supervisor starts.
pub const VARIABLE: &str = "MUSTER_NODE_FOLDER";
/// Set for ranks that node 0's launcher has started for other nodes too. Each finds its own by a link in that folder.
pub const LODGED: &str = "MUSTER_NODE_LODGED";

const PREFIX: &str = "muster-node.";
const LOG: &str = "log";
/// A socket that nobody listens to is a killed node's if it is this old, and not one that is starting.
const STALE: Duration = Duration::from_secs(60);

/// The link in node 0's `folder` to that of a rank's own node.
pub fn link_of(rank: usize, folder: &Path) -> PathBuf {
    folder.join(format!("rank{rank}"))
}

pub struct Folder(TempDir);

impl Folder {
    /// In memory if it can be, as the ranks' shared memory lies there too.
    pub fn new() -> io::Result<(Self, UnixListener)> {
        Self::within(Path::new("/dev/shm")).or_else(|_| Self::within(&std::env::temp_dir()))
    }

    fn within(parent: &Path) -> io::Result<(Self, UnixListener)> {
        sweep(parent);
        let private = Permissions::from_mode(0o700);
        let folder = Self(tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?);
        for name in [AGENT, RANK] {
            symlink(std::env::current_exe()?, folder.path().join(name))?;
        }
        let listener = UnixListener::bind(folder.path().join(SOCKET))?;
        Ok((folder, listener))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Leads these `ranks` from node 0's folder to this one.
    pub fn lodge(&self, mut ranks: Range<usize>, in_folder: &Path) -> io::Result<()> {
        ranks.try_for_each(|rank| symlink(self.path(), link_of(rank, in_folder)))
    }

    /// Takes what the launcher and the daemon print, which is shown only if nothing better explains a failure.
    pub fn log(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(self.path().join(LOG))
    }

    /// The start of the log, on one line.
    pub fn logged(&self) -> String {
        let log = fs::read(self.path().join(LOG)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        Vec::from_iter(log.split_whitespace().filter(|word| !word.starts_with("-----")).take(120)).join(" ")
    }
}

/// Removes the folders of this user's killed nodes.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_old_and_ours = |found: fs::Metadata| {
            let age = found.modified().ok().and_then(|time| time.elapsed().ok());
            found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw() && age > Some(STALE)
        };
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(is_old_and_ours)
            && UnixStream::connect(entry.path().join(SOCKET))
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
