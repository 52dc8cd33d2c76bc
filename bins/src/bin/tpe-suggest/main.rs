//! `tpe-suggest`: reserves trials and prints them.

mod follow;

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use clap::Parser;
use clap::builder::PossibleValue;
use muster::search::cures::cured;
use muster::search::flags::{
    DEFAULT_WAIT, Place, StudyFlags, one_of, positive_seconds, seconds, warn_of_unused_keys,
};
use muster::search::stage::Stage;
use muster::search::{patience, variable};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish, note};
use muster_process::host;
use muster_search::Sampler;
use muster_study::{Follower, Holder, LoadMethod, Role, Scope, Study, Worker, preview};

fn samplers() -> [PossibleValue; 3] {
    [
        ("auto", "The points that a Gaussian process expects most of"),
        ("tpe", "A multivariate tree-structured Parzen estimator"),
        ("random", "Uniform draws"),
    ]
    .map(|(name, help)| PossibleValue::new(name).help(help))
}

/// Reserves a trial of a study and prints it as a JSON line; exit 3 when there is none left.
///
/// With a config it creates the study, or joins it if it is there. Without one it waits for the study.
#[derive(Debug, Parser)]
#[command(name = "tpe-suggest", version)]
#[command(
    after_help = "Example:\n  tpe-suggest --param lr=1e-4..1:log --trials 50 --follow | trial-run -- ./train --lr {lr} | trial-push"
)]
struct Flags {
    #[command(flatten)]
    place: Place,

    /// Print the next trial whenever one is pushed, until the study is over
    #[arg(long)]
    follow: bool,

    /// How many of its own trials --follow keeps open; match it to trial-run --jobs
    #[arg(long, value_name = "N", default_value_t = 1, requires = "follow", value_parser = clap::value_parser!(u16).range(1..))]
    in_flight: u16,

    /// Exit after waiting this long for other nodes' last trials [default: until they end]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "follow")]
    linger: Option<Duration>,

    /// How long a silent node keeps its trials [default: 60 with --follow, else 3600]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    lease: Option<Duration>,

    /// How points are chosen
    #[arg(long, default_value = "auto", value_parser = one_of::<Sampler>(samplers()))]
    sampler: Sampler,

    /// How long to wait for the study to be created, and as a client for an absent server [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, num_args = 0..=1, default_missing_value = "1e9")]
    wait: Option<Duration>,

    /// Start no trial that is unlikely to end within this time, and exit 75 [default: the Slurm job's rest]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,

    /// How long to keep trying a store that fails in mid-study
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "600")]
    patience: Duration,

    /// This node's name in trial lines [default: $MUSTER_NODE, the config's name, the host's]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,

    /// Take only the baseline and the preset, as a server in master mode does
    #[arg(long)]
    references: bool,

    /// Carry on after `tpe-study init`: archive nothing, whatever the load method, and repeat no warning
    #[arg(long)]
    resume: bool,

    /// Check the config and print N trials, without touching a store
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "3")]
    dry_run: Option<u64>,

    #[command(flatten)]
    study: StudyFlags,
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    let deadline = flags.time_limit.or_else(rest_of_slurm_job).map(|limit| Instant::now() + limit);
    let config = flags.study.config(&flags.place)?;
    if !flags.resume {
        warn_of_unused_keys(&config);
    }
    if let Some(count) = flags.dry_run {
        let definition = config.definition(&flags.place.tag(&config)).map_err(cured)?;
        return preview(&definition, count).iter().try_for_each(emit).map(|()| Exit::Done);
    }
    let stage = Stage::start()?;
    let wait = flags.wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
    let mut study = if flags.resume {
        flags.place.open(&config)?
    } else {
        flags.place.join_patiently(&config, wait, flags.patience, &stage.halt)?
    };
    if config.load_method == Some(LoadMethod::Eval) {
        return print_best(&mut study);
    }
    study.set_patience(patience(&stage.halt, flags.patience));
    match study.deliver_kept_results()? {
        0 => {}
        count => note(format!("recorded {count} result(s) that had been kept on this machine")),
    }
    let lease = flags.lease.unwrap_or(Duration::from_secs(if flags.follow { 60 } else { 3600 }));
    let node = flags.node.clone().or_else(|| variable("MUSTER_NODE")).or(config.node);
    let worker = Worker {
        node: node.unwrap_or_else(host::name),
        holder: Holder::new(lease, flags.follow),
        sampler: flags.sampler,
        seed: config.seed,
        scope: match config.role {
            _ if flags.references => Scope::References,
            Some(Role::Client) => Scope::AfterReferences,
            Some(Role::Server) | None => Scope::All,
        },
        in_flight: flags.in_flight.into(),
        wait,
        deadline,
    };
    let follower = Follower::start(&mut study, worker, stage.waker()).map_err(cured)?;
    if flags.follow {
        follow::follow(follower, stage, flags.linger)
    } else {
        follow::print_one(follower, stage)
    }
}

/// Slurm sets this from version 23.02 on.
fn rest_of_slurm_job() -> Option<Duration> {
    let end = UNIX_EPOCH.checked_add(Duration::from_secs(variable("SLURM_JOB_END_TIME")?.parse().ok()?))?;
    // A time that has passed was extended by an operator, or we would not be running.
    end.duration_since(SystemTime::now()).ok()
}

/// POT's `eval`: the rest of the pipeline builds and measures the best trial again.
fn print_best(study: &mut Study) -> Result<Exit, Failure> {
    let best = study.status()?.best;
    let fault = || format!("the study {:?} has no complete trial to evaluate; search first", study.tag());
    emit(&best.ok_or_else(|| Failure::new(Exit::NothingToGive, fault()))?)?;
    Ok(Exit::Done)
}
