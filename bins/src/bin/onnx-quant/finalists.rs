//! Scores and times a study's best trials again on this machine, and picks one.
//!
//! Their recorded figures are not enough: integer arithmetic differs between processors, and the least of many noisy
//! latencies is too low. For the same reason the winner's own score is too high, so it is judged on other samples.

use std::collections::BTreeMap;

use muster::quantising::scoring::Scorer;
use muster::search::command::take_turn;
use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_formats::jsonl::Object;
use muster_process::host::Use;
use muster_process::latency::Summary;
use muster_quant::{
    Benchmark, LIKENESS, Model, PERPLEXITY, Quantised, Quantiser, Reference, Samples, Settings, scratch,
};
use muster_search::Bounds;
use muster_search::pot::{AccuracyAndLatency, Anchors, LATENCY, QUANTIZATION_RATIO, SIZE};
use muster_study::{State, Study, Trial};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const FINALISTS: usize = 5;
/// A trial that was this much slower than an accurate one has no chance.
const OUT_OF_REACH: f64 = 1.25;
/// Latencies this close cannot be told apart,
const TIE: f64 = 1.05;
/// and nobody minds such a difference in size.
const SIZE_TIE: f64 = 1.01;
/// The target that a slower model misses.
pub const SPEED: &str = "the float model's speed";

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

/// What the winner is picked by.
pub struct Selection<'a> {
    /// At least one.
    pub candidates: &'a [&'a Trial],
    /// Theirs.
    pub study: &'a Study,
    pub float: &'a Model,
    pub quantiser: &'a Quantiser,
    pub scorer: Scorer<'a>,
    /// Those of the search.
    pub samples: &'a Samples,
    pub held_out: Option<&'a Samples>,
    pub benchmark: Benchmark,
    pub target: &'a AccuracyAndLatency,
    pub constraints: &'a BTreeMap<String, Bounds>,
    pub shares_host: bool,
}

/// The float model on some samples, to score others beside.
struct Baseline<'a> {
    scorer: Scorer<'a>,
    anchors: Anchors,
    accuracy: f64,
    /// A language model's would fill the disk.
    outputs: Option<TempDir>,
}

impl Baseline<'_> {
    fn score(&self, model: &Model) -> Result<Object, Failure> {
        // A command may want its file.
        let folder = scratch()?;
        let file = folder.path().join("model.onnx");
        model.save(&file)?;
        let reference = self.outputs.as_ref().map(|kept| Reference::Kept(kept.path()));
        Scorer { reference, ..self.scorer }.score(&Model::open(&file)?, None)
    }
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

/// The trials that finished with something quantised.
pub fn candidates(trials: &[Trial]) -> Vec<&Trial> {
    let complete = trials.iter().filter(|trial| trial.state == State::Complete);
    complete.filter(|trial| number(&trial.metrics, QUANTIZATION_RATIO) > 0.0).collect()
}

impl<'a> Selection<'a> {
    pub fn decide(&self) -> Result<Verdict, Failure> {
        let turn = take_turn(Use::Trial, self.shares_host, || false)?;
        let mut float = self.baseline(self.samples)?;
        let finalists = self.finalists(&float)?;
        drop(turn);
        let Finalist { trial, made, mut metrics } = self.winner(finalists)?;
        let [float_latency_ms, latency_ms] = self.time(&[self.float, &made.model])?[..] else {
            unreachable!("two were timed")
        };
        metrics.insert(LATENCY.to_owned(), latency_ms.into());
        let search_accuracy = self.accuracy(&metrics);
        let mut missed_in_search = self.misses(&metrics, &float);
        if let Some(samples) = self.held_out {
            let _turn = take_turn(Use::Trial, self.shares_host, || false)?;
            float = self.baseline(samples)?;
            metrics.extend(float.score(&made.model)?);
        }
        let mut missed = self.misses(&metrics, &float);
        // Luck on the few samples does not undo a miss on the many.
        missed_in_search.retain(|target| !missed.contains(target));
        missed.extend(missed_in_search.iter().map(|target| format!("{target} in the search")));
        let speedup = float_latency_ms / latency_ms;
        let shrinking = self.float.size_of_files() as f64 / number(&metrics, SIZE);
        if if self.minimises_size() { shrinking } else { speedup } < self.target.latency_reduce {
            missed.push(match self.target.latency_reduce {
                1.0 if self.minimises_size() => "the float model's size".to_owned(),
                1.0 => SPEED.to_owned(),
                wanted => format!("latency_reduce {wanted}"),
            });
        }
        let assessed = self.target.assess(&metrics, &float.anchors);
        Ok(Verdict {
            trial: trial.number,
            metric: self.target.metric.clone(),
            accuracy: self.accuracy(&metrics),
            float_accuracy: float.accuracy,
            accuracy_drop: assessed.map_or(1.0, |assessed| assessed.accuracy_drop),
            held_out: self.held_out.map_or(0, Samples::count),
            search_accuracy,
            latency_ms,
            float_latency_ms,
            speedup,
            size_bytes: number(&metrics, SIZE) as u64,
            float_size_bytes: self.float.size_of_files(),
            missed,
            float_layers: made.float_layers,
            params: trial.params.clone(),
        })
    }

    fn baseline(&self, samples: &'a Samples) -> Result<Baseline<'a>, Failure> {
        let scorer = Scorer { samples: Some(samples), ..self.scorer };
        let outputs = (self.target.metric != PERPLEXITY).then(scratch).transpose()?;
        let mut metrics = scorer.score(self.float, outputs.as_ref().map(TempDir::path))?;
        LIKENESS.into_iter().for_each(|name| _ = metrics.entry(name).or_insert(1.into()));
        let accuracy = self.accuracy(&metrics);
        if accuracy == f64::MIN {
            return Err(Failure::bad_input(format!(
                "the study's metric {:?} is not measured; give the samples and the command of its trials",
                self.target.metric
            )));
        }
        Ok(Baseline { scorer, anchors: Anchors { baseline: Some(metrics), preset: None }, accuracy, outputs })
    }

    /// The fastest or smallest trials that meet the target on this machine, or else the one that comes closest.
    fn finalists(&self, float: &Baseline<'_>) -> Result<Vec<Finalist<'a>>, Failure> {
        let cost = |trial: &Trial| number(&trial.metrics, self.target.cost());
        let assessed = |trial: &Trial| self.study.assess(trial);
        let is_marginal = |trial: &Trial| assessed(trial).is_some_and(|found| found.is_marginal);
        let worth = |trial: &Trial| assessed(trial).map_or(cost(trial).recip(), |found| found.worth);
        let has_passed = |trial: &&Trial| self.misses(&trial.metrics, float).is_empty();
        let (mut hopeful, mut doubtful) = self.candidates.iter().copied().partition::<Vec<_>, _>(has_passed);
        hopeful.sort_by(|one, other| worth(other).total_cmp(&worth(one)));
        doubtful.sort_by(|one, other| self.merit(&other.metrics).total_cmp(&self.merit(&one.metrics)));
        let mut passed = Vec::<Finalist<'_>>::new();
        let mut closest = None::<Finalist<'_>>;
        for trial in hopeful.into_iter().chain(doubtful.into_iter().take(FINALISTS)) {
            // Finalists are told apart by their cost alone, so none may be riskier than the first.
            let has_no_chance = |best: &Finalist<'_>| {
                !has_passed(&trial)
                    || cost(trial) > OUT_OF_REACH * cost(best.trial)
                    || (is_marginal(trial) && !is_marginal(best.trial))
            };
            if passed.len() == FINALISTS || passed.first().is_some_and(has_no_chance) {
                continue;
            }
            let made = self.quantiser.quantise(&Settings::from_params(&trial.params)?)?;
            let mut metrics = trial.metrics.clone();
            metrics.extend(float.score(&made.model)?);
            if self.misses(&metrics, float).is_empty() {
                passed.push(Finalist { trial, made, metrics });
                continue;
            }
            let [there, here] = [&trial.metrics, &metrics].map(|metrics| self.accuracy(metrics));
            if has_passed(&trial) {
                let Trial { number, node, .. } = trial;
                note(format!("trial {number} had {there} on {node}, but has {here} on this machine"));
            }
            if closest.as_ref().is_none_or(|closest| self.merit(&metrics) > self.merit(&closest.metrics)) {
                closest = Some(Finalist { trial, made, metrics });
            }
        }
        Ok(if passed.is_empty() { Vec::from_iter(closest) } else { passed })
    }

    /// Ties go to the other of speed and size, then to the fewest float layers, and then to likeness to the float model.
    fn winner<'t>(&self, mut finalists: Vec<Finalist<'t>>) -> Result<Finalist<'t>, Failure> {
        if finalists.len() > 1 {
            let latencies =
                self.time(&Vec::from_iter(finalists.iter().map(|finalist| &finalist.made.model)))?;
            for (finalist, latency) in finalists.iter_mut().zip(latencies) {
                finalist.metrics.insert(LATENCY.to_owned(), latency.into());
            }
            let mut costs = [(LATENCY, TIE), (SIZE, SIZE_TIE)];
            costs.rotate_left(self.minimises_size().into());
            for (name, tie) in costs {
                let least =
                    finalists.iter().map(|finalist| number(&finalist.metrics, name)).fold(f64::MAX, f64::min);
                finalists.retain(|finalist| number(&finalist.metrics, name) <= tie * least);
            }
        }
        let likeness = |Finalist { metrics, .. }: &Finalist<'_>| match metrics.contains_key("fidelity") {
            true => number(metrics, "fidelity"),
            false => self.merit(metrics),
        };
        let floats = |finalist: &Finalist<'_>| finalist.made.float_layers.len();
        let order = |one: &Finalist<'_>, other: &Finalist<'_>| {
            floats(other).cmp(&floats(one)).then(likeness(one).total_cmp(&likeness(other)))
        };
        Ok(finalists.into_iter().max_by(order).expect("a candidate was scored"))
    }

    /// Median latencies, with the host to itself.
    fn time(&self, models: &[&Model]) -> Result<Vec<f64>, Failure> {
        let _turn = take_turn(Use::Benchmark, self.shares_host, || false)?;
        let median = |samples| Summary::of(samples).map_or(f64::MAX, |summary| summary.latency_ms);
        let latencies = self.benchmark.compare(self.scorer.runtime, models, self.samples)?;
        Ok(latencies.into_iter().map(median).collect())
    }

    fn accuracy(&self, metrics: &Object) -> f64 {
        Some(number(metrics, &self.target.metric)).filter(|accuracy| accuracy.is_finite()).unwrap_or(f64::MIN)
    }

    /// The accuracy, turned so that more is better.
    fn merit(&self, metrics: &Object) -> f64 {
        let merit = -self.target.direction().cost(number(metrics, &self.target.metric));
        if merit.is_finite() { merit } else { f64::MIN }
    }

    fn minimises_size(&self) -> bool {
        self.target.cost() == SIZE
    }

    /// The bounds on accuracy and the constraints that `metrics` break.
    fn misses(&self, metrics: &Object, float: &Baseline<'_>) -> Vec<String> {
        let mut missed = Vec::new();
        if !self.target.assess(metrics, &float.anchors).is_some_and(|assessed| assessed.is_accurate) {
            missed.push(format!("accuracy_loss {}%", self.target.accuracy_loss));
        }
        for (name, Bounds { min, max }) in self.constraints {
            if !(min.unwrap_or(f64::MIN)..=max.unwrap_or(f64::MAX)).contains(&number(metrics, name)) {
                missed.push(format!("the constraint on {name}"));
            }
        }
        missed
    }
}
