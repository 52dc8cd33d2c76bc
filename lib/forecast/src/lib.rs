//! Forecasts of many series and of their sums, with intervals, from a long table of keys, times and values.
//!
//! A [`Spec`] says which columns are what, and loads a [`Panel`] of series. [`Panel::fit`] trains a [`Forecaster`], whose
//! [`Backtest`] says how it did beside the seasonal naive forecast. It answers a [`Question`] about a history with an
//! [`Outlook`]: a [`Track`] of forecasts for each series and each sum.
//!
//! ```
//! use muster_boost::{Machine, Settings, Source};
//! use muster_forecast::{Question, Spec};
//!
//! // A line that rises by 2, with a season of four steps.
//! let table = || {
//!     let times = Vec::from_iter((0..40).map(f64::from));
//!     let sold = Vec::from_iter(times.iter().map(|time| 100.0 + 2.0 * time + 10.0 * (time % 4.0)));
//!     Source::from_columns([("t".to_owned(), times.into()), ("sold".to_owned(), sold.into())])
//! };
//! let spec = Spec { season: Some(4), ..Spec::new("sold", "t", 3) };
//! let machine = Machine::default();
//! let panel = spec.load(table()?, machine.collective)?;
//! let forecaster = panel.fit(&Settings::default(), machine, &mut ())?;
//! let track = forecaster.forecast(table()?, None, Question::default())?.track(0);
//! assert!((track.points[2].mean - 204.0).abs() < 1.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each forecast starts from a baseline of exponential smoothing, which carries trend and season. Trees that all series
//! share correct it, in units of its own usual error, and give its quantiles. Backtests then calibrate those, and tell
//! how errors go together in sums. As in `muster-boost`, a model's bytes do not depend on ranks, threads or the CPU.

mod baseline;
mod calendar;
mod error;
mod examples;
mod features;
mod gate;
mod law;
mod model;
mod normal;
mod outlook;
mod panel;
mod report;
mod sums;
mod train;

pub use calendar::Time;
pub use error::Error;
pub use gate::Trial;
pub use model::Forecaster;
pub use outlook::{Outlook, Point, Question, Track};
pub use panel::{Column, Layout, Panel, Spec};
pub use train::{Backtest, Scores};
