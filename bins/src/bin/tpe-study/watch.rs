//! `tpe-study status --watch`: a screen that follows the study.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use muster::search::cures::explain_ending;
use muster::search::stage::Stage;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::emit;
use muster_formats::jsonl::Object;
use muster_process::text_of;
use muster_study::{Diagnosis, Status, Study, Usage};

const BAR_WIDTH: usize = 40;
const ROWS_PER_LIST: usize = 12;
/// Measuring folders and reading the whole log are the parts that load a shared file system.
const USAGE_PERIOD: Duration = Duration::from_secs(30);
/// Cursor to the top left, and erase from there.
const CLEAR: &str = "\x1b[H\x1b[J";

pub fn run(mut study: Study, period: Duration) -> Result<Exit, Failure> {
    let halt = Stage::<()>::start()?.halt;
    let (mut usage, mut measured, mut last_counts) = (study.usage(), Instant::now(), None);
    let mut diagnosis = study.diagnosis()?;
    loop {
        let status = study.status()?;
        let counts = Some((status.trials, status.running, status.waiting, status.ending));
        if io::stdout().is_terminal() {
            if status.is_over() || measured.elapsed() >= USAGE_PERIOD {
                (usage, diagnosis, measured) = (study.usage(), study.diagnosis()?, Instant::now());
            }
            io::stdout()
                .write_all(format!("{CLEAR}{}", screen(&status, &diagnosis, usage)).as_bytes())
                .map_err(Failure::from_output)?;
        } else if std::mem::replace(&mut last_counts, counts) != counts {
            emit(&status)?;
        }
        if status.is_over() || halt.sleep(period).is_some() {
            return Ok(Exit::Done);
        }
    }
}

fn size(bytes: u64) -> String {
    let units = [("GB", 1e9), ("MB", 1e6)];
    let (unit, factor) = units.into_iter().find(|(_, factor)| bytes as f64 >= *factor).unwrap_or(("kB", 1e3));
    format!("{:.1} {unit}", bytes as f64 / factor)
}

fn rows(entries: impl ExactSizeIterator<Item = (String, String)>) -> Vec<String> {
    let hidden = entries.len().saturating_sub(ROWS_PER_LIST);
    let shown = entries.take(ROWS_PER_LIST).map(|(name, value)| format!("  {name:<24} {value}"));
    shown.chain((hidden > 0).then(|| format!("  and {hidden} more"))).collect()
}

fn screen(status: &Status, diagnosis: &Diagnosis, usage: Usage) -> String {
    let Status { study, store, objective, complete, failed, pruned, running, waiting, minutes, .. } = status;
    let finished = complete + failed + pruned;
    let by_trials = status.max_trials.map_or(0.0, |budget| finished as f64 / budget as f64);
    let share = by_trials.max(status.max_minutes.map_or(0.0, |budget| minutes / budget)).min(1.0);
    let budget = status.max_trials.map(|budget| format!(" of {budget}")).unwrap_or_default();
    let bar = "#".repeat((share * BAR_WIDTH as f64) as usize);
    let mut lines = vec![
        format!("{study} in {store}: {objective}"),
        format!("[{bar:.<BAR_WIDTH$}] {finished}{budget} trials in {minutes:.1} min"),
        format!(
            "{complete} complete, {pruned} pruned, {failed} failed, {running} running, {waiting} waiting; {} on disk",
            size(usage.bytes)
        ),
    ];
    let state = if status.is_over() { "Over" } else { "Ending" };
    lines.extend(status.ending.map(|ending| format!("{state}: {}", explain_ending(ending))));
    if let Some(best) = &status.best {
        let listed = |values: Option<&Object>| {
            rows(values.cloned().unwrap_or_default().into_iter().map(|(name, value)| (name, text_of(&value))))
        };
        lines.extend([String::new(), format!("Best: trial {}", best.number().unwrap_or_default())]);
        lines.extend(
            listed(best.metrics()).into_iter().chain(["with".to_owned()]).chain(listed(best.params())),
        );
    }
    if !status.nodes.is_empty() {
        lines.extend([String::new(), "Running:".to_owned()]);
        lines.extend(rows(status.nodes.iter().map(|(node, trials)| (node.clone(), format!("{trials:?}")))));
    }
    if !diagnosis.failures.is_empty() {
        lines.extend([String::new(), "Failures:".to_owned()]);
    }
    for group in &diagnosis.failures {
        let place = group.region.as_ref().map(|region| format!(", where {region}")).unwrap_or_default();
        lines.push(format!("  {}{place}: {}", group.count, group.error));
    }
    lines.extend(diagnosis.advice.iter().flat_map(|advice| [String::new(), advice.clone()]));
    // Tags and values are anybody's text, and must not steer the terminal.
    lines.iter().map(|line| line.replace(char::is_control, "\u{fffd}") + "\n").collect()
}
