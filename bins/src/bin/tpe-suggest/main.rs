//! `tpe-suggest`: reserves trials and prints them.

mod follow;

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use clap::{Parser, ValueEnum};
use muster::search::flags::{
    DEFAULT_WAIT, Place, StudyFlags, positive_seconds, seconds, variable, warn_of_unused_keys,
};
use muster::search::patience;
use muster::search::stage::Stage;
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::{emit, note};
use muster_process::host;
use muster_search::sampler::Sampler;
use muster_study::config::{Config, LoadMethod, Role};
use muster_study::{Claimant, Holder, Outbox, Scope, Study};

use crate::follow::Node;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SamplerFlag {
    /// TPE's candidates ranked by a Gaussian process for the first 300 trials, then TPE
    Auto,
    /// A multivariate tree-structured Parzen estimator
    Tpe,
    /// Uniform draws
    Random,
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
    #[arg(long, default_value = "auto")]
    sampler: SamplerFlag,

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
    let mut config = flags.study.config(&flags.place)?;
    let is_eval = config.load_method == Some(LoadMethod::Eval);
    if !flags.resume {
        warn_of_unused_keys(&config);
    }
    if let Some(count) = flags.dry_run {
        muster_study::preview(&config.definition(&flags.place.tag(&config))?, count)
            .iter()
            .try_for_each(emit)?;
        return Ok(Exit::Done);
    }
    let stage = Stage::start()?;
    let wait = flags.wait.or(config.wait).unwrap_or(DEFAULT_WAIT);
    let mut study = if flags.resume {
        flags.place.open(&config)?
    } else {
        flags.place.join_patiently(&config, wait, flags.patience, &stage.halt)?
    };
    if is_eval {
        return print_best(&mut study);
    }
    study.set_patience(patience(&stage.halt, flags.patience));
    match Outbox::of_user().deliver(&mut study)? {
        0 => {}
        count => note(format!("recorded {count} result(s) that had been kept on this machine")),
    }
    let claimant = claimant(flags, &mut config);
    let node = Node { study, claimant, stage, wait, server_seen: Instant::now(), deadline };
    if flags.follow { node.follow(flags.in_flight.into(), flags.linger) } else { node.print_one() }
}

/// Slurm sets this from version 23.02 on.
fn rest_of_slurm_job() -> Option<Duration> {
    let end = UNIX_EPOCH.checked_add(Duration::from_secs(variable("SLURM_JOB_END_TIME")?.parse().ok()?))?;
    // A time that has passed was extended by an operator, or we would not be running.
    end.duration_since(SystemTime::now()).ok()
}

fn claimant(flags: &Flags, config: &mut Config) -> Claimant {
    let lease = flags.lease.unwrap_or(Duration::from_secs(if flags.follow { 60 } else { 3600 }));
    Claimant {
        node: flags
            .node
            .clone()
            .or_else(|| variable("MUSTER_NODE"))
            .or(config.node.take())
            .unwrap_or_else(host::name),
        holder: Holder::new(lease, flags.follow),
        sampler: match flags.sampler {
            SamplerFlag::Auto => Sampler::Auto,
            SamplerFlag::Tpe => Sampler::Tpe,
            SamplerFlag::Random => Sampler::Random,
        },
        seed: config.seed,
        scope: match config.role {
            _ if flags.references => Scope::References,
            Some(Role::Client) => Scope::AfterReferences,
            Some(Role::Server) | None => Scope::All,
        },
    }
}

/// POT's `eval`: the rest of the pipeline builds and measures the best trial again.
fn print_best(study: &mut Study) -> Result<Exit, Failure> {
    let best = study.status()?.best;
    let fault = || format!("the study {:?} has no complete trial to evaluate; search first", study.tag());
    emit(&best.ok_or_else(|| Failure::new(Exit::NothingToGive, fault()))?)?;
    Ok(Exit::Done)
}
