//! Probabilistic gradient boosting (Sprangers, Schelter and de Rijke, KDD 2021), across ranks and threads.
//!
//! A table becomes a [`Dataset`], and then a [`BinnedTable`] of small integer codes. A [`Fit`] grows trees on
//! it and ends in a [`Model`], which gives each new row a mean and a standard deviation. [`train`] does all of
//! this, with the further fits that calibration needs.
//!
//! A model's bytes do not depend on how the rows were divided, nor on the CPU. Three rules keep it so:
//! - sums over rows are sums of integers;
//! - random choices are hashes of a row's number in the whole table;
//! - floating-point arithmetic is IEEE's basic operations or `libm`'s, in one order, and never fused.

mod bins;
mod booster;
mod calibrate;
mod data;
mod error;
mod exact;
mod fit;
mod gpu;
mod grow;
pub mod inspect;
mod journal;
mod loss;
mod model;
mod order;
mod random;
mod rows;
mod score;
mod settings;
mod simd;
mod train;
mod weights;

pub use bins::BinnedTable;
pub use data::{Cause, Columns, Dataset, Feature, Form, Gaps, Oddity, Remark, Role, Schema, Side, Stranger};
pub use error::Error;
pub use fit::{Fit, Summary, Training};
pub use gpu::Accelerator;
pub use loss::{Derivatives, Expression, Level, Loss, Objective, Pointwise, SquaredError};
pub use model::{
    Bounds, Distribution, FileError, Forecast, History, Law, Link, Model, Shape, UnknownDistribution,
};
pub use rows::Rows;
pub use score::{Score, Scorer};
pub use settings::Settings;
pub use simd::Simd;
pub use train::{Observer, Order, Outcome, Plan, Tables, VarianceMethod, train, train_on};
