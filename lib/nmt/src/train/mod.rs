//! Synchronous training: every rank holds the same weights, and applies the same summed gradient.

mod checkpoint;
mod clock;
mod engine;
mod exchange;
mod gpus;
mod metric;
mod optimiser;
mod patience;
mod replicas;
mod settings;
mod start;
mod validation;

use std::path::Path;
use std::time::Duration;

pub use checkpoint::{Record, State, Tally};
pub use clock::{Clock, LearningRate, Period};
pub use metric::{Measure, Metric};
use muster_collective::{Collective, Floats};
use muster_gpu::Ring;
use muster_tensor::Format;
pub use patience::{Standing, Standings};
pub use settings::{Schedule, Settings};
pub use start::{Chosen, Origin, Start};
pub use validation::{Measured, Validation};

use crate::Error;
use crate::corpus::{Batch, Batching, Corpus};
use crate::gpu::Device;
use crate::kernels::{Buffer, Simd, mix};
use crate::model::{ModelFile, Placed, Transformer, file};
use engine::{Engine, Threads};
use gpus::Gpus;
use optimiser::{Move, Optimiser};
use replicas::Task;

/// One rank's part in training. It computes on rayon's threads; to overlap communication with that, it must be
/// called from a thread outside their pool.
pub struct Trainer {
    /// The state that is no tensor.
    pub record: Record,
    settings: Settings,
    corpus: Corpus,
    batching: Batching,
    batch: Batch,
    model: Transformer,
    engine: Box<dyn Engine>,
}

/// What an update did, over all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// The clock before it.
    pub before: Clock,
    /// The floating-point operations of its products with weights.
    pub operations: u64,
    /// The norm of its gradient per label, before clipping.
    pub gradient_norm: f64,
    /// How long this rank waited for the sums after its own passes had ended.
    pub waited: Duration,
}

impl Trainer {
    /// Prepares the first of `ranks` to train, which are as many as the second.
    pub fn new(state: State, settings: Settings, corpus: Corpus, simd: Simd, ranks: (usize, usize)) -> Self {
        let longest = corpus.census().longest_side();
        Self::with(state, settings, corpus, ranks, |model, buffers| {
            Box::new(Threads::new(model, buffers, simd, longest))
        })
    }

    /// The same on GPUs. With a ring of them, NCCL sums the gradients.
    pub fn on_gpus(
        state: State,
        settings: Settings,
        corpus: Corpus,
        gpus: (&[Device], Option<Ring>),
        ranks: (usize, usize),
    ) -> Self {
        let longest = corpus.census().longest_side();
        Self::with(state, settings, corpus, ranks, |model, (values, optimiser)| {
            Box::new(Gpus::new(model, (&values, &optimiser), gpus, longest))
        })
    }

    fn with(
        State { model, record, buffers }: State,
        mut settings: Settings,
        corpus: Corpus,
        ranks: (usize, usize),
        engine: impl FnOnce(&Transformer, (Buffer, Optimiser)) -> Box<dyn Engine>,
    ) -> Self {
        settings.normalises_gradient = record.normalises_gradient.unwrap_or(true);
        Self {
            batching: Batching {
                size: settings.batch_size,
                seed: record.shuffles.then_some(record.seed),
                work: model.work_per_token(),
                ranks,
            },
            batch: Batch::default(),
            engine: engine(&model, engine::complete(&settings, buffers)),
            record,
            settings,
            corpus,
            model,
        }
    }

    /// The model's plan.
    pub fn model(&self) -> &Transformer {
        &self.model
    }

    /// How it trains.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What it trains on.
    pub fn corpus(&self) -> &Corpus {
        &self.corpus
    }

    /// Makes one update. All ranks call it together. After an error the weights are as they were.
    pub fn update(&mut self, collective: &dyn Collective) -> Result<Update, Error> {
        let (loss, waited) = self.compute(collective)?;
        self.apply(loss).map(|update| Update { waited, ..update })
    }

    fn compute(&mut self, collective: &dyn Collective) -> Result<(f64, Duration), Error> {
        self.batch.draw(&self.corpus, &self.batching, self.record.clock.place)?;
        let key = mix(self.record.seed.rotate_left(32), self.record.clock.updates);
        let task = Task { model: &self.model, settings: &self.settings, batch: &self.batch, key };
        let (mut loss, waited) = self.engine.compute(task, collective);
        self.engine.weights().check()?;
        collective.sum_floats(Floats::Double(std::slice::from_mut(&mut loss)));
        match loss.is_finite() {
            true => Ok((loss, waited)),
            false => Err(Error::Diverged { what: "loss", update: self.record.clock.updates + 1 }),
        }
    }

    /// Applies the gradient, for the batch that was drawn last.
    fn apply(&mut self, loss: f64) -> Result<Update, Error> {
        let (before, [source, labels], work) = (self.record.clock, self.batch.tokens, self.batching.work);
        let clock =
            Clock { updates: before.updates + 1, labels: before.labels + labels, place: self.batch.end };
        let gradient_norm = self.engine.norm((labels as f64).recip() as f32);
        self.engine.weights().check()?;
        if !gradient_norm.is_finite() {
            return Err(Error::Diverged { what: "gradient", update: clock.updates });
        }
        self.engine.apply(Move::new(&self.settings, &clock, labels, gradient_norm));
        self.record.clock = clock;
        self.record.unshown =
            Tally { loss: self.record.unshown.loss + loss, labels: self.record.unshown.labels + labels };
        // A multiply and an add, forward and twice backward.
        Ok(Update {
            before,
            operations: 6 * (source * work[0] + labels * work[1]),
            gradient_norm,
            waited: Duration::ZERO,
        })
    }

    /// Writes the gradient of this rank's share of the next update, summed over its labels, as a tensor file.
    pub fn write_gradient(&mut self, path: &Path) -> Result<Tally, Error> {
        let (loss, _) = self.compute(&muster_collective::Solo)?;
        let gradient = self.engine.gradient();
        self.engine.weights().check()?;
        let arrays: Vec<_> = file::arrays_of(self.model.layout(), "", &gradient).collect();
        file::write_unchecked(path, Format::Safetensors, &arrays, None)?;
        Ok(Tally { loss, labels: self.batch.share((0, 1)).map(|(_, [_, target])| target.len() as u64).sum() })
    }

    /// Makes the next update from the sum of all ranks' [`Trainer::write_gradient`] files and tallies.
    pub fn apply_gradient(&mut self, path: &Path, tally: Tally) -> Result<Update, Error> {
        self.batch.draw(&self.corpus, &self.batching, self.record.clock.place)?;
        if tally.labels != self.batch.tokens[1] {
            let cure =
                "sum every rank's line with allreduce, and give both ends of the pipe the same options";
            return Err(Error::file(
                path,
                format!(
                    "this gradient is of {} labels, and the batch has {}; {cure}",
                    tally.labels, self.batch.tokens[1]
                ),
            ));
        }
        let file = file::open(path)?;
        let gradient = file::take_buffer(path, self.model.layout(), "", &mut file::contents(path, &file)?.0)?;
        self.engine.set_gradient(&gradient);
        self.apply(tally.loss)
    }

    /// Calls `use_weights` with the weights that are validated and saved: the average, if one is kept.
    pub fn with_smoothed<T>(&mut self, use_weights: impl FnOnce(&Transformer, Placed<'_>) -> T) -> T {
        self.engine.swap_average();
        let result = use_weights(&self.model, self.engine.weights());
        self.engine.swap_average();
        result
    }

    /// Writes the model, with the smoothed weights.
    pub fn write_model(&self, path: &Path) -> Result<(), Error> {
        let values =
            [3, 0].into_iter().find_map(|which| self.engine.buffer(which)).expect("there are weights");
        self.refuse_damage(&values)?;
        ModelFile::write(
            path,
            &self.model,
            &values,
            self.record.corpus.vocabularies,
            self.record.longest_target,
        )
    }

    /// Writes the checkpoint.
    pub fn write_checkpoint(&self, path: &Path) -> Result<(), Error> {
        let buffers: engine::Buffers<_> = std::array::from_fn(|which| self.engine.buffer(which));
        buffers.iter().flatten().try_for_each(|buffer| self.refuse_damage(buffer))?;
        checkpoint::write(path, &self.model, &self.record, buffers.each_ref().map(Option::as_deref))
    }

    /// An update with a finite loss can still overflow, and must not replace a good file. Values whose squares
    /// overflow count too, as the next pass could not use them.
    fn refuse_damage(&self, values: &[f32]) -> Result<(), Error> {
        self.engine.weights().check()?;
        match Simd::available()[0].sum_of_squares(values, 1.0).is_finite() {
            true => Ok(()),
            false => Err(Error::Diverged { what: "size of the weights", update: self.record.clock.updates }),
        }
    }
}
