//! Gradient-boosted trees that forecast a whole distribution for each row, after PGBM (Sprangers, Schelter and de
//! Rijke, KDD 2021), on any number of threads, ranks and GPUs.
//!
//! A table in a file or in memory becomes a [`Dataset`]. A [`Plan`] fits a [`Model`] to it. It chooses its
//! [`Settings`] and calibrates the model on rows which the trees have not seen. The model turns another table into [`Forecasts`]. A plan minimises a built-in
//! loss or your own [`Loss`], and [`Plan::fit_with`] takes an [`Observer`] for progress and checkpoints.
//!
//! ```
//! use muster_boost::{Dataset, Loss, Objective, Plan, Source, Values};
//!
//! /// Fears a shortage nine times as much as a surplus.
//! struct Shortage;
//!
//! impl Loss for Shortage {
//!     fn value(&self, prediction: f64, target: f64) -> f64 {
//!         self.gradient(prediction, target) * (prediction - target) / 2.0
//!     }
//!
//!     fn gradient(&self, prediction: f64, target: f64) -> f64 {
//!         (prediction - target) * if prediction < target { 9.0 } else { 1.0 }
//!     }
//! }
//!
//! // Sales are ten for each degree, give or take five.
//! let heat = Vec::from_iter((0..1000).map(|day| f64::from(day) / 100.0));
//! let sold = Vec::from_iter((0..1000).map(|day| f64::from(day) / 10.0 + f64::from(day * 7 % 11 - 5)));
//! let column = |name: &str, values| (name.to_owned(), Values::Numbers(values));
//! let table = Source::from_columns([column("heat", heat), column("sold", sold)])?;
//!
//! let plan = Plan { loss: Objective::custom(Shortage), ..Plan::default() };
//! let model = plan.fit(Dataset::new(table, "sold")?)?;
//! let forecasts = model.forecast(Source::from_columns([column("heat", vec![5.0])])?)?;
//! // The loss leans the forecast above 50, and the calibrated quantiles still hold.
//! assert!((51.0..55.0).contains(&forecasts.rows[0].mean));
//! assert!((44.0..47.0).contains(&forecasts.quantiles(0.05)[0]));
//! # Ok::<(), muster_boost::Error>(())
//! ```
//!
//! A model's bytes do not depend on how the rows were divided, nor on the CPU. Three rules keep it so:
//! - sums over rows are sums of integers;
//! - random choices are hashes of a row's number in the whole table;
//! - floating-point arithmetic is IEEE's basic operations or `libm`'s, in one order, and never fused.

mod bins;
mod booster;
mod calibrate;
mod data;
mod derived;
mod drift;
mod error;
mod exact;
mod explain;
mod fit;
mod folds;
#[allow(unsafe_code)]
mod gpu;
mod grow;
mod heap;
mod inspect;
mod loss;
mod machine;
mod model;
mod quantiles;
mod random;
mod score;
mod settings;
mod simd;
mod train;
mod validation;

pub use data::{
    Columns, Dataset, Feature, Form, Input, Omissions, Prepared, RankShare, Reading, Remark, RemarkKind,
    Schema,
};
pub use drift::{Breakage, Change, Drift, FeatureDrift};
pub use error::Error;
pub use explain::Explainer;
pub use gpu::Accelerator;
pub use inspect::{
    Assessment, ClassScore, Comparison, Findings, Gate, Inspection, LevelScore, PermutationImportance,
    PermutationRank, Shuffles, SplitImportance, SplitRank, Verdict,
};
pub use loss::{Expression, ExpressionError, Level, Loss, Objective, Pointwise};
pub use machine::Machine;
pub use model::{
    Choice, Distribution, FileError, Forecast, ForecastBatches, Forecasts, History, Law, Link, Model, Query,
    Responder, SERIES_MAGIC, Shape,
};
pub use muster_cpu::Simd;
pub use muster_table::{Source, Values};
pub use random::{Purpose, Stream};
pub use score::Score;
pub use settings::{Settings, TreeShape};
pub use train::{Action, Monotone, Observer, Plan, Progress, VarianceMethod};
pub use validation::Summary;

use bins::BinnedTable;
use data::Rows;
use loss::{Derivatives, LossOnRows};
use settings::{FitSettings, TreeSettings};
