//! What one pass over the calibration samples finds, which is all that a trial needs to know of them.

pub mod histogram;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use muster_formats::bytes::Bytes;
use muster_formats::sealed::{Fault, Format};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::histogram::Histogram;
use crate::fusion::Verified;
use crate::network::Smoothing;
use crate::onnx::opset::{self, Ranks};
use crate::{Error, Harm, Model, Problem, Result, Samples};

/// Fields are stored by their places, so new ones go last.
const FORMAT: Format = Format { magic: b"MUSTER ONNX STATISTICS\n", version: 2 };

/// The statistics of a model's tensors, and its layers in the order in which to leave them in float.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Statistics {
    /// The model's fingerprint.
    pub(crate) model: u64,
    /// How many samples were seen.
    pub samples: usize,
    /// It only holds its place.
    pub(crate) vacant: bool,
    pub(crate) ranks: Ranks,
    pub(crate) histograms: BTreeMap<String, Histogram>,
    /// By layer.
    pub(crate) inputs: BTreeMap<String, LayerInput>,
    /// The most harm for the least work comes first.
    pub ranking: Vec<Sensitivity>,
    /// Files of version 1 have none.
    #[serde(default)]
    pub(crate) checks: Checks,
    #[serde(default)]
    pub(crate) smoothing: Smoothing,
    /// A hash of its file.
    #[serde(skip)]
    pub fingerprint: u64,
}

/// What running the rewritten graphs beside the original has shown.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Checks {
    /// What an older operator set is raised to.
    pub operator_set: i64,
    /// The tensors whose nodes are not folded into a layer.
    pub unfolded: BTreeSet<String>,
    /// The outputs of the nodes that the runtime gets wrong in int8.
    pub faulty: BTreeSet<String>,
    #[serde(default)]
    pub fused: Verified,
}

impl Default for Checks {
    fn default() -> Self {
        Self {
            operator_set: opset::PER_CHANNEL,
            unfolded: BTreeSet::new(),
            faulty: BTreeSet::new(),
            fused: Verified::new(),
        }
    }
}

/// What a layer reads.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LayerInput {
    /// By channel.
    pub means: Vec<f32>,
    /// Of neighbouring values, for a convolution.
    pub correlation: f32,
}

/// What quantising one layer alone does.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sensitivity {
    /// Its name.
    pub layer: String,
    /// The squared error of the outputs, over their variance.
    pub error: f64,
    /// Its estimated share of all layers' time.
    pub work: f64,
    /// From the float model's probabilities, in nats; 0 if the first output has no rows of scores.
    #[serde(default)]
    pub divergence: f64,
    /// One less the cosine with the float model's outputs.
    #[serde(default)]
    pub cosine_distance: f64,
}

impl Statistics {
    /// The layers, those that do the most `harm` for the least work first.
    pub fn ranked(&self, harm: Harm) -> Vec<&Sensitivity> {
        let of = |layer: &Sensitivity| match harm {
            Harm::SquaredError => layer.error / layer.work,
            Harm::Divergence => layer.divergence / layer.work,
            Harm::Cosine => layer.cosine_distance / layer.work,
        };
        let mut layers = Vec::from_iter(&self.ranking);
        layers.sort_by(|one, other| of(other).total_cmp(&of(one)));
        layers
    }

    /// A name for what [`Statistics::gather`] would find.
    pub fn key(model: &Model, samples: &Samples) -> String {
        let parts = [model.fingerprint(), samples.fingerprint(), FORMAT.version.into()];
        format!("{:016x}", xxh3_64(bytemuck::cast_slice(&parts)))
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.seal(self)
    }

    /// Reads its file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&Bytes::open(path).map_err(Error::in_file(path))?, path)
    }

    /// `origin` names the bytes in messages.
    pub fn from_bytes(bytes: &[u8], origin: &Path) -> Result<Self> {
        match FORMAT.open(bytes) {
            Ok(read) => Ok(Self { fingerprint: xxh3_64(bytes), ..read }),
            Err(Fault::Foreign) => Err(Problem::NotStatistics.at(origin)),
            Err(Fault::Damaged) => Err(Problem::Damaged.at(origin)),
            Err(Fault::Newer(version)) => Err(Problem::Newer(version).at(origin)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_find_statistics_under_the_same_key() {
        let digits = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/digits");
        let model = Model::open(digits.join("float.onnx")).unwrap();
        let mapped = Samples::open(digits.join("calibration.safetensors")).unwrap();
        let arrays = mapped.parts[0].file.arrays().iter().map(|array| array.clone().into_owned());
        for samples in [&mapped, &Samples::from_arrays(arrays.collect()).unwrap()] {
            assert_eq!(Statistics::key(&model, samples), "138c968e6d4ea7db");
        }
    }
}
