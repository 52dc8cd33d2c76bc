//! What one pass over the calibration samples finds, which is all that a trial needs to know of them.

pub(crate) mod histogram;
mod observing;
mod sensitivity;

use std::collections::BTreeMap;
use std::path::Path;

use muster_formats::sealed::{Fault, Format};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::histogram::Histogram;
use crate::network::Gathered;
use crate::onnx::Model;
use crate::onnx::opset::Ranks;
use crate::runtime::Runtime;
use crate::samples::Samples;
use crate::{Error, Quantiser, Result};

const FORMAT: Format = Format { magic: b"MUSTER ONNX STATISTICS\n", version: 1 };

/// The statistics of a model's tensors, and its layers in the order in which to leave them in float.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Statistics {
    /// The model's fingerprint.
    pub(crate) model: u64,
    /// How many samples were seen.
    pub samples: usize,
    /// Whether the model's first float output is a row of scores for each sample.
    pub classifies: bool,
    pub(crate) ranks: Ranks,
    pub(crate) histograms: BTreeMap<String, Histogram>,
    /// By layer.
    pub(crate) inputs: BTreeMap<String, LayerInput>,
    /// The most harm for the least work comes first.
    pub ranking: Vec<Sensitivity>,
}

/// What a layer reads.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct LayerInput {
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
}

impl Statistics {
    /// A name for what [`Statistics::gather`] would find.
    pub fn key(model: &Model, samples: &Samples<'_>) -> String {
        let parts = [model.fingerprint(), samples.fingerprint(), FORMAT.version.into()];
        format!("{:016x}", xxh3_64(bytemuck::cast_slice(&parts)))
    }

    /// Refuses a model that cannot be quantised, without running it.
    pub fn check(model: &Model) -> Result<()> {
        Gathered::new(model)?.into_network(&Ranks::new()).map(drop)
    }

    /// Runs the model on the samples, and then with each layer quantised in turn on a few of them.
    /// `progress` hears how many layers are done, of how many.
    pub fn gather(
        runtime: &Runtime,
        model: &Model,
        samples: &Samples<'_>,
        progress: impl Fn(usize, usize),
    ) -> Result<Self> {
        let gathered = Gathered::new(model)?;
        let (ranks, classifies) = observing::ranks(runtime, &gathered, samples)?;
        let network = gathered.into_network(&ranks)?;
        let (histograms, inputs) = observing::values(runtime, &network, samples)?;
        let mut statistics = Self {
            model: model.fingerprint(),
            samples: samples.count(),
            classifies,
            ranks,
            histograms,
            inputs,
            ranking: Vec::new(),
        };
        statistics.ranking =
            sensitivity::rank(runtime, &Quantiser::of(model, network, &statistics), samples, progress)?;
        Ok(statistics)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.seal(self)
    }

    /// A hash of those.
    pub fn fingerprint(&self) -> u64 {
        xxh3_64(&self.to_bytes())
    }

    /// Reads its file.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_bytes(&muster_formats::bytes::Bytes::open(path).map_err(Error::reading(path))?, path)
    }

    /// `origin` names the bytes in messages.
    pub fn from_bytes(bytes: &[u8], origin: &Path) -> Result<Self> {
        FORMAT.open(bytes).map_err(|fault| {
            let problem = match fault {
                Fault::Foreign => "these are no statistics of `onnx-quant calibrate`; check the path",
                Fault::Damaged => "these statistics are damaged or cut short; copy them or calibrate again",
                Fault::Newer(_) => "a later Muster wrote these statistics; upgrade, or calibrate again",
            };
            Error::file(origin, problem)
        })
    }
}
