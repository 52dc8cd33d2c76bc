//! What the packed gradients cannot give a leaf: moments under weights, a quantile, and the limits on its step.

use muster_collective::{Collective, Reduction};

use super::{Booster, overshoot};
use crate::grow::{OnHost, Spread, monotone};
use crate::model::Tree;
use crate::{Error, FitSettings, Pointwise, exact, quantiles};

/// The bits of a term whose square is summed in 128.
const TERM_BITS: i32 = 43;

impl Booster<'_> {
    /// Finishes the tree that was just grown.
    pub(super) fn settle_leaves(
        &mut self,
        tree: &mut Tree,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let rate = self.settings.learning_rate;
        let targets = &self.loss.rows().targets;
        let weights = self.loss.rows().weights();
        let spreads = Spreads { weights, settings: self.settings, collective };
        if let Some(level) = self.loss.built_in().and_then(Pointwise::level) {
            let rows = self.grower.rows.on_host();
            let residuals = Vec::from_iter(
                targets.iter().zip(rows.predictions).map(|(target, prediction)| target - prediction),
            );
            let whole = weights.map(|weights| quantiles::whole_weights(weights, collective));
            let labels = rows.labels.iter().flat_map(|run| run.iter().copied());
            let bagged = labels.zip(&residuals).enumerate().filter(|&(row, _)| rows.is_in_bag(row));
            let bagged = bagged.map(|(row, (leaf, &residual))| {
                (leaf, residual, whole.as_ref().map_or(1, |whole| whole[row]))
            });
            let quantiles = quantiles::quantiles(bagged, tree.leaves.len(), level, collective);
            tree.leaves.iter_mut().zip(quantiles).for_each(|(leaf, quantile)| leaf.step = rate * quantile);
            // The gradients are only signs, so the spread is that of the residuals, as under squared loss.
            spreads.set(tree, &rows, |row| [residuals[row], 1.0]);
        } else if let Some(weights) = weights {
            let rows = self.grower.rows.on_host();
            let size = spreads.set(tree, &rows, |row| {
                [rows.gradients[row] / weights[row], rows.hessians[row] / weights[row]]
            });
            if let Some(growth) = tree.growth.as_mut().filter(|_| size > 0.0) {
                let ratio = (growth.gradient / size).powi(2);
                for gain in &mut growth.gains {
                    *gain = (f64::from(*gain) * ratio).min(f32::MAX.into()) as f32;
                }
                growth.gradient = size;
            }
        }
        let largest = rate * self.loss.link().largest_step();
        for leaf in &mut tree.leaves {
            (leaf.step, leaf.spread) = (leaf.step.clamp(-largest, largest), leaf.spread.min(largest));
        }
        if self.loss.needs_trial_steps() {
            overshoot::shorten(tree, self.loss, &self.grower.rows.on_host(), rate, collective)?;
        }
        if !self.settings.monotone.is_empty() {
            monotone::enforce(tree, &self.settings.monotone);
        }
        Ok(())
    }
}

struct Spreads<'a> {
    weights: Option<&'a [f64]>,
    settings: &'a FitSettings,
    collective: &'a dyn Collective,
}

impl Spreads<'_> {
    /// Sets each leaf's spread from its rows' gradients and hessians before their weights, and returns the root
    /// mean square of those gradients.
    fn set(&self, tree: &mut Tree, rows: &OnHost<'_>, derivatives: impl Fn(usize) -> [f64; 2] + Sync) -> f64 {
        let weights = self.weights;
        // Products of any two of these make the six sums.
        let terms = |row: usize| {
            let ([gradient, hessian], root) =
                (derivatives(row), weights.map_or(1.0, |weights| weights[row].sqrt()));
            [root, root * gradient, root * hessian]
        };
        let mut largest = (0..rows.gradients.len()).map(terms).fold([0; 3], |largest, terms| {
            std::array::from_fn(|at| largest[at].max(exact::size_key(terms[at])))
        });
        self.collective.all_reduce(Reduction::Max, &mut largest);
        let scales = largest.map(|largest| exact::scale_for(largest, TERM_BITS));
        let products = |row| {
            let (terms, counts) = (terms(row), i64::from(rows.is_in_bag(row)));
            let [w, g, h] =
                std::array::from_fn(|at| i128::from(counts * exact::round(terms[at] * scales[at])));
            [counts.into(), w * w, w * g, w * h, g * g, h * h, g * h]
        };
        let sums = rows.sums(tree.leaves.len(), products, self.collective);
        // The gradient stays in its steps until the end, as its square may overflow in the target's units.
        let [w, g, h] = scales;
        let divisors = [w * w, w, w * h, 1.0, h * h, h];
        for (leaf, [rows, sums @ ..]) in tree.leaves.iter_mut().zip(&sums) {
            let spread =
                Spread { rows: *rows as f64, sums: std::array::from_fn(|at| sums[at] as f64 / divisors[at]) };
            leaf.spread = self.settings.learning_rate * spread.of_step(self.settings.penalty) / g;
        }
        let [weight, squares] = [1, 4].map(|at| sums.iter().map(|sums| sums[at]).sum::<i128>() as f64);
        (squares / weight.max(1.0)).sqrt() * w / g
    }
}
