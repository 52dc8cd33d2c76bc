//! Trees in the form in which they are applied to many rows at once.
//!
//! Walking each row down a tree would mispredict a branch at every level. Here a row's values become bytes that count
//! the thresholds below them, and one vector comparison asks a question of 32 or 64 rows. In a tree with few different
//! questions, as a symmetric one has, the answers are the bits of an index into its steps. In any other, each row has
//! a lane with its leaf, and the splits move those in turn.

use std::collections::HashMap;

use muster_cpu::{Simd, dispatch};

use super::{Rule, Test, Tree};
use crate::bins::{Code, Edges, MISSING_BIN};
use crate::simd::WORD;

/// The thresholds that one byte tells apart. Its last value is for missing ones that pass none.
const PLANE_THRESHOLDS: usize = 254;
/// The most questions whose answers make an index.
const INDEX_BITS: usize = 8;
/// The rows that are asked a question together, and the trees whose steps are added together.
const TILE_ROWS: usize = 4 * WORD;
const GROUP_TREES: usize = 4;
/// Values are coded side by side, so even a single row is coded with this many.
const FEWEST_CODED: usize = 8;

/// PGBM's rule for a standard deviation after one more tree.
#[derive(Clone, Copy)]
pub struct Recursion {
    /// What brings a spread into the unit of the deviations.
    pub per_unit: f64,
    pub correlation: f64,
}

impl Recursion {
    #[inline(always)]
    pub fn after(self, sd: f64, spread: f64) -> f64 {
        let spread = spread * self.per_unit;
        (sd * sd + spread * spread - 2.0 * self.correlation * sd * spread).max(0.0).sqrt()
    }
}

/// How a feature becomes a byte for each row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Plane<'a> {
    /// How many of its thresholds from the `first` on lie at or below the value.
    Count { first: usize, missing_passes: bool },
    /// Whether its category is outside a set.
    Outside { set: &'a [u64], missing_passes: bool },
}

/// A feature that some tree tests, and the position of each of its planes.
struct Input<'a> {
    edges: Edges,
    planes: HashMap<Plane<'a>, u32>,
}

/// A row fails it if its byte in the plane is above the limit.
#[derive(Clone, Copy, PartialEq)]
struct Question {
    plane: u32,
    limit: i8,
    /// The leaf that it is asked in, unless its answer is a bit.
    leaf: u16,
}

struct Route {
    questions: std::ops::Range<usize>,
    is_indexed: bool,
    /// Where its steps and spreads start.
    first: usize,
}

/// The bytes of a tile's rows. Unaligned, every vector load would touch two cache lines.
#[derive(Clone)]
#[repr(align(64))]
struct Bytes<const TILE: usize>([i8; TILE]);

#[derive(Default)]
pub struct Forest<'a> {
    inputs: Vec<Input<'a>>,
    planes: usize,
    routes: Vec<Route>,
    questions: Vec<Question>,
    /// With room after the last for any byte as an index.
    steps: Vec<f64>,
    /// Empty without a recursion.
    spreads: Vec<f64>,
    recursion: Option<Recursion>,
}

/// What trees add up to on some words of rows.
pub struct Totals {
    /// [classes, words], where the trees take the classes in turn.
    pub sums: Vec<[f64; WORD]>,
    pub sds: Vec<[f64; WORD]>,
}

impl<'a> Forest<'a> {
    /// With a `recursion`, it also adds up the leaves' spreads.
    pub fn new(trees: &'a [Tree], features: usize, recursion: Option<Recursion>) -> Self {
        let mut thresholds = vec![Vec::new(); features];
        for Rule { feature, test, .. } in trees.iter().flat_map(|tree| &tree.splits).map(|split| &split.rule)
        {
            let own = &mut thresholds[*feature];
            if let Test::Below(threshold) = *test
                && own.last() != Some(&threshold)
            {
                own.push(threshold);
            }
        }
        let input = |mut thresholds: Vec<f64>| {
            thresholds.sort_unstable_by(f64::total_cmp);
            thresholds.dedup();
            Input { edges: Edges { thresholds, is_categorical: false }, planes: HashMap::new() }
        };
        let mut forest =
            Self { inputs: thresholds.into_iter().map(input).collect(), recursion, ..Self::default() };
        trees.iter().for_each(|tree| forest.add(tree));
        forest.steps.extend([0.0; u8::BINS]);
        forest
    }

    pub fn uses(&self, feature: usize) -> bool {
        !self.inputs[feature].planes.is_empty()
    }

    fn question(&mut self, &Rule { feature, missing_passes, ref test }: &'a Rule) -> Question {
        let input = &mut self.inputs[feature];
        let (plane, limit) = match test {
            Test::Below(threshold) => {
                let place = input.edges.thresholds.partition_point(|other| other < threshold);
                let limit = place % PLANE_THRESHOLDS;
                (Plane::Count { first: place - limit, missing_passes }, limit)
            }
            Test::Among(set) => (Plane::Outside { set, missing_passes }, 0),
        };
        let plane = *input.planes.entry(plane).or_insert_with(|| {
            self.planes += 1;
            self.planes as u32 - 1
        });
        Question { plane, limit: signed(limit as u8), leaf: 0 }
    }

    fn add(&mut self, tree: &'a Tree) {
        // A level of a symmetric tree asks one question many times in a row.
        let runs = tree.splits.chunk_by(|one, other| one.rule == other.rule);
        let runs = Vec::from_iter(runs.map(|run| (self.question(&run[0].rule), run)));
        let is_indexed = runs.len() <= INDEX_BITS && 1 << runs.len() <= 8 * tree.leaves.len();
        let (first, first_question) = (self.steps.len(), self.questions.len());
        let mut leaves = Vec::from_iter(0..tree.leaves.len());
        if is_indexed {
            // Each run doubles the indices, whose last bit is its answer.
            let (mut after_failing, mut new_leaf) = (leaves, 0);
            leaves = vec![0];
            for &(question, run) in &runs {
                self.questions.push(question);
                for (offset, split) in run.iter().enumerate().rev() {
                    after_failing[split.leaf] = after_failing[new_leaf + offset + 1];
                }
                leaves = leaves.iter().flat_map(|&leaf| [leaf, after_failing[leaf]]).collect();
                run.iter().for_each(|split| after_failing[split.leaf] = split.leaf);
                new_leaf += run.len();
            }
        } else {
            for &(question, run) in &runs {
                self.questions
                    .extend(run.iter().map(|split| Question { leaf: split.leaf as u16, ..question }));
            }
        }
        self.steps.extend(leaves.iter().map(|&leaf| tree.leaves[leaf].step));
        if self.recursion.is_some() {
            self.spreads.extend(leaves.iter().map(|&leaf| tree.leaves[leaf].spread));
        }
        self.routes.push(Route { questions: first_question..self.questions.len(), is_indexed, first });
    }

    /// Adds the trees to the `totals` of so many `rows`. `gather` gives the values of a feature in a word.
    pub fn apply(
        &self,
        totals: &mut Totals,
        rows: usize,
        simd: Simd,
        gather: impl Fn(usize, usize, &mut [f64; WORD]),
    ) {
        match rows {
            // A request that is served comes alone. Tiles between one row and a word are slower than a word.
            ..=1 => self.apply_in_tiles::<1, FEWEST_CODED>(totals, simd, &gather),
            _ if rows <= WORD => self.apply_in_tiles::<WORD, WORD>(totals, simd, &gather),
            _ => self.apply_in_tiles::<TILE_ROWS, WORD>(totals, simd, &gather),
        }
    }

    /// Only the first `USED` rows of each word are coded.
    fn apply_in_tiles<const TILE: usize, const USED: usize>(
        &self,
        totals: &mut Totals,
        simd: Simd,
        gather: &dyn Fn(usize, usize, &mut [f64; WORD]),
    ) {
        let (words, tile_words) = (totals.sds.len(), TILE.div_ceil(WORD));
        let mut tiles = vec![vec![Bytes([0; TILE]); self.planes]; words.div_ceil(tile_words)];
        let mut values = [0.0; WORD];
        for (feature, input) in self.inputs.iter().enumerate().filter(|(_, input)| !input.planes.is_empty()) {
            for word in 0..words {
                gather(feature, word, &mut values);
                dispatch!(simd, |_| input.encode::<TILE, USED>(
                    &values,
                    &mut tiles[word / tile_words],
                    word % tile_words
                ));
            }
        }
        let classes = totals.sums.len() / words;
        for (class, sums) in totals.sums.chunks_mut(words).enumerate() {
            let routes = Vec::from_iter(self.routes.iter().skip(class).step_by(classes));
            for group in routes.chunks(GROUP_TREES) {
                let rows = sums
                    .as_flattened_mut()
                    .chunks_mut(TILE)
                    .zip(totals.sds.as_flattened_mut().chunks_mut(TILE));
                dispatch!(simd, |_| for (planes, (sums, sds)) in tiles.iter().zip(rows) {
                    match <[&Route; GROUP_TREES]>::try_from(group) {
                        Ok(group)
                            if self.recursion.is_none() && group.iter().all(|route| route.is_small()) =>
                        {
                            self.add_group(group, planes, sums);
                        }
                        _ => self.add_singly(group, planes, sums, sds),
                    }
                });
            }
        }
    }

    /// The leaf that each row reaches in a small tree, or its index.
    #[inline(always)]
    fn reach<const TILE: usize>(&self, route: &Route, planes: &[Bytes<TILE>], reached: &mut [u8; TILE]) {
        let questions = &self.questions[route.questions.clone()];
        if route.is_indexed { index(questions, planes, reached) } else { follow(questions, planes, reached) }
    }

    /// Several trees share the load and the store of each sum.
    #[inline(always)]
    fn add_group<const TILE: usize>(
        &self,
        routes: [&Route; GROUP_TREES],
        planes: &[Bytes<TILE>],
        sums: &mut [f64],
    ) {
        let mut reached = [[0; TILE]; GROUP_TREES];
        for (route, reached) in routes.iter().zip(&mut reached) {
            self.reach(route, planes, reached);
        }
        let steps: [&[f64; u8::BINS]; GROUP_TREES] =
            routes.map(|route| self.steps[route.first..].first_chunk().expect("there is room for any byte"));
        for (row, sum) in (0..TILE).zip(sums) {
            *sum = steps
                .iter()
                .zip(&reached)
                .fold(*sum, |sum, (steps, reached)| sum + steps[usize::from(reached[row])]);
        }
    }

    #[inline(always)]
    fn add_singly<const TILE: usize>(
        &self,
        routes: &[&Route],
        planes: &[Bytes<TILE>],
        sums: &mut [f64],
        sds: &mut [f64],
    ) {
        for route in routes {
            let mut reached = [0u16; TILE];
            if route.is_small() {
                let mut bytes = [0; TILE];
                self.reach(route, planes, &mut bytes);
                reached.iter_mut().zip(bytes).for_each(|(leaf, byte)| *leaf = byte.into());
            } else {
                follow(&self.questions[route.questions.clone()], planes, &mut reached);
            }
            let steps = &self.steps[route.first..];
            sums.iter_mut().zip(&reached).for_each(|(sum, &leaf)| *sum += steps[usize::from(leaf)]);
            if let Some(recursion) = self.recursion {
                let (own, mut spreads) = (&self.spreads[route.first..], [0.0; TILE]);
                spreads.iter_mut().zip(&reached).for_each(|(spread, &leaf)| *spread = own[usize::from(leaf)]);
                sds.iter_mut().zip(&spreads).for_each(|(sd, &spread)| *sd = recursion.after(*sd, spread));
            }
        }
    }
}

impl Route {
    /// Whether a byte holds any of its leaves.
    fn is_small(&self) -> bool {
        self.questions.len() < u8::BINS
    }
}

/// Keeps the order of bytes for AVX2, which compares only signed ones.
#[inline(always)]
fn signed(byte: u8) -> i8 {
    (byte ^ 0x80) as i8
}

impl Input<'_> {
    #[inline(always)]
    fn encode<const TILE: usize, const USED: usize>(
        &self,
        values: &[f64; WORD],
        planes: &mut [Bytes<TILE>],
        word: usize,
    ) {
        let (values, mut bins) = (values.first_chunk::<USED>().expect("it is part of a word"), [0u32; USED]);
        self.edges.encode(values, &mut bins);
        for (&plane, &position) in &self.planes {
            let bytes = &mut planes[position as usize].0[word * WORD..][..USED.min(TILE)];
            match plane {
                Plane::Count { first, missing_passes } => {
                    let missing = if missing_passes { 0 } else { u8::MAX };
                    for (byte, bin) in bytes.iter_mut().zip(bins) {
                        let count = bin.saturating_sub(1 + first as u32).min(PLANE_THRESHOLDS as u32) as u8;
                        *byte = signed(if bin == MISSING_BIN as u32 { missing } else { count });
                    }
                }
                Plane::Outside { set, missing_passes } => {
                    for (byte, &value) in bytes.iter_mut().zip(values) {
                        let passes = if value.is_nan() { missing_passes } else { Test::holds(set, value) };
                        *byte = signed(u8::from(!passes));
                    }
                }
            }
        }
    }
}

/// Shifts each row's answers into its index, which starts at 0.
#[inline(always)]
fn index<const TILE: usize>(questions: &[Question], planes: &[Bytes<TILE>], indices: &mut [u8; TILE]) {
    for question in questions {
        for (index, &byte) in indices.iter_mut().zip(&planes[question.plane as usize].0) {
            *index = index.wrapping_add(*index).wrapping_add(u8::from(byte > question.limit));
        }
    }
}

/// Moves each row from leaf 0 to the one that it reaches.
#[inline(always)]
fn follow<L: Code, const TILE: usize>(
    questions: &[Question],
    planes: &[Bytes<TILE>],
    reached: &mut [L; TILE],
) {
    for (new_leaf, question) in (1..).map(L::of).zip(questions) {
        let leaf = L::of(question.leaf.into());
        for (own, &byte) in reached.iter_mut().zip(&planes[question.plane as usize].0) {
            *own = if (*own == leaf) & (byte > question.limit) { new_leaf } else { *own };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Leaf, Split};
    use crate::random::{Purpose, Stream};

    /// Feature 0 is categories. A rule is often that of the split before it.
    fn random_tree(stream: Stream, splits: usize) -> Tree {
        let mut tree = Tree { splits: Vec::new(), leaves: Vec::new(), growth: None };
        for at in 0..splits {
            let draw = |purpose, count: usize| (stream.fork(at as u64).bits(purpose) % count as u64) as usize;
            let feature = draw(0, 3);
            let test = match feature {
                0 => Test::among([draw(1, 70), draw(2, 70)].into_iter()),
                _ => Test::Below(draw(1, 1000) as f64),
            };
            let repeated = tree.splits.last().filter(|_| draw(3, 4) > 0).map(|split| split.rule.clone());
            let rule = repeated.unwrap_or(Rule { feature, missing_passes: draw(4, 2) == 0, test });
            tree.splits.push(Split { leaf: draw(5, at + 1), rule });
        }
        tree.leaves =
            (0..=splits as u64).map(|leaf| Leaf { step: stream.uniform(leaf), spread: 0.0 }).collect();
        tree
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_form_gives_what_walking_the_splits_gives(seed: u64) {
            let stream = Stream::new(seed, Purpose::Forecast);
            let sizes = [0, 1, 5, 12, 20, 30, 40, 255, 256, 6000];
            let trees = sizes.map(|splits| random_tree(stream.fork(splits as u64), splits));
            let value = |feature: usize, row: usize| match stream.fork(feature as u64).bits(row as u64) % 1100 {
                1000.. => f64::NAN,
                draw => (if feature == 0 { draw % 80 } else { draw }) as f64,
            };
            let step = |tree: &Tree, row: usize| {
                let moves = |leaf, split: &Split| split.leaf == leaf && !split.rule.passes(value(split.rule.feature, row));
                let leaf = tree.splits.iter().zip(1..).fold(0, |leaf, (split, new)| if moves(leaf, split) { new } else { leaf });
                tree.leaves[leaf].step
            };
            let expected = Vec::from_iter((0..5 * WORD).map(|row| trees.iter().fold(0.0, |sum, tree| sum + step(tree, row))));
            for simd in Simd::available() {
                let mut totals = Totals { sums: vec![[0.0; WORD]; 5], sds: vec![[0.0; WORD]; 5] };
                Forest::new(&trees, 3, None).apply(&mut totals, 5 * WORD, simd, |feature, word, out| {
                    *out = std::array::from_fn(|row| value(feature, word * WORD + row));
                });
                prop_assert_eq!(totals.sums.as_flattened(), &expected);
                for rows in [1, 2] {
                    let mut totals = Totals { sums: vec![[0.0; WORD]], sds: vec![[0.0; WORD]] };
                    Forest::new(&trees, 3, None).apply(&mut totals, rows, simd, |feature, _, out| {
                        *out = std::array::from_fn(|row| value(feature, row));
                    });
                    prop_assert_eq!(&totals.sums[0][..rows], &expected[..rows]);
                }
            }
        }
    }
}
