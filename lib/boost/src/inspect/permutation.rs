//! The importance of features by what shuffling each does to the means.
//!
//! A shuffled feature can move a row only from the first split on its path that tests that feature. So each
//! row is walked again just from those splits, and the time hardly grows with the number of features.

use rayon::prelude::*;
use serde::Serialize;

use super::nodes::{Node, Nodes};
use crate::model::softmax;
use crate::random::{Purpose, Stream};
use crate::{Model, Rows, exact};

/// The rows of a task. It is fixed, so that the threads change no sum.
const TASK_ROWS: usize = 256;

/// How features are shuffled.
#[derive(Clone, Copy, Debug)]
pub struct Shuffles {
    /// How often each is, at least once.
    pub repeats: usize,
    /// Decides the orders.
    pub seed: u64,
}

/// What shuffling one feature did.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PermutationRank {
    /// Its name.
    pub feature: String,
    /// The mean over the shuffles, in per cent.
    pub importance: f64,
    /// The standard deviation over the shuffles.
    pub sd: f64,
}

/// PGBM's permutation importance.
#[derive(Clone, Debug, PartialEq)]
pub struct PermutationImportance {
    /// The most important first.
    pub ranks: Vec<PermutationRank>,
    /// Whether it is the rise in the RMSE. Otherwise it is the means' absolute change, over their size.
    pub has_target: bool,
}

/// Holds a table's rows, to shuffle them.
pub struct Permuter<'a> {
    model: &'a Model,
    trees: Vec<Nodes<'a>>,
    /// The feature behind each input.
    features: Vec<usize>,
    /// [rows, inputs]
    values: Vec<f64>,
    /// Empty if the rows have none.
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl<'a> Permuter<'a> {
    /// One without rows.
    pub fn new(model: &'a Model) -> Self {
        let trees = model.trees.iter().map(Nodes::of).collect();
        let features = (0..model.schema.inputs()).map(|input| model.schema.feature_behind(input)).collect();
        Self { model, trees, features, values: Vec::new(), targets: Vec::new(), weights: Vec::new() }
    }

    /// Adds the next rows of the table. Those of weight 0 are left out.
    pub fn add(&mut self, rows: &Rows) {
        let kept = || (0..rows.count()).filter(|&row| rows.weight(row) > 0.0);
        let handles: Vec<u32> = kept().map(|row| rows.handles[row]).collect();
        let (inputs, start, mut column) = (self.features.len(), self.values.len(), vec![0.0; handles.len()]);
        self.values.resize(start + handles.len() * inputs, 0.0);
        for input in 0..inputs {
            rows.gather_input(&self.model.schema, input, &handles, &mut column);
            let added = self.values[start..].chunks_mut(inputs);
            added.zip(&column).for_each(|(row, &value)| row[input] = value);
        }
        self.targets.extend(kept().filter_map(|row| rows.targets.get(row)));
        self.weights.extend(kept().map(|row| rows.weight(row)));
    }

    fn rows(&self) -> usize {
        self.weights.len()
    }

    pub fn importance(&self, Shuffles { repeats, seed }: Shuffles) -> PermutationImportance {
        let sums: Vec<Vec<f64>> = (0..self.rows()).into_par_iter().map(|row| self.sums(row)).collect();
        let means = Vec::from_iter(sums.iter().map(|sums| self.means(sums.clone())));
        let has_target = !self.targets.is_empty();
        // A row's cost is its squared error, or without a target how far its mean moved. Both are in a unit
        // near the largest error or mean. The target of one class among many is whether the row is of it.
        let reference = |row: usize, class: usize| match self.targets.get(row) {
            Some(&target) if means[row].len() > 1 => f64::from(target == class as f64),
            Some(&target) => target,
            None => means[row][class],
        };
        let size = |row: usize, class: usize| {
            means[row][class] - if has_target { reference(row, class) } else { 0.0 }
        };
        let cells = || (0..self.rows()).flat_map(|row| (0..means[row].len()).map(move |class| (row, class)));
        let scale = exact::scale_for(
            cells().map(|(row, class)| exact::size_key(size(row, class))).max().unwrap_or(0),
            0,
        );
        let heaviest = self.weights.iter().copied().fold(0.0, f64::max);
        let cost = |row: usize, distance: f64| {
            let distance = (distance * scale).abs();
            self.weights[row] / heaviest * if has_target { distance * distance } else { distance }
        };
        let before: f64 = cells().map(|(row, class)| cost(row, size(row, class))).sum();

        let percents = |repeat: u64| {
            let donors = shuffled(self.rows(), Stream::new(seed, Purpose::Features).fork(repeat));
            let rises = self.rises(&donors, |row, changes| {
                let moved =
                    self.means(sums[row].iter().zip(changes).map(|(sum, change)| sum + change).collect());
                let rise = |(class, mean): (usize, &f64)| {
                    cost(row, mean - reference(row, class))
                        - cost(row, means[row][class] - reference(row, class))
                };
                moved.iter().enumerate().map(rise).sum()
            });
            let percent = |rise: f64| match rise / before {
                _ if rise == 0.0 => 0.0,
                ratio if has_target => 100.0 * ((1.0 + ratio).max(0.0).sqrt() - 1.0),
                ratio => 100.0 * ratio,
            };
            rises.into_iter().map(percent).collect::<Vec<f64>>()
        };
        let shuffles: Vec<Vec<f64>> = (0..repeats.max(1) as u64).map(percents).collect();
        let mut ranks: Vec<PermutationRank> = (self.model.schema.features.iter().enumerate())
            .map(|(index, feature)| rank(&feature.name, shuffles.iter().map(|percents| percents[index])))
            .collect();
        ranks.sort_by(|one, other| other.importance.total_cmp(&one.importance));
        PermutationImportance { ranks, has_target }
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.features.len()..][..self.features.len()]
    }

    /// One, or one for each of many classes.
    fn sums(&self, row: usize) -> Vec<f64> {
        let (row, mut sums) = (self.row(row), self.model.starts().to_vec());
        for (tree, class) in self.trees.iter().zip((0..sums.len()).cycle()) {
            sums[class] += tree.step(tree.root(), |input| row[input]);
        }
        sums
    }

    /// The mean that a row's `sums` stand for, or the probabilities.
    fn means(&self, mut sums: Vec<f64>) -> Vec<f64> {
        match sums.len() {
            1 => sums[0] = self.model.mean(sums[0]),
            classes => softmax(&mut sums, classes),
        }
        sums
    }

    /// For each feature, the total of `rise(row, changes in its sums)` when each row takes it from its donor.
    fn rises(&self, donors: &[usize], rise: impl Fn(usize, &[f64]) -> f64 + Sync) -> Vec<f64> {
        let (features, classes) = (self.model.schema.features.len(), self.model.sums_per_row());
        let task = |(task, donors): (usize, &[usize])| {
            let (mut rises, mut changes) = (vec![0.0; features], vec![0.0; features * classes]);
            let mut forks = Vec::new();
            for (row, &donor) in (task * TASK_ROWS..).zip(donors) {
                for (tree, class) in self.trees.iter().zip((0..classes).cycle()) {
                    let change = |feature: usize, change| changes[feature * classes + class] += change;
                    self.find_changes(tree, [self.row(row), self.row(donor)], &mut forks, change);
                }
                for (total, changes) in rises.iter_mut().zip(changes.chunks_mut(classes)) {
                    if changes.iter().any(|&change| change != 0.0) {
                        *total += rise(row, changes);
                        changes.fill(0.0);
                    }
                }
            }
            rises
        };
        let tasks: Vec<Vec<f64>> = donors.par_chunks(TASK_ROWS).enumerate().map(task).collect();
        (0..features).map(|feature| tasks.iter().map(|rises| rises[feature]).sum()).collect()
    }

    /// Tells, for each feature, how a tree's step changes if `own` takes that feature from `donor`. `forks` is scratch.
    fn find_changes(
        &self,
        nodes: &Nodes,
        [own, donor]: [&[f64]; 2],
        forks: &mut Vec<(usize, Node)>,
        mut tell: impl FnMut(usize, f64),
    ) {
        let mut node = nodes.root();
        while let Node::Split(split) = node {
            let (rule, children) = (&nodes.tree.splits[split].rule, nodes.children[split]);
            let (passes, feature) = (rule.passes(own[rule.feature]), self.features[rule.feature]);
            if passes != rule.passes(donor[rule.feature]) && forks.iter().all(|(other, _)| *other != feature)
            {
                forks.push((feature, children[usize::from(passes)]));
            }
            node = children[usize::from(!passes)];
        }
        let step = nodes.step(node, |input| own[input]);
        for (shuffled, fork) in forks.drain(..) {
            tell(
                shuffled,
                nodes.step(
                    fork,
                    |input| if self.features[input] == shuffled { donor[input] } else { own[input] },
                ) - step,
            );
        }
    }
}

/// Fisher and Yates's shuffle of the numbers below `count`.
pub fn shuffled(count: usize, stream: Stream) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    for last in 1..count {
        order.swap(last, (stream.bits(last as u64) % (last as u64 + 1)) as usize);
    }
    order
}

fn rank(feature: &str, percents: impl ExactSizeIterator<Item = f64> + Clone) -> PermutationRank {
    // A model without error gets infinitely worse.
    let (count, percents) = (percents.len() as f64, percents.map(|percent| percent.min(f64::MAX)));
    let importance = percents.clone().map(|percent| percent / count).sum::<f64>().min(f64::MAX);
    let sd = percents.map(|percent| (percent - importance) / count.sqrt()).fold(0.0, libm::hypot);
    PermutationRank { feature: feature.to_owned(), importance, sd }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Link;
    use crate::inspect::samples;

    /// The definition: whole forecasts of a table with one column shuffled.
    fn by_definition(permuter: &Permuter, feature: usize, repeat: u64) -> f64 {
        let rows = || 0..permuter.rows();
        let donors = shuffled(permuter.rows(), Stream::new(5, Purpose::Features).fork(repeat));
        let mut mixed = Permuter { values: permuter.values.clone(), ..Permuter::new(permuter.model) };
        rows().for_each(|row| {
            mixed.values[row * permuter.features.len() + feature] = permuter.row(donors[row])[feature]
        });
        let mean = |permuter: &Permuter, row| permuter.model.mean(permuter.sums(row)[0]);
        let total =
            |term: &dyn Fn(usize) -> f64| rows().map(|row| permuter.weights[row] * term(row)).sum::<f64>();
        if permuter.targets.is_empty() {
            return 100.0 * total(&|row| (mean(&mixed, row) - mean(permuter, row)).abs())
                / total(&|row| mean(permuter, row));
        }
        let error = |of: &Permuter| total(&|row| (mean(of, row) - permuter.targets[row]).powi(2)).sqrt();
        100.0 * (error(&mixed) / error(permuter) - 1.0)
    }

    #[test]
    fn is_the_definition_with_a_target_and_without() {
        let model = Model { link: Link::Log, ..samples::awkward() };
        let mut permuter = Permuter::new(&model);
        let mut rows = samples::awkward_rows(&model);
        rows.weights = Some((0..rows.count()).map(|row| (row % 4) as f64).collect());
        (0..3).for_each(|_| permuter.add(&rows));
        for targets in [Vec::new(), (0..permuter.rows()).map(|row| (row % 7) as f64).collect()] {
            permuter.targets = targets;
            let ranks = permuter.importance(Shuffles { repeats: 2, seed: 5 }).ranks;
            for (index, feature) in model.schema.features.iter().enumerate() {
                let [one, other] = [0, 1].map(|repeat| by_definition(&permuter, index, repeat));
                let rank = ranks.iter().find(|rank| rank.feature == feature.name).unwrap();
                assert!((rank.importance - (one + other) / 2.0).abs() < 1e-9, "{rank:?}");
                assert!((rank.sd - (one - other).abs() / 2.0).abs() < 1e-9, "{rank:?}");
            }
        }
    }
}
