//! What happens around updates: reports, validation and saving. All ranks decide alike, and rank 0 writes.

use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use muster_collective::Collective;

use super::checkpoint::Checkpoint;
use super::learner::{Learner, Update};
use super::meter::{self, Meter};
use super::metric::{Measure, Metric};
use super::outputs::Outputs;
use super::patience::StallRule;
use super::start::{Origin, Start, open_vocabularies};
use super::trainer::{Rank, Trainer};
use super::validator::{Measured, Validator};
use crate::corpus::Index;
use crate::{
    BatchSize, Cpu, Error, Event, Hardware, Learning, Note, Observer, Position, Purpose, Recipe, Summary,
    Vocabularies,
};

/// However seldom the schedule saves, a kill costs no more than this.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(600);

/// How a run has ended. Either way, all is saved.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// A limit was reached, or validation has stalled.
    Finished,
    /// Another run would go on from here.
    Paused(Position),
}

pub struct Session<'a> {
    pub learner: Learner,
    pub origin: Origin,
    pub outputs: Outputs<'a>,
    trainer: &'a Trainer,
    collective: &'a dyn Collective,
    observer: &'a dyn Observer,
    vocabularies: Vocabularies,
    validator: Option<Validator<'a>>,
    hardware: Hardware,
    /// The operations a second that the threads of all ranks could do, unless GPUs compute.
    peak: Option<f64>,
    since_report: Meter,
    since_start: Meter,
    saved_at: Instant,
    saved_update: Option<u64>,
}

impl<'a> Session<'a> {
    /// Reads all that training needs, the quick refusals first. One process `writes` the model and the checkpoint.
    pub fn open(
        trainer: &'a Trainer,
        rank: Rank<'a>,
        writes: bool,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let collective = rank.collective;
        let is_first = collective.rank() == 0;
        trainer.check(&rank.hardware)?;
        let mut outputs = Outputs::claim(trainer, writes)?;
        // Rank 0 goes first, so that a missing vocabulary is made once for each folder.
        let open = || open_vocabularies(trainer, &outputs, observer);
        let first = is_first.then(open).transpose()?;
        collective.any(false);
        let mut vocabularies = first.map_or_else(open, Ok)?;
        outputs.add_inputs(vocabularies.files())?;
        if writes {
            observer.event(Event::FilesChecked)?;
        }

        let start = Start { trainer, checkpoint: &outputs.checkpoint, observer };
        let chosen = is_first.then(|| start.choose(&vocabularies)).transpose()?;
        let outline = chosen.as_ref().map(|(checkpoint, origin)| (checkpoint.record.corpus, *origin));
        let (corpus, origin) = collective.gather(outline)[0].expect("rank 0 has chosen");
        // A run goes on with the pairs that it began with.
        let earlier = (origin == Origin::Checkpoint).then_some(corpus);
        vocabularies.punctuation.take_if(|_| earlier.is_some_and(|earlier| earlier.punctuation.is_none()));
        let mut validator = Validator::open(&trainer.validation, &vocabularies, collective)?;
        let index = Index::prepare(&outputs.index, &trainer.corpus, &vocabularies, earlier, collective)?;
        let mut checkpoint = chosen.map(|(checkpoint, _)| checkpoint);
        if let Some(Checkpoint { record, .. }) = &mut checkpoint {
            start.bind(record, earlier, &index, &vocabularies)?;
        }
        let mut checkpoint = Checkpoint::share(checkpoint, collective);
        observer.event(Event::InputChecked)?;
        index.census().notes(index.identity().longest).for_each(|note| observer.note(note));
        if let Some(validator) = &mut validator {
            if validator.adopt(&mut checkpoint.record.standings) {
                observer.note(Note::OtherValidation);
            }
            validator.notes.drain(..).for_each(|note| observer.note(note));
        }
        let has_gpus = collective.any(matches!(rank.hardware, Hardware::Gpus(_)));
        Ok(Self {
            peak: meter::peak(&rank.hardware, has_gpus, collective),
            hardware: rank.hardware.clone(),
            learner: Learner::new(checkpoint, trainer, index, rank, has_gpus),
            origin,
            outputs,
            trainer,
            collective,
            observer,
            vocabularies,
            validator,
            since_report: Meter::default(),
            since_start: Meter::default(),
            saved_at: Instant::now(),
            saved_update: None,
        })
    }

    fn position(&self) -> Position {
        let clock = self.learner.record.clock;
        let epoch = clock.place.epochs + u64::from(clock.place.pairs > 0);
        Position { update: clock.updates, epoch, labels: clock.labels }
    }

    fn is_first(&self) -> bool {
        self.collective.rank() == 0
    }

    pub fn announce(&self) -> Result<(), Error> {
        let census = self.learner.index.census();
        let (cpu, gpus) = match &self.hardware {
            Hardware::Cpu(cpu) => (*cpu, Vec::new()),
            Hardware::Gpus(devices) => {
                (Cpu::default(), devices.iter().map(|one| one.gpu().name().into()).collect())
            }
        };
        if let Learning {
            recipe: Recipe { workspace: Some(_), .. },
            batch_size: BatchSize::TargetTokens(tokens),
            ..
        } = self.learner.learning
        {
            self.observer.note(Note::BatchFitted(tokens));
        }
        self.observer.event(Event::Started(&Summary {
            parameters: self.learner.model.layout.parameters(),
            pairs: census.pairs,
            epoch_labels: census.labels,
            skipped_invalid: census.invalid.count,
            skipped_empty: census.empty.count,
            skipped_overlong: census.overlong.count,
            skipped_malformed: census.malformed.count,
            cropped: census.cropped.count,
            seed: self.learner.record.seed,
            ranks: self.collective.size(),
            threads: rayon::current_num_threads(),
            simd: cpu.name(),
            peak_gflops: self.peak.map(|peak| (peak / 1e9).round()),
            gpus: self.peak.is_none().then_some(gpus),
            bleu_tokenizer: self.validator.as_ref().and_then(Validator::tokeniser_name),
        }))?;
        if self.origin == Origin::Checkpoint {
            self.observer.event(Event::Resumed(self.position()))
        } else {
            Ok(())
        }
    }

    /// Weights from a model are validated before they are changed, so that only an improvement counts as best.
    pub fn validate_given_weights(&mut self) -> Result<(), Error> {
        if self.origin == Origin::Model { self.validate(true) } else { Ok(()) }
    }

    fn is_out_of_patience(&self) -> bool {
        let validation = &self.trainer.validation;
        let stalled = self.learner.record.standings.stalled(&validation.metrics, validation.rule);
        self.validator.is_some() && (1..=stalled).contains(&validation.patience)
    }

    pub fn is_finished(&self) -> bool {
        let clock = &self.learner.record.clock;
        self.trainer.schedule.limits.iter().any(|limit| limit.is_over(clock)) || self.is_out_of_patience()
    }

    pub fn after_update(&mut self, update: Update, began: Instant) -> Result<(), Error> {
        let Update { before, operations, gradient_norm, rate: learn_rate, waited } = update;
        let schedule = &self.trainer.schedule;
        let record = &mut self.learner.record;
        let clock = record.clock;
        let labels = clock.labels - before.labels;
        let spent = Meter { updates: 1, labels, operations, training: began.elapsed(), waiting: waited };
        self.since_report.add(spent);
        self.since_start.add(spent);
        if schedule.display.recurs_between(&before, &clock) || clock.updates <= schedule.displays_first {
            record.shown = mem::take(&mut record.unshown);
            let loss = record.shown.mean();
            let speed = mem::take(&mut self.since_report).speed(self.peak);
            self.observer.event(Event::Updated {
                at: self.position(),
                loss,
                learn_rate,
                gradient_norm,
                speed,
            })?;
        }
        let stalls_before = self.first_stalls();
        if schedule.validate.recurs_between(&before, &clock) {
            self.validate(true)?;
        }
        self.learner
            .consider_cut(&before, Some(self.first_stalls()).filter(|&stalls| stalls > stalls_before));
        let saves = schedule.save.recurs_between(&before, &clock);
        // The copy comes before the checkpoint, after which this update would not be made again.
        if saves && schedule.keeps_copies {
            self.write_model(&self.outputs.numbered(clock.updates))?;
        }
        if saves && !self.is_finished() { self.save() } else { Ok(()) }
    }

    fn first_stalls(&self) -> u64 {
        self.learner.record.standings.stalled(&self.trainer.validation.metrics, StallRule::First)
    }

    /// Whether it is time for a checkpoint that the schedule does not ask for. The ranks have to agree on that.
    pub fn is_long_unsaved(&self) -> bool {
        self.saved_at.elapsed() > CHECKPOINT_EVERY
    }

    fn validate(&mut self, is_scheduled: bool) -> Result<(), Error> {
        let Some(validator) = &self.validator else { return Ok(()) };
        let validation = &self.trainer.validation;
        let Measured { values, translations } =
            self.learner.with_smoothed(self.collective, |model, weights| {
                validator.measure(model, weights, &self.vocabularies.sides[1], self.collective)
            })?;
        if validation.metrics.iter().any(|metric| metric.measure == Measure::ScriptOnModel) {
            self.write_model_with_config(&self.outputs.tagged("dev"))?;
        }
        let mut completed = Vec::new();
        if self.is_first() {
            self.outputs.keep_translations(&self.learner.record.clock, &translations, self.observer)?;
            for (&metric, value) in validation.metrics.iter().zip(values) {
                completed.push(value.map_or_else(|| self.run_script(metric, &translations), Ok)?);
            }
        }
        let values: Vec<f64> = self.collective.gather(completed).swap_remove(0);
        let at = self.position();
        let standings = &mut self.learner.record.standings;
        standings.update = Some(at.update);
        let mut scores = Vec::new();
        for (number, (&metric, value)) in validation.metrics.iter().zip(values).enumerate() {
            let margin = validation.margins.get(number).or(validation.margins.last()).unwrap_or(&0.0);
            let is_best = standings.enter(metric, value, *margin, is_scheduled);
            scores.extend(standings.score(metric, is_best));
        }
        let stalled = standings.stalled(&validation.metrics, validation.rule);
        for score in scores.iter().filter(|score| score.is_best && validation.keeps_best) {
            self.write_model_with_config(&self.outputs.tagged(&format!("best-{}", score.metric)))?;
        }
        self.observer.event(Event::Validated {
            at,
            scores: &scores,
            tokeniser: validator.tokeniser_name(),
            stalled,
        })
    }

    fn run_script(&self, metric: Metric, translations: &str) -> Result<f64, Error> {
        let script = &self.trainer.validation.script;
        match metric.measure {
            Measure::ScriptOnTranslations => script.score_text(translations),
            _ => script.score_file(&self.outputs.tagged("dev")),
        }
    }

    /// All ranks call it together, as each has a share of the weights.
    fn write_model(&self, path: &Path) -> Result<(), Error> {
        let values = self.learner.smoothed(self.collective);
        if !self.is_first() {
            return Ok(());
        }
        self.outputs.files.check_output(Purpose::Model, path)?;
        self.learner.write_model(path, &values)
    }

    fn write_model_with_config(&self, path: &Path) -> Result<(), Error> {
        self.write_model(path)?;
        if self.is_first() { self.outputs.write_decoder_config(path) } else { Ok(()) }
    }

    /// The checkpoint comes first: a model without one would be taken for weights to start from.
    pub fn save(&mut self) -> Result<(), Error> {
        let update = Some(self.learner.record.clock.updates);
        if self.saved_update != update {
            self.learner.write_checkpoint(&self.outputs.checkpoint, self.collective)?;
            self.write_model_with_config(&self.trainer.model)?;
        }
        self.saved_at = Instant::now();
        self.saved_update = update;
        Ok(())
    }

    pub fn pause(mut self) -> Result<Ending, Error> {
        self.save().map(|()| Ending::Paused(self.position()))
    }

    pub fn finish(mut self) -> Result<Ending, Error> {
        let at = self.position();
        if self.learner.record.standings.update != Some(at.update) {
            self.validate(false)?;
        }
        if self.is_out_of_patience() {
            self.observer.note(Note::Stalled);
        }
        self.learner.record.restarted_by = None;
        self.save()?;
        let record = &self.learner.record;
        let metrics = self.trainer.validation.metrics.iter().filter(|_| self.validator.is_some());
        let scores = &Vec::from_iter(metrics.filter_map(|&metric| record.standings.score(metric, false)));
        let loss = record.unshown.mean().or(record.shown.mean());
        self.observer.event(Event::Finished {
            at,
            loss,
            scores,
            speed: self.since_start.speed(self.peak),
        })?;
        Ok(Ending::Finished)
    }
}
