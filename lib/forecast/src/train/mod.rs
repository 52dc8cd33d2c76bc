//! Training: trees on the earlier times, a [backtest] of them on the later ones, and then the same trees on all.

mod backtest;
mod fits;
mod occasions;

use std::cmp::Ordering;

use muster_boost::{
    Dataset, Feature, Level, Machine, Model, Objective, Observer, Plan, Pointwise, Purpose, Schema, Settings,
    Stream, TreeShape, VarianceMethod,
};
use muster_collective::Reduction;

pub use backtest::{Backtest, Outcome, Scores};

use crate::examples::{Case, Examples};
use crate::features::{self, Frame, Framing};
use crate::law::{ANCHOR_SCORES, ANCHORS};
use crate::model::Trees;
use crate::{Error, Forecaster, Panel, normal};
use backtest::Outcomes;
use fits::Fits;
use occasions::Schedule;

/// With fewer examples, trees would learn only their noise.
const FEWEST_EXAMPLES: u64 = 500;
/// The mean is learnt from outcomes that lie at most so many scales from the base, lest one jump rule a leaf.
const FARTHEST: f64 = 30.0;
/// What trees must gain in the backtest to be kept, and the hierarchical loss on the totals.
const LEAST_GAIN: f64 = 0.005;
const LEAST_GAIN_OF_SUMS: f64 = 0.05;
/// Series are steady if their means do at most this much worse than smoothing.
const STEADY: f64 = 1.03;
/// The examples that judge a fit, that try the hierarchical loss, and that an anchor learns from at least.
const JUDGES: u64 = 40_000;
const PILOT_EXAMPLES: u64 = 30_000;
const ANCHOR_EXAMPLES: u64 = 200_000;
/// A fit on all times gets one more tree for so many.
const MORE_ONE_IN: usize = 8;
/// The column of groups for the hierarchical loss.
const PERIOD: &str = "period";

/// What a fit is for.
#[derive(Clone, Copy, PartialEq)]
enum Task {
    Pilot,
    Mean,
    Anchor,
}

/// How many trees a fit gets.
#[derive(Clone, Copy)]
enum Length<'a> {
    /// As many as help on these examples.
    Judged(&'a Examples),
    /// A few more than helped a fit on the earlier times.
    After(&'a Model),
    /// Those of such a fit, and a few more.
    OnTopOf(&'a Model),
}

struct Trainer<'a> {
    panel: &'a Panel,
    given: &'a Settings,
    machine: Machine<'a>,
    fits: Fits<'a>,
    features: Vec<Feature>,
    framing: Framing,
    is_hierarchical: bool,
}

impl Panel {
    /// Trains a model. All ranks call it together. Whatever `settings` leaves open follows from the table.
    pub fn fit(
        &self,
        settings: &Settings,
        machine: Machine,
        observer: &mut dyn Observer,
    ) -> Result<Forecaster, Error> {
        Plan { settings: *settings, ..Plan::default() }.check()?;
        let features = features::list(&self.layout);
        let mut columns = features.clone();
        columns.dedup_by(|one, other| one.name == other.name);
        observer.started(&Schema::of_features(columns), self.values);
        let fits = Fits::open(self, settings, machine, observer)?;
        let trainer = Trainer {
            panel: self,
            given: settings,
            machine,
            fits,
            features,
            framing: Framing::Smoothed,
            is_hierarchical: false,
        };
        let (trees, outcomes, is_hierarchical) = trainer.run()?;
        let (calibrations, dependence, backtest) = outcomes.conclude(&self.layout, is_hierarchical);
        Ok(Forecaster {
            layout: self.layout.clone(),
            backtest,
            end: self.span[1],
            trees,
            calibrations,
            dependence,
        })
    }
}

impl Trainer<'_> {
    /// The trees, the backtest of their like, and whether they have the hierarchical loss.
    fn run(mut self) -> Result<(Trees, Outcomes, bool), Error> {
        let (panel, simd) = (self.panel, self.machine.simd);
        let schedule = Schedule::of(panel, self.given.seed, self.machine.collective);
        let [smoothed, steady] = [Framing::Smoothed, Framing::Steady]
            .map(|framing| Examples::of(panel, &schedule.backtest(), framing, simd));
        let plain = self.outcomes(&smoothed, None, Vec::new());
        let is_steady = self.outcomes(&steady, None, Vec::new()).errors_of_means()[0]
            < STEADY * plain.errors_of_means()[0];
        let later;
        (self.framing, later) =
            if is_steady { (Framing::Steady, steady) } else { (Framing::Smoothed, smoothed) };
        let all = Examples::of(panel, &schedule.training(), self.framing, simd);
        let earlier = all.subset(|case| case.period() <= schedule.cut);
        if self.total(&earlier) < FEWEST_EXAMPLES || plain.is_empty() {
            return Ok((Trees::default(), plain, false));
        }

        let judges = self.thinned(&later.subset(|case| !case.outcome.is_nan()), JUDGES);
        self.is_hierarchical = panel.count > 1 && self.gains_from_hierarchy(&earlier, &later, &judges)?;
        let mean = self.mean(&earlier, Length::Judged(&judges), Task::Mean)?;
        let mut anchors = self.anchors(&mean, &earlier, [Length::Judged(&judges); ANCHORS])?;
        let tried = self.outcomes(&later, Some(mean.clone()), anchors.clone());
        if self.given.n_estimators.is_none()
            && tried.loss().partial_cmp(&((1.0 - LEAST_GAIN) * plain.loss())).is_none_or(Ordering::is_ge)
        {
            return Ok((Trees::default(), plain, false));
        }
        // A large table has held out little, and is not worth all fits again. Its anchors see the mean, and so follow that.
        let length = if schedule.is_large && self.given.n_estimators.is_none() {
            Length::OnTopOf(&mean)
        } else {
            Length::After(&mean)
        };
        let mean = self.mean(&all, length, Task::Mean)?;
        if !schedule.is_large {
            anchors =
                self.anchors(&mean, &all, std::array::from_fn(|anchor| Length::After(&anchors[anchor])))?;
        }
        Ok((Trees { framing: self.framing, mean: Some(mean), anchors }, tried, self.is_hierarchical))
    }

    fn total(&self, examples: &Examples) -> u64 {
        self.machine.collective.reduce(Reduction::Sum, examples.cases.len() as i64) as u64
    }

    /// About `most` of all ranks' `examples`.
    fn thinned(&self, examples: &Examples, most: u64) -> Examples {
        let share = most as f64 / self.total(examples) as f64;
        examples.subset(|case| self.stream(case, Purpose::Folds).chance(0, share))
    }

    fn stream(&self, case: &Case, purpose: Purpose) -> Stream {
        self.panel.series[case.series]
            .stream(self.given.seed, purpose)
            .fork(case.origin as u64)
            .fork(case.step as u64)
    }

    fn outcomes(&self, examples: &Examples, mean: Option<Model>, anchors: Vec<Model>) -> Outcomes {
        Outcomes::of(
            self.panel,
            examples,
            &Trees { framing: self.framing, mean, anchors },
            self.given.seed,
            self.machine,
        )
    }

    /// Whether in a pilot of each loss, the hierarchical one forecasts the totals better and the series no worse.
    fn gains_from_hierarchy(
        &mut self,
        earlier: &Examples,
        later: &Examples,
        judges: &Examples,
    ) -> Result<bool, Error> {
        let (few, mut errors) = (self.thinned(earlier, PILOT_EXAMPLES), Vec::new());
        for is_hierarchical in [false, true] {
            self.is_hierarchical = is_hierarchical;
            let mean = self.mean(&few, Length::Judged(judges), Task::Pilot)?;
            errors.push(self.outcomes(later, Some(mean), Vec::new()).errors_of_means());
        }
        Ok(errors[1][0] < (1.0 + LEAST_GAIN) * errors[0][0]
            && errors[1][1] < (1.0 - LEAST_GAIN_OF_SUMS) * errors[0][1])
    }

    /// A plain run of symmetric trees, which are the quickest to apply. What the user has given comes first.
    fn fit(
        &mut self,
        loss: Objective,
        task: Task,
        length: Length,
        [training, judges]: [Option<Dataset>; 2],
        rows: u64,
    ) -> Result<Model, Error> {
        let (rate, most, patience) = match task {
            Task::Pilot => (0.25, 60, 10),
            Task::Mean => (0.12, 400, 20),
            Task::Anchor => (0.15, 300, 15),
        };
        let (count, init_model) = match length {
            Length::Judged(_) => (most, None),
            Length::After(model) => (model.trees() + model.trees() / MORE_ONE_IN, None),
            Length::OnTopOf(model) => (model.trees().div_ceil(MORE_ONE_IN), Some(model.clone())),
        };
        let given = self.given;
        let settings =
            Settings {
                n_estimators: given.n_estimators.or(Some(count)),
                learning_rate: given.learning_rate.or(Some(rate)),
                max_leaves: given.max_leaves.or(Some(if rows < 50_000 { 32 } else { 64 })),
                max_bin: given.max_bin,
                min_data_in_leaf: given.min_data_in_leaf.or(Some((rows / 1000).clamp(30, 300) as usize)),
                feature_fraction: given.feature_fraction.or(Some(0.4)),
                early_stopping_rounds: given
                    .early_stopping_rounds
                    .or(Some(if given.n_estimators.is_some() { 0 } else { patience })),
                shape: given.shape.or(Some(TreeShape::Symmetric)),
                ..*given
            };
        let plan =
            Plan { settings, loss, variance: Some(VarianceMethod::Leaves), init_model, ..Plan::default() };
        self.fits.fit(&plan, training.expect("a fit has rows"), judges.as_ref())
    }

    /// The trees of the mean. The hierarchical loss adds the squared error of each period's total, in the target's units.
    fn mean(&mut self, examples: &Examples, length: Length, task: Task) -> Result<Model, Error> {
        let dataset = |Examples { cases, inputs }: &Examples| {
            let target = |case: &Case| {
                ((case.outcome - case.frame.base) / case.frame.scale).clamp(-FARTHEST, FARTHEST)
            };
            let dataset = inputs.labelled(&self.features, cases.iter().map(target).collect());
            if !self.is_hierarchical {
                return dataset;
            }
            let scales = Vec::from_iter(cases.iter().map(|case| case.frame.scale));
            dataset
                .weighted(scales, self.machine.collective)
                .grouped(PERIOD, cases.iter().map(|case| case.period() as u64).collect())
        };
        let loss = match self.is_hierarchical {
            true => Objective::Hierarchical(vec![Level { columns: vec![PERIOD.to_owned()], weight: 1.0 }]),
            false => Objective::Pointwise(Pointwise::Squared),
        };
        let datasets = [Some(examples), length.judges()].map(|own| own.map(dataset));
        self.fit(loss, task, length, datasets, self.total(examples))
    }

    /// The trees of each anchor, which see what those of the `mean` give.
    fn anchors(
        &mut self,
        mean: &Model,
        examples: &Examples,
        lengths: [Length; ANCHORS],
    ) -> Result<Vec<Model>, Error> {
        let examples = self.thinned(examples, ANCHOR_EXAMPLES.max(self.total(examples) / 4));
        let trees = Trees { mean: Some(mean.clone()), ..Trees::default() };
        let features = [&self.features[..], &[Feature::default()]].concat();
        let dataset = |examples: &Examples| {
            let target = |case: &Case| {
                let (Frame { base, scale, support, .. }, draw) =
                    (case.frame, self.stream(case, Purpose::Forecast).uniform(0));
                ((support.dithered(case.outcome, draw, scale) - base) / scale).clamp(-1e3, 1e3)
            };
            trees
                .with_means(examples, self.machine.simd)
                .1
                .labelled(&features, examples.cases.iter().map(target).collect())
        };
        let (datasets, rows) =
            ([Some(&examples), lengths[0].judges()].map(|own| own.map(dataset)), self.total(&examples));
        let fit = |(score, length): (f64, Length)| {
            let loss = Objective::Pointwise(Pointwise::Quantile(normal::level_of(score)));
            self.fit(loss, Task::Anchor, length, datasets.clone(), rows)
        };
        ANCHOR_SCORES.into_iter().zip(lengths).map(fit).collect()
    }
}

impl<'a> Length<'a> {
    fn judges(self) -> Option<&'a Examples> {
        if let Self::Judged(judges) = self { Some(judges) } else { None }
    }
}
