//! Probabilistic gradient boosting (Sprangers, Schelter and de Rijke, KDD 2021), across ranks and threads.
//!
//! A table becomes a [`Dataset`], and then a [`BinnedTable`] of small integer codes. A [`Fit`] grows trees on
//! it and ends in a [`Model`], which gives each new row a mean and a standard deviation.
//!
//! A model's bytes do not depend on how the rows were divided, nor on the CPU. Three rules keep it so:
//! - sums over rows are sums of integers;
//! - random choices are hashes of a row's number in the whole table;
//! - floating-point arithmetic is IEEE's basic operations or `libm`'s, in one order, and never fused.

mod bins;
mod booster;
mod data;
mod error;
mod exact;
mod fit;
mod grow;
pub mod inspect;
mod loss;
mod model;
mod pages;
mod random;
mod score;
mod settings;
mod simd;

pub use bins::BinnedTable;
pub use data::{Columns, Dataset, Feature, Form, Oddity, Remark, Role, Schema, Side, Stranger};
pub use error::Error;
pub use fit::{Fit, Summary, Training};
pub use loss::{Derivatives, Loss, SquaredError};
pub use model::{Distribution, FileError, Forecast, History, Law, Link, Model, Shape, UnknownDistribution};
pub use score::{Score, Scorer};
pub use settings::Settings;
pub use simd::Simd;
