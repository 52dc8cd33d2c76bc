//! Whether any of many results beats a given one, without comparing it with each.

use crate::ranking::Score;

/// A group this small is not divided further.
const LEAF: usize = 16;

/// A k-d tree: results, halved along one objective after another.
pub(crate) struct Tree<'a> {
    /// The least cost on each objective. Nothing in the tree beats a result that this corner does not.
    corner: Score,
    members: Vec<&'a Score>,
    halves: Vec<Self>,
}

impl<'a> Tree<'a> {
    /// `scores` must not be empty.
    pub(crate) fn new(scores: &mut [&'a Score]) -> Self {
        Self::divided(scores, 0)
    }

    fn divided(scores: &mut [&'a Score], depth: usize) -> Self {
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
            halves: vec![Self::divided(low, depth + 1), Self::divided(high, depth + 1)],
        }
    }

    pub(crate) fn dominates(&self, score: &Score) -> bool {
        self.corner.dominates(score)
            && (self.members.iter().any(|member| member.dominates(score))
                || self.halves.iter().any(|half| half.dominates(score)))
    }
}
