//! Runs a float model on samples, to find its [`Statistics`].

mod fusing;
mod kernels;
mod observing;
mod outputs;
mod preparing;
mod probe;
mod sensitivity;

use xxhash_rust::xxh3::xxh3_64;

use self::probe::Probe;
use crate::network::Normalised;
use crate::onnx::opset::{self, Ranks};
use crate::statistics::Checks;
use crate::{Model, Quantiser, Result, Runtime, Samples, Statistics};

/// Errors vary little between samples, and the model is run on these again and again.
const FEW_SAMPLES: usize = 16;
/// A kernel may be wrong at one shape only, so up to this many more samples stand for the other shapes.
const FEW_SHAPES: usize = 48;

impl Statistics {
    /// Refuses a model that cannot be quantised, without running it.
    pub fn check(model: &Model) -> Result<()> {
        let normalised = Normalised::new(model)?;
        let prepare =
            |operator_set| normalised.network(&Checks { operator_set, ..Checks::default() }, &Ranks::new());
        prepare(opset::PER_CHANNEL).or_else(|_| prepare(opset::PER_TENSOR)).map(drop)
    }

    /// Runs the model on the samples. On a few of them it also checks each rewritten form of the model, and quantises
    /// each layer in turn. `progress` hears how many of those turns are done, of how many.
    pub fn gather(
        runtime: &Runtime,
        model: &Model,
        samples: &Samples,
        progress: impl Fn(usize, usize),
    ) -> Result<Self> {
        let normalised = Normalised::new(model)?;
        let varied = Probe { runtime, samples: &samples.varied(FEW_SAMPLES, FEW_SHAPES) };
        let ranks = preparing::ranks(varied, &normalised)?;
        let (network, checks) = preparing::network(varied, &normalised, &ranks)?;
        let observed = observing::statistics(Probe { runtime, samples }, &network)?;
        let statistics = Self { model: model.fingerprint(), ranks, checks, ..observed };
        let mut quantiser = Quantiser { original: model.clone(), network, statistics };
        quantiser.statistics.checks.faulty = kernels::faulty(varied, &quantiser)?;
        quantiser.statistics.checks.fused = fusing::verified(varied, &quantiser.network.model)?;
        let few = Probe { runtime, samples: &samples.at_most(FEW_SAMPLES) };
        sensitivity::rank(few, &mut quantiser, progress)?;
        Ok(Self { fingerprint: xxh3_64(&quantiser.statistics.to_bytes()), ..quantiser.statistics })
    }
}
