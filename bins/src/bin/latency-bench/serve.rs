//! `latency-bench --serve`: the one machine that measures in master mode, with its own command.

use std::time::{Duration, Instant};

use muster::search::command::failure_fields;
use muster::search::cures::cured;
use muster::search::failures::FailureLimit;
use muster::search::flags::DEFAULT_WAIT;
use muster::search::patience;
use muster::search::stage::Stage;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::emit;
use muster_study::{Attempt, Backoff, Holder, LATENCIES, Study};

use crate::flags::Flags;
use crate::measure::Bench;

const LEASE: Duration = Duration::from_secs(15);
/// How often an idle server looks at the clients' leases.
const CLIENT_CHECK: Duration = Duration::from_secs(5);

pub fn run(flags: &Flags, mut stage: Stage) -> Result<Exit, Failure> {
    let config = flags.place.load_config()?;
    let wait = flags.wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
    let mut study = flags.place.join(&config.locating(), wait, &stage.halt)?;
    study.set_patience(patience(&stage.halt, flags.patience));
    study.check_hardware(&flags.machine.hardware(), &LATENCIES).map_err(cured)?;
    let holder = Holder::new(LEASE, true);
    let lease = study.take_lease(holder.clone())?;
    study.begin_serving(&holder, stage.waker())?;
    let outcome = serve(flags, &mut stage, &mut study, &holder, wait);
    drop(lease);
    study.end_lease(&holder);
    outcome.map(|()| Exit::Done)
}

fn serve(
    flags: &Flags,
    stage: &mut Stage,
    study: &mut Study,
    holder: &Holder,
    wait: Duration,
) -> Result<(), Failure> {
    let mut failures = FailureLimit::new(flags.max_failures);
    let mut backoff = Backoff::start();
    let (mut checked, mut client_seen) = (Instant::now(), Instant::now());
    while stage.halt.reason().is_none() {
        if study.refresh()? {
            client_seen = Instant::now();
        }
        if !study.is_served_by(holder) {
            let fault = "another `latency-bench --serve` has taken over this study; run only one";
            return Err(Failure::failed(fault));
        }
        if let Some(mut request) = study.next_request() {
            study.check_hardware(&flags.machine.hardware(), &LATENCIES).map_err(cured)?;
            let seconds = study.definition().benchmark_seconds();
            let bench = Bench { flags, halt: &stage.halt, attempt: &Attempt::default(), seconds };
            let fields = match study.download(&mut request).map_err(cured)? {
                Ok(_folder) => bench.measure_trial(&request.line)?,
                Err(fault) => Some(failure_fields("benchmark", fault, None)),
            };
            if let Some(fields) = fields {
                study.answer(&request, &fields)?;
                let line = request.line.with(fields);
                emit(&line)?;
                failures.count(&line)?;
            } else {
                // An interrupted benchmark leaves the request for the next server.
                stage.halt.sleep(Duration::from_millis(500));
            }
            (backoff, client_seen) = (Backoff::start(), Instant::now());
            continue;
        }
        if study.ending().is_some() || checked.elapsed() >= CLIENT_CHECK.min(wait) {
            let status = study.status()?;
            checked = Instant::now();
            if status.is_over() {
                return Ok(study.remove_stale_uploads()?);
            } else if status.running > 0 {
                client_seen = checked;
            } else if client_seen.elapsed() >= wait {
                let fault = format!("no client for {wait:?}; start one, and this line again");
                return Err(Failure::new(Exit::Interrupted, fault));
            }
        }
        stage.wait(backoff.pause());
    }
    Ok(())
}
