//! The command line of `trial-run`.

use std::ffi::OsString;
use std::time::Duration;

use clap::Parser;
use muster::search::flags::{Machine, positive_seconds, seconds};
use muster_process::score::Pattern;

/// Runs a command for each trial line on standard input, without a shell, and prints the line with its metrics.
///
/// In the command, {name} is a parameter, {dir} the trial's folder, {params} a JSON file of all parameters, and
/// {amp?--amp} that text only if amp is true. An argument that names an inactive parameter is dropped. Parameters
/// are also in the environment, as MUSTER_PARAM_NAME.
///
/// The command's last line of output is a number, or a JSON object whose numbers become metrics. Its exit 75 hands the
/// trial back at no cost.
#[derive(Debug, Parser)]
#[command(name = "trial-run", version)]
#[command(
    after_help = "Example:\n  tpe-suggest --config study.json --follow | trial-run --timeout 2h -- ./train --lr {lr} --out {dir} | trial-push"
)]
pub struct Flags {
    /// How many trials run at once; give tpe-suggest the same --in-flight [default: 1, or one per GPU]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,

    /// GPUs to share out: each slot's command sees one of them in CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub gpus: Vec<String>,

    /// Fail a trial whose command runs longer than this
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    pub timeout: Option<Duration>,

    /// The time between asking a command's processes to stop and killing them
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "10")]
    pub grace: Duration,

    /// Run the command this often for a noisy score, with {repeat} from 1, and give means and NAME_sd
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub repeats: u32,

    /// The name of a score that has none
    #[arg(long, value_name = "NAME", default_value = "loss")]
    pub metric: String,

    /// Take the score from this pattern's last match in either output; named groups give several metrics
    #[arg(long, value_name = "PATTERN", group = "source")]
    pub regex: Option<Pattern>,

    /// Take the score from a file that the command writes, such as {dir}/result.json
    #[arg(long, value_name = "FILE", group = "source")]
    pub result: Option<OsString>,

    /// Take the command's seconds as the score
    #[arg(long, group = "source")]
    pub elapsed: bool,

    /// Stop after this many failures in a row, or four times as many once a trial has worked; 0 for never
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub max_failures: u32,

    /// Keep at most this much of each of a trial's two logs: its start and its end
    #[arg(long, value_name = "BYTES", value_parser = bytes, default_value = "10M")]
    pub max_log: usize,

    /// Run even while a benchmark runs on this host
    #[arg(long, env = "MUSTER_SHARE_HOST", value_parser = clap::builder::FalseyValueParser::new())]
    pub share_host: bool,

    /// How long to keep trying a disk that is full
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "600")]
    pub patience: Duration,

    #[command(flatten)]
    pub machine: Machine,

    /// Print each line with its command, and run nothing
    #[arg(long)]
    pub dry_run: bool,

    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn bytes(text: &str) -> Result<usize, &'static str> {
    let text = text.to_uppercase();
    let units = [("K", 10), ("M", 20), ("G", 30), ("", 0)];
    let size = units.iter().find_map(|(suffix, shift)| {
        text.strip_suffix(suffix)?.parse::<usize>().ok()?.checked_mul(1 << shift)
    });
    size.ok_or("give a number of bytes, or a size such as 500K or 10M")
}

impl Flags {
    /// How many trials run at once.
    pub fn slots(&self) -> usize {
        self.jobs.map_or(self.gpus.len().max(1), usize::from)
    }

    /// All that decides a result, apart from the parameters. Trials' folders keep it, so its form must not change.
    pub fn request(&self) -> String {
        let Self { command, repeats, metric, result, elapsed, .. } = self;
        let regex = self.regex.as_ref().map(|regex| format!("Some(Pattern(Regex({:?})))", regex.as_str()));
        format!("{command:?} {repeats} {metric} {} {result:?} {elapsed}", regex.as_deref().unwrap_or("None"))
    }

    /// The `{name}`s that only this tool has.
    pub fn placeholders(&self, slot: usize, repeat: u32) -> [(&'static str, String); 2] {
        [("slot", slot.to_string()), ("repeat", repeat.to_string())]
    }
}
