//! A fit of series: its flags, the report of its columns, and its lines.

use std::io::{self, Write};
use std::time::Instant;

use clap::Args;
use muster::boosting::one_of;
use muster::forecasting::failure;
use muster_boost::{Machine, Settings};
use muster_cli::exit::{Exit, Failure};
use muster_forecast::{Column, Error, Forecaster, Panel, Scores, Spec};
use muster_formats::spelling::excerpt;
use muster_job::Job;
use serde::Serialize;

use crate::files::Files;
use crate::flags::Flags;
use crate::progress::Reporter;

/// What a fit of series decides for itself, or has no use for.
const NOT_FOR_SERIES: [&str; 18] = [
    "valid",
    "weight",
    "related",
    "init_model",
    "monotone_constraints",
    "variance",
    "tree_correlation",
    "distribution",
    "optimize_distribution",
    "loss",
    "quantile",
    "huber_delta",
    "tweedie_power",
    "group",
    "loss_command",
    "link",
    "no_header",
    "monotone_iterations",
];

#[derive(Args)]
#[command(next_help_heading = "Series")]
pub struct SeriesFlags {
    /// Train a model for pgbm-forecast, which forecasts this many steps of --time ahead
    #[arg(long, value_name = "STEPS", requires_all = ["time", "target"], conflicts_with_all = NOT_FOR_SERIES)]
    horizon: Option<usize>,

    /// The columns that name a series, between commas [default: the table is one series]
    #[arg(long, value_name = "COLUMNS", requires = "horizon")]
    series: Vec<String>,

    /// Columns that are known ahead, such as promotions and prices, between commas
    #[arg(long, value_name = "COLUMNS", requires = "horizon")]
    known: Vec<String>,

    /// The steps in a season [default: as the step between dates implies; integers have none]
    #[arg(long, value_name = "STEPS", requires = "horizon")]
    season: Option<usize>,

    /// What a time without a row is, after a series' first [default: unknown]
    #[arg(long, value_name = "VALUE", requires = "horizon", value_parser = one_of([("unknown", false), ("zero", true)]))]
    absent: Option<bool>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Backtest {
        step: usize,
        #[serde(flatten)]
        scores: Scores,
    },
    Done {
        series: usize,
        trees: usize,
        #[serde(flatten)]
        scores: Option<Scores>,
        seconds: f64,
    },
}

impl Flags {
    /// `None` for a fit of rows.
    pub fn spec(&self) -> Option<Spec> {
        let (own, columns) = (&self.series, self.columns.columns(self.common.reading()));
        Some(Spec {
            horizon: own.horizon?,
            target: columns.target?,
            time: columns.time?,
            series: own.series.clone(),
            known: own.known.clone(),
            ignore: columns.ignore,
            categorical: columns.categorical,
            numeric: columns.numeric,
            season: own.season,
            absent_is_zero: own.absent == Some(true),
            reading: columns.reading,
        })
    }
}

/// All that a fit has set up before it reads its table.
pub struct Setup<'a> {
    pub flags: &'a Flags,
    pub job: &'a Job,
    pub machine: Machine<'a>,
    /// Rank 0 has them.
    pub files: Option<Files>,
    pub gpu: Option<&'a str>,
    pub started: Instant,
}

pub fn train(
    spec: &Spec,
    settings: &Settings,
    Setup { flags, job, machine, files, gpu, started }: Setup,
) -> Result<Exit, Failure> {
    let panel = spec.load(&flags.train, job.collective()).map_err(failure)?;
    if job.is_leader() {
        // Like a note, it must not end the run if standard error is closed.
        let _ = io::stderr().write_all(listing(&panel).as_bytes());
    }
    let mut reporter = Reporter::new(flags, job, files.as_ref(), gpu, started);
    let outcome = panel.fit(settings, machine, &mut reporter);
    reporter.finish();
    let model = match outcome {
        Err(Error::Boost(muster_boost::Error::Stopped { trees })) => {
            return Ok(crate::stopped(job, files.as_ref(), trees));
        }
        outcome => outcome.map_err(failure)?,
    };
    files.map_or(Ok(()), |files| files.write_model(&model.to_bytes())).map_err(Failure::failed)?;
    job.note(verdict(&model));
    for &(step, scores) in
        model.backtest.iter().flat_map(|backtest| &backtest.by_step).filter(|_| flags.verbose >= 2)
    {
        job.emit(&Event::Backtest { step, scores });
    }
    let (scores, seconds) =
        (model.backtest.as_ref().map(|own| own.scores), started.elapsed().as_millis() as f64 / 1000.0);
    job.emit(&Event::Done { series: panel.count, trees: model.trees(), scores, seconds });
    Ok(Exit::Done)
}

fn verdict(model: &Forecaster) -> String {
    let Some(backtest) = &model.backtest else {
        return "the series are too short for a backtest, so their intervals are assumed and not measured"
            .to_owned();
    };
    let Scores { loss, naive_loss, coverage, .. } = backtest.scores;
    let method = match model.trees() {
        0 => "; trees did not help, so it is exponential smoothing alone",
        _ if backtest.is_hierarchical => "; the hierarchical loss helped, and is used",
        _ => "",
    };
    format!(
        "from {} origins of a backtest, the quantile loss is {loss:.3} against seasonal naive's {naive_loss:.3}, and 80% intervals cover {:.0}%{method}",
        backtest.origins,
        100.0 * coverage
    )
}

/// A line for each kind of column.
fn listing(panel: &Panel) -> String {
    let (layout, [first, last]) = (&panel.layout, panel.times());
    let names =
        |columns: &[Column]| Vec::from_iter(columns.iter().map(|column| excerpt(&column.name))).join(", ");
    let season =
        if layout.season() > 1 { format!("a season of {}", layout.season()) } else { "no season".to_owned() };
    let lines = [
        ("target", layout.target.name.clone()),
        (
            "time",
            format!("{} ({first} to {last}, in steps of {}, with {season})", layout.time.name, layout.step()),
        ),
        ("series", format!("{} ({})", names(&layout.keys), panel.count).trim_start().to_owned()),
        ("static", names(&layout.statics)),
        ("known", names(&layout.known)),
        ("past", names(&layout.past)),
        ("ignored", layout.ignored.join(", ")),
    ];
    let lines = lines
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(kind, text)| format!("  {kind:<10}  {text}\n"));
    format!("Columns of {}:\n{}", panel.file, String::from_iter(lines))
}
