//! A loss as the user describes it, before it is given rows.

use muster_collective::Collective;

use super::command::Helper;
use super::custom::Custom;
use super::expression::Evaluator;
use super::hierarchy::Hierarchy;
use super::pointwise::OnRows;
use super::{Expression, Level, Loss, Pointwise};
use crate::model::Bounds;
use crate::{Error, Link, Role, Rows, Side, exact};

/// What to minimise.
#[derive(Clone, Debug, PartialEq)]
pub enum Objective {
    /// A built-in loss.
    Pointwise(Pointwise),
    /// Squared error of the rows and of these levels' aggregates.
    Hierarchical(Vec<Level>),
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
}

impl Default for Objective {
    fn default() -> Self {
        Self::Pointwise(Pointwise::Squared)
    }
}

impl Objective {
    /// The columns that it needs, besides the target and the weights.
    pub fn sides(&self) -> Vec<Side> {
        let of_levels =
            |levels: &[Level]| Vec::from_iter(levels.iter().flat_map(|level| level.columns.clone()));
        let (numbers, groups) = match self {
            Self::Pointwise(_) => Default::default(),
            Self::Hierarchical(levels) => (Vec::new(), of_levels(levels)),
            Self::Expression { expression, .. } => {
                (expression.columns().to_vec(), expression.groups().concat())
            }
            Self::Command { columns, groups, .. } => (columns.clone(), of_levels(groups)),
        };
        let numbers = numbers.into_iter().map(|name| Side { name, role: Role::Number });
        let mut sides = Vec::new();
        for side in numbers.chain(groups.into_iter().map(|name| Side { name, role: Role::Group })) {
            sides.extend((!sides.contains(&side)).then_some(side));
        }
        sides
    }

    /// The scale on which its trees add up.
    pub fn link(&self) -> Link {
        match self {
            Self::Pointwise(loss) => loss.link(),
            Self::Hierarchical(_) => Link::Identity,
            Self::Expression { link, .. } | Self::Command { link, .. } => *link,
        }
    }

    /// Its name, and that of its metric.
    pub fn names(&self) -> [&'static str; 2] {
        match self {
            Self::Pointwise(loss) => loss.names(),
            Self::Hierarchical(_) => ["hierarchical"; 2],
            Self::Expression { .. } | Self::Command { .. } => ["custom", "loss"],
        }
    }

    /// Refuses targets that it is not defined for. `file` is where the rows are from.
    pub(crate) fn check(&self, rows: &Rows, file: &str, collective: &dyn Collective) -> Result<(), Error> {
        let Self::Pointwise(loss) = self else { return Ok(()) };
        let Some((range, allowed)) = loss.domain() else { return Ok(()) };
        rows.refuse(rows.targets(), |target| !range.contains(&target), collective).map_err(|(row, value)| {
            Error::Domain { file: file.to_owned(), row, value, loss: loss.names()[0], allowed }
        })
    }

    /// The same, with what it leaves to the training rows filled in.
    pub(crate) fn settled(&self, rows: &Rows, collective: &dyn Collective) -> Self {
        if let Self::Pointwise(loss) = self {
            Self::Pointwise(loss.settled(rows, collective))
        } else {
            self.clone()
        }
    }

    /// The hessian that the penalty is measured in. The other losses give theirs in that unit.
    pub(crate) fn unit_hessian(&self, rows: &Rows, collective: &dyn Collective) -> f64 {
        if let Self::Pointwise(loss) = self { loss.unit_hessian(rows, collective) } else { 1.0 }
    }

    /// What a mean is kept within: not below 0 if no target is, nor above 1 if all are 0 or 1. A link does that by
    /// itself, and the predictions of a user's loss need not be on the targets' scale.
    pub(crate) fn bounds(&self, rows: &Rows, collective: &dyn Collective) -> Bounds {
        if self.link() != Link::Identity || matches!(self, Self::Expression { .. } | Self::Command { .. }) {
            return Bounds::default();
        }
        let [least, _] = exact::range(rows.targets(), collective);
        Bounds { lowest: (least >= 0.0).then_some(0.0), highest: rows.is_binary(collective).then_some(1.0) }
    }

    /// The loss over `rows`. All ranks call it together.
    pub(crate) fn over<'a>(
        &'a self,
        rows: &'a Rows,
        learning_rate: f64,
        collective: &dyn Collective,
    ) -> Result<Box<dyn Loss + 'a>, Error> {
        Ok(match self {
            Self::Pointwise(loss) => Box::new(OnRows(*loss, rows)),
            Self::Hierarchical(levels) => Box::new(Hierarchy::new(rows, levels, learning_rate, collective)),
            Self::Expression { expression, link, is_approximate } => {
                let formula = Evaluator::new(expression, (*link, *is_approximate), rows, collective);
                Box::new(Custom::new(formula, *link, rows))
            }
            Self::Command { line, link, columns, groups } => {
                Box::new(Custom::new(Helper::start(line, (columns, groups), rows, collective)?, *link, rows))
            }
        })
    }
}
