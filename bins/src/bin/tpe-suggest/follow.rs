//! Prints a node's trials: one, or a stream until the study is over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use muster::search::cures::{cured, explain_ending};
use muster::search::exit_for;
use muster::search::stage::Stage;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_process::halt::{self, Reason};
use muster_process::{Blockage, Downstream};
use muster_study::{Ending, Follower, Offer, Study, Wait};

/// After a signal, the later stages get this long to push what has finished and to end what has not.
const LAST_RESULTS: Duration = Duration::from_secs(1);
/// While nothing happens to its trials, a node looks this often at the stages after it.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

fn out_of_time(left: Duration, needed: Duration) -> Failure {
    let message =
        format!("stopping with {left:.1?} left, as a trial takes up to {needed:.1?}; the same line resumes");
    Failure::new(Exit::Interrupted, message)
}

fn is_over(study: &Study, ending: Ending) -> String {
    format!("the study {:?} is over: {}", study.tag(), explain_ending(ending))
}

/// Prints one trial, whose lease outlives this process.
pub fn print_one(mut follower: Follower<'_>, mut stage: Stage) -> Result<Exit, Failure> {
    let nothing = |message: &str| Failure::new(Exit::NothingToGive, message);
    let printed = loop {
        if let Some(reason) = stage.halt.reason() {
            break Err(Failure::new(exit_for(reason), ""));
        }
        break Err(match follower.ask() {
            Ok(Offer::Trial(line)) => break emit(&line),
            Ok(Offer::Over(ending)) => nothing(&is_over(follower.study, ending)),
            Ok(Offer::ReferencesDone) => nothing("the baseline and the preset have ended"),
            Ok(Offer::Wait(Wait::Running)) => {
                nothing("no trial is left to start; the last are still running")
            }
            Ok(Offer::Wait(_)) => {
                stage.wait(follower.pause());
                continue;
            }
            Ok(Offer::OutOfTime { left, needed }) => out_of_time(left, needed),
            Err(error) => cured(error),
        });
    };
    printed.inspect_err(|_| follower.leave()).map(|()| stage.halt.reason().map_or(Exit::Done, exit_for))
}

/// Keeps trials open until the study is over, and hands back whatever is open when it stops.
pub fn follow(
    mut follower: Follower<'_>,
    mut stage: Stage,
    linger: Option<Duration>,
) -> Result<Exit, Failure> {
    let outcome = stream(&mut follower, &mut stage, linger);
    if follower.is_busy()
        && let Some(Reason::Signal(_)) = stage.halt.reason()
    {
        halt::reader_leaves_within(LAST_RESULTS);
    }
    follower.study.set_patience(Arc::new(|_, _| false));
    follower.leave();
    stage.halt.reason().map(exit_for).map_or(outcome.map(|()| Exit::Done), Ok)
}

fn stream(follower: &mut Follower<'_>, stage: &mut Stage, linger: Option<Duration>) -> Result<(), Failure> {
    let mut has_printed = false;
    let mut downstream = Downstream::default();
    let mut looked = Instant::now();
    while stage.halt.reason().is_none() {
        match follower.ask().map_err(cured)? {
            Offer::Trial(line) => {
                emit(&line)?;
                has_printed = true;
                continue;
            }
            Offer::Over(Ending::Budget) if has_printed => break,
            Offer::Over(ending) => {
                note(is_over(follower.study, ending));
                break;
            }
            Offer::ReferencesDone => break,
            Offer::OutOfTime { left, needed } => return Err(out_of_time(left, needed)),
            Offer::Wait(Wait::Running) if linger.is_some_and(|linger| follower.waited() >= linger) => {
                note("leaving the last trials to the nodes that are running them");
                break;
            }
            Offer::Wait(Wait::Busy) if follower.waited().min(looked.elapsed()) >= BETWEEN_LOOKS => {
                looked = Instant::now();
                match downstream.look() {
                    Some(Blockage::Broken) => break,
                    Some(Blockage::Swallowed(stages)) => return Err(swallowed_by(&stages)),
                    None => {}
                }
            }
            Offer::Wait(_) => {}
        }
        stage.wait(follower.pause());
    }
    Ok(())
}

fn swallowed_by(stages: &[String]) -> Failure {
    Failure::failed(format!(
        "a trial's line went into {}, and has not come out; a stage must pass on every line at once, \
         as `jq --unbuffered`, `sed -u` and `stdbuf -oL` do",
        stages.join(" or ")
    ))
}
