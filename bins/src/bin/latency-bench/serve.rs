//! `latency-bench --serve`: the one machine that measures in master mode, with its own command.

use std::thread;
use std::time::{Duration, Instant};

use muster::search::command::failure_fields;
use muster::search::flags::DEFAULT_WAIT;
use muster::search::pacing::Backoff;
use muster::search::patience;
use muster::search::stage::{Event, Stage};
use muster::search::streak::Streak;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_study::config::Config;
use muster_study::{Holder, LATENCIES, Request, Study};

use crate::flags::Flags;
use crate::measure::Bench;

const LEASE: Duration = Duration::from_secs(15);
/// How often an idle server looks at the clients' leases.
const CLIENT_CHECK: Duration = Duration::from_secs(5);

struct Server<'a> {
    flags: &'a Flags,
    stage: Stage<()>,
    study: Study,
    holder: Holder,
    streak: Streak,
}

pub fn run(flags: &Flags, stage: Stage<()>) -> Result<Exit, Failure> {
    let config = flags.place.load_config()?;
    let wait = flags.wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
    let mut study = flags.place.join(&Config::locating(config), wait, &stage.halt)?;
    study.set_patience(patience(&stage.halt, flags.patience));
    study.check_hardware(&flags.machine.hardware(), &LATENCIES)?;
    let holder = Holder::new(LEASE, true);
    let lease = study.take_lease(holder.clone())?;
    if let Some(bell) = study.begin_serving(&holder)? {
        let waker = stage.sender();
        thread::spawn(move || while bell.wait().is_ok() && waker.send(Event::Wake).is_ok() {});
    }
    let mut server = Server { flags, stage, study, holder, streak: Streak::new(flags.max_failures) };
    let outcome = server.serve(wait);
    drop(lease);
    server.study.end_lease(&server.holder);
    outcome
}

impl Server<'_> {
    fn serve(&mut self, wait: Duration) -> Result<Exit, Failure> {
        let (mut backoff, mut checked, mut client_seen) = (Backoff::start(), Instant::now(), Instant::now());
        while self.stage.halt.reason().is_none() {
            if self.study.refresh()? {
                client_seen = Instant::now();
            }
            if !self.study.is_served_by(&self.holder) {
                return Err(Failure::failed(
                    "another `latency-bench --serve` has taken over this study; run only one",
                ));
            }
            if let Some(request) = self.study.next_request() {
                self.answer(request)?;
                (backoff, client_seen) = (Backoff::start(), Instant::now());
                continue;
            }
            if self.study.ending().is_some() || checked.elapsed() >= CLIENT_CHECK.min(wait) {
                let status = self.study.status()?;
                checked = Instant::now();
                if status.is_over() {
                    self.study.remove_stale_uploads()?;
                    break;
                } else if status.running > 0 {
                    client_seen = checked;
                } else if client_seen.elapsed() >= wait {
                    return Err(Failure::new(
                        Exit::Interrupted,
                        format!("no client for {wait:?}; start one, and this line again"),
                    ));
                }
            }
            self.stage.wait(backoff.pause());
        }
        Ok(Exit::Done)
    }

    /// An interrupted benchmark leaves the request for the next server.
    fn answer(&mut self, mut request: Request) -> Result<(), Failure> {
        self.study.check_hardware(&self.flags.machine.hardware(), &LATENCIES)?;
        let bench = Bench {
            flags: self.flags,
            halt: &self.stage.halt,
            tenancy: None,
            seconds: self.study.definition().benchmark_seconds(),
        };
        let fields = match self.study.download(&mut request)? {
            Ok(_folder) => bench.measure_trial(&request.line)?,
            Err(fault) => Some(failure_fields("benchmark", &fault, "")),
        };
        let Some(fields) = fields else {
            self.stage.halt.sleep(Duration::from_millis(500));
            return Ok(());
        };
        self.study.answer(&request, &fields)?;
        let line = request.line.with(fields);
        emit(&line)?;
        self.streak.count(&line)?;
        line.error()
            .inspect(|error| note(format!("trial {} failed: {error}", line.number().unwrap_or_default())));
        Ok(())
    }
}
