//! Scores and times a study's best trials again on this machine, and picks one.
//!
//! Their recorded figures are not enough: integer arithmetic differs between processors, and the least of many noisy
//! latencies is too low. For the same reason the winner's own score is too high, so it is judged on other samples.

use std::collections::BTreeMap;
use std::path::Path;

use muster::quantising::scoring::{SIZE, Scorer, scratch};
use muster::search::command::take_turn;
use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_formats::jsonl::Object;
use muster_process::host::Use;
use muster_process::latency::Summary;
use muster_quant::evaluation::LIKENESS;
use muster_quant::onnx::Model;
use muster_quant::samples::Samples;
use muster_quant::settings::Settings;
use muster_quant::timing::Benchmark;
use muster_quant::{Quantised, Quantiser};
use muster_search::goal::Bounds;
use muster_search::pot::{AccuracyAndLatency, Anchors, LATENCY, QUANTIZATION_RATIO};
use muster_study::Trial;
use serde::{Deserialize, Serialize};

const FINALISTS: usize = 5;
/// A trial that was this much slower than an accurate one has no chance.
const OUT_OF_REACH: f64 = 1.25;
/// Latencies this close cannot be told apart, so the fewest float layers win, and then likeness to the float model.
const TIE: f64 = 1.05;
const OUTPUTS: &str = "outputs";

/// The winner beside the float model.
#[derive(Deserialize, Serialize)]
pub struct Verdict {
    pub trial: u64,
    pub metric: String,
    pub accuracy: f64,
    pub float_accuracy: f64,
    /// A share of the float model's.
    pub accuracy_drop: f64,
    /// How many samples gave those three. With none, they are of the search's.
    pub held_out: usize,
    pub search_accuracy: f64,
    pub latency_ms: f64,
    pub float_latency_ms: f64,
    pub speedup: f64,
    pub size_bytes: u64,
    pub float_size_bytes: u64,
    /// The targets that it misses, in words.
    pub missed: Vec<String>,
    pub float_layers: Vec<String>,
    pub params: Object,
}

pub struct Jury<'a> {
    pub float: &'a Model,
    pub quantiser: &'a Quantiser<'a>,
    pub scorer: &'a Scorer<'a>,
    pub samples: &'a Samples<'a>,
    pub held_out: Option<&'a Samples<'a>>,
    pub benchmark: Benchmark,
    pub target: &'a AccuracyAndLatency,
    pub constraints: &'a BTreeMap<String, Bounds>,
    pub shares_host: bool,
}

struct Finalist<'a> {
    trial: &'a Trial,
    made: Quantised,
    /// Its trial's, with those that were measured here in their place.
    metrics: Object,
}

fn number(metrics: &Object, name: &str) -> f64 {
    metrics.get(name).and_then(|value| value.as_f64()).unwrap_or(f64::NAN)
}

/// A model's metrics, against the float model's outputs in `folder`. A command may want its file.
fn score_beside_float(scorer: &Scorer<'_>, model: &Model, folder: &Path) -> Result<Object, Failure> {
    let file = folder.join("model.onnx");
    model.save(&file)?;
    scorer.score(&Model::open(&file)?, Some(&folder.join(OUTPUTS)), None)
}

/// The trials that finished with something quantised.
pub fn candidates(trials: &[Trial]) -> Vec<&Trial> {
    trials
        .iter()
        .filter(|trial| {
            trial.state == muster_study::State::Complete && number(&trial.metrics, QUANTIZATION_RATIO) > 0.0
        })
        .collect()
}

impl Jury<'_> {
    fn accuracy(&self, metrics: &Object) -> f64 {
        Some(number(metrics, &self.target.metric)).filter(|accuracy| accuracy.is_finite()).unwrap_or(f64::MIN)
    }

    /// The bounds on accuracy and the constraints that `metrics` break.
    fn misses(&self, metrics: &Object, float: &Anchors) -> Vec<String> {
        let is_accurate = self.target.assess(metrics, float).is_some_and(|assessed| assessed.is_accurate);
        let breaks = |(name, bounds): &(&String, &Bounds)| {
            !(bounds.min.unwrap_or(f64::MIN)..=bounds.max.unwrap_or(f64::MAX))
                .contains(&number(metrics, name))
        };
        let broken =
            self.constraints.iter().filter(breaks).map(|(name, _)| format!("the constraint on {name}"));
        (!is_accurate)
            .then(|| format!("accuracy_loss {}%", self.target.accuracy_loss))
            .into_iter()
            .chain(broken)
            .collect()
    }

    /// Median latencies, with the host to itself.
    fn time(&self, models: &[&Model]) -> Result<Vec<f64>, Failure> {
        let _turn = take_turn(Use::Benchmark, self.shares_host, || false)?;
        let samples = self.benchmark.compare(self.scorer.runtime, models, self.samples)?;
        Ok(samples
            .into_iter()
            .map(|samples| Summary::of(samples).map_or(f64::MAX, |summary| summary.latency_ms))
            .collect())
    }

    /// The float model's metrics. Its outputs stay in `folder`.
    fn score_float(&self, scorer: &Scorer<'_>, folder: &Path) -> Result<Anchors, Failure> {
        let mut own = scorer.score(self.float, None, Some(&folder.join(OUTPUTS)))?;
        LIKENESS.into_iter().for_each(|name| _ = own.entry(name).or_insert(1.into()));
        if self.accuracy(&own) == f64::MIN {
            return Err(Failure::bad_input(format!(
                "the study's metric {:?} is not measured; give the samples and the command of its trials",
                self.target.metric
            )));
        }
        Ok(Anchors { baseline: Some(own), preset: None })
    }

    /// The float model's metrics and the winner's, on samples that had no say in choosing it.
    fn judge(&self, winner: &Model, samples: &Samples<'_>) -> Result<(Anchors, Object), Failure> {
        let _turn = take_turn(Use::Trial, self.shares_host, || false)?;
        let (scorer, folder) = (&Scorer { samples: Some(samples), ..*self.scorer }, scratch()?);
        Ok((self.score_float(scorer, folder.path())?, score_beside_float(scorer, winner, folder.path())?))
    }

    /// The float model's metrics, the finalists that meet the target, and those that miss it.
    fn rescore<'t>(
        &self,
        candidates: Vec<&'t Trial>,
    ) -> Result<(Anchors, Vec<Finalist<'t>>, Vec<Finalist<'t>>), Failure> {
        let _turn = take_turn(Use::Trial, self.shares_host, || false)?;
        let folder = scratch()?;
        let float = self.score_float(self.scorer, folder.path())?;

        let latency = |trial: &Trial| number(&trial.metrics, LATENCY);
        let (mut hopeful, mut doubtful): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|trial| self.misses(&trial.metrics, &float).is_empty());
        hopeful.sort_by(|one, other| latency(one).total_cmp(&latency(other)));
        doubtful.sort_by(|one, other| self.accuracy(&other.metrics).total_cmp(&self.accuracy(&one.metrics)));
        let (mut passed, mut failed) = (Vec::<Finalist<'_>>::new(), Vec::new());
        let sure = hopeful.len();
        for (place, trial) in hopeful.into_iter().chain(doubtful.into_iter().take(FINALISTS)).enumerate() {
            let has_no_chance =
                |best: &Finalist<'_>| place >= sure || latency(trial) > OUT_OF_REACH * latency(best.trial);
            if passed.len() == FINALISTS || passed.first().is_some_and(has_no_chance) {
                break;
            }
            let made = self.quantiser.quantise(&Settings::from_params(&trial.params)?)?;
            let mut metrics = trial.metrics.clone();
            metrics.extend(score_beside_float(self.scorer, &made.model, folder.path())?);
            let finalist = Finalist { trial, made, metrics };
            if self.misses(&finalist.metrics, &float).is_empty() {
                passed.push(finalist);
                continue;
            }
            if place < sure {
                let [there, here] = [&trial.metrics, &finalist.metrics].map(|metrics| self.accuracy(metrics));
                note(format!(
                    "trial {} had {there} on {}, but has {here} on this machine",
                    trial.number, trial.node
                ));
            }
            // Only the closest can still be written.
            failed.push(finalist);
            failed
                .sort_by(|one, other| self.accuracy(&other.metrics).total_cmp(&self.accuracy(&one.metrics)));
            failed.truncate(1);
        }
        Ok((float, passed, failed))
    }

    fn fastest<'t>(&self, mut finalists: Vec<Finalist<'t>>) -> Result<Option<Finalist<'t>>, Failure> {
        if finalists.len() < 2 {
            return Ok(finalists.pop());
        }
        let latencies = self.time(&Vec::from_iter(finalists.iter().map(|finalist| &finalist.made.model)))?;
        let least = latencies.iter().copied().fold(f64::MAX, f64::min);
        let tied = finalists.into_iter().zip(latencies).filter(|(_, latency)| *latency <= TIE * least);
        let likeness = |finalist: &Finalist<'_>| number(&finalist.metrics, "fidelity");
        let floats = |finalist: &Finalist<'_>| finalist.made.float_layers.len();
        let order = |one: &Finalist<'_>, other: &Finalist<'_>| {
            floats(other).cmp(&floats(one)).then(likeness(one).total_cmp(&likeness(other)))
        };
        Ok(tied.map(|(finalist, _)| finalist).max_by(order))
    }

    /// There must be a candidate.
    pub fn decide(&self, candidates: Vec<&Trial>) -> Result<Verdict, Failure> {
        let (mut float, passed, mut failed) = self.rescore(candidates)?;
        let Finalist { trial, made, mut metrics } =
            self.fastest(passed)?.or(failed.pop()).expect("a candidate was scored");
        let [float_latency_ms, latency_ms] = self.time(&[self.float, &made.model])?[..] else {
            unreachable!("two were timed")
        };
        metrics.insert(LATENCY.to_owned(), latency_ms.into());
        let (search_accuracy, missed_in_search) = (self.accuracy(&metrics), self.misses(&metrics, &float));
        if let Some(samples) = self.held_out {
            let (anchors, judged) = self.judge(&made.model, samples)?;
            float = anchors;
            metrics.extend(judged);
        }
        let (mut missed, speedup) = (self.misses(&metrics, &float), float_latency_ms / latency_ms);
        // Luck on the few samples does not undo a miss on the many.
        let earlier = missed_in_search.iter().filter(|target| !missed.contains(target));
        missed.extend(Vec::from_iter(earlier.map(|target| format!("{target} in the search"))));
        if speedup < self.target.latency_reduce {
            missed.push(match self.target.latency_reduce {
                1.0 => "the float model's speed".to_owned(),
                wanted => format!("latency_reduce {wanted}"),
            });
        }
        Ok(Verdict {
            trial: trial.number,
            metric: self.target.metric.clone(),
            accuracy: self.accuracy(&metrics),
            float_accuracy: float.baseline.as_ref().map_or(0.0, |float| self.accuracy(float)),
            accuracy_drop: self
                .target
                .assess(&metrics, &float)
                .map_or(1.0, |assessed| assessed.accuracy_drop),
            held_out: self.held_out.map_or(0, Samples::count),
            search_accuracy,
            latency_ms,
            float_latency_ms,
            speedup,
            size_bytes: number(&metrics, SIZE) as u64,
            float_size_bytes: self.float.size(),
            missed,
            float_layers: made.float_layers,
            params: trial.params.clone(),
        })
    }
}
