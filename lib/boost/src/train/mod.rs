//! A whole training: the model's own trees, the fits that give residuals which no tree has seen, and calibration.

pub mod division;
mod family;
mod plan;
mod runner;

use muster_collective::Collective;

pub use plan::{Plan, Tables, VarianceMethod};

use crate::calibrate::{self, Residuals};
use crate::gpu::Accelerator;
use crate::journal::Journal;
use crate::model::Variance;
use crate::{BinnedTable, Error, Fit, Link, Model, Rows, Settings, Simd, Summary, fit};
use runner::{Halt, Runner, Task};

/// A smaller table is cross-validated. A larger one has enough rows to spare some.
const LARGE_ROWS: u64 = 80_000;
/// A wide table costs as much with fewer rows.
const LARGE_CELLS: u64 = 10_000_000;
const FOLDS: u64 = 5;
/// A large table spares one row in this many, and at most `MOST_RESIDUALS`.
const SPARED_ONE_IN: u64 = 8;
const MOST_RESIDUALS: u64 = 1 << 17;
/// Where a large table needs a second fit, that takes one row in this many.
const TRIED_ONE_IN: u64 = 4;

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
    let Tables { schema, training, .. } = &tables;
    let runner = Runner {
        schema,
        objective: plan.objective.settled(training, collective),
        edges: BinnedTable::edges_of(
            (&training.dataset, training.weights()),
            schema,
            &plan.settings,
            collective,
        ),
        is_binary: plan.objective.link() == Link::Logit && is_binary(training, collective),
        simd,
        gpu,
        collective,
        observer,
        journal: Journal::from_bytes(checkpoint),
        has_news: !checkpoint.is_empty(),
        final_trees: 0,
    };
    let rows = training.total(collective);
    let is_large =
        rows >= LARGE_ROWS || (4 * rows >= LARGE_ROWS && rows * schema.features.len() as u64 >= LARGE_CELLS);
    let calibrates = plan.variance != VarianceMethod::Leaves && !runner.is_binary;
    match (Training {
        plan,
        runner,
        validation: tables.validation.map(|(_, rows)| rows),
        rows,
        is_large,
        calibrates,
    })
    .run(tables.training)
    {
        Ok((model, summary)) => Ok(Outcome::Done(model.into(), summary)),
        Err(Halt::Stopped(trees)) => Ok(Outcome::Stopped(trees)),
        Err(Halt::Failed(error)) => Err(error),
    }
}

fn is_binary(rows: &Rows, collective: &dyn Collective) -> bool {
    !collective.any(rows.targets().iter().any(|&target| target != 0.0 && target != 1.0))
}

struct Training<'a, O> {
    plan: &'a Plan,
    runner: Runner<'a, O>,
    validation: Option<&'a Rows>,
    /// On all ranks.
    rows: u64,
    is_large: bool,
    calibrates: bool,
}

/// The same kind of trees on fewer rows, and rows that they have not seen.
struct Trial {
    model: Model,
    summary: Summary,
    unseen: Rows,
}

type Step<T, O> = Result<T, Halt<<O as Observer>::Error>>;

impl<O: Observer> Training<'_, O> {
    fn run(mut self, rows: Rows) -> Step<(Model, Summary), O> {
        let (plan, collective, simd) = (self.plan, self.runner.collective, self.runner.simd);
        let (mut settings, seed) = (plan.settings.clone(), plan.settings.seed);
        let whole = self.calibrates.then(|| rows.clone());
        let continued = plan.initial.as_ref().map_or(0, Model::trees);

        // Without validation rows, the latest rows take their place, and decide the count of trees.
        let mut backtest = None;
        if let (Some(times), None) = (rows.times(), self.validation) {
            let trial = self.try_on(
                division::by_time(&rows, times, collective),
                continued + settings.n_estimators,
                true,
            )?;
            settings.n_estimators = trial.model.trees().saturating_sub(continued);
            backtest = Some(trial);
        }
        // Trees that are continued may have seen any row, so then none can be spared.
        let spares = self.calibrates && self.is_large && rows.times().is_none() && plan.initial.is_none();
        let (rows, spared) = if spares {
            let [seen, spared] = self.spare(&rows);
            (seen, Some(spared))
        } else {
            (rows, None)
        };
        let is_last = !self.calibrates || spares || backtest.is_some();
        let task = Task {
            rows,
            validation: self.validation,
            settings: &settings,
            initial: plan.initial.as_ref(),
            is_final: true,
            is_last,
        };
        let (mut model, mut summary) = self.runner.grow(task)?;
        [model.history.loss, model.history.metric] = plan.objective.names().map(str::to_owned);

        if let Some(whole) = whole {
            let residuals = match (&backtest, spared) {
                (Some(trial), _) => Residuals::of(&trial.model, trial.unseen.clone(), simd),
                (_, Some(spared)) => Residuals::of(&model, spared, simd),
                _ => self.residuals_of_trials(&whole, model.trees())?,
            };
            let uses_family = plan.variance == VarianceMethod::CalibratedFamily;
            if let Some(calibration) =
                calibrate::learn(residuals, whole.targets(), (&model, uses_family), (seed, simd), collective)?
            {
                model.variance = Variance::Calibrated(calibration);
            }
        }
        if let Some(trial) = &mut backtest {
            (trial.model.variance, trial.model.tree_correlation) =
                (model.variance.clone(), model.tree_correlation);
            (model.history.validation, model.history.trees_before, summary.loss) =
                (trial.model.history.validation.clone(), 0, trial.summary.loss);
        }
        if let Some(rows) = self.validation.or(backtest.as_ref().map(|trial| &trial.unseen)) {
            if plan.searches_family {
                model = family::choose(
                    model,
                    backtest.as_ref().map(|trial| &trial.model),
                    rows,
                    (seed, simd),
                    collective,
                );
            }
            let tried = backtest.as_ref().map(|trial| Model {
                start: trial.model.start,
                trees: trial.model.trees.clone(),
                ..model.clone()
            });
            let forecasts = tried.as_ref().unwrap_or(&model).forecast(&rows.dataset, simd);
            summary.validation =
                Some(fit::score(&model, &forecasts, (rows.targets(), rows.weights()), collective));
        }
        Ok((model, summary))
    }

    /// Most of the rows, and the few that are kept from the trees.
    fn spare(&self, rows: &Rows) -> [Rows; 2] {
        let one_in = SPARED_ONE_IN.max(self.rows / MOST_RESIDUALS);
        let folds = division::folds(rows, one_in, self.plan.settings.seed, self.runner.collective);
        [rows.subset(|row| folds[row] != 0), rows.subset(|row| folds[row] == 0)]
    }

    /// Grows up to `trees` on the first rows. If it `validates`, the second decide where it stops.
    fn try_on(&mut self, [mut seen, unseen]: [Rows; 2], trees: usize, validates: bool) -> Step<Trial, O> {
        let (settings, collective) =
            (Settings { n_estimators: trees, ..self.plan.settings.clone() }, self.runner.collective);
        if self.is_large {
            seen = division::thinned(seen, self.rows / TRIED_ONE_IN, settings.seed, collective);
        }
        let most_unseen =
            if self.is_large { MOST_RESIDUALS.min(self.rows / SPARED_ONE_IN) } else { self.rows };
        let unseen = division::thinned(unseen, most_unseen, settings.seed, collective);
        let task = Task {
            rows: seen,
            validation: validates.then_some(&unseen),
            settings: &settings,
            initial: None,
            is_final: false,
            is_last: false,
        };
        let (model, summary) = self.runner.grow(task)?;
        Ok(Trial { model, summary, unseen })
    }

    fn residuals_of_trials(&mut self, rows: &Rows, trees: usize) -> Step<Residuals, O> {
        let (collective, simd) = (self.runner.collective, self.runner.simd);
        let division = match rows.times() {
            Some(times) => Some(division::by_time(rows, times, collective)),
            None => self.is_large.then(|| self.spare(rows)),
        };
        if let Some(division) = division {
            let Trial { model, unseen, .. } = self.try_on(division, trees, false)?;
            return Ok(Residuals::of(&model, unseen, simd));
        }
        let count = FOLDS.min(self.rows);
        let (folds, mut means) =
            (division::folds(rows, count, self.plan.settings.seed, collective), vec![0.0; rows.count()]);
        for fold in (0..count).filter(|_| count > 1) {
            let Trial { model, unseen, .. } = self.try_on(
                [false, true].map(|is_in| rows.subset(|row| (folds[row] == fold) == is_in)),
                trees,
                false,
            )?;
            let own = means.iter_mut().zip(&folds).filter(|(_, own)| **own == fold);
            own.zip(Residuals::of(&model, unseen, simd).means).for_each(|((mean, _), found)| *mean = found);
        }
        Ok(Residuals { rows: rows.subset(|_| count > 1), means: if count > 1 { means } else { Vec::new() } })
    }
}
