//! Weighs recipes by ensemble selection (Caruana et al., 2004): each of a few equal shares in turn goes to the recipe
//! with which the average does best on the folds.

use muster_collective::Collective;

use super::race::{Fold, Outcome, pooled};
use crate::validation::measure;
use crate::{Error, Objective};

const SHARES: usize = 8;
/// What a model's forecast may cost, in symmetric trees, if its recipes are to have more than a member each.
const FORECAST_BUDGET: f64 = 4500.0;

/// How many members each recipe gets, from 1 to `most`, given its weight and the cost of one. The next goes where it
/// averages out the most chance for its cost.
pub fn count_members(recipes: &[(f64, f64)], most: usize) -> Vec<usize> {
    let mut counts = vec![1; recipes.len()];
    let mut left = FORECAST_BUDGET - recipes.iter().map(|(_, cost)| cost).sum::<f64>();
    loop {
        let worth = |at: usize| {
            recipes[at].0 * recipes[at].0 / (counts[at] * (counts[at] + 1)) as f64 / recipes[at].1
        };
        let affordable = (0..recipes.len()).filter(|&at| counts[at] < most && recipes[at].1 <= left);
        let Some(best) = affordable.max_by(|&one, &other| worth(one).total_cmp(&worth(other))) else {
            return counts;
        };
        counts[best] += 1;
        left -= recipes[best].1;
    }
}

/// The `outcomes` that get any weight, each with that and the heaviest first; and each fold's loss under their average.
/// If the model `is_single`, one gets all.
#[allow(clippy::type_complexity)]
pub fn weigh(
    outcomes: Vec<Outcome>,
    folds: &[Fold],
    objective: &Objective,
    is_single: bool,
    collective: &dyn Collective,
) -> Result<(Vec<(Outcome, f64)>, Vec<f64>), Error> {
    let losses =
        folds.iter().map(|fold| objective.over(&fold.unseen, outcomes[0].settings.learning_rate, collective));
    let losses: Vec<_> = losses.collect::<Result<_, _>>()?;
    let losses_under = |shares: &[usize]| -> Result<Vec<f64>, Error> {
        let total = shares.iter().sum::<usize>() as f64;
        let of_fold = |fold: usize| {
            let mut sums = vec![0.0; outcomes[0].sums[fold].len()];
            for (outcome, &share) in outcomes.iter().zip(shares) {
                sums.iter_mut()
                    .zip(&outcome.sums[fold])
                    .for_each(|(sum, own)| *sum += own * (share as f64 / total));
            }
            measure(&*losses[fold], &outcomes[0].models[fold], sums, collective)
        };
        (0..folds.len()).map(of_fold).collect()
    };
    let turns = if is_single || outcomes.len() == 1 { 1 } else { SHARES };
    let (mut shares, mut fold_losses) = (vec![0; outcomes.len()], Vec::new());
    for _ in 0..turns {
        let mut best = None::<(Vec<usize>, Vec<f64>)>;
        for recipe in 0..outcomes.len() {
            let mut tried = shares.clone();
            tried[recipe] += 1;
            let own = losses_under(&tried)?;
            if best.as_ref().is_none_or(|(_, least)| pooled(folds, &own) < pooled(folds, least)) {
                best = Some((tried, own));
            }
        }
        (shares, fold_losses) = best.expect("some recipe was tried");
    }
    let weighted = outcomes.into_iter().zip(shares).filter(|(_, share)| *share > 0);
    let mut chosen = Vec::from_iter(weighted.map(|(outcome, share)| (outcome, share as f64 / turns as f64)));
    chosen.sort_by(|one, other| other.1.total_cmp(&one.1));
    Ok((chosen, fold_losses))
}
