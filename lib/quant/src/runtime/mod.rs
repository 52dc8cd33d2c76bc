//! ONNX Runtime, on the CPU and with its default optimisations, so that a model is scored as its users will run it.

mod library;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_tensor::Array;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::session::{Session, SessionInputValue};
use ort::value::{DynTensor, ValueType};

use crate::onnx::Model;
use crate::samples::{Batch, Input};
use crate::{Error, Result};

/// The loaded library.
#[derive(Clone)]
pub struct Runtime {
    environment: Environment,
    threads: usize,
    spins: bool,
    optimises: bool,
}

/// The runtime's reason on one line, without the place in its source code.
fn reason(message: &str) -> String {
    let words: Vec<&str> =
        message.split_whitespace().filter(|word| !word.starts_with("/onnxruntime_src")).collect();
    format!("{:.600}", words.join(" ").trim_end_matches('.'))
}

impl Runtime {
    /// Loads the library, without telemetry. Its sessions use `threads`.
    ///
    /// # Safety
    /// No other thread may be running, since this sets a variable of the environment.
    #[allow(unsafe_code)]
    pub unsafe fn start(threads: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(Self { environment: unsafe { library::load() }?, threads, spins: true, optimises: true })
    }

    /// The same with another number of threads.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { threads, ..self.clone() }
    }

    /// The same, but idle threads sleep at once, and so leave their cores to work between the runs.
    pub fn sharing_cores(&self) -> Self {
        Self { spins: false, ..self.clone() }
    }

    /// The same, but it runs each node as it is written.
    pub(crate) fn literal(&self) -> Self {
        Self { optimises: false, ..self.clone() }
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
        session.map_err(|error| {
            model.fault(format!("ONNX Runtime cannot load it: {}; export it again", reason(error.message())))
        })
    }

    /// Makes a model ready to run. The runtime gets the weights from us, and follows no path of the model's.
    pub fn load(&self, model: &Model) -> Result<Runner> {
        let session = Self::session(model, self.builder())?;
        let describe = |input: &ort::value::Outlet| {
            let unfit = || {
                model.fault(format!(
                    "its input {:?} is {}, which no tensor file holds",
                    input.name(),
                    input.dtype()
                ))
            };
            let (dtype, shape) =
                values::dtype_of(input.dtype()).zip(input.dtype().tensor_shape()).ok_or_else(unfit)?;
            Ok(Input {
                name: input.name().to_owned(),
                dtype,
                shape: shape.iter().map(|&length| length.try_into().ok()).collect(),
            })
        };
        let inputs: Vec<Input> = session.inputs().iter().map(describe).collect::<Result<_>>()?;
        if inputs.is_empty() {
            return Err(model.fault("it has no input; export it with one"));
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
        Ok(Model::open(&path)?.operators())
    }
}

pub(crate) fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(Error::writing(&std::env::temp_dir()))
}

/// A model that is ready to run.
pub struct Runner {
    session: Session,
    inputs: Vec<Input>,
    path: PathBuf,
}

/// A batch in the runtime's own memory.
pub(crate) struct Fed {
    tensors: Vec<DynTensor>,
    origin: PathBuf,
}

fn failure(model: &Path, samples: &Path) -> impl Fn(ort::Error) -> Error {
    move |error| {
        let (model, reason) = (model.display(), reason(error.message()));
        Error::file(
            samples,
            format!("{model} fails on these samples: {reason}; check their shapes and values"),
        )
    }
}

impl Runner {
    pub(crate) fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether all inputs and outputs start with the same named axis, which is then surely that of the samples.
    pub(crate) fn takes_any_batch(&self) -> bool {
        let mut firsts =
            self.session.inputs().iter().chain(self.session.outputs()).map(|outlet| match outlet.dtype() {
                ValueType::Tensor { dimension_symbols, .. } => {
                    dimension_symbols.first().filter(|symbol| !symbol.is_empty())
                }
                _ => None,
            });
        firsts.next().flatten().is_some_and(|symbol| firsts.all(|other| other == Some(symbol)))
    }

    pub(crate) fn feed(&self, batch: &Batch<'_>) -> Result<Fed> {
        let tensors = batch.arrays.iter().map(values::copy_in).collect::<ort::Result<_>>();
        Ok(Fed {
            tensors: tensors.map_err(failure(&self.path, batch.origin))?,
            origin: batch.origin.to_owned(),
        })
    }

    /// Runs the model, and lets `read` see the outputs that are tensors of numbers.
    pub(crate) fn run<T>(
        &mut self,
        batch: &Batch<'_>,
        read: impl FnOnce(&[Array<'_>]) -> Result<T>,
    ) -> Result<T> {
        let fed = self.feed(batch)?;
        let inputs: Vec<SessionInputValue<'_>> = fed.tensors.iter().map(Into::into).collect();
        let outputs = self.session.run(&inputs[..]).map_err(failure(&self.path, batch.origin))?;
        let outputs = Vec::from_iter(outputs.iter());
        read(&Vec::from_iter(outputs.iter().filter_map(|(name, value)| values::borrow(name, value))))
    }

    /// Runs the model and nothing else, for timing.
    pub(crate) fn run_fed(&mut self, fed: &Fed) -> Result<()> {
        let inputs: Vec<SessionInputValue<'_>> = fed.tensors.iter().map(Into::into).collect();
        self.session.run(&inputs[..]).map(drop).map_err(failure(&self.path, &fed.origin))
    }
}
