//! What one pass over the calibration samples finds, which is all that a trial needs to know of them.

pub(crate) mod histogram;
mod kernels;
mod observing;
mod preparing;
mod probe;
mod sensitivity;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use muster_formats::sealed::{Fault, Format};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::histogram::Histogram;
use crate::network::{Gathered, Preparation};
use crate::onnx::Model;
use crate::onnx::opset::{self, Ranks};
use crate::runtime::Runtime;
use crate::samples::Samples;
use crate::{Error, Quantiser, Result};

const FORMAT: Format = Format { magic: b"MUSTER ONNX STATISTICS\n", version: 2 };
/// Errors vary little between samples, and the model is run on these again and again.
const FEW_SAMPLES: usize = 16;
/// A kernel may be wrong at one shape only, so up to this many more samples stand for the other shapes.
const FEW_SHAPES: usize = 48;

/// The statistics of a model's tensors, and its layers in the order in which to leave them in float.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Statistics {
    /// The model's fingerprint.
    pub(crate) model: u64,
    /// How many samples were seen.
    pub samples: usize,
    /// Fields are stored by their places, and nothing reads this one.
    vacant: bool,
    pub(crate) ranks: Ranks,
    pub(crate) histograms: BTreeMap<String, Histogram>,
    /// By layer.
    pub(crate) inputs: BTreeMap<String, LayerInput>,
    /// The most harm for the least work comes first.
    pub ranking: Vec<Sensitivity>,
    /// Files of version 1 have none.
    #[serde(default)]
    pub(crate) checks: Checks,
    /// A hash of the file that it was read from.
    #[serde(skip)]
    pub fingerprint: u64,
}

/// What running the rewritten graphs beside the original has shown.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Checks {
    /// As in [`Preparation`].
    pub operator_set: i64,
    pub unfolded: BTreeSet<String>,
    /// The outputs of the nodes that the runtime gets wrong in int8.
    pub faulty: BTreeSet<String>,
}

impl Default for Checks {
    fn default() -> Self {
        Self { operator_set: opset::PER_CHANNEL, unfolded: BTreeSet::new(), faulty: BTreeSet::new() }
    }
}

impl Checks {
    pub fn preparation<'a>(&'a self, ranks: &'a Ranks) -> Preparation<'a> {
        Preparation { ranks, operator_set: self.operator_set, unfolded: &self.unfolded }
    }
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
        let gathered = Gathered::new(model)?;
        let prepare = |operator_set| {
            gathered.network(Checks { operator_set, ..Checks::default() }.preparation(&Ranks::new()))
        };
        prepare(opset::PER_CHANNEL).or_else(|_| prepare(opset::PER_TENSOR)).map(drop)
    }

    /// Runs the model on the samples. On a few of them it also checks each rewritten form of the model, and quantises
    /// each layer in turn. `progress` hears how many of those turns are done, of how many.
    pub fn gather(
        runtime: &Runtime,
        model: &Model,
        samples: &Samples<'_>,
        progress: impl Fn(usize, usize),
    ) -> Result<Self> {
        let gathered = Gathered::new(model)?;
        let varied = &samples.varied(FEW_SAMPLES, FEW_SHAPES);
        let ranks = preparing::ranks(runtime, model, &gathered, varied)?;
        let (network, checks) = preparing::network(runtime, model, &gathered, &ranks, varied)?;
        let (histograms, inputs) = observing::values(runtime, &network, samples)?;
        let mut statistics = Self {
            model: model.fingerprint(),
            samples: samples.count(),
            vacant: false,
            ranks,
            histograms,
            inputs,
            ranking: Vec::new(),
            checks,
            fingerprint: 0,
        };
        let quantiser = Quantiser::of(model, network, &statistics);
        let faulty = kernels::faulty(runtime, &quantiser, varied)?;
        let network = quantiser.network;
        statistics.checks.faulty = faulty;
        let (quantiser, few) = (Quantiser::of(model, network, &statistics), samples.at_most(FEW_SAMPLES));
        statistics.ranking = sensitivity::rank(runtime, &quantiser, &few, progress)?;
        Ok(statistics)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.seal(self)
    }

    /// Reads its file.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_bytes(&muster_formats::bytes::Bytes::open(path).map_err(Error::reading(path))?, path)
    }

    /// `origin` names the bytes in messages.
    pub fn from_bytes(bytes: &[u8], origin: &Path) -> Result<Self> {
        let opened = FORMAT.open(bytes).map(|read| Self { fingerprint: xxh3_64(bytes), ..read });
        opened.map_err(|fault| {
            let problem = match fault {
                Fault::Foreign => "these are no statistics of `onnx-quant calibrate`; check the path",
                Fault::Damaged => "these statistics are damaged or cut short; copy them or calibrate again",
                Fault::Newer(_) => "a later Muster wrote these statistics; upgrade, or calibrate again",
            };
            Error::file(origin, problem)
        })
    }
}
