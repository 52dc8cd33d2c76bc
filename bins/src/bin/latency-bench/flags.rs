//! The command line of `latency-bench`.

use std::ffi::OsString;
use std::time::Duration;

use clap::Parser;
use muster::search::flags::{Machine, Place, positive_seconds, seconds};

const MAX_CPUS: usize = 1024;

/// Times a command for each trial line on standard input, and adds its median as latency_ms, with its spread.
///
/// The command is written as for trial-run. It has the host to itself: other benchmarks and trials wait meanwhile.
#[derive(Debug, Parser)]
#[command(name = "latency-bench", version)]
#[command(
    after_help = "Example:\n  latency-bench --once --runs 20 -- pgbm-predict --model price.model --input new.csv"
)]
pub struct Flags {
    /// Time the command by itself, with no trial
    #[arg(long, group = "way")]
    pub once: bool,

    /// Send each trial's files to the server, keep reading, and print each line when its answer comes
    #[arg(long, group = "way")]
    pub remote: bool,

    /// Be the study's server: time the files that clients send, one trial at a time, until the study is over
    #[arg(long, group = "way")]
    pub serve: bool,

    /// How many first samples are thrown away
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub warmup: usize,

    /// Take at least this many samples [default: 10, unless there is a duration or --samples]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: Option<u32>,

    /// Take samples for at least this long [default: the study's benchmark.duration_seconds]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub duration: Option<Duration>,

    /// Read milliseconds from the command's output in place of timing it: numbers, lists, or {"latency_ms":…} lines
    #[arg(long)]
    pub samples: bool,

    /// Pin the command to these CPUs, such as 2 or 0-3,8
    #[arg(long, value_name = "LIST", value_parser = cpus)]
    pub cpus: Option<Cpus>,

    /// Fail a benchmark in which one run takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    pub timeout: Option<Duration>,

    /// The time between asking the command's processes to stop and killing them
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "2")]
    pub grace: Duration,

    /// Measure even while other benchmarks and trials run on this host
    #[arg(long, env = "MUSTER_SHARE_HOST", value_parser = clap::builder::FalseyValueParser::new())]
    pub share_host: bool,

    /// Stop after this many failures in a row, or four times as many once a benchmark has worked; 0 for never
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub max_failures: u32,

    /// How long a client waits without a live server, or a server without a running trial [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub wait: Option<Duration>,

    /// How long to keep trying a store that fails in mid-study, or a disk that is full
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "600")]
    pub patience: Duration,

    #[command(flatten)]
    pub machine: Machine,

    #[command(flatten)]
    pub place: Place,

    /// The program and its arguments. With --remote it is ignored: the server runs its own
    #[arg(value_name = "CMD", required_unless_present = "remote", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

/// CPU numbers.
#[derive(Clone, Debug)]
pub struct Cpus(pub Vec<usize>);

fn cpus(text: &str) -> Result<Cpus, String> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse::<usize>().ok()?..=last.trim().parse().ok()?)
            .filter(|span| !span.is_empty() && *span.end() < MAX_CPUS)
    };
    let spans: Option<Vec<_>> = text.split(',').map(span).collect();
    let cpus: Vec<usize> =
        spans.ok_or("give CPU numbers such as 2 or 0-3,8")?.into_iter().flatten().collect();
    match cpus.iter().find(|&&cpu| !muster_process::host::may_use_cpu(cpu)) {
        Some(cpu) => {
            Err(format!("this process may not use CPU {cpu}; `taskset -cp $$` lists those that it may"))
        }
        None => Ok(Cpus(cpus)),
    }
}
