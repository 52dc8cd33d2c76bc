//! A model's file, in every version that was released.
//!
//! The fields of a [`Model`] and of the types in it are stored in order, without names. So a new field goes last in
//! its type, has a `#[serde(default)]` that means what older files meant, and raises the version. That default is
//! all that reads an older file:
//!
//! | Version | Added | Without them |
//! |---|---|---|
//! | 2 | the link, the variance, the history, and each tree's growth | identity link, variance from the leaves, no gains |
//! | 3 | the bounds, the stand-ins for gaps, classes, derived features, choices and the profile | unbounded means, a gap goes where the trees send it, and no test for drift |

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use muster_collective::Collective;
use muster_formats::sealed::{Fault, Format};

use super::{Calibration, Model, Variance};

const FORMAT: Format = Format { magic: b"MUSTER PGBM\n", version: 3 };

/// How the file of a model of series starts, which holds models of trees.
pub const SERIES_MAGIC: &[u8] = b"MUSTER FORECAST\n";

/// Why a model's file cannot be opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FileError {
    #[error("cannot read it: {0}; check the path")]
    Unreadable(#[from] io::Error),
    #[error("this is not a model that pgbm-fit wrote; check the path")]
    Foreign,
    #[error("this is a model of series; forecast with pgbm-forecast")]
    OfSeries,
    #[error("this is a model of rows; forecast with pgbm-predict, or train one of series with a horizon")]
    OfRows,
    #[error("this model is damaged or cut short; copy it again, or train it again")]
    Damaged,
    #[error("this model has format version {version}, and this program reads up to {known}; upgrade Muster")]
    Newer { version: u32, known: u32 },
}

impl Model {
    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.seal(self)
    }

    /// Reads the contents of a file of this or any earlier version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        match FORMAT.open::<Self>(bytes) {
            Ok(model) if model.is_sound() => Ok(Self { checksum: checksum_of(bytes), ..model }),
            Ok(_) | Err(Fault::Damaged) => Err(FileError::Damaged),
            Err(Fault::Foreign) if bytes.starts_with(SERIES_MAGIC) => Err(FileError::OfSeries),
            Err(Fault::Foreign) => Err(FileError::Foreign),
            Err(Fault::Newer(version)) => Err(FileError::Newer { version, known: FORMAT.version }),
        }
    }

    /// Reads a file.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let mut file = File::open(path)?;
        // The start is enough to refuse a huge file of another kind.
        let mut bytes = Vec::new();
        file.by_ref().take(64).read_to_end(&mut bytes)?;
        if !matches!(Self::from_bytes(&bytes), Err(FileError::Foreign | FileError::OfSeries)) {
            file.read_to_end(&mut bytes)?;
        }
        Self::from_bytes(&bytes)
    }

    /// Gives every rank the model that rank 0 has.
    pub fn broadcast(own: Option<Self>, collective: &dyn Collective) -> Option<Self> {
        let (checksum, model) = collective.gather(own.map(|model| (model.checksum, model))).swap_remove(0)?;
        Some(Self { checksum, ..model })
    }

    /// What a checkpoint of further trees knows it by. Changing this text sets users' checkpoints aside.
    pub(crate) fn key(&self) -> String {
        let checksum = self.checksum.or_else(|| checksum_of(&self.to_bytes())).unwrap_or(0);
        format!("Some([{}])", checksum.to_le_bytes().map(|byte| format!("{byte:08x}")).join(", "))
    }

    /// Whether it can be applied. One that was deserialised by other means than [`Model::from_bytes`] may not be.
    pub fn is_sound(&self) -> bool {
        let (features, classes) = (self.schema.inputs(), self.schema.classes.len());
        self.starts().iter().all(|start| start.is_finite())
            && self.class_starts.len() == if classes > 2 { classes } else { 0 }
            && self.trees.len().is_multiple_of(self.sums_per_row())
            && (classes == 0 || classes > 1 && self.variance == Variance::Binary)
            && self.schema.derived.iter().all(|derived| derived.is_sound(&self.schema))
            && self.profile.as_ref().is_none_or(|profile| profile.is_sound(&self.schema))
            && self.unit.is_normal()
            && self.tree_correlation.abs() <= 1.0
            && features > 0
            && self.trees.iter().all(|tree| tree.is_sound(features))
            && match &self.variance {
                Variance::Calibrated(Calibration { start, trend, trees, shape, future, .. }) => {
                    (start + trend.power).is_finite()
                        && trend.floor > 0.0
                        && shape.is_sound()
                        && future.is_none_or(|future| {
                            future.feature < self.schema.features.len() && future.factor >= 1.0
                        })
                        && trees.iter().all(|tree| tree.is_sound(features + 1))
                }
                Variance::Leaves | Variance::Binary => true,
            }
    }
}

fn checksum_of(file: &[u8]) -> Option<u32> {
    file.last_chunk().copied().map(u32::from_le_bytes)
}
