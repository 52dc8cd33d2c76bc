//! A trained model of series, and its file.
//!
//! Fields are stored in order and without names, as those of a model of trees are: a new one goes last, with a default.
//! The trees hold for the features that [`features`] makes, so any change to those needs a new version.

use std::path::Path;

use muster_boost::{FileError, Model, Prepared, SERIES_MAGIC, Simd};
use muster_formats::sealed::{Fault, Format};
use serde::{Deserialize, Serialize};

use crate::examples::{Case, Examples};
use crate::features::{Frame, Framing};
use crate::law::{ANCHOR_SCORES, ANCHORS, Calibrations, Law};
use crate::sums::Dependence;
use crate::{Backtest, Layout, features};

const FORMAT: Format = Format { magic: SERIES_MAGIC, version: 1 };
/// A normal distribution's standard deviation over its mean absolute one.
const SD_PER_SCALE: f64 = 1.25;

/// A model that forecasts series, and their sums.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecaster {
    /// The columns that it reads.
    pub layout: Layout,
    /// How a model like it did on the latest times of its table, if that was long enough to tell.
    pub backtest: Option<Backtest>,
    /// The last period that it has seen.
    pub(crate) end: i64,
    pub(crate) trees: Trees,
    pub(crate) calibrations: Calibrations,
    pub(crate) dependence: Dependence,
}

/// Their numbers are in units of each case's scale, from its base. Without any, the baseline stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trees {
    pub framing: Framing,
    pub mean: Option<Model>,
    /// One for each anchor, or none. They have the mean as a last feature.
    pub anchors: Vec<Model>,
}

impl Trees {
    pub fn count(&self) -> usize {
        self.mean.iter().chain(&self.anchors).map(Model::trees).sum()
    }

    /// Each case's mean, and the inputs of the anchors.
    pub fn with_means(&self, examples: &Examples, simd: Simd) -> (Vec<f64>, Prepared) {
        let (means, mut inputs) = (self.means(examples, simd), examples.inputs.clone());
        inputs.extend(1, |_, out| out.copy_from_slice(&means));
        (means, inputs)
    }

    fn means(&self, examples: &Examples, simd: Simd) -> Vec<f64> {
        self.mean
            .as_ref()
            .map_or_else(|| vec![0.0; examples.cases.len()], |model| model.means_of(&examples.inputs, simd))
    }

    pub fn laws(&self, examples: &Examples, simd: Simd) -> Vec<Law> {
        let (means, inputs) = self.with_means(examples, simd);
        let anchors = Vec::from_iter(self.anchors.iter().map(|model| model.means_of(&inputs, simd)));
        let law = |(row, case): (usize, &Case)| {
            let Frame { base, scale, support, is_stale, is_still } = case.frame;
            // The trees have hardly seen such a series, and would be as sure of it as of one whose latest values they know.
            let anchors = if is_stale { &[] } else { &anchors[..] };
            let offset = |anchor: usize| {
                anchors.get(anchor).map_or(means[row] + SD_PER_SCALE * ANCHOR_SCORES[anchor], |own| own[row])
            };
            let mut anchors: [f64; ANCHORS] = std::array::from_fn(|anchor| base + scale * offset(anchor));
            anchors.sort_unstable_by(f64::total_cmp);
            Law { mean: support.clamp(base + scale * means[row]), anchors, support, is_still }
        };
        examples.cases.iter().enumerate().map(law).collect()
    }

    pub fn is_sound(&self, layout: &Layout) -> bool {
        let features = features::list(layout).len();
        let fits = |model: &Model, more: usize| {
            let schema = &model.schema;
            model.is_sound()
                && schema.features.len() == features + more
                && schema.classes.is_empty()
                && schema.derived_names().is_empty()
        };
        self.mean.iter().all(|model| fits(model, 0)) && self.anchors.iter().all(|model| fits(model, 1))
    }
}

impl Forecaster {
    /// How many trees it has. With none, exponential smoothing alone did best in the backtest.
    pub fn trees(&self) -> usize {
        self.trees.count()
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.seal(self)
    }

    /// Reads the contents of a file. That of a model of rows is [`FileError::Foreign`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        match FORMAT.open::<Self>(bytes) {
            Ok(model) if model.is_sound() => Ok(model),
            Ok(_) | Err(Fault::Damaged) => Err(FileError::Damaged),
            Err(Fault::Foreign) => Err(FileError::Foreign),
            Err(Fault::Newer(version)) => Err(FileError::Newer { version, known: FORMAT.version }),
        }
    }

    /// Reads a file.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        match Model::open(path) {
            Err(FileError::OfSeries) => Self::from_bytes(&std::fs::read(path)?),
            Ok(_) => Err(FileError::OfRows),
            Err(error) => Err(error),
        }
    }

    fn is_sound(&self) -> bool {
        let layout = &self.layout;
        layout.calendar.is_sound()
            && layout.horizon.min(layout.seasons.short).min(layout.seasons.long) > 0
            && self.trees.is_sound(layout)
            && self.calibrations.is_sound()
            && self.dependence.is_sound(layout.traits().count())
    }
}
