//! What a training is asked for, and whether that fits its tables.

use std::collections::HashMap;

use muster_collective::{Collective, Solo};
use muster_formats::spelling::{self, folded_name};

use crate::data::{RankShare, TargetUse};
use crate::grow::monotone;
use crate::settings::require;
use crate::{
    Columns, Dataset, Distribution, Error, Input, Model, Objective, Pointwise, Schema, Settings, exact,
};

/// Everything, beside the tables, that decides a model's bytes.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The parameters of the trees.
    pub settings: Settings,
    /// What they minimise.
    pub loss: Objective,
    /// Features that the mean may only rise or fall with.
    pub monotone_constraints: Vec<Monotone>,
    /// Where the variance comes from. If unset it is calibrated, unless a `tree_correlation` is given.
    pub variance: Option<VarianceMethod>,
    /// The correlation between successive trees, from -1 to 1. If unset, a hundredth of the row count's logarithm.
    pub tree_correlation: Option<f64>,
    /// The family of the forecasts. If unset, the shape that calibration learns, or else the normal one.
    pub distribution: Option<Distribution>,
    /// Whether to choose the family, and the tree correlation if that counts, by CRPS on the validation rows.
    pub optimize_distribution: bool,
    /// A model to add the trees to, in a plain run.
    pub init_model: Option<Model>,
}

/// Where the forecasts' variance comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VarianceMethod {
    /// A scale and a shape that are learnt from residuals which the trees have not seen.
    Calibrated,
    /// The spread of the gradients in each leaf, as in the PGBM paper.
    Leaves,
}

/// Which way the mean may go with a feature.
#[derive(Clone, Debug)]
pub struct Monotone {
    /// Its name. Without one it is the feature at this place, in a list with an entry for each.
    pub feature: Option<String>,
    /// Above 0 if the mean may only rise, below if it may only fall, and 0 if it is free.
    pub direction: i8,
}

impl Dataset {
    /// Loads a table, to forecast its column `target` from all others. [`Plan::load`] has more choices.
    pub fn new(input: impl Into<Input>, target: &str) -> Result<Self, Error> {
        Plan::default().load(input, Columns { target: Some(target.to_owned()), ..Columns::default() }, &Solo)
    }
}

impl Plan {
    /// Refuses a setting that is out of its range. Loading and fitting do so too.
    pub fn check(&self) -> Result<(), Error> {
        self.settings.plain().check()?;
        require("tree_correlation", self.tree_correlation.unwrap_or(0.0), -1.0..=1.0, "from -1 to 1")?;
        self.loss.check()
    }

    /// Loads this rank's share of a training table, with the columns that the loss and the initial model read.
    /// A formula that names `w` takes a column of that name as the weights, unless `columns` has others.
    pub fn load(
        &self,
        input: impl Into<Input>,
        mut columns: Columns,
        collective: &dyn Collective,
    ) -> Result<Dataset, Error> {
        self.check()?;
        (columns.loss_numbers, columns.loss_groups) = self.loss.columns();
        let known = self.init_model.as_ref().map(|model| &model.schema);
        let share = RankShare::open(input.into(), &columns.options(known), collective)?;
        if let (Objective::Expression { expression, .. }, None) = (&self.loss, &columns.weight)
            && expression.uses_weights()
        {
            let schema = if let Some(known) = known { known } else { &share.header(&columns, collective)?.0 };
            columns.weight = (schema.has_column("w") && schema.target != "w").then(|| "w".to_owned());
        }
        let Some(schema) = known else {
            let target_use = match self.loss {
                Objective::Classes => TargetUse::Classes,
                Objective::ByTarget | Objective::Pointwise(Pointwise::Logistic) => TargetUse::Either,
                _ => TargetUse::Amounts,
            };
            return Dataset::infer(share, columns, target_use, &self.settings.plain(), collective);
        };
        let is_other =
            |target: &String| !target.eq_ignore_ascii_case(&schema.target) && target.parse::<i64>().is_err();
        match columns.target.clone().filter(is_other) {
            Some(given) => Err(Error::InitialTarget { trained: schema.target.clone(), given }),
            None => Dataset::with_schema(share, columns, schema, collective),
        }
    }

    pub(super) fn chooses(&self) -> bool {
        self.settings.n_estimators.is_none() && self.init_model.is_none()
    }

    pub(super) fn calibrates(&self) -> bool {
        self.variance.map_or(self.tree_correlation.is_none(), |method| method == VarianceMethod::Calibrated)
    }

    /// Each feature's direction, or none if all are free.
    pub(super) fn directions(&self, schema: &Schema) -> Result<Vec<i8>, Error> {
        let (given, features) = (self.monotone_constraints.len(), schema.features.len());
        let places = || schema.names().enumerate().rev().filter(|_| given > 0);
        let exact: HashMap<&str, usize> = places().map(|(place, name)| (name, place)).collect();
        let respelt: HashMap<String, usize> =
            places().map(|(place, name)| (folded_name(name), place)).collect();
        let find = |name: &str| {
            let found = exact.get(name).or_else(|| respelt.get(&folded_name(name))).copied();
            let advice = || spelling::advice(name, schema.names());
            found.ok_or_else(|| Error::UnknownFeature { name: name.to_owned(), advice: advice() })
        };
        let mut directions = vec![0; features];
        for (place, Monotone { feature, direction }) in self.monotone_constraints.iter().enumerate() {
            let place = match feature {
                Some(name) => find(name)?,
                None if given == features => place,
                None => return Err(Error::DirectionCount { given, features }),
            };
            let feature = &schema.features[place];
            if *direction != 0 && (feature.categories.is_some() || feature.form == crate::Form::Text) {
                return Err(Error::MonotoneCategories(schema.features[place].name.clone()));
            }
            directions[place] = direction.signum();
        }
        match directions.iter().all(|&direction| direction == 0) {
            true => Ok(Vec::new()),
            false if schema.classes.len() > 2 => Err(Error::MonotoneClasses),
            false => Ok(directions),
        }
    }

    /// Refuses tables that do not fit it.
    pub(super) fn check_against(
        &self,
        training: &Dataset,
        validation: Option<&Dataset>,
        directions: &[i8],
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        self.check()?;
        let (numbers, groups) = self.loss.columns();
        let classes = training.schema.classes.len();
        let loss = self.loss.for_classes(classes);
        let fits_classes = match loss {
            Objective::Classes => classes > 2,
            Objective::Pointwise(Pointwise::Logistic) => classes <= 2,
            _ => classes == 0,
        };
        if !fits_classes {
            return Err(Error::LossForClasses { target: training.schema.target.clone(), classes });
        }
        let features = &self.init_model.as_ref().map_or(&training.schema, |model| &model.schema).features;
        for Dataset { schema, omissions, columns, rows, .. } in [training].into_iter().chain(validation) {
            if columns.loss_numbers != numbers
                || columns.loss_groups != groups
                || schema.features != *features
            {
                return Err(Error::LoadedForAnotherPlan { file: omissions.file.clone() });
            }
            match loss {
                Objective::Pointwise(loss) => loss.check_targets(rows, &omissions.file, collective)?,
                Objective::HierarchicalCounts(_) => {
                    Pointwise::Poisson.check_targets(rows, &omissions.file, collective)?
                }
                _ => {}
            }
        }
        if let Some(times) = &training.rows.times {
            let [earliest, latest] = exact::range(times, collective);
            if let Some(Dataset { omissions, rows, .. }) = validation
                && let Some(later) = &rows.times
                && let Some((row, _)) = rows.first_where(later, |time| time <= latest, collective)
            {
                return Err(Error::ValidationNotLater { file: omissions.file.clone(), row });
            }
            if earliest == latest {
                return Err(Error::OneTime);
            }
        } else if self.optimize_distribution && validation.is_none() {
            return Err(Error::NothingToJudgeBy);
        }
        if let Some(column) = &training.columns.related {
            let keys = training.rows.group_keys(column);
            let first = collective.gather(keys.first().copied()).into_iter().flatten().next();
            if !collective.any(keys.iter().any(|&key| Some(key) != first)) {
                return Err(Error::OneGroup(column.clone()));
            }
        }
        let Some(initial) = &self.init_model else { return Ok(()) };
        if initial.link != loss.link() {
            let loss = if initial.history.loss.is_empty() { "squared" } else { &initial.history.loss };
            return Err(Error::InitialLink(loss.to_owned()));
        }
        let breaks = initial.trees.iter().any(|tree| monotone::enforce(&mut tree.clone(), directions));
        if breaks { Err(Error::InitialNotMonotone) } else { Ok(()) }
    }
}
