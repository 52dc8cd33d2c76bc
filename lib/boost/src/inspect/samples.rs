//! Models for the tests, built split by split.

use std::path::{Path, PathBuf};

use muster_table::Source;

use crate::model::{Growth, Leaf, Rule, Split, Test, Tree};
use crate::{Feature, Model, Rows, Schema};

fn feature(name: &str, categories: Option<Vec<String>>) -> Feature {
    Feature { name: name.to_owned(), categories, ..Feature::default() }
}

/// Each split is its leaf, its feature, its test, and whether a missing value passes.
fn tree(splits: Vec<(usize, usize, Test, bool)>, steps: &[f64]) -> Tree {
    let split =
        |(leaf, feature, test, missing_passes)| Split { leaf, rule: Rule { feature, missing_passes, test } };
    let leaves = steps.iter().map(|&step| Leaf { step, spread: 0.5 }).collect();
    Tree { splits: splits.into_iter().map(split).collect(), leaves, growth: None }
}

fn model(features: Vec<Feature>, trees: Vec<Tree>) -> Model {
    Model {
        start: 0.1,
        trees,
        ..Model::without_trees(Schema { target: "y".to_owned(), features, ..Schema::default() })
    }
}

/// One tree of three leaves.
pub fn small() -> Model {
    let splits = vec![(0, 0, Test::Below(2.5), true), (0, 1, Test::among([0, 2].into_iter()), false)];
    let growth = Some(Growth { gradient: 2.0, gains: vec![1.5, 5.0], rows: vec![1, 6, 3] });
    let colours = ["red", "green", "blue"].map(String::from).into();
    model(
        vec![feature("size", None), feature("colour", Some(colours))],
        vec![Tree { growth, ..tree(splits, &[-1.0, 2.0, 3.0]) }],
    )
}

/// The deepest tree that there can be.
pub fn chain() -> Model {
    let splits = (0..65_535).map(|leaf| (leaf, 0, Test::Below(leaf as f64), false)).collect();
    model(vec![feature("x", None)], vec![tree(splits, &vec![1.0; 65_536])])
}

/// Every kind of split, and names that other formats trip on.
pub fn awkward() -> Model {
    let among = |codes: &[usize]| Test::among(codes.iter().copied());
    let kinds = ["say \"ja\"".to_owned()].into_iter().chain((1..70).map(|code| format!("k{code}")));
    let features = vec![
        feature("größe m²", None),
        feature("größe_m²", None),
        feature("{\"kind\": a=b}", Some(kinds.collect())),
    ];
    let edges = vec![
        (0, 0, Test::Below(f64::NEG_INFINITY), true),
        (1, 0, Test::Below(f64::INFINITY), false),
        (1, 0, Test::Below(0.0), true),
        (3, 0, Test::Below(0.1), false),
        (0, 1, Test::Below(1.0), true),
        (4, 1, Test::Below(f64::NEG_INFINITY), true),
    ];
    let sets = vec![
        (0, 2, among(&[0, 33, 69]), true),
        (0, 2, among(&[]), true),
        (2, 2, among(&[33]), false),
        (1, 0, Test::Below(0.1), true),
        (4, 2, among(&[1]), false),
    ];
    let growth =
        Some(Growth { gradient: 3.0, gains: vec![5.0, 4.0, 3.0, 2.0, 1.0], rows: vec![1, 2, 3, 4, 5, 6] });
    let trees = vec![
        tree(edges, &[0.3, -0.7, 1.1, 1.3, -1.7, 1.9, 2.3]),
        tree(Vec::new(), &[0.25]),
        Tree { growth, ..tree(sets, &[0.01, 0.02, -0.03, 0.05, 0.07, -0.11]) },
    ];
    model(features, trees)
}

pub fn lightgbm_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/lightgbm")
}

/// Rows that reach every leaf of [`awkward`], with values on and beside its thresholds.
pub fn awkward_rows(model: &Model) -> Rows {
    let source = Source::open(&lightgbm_folder().join("rows.csv"), &model.schema.options()).unwrap();
    let requests = model.schema.feature_requests(&source).unwrap();
    Rows::unlabelled(source.share(0, 1, |own| vec![own]).unwrap().read(&requests).unwrap(), &model.schema)
}
