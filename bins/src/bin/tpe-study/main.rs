//! `tpe-study`: creates, shows and steers studies.

mod best;
mod extend;
mod watch;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use muster::search::connect;
use muster::search::cures::cured;
use muster::search::flags::{
    DEFAULT_WAIT, Place, StudyFlags, one_of, positive_seconds, seconds, warn_of_unused_keys,
};
use muster::search::stage::Stage;
use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish};
use muster_formats::jsonl::{Object, object};
use muster_study::{State, Study, write_csv};
use serde_json::json;

/// Creates, shows and steers studies. Each command prints JSON lines, and works while nodes run.
#[derive(Debug, Parser)]
#[command(
    name = "tpe-study",
    version,
    after_help = "Example:\n  tpe-study best --store /shared/muster --study nightly"
)]
struct Flags {
    #[command(flatten)]
    place: Place,

    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Create the study, or check that it matches the config; a client waits for it
    #[command(after_help = "Example:\n  tpe-study init --config study.json")]
    Init {
        /// How long a client waits for the study [default: 3600]
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        wait: Option<Duration>,

        #[command(flatten)]
        study: StudyFlags,
    },
    /// Show the counts, the running nodes, the best trial, why trials fail, and whether more will pay
    #[command(after_help = "Example:\n  tpe-study status --watch")]
    Status {
        /// Keep showing it until the study is over: as a screen on a terminal, else as a line for each change
        #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "1", value_parser = positive_seconds)]
        watch: Option<Duration>,
    },
    /// Print the best trial, or the Pareto front; exit 3 if there is none yet, 4 if it misses a constraint or target
    #[command(after_help = "Example:\n  tpe-study best | trial-run --repeats 5 -- ./train --lr {lr}")]
    Best(best::Flags),
    /// Print every trial
    #[command(after_help = "Example:\n  tpe-study trials --csv > trials.csv")]
    Trials {
        /// As CSV that is safe to open in a spreadsheet
        #[arg(long)]
        csv: bool,

        /// Only those in these states
        #[arg(long, value_delimiter = ',', value_parser = one_of::<State>(["running", "complete", "failed", "pruned"]))]
        state: Vec<State>,
    },
    /// Write one self-contained HTML page with charts and a table of the trials
    #[command(after_help = "Example:\n  tpe-study report --output report.html")]
    Report {
        /// Where the page goes [default: standard output, or report.html if that is a terminal]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the status of every study in the store
    #[command(after_help = "Example:\n  tpe-study list --store /shared/muster")]
    List,
    /// Start no further trial; running ones finish
    #[command(after_help = "Example:\n  tpe-study stop --study nightly")]
    Stop,
    /// Add trials or time, change parameters or constraints, or take over the changes in --config. It resumes a stopped study
    #[command(
        after_help = "Example:\n  tpe-study extend 50 --param lr=1e-3..0.02:log --param dropout=0.0..0.5 --was dropout=0.1"
    )]
    Extend(extend::Flags),
    /// Have trials run again under their numbers, at no cost to the budget
    #[command(after_help = "Example:\n  tpe-study requeue 7 12")]
    Requeue {
        /// Failed, pruned or running trials [default: every failed one]
        #[arg(value_name = "TRIAL")]
        numbers: Vec<u64>,
    },
    /// Remove what dead nodes left in the store, and on request the folders of all but the best trials
    #[command(after_help = "Example:\n  tpe-study gc --keep-best 3")]
    Gc {
        /// Delete the folders of all finished trials but the best N
        #[arg(long, value_name = "N")]
        keep_best: Option<usize>,
    },
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(Flags { place, command }: &Flags) -> Result<Exit, Failure> {
    let open = || place.open(&place.load_config()?);
    match command {
        Command::Init { wait, study } => init(place, study, *wait)?,
        Command::Status { watch: Some(period) } => return watch::run(open()?, *period),
        Command::Status { watch: None } => emit(&status_in_full(&mut open()?)?)?,
        Command::Best(flags) => return best::run(&mut open()?, flags),
        Command::Trials { csv, state } => trials(&mut open()?, *csv, state)?,
        Command::Report { output } => report(place, output.as_deref())?,
        Command::List => {
            let connection = connect(place.address(&place.load_config()?)?)?;
            Study::all(&connection)?.iter_mut().try_for_each(|study| emit(&study.status()?))?;
        }
        Command::Stop => {
            let mut study = open()?;
            study.stop()?;
            emit(&study.status()?)?;
        }
        Command::Extend(flags) => extend::run(place, flags)?,
        Command::Requeue { numbers } => emit(&json!({"requeued": open()?.requeue(numbers)?}))?,
        Command::Gc { keep_best } => {
            let mut study = open()?;
            let removed = study.collect_garbage(*keep_best).map_err(cured)?;
            emit(&json!({"removed": removed, "disk": study.usage()}))?;
        }
    }
    Ok(Exit::Done)
}

fn init(place: &Place, flags: &StudyFlags, wait: Option<Duration>) -> Result<(), Failure> {
    let config = flags.config(place)?;
    warn_of_unused_keys(&config);
    if config.role.is_none() && !config.describes_a_study() {
        return Err(Failure::bad_input(
            "there is nothing to create; give --config FILE, or --param and --trials",
        ));
    }
    let wait = wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
    let mut study = place.join(&config, wait, &Stage::<()>::start()?.halt)?;
    // This node's part comes first, where a script finds it without a JSON parser.
    let mut line = object(json!({"role": config.role, "mode": study.definition().mode}));
    line.insert("load_method".to_owned(), json!(config.load_method));
    line.insert("accuracy_metric".to_owned(), json!(study.definition().accuracy_metric()));
    line.extend(object(study.status()?));
    emit(&line)
}

fn status_in_full(study: &mut Study) -> Result<Object, Failure> {
    let mut line = object(study.status()?);
    line.extend(object(study.diagnosis()?));
    line.insert("disk".to_owned(), json!(study.usage()));
    Ok(line)
}

fn report(place: &Place, output: Option<&Path>) -> Result<(), Failure> {
    let path = output.unwrap_or(Path::new(if io::stdout().is_terminal() { "report.html" } else { "-" }));
    spare_inputs("--output", path, &place.config)?;
    let mut study = place.open(&place.load_config()?)?;
    if study.address().keeps(path) {
        let fault = "writing it would replace a file of the store; give --output another path";
        return Err(Failure::bad_input(format!("{}: {fault}", path.display())));
    }
    let mut destination = Destination::open(path)?;
    destination.put(muster_study::report(&mut study)?.as_bytes())?;
    let is_standard = matches!(destination, Destination::Standard);
    destination.finish()?;
    if is_standard { Ok(()) } else { emit(&json!({"report": path.display().to_string()})) }
}

fn trials(study: &mut Study, as_csv: bool, states: &[State]) -> Result<(), Failure> {
    let mut history = study.history()?;
    history.trials.retain(|trial| states.is_empty() || states.contains(&trial.state));
    if !as_csv {
        return history.trials.iter().try_for_each(|trial| emit(&study.line_of(trial)));
    }
    write_csv(study, &history, io::stdout().lock()).map_err(Failure::from_output)
}
