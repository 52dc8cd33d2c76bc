//! Orders results under constraints, for one objective or several.

use std::cmp::Ordering;

/// Fronts are peeled until this many results are ranked; the rest follow by their first cost.
const RANKED_BY_FRONT: usize = 1_000;
/// A front that grows past this is found with a tree, and not by comparing each result with its members.
const SCANNED: usize = 64;
/// A tree's group of this size is not divided further.
const LEAF: usize = 16;

/// A result, on scales where lower is better.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// One per objective.
    pub costs: Vec<f64>,
    /// One per bound of a constraint: positive when it is broken.
    pub excesses: Vec<f64>,
}

impl Score {
    /// Whether every constraint is kept.
    pub fn is_feasible(&self) -> bool {
        self.violation() == 0.0
    }

    fn violation(&self) -> f64 {
        self.excesses.iter().filter(|&&excess| excess > 0.0).sum()
    }

    fn dominates(&self, other: &Self) -> bool {
        self.costs != other.costs && self.costs.iter().zip(&other.costs).all(|(mine, theirs)| mine <= theirs)
    }
}

/// A k-d tree: results, halved along one objective after another. It tells whether any of them beats a result.
struct Tree<'a> {
    /// The least cost on each objective. Nothing in the tree beats a result that this corner does not.
    corner: Score,
    members: Vec<&'a Score>,
    halves: Vec<Self>,
}

impl<'a> Tree<'a> {
    /// `scores` must not be empty.
    fn new(scores: &mut [&'a Score], depth: usize) -> Self {
        let objectives = scores[0].costs.len();
        let least = |objective: usize| {
            scores.iter().map(|score| score.costs[objective]).fold(f64::INFINITY, f64::min)
        };
        let corner = Score { costs: (0..objectives).map(least).collect(), excesses: Vec::new() };
        if scores.len() <= LEAF {
            return Self { corner, members: scores.to_vec(), halves: Vec::new() };
        }
        let (objective, middle) = (depth % objectives, scores.len() / 2);
        scores.select_nth_unstable_by(middle, |one, other| {
            one.costs[objective].total_cmp(&other.costs[objective])
        });
        let (low, high) = scores.split_at_mut(middle);
        Self {
            corner,
            members: Vec::new(),
            halves: vec![Self::new(low, depth + 1), Self::new(high, depth + 1)],
        }
    }

    fn dominates(&self, score: &Score) -> bool {
        self.corner.dominates(score)
            && (self.members.iter().any(|member| member.dominates(score))
                || self.halves.iter().any(|half| half.dominates(score)))
    }
}

/// The feasible and the other indices, each sorted by violation and then by costs.
fn sorted(scores: &[&Score]) -> (Vec<usize>, Vec<usize>) {
    let key = |index: usize| (scores[index].violation(), &scores[index].costs);
    let mut indices: Vec<usize> = (0..scores.len()).collect();
    indices.sort_by(|&one, &other| key(one).partial_cmp(&key(other)).unwrap_or(Ordering::Equal));
    indices.into_iter().partition(|&index| scores[index].is_feasible())
}

/// Splits sorted indices into the undominated and the rest. Only an earlier one can dominate a later one.
fn peel(scores: &[&Score], sorted: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let (mut front, mut rest) = (Vec::<usize>::new(), Vec::new());
    for &index in sorted {
        if front.len() > SCANNED {
            let tree = Tree::new(&mut sorted.iter().map(|&index| scores[index]).collect::<Vec<_>>(), 0);
            return sorted.iter().partition(|&&index| !tree.dominates(scores[index]));
        }
        let is_dominated = front.iter().rev().any(|&leader| scores[leader].dominates(scores[index]));
        if is_dominated { &mut rest } else { &mut front }.push(index);
    }
    (front, rest)
}

/// Puts the ends of a front first, then the points with the most room around them (Deb's crowding distance).
pub(crate) fn spread_out(scores: &[&Score], front: &[usize]) -> Vec<usize> {
    let mut members: Vec<(usize, f64)> = front.iter().map(|&index| (index, 0.0)).collect();
    for objective in 0..scores[front[0]].costs.len() {
        let cost = |member: &(usize, f64)| scores[member.0].costs[objective];
        members.sort_by(|one, other| cost(one).total_cmp(&cost(other)));
        let last = members.len() - 1;
        let width = (cost(&members[last]) - cost(&members[0])).max(f64::MIN_POSITIVE);
        for place in 0..=last {
            let is_end = place == 0 || place == last;
            members[place].1 += if is_end {
                f64::INFINITY
            } else {
                (cost(&members[place + 1]) - cost(&members[place - 1])) / width
            };
        }
    }
    members.sort_by(|one, other| other.1.total_cmp(&one.1));
    members.into_iter().map(|(index, _)| index).collect()
}

/// The feasible results that no other beats on every objective, by their first cost.
pub fn front(scores: &[&Score]) -> Vec<usize> {
    peel(scores, &sorted(scores).0).0
}

/// All indices from the best down: feasible ones by cost or front, then the others by how far they miss.
pub fn order(scores: &[&Score]) -> Vec<usize> {
    let (mut feasible, infeasible) = sorted(scores);
    let mut ranked = Vec::with_capacity(scores.len());
    while feasible.first().is_some_and(|&first| scores[first].costs.len() > 1)
        && ranked.len() < RANKED_BY_FRONT
    {
        let (front, rest) = peel(scores, &feasible);
        ranked.extend(spread_out(scores, &front));
        feasible = rest;
    }
    ranked.into_iter().chain(feasible).chain(infeasible).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_large_front_agrees_with_comparing_all_pairs() {
        use rand::{RngExt, SeedableRng};
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(4);
        for (objectives, levels) in [(2, 200), (3, 20), (5, 6)] {
            // Near a plane on which all results tie, with many equal ones.
            let mut score = |_| {
                let mut costs: Vec<f64> =
                    (1..objectives).map(|_| f64::from(random.random_range(0..levels))).collect();
                costs.push(f64::from(random.random_range(0..3)) - costs.iter().sum::<f64>());
                Score { costs, excesses: Vec::new() }
            };
            let scores: Vec<Score> = (0..900).map(&mut score).collect();
            let mut found = front(&scores.iter().collect::<Vec<_>>());
            found.sort_unstable();
            let unbeaten =
                (0..900).filter(|&index| !scores.iter().any(|other| other.dominates(&scores[index])));
            assert!(found.len() > 2 * SCANNED && found.into_iter().eq(unbeaten), "{objectives} objectives");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_comparing_all_pairs(rows in prop::collection::vec([0..5_i8, 0..5, 0..5, -5..2], 0..40)) {
            let scores: Vec<Score> = (rows.iter().map(|row| row.map(f64::from)))
                .map(|row| Score { costs: row[..3].to_vec(), excesses: vec![row[3]] })
                .collect();
            let beats = |one: &Score, other: &Score| one.is_feasible() && (!other.is_feasible() || one.dominates(other));
            let borrowed: Vec<&Score> = scores.iter().collect();

            let mut found = front(&borrowed);
            found.sort_unstable();
            let unbeaten = |&index: &usize| scores[index].is_feasible() && !scores.iter().any(|s| beats(s, &scores[index]));
            prop_assert_eq!(found, (0..scores.len()).filter(unbeaten).collect::<Vec<_>>());

            let order = order(&borrowed);
            prop_assert_eq!(order.len(), scores.len());
            for (place, &index) in order.iter().enumerate() {
                prop_assert!(!order[place..].iter().any(|&later| beats(&scores[later], &scores[index])));
            }
        }
    }
}
