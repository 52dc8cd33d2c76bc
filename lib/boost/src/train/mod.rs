//! A whole training: the model's own trees, the fits that give residuals which no tree has seen, and calibration.
//!
//! [`Trainer::run`] names the steps of a plain run, and [`choosing`] has those of a fit that chooses its own trees.
//! [`splits`] decides which rows each fit sees, [`calibration`] learns the variance from their residuals, and
//! [`selection`] chooses a family and scores the result.

mod calibration;
mod checkpoint;
mod choosing;
mod observer;
mod plan;
mod related;
mod selection;
mod splits;
mod supervisor;
mod trainer;

pub use observer::{Action, Observer, Progress};
pub use plan::{Monotone, Plan, VarianceMethod};

use crate::bins::Binning;
use crate::drift::Survey;
use crate::{Dataset, Error, Machine, Model, Rows, Summary};
use checkpoint::Checkpoint;
use splits::Trials;
use trainer::{Halt, Task, Trainer};

impl Plan {
    /// Trains a model in this process.
    pub fn fit(&self, training: Dataset) -> Result<Model, Error> {
        Ok(self.fit_with(training, None, Machine::default(), &mut ())?.0)
    }

    /// Trains a model, and scores it on the `validation` rows or in the latest backtest. All ranks call it together.
    pub fn fit_with(
        &self,
        training: Dataset,
        validation: Option<&Dataset>,
        machine: Machine,
        observer: &mut dyn Observer,
    ) -> Result<(Model, Summary), Error> {
        let collective = machine.collective;
        let monotone = self.directions(&training.schema)?;
        self.check_against(&training, validation, &monotone, collective)?;
        observer.started(&training.schema, training.rows.total(collective));
        let saved =
            collective.all_gather(&observer.load_checkpoint().map_err(Error::Checkpoint)?).swap_remove(0);
        let mut checkpoint = Checkpoint::from_bytes(&saved);
        // Training frees the table as soon as it can, so it is kept only where a second start may need it.
        let may_be_stale = checkpoint.binning != Binning::WithCodes || self.loss.is_opaque();
        let mut kept = (checkpoint.is_unreported && may_be_stale).then(|| training.clone());
        let (survey, mut training) =
            ((!training.is_prepared).then(|| Survey::of(&training, machine)), training);
        loop {
            if checkpoint.binning == Binning::Quantiles {
                training.read_exactly()?;
            }
            training.exact = None;
            let trainer = Trainer::new(self, &mut training, monotone.clone(), checkpoint, machine, observer);
            let (rows, validation) = (training.rows, validation.map(|dataset| &dataset.rows));
            match if trainer.chooses {
                trainer.choose(rows, validation)
            } else {
                trainer.run(rows, validation)
            } {
                Ok((mut model, summary)) => {
                    model.profile = survey.map(|survey| survey.profile_of(&model, machine));
                    return Ok((model, summary));
                }
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Stale) => observer.found_checkpoint(None).map_err(Error::Checkpoint)?,
            }
            training = kept.take().expect("a checkpoint was in doubt");
            checkpoint = Checkpoint::from_bytes(&[]);
        }
    }
}

impl Trainer<'_> {
    fn run(mut self, rows: Rows, validation: Option<&Rows>) -> Result<(Model, Summary), Halt> {
        let (plan, settings) = (self.plan, self.settings);
        let tempers = plan.calibrates() && !self.schema.classes.is_empty();
        let mut whole = (self.calibrates || tempers).then(|| rows.clone());

        // Without validation rows, the later rows take their place, and decide the count of trees.
        let mut backtests = None;
        if rows.times.is_some() && validation.is_none() {
            let trees = plan.init_model.as_ref().map_or(0, Model::trees) + settings.n_estimators;
            backtests = Some(self.backtest(&rows, trees, true)?.ok_or(Error::NoLaterGroup)?);
        }
        let goal =
            backtests.as_mut().filter(|_| settings.early_stopping_rounds > 0).map(Trials::keep_best_trees);
        let (rows, spared) = if whole.is_some() { self.spare(rows) } else { (rows, None) };
        let has_dates = self.schema.features.iter().any(|feature| feature.form == crate::Form::Date);
        let needs_no_more_fits = spared.is_some() && !has_dates;
        whole.iter_mut().filter(|_| needs_no_more_fits).for_each(Rows::forget_features);
        let is_last = whole.is_none() || backtests.is_some() || needs_no_more_fits;
        let (mut model, mut loss) = self.grow(rows, validation, settings, Task::Model { goal, is_last })?;
        [model.history.loss, model.history.metric] = self.objective.names().map(str::to_owned);

        self.settings.n_estimators = model.trees();
        if let Some(whole) = &whole {
            let spared = spared.map(|rows| Trials::of_one(model.clone(), rows));
            let trials = backtests.as_ref().or(spared.as_ref());
            if tempers {
                self.temper(&mut model, whole, trials)?;
                loss = validation.map(|rows| self.loss_on(&model, rows)).transpose()?;
            } else {
                self.calibrate(&mut model, whole, trials)?;
            }
        }
        let Some(backtests) = backtests else { return Ok(self.judge_by_validation(model, loss, validation)) };
        let latest = backtests.models.last().expect("there is a backtest");
        (model.history.validation, model.history.trees_before) = (latest.history.validation.clone(), 0);
        let loss = latest.history.validation[..latest.trees()].last().copied();
        Ok(self.judge_by_backtests(model, &backtests, whole.as_ref().filter(|_| !tempers), loss)?)
    }
}
