//! `latency-bench --remote`: a client in master mode. It never measures anything itself.

use std::time::{Duration, Instant};

use muster::search::cures::cured;
use muster::search::flags::DEFAULT_WAIT;
use muster::search::stage::{Input, Stage, bad_line};
use muster::search::{patience, studies};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_study::{Answer, Backoff, Lease, SharedStudy, TrialLine};

use crate::flags::Flags;

/// How often a client that is kept waiting checks that there is a server.
const SERVER_CHECK: Duration = Duration::from_secs(3);

/// A trial whose files are with the server.
struct Sent {
    study: SharedStudy,
    number: u64,
    line: TrialLine,
    _lease: Lease,
}

/// How long there has been no live server.
struct Absence {
    since: Instant,
    checked: Instant,
    has_said: bool,
}

impl Absence {
    fn none() -> Self {
        Self { since: Instant::now(), checked: Instant::now(), has_said: false }
    }

    fn check(&mut self, study: &SharedStudy, limit: Duration) -> Result<(), Failure> {
        if self.checked.elapsed() < SERVER_CHECK.min(limit) {
            return Ok(());
        }
        self.checked = Instant::now();
        if study.lock().has_server()? {
            *self = Self::none();
        } else if self.since.elapsed() >= limit {
            let cure = "start `latency-bench --serve` on the target machine, then this line again";
            return Err(Failure::failed(format!("no benchmark server for {limit:?}; {cure}")));
        } else if !std::mem::replace(&mut self.has_said, true) {
            note("waiting for a benchmark server: `latency-bench --serve` on the target machine");
        }
        Ok(())
    }
}

pub fn run(flags: &Flags, mut stage: Stage) -> Result<Exit, Failure> {
    let wait = flags.wait.or(flags.place.load_config()?.wait).unwrap_or(DEFAULT_WAIT);
    let mut studies = studies(flags.place.store.clone());
    let patience = patience(&stage.halt, flags.patience);
    let mut sent = Vec::<Sent>::new();
    let (mut backoff, mut absence) = (Backoff::start(), Absence::none());
    while !(stage.is_drained() && sent.is_empty()) && stage.halt.reason().is_none() {
        match stage.next_line(if sent.is_empty() { Duration::MAX } else { backoff.pause() })? {
            Some(input) if input.line.has_ended() => emit(&input.line)?,
            Some(input) => {
                if sent.is_empty() {
                    absence = Absence::none();
                }
                sent.extend(send(studies.of(&input.line, Some(&patience)).map_err(cured)?, input)?);
                backoff = Backoff::start();
            }
            None => {}
        }
        let waiting = sent.len();
        sent = print_answers(sent)?;
        if sent.len() < waiting {
            (backoff, absence) = (Backoff::start(), Absence::none());
        }
        sent.first().map(|oldest| absence.check(&oldest.study, wait)).transpose()?;
    }
    Ok(Exit::Done)
}

fn send(study: Option<SharedStudy>, Input { position, line }: Input) -> Result<Option<Sent>, Failure> {
    let Some((study, number)) = study.zip(line.number()) else {
        let fault =
            "--remote needs \"store\", \"study\" and \"trial\"; give trial lines, as tpe-suggest prints";
        return Err(bad_line(position, fault));
    };
    let Some(lease) = study.lock().share_lease(number, line.attempt()) else { return Ok(None) };
    study.lock().upload(number, &line).map_err(cured)?;
    Ok(Some(Sent { study, number, line, _lease: lease }))
}

/// Prints the lines that have their answers, and returns the others.
fn print_answers(sent: Vec<Sent>) -> Result<Vec<Sent>, Failure> {
    let mut waiting = Vec::<Sent>::new();
    for trial in sent {
        let mut study = trial.study.lock();
        if waiting.last().is_none_or(|before| !before.study.is(&trial.study)) {
            study.refresh()?;
        }
        let answer = study.answer_for(trial.number, trial.line.attempt());
        drop(study);
        match answer {
            Answer::Pending => waiting.push(trial),
            Answer::Measured(fields) => emit(&trial.line.with(fields))?,
            Answer::Withdrawn => {
                note(format!("trial {} was handed on while it waited for the server", trial.number))
            }
        }
    }
    Ok(waiting)
}
