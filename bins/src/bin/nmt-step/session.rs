//! What happens between updates: lines, validation and saving. All ranks decide alike, and rank 0 writes.

use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use muster::translation::log;
use muster_cli::exit::{Exit, Failure};
use muster_collective::Reduction;
use muster_formats::jsonl::{Object, object};
use muster_nmt::Vocabularies;
use muster_nmt::kernels::Simd;
use muster_nmt::options::Options;
use muster_nmt::train::{Clock, Measure, Measured, Metric, Origin, Trainer, Update, Validation};
use serde_json::json;

use crate::files::Files;
use crate::meter::{self, Meter};
use crate::setup::{Role, Setup};
use crate::{logging, scripts};
use muster_job::Job;

/// However seldom `--save-freq` is, a kill costs no more than this.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(600);

pub struct Session<'a> {
    pub trainer: Trainer,
    pub origin: Origin,
    pub files: Files,
    options: &'a Options,
    job: &'a Job,
    vocabularies: Vocabularies,
    validation: Option<Validation>,
    simd: Simd,
    gpus: Vec<String>,
    keeps_best: bool,
    keeps_copies: bool,
    /// The operations a second that the job's threads could do, unless GPUs compute.
    peak: Option<f64>,
    /// Since the last line, and since the start.
    meters: [Meter; 2],
    started: Instant,
    /// When the current update began, and how long it took the ranks to agree on that.
    update_began: (Instant, Duration),
    saved: (Instant, Option<u64>),
}

impl<'a> Session<'a> {
    pub fn open(options: &'a Options, job: &'a Job, role: Role) -> Result<Self, Failure> {
        let started = Instant::now();
        let (keeps_best, keeps_copies) = (options.switch("keep-best")?, !options.switch("overwrite")?);
        let Setup { files, vocabularies, validation, trainer, origin, simd, gpus } =
            Setup::new(options, job, role)?;
        let own_peak = meter::peak_of_thread(simd) * rayon::current_num_threads() as f64;
        let peak = job.collective().reduce(Reduction::Sum, own_peak as i64) as f64;
        let peak = (!job.collective().any(!gpus.is_empty())).then_some(peak);
        let (meters, update_began, saved) =
            (Default::default(), (Instant::now(), Duration::ZERO), (Instant::now(), None));
        Ok(Self {
            trainer,
            origin,
            options,
            job,
            files,
            vocabularies,
            validation,
            simd,
            gpus,
            keeps_best,
            keeps_copies,
            peak,
            meters,
            started,
            update_began,
            saved,
        })
    }

    fn clock(&self) -> Clock {
        self.trainer.record.clock
    }

    /// A line with the fields that tell how far training is.
    fn line(&self, event: &str) -> Object {
        let Clock { updates, labels, place } = self.clock();
        let epoch = place.epochs + u64::from(place.pairs > 0);
        object(json!({"event": event, "update": updates, "epoch": epoch, "labels": labels}))
    }

    fn emit(&self, mut line: Object, meter: Meter) -> Result<(), Failure> {
        line.extend(meter.speed(self.peak).map(object).unwrap_or_default());
        line.insert("seconds".into(), json!(self.started.elapsed().as_millis() as f64 / 1000.0));
        self.print(&line)
    }

    fn print(&self, line: &Object) -> Result<(), Failure> {
        logging::event(line)?;
        self.job.emit(line)
    }

    fn note(&self, message: &str) {
        if self.job.is_leader() {
            log::note(message);
        }
    }

    /// The field that says what BLEU counts, if it is measured.
    fn tokeniser(&self) -> Option<(String, serde_json::Value)> {
        Some(("bleu_tokenizer".to_owned(), self.validation.as_ref()?.tokeniser()?.name().into()))
    }

    pub fn announce(&self) -> Result<(), Failure> {
        let census = self.trainer.corpus().census();
        let mut line = object(json!({
            "event": "start",
            "parameters": self.trainer.model().layout().parameters(),
            "pairs": census.pairs,
            "epoch_labels": census.labels,
            "skipped_invalid": census.invalid.count,
            "skipped_empty": census.empty.count,
            "skipped_overlong": census.overlong.count,
            "skipped_malformed": census.malformed.count,
            "cropped": census.cropped.count,
            "seed": self.trainer.record.seed,
            "ranks": self.job.collective().size(),
            "threads": rayon::current_num_threads(),
            "simd": self.simd.name(),
        }));
        line.extend([match self.peak {
            Some(peak) => ("peak_gflops".to_owned(), json!((peak / 1e9).round())),
            None => ("gpus".to_owned(), json!(self.gpus)),
        }]);
        line.extend(self.tokeniser());
        self.print(&line)?;
        if self.origin == Origin::Checkpoint { self.print(&self.line("resumed")) } else { Ok(()) }
    }

    /// Weights from a model are validated before they are changed, so that only an improvement counts as best.
    pub fn validate_given_weights(&mut self) -> Result<(), Failure> {
        if matches!(self.origin, Origin::Model(_)) { self.validate(true) } else { Ok(()) }
    }

    fn is_out_of_patience(&self) -> bool {
        self.validation
            .as_ref()
            .is_some_and(|validation| validation.is_out_of_patience(&self.trainer.record.standings))
    }

    pub fn is_finished(&self) -> bool {
        self.trainer.settings().schedule.limits.iter().any(|limit| limit.is_over(&self.clock()))
            || self.is_out_of_patience()
    }

    /// Whether any rank was signalled. If none was, an update begins.
    pub fn must_stop(&mut self) -> bool {
        let asked = Instant::now();
        let must_stop = self.job.collective().any(self.job.is_signalled());
        self.update_began = (asked, asked.elapsed());
        must_stop
    }

    pub fn after_update(&mut self, update: Update) -> Result<(), Failure> {
        let (clock, before, (began, agreeing)) = (self.clock(), update.before, self.update_began);
        let spent = Meter {
            updates: 1,
            labels: clock.labels - before.labels,
            operations: update.operations,
            training: began.elapsed(),
            waiting: update.waited + agreeing,
        };
        self.meters.iter_mut().for_each(|meter| meter.add(spent));
        let schedule = &self.trainer.settings().schedule;
        let [displays, validates, saves] = [schedule.display, schedule.validate, schedule.save]
            .map(|period| period.recurs_between(&before, &clock));
        if displays || clock.updates <= schedule.displays_first {
            self.trainer.record.shown = mem::take(&mut self.trainer.record.unshown);
            let (mut line, meter) = (self.line("update"), mem::take(&mut self.meters[0]));
            let (loss, rate) = (self.trainer.record.shown.mean(), self.trainer.settings().rate.at(&clock));
            line.extend(object(
                json!({"loss": loss, "learn_rate": rate, "gradient_norm": update.gradient_norm}),
            ));
            self.emit(line, meter)?;
        }
        if validates {
            self.validate(true)?;
        }
        // The copy comes before the checkpoint, after which this update would not be made again.
        if saves && self.keeps_copies && self.job.is_leader() {
            self.write_model(&self.files.numbered(clock.updates))?;
        }
        if (saves || self.saved.0.elapsed() > CHECKPOINT_EVERY) && !self.is_finished() {
            self.save()
        } else {
            Ok(())
        }
    }

    fn validate(&mut self, is_scheduled: bool) -> Result<(), Failure> {
        let (Some(validation), collective, clock) = (&self.validation, self.job.collective(), self.clock())
        else {
            return Ok(());
        };
        let Measured { values, translations } = self.trainer.with_smoothed(|model, weights| {
            let measured = validation.measure(model, weights, &self.vocabularies, collective);
            weights.check().map(|()| measured)
        })?;
        let mut completed = Vec::new();
        if self.job.is_leader() {
            scripts::keep_translations(self.options, &self.files, &clock, &translations)?;
            for (&metric, value) in validation.metrics.iter().zip(values) {
                completed.push(value.map_or_else(|| self.run_script(metric, &translations), Ok)?);
            }
        }
        let values: Vec<f64> = collective.gather(completed).swap_remove(0);
        let bests =
            validation.enter(&mut self.trainer.record.standings, &values, clock.updates, is_scheduled);
        for metric in bests.iter().filter(|_| self.keeps_best && self.job.is_leader()) {
            self.write_model_with_config(&self.files.tagged(&format!("best-{}", metric.name)))?;
        }
        let mut line = self.line("valid");
        line.extend(
            validation
                .metrics
                .iter()
                .zip(values)
                .map(|(metric, value)| (metric.name.to_owned(), json!(value))),
        );
        for metric in &validation.metrics {
            let standing = &self.trainer.record.standings.metrics[metric.name];
            logging::metric(&line, metric.name, standing, bests.contains(metric))?;
        }
        line.extend(self.tokeniser());
        line.insert("stalled".into(), json!(validation.stalled(&self.trainer.record.standings)));
        self.emit(line, Meter::default())
    }

    fn run_script(&self, metric: Metric, translations: &[String]) -> Result<f64, Failure> {
        if metric.measure == Measure::ScriptOnTranslations {
            return scripts::score_translations(self.options, translations);
        }
        let path = self.files.tagged("dev");
        self.write_model_with_config(&path)?;
        scripts::score_file(self.options, &path)
    }

    fn write_model(&self, path: &Path) -> Result<(), Failure> {
        self.files.check_output("model", path)?;
        Ok(self.trainer.write_model(path)?)
    }

    fn write_model_with_config(&self, path: &Path) -> Result<(), Failure> {
        self.write_model(path)?;
        self.files.write_decoder_config(path, &self.vocabularies, self.options)
    }

    /// The checkpoint comes first: a model without one would be taken for weights to start from.
    pub fn save(&mut self) -> Result<(), Failure> {
        let update = Some(self.clock().updates);
        if self.job.is_leader() && self.saved.1 != update {
            self.trainer.write_checkpoint(&self.files.checkpoint)?;
            self.write_model_with_config(&self.files.model)?;
        }
        self.saved = (Instant::now(), update);
        Ok(())
    }

    pub fn stop(mut self) -> Result<Exit, Failure> {
        self.save()?;
        self.note(&format!("stopped after update {}; the same command resumes", self.clock().updates));
        // Whoever sent the signal may have closed the pipe as well, and the exit code must still say "resume me".
        let _ = self.job.emit(&self.line("stopped"));
        Ok(Exit::Interrupted)
    }

    pub fn finish(mut self) -> Result<Exit, Failure> {
        if self.trainer.record.standings.update != Some(self.clock().updates) {
            self.validate(false)?;
        }
        if self.is_out_of_patience() {
            self.note("validation has stalled, so training stops early; raise --early-stopping to go on");
        }
        self.trainer.record.restarted_by = None;
        self.save()?;
        let (mut line, record) = (self.line("done"), &self.trainer.record);
        line.extend(
            record.unshown.mean().or(record.shown.mean()).map(|loss| ("loss".to_owned(), json!(loss))),
        );
        for name in
            self.validation.iter().flat_map(|validation| &validation.metrics).map(|metric| metric.name)
        {
            if let Some(standing) = record.standings.metrics.get(name) {
                line.extend([
                    (name.to_owned(), json!(standing.last)),
                    (format!("best-{name}"), json!(standing.best)),
                ]);
            }
        }
        self.emit(line, self.meters[1]).map(|()| Exit::Done)
    }

    /// The last line of a stage that made one update, after which training goes on.
    pub fn pause(mut self) -> Result<Exit, Failure> {
        self.save()?;
        self.job.emit(&self.line("applied")).map(|()| Exit::Done)
    }
}
