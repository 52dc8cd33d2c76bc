//! Stands between the fits of one training and its observer, and keeps one checkpoint for all of them.

use muster_collective::{Collective, Reduction};

use super::checkpoint::Checkpoint;
use super::trainer::Halt;
use super::{Action, Observer, Progress};
use crate::bins::Binning;
use crate::fit::Fit;
use crate::model::Tree;
use crate::{Error, Summary};

pub struct Supervisor<'a> {
    pub checkpoint: Checkpoint,
    pub observer: &'a mut dyn Observer,
    collective: &'a dyn Collective,
    /// How many trees there are so far: the model's own, or all that were tried for it.
    pub trees: usize,
    /// While trees are chosen: about how many are still to come, and the state of the best so far.
    pub trees_left: Option<usize>,
    pub best: Option<Summary>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        checkpoint: Checkpoint,
        observer: &'a mut dyn Observer,
        collective: &'a dyn Collective,
    ) -> Self {
        Self { checkpoint, observer, collective, trees: 0, trees_left: None, best: None }
    }

    /// Gives `fit` the trees that the checkpoint has under its `key`, which it `doubts` if the loss may have changed.
    pub fn resume(&mut self, fit: &mut Fit, key: &dyn Fn() -> u64, doubts: bool) -> Result<(), Halt> {
        let (inputs, sums) = (fit.model.schema.inputs(), fit.model.sums_per_row());
        let stored = self.checkpoint.fits.iter().map(|(_, trees)| trees.len() / sums).sum();
        let is_sound = |trees: &Vec<Tree>| {
            trees.len().is_multiple_of(sums) && trees.iter().all(|tree| tree.is_sound(inputs))
        };
        let trees = self.checkpoint.take(key).filter(is_sound);
        let is_found = trees.is_some();
        if !fit.resume(trees.unwrap_or_default(), doubts, self.collective)? {
            return Err(Halt::Stale);
        }
        if !std::mem::take(&mut self.checkpoint.is_unreported) {
            return Ok(());
        }
        match self.checkpoint.binning {
            _ if is_found => {}
            Binning::WithCodes => self.checkpoint.fits.clear(),
            Binning::Quantiles => return Err(Halt::Stale),
        }
        let is_plain = fit.settings.shape == crate::TreeShape::BestFirst;
        let trees = if is_plain { fit.model.history.trees_before + fit.grown().len() / sums } else { stored };
        Ok(self.observer.found_checkpoint(is_found.then_some(trees)).map_err(Error::Checkpoint)?)
    }

    /// Saves or stops if any rank's observer wishes to. `growing` gives the key and the trees of each unfinished fit.
    pub fn consult<'t>(&mut self, growing: impl FnOnce() -> Vec<(u64, Vec<&'t Tree>)>) -> Result<(), Error> {
        let action = self.collective.reduce(Reduction::Max, self.observer.next_action() as i64);
        if action != Action::GoOn as i64 {
            self.observer.save_checkpoint(&self.checkpoint.to_bytes(growing())).map_err(Error::Checkpoint)?;
        }
        if action == Action::Stop as i64 { Err(Error::Stopped { trees: self.trees }) } else { Ok(()) }
    }

    /// Puts a finished fit into later checkpoints.
    pub fn keep(&mut self, key: u64, fit: &Fit) {
        self.checkpoint.fits.push((key, fit.grown().into_iter().cloned().collect()));
    }

    /// Counts a round of the model's own `fit`, and tells of it if it `is_new`.
    pub fn report_model(&mut self, fit: &mut Fit, is_new: bool) {
        self.trees = fit.model.trees();
        if is_new {
            let progress = Progress { trees: self.trees, added: 1, trees_left: Some(fit.rounds_left()) };
            self.observer.grew(progress, &mut || fit.summary(self.collective));
        }
    }

    /// Counts trees that were `added` while choosing, and tells of them if they are new.
    pub fn report_choosing(&mut self, added: usize, are_new: bool) {
        self.trees += added;
        self.trees_left = self.trees_left.map(|left| left.saturating_sub(added));
        let summary = Summary {
            trees: self.trees,
            ..self.best.unwrap_or(Summary { trees: 0, loss: None, validation: None })
        };
        if are_new {
            self.observer
                .grew(Progress { trees: self.trees, added, trees_left: self.trees_left }, &mut || summary);
        }
    }
}
