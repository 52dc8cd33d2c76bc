//! What happens in training, as JSON on standard output and in Marian's words in the logs.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use muster::translation::log;
use muster_formats::jsonl::{Object, object};
use muster_job::Job;
use muster_nmt::options::{Options, Stage};
use muster_nmt::{Architecture, Error, Event, Note, Observer, Position, Score, Speed};
use serde::Serialize;
use serde_json::json;

pub struct Lines<'a> {
    pub options: &'a Options,
    pub job: &'a Job,
    pub stage: Option<&'a Stage>,
    pub started: Instant,
}

/// The start of a line: its kind, and then the fields of `facts`.
pub fn line(event: &str, facts: impl Serialize) -> Object {
    let mut line = object(json!({"event": event}));
    line.extend(object(facts));
    line
}

fn marian(at: Position) -> String {
    format!("Ep. {} : Up. {}", at.epoch, at.update)
}

impl Lines<'_> {
    /// A note on the options or the data. The stages of a pipe would repeat it in each update.
    pub fn explain(&self, message: String) {
        if self.job.is_leader() && self.stage.is_none() {
            log::note(message);
        }
    }
}

fn timed(mut line: Object, speed: Option<Speed>, seconds: f64) -> Object {
    line.extend(speed.map(object).unwrap_or_default());
    line.insert("seconds".into(), json!(seconds));
    line
}

impl Observer for Lines<'_> {
    fn event(&self, event: Event<'_>) -> Result<(), Error> {
        let seconds = self.started.elapsed().as_millis() as f64 / 1000.0;
        let printed = match event {
            Event::FilesChecked => return log::open(self.options),
            Event::InputChecked => {
                if !matches!(self.stage, Some(Stage::WriteGradient(_))) {
                    self.job.defer_signals();
                }
                self.options.idle_note().into_iter().for_each(|note| self.explain(note));
                return Ok(());
            }
            Event::Started(summary) => log::progress("Training started").map(|()| line("start", summary))?,
            Event::Resumed(at) => {
                log::progress(format_args!("Training resumed at {}", marian(at)))?;
                line("resumed", at)
            }
            Event::Updated { at, loss, learn_rate, gradient_norm, speed } => {
                log::progress(format_args!(
                    "{} : Labels {} : Cost {:.8} : Time {seconds:.2}s : {:.2} words/s : gNorm {gradient_norm:.4} : L.r. {learn_rate:.4e}",
                    marian(at),
                    at.labels,
                    loss.unwrap_or_default(),
                    speed.map_or(0.0, |speed| speed.labels_per_second as f64),
                ))?;
                let mut line = line("update", at);
                line.extend(object(
                    json!({"loss": loss, "learn_rate": learn_rate, "gradient_norm": gradient_norm}),
                ));
                timed(line, speed, seconds)
            }
            Event::Validated { at, scores, tokeniser, stalled } => {
                let mut line = line("valid", at);
                for Score { metric, last, best, is_best, stalled } in scores {
                    let stall = format!("stalled {stalled} times (last best: {best})");
                    let verdict = if *is_best { "new best" } else { &stall };
                    log::validation(format_args!("{} : {metric} : {last} : {verdict}", marian(at)))?;
                    line.insert(metric.to_string(), json!(last));
                }
                line.extend(tokeniser.map(|name| ("bleu_tokenizer".into(), json!(name))));
                line.insert("stalled".into(), json!(stalled));
                timed(line, None, seconds)
            }
            Event::Finished { at, loss, scores, speed } => {
                log::progress("Training finished")?;
                let mut line = line("done", at);
                line.extend(loss.map(|loss| ("loss".into(), json!(loss))));
                for Score { metric, last, best, .. } in scores {
                    line.extend([(metric.to_string(), json!(last)), (format!("best-{metric}"), json!(best))]);
                }
                timed(line, speed, seconds)
            }
            // Standard output holds only JSON, and the reader of this may be gone.
            Event::Translated(text) => return io::stderr().write_all(text.as_bytes()).or(Ok(())),
            Event::Answered(_) => return Ok(()),
        };
        self.job.emit(&printed);
        Ok(())
    }

    fn note(&self, note: Note) {
        if self.job.is_leader() && (self.stage.is_none() || matches!(note, Note::Stalled)) {
            log::note(self.options.explain_note(&note));
        }
    }

    fn wants_stop(&self) -> bool {
        self.job.is_signalled()
    }

    fn check_architecture(&self, file: &Path, found: &Architecture, _: bool) -> Result<(), Error> {
        self.options.check_architecture(file, found, |note| self.explain(note))
    }
}
