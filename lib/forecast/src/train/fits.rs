//! The fits of one training in turn, under one checkpoint: the models that are finished, and the trees of the next so far.

use std::collections::VecDeque;
use std::io;

use muster_boost::{
    Action, Dataset, Error, Machine, Model, Observer, Plan, Progress, Purpose, Settings, Stream, Summary,
};
use muster_collective::Reduction;
use muster_formats::sealed::Format;
use rayon::prelude::*;

use crate::Panel;
use crate::panel::Series;

const FORMAT: Format = Format { magic: b"MUSTER FORECAST CHECKPOINT\n", version: 1 };

pub struct Fits<'a> {
    observer: &'a mut dyn Observer,
    machine: Machine<'a>,
    /// A hash of all that decides the fits.
    key: u64,
    finished: Vec<Model>,
    /// What an earlier run has left of the fits to come: whole models, and the checkpoint of the next.
    stored: VecDeque<Model>,
    unfinished: Vec<u8>,
}

fn key_of(panel: &Panel, settings: &Settings, machine: Machine) -> u64 {
    let of_series = |own: &Series| {
        let covariates = own.covariates.iter().flatten().map(|cell| u64::from(cell.to_bits()));
        let cells = own
            .values
            .iter()
            .map(|value| value.to_bits())
            .chain(covariates)
            .chain(own.traits.iter().map(|own| own.group));
        cells.fold(own.stream(own.start as u64, Purpose::Fingerprint), Stream::fork).key() as i64
    };
    let data = machine
        .collective
        .reduce(Reduction::Sum, panel.series.par_iter().map(of_series).reduce(|| 0, i64::wrapping_add));
    let counts = [
        settings.n_estimators,
        settings.max_leaves,
        Some(settings.max_bin),
        settings.min_data_in_leaf,
        settings.early_stopping_rounds,
        settings.shape.map(|shape| shape as usize),
    ];
    let floats = [
        settings.learning_rate,
        Some(settings.min_split_gain),
        settings.reg_lambda,
        settings.bagging_fraction,
        settings.feature_fraction,
    ];
    let described = FORMAT.seal(&(&panel.layout, counts, floats));
    described
        .into_iter()
        .map(u64::from)
        .fold(Stream::new(settings.seed, Purpose::Fingerprint), Stream::fork)
        .bits(data as u64)
}

impl<'a> Fits<'a> {
    /// Takes over the observer's checkpoint, if that is of the same training.
    pub fn open(
        panel: &Panel,
        settings: &Settings,
        machine: Machine<'a>,
        observer: &'a mut dyn Observer,
    ) -> Result<Self, Error> {
        let key = key_of(panel, settings, machine);
        let bytes = machine
            .collective
            .all_gather(&observer.load_checkpoint().map_err(Error::Checkpoint)?)
            .swap_remove(0);
        let found = FORMAT.open::<(u64, VecDeque<Model>, Vec<u8>)>(&bytes).ok();
        let found = found.filter(|(own, models, _)| *own == key && models.iter().all(Model::is_sound));
        if !bytes.is_empty() {
            let trees = found.as_ref().map(|(_, models, _)| models.iter().map(Model::trees).sum());
            observer.found_checkpoint(trees).map_err(Error::Checkpoint)?;
        }
        let (_, stored, unfinished) = found.unwrap_or_default();
        Ok(Self { observer, machine, key, finished: Vec::new(), stored, unfinished })
    }

    pub fn fit(
        &mut self,
        plan: &Plan,
        training: Dataset,
        validation: Option<&Dataset>,
    ) -> Result<Model, crate::Error> {
        let model = match self.stored.pop_front() {
            Some(model) => model,
            None => match plan.fit_with(training, validation, self.machine, self) {
                Ok((model, _)) => model,
                Err(Error::Stopped { trees }) => {
                    return Err(Error::Stopped { trees: self.trees() + trees }.into());
                }
                Err(error) => return Err(error.into()),
            },
        };
        self.finished.push(model.clone());
        Ok(model)
    }

    /// Those that were grown, also beyond the best.
    fn trees(&self) -> usize {
        self.finished.iter().map(|model| model.trees().max(model.history.validation.len())).sum()
    }
}

impl Observer for Fits<'_> {
    fn load_checkpoint(&mut self) -> io::Result<Vec<u8>> {
        Ok(std::mem::take(&mut self.unfinished))
    }

    fn next_action(&mut self) -> Action {
        self.observer.next_action()
    }

    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> io::Result<()> {
        self.observer.save_checkpoint(&FORMAT.seal(&(self.key, &self.finished, checkpoint)))
    }

    /// The fits have different losses, and none is that of the model.
    fn grew(&mut self, progress: Progress, _: &mut dyn FnMut() -> Summary) {
        let trees = self.trees() + progress.trees;
        self.observer.grew(Progress { trees, trees_left: None, ..progress }, &mut || Summary {
            trees,
            loss: None,
            validation: None,
        });
    }
}
