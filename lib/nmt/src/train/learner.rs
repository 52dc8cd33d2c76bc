//! One rank's updates, and the files that hold their result.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use muster_collective::{Collective, Floats, Solo};
use muster_cpu::mix;
use muster_tensor::Format;

use super::checkpoint::{self, Checkpoint, Record, Tally};
use super::clock::{Clock, Period};
use super::engine::{Computed, Engine, Flat};
use super::gpus::Gpus;
use super::optimiser::{Learning, Move};
use super::recipe::{count_updates, fitting_tokens};
use super::threads::Threads;
use super::trainer::{Rank, Trainer};
use crate::corpus::{Batch, Batching, Index, Share};
use crate::decode::Placed;
use crate::files::marian::Description;
use crate::files::native;
use crate::model::Transformer;
use crate::{BatchSize, Cpu, Defect, Error, Hardware, Model};

pub struct Learner {
    pub record: Record,
    pub model: Arc<Transformer>,
    pub index: Index,
    pub learning: Learning,
    limits: Vec<Period>,
    batching: Batching,
    batch: Batch,
    engine: Box<dyn Engine>,
}

/// What an update did, over all ranks.
pub struct Update {
    pub before: Clock,
    /// The floating-point operations of its products with weights.
    pub operations: u64,
    /// Per label, before clipping.
    pub gradient_norm: f64,
    pub rate: f64,
    pub waited: Duration,
}

impl Learner {
    /// All ranks call it together, and say whether any of them `has_gpus`.
    pub fn new(
        mut start: Checkpoint,
        trainer: &Trainer,
        index: Index,
        rank: Rank<'_>,
        has_gpus: bool,
    ) -> Self {
        let model = start.model.clone();
        let record = start.record.clone();
        let limits = trainer.schedule.limits.clone();
        let mut learning =
            Learning { normalises_gradient: record.normalises_gradient.unwrap_or(true), ..trainer.learning };
        if let Some(bytes) = learning.recipe.workspace {
            // Hosts may name unlike counts of GPUs, and all ranks must draw the same batch.
            let bytes = rank.collective.gather(bytes)[0];
            learning.batch_size = BatchSize::TargetTokens(fitting_tokens(bytes, &model.architecture));
        }
        let updates = count_updates(&limits, learning.batch_size, index.census());
        learning.recipe.complete(&mut learning, model.architecture.width, updates, record.is_tuning);
        start.state = start.state.completed(&learning, &start.weights);
        let longest = index.census().longest_side();
        let engine: Box<dyn Engine> = match &rank.hardware {
            Hardware::Cpu(cpu) => {
                Box::new(Threads::new(*cpu, start, &learning, longest, (rank.collective, has_gpus)))
            }
            Hardware::Gpus(devices) => Box::new(Gpus::new(devices, rank.ring, &start, &learning, longest)),
        };
        let seed = record.shuffles.then_some(record.seed);
        let batching =
            Batching { size: learning.batch_size, seed, work: model.work_per_token(), share: rank.share };
        Self { record, model, index, learning, limits, batching, batch: Batch::default(), engine }
    }

    /// All ranks call it together. After an error the weights are as they were.
    pub fn update(&mut self, collective: &dyn Collective) -> Result<Update, Error> {
        self.compute(collective).and_then(|computed| self.apply(computed, collective))
    }

    fn compute(&mut self, collective: &dyn Collective) -> Result<Computed, Error> {
        let Clock { updates, place, .. } = self.record.clock;
        self.batch.draw(&self.index, &self.batching, place)?;
        self.batch.key = mix(self.record.seed.rotate_left(32), updates);

        let mut computed = self.engine.compute(&self.batch, collective);
        self.engine.weights().check()?;
        collective.sum_floats(Floats::Double(std::slice::from_mut(&mut computed.loss)));
        if computed.loss.is_finite() {
            Ok(computed)
        } else {
            Err(Error::Diverged { what: "loss", update: updates + 1 })
        }
    }

    /// Applies the gradient, for the batch that was drawn last.
    fn apply(
        &mut self,
        Computed { loss, mut waited }: Computed,
        collective: &dyn Collective,
    ) -> Result<Update, Error> {
        let before = self.record.clock;
        let [source, labels] = self.batch.tokens;
        let clock =
            Clock { updates: before.updates + 1, labels: before.labels + labels, place: self.batch.end };
        let gradient_norm = self.engine.complete_gradient((labels as f64).recip() as f32, collective);
        self.engine.weights().check()?;
        if !gradient_norm.is_finite() {
            return Err(Error::Diverged { what: "gradient", update: clock.updates });
        }
        let passed = self.limits.iter().map(|limit| limit.share_passed(&before, self.index.census().pairs));
        let rate = self.learning.rate.at(&clock, passed.fold(0.0, f64::max), &self.record.course);
        waited += self
            .engine
            .apply(Move::new(&self.learning, &self.record, rate, labels, gradient_norm), collective);
        self.record.clock = clock;
        self.record.unshown.loss += loss;
        self.record.unshown.labels += labels;
        // A multiply and an add, forward and twice backward.
        let operations = 6 * (source * self.batching.work[0] + labels * self.batching.work[1]);
        Ok(Update { before, operations, gradient_norm, rate, waited })
    }

    /// Cuts the rate if the update since `before` calls for that. `stalls` is the first metric's count, if it has grown.
    pub fn consider_cut(&mut self, before: &Clock, stalls: Option<u64>) {
        if let Some(cuts) = self.learning.rate.cuts
            && cuts.follow(&mut self.record.course, [before, &self.record.clock], stalls)
            && cuts.resets_optimiser
        {
            self.engine.forget_moments();
        }
    }

    /// Writes the gradient of this rank's share of the next update, summed over its labels, as a tensor file.
    pub fn write_gradient(&mut self, path: &Path) -> Result<Tally, Error> {
        let loss = self.compute(&Solo)?.loss;
        let gradient = self.engine.gradient();
        self.engine.weights().check()?;
        let arrays: Vec<_> = native::arrays_of(&self.model.layout, "", &gradient).collect();
        native::write(path, Format::Safetensors, &arrays, native::Notes::new())?;
        let labels = self.batch.share(Share::WHOLE).map(|(_, [_, target])| target.len() as u64).sum();
        Ok(Tally { loss, labels })
    }

    /// Makes the next update from the sum of all ranks' [`Learner::write_gradient`] files and tallies.
    pub fn apply_gradient(&mut self, path: &Path, Tally { loss, labels }: Tally) -> Result<Update, Error> {
        self.batch.draw(&self.index, &self.batching, self.record.clock.place)?;
        if labels != self.batch.tokens[1] {
            return Err(Defect::PartialGradient { found: labels, expected: self.batch.tokens[1] }.at(path));
        }
        let file = native::open(path)?;
        let (mut arrays, _) = native::contents(path, &file)?;
        self.engine.set_gradient(&native::take_buffer(path, &self.model.layout, "", &mut arrays)?);
        self.apply(Computed { loss, waited: Duration::ZERO }, &Solo)
    }

    /// Calls `use_weights` with the weights that are validated and saved: the average, if one is kept.
    /// All ranks call it together.
    pub fn with_smoothed<T>(
        &mut self,
        collective: &dyn Collective,
        use_weights: impl FnOnce(&Arc<Transformer>, &dyn Placed) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.engine.swap_smoothed(collective);
        let result = use_weights(&self.model, self.engine.weights());
        self.engine.swap_smoothed(collective);
        result
    }

    /// Gives rank 0 those weights. All ranks call it together.
    pub fn smoothed(&self, collective: &dyn Collective) -> Flat<'_> {
        self.engine.average(collective).unwrap_or_else(|| self.engine.exact_weights(collective))
    }

    /// Writes the model, with the [smoothed](Learner::smoothed) `values`.
    pub fn write_model(&self, path: &Path, values: &[f32]) -> Result<(), Error> {
        self.refuse_damage(values)?;
        let description = Description {
            architecture: self.model.architecture.clone(),
            vocabularies: Some(self.record.corpus.vocabularies),
            longest_target: self.record.longest_target,
        };
        Model::write(path, &self.model, values, description.to_yaml())
    }

    /// All ranks call it together, and rank 0 writes.
    pub fn write_checkpoint(&self, path: &Path, collective: &dyn Collective) -> Result<(), Error> {
        let weights = self.engine.exact_weights(collective);
        let mut state = self.engine.state(collective);
        if collective.rank() > 0 {
            return Ok(());
        }
        let mut buffers = vec![(checkpoint::WEIGHTS, &**weights)];
        buffers.extend(
            state.named().into_iter().filter_map(|(prefix, kept)| Some((prefix, &**kept.as_deref()?))),
        );
        buffers.iter().try_for_each(|(_, buffer)| self.refuse_damage(buffer))?;
        checkpoint::write(path, &self.model, &self.record, &buffers)
    }

    /// An update with a finite loss can still overflow, and must not replace a good file. Values whose squares
    /// overflow count too, as the next pass could not use them.
    fn refuse_damage(&self, values: &[f32]) -> Result<(), Error> {
        self.engine.weights().check()?;
        match Cpu::default().sum_of_squares(values, 1.0).is_finite() {
            true => Ok(()),
            false => Err(Error::Diverged { what: "size of the weights", update: self.record.clock.updates }),
        }
    }
}
