use muster_table::{Source, Values};
use proptest::prelude::*;

use super::*;
use crate::derived::{DatePart, Derivation, Derived};
use crate::inspect::{Node, Nodes, samples};
use crate::model::{Growth, Leaf, Split};
use crate::random::{Purpose, Stream};
use crate::{Feature, Schema};

const FEATURES: usize = 5;
const HOUR: f64 = 3600.0;

/// Numbers from 0 to 9, of which the first is in hours and has its hour of the day as a sixth input.
fn schema() -> Schema {
    let feature = |at: usize| Feature { name: format!("f{at}"), ..Feature::default() };
    let derived = vec![Derived { feature: 0, class: None, rule: Derivation::Date(DatePart::Hour) }];
    Schema { features: (0..FEATURES).map(feature).collect(), derived, ..Schema::default() }
}

/// A rule is often that of the split before it, and some leaves have no rows.
fn random_tree(stream: Stream, splits: usize) -> Tree {
    let draw =
        |at: usize, purpose, count: usize| (stream.fork(at as u64).bits(purpose) % count as u64) as usize;
    let mut own = Vec::<Split>::new();
    for at in 0..splits {
        let feature = draw(at, 0, FEATURES + 1);
        let test = Test::Below(draw(at, 1, 10) as f64 * if feature == 0 { HOUR } else { 1.0 });
        let repeated = own.last().filter(|_| draw(at, 2, 2) == 0).map(|split| split.rule.clone());
        let rule = repeated.unwrap_or(Rule { feature, missing_passes: draw(at, 3, 2) == 0, test });
        own.push(Split { leaf: draw(at, 4, at + 1), rule });
    }
    let rows =
        (0..=splits).map(|leaf| (draw(leaf, 5, 5) * draw(leaf, 6, 100) + usize::from(leaf == 0)) as u64);
    Tree {
        splits: own,
        leaves: (0..=splits as u64).map(|leaf| Leaf { step: stream.uniform(leaf), spread: 0.0 }).collect(),
        growth: Some(Growth { gradient: 1.0, gains: vec![0.0; splits], rows: rows.collect() }),
    }
}

/// The game by its definition: the step below `node` if the features in the bits of `known` are known.
fn worth(nodes: &Nodes, node: Node, schema: &Schema, inputs: &[f64], known: usize) -> f64 {
    let Node::Split(split) = node else { return nodes.step(node, |_| 0.0) };
    let (rule, children) = (&nodes.tree.splits[split].rule, nodes.children[split]);
    let [passing, failing] = children.map(|child| worth(nodes, child, schema, inputs, known));
    match children.map(|child| nodes.rows(child).unwrap() as f64) {
        _ if known >> schema.feature_behind(rule.feature) & 1 == 1 => {
            if rule.passes(inputs[rule.feature]) {
                passing
            } else {
                failing
            }
        }
        [0.0, 0.0] => passing.midpoint(failing),
        [left, right] => (left * passing + right * failing) / (left + right),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn values_are_shapleys_over_all_sets_of_features(seed: u64) {
        let stream = Stream::new(seed, Purpose::Forecast);
        let trees = [0, 1, 3, 7, 12, 40].map(|splits| random_tree(stream.fork(splits as u64), splits)).to_vec();
        let model = Model { trees, ..Model::without_trees(schema()) };
        let cell = |feature: usize, row: u64| match stream.fork(100 + feature as u64).bits(row) % 11 {
            10 => f64::NAN,
            value => value as f64 * if feature == 0 { HOUR } else { 1.0 },
        };
        let column = |feature| (format!("f{feature}"), Values::Numbers((0..2000).map(|row| cell(feature, row)).collect()));
        let source = Source::from_columns((0..FEATURES).map(column)).unwrap();
        let requests = model.schema.feature_requests(&source).unwrap();
        let rows = Rows::unlabelled(source.batches(requests).next().unwrap().unwrap(), &model.schema);

        let explainer = model.explainer(Simd::fastest()).unwrap();
        let found = explainer.of_trees(&rows);
        let factorial = |count: u32| f64::from((1..=count).product::<u32>());
        for row in 0..8 {
            let inputs = Vec::from_iter((0..FEATURES).map(|feature| cell(feature, row)).chain([cell(0, row) / HOUR]));
            let of_tree = |tree, known| worth(&Nodes::of(tree), Nodes::of(tree).root(), &model.schema, &inputs, known);
            let worths = Vec::from_iter((0..1 << FEATURES).map(|known| model.trees.iter().map(|tree| of_tree(tree, known)).sum::<f64>()));
            prop_assert!((explainer.base[0] - worths[0]).abs() < 1e-12);
            for feature in 0..FEATURES {
                let weight = |known: usize| factorial(known.count_ones()) * factorial(4 - known.count_ones()) / factorial(5);
                let without = (0..1 << FEATURES).filter(|known| known >> feature & 1 == 0);
                let expected: f64 = without.map(|known| weight(known) * (worths[known | 1 << feature] - worths[known])).sum();
                prop_assert!((found[row as usize * FEATURES + feature] - expected).abs() < 1e-12);
            }
        }
        // A few rows are played one by one, and many are looked up in lists.
        for simd in Simd::available() {
            let few = model.explainer(simd).unwrap().of_trees(&rows.subset(|row| row < 8));
            prop_assert_eq!(&few[..], &found[..few.len()]);
        }
    }
}

#[test]
fn the_longest_chain_needs_no_stack() {
    let mut model = samples::chain();
    let growth = Growth { gradient: 1.0, gains: vec![0.0; 65_535], rows: vec![1; 65_536] };
    (model.trees[0].growth, model.trees[0].leaves[65_535].step) = (Some(growth), 65_537.0);
    let source = Source::from_columns([("x".to_owned(), Values::Numbers(vec![1e9]))]).unwrap();
    let forecasts = model.forecast_batches(source, Default::default()).unwrap().next().unwrap().unwrap();
    let found = forecasts.explain(&model.explainer(Simd::fastest()).unwrap(), 0..1);
    assert!((found[0] - 65_535.0).abs() < 1e-4, "{found:?}");
}
