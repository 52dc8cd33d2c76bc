//! A loss as the user describes it, before it is given rows.

use std::fmt;
use std::sync::Arc;

use muster_collective::Collective;

use super::classes::Softmax;
use super::command::Program;
use super::custom::EachRow;
use super::expression::Evaluator;
use super::guarded::Guarded;
use super::hierarchy::{CountHierarchy, Hierarchy};
use super::on_rows::BuiltIn;
use super::{Expression, Level, Loss, LossOnRows, Pointwise};
use crate::model::Bounds;
use crate::settings::require;
use crate::{Error, Link, Rows, exact};

/// What to minimise.
#[derive(Clone, Default)]
pub enum Objective {
    /// The log loss if the target is words or booleans, and else the squared error.
    #[default]
    ByTarget,
    /// The log loss, with each different target as a class, even if they are numbers.
    Classes,
    /// A built-in loss.
    Pointwise(Pointwise),
    /// Squared error of the rows and of these levels' aggregates.
    Hierarchical(Vec<Level>),
    /// Poisson's deviance of the rows and of these levels' sums, on a log link.
    HierarchicalCounts(Vec<Level>),
    /// A formula for each row's loss.
    Expression {
        /// The formula.
        expression: Expression,
        /// The scale of its `pred`.
        link: Link,
        /// Whether its derivatives come from differences.
        is_approximate: bool,
    },
    /// A program that computes the derivatives.
    Command {
        /// A line for `sh`.
        line: String,
        /// The scale of its `pred`.
        link: Link,
        /// The columns of numbers that it is given.
        columns: Vec<String>,
        /// The groups that it may ask for sums over. Their weights mean nothing.
        groups: Vec<Level>,
    },
    /// A loss of the caller's own.
    Custom(Arc<dyn Loss>),
}

impl fmt::Debug for Objective {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.key())
    }
}

impl Objective {
    /// Minimises `loss`.
    pub fn custom(loss: impl Loss + 'static) -> Self {
        Self::Custom(Arc::new(loss))
    }

    /// What it is on a table with so many `classes`. Two need only one sum, that of the second.
    pub(crate) fn for_classes(&self, classes: usize) -> Self {
        match (self, classes) {
            (Self::ByTarget, 0) => Self::Pointwise(Pointwise::Squared),
            (Self::ByTarget | Self::Classes, 2) => Self::Pointwise(Pointwise::Logistic),
            (Self::ByTarget, _) => Self::Classes,
            _ => self.clone(),
        }
    }

    /// What a checkpoint knows it by. Changing any of these texts sets users' checkpoints aside.
    pub(crate) fn key(&self) -> String {
        let link = match self.link() {
            Link::Identity => "Identity",
            Link::Log => "Log",
            Link::Logit => "Logit",
        };
        let list = |levels: &[Level]| {
            let level = |Level { columns, weight }: &Level| {
                format!("Level {{ columns: {columns:?}, weight: {weight:?} }}")
            };
            Vec::from_iter(levels.iter().map(level)).join(", ")
        };
        match self {
            Self::ByTarget => "ByTarget".to_owned(),
            Self::Classes => "Classes".to_owned(),
            Self::Pointwise(Pointwise::Squared) => "Pointwise(Squared)".to_owned(),
            Self::Pointwise(Pointwise::Absolute) => "Pointwise(Absolute)".to_owned(),
            Self::Pointwise(Pointwise::Huber(delta)) => format!("Pointwise(Huber({delta:?}))"),
            Self::Pointwise(Pointwise::Poisson) => "Pointwise(Poisson)".to_owned(),
            Self::Pointwise(Pointwise::Gamma) => "Pointwise(Gamma)".to_owned(),
            Self::Pointwise(Pointwise::Tweedie(power)) => format!("Pointwise(Tweedie({power:?}))"),
            Self::Pointwise(Pointwise::Quantile(level)) => format!("Pointwise(Quantile({level:?}))"),
            Self::Pointwise(Pointwise::Logistic) => "Pointwise(Logistic)".to_owned(),
            Self::Hierarchical(levels) => format!("Hierarchical([{}])", list(levels)),
            Self::HierarchicalCounts(levels) => format!("HierarchicalCounts([{}])", list(levels)),
            Self::Expression { expression: Expression { text, .. }, is_approximate, .. } => {
                format!(
                    "Expression {{ expression: {text:?}, link: {link}, is_approximate: {is_approximate} }}"
                )
            }
            Self::Command { line, columns, groups, .. } => {
                format!(
                    "Command {{ line: {line:?}, link: {link}, columns: {columns:?}, groups: [{}] }}",
                    list(groups)
                )
            }
            Self::Custom(_) => format!("Custom({link})"),
        }
    }

    /// Whether it may change under the same key, as a program does that is edited.
    pub(crate) fn is_opaque(&self) -> bool {
        matches!(self, Self::Command { .. } | Self::Custom(_))
    }

    /// The columns of numbers that it reads, and those of groups.
    pub(crate) fn columns(&self) -> (Vec<String>, Vec<String>) {
        fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
            let mut seen = std::collections::HashSet::new();
            names.filter(|&name| seen.insert(name)).cloned().collect()
        }
        let of_levels = |levels: &[Level]| distinct(levels.iter().flat_map(|level| &level.columns));
        match self {
            Self::ByTarget | Self::Classes | Self::Pointwise(_) | Self::Custom(_) => Default::default(),
            Self::Hierarchical(levels) | Self::HierarchicalCounts(levels) => (Vec::new(), of_levels(levels)),
            Self::Expression { expression, .. } => {
                (expression.columns.clone(), distinct(expression.groups.iter().flatten()))
            }
            Self::Command { columns, groups, .. } => (distinct(columns.iter()), of_levels(groups)),
        }
    }

    /// The scale on which its trees add up.
    pub(crate) fn link(&self) -> Link {
        match self {
            Self::Pointwise(loss) => loss.link(),
            Self::ByTarget | Self::Hierarchical(_) => Link::Identity,
            Self::HierarchicalCounts(_) => Link::Log,
            Self::Classes => Link::Logit,
            Self::Expression { link, .. } | Self::Command { link, .. } => *link,
            Self::Custom(loss) => loss.link(),
        }
    }

    /// Its name, and that of its metric.
    pub(crate) fn names(&self) -> [&'static str; 2] {
        match self {
            Self::Pointwise(loss) => loss.names(),
            Self::Classes => ["classes", "log_loss"],
            Self::Hierarchical(_) | Self::HierarchicalCounts(_) => ["hierarchical"; 2],
            _ => ["custom", "loss"],
        }
    }

    /// Refuses a parameter that is out of its range.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Pointwise(loss) => loss.check(),
            Self::Hierarchical(levels)
            | Self::HierarchicalCounts(levels)
            | Self::Command { groups: levels, .. } => levels
                .iter()
                .try_for_each(|level| require("group", level.weight, 0.0..=1e6, "a weight from 0 to 1e6")),
            _ => Ok(()),
        }
    }

    /// What a mean is kept within: not below 0 if no target is, nor above 1 if all are 0 or 1. A link does that by
    /// itself, and the predictions of a user's loss need not be on the targets' scale.
    pub(crate) fn bounds(&self, rows: &Rows, collective: &dyn Collective) -> Bounds {
        if self.link() != Link::Identity || !matches!(self, Self::Pointwise(_) | Self::Hierarchical(_)) {
            return Bounds::default();
        }
        let [least, _] = exact::range(&rows.targets, collective);
        Bounds { lowest: (least >= 0.0).then_some(0.0), highest: rows.is_binary(collective).then_some(1.0) }
    }

    /// The loss over `rows`. All ranks call it together.
    pub(crate) fn over<'a>(
        &'a self,
        rows: &'a Rows,
        learning_rate: f64,
        collective: &dyn Collective,
    ) -> Result<Box<dyn LossOnRows + 'a>, Error> {
        Ok(match self {
            Self::ByTarget => Box::new(BuiltIn { loss: Pointwise::Squared, rows }),
            Self::Classes => Box::new(Softmax { rows }),
            Self::Pointwise(loss) => Box::new(BuiltIn { loss: *loss, rows }),
            Self::Hierarchical(levels) => Box::new(Hierarchy::new(rows, levels, learning_rate, collective)),
            Self::HierarchicalCounts(levels) => {
                Box::new(CountHierarchy::new(rows, levels, learning_rate, collective))
            }
            Self::Expression { expression, link, is_approximate } => {
                let formula = Evaluator::new(expression, *link, *is_approximate, rows, collective);
                Box::new(Guarded::new(formula, *link, rows))
            }
            Self::Command { line, link, columns, groups } => {
                Box::new(Guarded::new(Program::start(line, columns, groups, rows, collective)?, *link, rows))
            }
            Self::Custom(loss) => Box::new(Guarded::new(EachRow { loss: &**loss, rows }, loss.link(), rows)),
        })
    }
}
