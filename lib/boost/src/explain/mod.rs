//! What each feature adds to a row's forecast: its exact Shapley value in TreeSHAP's [game].

mod game;
mod quadrature;
#[cfg(test)]
mod tests;

use muster_cpu::{Simd, dispatch};
use rayon::prelude::*;

use crate::model::{Gaps, Outlook, Rule, Test, Tree};
use crate::{Error, Link, Model, Prepared, Rows};
use game::{Game, LANES, Lanes, Mask, lanes};

/// The most rows that take each tree while it is set up.
const TASK_ROWS: usize = 8192;
/// With so few different rules, a tree's values can be listed for every set of answers.
const LISTED_RULES: usize = 8;

/// Explains a model's forecasts. [`Forecasts::explain`](crate::Forecasts::explain) takes it.
pub struct Explainer<'a> {
    model: &'a Model,
    simd: Simd,
    base: Vec<f64>,
    /// The inputs that some tree tests.
    is_used: Vec<bool>,
    complete_features: Vec<usize>,
}

impl Model {
    /// An explainer of its forecasts. A model of format 1 has none, as it does not say where its training rows went.
    pub fn explainer(&self, simd: Simd) -> Result<Explainer<'_>, Error> {
        if self.trees.iter().any(|tree| tree.growth.is_none()) {
            return Err(Error::NoLeafRows);
        }
        let (mut base, mut is_used) = (self.starts().to_vec(), vec![false; self.schema.inputs()]);
        for (tree, class) in self.trees.iter().zip((0..base.len()).cycle()) {
            base[class] += game::expected_step(tree);
            tree.splits.iter().for_each(|split| is_used[split.rule.feature] = true);
        }
        let complete_features = self.complete_features(|input| is_used[input]);
        Ok(Explainer { model: self, simd, base, is_used, complete_features })
    }
}

impl Explainer<'_> {
    /// A forecast before any feature is known, and before the link. More than two classes have one each.
    pub fn base(&self) -> &[f64] {
        &self.base
    }

    /// How many contributions a row has.
    pub fn width(&self) -> usize {
        self.base.len() * self.model.schema.features.len()
    }

    /// What each column adds to the base in each row, as [rows, bases, columns].
    pub fn contributions_of(&self, inputs: &Prepared) -> Vec<f64> {
        self.of_trees(&inputs.rows)
    }

    /// [rows, sums, features], for `rows` that have this `outlook`.
    pub(crate) fn contributions(&self, rows: &Rows, outlook: &Outlook) -> Vec<f64> {
        let (mut all, width) = (self.of_trees(rows), self.width());
        if let Some(gaps) = Gaps::of(rows, &self.complete_features, &self.model.schema) {
            let mut means = vec![0.0; gaps.rows.len() * width];
            gaps.for_each_filling(rows, |filled| {
                let pairs = means.iter_mut().zip(self.of_trees(filled));
                pairs.for_each(|(mean, own)| *mean += own / gaps.turns as f64);
            });
            for (&row, own) in gaps.rows.iter().zip(means.chunks_mut(width)) {
                self.meet_mixture(own, &Vec::from_iter(gaps.features_of(row)), outlook, row);
                all[row * width..][..width].copy_from_slice(own);
            }
        }
        if self.model.link == Link::Identity {
            all.chunks_mut(width).for_each(|own| self.meet_bounds(own));
        }
        all
    }

    /// A row with gaps is forecast by a mixture, whose mean is not that of its parts' sums if a link or a bound lies
    /// between. The difference comes of not knowing the `missing` features, and goes to them.
    fn meet_mixture(&self, own: &mut [f64], missing: &[usize], outlook: &Outlook, row: usize) {
        let (classes, features) = (self.base.len(), self.model.schema.features.len());
        let wanted = |class: usize| match classes {
            1 => self.model.link.sum(outlook.forecasts[row].mean),
            _ => libm::log(outlook.probabilities[row * classes + class].max(f64::MIN_POSITIVE)),
        };
        let lack = |(class, own): (usize, &[f64])| wanted(class) - self.base[class] - own.iter().sum::<f64>();
        let lacks = Vec::from_iter(own.chunks(features).enumerate().map(lack));
        // What all classes lack alike changes no probability.
        let common = if classes > 1 { lacks.iter().sum::<f64>() / classes as f64 } else { 0.0 };
        for (own, lack) in own.chunks_mut(features).zip(lacks) {
            missing.iter().for_each(|&feature| own[feature] += (lack - common) / missing.len() as f64);
        }
    }

    /// Where a mean is held at a bound, the contributions that push it past that shrink in proportion.
    fn meet_bounds(&self, own: &mut [f64]) {
        let sum = self.base[0] + own.iter().sum::<f64>();
        let excess = sum - self.model.bounds.clamp(sum);
        if excess != 0.0 {
            let pushes = |part: &f64| part.signum() == excess.signum();
            let push: f64 = own.iter().copied().filter(pushes).sum();
            let kept = (1.0 - excess / push).max(0.0);
            own.iter_mut().filter(|part| pushes(part)).for_each(|part| *part *= kept);
        }
    }

    /// The same as the trees alone give them, with a gap going where they send it.
    fn of_trees(&self, rows: &Rows) -> Vec<f64> {
        let mut all = vec![0.0; rows.count() * self.width()];
        let step = rows
            .count()
            .div_ceil(rayon::current_num_threads())
            .next_multiple_of(LANES)
            .clamp(LANES, TASK_ROWS);
        let tasks = rows.handles.par_chunks(step).zip(all.par_chunks_mut(step * self.width()));
        tasks.for_each(|(handles, out)| {
            let sums = self.task(rows, handles);
            let blocks = handles.len().div_ceil(LANES);
            for (row, out) in out.chunks_mut(self.width()).enumerate() {
                let own = sums[row / LANES..].iter().step_by(blocks);
                out.iter_mut().zip(own).for_each(|(value, lanes)| *value = lanes[row % LANES]);
            }
        });
        all
    }

    /// [sums, features, blocks of lanes]
    fn task(&self, rows: &Rows, handles: &[u32]) -> Vec<Lanes> {
        let (schema, blocks) = (&self.model.schema, handles.len().div_ceil(LANES));
        let column = |(input, &is_used): (usize, &bool)| {
            let mut values = vec![[0.0; LANES]; if is_used { blocks } else { 0 }];
            if is_used {
                rows.gather_input(schema, input, handles, values.as_flattened_mut());
            }
            values
        };
        let inputs = Vec::from_iter(self.is_used.iter().enumerate().map(column));
        let (mut sums, mut game) = (vec![[0.0; LANES]; self.width() * blocks], Game::default());
        let of_class = schema.features.len() * blocks;
        for (tree, class) in self.model.trees.iter().zip((0..self.base.len()).cycle()) {
            game.set_up(tree, schema);
            let sums = &mut sums[class * of_class..][..of_class];
            dispatch!(self.simd, |_| add_tree(tree, &mut game, &inputs, blocks, sums));
        }
        sums
    }
}

/// Adds a tree's values to the `sums` of each feature and block. Both ways give the same bits.
#[inline(always)]
fn add_tree(tree: &Tree, game: &mut Game, inputs: &[Vec<Lanes>], blocks: usize, sums: &mut [Lanes]) {
    // A level of a symmetric tree has one rule many times in a row.
    let runs = || tree.splits.chunk_by(|one, other| one.rule == other.rule);
    let rules = Vec::from_iter(runs().map(|run| &run[0].rule));
    let rule_of =
        Vec::from_iter(runs().enumerate().flat_map(|(rule, run)| std::iter::repeat_n(rule, run.len())));
    let mut masks = vec![[0; LANES]; rules.len()];
    if rules.len() > LISTED_RULES || 2 << rules.len() > blocks * LANES {
        for block in 0..blocks {
            for (mask, rule) in masks.iter_mut().zip(&rules) {
                *mask = passes(rule, &inputs[rule.feature][block]);
            }
            game.play(tree, |split| masks[rule_of[split]]);
            for (&feature, values) in game.players.iter().zip(&game.values) {
                let sum = &mut sums[feature * blocks + block];
                *sum = lanes(|at| sum[at] + values[at]);
            }
        }
        return;
    }
    let mut lists = vec![[0.0; 1 << LISTED_RULES]; game.players.len()];
    for first in (0..1 << rules.len()).step_by(LANES) {
        for (bit, mask) in masks.iter_mut().enumerate() {
            *mask = lanes(|at| -((first + at) as i64 >> bit & 1));
        }
        game.play(tree, |split| masks[rule_of[split]]);
        lists
            .iter_mut()
            .zip(&game.values)
            .for_each(|(list, values)| list[first..][..LANES].copy_from_slice(values));
    }
    for block in 0..blocks {
        let mut answers = [0; LANES];
        for (bit, rule) in rules.iter().enumerate() {
            let mask = passes(rule, &inputs[rule.feature][block]);
            answers = lanes(|at| answers[at] | mask[at] & 1 << bit);
        }
        for (&feature, list) in game.players.iter().zip(&lists) {
            let sum = &mut sums[feature * blocks + block];
            *sum = lanes(|at| sum[at] + list[usize::from(answers[at] as u8)]);
        }
    }
}

#[inline(always)]
fn passes(rule: &Rule, values: &Lanes) -> Mask {
    match rule.test {
        Test::Below(threshold) => {
            lanes(|at| -i64::from((values[at] < threshold) | (values[at].is_nan() & rule.missing_passes)))
        }
        Test::Among(_) => lanes(|at| -i64::from(rule.passes(values[at]))),
    }
}
