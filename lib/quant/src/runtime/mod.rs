//! ONNX Runtime, on the CPU and with its default optimisations, so that a model is scored as its users will run it.

mod library;
mod values;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use muster_tensor::Array;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::session::{Session, SessionInputValue, SessionOutputs};
use ort::value::{DynTensor, ValueType};

use crate::samples::{Batch, Input};
use crate::{Error, Model, Problem, Result};

/// The most threads, and the most streams.
pub const MOST_THREADS: usize = 1024;

/// ONNX Runtime's shared library, loaded.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) environment: Environment,
    pub(crate) threads: usize,
    /// Whether idle threads keep their cores, which leaves none to work between the runs.
    pub(crate) spins: bool,
    /// If not, it runs each node as it is written.
    pub(crate) optimises: bool,
}

pub fn all_cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

/// The runtime's reason on one line, without the place in its source code.
fn reason(message: &str) -> String {
    let words = message.split_whitespace().filter(|word| !word.starts_with("/onnxruntime_src"));
    format!("{:.600}", Vec::from_iter(words).join(" ").trim_end_matches('.'))
}

impl Runtime {
    /// Loads the library from `ORT_DYLIB_PATH`, else from this program's folder or the `lib` beside it, else from the
    /// system. Models run on `threads`, or on all cores.
    ///
    /// It sets `ORT_DISABLE_TELEMETRY=1`. Unless that is set already, call this before any thread starts.
    pub fn start(threads: Option<NonZeroUsize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(all_cores).get();
        Ok(Self { environment: library::load()?, threads, spins: true, optimises: true })
    }

    fn builder(&self) -> ort::Result<SessionBuilder> {
        let mut builder = Session::builder(&self.environment)?.with_log_level(LogLevel::Fatal)?;
        if !self.optimises {
            builder = builder.with_optimization_level(GraphOptimizationLevel::Disable)?;
        }
        Ok(builder.with_intra_threads(self.threads)?.with_intra_op_spinning(self.spins)?)
    }

    fn session(model: &Model, builder: ort::Result<SessionBuilder>) -> Result<Session> {
        let session = match model.to_bytes() {
            Some(bytes) => builder.and_then(|mut builder| builder.commit_from_memory(&bytes)),
            None => {
                let folder = scratch()?;
                let path = folder.path().join("model.onnx");
                model.save(&path)?;
                builder.and_then(|mut builder| builder.commit_from_file(path))
            }
        };
        session.map_err(|error| model.fault(Problem::CannotLoad { reason: reason(error.message()) }))
    }

    /// Makes a model ready to run. The runtime gets the weights from us, and follows no path of the model's.
    pub(crate) fn load(&self, model: &Model) -> Result<Runner> {
        let session = Self::session(model, self.builder())?;
        let describe = |input: &ort::value::Outlet| {
            let name = input.name().to_owned();
            let Some((dtype, shape)) = values::dtype_of(input.dtype()).zip(input.dtype().tensor_shape())
            else {
                return Err(model.fault(Problem::InputType { name, kind: input.dtype().to_string() }));
            };
            Ok(Input { name, dtype, shape: shape.iter().map(|&length| length.try_into().ok()).collect() })
        };
        let inputs: Vec<Input> = session.inputs().iter().map(describe).collect::<Result<_>>()?;
        if inputs.is_empty() {
            return Err(model.fault(Problem::NoInput));
        }
        Ok(Runner { session, inputs, path: model.path().to_owned() })
    }

    /// How many nodes of each operator are left to run once the runtime has optimised a model.
    pub fn kernels(&self, model: &Model) -> Result<BTreeMap<String, usize>> {
        const WEIGHTS: &str = "session.optimized_model_external_initializers_file_name";
        let folder = scratch()?;
        let path = folder.path().join("optimised.onnx");
        let builder =
            || Ok(self.builder()?.with_optimized_model_path(&path)?.with_config_entry(WEIGHTS, "weights")?);
        Self::session(model, builder())?;
        let mut counts = BTreeMap::new();
        for node in Model::open(&path)?.graph().all_nodes() {
            *counts.entry(node.op_type.clone()).or_default() += 1;
        }
        Ok(counts)
    }
}

/// A folder that is deleted when dropped, as for outputs that are kept only to be a reference.
pub fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(Error::Scratch)
}

/// A model that is ready to run.
pub struct Runner {
    session: Session,
    pub inputs: Vec<Input>,
    path: PathBuf,
}

/// A batch in the runtime's own memory.
pub struct Fed {
    tensors: Vec<DynTensor>,
    origin: PathBuf,
}

fn failure(model: &Path, samples: &Path) -> impl Fn(ort::Error) -> Error {
    move |error| Problem::RunFailed { model: model.to_owned(), reason: reason(error.message()) }.at(samples)
}

impl Runner {
    /// Whether all inputs and outputs start with the same named axis, which is then surely that of the samples.
    pub fn takes_any_batch(&self) -> bool {
        let outlets = self.session.inputs().iter().chain(self.session.outputs());
        let mut firsts = outlets.map(|outlet| match outlet.dtype() {
            ValueType::Tensor { dimension_symbols, .. } => dimension_symbols.first(),
            _ => None,
        });
        let named = firsts.next().flatten().filter(|name| !name.is_empty());
        named.is_some() && firsts.all(|other| other == named)
    }

    pub fn feed(&self, batch: &Batch<'_>) -> Result<Fed> {
        let tensors = batch.arrays.iter().map(values::copy_in).collect::<ort::Result<_>>();
        let tensors = tensors.map_err(failure(&self.path, batch.origin))?;
        Ok(Fed { tensors, origin: batch.origin.to_owned() })
    }

    pub fn run_fed(&mut self, fed: &Fed) -> Result<SessionOutputs<'_>> {
        let inputs: Vec<SessionInputValue<'_>> = fed.tensors.iter().map(Into::into).collect();
        self.session.run(&inputs[..]).map_err(failure(&self.path, &fed.origin))
    }

    /// Runs the model, and lets `read` see the outputs that are tensors of numbers.
    pub fn run(&mut self, batch: &Batch<'_>, read: impl FnOnce(&[Array<'_>]) -> Result<()>) -> Result<()> {
        let fed = self.feed(batch)?;
        let outputs = self.run_fed(&fed)?;
        let outputs = Vec::from_iter(outputs.iter());
        read(&Vec::from_iter(outputs.iter().filter_map(|(name, value)| values::borrow(name, value))))
    }
}
