//! The log loss of more than two classes, whose probabilities are the softmax of a sum for each.

use muster_collective::Collective;

use super::{Derivatives, LossOnRows};
use crate::model::softmax;
use crate::{Error, Link, Rows, exact};

/// What each class gets beside its rows, so that one which a fold lacks is not impossible there.
const PRIOR_ROWS: f64 = 0.5;

/// The rows' targets are the numbers of their classes.
pub struct Softmax<'a> {
    pub rows: &'a Rows,
}

impl LossOnRows for Softmax<'_> {
    fn rows(&self) -> &Rows {
        self.rows
    }

    fn start(&self, _: &dyn Collective) -> Result<f64, Error> {
        Ok(0.0)
    }

    fn class_starts(&self, collective: &dyn Collective) -> Vec<f64> {
        let least = PRIOR_ROWS / self.rows.total(collective) as f64;
        let share =
            |class| exact::weighted_mean(&self.rows.indicator(class), self.rows.weights(), collective);
        (0..self.rows.classes).map(|class| libm::log(share(class) + least)).collect()
    }

    fn differentiate(&self, chances: &[f64], _: &dyn Collective, out: Derivatives) -> Result<(), Error> {
        for (row, (&chance, &target)) in chances.iter().zip(&self.rows.targets).enumerate() {
            let weight = self.rows.weight(row);
            out.gradients[row] = weight * (chance - f64::from(target == out.class as f64));
            out.hessians[row] = weight * chance * (1.0 - chance);
        }
        Ok(())
    }

    fn link(&self) -> Link {
        Link::Logit
    }

    fn measure(&self, sums: &[f64], collective: &dyn Collective) -> Result<Option<f64>, Error> {
        let (mut chances, targets) = (sums.to_vec(), &self.rows.targets);
        softmax(&mut chances, self.rows.classes);
        let surprise =
            |(row, &class): (usize, &f64)| -libm::log(chances[class as usize * targets.len() + row]);
        let surprises = Vec::from_iter(targets.iter().enumerate().map(surprise));
        Ok(Some(exact::weighted_mean(&surprises, self.rows.weights(), collective)))
    }
}
