//! What each column of an export holds. The same heading means different things in ours, Optuna's and POT's.

use std::collections::HashMap;

use muster_search::pot::{LATENCY, QUANTIZATION_RATIO};
use muster_search::{Criterion, Domain, Parameter};
use muster_table::Kind;

use super::{FIXED_COLUMNS, METRIC_PREFIX, PARAMETER_PREFIX, POT_COLUMNS, unguarded};
use crate::{Definition, Error, Result};

/// What `trial-run` calls a score that has no name, as Optuna's `value` has none.
const UNNAMED_SCORE: &str = "loss";
const ATTRIBUTE_PREFIX: &str = "user_attrs_";
/// How Optuna's columns start that say nothing of the result.
const IDLE_PREFIXES: [&str; 5] =
    ["system_attrs_", "datetime_", "distributions_", "intermediate_values", "unnamed: "];

/// What a column holds.
pub(super) enum Meaning<'a> {
    Parameter(&'a str, Option<&'a Domain>),
    /// All parameters, as one literal.
    Parameters,
    /// A metric, in a column that must hold numbers.
    Metric(String),
    /// A metric if the column turns out to hold numbers.
    PossibleMetric(String),
    /// A metric that another column holds too. The two must agree.
    Duplicate {
        metric: String,
        heading: &'a str,
    },
    /// POT's dict of accuracy metrics.
    Accuracies,
    /// One or a list of Optuna's constraints, which are kept at zero or below.
    Violations,
    /// This field of the trial line.
    Field(&'static str),
    Nothing,
}

impl Meaning<'_> {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Metric(_) | Self::Parameter(_, Some(Domain::Range(_))) => Kind::Number,
            Self::PossibleMetric(_) | Self::Duplicate { .. } => Kind::Unknown,
            _ => Kind::Verbatim,
        }
    }
}

/// A header, and the study that it is read for.
pub(super) struct Header<'a> {
    headings: &'a [String],
    definition: &'a Definition,
    criteria: Vec<Criterion>,
    by_lower_case: HashMap<String, &'a Parameter>,
    pub is_ours: bool,
    has_pots_columns: bool,
    has_state: bool,
}

/// What follows a prefix in lower case, whatever the heading's own case.
fn after<'a>(heading: &'a str, prefix: &str) -> Option<&'a str> {
    heading
        .split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

impl<'a> Header<'a> {
    pub(super) fn new(headings: &'a [String], definition: &'a Definition) -> Self {
        let has = |wanted: &str| headings.iter().any(|heading| heading.eq_ignore_ascii_case(wanted));
        let is_ours = ["trial", "state", "status", "attempt", "params"].into_iter().all(has);
        let has_pots_columns =
            if is_ours { POT_COLUMNS.into_iter().all(has) } else { has("lat") && has("acc_loss") };
        let parameters = definition.space.parameters().iter().rev();
        Self {
            headings,
            definition,
            criteria: definition.goal.criteria(),
            by_lower_case: parameters.map(|parameter| (parameter.name.to_lowercase(), parameter)).collect(),
            is_ours,
            has_pots_columns,
            has_state: has("state"),
        }
    }

    /// The metric that the study needs under this name, in any letter case.
    fn needed(&self, name: &str) -> Option<String> {
        let needs = self.definition.goal.needs();
        let exact = needs.iter().find(|needed| *needed == name);
        exact.or_else(|| needs.iter().find(|needed| needed.eq_ignore_ascii_case(name))).cloned()
    }

    fn in_our_export(&self, heading: &'a str) -> Meaning<'a> {
        let heading = unguarded(heading);
        if let Some(name) = heading.strip_prefix(METRIC_PREFIX) {
            return Meaning::PossibleMetric(name.to_owned());
        }
        let is_pots_loss = heading == "loss"
            && self.has_pots_columns
            && (self.definition.goal.is_relative()
                || self.headings.iter().any(|other| other == "metrics_loss"));
        match ["state", "node", "error", "failure", "hardware"].into_iter().find(|field| *field == heading) {
            Some(field) => Meaning::Field(field),
            None if heading == "params" => Meaning::Parameters,
            None if FIXED_COLUMNS.contains(&heading) || is_pots_loss => Meaning::Nothing,
            None if self.has_pots_columns && POT_COLUMNS.contains(&heading) => Meaning::Nothing,
            None => Meaning::PossibleMetric(heading.to_owned()),
        }
    }

    /// The metric of Optuna's `value`, `value_NAME`, `values_0` or `values_NAME`, if `heading` is one of those.
    fn objective_of(&self, heading: &str) -> Result<Option<String>> {
        let criteria =
            &self.criteria[..if self.definition.goal.is_relative() { 1 } else { self.criteria.len() }];
        let only = (criteria.len() == 1).then(|| criteria[0].metric.clone());
        let found = if let Some(name) = after(heading, "values_") {
            // A config lists what it minimises apart from what it maximises, so then there is no order among them.
            let is_ordered = criteria.iter().all(|criterion| criterion.direction == criteria[0].direction);
            match name.parse::<usize>() {
                Ok(index) => {
                    criteria.get(index).filter(|_| is_ordered).map(|criterion| criterion.metric.clone())
                }
                Err(_) => Some(self.needed(name).unwrap_or_else(|| name.to_owned())),
            }
        } else if let Some(name) = after(heading, "value_")
            .filter(|_| self.headings.iter().any(|h| h.eq_ignore_ascii_case("number")))
        {
            self.needed(name).or(only)
        } else if heading.eq_ignore_ascii_case("value") {
            only
        } else {
            return Ok(None);
        };
        found.map(Some).ok_or_else(|| {
            let names = criteria.iter().map(|criterion| format!("values_{}", criterion.metric)).collect();
            Error::UnclearColumn { heading: heading.to_owned(), names }
        })
    }

    fn in_anothers_export(&self, heading: &'a str) -> Result<Meaning<'a>> {
        let (goal, lower) = (&self.definition.goal, heading.to_lowercase());
        if let Some(rest) = after(heading, "system_attrs_constraints") {
            return Ok(match rest.strip_prefix(':').and_then(|name| self.needed(name)) {
                Some(metric) => Meaning::PossibleMetric(metric),
                None if goal.constraints.is_empty() => Meaning::Violations,
                None => Meaning::Nothing,
            });
        }
        if let Some(name) = after(heading, METRIC_PREFIX).or_else(|| after(heading, ATTRIBUTE_PREFIX)) {
            return Ok(Meaning::PossibleMetric(self.needed(name).unwrap_or_else(|| name.to_owned())));
        }
        Ok(match (lower.as_str(), self.needed(heading)) {
            ("params", _) => Meaning::Parameters,
            ("state", _) => Meaning::Field("state"),
            ("status", _) if !self.has_state => Meaning::Field("state"),
            ("acc", _) if self.has_pots_columns => Meaning::Accuracies,
            ("lat", _) if self.has_pots_columns => Meaning::Metric(LATENCY.to_owned()),
            ("real_quantization_ratio", _) => Meaning::Metric(QUANTIZATION_RATIO.to_owned()),
            ("loss", _) if goal.is_relative() => Meaning::Nothing,
            (_, Some(metric)) => Meaning::Metric(metric),
            ("node", _) => Meaning::Field("node"),
            ("error", _) => Meaning::Field("error"),
            ("" | "number" | "duration", _) => Meaning::Nothing,
            (name, _) if FIXED_COLUMNS.contains(&name) => Meaning::Nothing,
            (name, _) if self.has_pots_columns && POT_COLUMNS.contains(&name) => Meaning::Nothing,
            (name, _) if IDLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => Meaning::Nothing,
            _ => self
                .objective_of(heading)?
                .map_or_else(|| Meaning::PossibleMetric(heading.to_owned()), Meaning::Metric),
        })
    }

    fn meaning(&self, heading: &'a str) -> Result<Meaning<'a>> {
        match after(heading, PARAMETER_PREFIX)
            .filter(|_| !self.is_ours || heading.starts_with(PARAMETER_PREFIX))
        {
            Some(name) => {
                let in_another_case = || self.by_lower_case.get(&name.to_lowercase()).copied();
                let known = self.definition.space.find(name).or_else(in_another_case);
                Ok(Meaning::Parameter(
                    known.map_or(name, |known| &known.name),
                    known.map(|known| &known.domain),
                ))
            }
            None if self.is_ours => Ok(self.in_our_export(heading)),
            None => self.in_anothers_export(heading),
        }
    }

    /// Each column's meaning. No column takes the place of one that must hold a metric.
    pub(super) fn meanings(&self) -> Result<Vec<Meaning<'a>>> {
        let mut meanings =
            self.headings.iter().map(|heading| self.meaning(heading)).collect::<Result<Vec<_>>>()?;
        if meanings.iter().filter(|meaning| matches!(meaning, Meaning::Parameters)).count() > 1 {
            let fault = "are called \"params\"; export one row of headings, without multi_index";
            return Err(Error::Misfit { subject: "several columns", fault });
        }
        let mut owners = HashMap::new();
        for (column, meaning) in meanings.iter().enumerate().rev() {
            if let Meaning::Metric(metric) = meaning {
                owners.insert(metric.clone(), column);
            }
        }
        for (column, (meaning, heading)) in meanings.iter_mut().zip(self.headings).enumerate() {
            let (Meaning::Metric(metric) | Meaning::PossibleMetric(metric)) = &*meaning else { continue };
            if owners.get(metric).is_none_or(|&owner| owner == column) {
                continue;
            }
            *meaning = match self.needed(metric) {
                Some(metric) if metric != UNNAMED_SCORE || after(heading, ATTRIBUTE_PREFIX).is_none() => {
                    Meaning::Duplicate { metric, heading }
                }
                _ if heading == metric => Meaning::Nothing,
                _ => Meaning::PossibleMetric(heading.clone()),
            };
        }
        Ok(meanings)
    }
}
