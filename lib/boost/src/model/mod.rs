//! A trained model, its file, and its forecasts.

mod distribution;
mod forecast;
pub mod stored;
mod tree;

use serde::{Deserialize, Serialize};

pub use distribution::Distribution;
pub use forecast::{Forecast, Tracker};
pub use stored::FileError;
pub use tree::{Leaf, Rule, Split, Test, Tree};

use crate::Schema;
use stored::Format;

const FORMAT: Format = Format { name: "model", magic: b"MUSTER PGBM\n", version: 1 };

/// Trees whose leaves each move a forecast's mean and add to its variance.
///
/// The fields of this type and of those in it are stored in order, without names. So a new field goes last
/// in its type, has a `#[serde(default)]` that means what older files meant, and raises the version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The columns that it reads.
    pub schema: Schema,
    /// The family of its forecasts.
    pub distribution: Distribution,
    /// The mean before the first tree.
    pub(crate) start: f64,
    /// A power of two near the target's spread. Variances are summed in its square, so they cannot overflow.
    pub(crate) unit: f64,
    pub(crate) tree_correlation: f64,
    pub(crate) trees: Vec<Tree>,
}

impl Model {
    /// How many trees it has.
    pub fn trees(&self) -> usize {
        self.trees.len()
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.seal(self)
    }

    /// Reads a file of this or any earlier version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let model: Self = FORMAT.open(bytes)?;
        let is_sound = model.start.is_finite()
            && model.unit.is_normal()
            && model.tree_correlation.abs() <= 1.0
            && !model.schema.features.is_empty()
            && model.trees.iter().all(|tree| tree.is_sound(model.schema.features.len()));
        if is_sound { Ok(model) } else { Err(FileError::Damaged(FORMAT.name)) }
    }
}
