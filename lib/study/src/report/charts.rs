//! The report's charts.

use std::collections::BTreeSet;

use muster_page::{Axis, Chart, Ink, Mark, Scale, short};
use muster_search::pot::{LATENCY, SIZE};
use muster_search::{Criterion, Direction, Domain, Objective, Parameter, Score, front, importance};
use xxhash_rust::xxh3::xxh3_64;

use super::{View, plain_text};
use crate::{State, Trial};

const MAX_BARS: usize = 20;
const MAX_SLICES: usize = 11;
const MAX_NODES: usize = 256;

type Reading<'a> = Box<dyn Fn(&Trial) -> Option<f64> + 'a>;

/// A number that each complete trial has.
struct Quantity<'a> {
    name: String,
    direction: Direction,
    of: Reading<'a>,
    /// Targets and constraints, with their labels.
    limits: Vec<(f64, String)>,
}

impl Quantity<'_> {
    fn axis(&self, trials: &[&Trial]) -> Axis {
        let scale = Scale::suiting(trials.iter().filter_map(|trial| (self.of)(trial)));
        Axis { label: self.name.clone(), scale }
    }

    fn as_y_limits(&self) -> impl Iterator<Item = Mark> {
        self.limits.iter().cloned().map(|(y, label)| Mark::LimitY { y, label })
    }
}

fn legend(strong: &str) -> Vec<(Ink, String)> {
    let entries = [
        (Ink::Strong, strong),
        (Ink::Plain, "complete"),
        (Ink::Weak, "pruned, or outside a limit"),
        (Ink::Bad, "failed"),
        (Ink::Live, "running"),
    ];
    entries.map(|(ink, words)| (ink, words.to_owned())).into()
}

/// A line that holds each point's y until the next point's x.
fn staircase(points: &[(f64, f64)]) -> Mark {
    let corners = points.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]);
    Mark::Line { points: corners.chain(points.last().copied()).collect(), ink: Ink::Strong }
}

impl<'a> View<'a> {
    fn metric(&self, Criterion { metric, direction, target }: Criterion) -> Quantity<'a> {
        let (goal, baseline) = (&self.study.definition().goal, self.study.judge().anchors.baseline.as_ref());
        let bounds = goal.constraints.get(&metric);
        let relative_target = match (&goal.objective, baseline) {
            (Objective::AccuracyAndLatency(loss), Some(baseline)) => loss.target_of(&metric, baseline),
            _ => None,
        };
        let limits = [
            ("target", target.or(relative_target)),
            ("min", bounds.and_then(|b| b.min)),
            ("max", bounds.and_then(|b| b.max)),
        ];
        let limit = |(name, at): (&str, Option<f64>)| Some((at?, format!("{name} {}", short(at?))));
        let name = metric.clone();
        let of = move |trial: &Trial| {
            trial.metrics.get(&metric).filter(|_| trial.state == State::Complete)?.as_f64()
        };
        Quantity { name, direction, of: Box::new(of), limits: limits.into_iter().filter_map(limit).collect() }
    }

    /// What the sampler optimises.
    fn objectives(&self) -> Vec<Quantity<'a>> {
        let study = self.study;
        match &study.definition().goal.objective {
            Objective::Metrics(criteria) => {
                criteria.iter().map(|criterion| self.metric(criterion.clone())).collect()
            }
            Objective::AccuracyAndLatency(_) => {
                let of = Box::new(|trial: &Trial| Some(study.assess(trial)?.loss));
                let name = "POT loss".to_owned();
                vec![Quantity { name, direction: Direction::Minimize, of, limits: Vec::new() }]
            }
        }
    }

    /// A dot for each shown trial that has both values, the best on top.
    fn dots(&self, x: impl Fn(&Trial) -> Option<f64>, y: &Quantity<'_>) -> Vec<Mark> {
        let dot = |trial: &&Trial| {
            let (x, value) = (x(trial)?, (y.of)(trial)?);
            let tip = format!("trial {}: {} {}", trial.number, y.name, short(value));
            Some(Mark::Dot { x, y: value, ink: self.ink(trial), tip })
        };
        let mut dots: Vec<Mark> = self.shown.iter().filter_map(dot).collect();
        dots.sort_by_key(|dot| matches!(dot, Mark::Dot { ink: Ink::Strong, .. }));
        dots
    }

    pub(super) fn histories(&self) -> Vec<Chart> {
        let history = |quantity: Quantity<'_>| {
            let mut records: Vec<(f64, f64)> = Vec::new();
            for trial in &self.history.trials {
                let cost = |value: f64| quantity.direction.cost(value);
                let is_record =
                    |&value: &f64| records.last().is_none_or(|&(_, best)| cost(value) < cost(best));
                let record = (quantity.of)(trial).filter(is_record).filter(|_| self.is_allowed(trial));
                records.extend(record.map(|value| (trial.number as f64, value)));
            }
            let end = records.last().zip(self.history.trials.last());
            records.extend(end.map(|(&(_, best), last)| (last.number as f64, best)));
            let dots = self.dots(|trial| Some(trial.number as f64), &quantity);
            Chart {
                title: format!("History of {}", quantity.name),
                per_row: 2,
                x: Axis { label: "trial".to_owned(), scale: Scale::Linear },
                y: quantity.axis(&self.shown),
                marks: [staircase(&records)].into_iter().chain(dots).chain(quantity.as_y_limits()).collect(),
                legend: legend("best so far"),
            }
        };
        self.objectives().into_iter().map(history).collect()
    }

    /// The first objective against the second, or else against latency, or else against a constrained metric. Under
    /// POT's loss, it is set against both latency and size.
    pub(super) fn trade_offs(&self) -> Vec<Chart> {
        let goal = &self.study.definition().goal;
        let mut criteria = goal.criteria().into_iter();
        let Some(y) = criteria.next().map(|first| self.metric(first)) else { return Vec::new() };
        let constrained = goal.constraints.iter().map(|(metric, bounds)| {
            Criterion::new(
                metric,
                if bounds.max.is_some() { Direction::Minimize } else { Direction::Maximize },
            )
        });
        let costs = [LATENCY, SIZE].map(|name| Criterion::new(name, Direction::Minimize));
        let mut seen = BTreeSet::from([y.name.clone()]);
        let candidates =
            criteria.chain(costs.into_iter().take(1 + usize::from(goal.is_relative()))).chain(constrained);
        let candidates = candidates.map(|criterion| self.metric(criterion));
        let measured = candidates.filter(|x| {
            seen.insert(x.name.clone()) && self.shown.iter().any(|trial| (x.of)(trial).is_some())
        });
        measured.take(1 + usize::from(goal.is_relative())).map(|x| self.trade_off(&x, &y)).collect()
    }

    fn trade_off(&self, x: &Quantity<'_>, y: &Quantity<'_>) -> Chart {
        let points: Vec<(f64, f64)> =
            self.history.trials.iter().filter_map(|trial| (x.of)(trial).zip((y.of)(trial))).collect();
        let costs = points.iter().map(|&(across, up)| vec![x.direction.cost(across), y.direction.cost(up)]);
        let scores = Vec::from_iter(costs.map(|costs| Score { costs, excesses: Vec::new() }));
        let front = Vec::from_iter(front(&Vec::from_iter(&scores)).into_iter().map(|index| points[index]));
        let marks = [staircase(&front)].into_iter().chain(self.dots(&x.of, y));
        let label = |trial: &&Trial| {
            let text = self.study.label_of(&trial.params)?.to_owned();
            Some(Mark::Label { x: (x.of)(trial)?, y: (y.of)(trial)?, text })
        };
        let marks = marks.chain(self.shown.iter().filter_map(label));
        let x_limits = x.limits.iter().cloned().map(|(x, label)| Mark::LimitX { x, label });
        Chart {
            title: format!("{} against {}", y.name, x.name),
            per_row: 2,
            marks: marks.chain(x_limits).chain(y.as_y_limits()).collect(),
            x: x.axis(&self.shown),
            y: y.axis(&self.shown),
            legend: legend("front, and best"),
        }
    }

    fn slice(&self, Parameter { name, domain, .. }: &Parameter, quantity: &Quantity<'_>) -> Chart {
        let scale = match domain {
            Domain::Choices(choices) => Scale::Bands(choices.iter().map(plain_text).collect()),
            Domain::Range(range) if range.is_log() => Scale::Log,
            Domain::Range(_) => Scale::Linear,
        };
        let x = |trial: &Trial| {
            let value = trial.params.get(name)?;
            // Scattered within its band, or a choice's trials would hide each other.
            let scatter = (xxh3_64(&trial.number.to_le_bytes()) % 100) as f64 / 200.0 - 0.25;
            let coordinate = domain.coordinate_of(value)?;
            if let Domain::Choices(_) = domain { Some(coordinate + scatter) } else { value.as_f64() }
        };
        let marks = self.dots(x, quantity);
        let (x, y) = (Axis { label: name.clone(), scale }, quantity.axis(&self.shown));
        Chart { title: format!("Slice of {name}"), per_row: 3, x, y, marks, legend: Vec::new() }
    }

    /// For the first objective: each parameter's importance, and a slice along each of the most important.
    pub(super) fn importance_and_slices(&self) -> (Chart, Vec<Chart>) {
        let (space, quantity) = (&self.study.definition().space, self.objectives().remove(0));
        let sample = |trial: &&Trial| {
            Some((space.encode(&trial.params)?, quantity.direction.cost((quantity.of)(trial)?)))
        };
        let (points, costs): (Vec<_>, Vec<_>) = self.shown.iter().filter_map(sample).unzip();
        let mut ranked: Vec<(&Parameter, f64)> =
            space.parameters().iter().zip(importance(space, &points, &costs)).collect();
        ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
        ranked.truncate(MAX_BARS);
        let bar = |(row, (parameter, share)): (usize, &(&Parameter, f64))| Mark::Bar {
            from: 0.0,
            to: 100.0 * share,
            y: row as f64,
            ink: Ink::Plain,
            tip: format!("{}: {:.1}%", parameter.name, 100.0 * share),
        };
        let chart = Chart {
            title: format!("Importance for {}", quantity.name),
            per_row: 3,
            x: Axis { label: "per cent".to_owned(), scale: Scale::Linear },
            y: Axis {
                label: String::new(),
                scale: Scale::Bands(ranked.iter().map(|(parameter, _)| parameter.name.clone()).collect()),
            },
            marks: ranked.iter().enumerate().map(bar).collect(),
            legend: Vec::new(),
        };
        let slices = ranked.iter().take(MAX_SLICES).map(|(parameter, _)| self.slice(parameter, &quantity));
        (chart, slices.collect())
    }

    pub(super) fn timeline(&self) -> Option<Chart> {
        let times = || self.shown.iter().flat_map(|trial| [trial.started, trial.finished]).flatten();
        let (start, end) = (times().reduce(f64::min)?, times().reduce(f64::max)?);
        let units = [("hours", 3600.0), ("minutes", 60.0)];
        let (unit, seconds) =
            units.into_iter().find(|(_, seconds)| end - start > 3.0 * seconds).unwrap_or(("seconds", 1.0));
        let nodes: BTreeSet<&String> =
            self.shown.iter().filter(|trial| trial.started.is_some()).map(|trial| &trial.node).collect();
        let nodes: Vec<String> = nodes.into_iter().take(MAX_NODES).cloned().collect();
        let bar = |trial: &&Trial| {
            let outcome = trial.error.as_deref().unwrap_or(trial.state.name());
            Some(Mark::Bar {
                from: (trial.started? - start) / seconds,
                to: (trial.finished.unwrap_or(end) - start) / seconds,
                y: nodes.binary_search(&trial.node).ok()? as f64,
                ink: self.ink(trial),
                tip: format!("trial {}: {outcome}", trial.number),
            })
        };
        Some(Chart {
            title: "Timeline".to_owned(),
            per_row: 1,
            marks: self.shown.iter().filter_map(bar).collect(),
            x: Axis { label: format!("{unit} since the first trial"), scale: Scale::Linear },
            y: Axis { label: String::new(), scale: Scale::Bands(nodes) },
            legend: legend("best"),
        })
    }
}
