//! Squared error, or Poisson's deviance, of rows and of their aggregates.
//!
//! With errors e, weights w and levels of weight c, the loss is ½ Σ w·e² + Σ c·½ Σ_groups (Σ w·e)² / Σ w.
//! So a row's gradient is w·(e + Σ c·its group's mean error). Its hessian is taken as w, about the diagonal's.
//! Where whole groups move together the true curvature is 1 + Σ c times that, so steps shrink just enough that
//! the learning rate never makes them overshoot.

use muster_collective::Collective;
use rayon::prelude::*;

use super::groups::Groups;
use super::{Derivatives, LossOnRows};
use crate::exact::{self, PASS_ROWS};
use crate::{Error, Link, Pointwise, Rows};

/// One level of aggregates.
#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    /// The columns whose values together make a group.
    pub columns: Vec<String>,
    /// How much it counts beside the rows themselves.
    pub weight: f64,
}

pub struct Hierarchy<'a> {
    rows: &'a Rows,
    groups: Groups,
    /// For each group, its level's weight over its own.
    factors: Vec<f64>,
    damping: f64,
}

impl<'a> Hierarchy<'a> {
    pub fn new(rows: &'a Rows, levels: &[Level], learning_rate: f64, collective: &dyn Collective) -> Self {
        let groups = Groups::new(rows, levels.iter().map(|level| &level.columns[..]), collective);
        let sizes =
            groups.sums(&rows.weights().map_or_else(|| vec![1.0; rows.count()], <[f64]>::to_vec), collective);
        let mut factors = vec![0.0; sizes.len()];
        for (level, members) in levels.iter().zip(&groups.members) {
            for group in members.iter().map(|&group| group as usize).filter(|&group| sizes[group] > 0.0) {
                factors[group] = level.weight / sizes[group];
            }
        }
        let curvature = 1.0 + levels.iter().map(|level| level.weight).sum::<f64>();
        Self { rows, groups, factors, damping: (learning_rate * curvature).max(1.0) }
    }

    /// Writes each row's gradient before its weight.
    fn pulls(&self, predictions: &[f64], collective: &dyn Collective, out: &mut [f64]) {
        let (rows, members, factors) = (self.rows, &self.groups.members, &self.factors);
        let error = |row: usize| predictions[row] - rows.targets[row];
        out.par_iter_mut()
            .enumerate()
            .with_min_len(PASS_ROWS)
            .for_each(|(row, out)| *out = rows.weight(row) * error(row));
        let sums = self.groups.sums(out, collective);
        out.par_iter_mut().enumerate().with_min_len(PASS_ROWS).for_each(|(row, out)| {
            let groups = members.iter().map(|members| members[row] as usize);
            *out = groups.fold(error(row), |pull, group| pull + factors[group] * sums[group]);
        });
    }
}

impl LossOnRows for Hierarchy<'_> {
    fn start(&self, collective: &dyn Collective) -> Result<f64, Error> {
        Ok(exact::weighted_mean(&self.rows.targets, self.rows.weights(), collective))
    }

    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
        out: Derivatives,
    ) -> Result<(), Error> {
        self.pulls(predictions, collective, out.gradients);
        for (row, (gradient, hessian)) in out.gradients.iter_mut().zip(out.hessians).enumerate() {
            *hessian = self.rows.weight(row);
            *gradient *= *hessian / self.damping;
        }
        Ok(())
    }

    fn rows(&self) -> &Rows {
        self.rows
    }

    /// The root of twice the loss per row, which is in the target's units.
    fn measure(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<f64>, Error> {
        let mut terms = vec![0.0; predictions.len()];
        self.pulls(predictions, collective, &mut terms);
        let scale = exact::scale_for(exact::largest(&terms, collective), 0);
        for (term, (prediction, target)) in terms.iter_mut().zip(predictions.iter().zip(&self.rows.targets)) {
            *term = (*term * scale) * ((prediction - target) * scale);
        }
        Ok(Some(exact::weighted_mean(&terms, self.rows.weights(), collective).max(0.0).sqrt() / scale))
    }
}

/// The same for counts with means μ: Poisson's deviance of each row, and c times that of each group's sums. A row's
/// gradient is w·(μ − y + Σ c·μ·(1 − Σ w·y / Σ w·μ)), and its hessian is taken as w·μ.
pub struct CountHierarchy<'a> {
    rows: &'a Rows,
    groups: Groups,
    levels: Vec<f64>,
    /// Each group's sum of targets.
    totals: Vec<f64>,
    damping: f64,
}

impl<'a> CountHierarchy<'a> {
    pub fn new(rows: &'a Rows, levels: &[Level], learning_rate: f64, collective: &dyn Collective) -> Self {
        let Hierarchy { groups, damping, .. } = Hierarchy::new(rows, levels, learning_rate, collective);
        let totals = groups.sums(&weighted(rows, &rows.targets), collective);
        Self { rows, groups, levels: levels.iter().map(|level| level.weight).collect(), totals, damping }
    }

    /// Each row's mean, and the sum over the levels of c times `term` of its group's ratio of targets to means.
    fn by_row(
        &self,
        predictions: &[f64],
        term: fn(f64) -> f64,
        collective: &dyn Collective,
    ) -> Vec<(f64, f64)> {
        let means: Vec<f64> =
            predictions.par_iter().with_min_len(PASS_ROWS).map(|&sum| Link::Log.mean(sum)).collect();
        let sums = self.groups.sums(&weighted(self.rows, &means), collective);
        let ratio = |(total, sum): (&f64, f64)| if sum > 0.0 { total / sum } else { 1.0 };
        let terms = Vec::from_iter(self.totals.iter().zip(sums).map(ratio).map(term));
        let of_row = |(row, mean): (usize, f64)| {
            let levels = self.levels.iter().zip(&self.groups.members);
            (mean, levels.map(|(level, members)| level * terms[members[row] as usize]).sum())
        };
        means.into_iter().enumerate().map(of_row).collect()
    }
}

fn weighted(rows: &Rows, values: &[f64]) -> Vec<f64> {
    values.iter().enumerate().map(|(row, value)| rows.weight(row) * value).collect()
}

impl LossOnRows for CountHierarchy<'_> {
    fn start(&self, collective: &dyn Collective) -> Result<f64, Error> {
        Ok(Link::Log.sum(exact::weighted_mean(&self.rows.targets, self.rows.weights(), collective)))
    }

    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
        out: Derivatives,
    ) -> Result<(), Error> {
        for (row, (mean, pull)) in
            self.by_row(predictions, |ratio| 1.0 - ratio, collective).into_iter().enumerate()
        {
            let weight = self.rows.weight(row);
            out.gradients[row] = weight * (mean - self.rows.targets[row] + mean * pull) / self.damping;
            out.hessians[row] = weight * mean;
        }
        Ok(())
    }

    fn rows(&self) -> &Rows {
        self.rows
    }

    fn link(&self) -> Link {
        Link::Log
    }

    /// The deviance per row. A group's is shared among its rows by their means.
    fn measure(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<f64>, Error> {
        let shared = self.by_row(predictions, |ratio| Pointwise::Poisson.value(0.0, ratio), collective);
        let rows = shared.into_iter().zip(predictions.iter().zip(&self.rows.targets));
        let terms = rows
            .map(|((mean, shared), (&sum, &target))| Pointwise::Poisson.value(sum, target) + mean * shared);
        Ok(Some(exact::weighted_mean(&Vec::from_iter(terms), self.rows.weights(), collective)))
    }
}
