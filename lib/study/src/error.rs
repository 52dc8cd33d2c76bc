//! What can go wrong with a study.

use std::fmt::Display;
use std::io::ErrorKind;
use std::time::Duration;

/// The result of anything that touches a study.
pub type Result<T> = std::result::Result<T, Error>;

/// Each message names the place, and the cure unless that is a caller's option. None holds a password.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// The store did not answer or could not be written. `may_pass` unless it has refused this user.
    #[error("{place}: {reason}; {cure}")]
    Store { place: String, reason: String, cure: &'static str, may_pass: bool },
    /// A result met such an error. `fate` says where it is kept.
    #[error("{cause}. {fate}: the next tpe-suggest here records it")]
    Undelivered { cause: Box<Self>, fate: String },
    #[error("the baseline failed as trial {trial}: {reason}; mend the command and start the server again")]
    BaselineFailed { trial: u64, reason: String },
    #[error("no server has run the baseline and the preset for {0:?}; start one")]
    NoServer(Duration),

    /// All from here on refuse a request, and nothing was changed. This one says where the fault is.
    #[error("{place}: {cause}")]
    Within { place: String, cause: Box<Self> },
    #[error(transparent)]
    Config(#[from] muster_formats::jsonc::Error),
    #[error(transparent)]
    Search(#[from] muster_search::Error),
    #[error(transparent)]
    Table(Box<muster_table::Error>),
    #[error("{name} is {value}; make it {wanted}")]
    Invalid { name: String, value: String, wanted: &'static str },
    /// A key of a config, or a field or column of a result, is missing or does not go with the others.
    #[error("{subject} {fault}")]
    Misfit { subject: &'static str, fault: &'static str },
    #[error("a value is nested too deeply to be stored; keep to {0} levels")]
    TooDeep(usize),

    #[error("the store {store} {fault}; give a folder or a mongodb:// URL")]
    BadAddress { store: String, fault: &'static str },
    #[error("{store} is no MongoDB URL that can be used: {reason}")]
    BadUrl { store: String, reason: String },
    #[error(
        "{0} needs MongoDB's driver, which this build lacks; build it again with the Cargo feature \"mongodb\""
    )]
    NoDriver(String),
    #[error("{place} has format {found}, which is newer than this program; upgrade Muster on this machine")]
    NewerFormat { place: String, found: u32 },
    #[error("there is no study {tag:?} in {store}")]
    NoStudy { tag: String, store: String },
    #[error("there is no study {tag:?} in {store}; did you mean {nearest:?}?")]
    Misspelt { tag: String, store: String, nearest: String },
    #[error("there is no study {tag:?} in {store}; {how}")]
    Deleted { tag: String, store: String, how: &'static str },
    #[error("the study {0:?} is archived; import its trials into a new one")]
    Archived(String),
    #[error("the study {0:?} is still running; fine-tune it when it is over, or stop it")]
    StillRunning(String),

    #[error("there is no space to search; add \"space\"")]
    NoSpace,
    #[error("the study has no budget; set optimizer.params.max_trials to 1 or more")]
    NoBudget,
    #[error("the objective names {0:?} twice; remove one")]
    RepeatedObjective(String),
    #[error("the target {metric:?} is no objective; {advice}")]
    UnknownTarget { metric: String, advice: String },
    #[error("the constraint on {metric:?} {fault}")]
    BadConstraint { metric: String, fault: &'static str },
    #[error("the pruner's direction is not that of the objective {0:?}; remove it")]
    PrunerDirection(String),
    #[error("the study {tag:?} has another config: {}", differences.join("; "))]
    AnotherConfig { tag: String, differences: Vec<String> },
    #[error("the {setting} cannot change, since {reason}")]
    Unchangeable { setting: &'static str, reason: &'static str },
    #[error("the objective cannot change from \"{from}\" to \"{to}\"{obstacle}")]
    GoalChange { from: String, to: String, obstacle: String },
    #[error("the study has {0} trials already; give a budget of {0} or more")]
    BudgetUsed(u64),

    #[error("no complete trial has a number called {name:?}; {advice}")]
    NoSuchNumber { name: String, advice: String },
    #[error("there is no constraint on {name:?}; {advice}")]
    NoSuchConstraint { name: String, advice: String },
    #[error("no trial lacks {0:?}, so it has no former value; give one only for a parameter that is new")]
    NotNew(String),
    #[error("the study {tag:?} has nothing to learn from: {fault}")]
    NothingToLearn { tag: String, fault: String },

    #[error("the line has no \"trial\" number")]
    NoNumber,
    #[error(
        "the study {tag:?} has no trial {number}; `tpe-study trials` lists those that tpe-suggest gave out"
    )]
    NoTrial { tag: String, number: u64 },
    #[error("trial {0} is complete; to run it again, pipe its line into trial-run")]
    Complete(u64),
    #[error(
        "the study's {metric} was measured on {first:?}, and cannot be ranked against one from different \
             hardware, {kind:?}; measure on one kind of machine, as master mode does"
    )]
    Hardware { metric: String, first: String, kind: String },
    #[error("the state {0:?} is unknown; write complete, failed, pruned or running")]
    UnknownState(String),
    #[error("cannot read {cell:?}; write {wanted}")]
    BadCell { cell: String, wanted: &'static str },
    #[error("it is not clear which objective the column {heading} holds; rename it to one of {}", names.join(", "))]
    UnclearColumn { heading: String, names: Vec<String> },
    #[error(
        "{metric:?} is {value} in the column {heading}, but {other} in another that holds the objective; \
             delete the column that is not meant"
    )]
    ColumnsDisagree { metric: String, heading: String, value: f64, other: f64 },
}

const FREE_SPACE: &str = "free some space there";

impl Error {
    /// The error without the places around it.
    pub fn root(&self) -> &Self {
        if let Self::Within { cause, .. } | Self::Undelivered { cause, .. } = self {
            cause.root()
        } else {
            self
        }
    }

    /// Whether a disk or a quota is full.
    pub fn is_lack_of_space(&self) -> bool {
        matches!(self.root(), Self::Store { cure: FREE_SPACE, .. })
    }

    /// Makes an error say where it is.
    pub(crate) fn within<E: Into<Self>>(place: impl Display) -> impl Fn(E) -> Self {
        move |error| Self::Within { place: place.to_string(), cause: Box::new(error.into()) }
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
        !matches!(self.root(), Self::Store { .. } | Self::BaselineFailed { .. } | Self::NoServer(_))
    }
}
