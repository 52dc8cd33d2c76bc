//! What can go wrong with a study.

use std::io::ErrorKind;

/// The result of anything that touches a study.
pub type Result<T> = std::result::Result<T, Error>;

/// Each message names the place and the cure, and none holds a password.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// The store did not answer or could not be written. `may_pass` unless it has refused this user.
    #[error("{place}: {reason}; {cure}")]
    Store { place: String, reason: String, cure: &'static str, may_pass: bool },
    #[error("there is no study {tag:?} in {store}; {cure}")]
    NoStudy { tag: String, store: String, cure: String },
    #[error("{place} has format {found}, which is newer than this program; upgrade Muster on this machine")]
    NewerFormat { place: String, found: u32 },
    #[error("the baseline failed as trial {trial}: {reason}; mend the command and start the server again")]
    BaselineFailed { trial: u64, reason: String },
    /// The request was wrong, and nothing was changed.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Config(#[from] muster_formats::jsonc::Error),
}

const FREE_SPACE: &str = "free some space there, as `tpe-study gc --keep-best N` does";

impl Error {
    /// Whether a disk or a quota is full.
    pub fn is_lack_of_space(&self) -> bool {
        matches!(self, Self::Store { cure: FREE_SPACE, .. })
    }

    /// Makes the error for a file or folder that could not be used.
    pub fn at_path(path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Store {
            place: path.display().to_string(),
            reason: error.to_string(),
            cure: match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => FREE_SPACE,
                _ => "check the folder's permissions and free space",
            },
            may_pass: error.kind() != ErrorKind::PermissionDenied,
        }
    }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Store { .. } | Self::BaselineFailed { .. })
    }
}
