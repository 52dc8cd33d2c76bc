//! The forecasts from the end of one history: of each series, and of their sums.

use std::collections::BTreeMap;

use muster_boost::{Input, Reading, Simd};
use rayon::prelude::*;

use crate::examples::{Examples, Occasion};
use crate::features::{self, Origin};
use crate::law::{Calibration, Law};
use crate::sums::{Member, Paths, Term};
use crate::{Error, Forecaster, Panel, Time, normal};

/// About how many forecasts have their features in memory together.
const BATCH_CASES: usize = 1 << 16;

/// What to forecast.
#[derive(Clone, Debug)]
pub struct Question {
    /// The steps ahead, if fewer than the model's.
    pub horizon: Option<usize>,
    /// The levels of the quantiles, each between 0 and 1.
    pub quantiles: Vec<f64>,
    /// Each is a column that never changes within a series, or several between commas. It gives a sum for each of its cells.
    pub sum_by: Vec<String>,
    /// Whether to give the sum of all series.
    pub total: bool,
    /// Whether each step stands for the sum from the first up to it.
    pub is_cumulative: bool,
    /// How many joint paths to draw.
    pub samples: usize,
    /// The seed of those.
    pub seed: u64,
    /// Whether to say what each column adds.
    pub explains: bool,
    /// How the tables' text is written.
    pub reading: Reading,
    /// The vector instructions to use.
    pub simd: Simd,
}

impl Default for Question {
    fn default() -> Self {
        Self {
            horizon: None,
            quantiles: vec![0.05, 0.5, 0.95],
            sum_by: Vec::new(),
            total: false,
            is_cumulative: false,
            samples: 0,
            seed: 0,
            explains: false,
            reading: Reading::default(),
            simd: Simd::fastest(),
        }
    }
}

/// The forecast of one step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    /// Those of a sum are the sums of its series'.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// At the levels that were asked for.
    pub quantiles: Vec<f64>,
    /// A number from each path. Those at one position belong together, over all steps and tracks.
    pub samples: Vec<f64>,
    /// If it was asked for: a base, and what each of [`Outlook::explained`] adds to that to make the mean.
    pub explanation: Vec<f64>,
}

/// The forecasts of one series or one sum.
#[derive(Clone, Debug, PartialEq)]
pub struct Track {
    /// Its cell in each key, or in each column that it is summed by. The total has none.
    pub series: Vec<(String, String)>,
    /// From the first step on.
    pub points: Vec<Point>,
}

/// What a track is of.
pub(crate) struct Subject {
    pub cells: Vec<(String, String)>,
    /// The positions of its series.
    pub members: Vec<usize>,
}

/// The forecasts from the end of one history.
pub struct Outlook<'a> {
    pub(crate) forecaster: &'a Forecaster,
    pub(crate) panel: Panel,
    question: Question,
    pub(crate) steps: usize,
    /// The series in the order of their keys, and then the sums.
    pub(crate) subjects: Vec<Subject>,
    /// The normal score of each quantile.
    scores: Vec<f64>,
    /// For each series, its group in each of the traits.
    groups: Vec<Vec<u64>>,
    /// [series, steps], and for the last [series, steps, base and columns].
    laws: Vec<Law>,
    terms: Vec<Term>,
    explanations: Vec<f64>,
}

impl Forecaster {
    /// Forecasts each series of a `history` from the last time at which any has a value. `future` has the known columns
    /// for the steps after that, unless the history has rows without a target for them.
    pub fn forecast(
        &self,
        history: impl Into<Input>,
        future: Option<Input>,
        question: Question,
    ) -> Result<Outlook<'_>, Error> {
        let (trained, steps) = (self.layout.horizon, question.horizon.unwrap_or(self.layout.horizon));
        if !(1..=trained).contains(&steps) {
            return Err(Error::BeyondHorizon { trained, asked: steps });
        }
        if let Some(&value) = question.quantiles.iter().find(|&&level| !(0.0 < level && level < 1.0)) {
            return Err(muster_boost::Error::Setting {
                name: "quantiles",
                value,
                allowed: "between 0 and 1",
            }
            .into());
        }
        let (mut panel, groupings) = self.layout.load(history.into(), &question.sum_by, question.reading)?;
        panel.add_future(future, steps, question.reading)?;
        // Numbers in keys go by their length first, so that 9 comes before 10.
        let order = |cells: &[String]| {
            Vec::from_iter(cells.iter().map(|cell| (cell.parse::<u64>().ok(), cell.clone())))
        };
        panel.series.sort_by_cached_key(|series| order(&series.key));

        let named = |names: &mut dyn Iterator<Item = &String>, cells: &[String]| {
            names.cloned().zip(cells.iter().cloned()).collect()
        };
        let own = |(at, series): (usize, &crate::panel::Series)| Subject {
            cells: named(&mut self.layout.keys.iter().map(|key| &key.name), &series.key),
            members: vec![at],
        };
        let mut subjects = Vec::from_iter(panel.series.iter().enumerate().map(own));
        let mut summed =
            vec![std::collections::BTreeSet::from_iter(self.layout.keys.iter().map(|key| key.name.clone()))];
        for grouping in groupings.into_iter().chain(question.total.then(Vec::new)) {
            // The same sum is given once.
            let names = grouping.iter().map(|(name, _)| name.clone()).collect();
            if summed.contains(&names) {
                continue;
            }
            summed.push(names);
            let mut groups = BTreeMap::<_, Subject>::new();
            for (at, series) in panel.series.iter().enumerate() {
                let cells = Vec::from_iter(grouping.iter().map(|&(_, place)| series.labels[place].clone()));
                let new = || Subject {
                    cells: named(&mut grouping.iter().map(|(name, _)| name), &cells),
                    members: Vec::new(),
                };
                groups.entry(order(&cells)).or_insert_with(new).members.push(at);
            }
            subjects.extend(groups.into_values());
        }
        let mut outlook = Outlook {
            forecaster: self,
            steps,
            subjects,
            scores: question.quantiles.iter().map(|&level| normal::score_of(level)).collect(),
            groups: panel
                .series
                .iter()
                .map(|series| series.traits.iter().map(|own| own.group).collect())
                .collect(),
            panel,
            question,
            laws: Vec::new(),
            terms: Vec::new(),
            explanations: Vec::new(),
        };
        outlook.forecast_series()?;
        Ok(outlook)
    }
}

impl Outlook<'_> {
    fn forecast_series(&mut self) -> Result<(), Error> {
        let (origin, simd) = (self.panel.span[1], self.question.simd);
        let occasions = Vec::from_iter((0..self.panel.count).map(|series| Occasion {
            series,
            origin,
            steps: (1..=self.steps).collect(),
        }));
        for occasions in occasions.chunks(BATCH_CASES.div_ceil(self.steps)) {
            let examples = Examples::of(&self.panel, occasions, self.forecaster.trees.framing, simd);
            let laws = self.forecaster.trees.laws(&examples, simd);
            if self.question.explains {
                let explanations = self.explain(&examples, &laws)?;
                self.explanations.extend(explanations);
            }
            self.laws.extend(laws);
        }
        let term =
            |(at, law): (usize, &Law)| Term { mean: law.mean, moments: law.moments(self.calibration(at)) };
        self.terms = self.laws.par_iter().enumerate().map(term).collect();
        Ok(())
    }

    fn calibration(&self, at: usize) -> &Calibration {
        self.forecaster.calibrations.of(&self.laws[at], at % self.steps + 1)
    }

    /// The columns that an explanation has a number for, after its base.
    pub fn explained(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(features::list(&self.panel.layout).into_iter().map(|feature| feature.name));
        names.dedup();
        names
    }

    /// The base is what smoothing gives without the effects of known columns. Each column adds its effect, and its features'
    /// Shapley values. The target's own past takes what a bound leaves over.
    fn explain(&self, examples: &Examples, laws: &[Law]) -> Result<Vec<f64>, Error> {
        let (layout, names, features) =
            (&self.panel.layout, self.explained(), features::list(&self.panel.layout));
        let place =
            |name: &String| 1 + names.iter().position(|own| own == name).expect("each column has features");
        let places = Vec::from_iter(features.iter().map(|feature| place(&feature.name)));
        let known = Vec::from_iter(layout.known.iter().map(|column| place(&column.name)));
        let explainer = self
            .forecaster
            .trees
            .mean
            .as_ref()
            .map(|model| model.explainer(self.question.simd))
            .transpose()?;
        let (bias, parts) = explainer
            .map_or((0.0, Vec::new()), |own| (own.base()[0], own.contributions_of(&examples.inputs)));
        let mut all = vec![0.0; laws.len() * (names.len() + 1)];
        all.par_chunks_mut(self.steps * (names.len() + 1)).enumerate().for_each(|(occasion, all)| {
            let first = examples.cases[occasion * self.steps];
            let view = Origin::of(
                &self.panel.series[first.series],
                first.origin,
                layout,
                self.forecaster.trees.framing,
                self.question.simd,
            );
            for (row, own) in (occasion * self.steps..).zip(all.chunks_mut(names.len() + 1)) {
                let case = examples.cases[row];
                own[0] = case.frame.base + case.frame.scale * bias;
                for (&place, effect) in known.iter().zip(view.effects(case.step)) {
                    (own[0], own[place]) = (own[0] - effect, effect);
                }
                let parts = parts.iter().skip(row * places.len());
                places.iter().zip(parts).for_each(|(&place, part)| own[place] += case.frame.scale * part);
                own[1] += laws[row].mean - own.iter().sum::<f64>();
            }
        });
        Ok(all)
    }

    /// How many tracks there are: the series in the order of their keys, then the sums, and last the total.
    pub fn tracks(&self) -> usize {
        self.subjects.len()
    }

    /// The time of each step.
    pub fn times(&self) -> Vec<Time> {
        (1..=self.steps as i64)
            .map(|step| self.panel.layout.calendar.label(self.panel.span[1] + step))
            .collect()
    }

    /// The columns that some track has a cell in.
    pub fn columns(&self) -> Vec<String> {
        let mut names = Vec::<String>::new();
        for (name, _) in self.subjects.iter().flat_map(|subject| &subject.cells) {
            names.extend((!names.contains(name)).then(|| name.clone()));
        }
        names
    }

    /// How many series have had no value for longer than a horizon and a season. They are forecast all the same.
    pub fn ended_series(&self) -> usize {
        let since = self.panel.span[1] - (self.panel.layout.horizon + self.panel.layout.seasons.short) as i64;
        self.panel.series.iter().filter(|own| own.start + (own.values.len() as i64) <= since).count()
    }

    /// One of the [tracks](Outlook::tracks).
    pub fn track(&self, number: usize) -> Track {
        let Subject { cells, members } = &self.subjects[number];
        let mut points = self.points(members, &self.scores, self.question.is_cumulative);
        let width = self.explanations.len() / self.laws.len();
        for point in &mut points {
            (point.samples, point.explanation) = (vec![0.0; self.question.samples], vec![0.0; width]);
        }
        for &series in members {
            for (point, at) in points.iter_mut().zip(series * self.steps..) {
                point
                    .explanation
                    .iter_mut()
                    .zip(&self.explanations[at * width..])
                    .for_each(|(sum, own)| *sum += own);
            }
            for sample in 0..self.question.samples {
                points
                    .iter_mut()
                    .zip(self.path(series, sample))
                    .for_each(|(point, own)| point.samples[sample] += own);
            }
        }
        for step in (1..self.steps).filter(|_| self.question.is_cumulative) {
            let [before, own] = points.get_disjoint_mut([step - 1, step]).expect("they differ");
            let pairs = own
                .samples
                .iter_mut()
                .zip(&before.samples)
                .chain(own.explanation.iter_mut().zip(&before.explanation));
            pairs.for_each(|(sum, earlier)| *sum += earlier);
        }
        Track { series: cells.clone(), points }
    }

    fn member(&self, series: usize) -> Member<'_> {
        let (first, identity) = (series * self.steps, self.panel.series[series].hash);
        Member {
            identity,
            groups: &self.groups[series],
            support: self.laws[first].support,
            terms: &self.terms[first..][..self.steps],
        }
    }

    /// The sum of some series at each step, with its quantiles at these normal `scores`.
    pub(crate) fn points(&self, series: &[usize], scores: &[f64], is_cumulative: bool) -> Vec<Point> {
        let single = |at: usize| {
            let quantiles =
                scores.iter().map(|&score| self.laws[at].quantile(self.calibration(at), score)).collect();
            Point { mean: self.terms[at].mean, sd: self.terms[at].moments.sd, quantiles, ..Point::default() }
        };
        let first = series[0] * self.steps;
        if series.len() == 1 && !is_cumulative {
            return (first..first + self.steps).map(single).collect();
        }
        let (dependence, members) =
            (&self.forecaster.dependence, Vec::from_iter(series.iter().map(|&own| self.member(own))));
        let of_sum = |(step, sum): (usize, crate::sums::Sum)| {
            let calibration = dependence.calibration(series.len(), is_cumulative && step > 0);
            let quantiles = scores.iter().map(|&score| sum.quantile(calibration, score)).collect();
            if series.len() == 1 && step == 0 {
                single(first)
            } else {
                Point { mean: sum.mean, sd: sum.sd, quantiles, ..Point::default() }
            }
        };
        dependence.sums(&members, is_cumulative).into_iter().enumerate().map(of_sum).collect()
    }

    /// One sample of each step of a series. It is moved so that samples have the forecast's mean: in a large sum, a small
    /// difference between that and the mean of the quantiles would outweigh the spread.
    fn path(&self, series: usize, sample: usize) -> impl Iterator<Item = f64> {
        let scores = Paths { dependence: &self.forecaster.dependence, seed: self.question.seed }
            .scores(&self.member(series), sample);
        scores.into_iter().zip(series * self.steps..).map(move |(score, at)| {
            let (law, own) = (&self.laws[at], self.terms[at].moments.mean);
            let value = law.quantile(self.calibration(at), score);
            let moved = if law.support.has_floor && own > 0.0 {
                value * (law.mean / own)
            } else {
                value + (law.mean - own)
            };
            // A count is rounded up or down by chance, which keeps the mean.
            let stream =
                self.panel.series[series].stream(self.question.seed, muster_boost::Purpose::Thinning);
            let nudge = if law.support.is_whole {
                stream.fork(sample as u64).uniform((at % self.steps) as u64) - 0.5
            } else {
                0.0
            };
            law.support.nearest(moved + nudge)
        })
    }
}
