//! Why a command could not be run, or gave no score.

use std::io;
use std::path::PathBuf;

/// What keeps a command from being run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{{{name}}} in the command is no parameter; did you mean {{{meant}}}?")]
    Misspelt { name: String, meant: String },
    #[error(transparent)]
    Pattern(#[from] regex_lite::Error),
    #[error(r"put the number in parentheses, as in 'loss: (\S+)'")]
    NoGroup,
    #[error("cannot start a process: {0}")]
    Start(#[from] io::Error),
    #[error("cannot lock this host: {}: {source}; set MUSTER_HOST_LOCK to a local file", path.display())]
    Lock { path: PathBuf, source: io::Error },
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Start(_) | Self::Lock { .. })
    }
}

/// Why a run has no metrics.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum NoScore {
    #[error("no score: the last line of output is {0:?}; print a number or a JSON object of numbers")]
    LastLine(String),
    #[error("no score: the pattern matched no number")]
    NoMatch,
    #[error("no score: the pattern's last match for {name} is {text:?}, which is no number")]
    BadMatch { name: String, text: String },
    #[error("no score: {}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("no score: the result file holds no number")]
    EmptyFile,
    #[error("{0} is NaN or infinite")]
    NotFinite(String),
}
