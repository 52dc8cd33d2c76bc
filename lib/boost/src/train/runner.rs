//! Drives the fits of one training, and keeps one checkpoint for all of them.

use muster_collective::Collective;

use super::{Observer, Order};
use crate::bins::Edges;
use crate::gpu::Accelerator;
use crate::journal::Journal;
use crate::{BinnedTable, Error, Fit, Model, Objective, Rows, Schema, Settings, Simd, Summary, Training};

/// Why training did not reach its end.
pub enum Halt<E> {
    /// The observer asked for it, after so many trees of the model itself.
    Stopped(usize),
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
    /// Whether these are the model's own trees, and not a trial of them on fewer rows.
    pub is_final: bool,
    /// Whether no fit that takes long follows.
    pub is_last: bool,
}

pub struct Runner<'a, O> {
    pub schema: &'a Schema,
    pub objective: Objective,
    pub edges: Vec<Edges>,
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
    pub fn grow(&mut self, task: Task<'_>) -> Result<(Model, Summary), Halt<O::Error>> {
        let Task { mut rows, validation, settings, initial, is_final, is_last } = task;
        let (collective, objective) = (self.collective, self.objective.clone());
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
        let mut description =
            if objective == Objective::default() { String::new() } else { format!("{objective:?}") };
        if let Some(initial) = initial {
            fit.continue_from(initial, &rows.dataset)?;
            description += &format!("{:08x?}", initial.to_bytes().last_chunk::<4>());
        }
        fit.set_context(&rows, description);
        if let Some((rows, loss)) = &validation {
            fit.validate_on(&rows.dataset, Some(&**loss));
        }
        if self.is_binary {
            fit.make_binary();
        }

        let has_resumed = fit.resume_from(&mut self.journal)?;
        if std::mem::take(&mut self.has_news) {
            if !has_resumed {
                self.journal = Journal::default();
            }
            self.observer.found_checkpoint(has_resumed.then(|| fit.trees())).map_err(Halt::Failed)?;
        }
        self.drive(&mut fit, is_final)?;
        if !is_last {
            self.journal.add(fit.fingerprint(), fit.grown().to_vec());
        }
        let (model, summary) = fit.finish();
        if is_final {
            self.final_trees = model.trees();
        }
        Ok((model, summary))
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
