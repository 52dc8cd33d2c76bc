//! A whole training: the model's own trees, the fits that give residuals which no tree has seen, and calibration.

pub mod division;
mod family;
mod future;
pub mod kin;
mod plan;
mod runner;
mod trials;

use muster_collective::Collective;

pub use plan::{Plan, Tables, VarianceMethod};

use crate::bins::Binning;
use crate::calibrate::{self, Residuals};
use crate::gpu::Accelerator;
use crate::journal::Journal;
use crate::model::Variance;
use crate::{BinnedTable, Error, Fit, Gaps, Law, Link, Model, Objective, Rows, Score, Simd, Summary, fit};
use kin::Kin;
use runner::{Halt, Runner, Task};
use trials::Backtests;

/// A smaller table is cross-validated. A larger one has enough rows to spare some.
const LARGE_ROWS: u64 = 80_000;
/// A wide table costs as much with fewer rows.
const LARGE_CELLS: u64 = 10_000_000;
/// With fewer groups of rows, the trees would miss those that are spared, which would also be too few to judge by.
const MANY_GROUPS: u64 = LARGE_ROWS / 4;

/// What to do before the next tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Nothing.
    GoOn,
    /// Write a checkpoint.
    Save,
    /// Write one and stop.
    Stop,
}

/// The caller's part in a training. All ranks' observers are called together.
pub trait Observer {
    /// What it may fail with.
    type Error: From<Error>;

    /// Asked before each tree. All ranks must give the same answer.
    fn order(&mut self) -> Order;

    /// Takes a checkpoint that was ordered.
    fn save(&mut self, checkpoint: &[u8]) -> Result<(), Self::Error>;

    /// Told once if there was a checkpoint: how many trees of the first fit it gave, or `None` if it is of no use.
    fn found_checkpoint(&mut self, trees: Option<usize>) -> Result<(), Self::Error>;

    /// Told after each of the model's own trees.
    fn grew(&mut self, fit: &Fit<'_>) -> Result<(), Self::Error>;
}

/// How a training ended.
pub enum Outcome {
    /// With a model, and its scores on the validation rows or in the backtest.
    Done(Box<Model>, Summary),
    /// By [`Order::Stop`], when the model had so many trees.
    Stopped(usize),
}

/// Trains by `plan`, going on from `checkpoint` unless that is empty. All ranks call it together.
pub fn train<O: Observer>(
    plan: &Plan,
    tables: Tables<'_>,
    checkpoint: &[u8],
    (simd, collective): (Simd, &dyn Collective),
    observer: &mut O,
) -> Result<Outcome, O::Error> {
    train_on(None, plan, tables, checkpoint, (simd, collective), observer)
}

/// The same, with the trees grown on `gpu` if one is given. The model's bytes do not depend on that.
pub fn train_on<O: Observer>(
    gpu: Option<&Accelerator>,
    plan: &Plan,
    tables: Tables<'_>,
    checkpoint: &[u8],
    (simd, collective): (Simd, &dyn Collective),
    observer: &mut O,
) -> Result<Outcome, O::Error> {
    plan.check(&tables, collective)?;
    let Tables { schema, mut training, validation, .. } = tables;
    let mut journal = Journal::from_bytes(checkpoint);
    let mut has_news = !checkpoint.is_empty();
    let rows = training.total(collective);
    let is_binary = plan.objective.link() == Link::Logit && training.is_binary(collective);
    let calibrates = plan.variance != VarianceMethod::Leaves && !is_binary;
    let mut groups = rows;
    if (calibrates || plan.related.is_some())
        && let Some(kin) = Kin::of(&training, plan.related.as_deref(), collective)
    {
        (training, groups) = (training.with_kin(kin.numbers), kin.groups);
    }
    let objective = plan.objective.settled(&training, collective);
    loop {
        // Training frees the table as soon as it can, so it is kept only where a second start may need it.
        let binning = journal.binning;
        let may_be_stale = binning != Binning::WithCodes || matches!(objective, Objective::Command { .. });
        let kept = (has_news && may_be_stale).then(|| training.clone());
        let weights =
            if binning == Binning::WithCodes { training.weights() } else { training.given_weights() };
        let runner = Runner {
            schema,
            objective: objective.clone(),
            edges: BinnedTable::edges_of(
                (&training.dataset, weights),
                schema,
                &plan.settings,
                binning,
                collective,
            ),
            unit_hessian: objective.unit_hessian(&training, collective),
            bounds: objective.bounds(&training, collective),
            is_binary,
            simd,
            gpu,
            collective,
            observer,
            journal,
            has_news,
            final_trees: 0,
        };
        let is_large = rows >= LARGE_ROWS
            || (4 * rows >= LARGE_ROWS && rows * schema.features.len() as u64 >= LARGE_CELLS);
        let validation = validation.map(|(_, rows)| rows);
        match (Training { plan, runner, validation, rows, groups, is_large, calibrates }).run(training) {
            Ok((model, summary)) => return Ok(Outcome::Done(model.into(), summary)),
            Err(Halt::Stopped(trees)) => return Ok(Outcome::Stopped(trees)),
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Stale) => observer.found_checkpoint(None)?,
        }
        (training, journal, has_news) = (kept.expect("a checkpoint was in doubt"), Journal::default(), false);
    }
}

struct Training<'a, O> {
    plan: &'a Plan,
    runner: Runner<'a, O>,
    validation: Option<&'a Rows>,
    /// On all ranks.
    rows: u64,
    /// About how many groups of [kin] those are.
    groups: u64,
    is_large: bool,
    calibrates: bool,
}

type Step<T, O> = Result<T, Halt<<O as Observer>::Error>>;

impl<O: Observer> Training<'_, O> {
    fn run(mut self, rows: Rows) -> Step<(Model, Summary), O> {
        let (plan, collective, simd) = (self.plan, self.runner.collective, self.runner.simd);
        let settings = &plan.settings;
        let whole = self.calibrates.then(|| rows.clone());

        // Without validation rows, the later rows take their place, and decide the count of trees.
        let mut backtests = None;
        if rows.times().is_some() && self.validation.is_none() {
            let continued = plan.initial.as_ref().map_or(0, Model::trees);
            backtests = Some(self.backtest(&rows, continued + settings.n_estimators, true)?);
        }
        let enough =
            backtests.as_mut().filter(|_| settings.early_stopping_rounds > 0).map(Backtests::keep_best_trees);
        let (rows, spared) = self.spare(rows);
        let task = Task {
            rows,
            validation: self.validation,
            settings,
            enough,
            initial: plan.initial.as_ref(),
            is_final: true,
            is_last: !self.calibrates
                || backtests.is_some()
                || (spared.is_some() && !future::has_dates(self.runner.schema)),
        };
        let (mut model, loss) = self.runner.grow(task)?;
        [model.history.loss, model.history.metric] = plan.objective.names().map(str::to_owned);

        if let Some(whole) = &whole {
            let trees = model.trees();
            let residuals = match (&backtests, spared) {
                (Some(backtests), _) => backtests.residuals(usize::MAX, simd),
                (_, Some(spared)) => Residuals::of(&model, spared, simd),
                _ if whole.times().is_some() => {
                    self.backtest(whole, trees, false)?.residuals(usize::MAX, simd)
                }
                _ => self.cross_validate(whole, trees)?,
            };
            model.variance = self.calibrate(residuals, whole, &model)?;
            if whole.times().is_none() {
                self.allow_for_future(&mut model, whole)?;
            }
        }
        let mut summary = Summary { trees: model.trees(), loss, validation: None };
        if let Some(backtests) = backtests {
            model = self.judge_by_backtests(model, &backtests, whole.as_ref(), &mut summary)?;
        } else if let Some(rows) = self.validation {
            if plan.searches_family {
                model = family::choose(model, None, rows, (settings.seed, simd), collective);
            }
            summary.validation = Some(self.score(&model, rows));
        }
        Ok((model, summary))
    }

    /// Whether a few of the rows are enough to calibrate on.
    fn can_spare(&self) -> bool {
        self.is_large && self.groups >= MANY_GROUPS
    }

    /// The rows for the model's own trees, and those that are kept from them for calibration.
    fn spare(&self, rows: Rows) -> (Rows, Option<Rows>) {
        let (collective, seed) = (self.runner.collective, self.plan.settings.seed);
        // Trees that are continued may have seen any row, so then none can be spared.
        if !(self.calibrates && self.is_large && rows.times().is_none() && self.plan.initial.is_none()) {
            return (rows, None);
        }
        // The trees of a checkpoint up to version 2 have seen copies of the rows that they spared.
        if self.runner.journal.binning == Binning::Quantiles && rows.kin().is_some() {
            let folds = division::folds_of_single_rows(&rows, self.spared_one_in(), seed, collective);
            return (rows.subset(|row| folds[row] != 0), None);
        }
        if !self.can_spare() {
            return (rows, None);
        }
        let folds = division::folds(&rows, self.spared_one_in(), seed, collective);
        (rows.subset(|row| folds[row] != 0), Some(rows.subset(|row| folds[row] == 0)))
    }

    /// The variance of `model`, which was trained on `rows`.
    fn calibrate(&self, residuals: Residuals, rows: &Rows, model: &Model) -> Result<Variance, Error> {
        let uses_family = self.plan.variance == VarianceMethod::CalibratedFamily;
        let machine = (self.plan.settings.seed, self.runner.simd);
        let calibration =
            calibrate::learn(residuals, rows, (model, uses_family), machine, self.runner.collective)?;
        Ok(calibration.map_or(Variance::Leaves, Variance::Calibrated))
    }

    /// Scores the latest backtest in place of `model`. Its intervals come from the earlier ones, as the model's come
    /// from times before those that it will forecast. `rows` are the training rows, if the model is calibrated.
    fn judge_by_backtests(
        &self,
        mut model: Model,
        backtests: &Backtests,
        rows: Option<&Rows>,
        summary: &mut Summary,
    ) -> Result<Model, Error> {
        let (collective, simd) = (self.runner.collective, self.runner.simd);
        let (latest, earlier) = backtests.models.split_last().expect("there is a backtest");
        let variance = match rows.filter(|_| !earlier.is_empty()) {
            Some(rows) => self.calibrate(backtests.residuals(earlier.len(), simd), rows, &model)?,
            None => model.variance.clone(),
        };
        let mut judge = Model { variance, tree_correlation: model.tree_correlation, ..latest.clone() };
        let unseen = backtests.rows_of(earlier.len());
        if self.plan.searches_family {
            model = family::choose(model, Some(&judge), &unseen, (self.plan.settings.seed, simd), collective);
            if let Law::Family(family) = model.law() {
                judge = Model { tree_correlation: model.tree_correlation, ..judge.with_family(family) };
            }
        }
        (model.history.validation, model.history.trees_before) = (latest.history.validation.clone(), 0);
        summary.loss = latest.history.validation[..latest.trees()].last().copied();
        summary.validation = Some(self.score(&judge, &unseen));
        Ok(model)
    }

    fn score(&self, model: &Model, rows: &Rows) -> Score {
        let forecasts = Gaps::of(&rows.dataset, model).forecast(self.runner.simd);
        fit::score(model, &forecasts, (rows.targets(), rows.weights()), self.runner.collective)
    }
}
