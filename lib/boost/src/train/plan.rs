//! What a training is asked for, and whether that fits its tables.

use muster_collective::Collective;

use crate::grow::monotone;
use crate::{Error, Model, Objective, Rows, Schema, Settings, exact};

/// Where the forecasts' variance comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VarianceMethod {
    /// The spread of the gradients in each leaf, as in the PGBM paper.
    Leaves,
    /// A scale and a shape that are learnt from residuals which the trees have not seen.
    #[default]
    Calibrated,
    /// That scale, with the family of the settings.
    CalibratedFamily,
}

/// Everything, beside the tables, that decides a model's bytes.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The parameters of the trees.
    pub settings: Settings,
    /// What they minimise.
    pub objective: Objective,
    /// Where the variance comes from.
    pub variance: VarianceMethod,
    /// Whether to choose the family, and the tree correlation if that counts, by CRPS on the validation rows.
    pub searches_family: bool,
    /// A column of groups, such as customers, of which new rows will belong to others. The training rows have it as a
    /// [`Role::Group`](crate::Role::Group).
    pub related: Option<String>,
    /// A model to add the trees to. The tables have its schema.
    pub initial: Option<Model>,
}

/// This rank's rows.
pub struct Tables<'a> {
    /// Their columns.
    pub schema: &'a Schema,
    /// The name of the training table, for errors.
    pub file: &'a str,
    /// Its rows.
    pub training: Rows,
    /// The name and the rows of the validation table.
    pub validation: Option<(&'a str, &'a Rows)>,
}

impl Plan {
    /// Refuses what does not fit. [`train`](super::train) does so too.
    pub fn check(&self, tables: &Tables<'_>, collective: &dyn Collective) -> Result<(), Error> {
        let refuse = |reason: String| Err(Error::Plan(reason));
        self.settings.check()?;
        for (file, rows) in [(tables.file, &tables.training)].into_iter().chain(tables.validation) {
            self.objective.check(rows, file, collective)?;
        }
        let mut constrained = tables
            .schema
            .features
            .iter()
            .zip(&self.settings.monotone)
            .filter(|(_, direction)| **direction != 0);
        if let Some((feature, _)) = constrained.find(|(feature, _)| feature.categories.is_some()) {
            return refuse(format!(
                "{:?} holds categories, which have no order; take it out of --monotone-constraints",
                feature.name
            ));
        }
        if self.searches_family && tables.validation.is_none() && tables.training.times().is_none() {
            return refuse(
                "--optimize-distribution needs rows to judge by; add --valid or --time".to_owned(),
            );
        }
        if let (Some(times), Some((file, validation))) = (tables.training.times(), tables.validation) {
            let [_, latest] = exact::range(times, collective);
            if let Err((row, _)) =
                validation.refuse(validation.times().unwrap_or_default(), |time| time <= latest, collective)
            {
                return refuse(format!(
                    "{file}: row {row} is not later than all training rows, as --time demands; give later rows, or leave --valid out"
                ));
            }
        }
        if let Some(times) = tables.training.times() {
            let [earliest, latest] = exact::range(times, collective);
            if earliest == latest {
                return refuse("all rows have the same --time, so none is later than another; name another column, or leave --time out".to_owned());
            }
        }
        if let Some(column) = &self.related {
            let keys = tables.training.group_keys(column);
            let first = collective.gather(keys.first().copied()).into_iter().flatten().next();
            if !collective.any(keys.iter().any(|&key| Some(key) != first)) {
                return refuse(format!(
                    "all rows have the same {column:?}, so no other group can judge the trees; name another column, or leave --related out"
                ));
            }
        }
        let Some(initial) = &self.initial else { return Ok(()) };
        if initial.link != self.objective.link() {
            let loss = if initial.history.loss.is_empty() { "squared" } else { &initial.history.loss };
            return refuse(format!(
                "--init-model has the loss {loss}, whose trees add up on another scale; give the same --loss"
            ));
        }
        if initial.trees.iter().any(|tree| monotone::enforce(&mut tree.clone(), &self.settings.monotone)) {
            return refuse(
                "the trees of --init-model break --monotone-constraints; train afresh with the constraints"
                    .to_owned(),
            );
        }
        Ok(())
    }
}
