//! The libraries' messages, with the flags that cause or cure them.

use muster_cli::exit::{Failure, abridged};
use muster_process::NoScore;
use muster_study::{Ending, Error};

/// An error's message with its cure.
pub fn explain(error: &Error) -> String {
    let cure = match error.root() {
        _ if error.is_lack_of_space() => "; `tpe-study gc --keep-best N` makes room",
        Error::NoStudy { .. } => "; create it with `tpe-study init --config FILE`, or see `tpe-study list`",
        Error::NoServer(_) => ", or raise --wait",
        Error::NoSpace => ", or give --space FILE or --param",
        Error::NoBudget => ", or give --trials",
        Error::NoNumber => "; for results from elsewhere, use --import",
        Error::AnotherConfig { .. } => {
            "; use another --study, or change this one with `tpe-study extend --config FILE`"
        }
        Error::Unchangeable { .. } => "; start another --study",
        Error::GoalChange { .. } => {
            "; start another --study, and give it these trials with `trial-push --import`"
        }
        Error::Hardware { first, .. } => &format!(", or give --hardware {first:?} if the two are alike"),
        _ => "",
    };
    abridged(format!("{error}{cure}"))
}

/// An error as a tool ends with it.
pub fn cured(error: Error) -> Failure {
    Failure { message: explain(&error), ..error.into() }
}

/// Why a run has no score, as a trial's `error` has it.
pub fn explain_lack(lack: &NoScore) -> String {
    match lack {
        NoScore::NoMatch => "no score: --regex matched no number".to_owned(),
        NoScore::EmptyFile => "no score: --result holds no number".to_owned(),
        NoScore::BadMatch { name, text } => {
            format!("no score: the last match of --regex for {name} is {text:?}, which is no number")
        }
        _ => lack.to_string(),
    }
}

/// Why no trial starts, and how to go on.
pub fn explain_ending(ending: Ending) -> String {
    let cure = match ending {
        Ending::Budget => "; `tpe-study extend N` adds trials",
        Ending::Exhausted => "; `tpe-study extend --param NAME=VALUES` widens it",
        Ending::Time => "; `tpe-study extend --minutes N` adds more",
        Ending::Target => "; `tpe-study extend` lets it go on",
        Ending::Stopped => "; `tpe-study extend` resumes it",
        Ending::Archived => "",
    };
    format!("{ending}{cure}")
}
