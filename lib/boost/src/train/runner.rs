//! Drives the fits of one training, and keeps one checkpoint for all of them.

use muster_collective::Collective;

use super::{Observer, Order};
use crate::bins::{Binning, Edges};
use crate::fit::{Enough, Resumption};
use crate::gpu::Accelerator;
use crate::journal::Journal;
use crate::model::Bounds;
use crate::{BinnedTable, Error, Fit, Model, Objective, Rows, Schema, Settings, Simd, Training};

/// Why training did not reach its end.
pub enum Halt<E> {
    /// The observer asked for it, after so many trees of the model itself.
    Stopped(usize),
    /// The checkpoint is of no use, and has already shaped the training.
    Stale,
    Failed(E),
}

impl<E: From<Error>> From<Error> for Halt<E> {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

/// One sequence of trees to grow.
pub struct Task<'a> {
    pub rows: Rows,
    pub validation: Option<&'a Rows>,
    pub settings: &'a Settings,
    pub initial: Option<&'a Model>,
    pub enough: Option<Enough>,
    /// Whether these are the model's own trees. A trial of them on fewer rows is not cut back to its best tree.
    pub is_final: bool,
    /// Whether no fit that takes long follows.
    pub is_last: bool,
}

pub struct Runner<'a, O> {
    pub schema: &'a Schema,
    pub objective: Objective,
    pub edges: Vec<Edges>,
    pub unit_hessian: f64,
    pub bounds: Bounds,
    pub is_binary: bool,
    pub simd: Simd,
    pub gpu: Option<&'a Accelerator>,
    pub collective: &'a dyn Collective,
    pub observer: &'a mut O,
    pub journal: Journal,
    /// Whether there was a checkpoint, of which the observer has not yet heard what became.
    pub has_news: bool,
    pub final_trees: usize,
}

impl<O: Observer> Runner<'_, O> {
    /// The trees, and for the model's own their loss on the validation rows.
    pub fn grow(&mut self, task: Task<'_>) -> Result<(Model, Option<f64>), Halt<O::Error>> {
        let Task { mut rows, validation, settings, initial, enough, is_final, is_last } = task;
        let (collective, objective) = (self.collective, self.objective.clone());
        let settings = &Settings { unit_hessian: self.unit_hessian, ..settings.clone() };
        let table = BinnedTable::with_edges(&rows.dataset, self.edges.clone(), collective);
        if initial.is_none() {
            rows.forget_features();
        }
        let loss = objective.over(&rows, settings.learning_rate, collective)?;
        let validation = validation
            .map(|rows| objective.over(rows, settings.learning_rate, collective).map(|loss| (rows, loss)))
            .transpose()?;
        let training = Training { schema: self.schema, table: &table, targets: rows.targets(), loss: &*loss };
        let mut fit = Fit::on((self.simd, self.gpu), training, settings, collective);
        loss.check()?;
        fit.bound(self.bounds);
        fit.stop_at(enough);
        let mut description =
            if objective == Objective::default() { String::new() } else { format!("{objective:?}") };
        if let Some(initial) = initial {
            fit.continue_from(initial, &rows.dataset)?;
            description += &format!("{:08x?}", initial.checksum.map(u32::to_le_bytes));
        }
        fit.set_context(&rows, description);
        if let Some((rows, loss)) = &validation {
            fit.validate_on(&rows.dataset, Some(&**loss));
        }
        if self.is_binary {
            fit.make_binary();
        }

        // A program may have been edited, or read other files, under the same command line.
        let doubts = matches!(objective, Objective::Command { .. });
        let resumption = fit.resume_from(&mut self.journal, doubts)?;
        let (has_news, has_resumed) = (std::mem::take(&mut self.has_news), resumption == Resumption::Resumed);
        let has_wrong_bins = has_news && !has_resumed && self.journal.binning != Binning::WithCodes;
        if resumption == Resumption::OfAnotherLoss || has_wrong_bins {
            return Err(Halt::Stale);
        }
        if has_news {
            if !has_resumed {
                self.journal = Journal::default();
            }
            self.observer.found_checkpoint(has_resumed.then(|| fit.trees())).map_err(Halt::Failed)?;
        }
        self.drive(&mut fit, is_final)?;
        if !is_last {
            self.journal.add(fit.fingerprint(), fit.grown().to_vec());
        }
        if !is_final {
            return Ok((fit.into_whole_model(), None));
        }
        let (model, summary) = fit.finish();
        self.final_trees = model.trees();
        Ok((model, summary.loss))
    }

    fn drive(&mut self, fit: &mut Fit, is_final: bool) -> Result<(), Halt<O::Error>> {
        while !fit.is_finished() {
            let order = self.observer.order();
            if order != Order::GoOn {
                self.observer
                    .save(&self.journal.to_bytes(fit.fingerprint(), fit.grown()))
                    .map_err(Halt::Failed)?;
            }
            if order == Order::Stop {
                return Err(Halt::Stopped(if is_final { fit.trees() } else { self.final_trees }));
            }
            fit.step()?;
            if is_final {
                self.observer.grew(fit).map_err(Halt::Failed)?;
            }
        }
        Ok(())
    }
}
