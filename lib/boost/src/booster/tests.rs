//! The fast trees against an oracle that tries every split on plain floats, and against values worked by hand.

use std::fmt::Write;

use muster_collective::Solo;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::bins::{Binning, agree_on_edges};
use crate::model::{Leaf, Rule, Test};
use crate::{Columns, Dataset, Derivatives, Objective, Plan, Rows, Settings, Simd, TreeSettings};

/// Squared error with a weight for each row, whose hessian varies.
struct Weighted<'a> {
    rows: &'a Rows,
    weights: Vec<f64>,
}

impl LossOnRows for Weighted<'_> {
    fn rows(&self) -> &Rows {
        self.rows
    }

    fn start(&self, _: &dyn Collective) -> Result<f64, Error> {
        Ok(0.0)
    }

    fn differentiate(&self, predictions: &[f64], _: &dyn Collective, out: Derivatives) -> Result<(), Error> {
        for (row, gradient) in out.gradients.iter_mut().enumerate() {
            *gradient = self.weights[row] * (predictions[row] - self.rows.targets[row]);
        }
        out.hessians.copy_from_slice(&self.weights);
        Ok(())
    }
}

fn load(csv: &str, settings: &FitSettings) -> (Rows, BinnedTable) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, csv).unwrap();
    let columns = Columns { target: Some("y".into()), ..Columns::default() };
    let plan =
        Plan { settings: Settings { max_bin: settings.max_bin, ..Settings::default() }, ..Plan::default() };
    let Dataset { schema, rows, .. } = plan.load(file.path(), columns, &Solo).unwrap();
    let edges = agree_on_edges(&rows, None, &schema, settings, Binning::WithCodes, &Solo);
    let table = BinnedTable::new(&rows, edges, &Solo);
    (rows, table)
}

fn squared_error(rows: &Rows) -> Box<dyn LossOnRows + '_> {
    static SQUARED: Objective = Objective::Pointwise(crate::Pointwise::Squared);
    SQUARED.over(rows, 1.0, &Solo).unwrap()
}

/// Numbers with gaps, and every fifth feature words.
fn random_table(seed: u64, rows: u64, features: u64) -> String {
    let mut csv = (0..features).map(|feature| format!("f{feature},")).collect::<String>() + "y\n";
    for row in 0..rows {
        let stream = Stream::new(seed, Purpose::Forecast).fork(row);
        let mut target = stream.uniform(features);
        for feature in 0..features {
            let value = stream.uniform(feature);
            target += libm::sin(7.0 * value) / (1 + feature) as f64;
            match feature % 5 {
                _ if feature % 2 == 0 && (0.3..0.4).contains(&value) => write!(csv, ","),
                1 => write!(csv, "w{},", (value * 6.0) as u8),
                _ => write!(csv, "{value},"),
            }
            .unwrap();
        }
        writeln!(csv, "{target}").unwrap();
    }
    csv
}

/// What one tree was given.
struct Oracle<'a> {
    table: &'a BinnedTable,
    settings: &'a FitSettings,
    /// [features, rows]
    values: &'a [Vec<f64>],
    features: Vec<usize>,
    gradients: Vec<f64>,
    hessians: Vec<f64>,
}

impl Oracle<'_> {
    fn sums(&self, rows: &[usize]) -> (f64, f64) {
        (rows.iter().map(|&row| self.gradients[row]).sum(), rows.iter().map(|&row| self.hessians[row]).sum())
    }

    fn divide(&self, rows: &[usize], rule: &Rule) -> (Vec<usize>, Vec<usize>) {
        rows.iter().partition(|&&row| rule.passes(self.values[rule.feature][row]))
    }

    fn gain(&self, rows: &[usize], rule: &Rule) -> f64 {
        let score = |rows: &[usize]| {
            let (gradient, hessian) = self.sums(rows);
            gradient * gradient / (hessian + self.settings.reg_lambda)
        };
        let (passing, failing) = self.divide(rows, rule);
        let is_allowed = passing.len().min(failing.len()) >= self.settings.min_data_in_leaf;
        if is_allowed { score(&passing) + score(&failing) - score(rows) } else { 0.0 }
    }

    fn rules(&self, rows: &[usize], feature: usize) -> Vec<Rule> {
        let edges = &self.table.edges[feature];
        if !edges.is_categorical {
            let thresholds = edges.thresholds.iter().copied().chain([f64::NEG_INFINITY]);
            let rule =
                |threshold, missing_passes| Rule { feature, missing_passes, test: Test::Below(threshold) };
            return thresholds
                .flat_map(|threshold| [rule(threshold, true), rule(threshold, false)])
                .collect();
        }
        let rule = |bins: &[usize]| Rule {
            feature,
            missing_passes: bins.contains(&0),
            test: Test::among(bins.iter().filter_map(|bin| bin.checked_sub(1))),
        };
        let ((total, weight), lambda) = (self.sums(rows), self.settings.reg_lambda);
        let deviation = |bin: &usize| {
            let (gradient, hessian) = self.sums(&self.divide(rows, &rule(&[*bin])).0);
            (gradient - hessian * total / (weight + lambda))
                / (hessian + 10.0 * weight / rows.len() as f64 + lambda)
        };
        let mut bins: Vec<usize> = (0..edges.bins()).collect();
        bins.sort_by(|a, b| deviation(a).total_cmp(&deviation(b)));
        (1..bins.len()).map(|count| rule(&bins[..count])).collect()
    }

    fn best_gain(&self, rows: &[usize]) -> f64 {
        let rules = self.features.iter().flat_map(|&feature| self.rules(rows, feature));
        rules.map(|rule| self.gain(rows, &rule)).fold(0.0, f64::max)
    }

    fn leaf(&self, rows: &[usize]) -> Leaf {
        let n = rows.len() as f64;
        let (g, h) = (self.sums(rows).0 / n, self.sums(rows).1 / n);
        let moment = |a: i32, b: i32| {
            let term = |&row: &usize| (self.gradients[row] - g).powi(a) * (self.hessians[row] - h).powi(b);
            rows.iter().map(term).sum::<f64>() / (n - 1.0).max(1.0)
        };
        let (vg, vh, c, d) = (moment(2, 0), moment(0, 2), moment(1, 1), h + self.settings.reg_lambda / n);
        let mean = g / d;
        let variance = vg / d.powi(2) + g * g * vh / d.powi(4) - 2.0 * g * c / d.powi(3);
        let rate = self.settings.learning_rate;
        Leaf { step: -rate * mean, spread: rate * variance.max(0.0).sqrt() }
    }

    /// Gains are compared, and not rules, because several rules may divide a leaf alike.
    fn check(&self, tree: &Tree, bag: Vec<usize>) {
        let mut gains = vec![self.best_gain(&bag)];
        let mut leaves = vec![bag];
        for split in &tree.splits {
            assert!(self.features.contains(&split.rule.feature));
            assert_near(
                self.gain(&leaves[split.leaf], &split.rule),
                gains.iter().copied().fold(0.0, f64::max),
            );
            let (passing, failing) = self.divide(&leaves[split.leaf], &split.rule);
            gains[split.leaf] = self.best_gain(&passing);
            gains.push(self.best_gain(&failing));
            leaves[split.leaf] = passing;
            leaves.push(failing);
        }
        assert!(
            leaves.len() == self.settings.max_leaves || gains.iter().all(|&gain| gain < 1e-7),
            "it stopped early"
        );
        for (leaf, rows) in tree.leaves.iter().zip(&leaves) {
            assert_near(leaf.step, self.leaf(rows).step);
            assert_near(leaf.spread, self.leaf(rows).spread);
        }
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-7 * (1.0 + expected.abs()), "{found} is not {expected}");
}

fn check_trees(csv: &str, settings: &FitSettings, is_weighted: bool, simd: Simd) {
    let (dataset, table) = load(csv, settings);
    let (rows, targets) = (0..dataset.count(), &dataset.targets);
    let mut values = vec![vec![0.0; rows.len()]; dataset.features()];
    values
        .iter_mut()
        .enumerate()
        .for_each(|(feature, values)| dataset.gather(feature, &dataset.handles, values));
    let weight = |row: usize| if is_weighted { 0.5 + (row % 7) as f64 / 3.0 } else { 1.0 };
    let weighted = Weighted { rows: &dataset, weights: rows.clone().map(weight).collect() };
    let plain = squared_error(&dataset);
    let loss: &dyn LossOnRows = if is_weighted { &weighted } else { &*plain };

    let mut booster = Booster::new(&table, loss, &[0.0], settings, Machine { simd, ..Machine::default() });
    let mut predictions = vec![0.0; rows.len()];
    for _ in 0..settings.n_estimators {
        let oracle = Oracle {
            table: &table,
            settings,
            values: &values,
            features: booster.choose_features().slots.iter().map(|slot| slot.feature).collect(),
            gradients: rows.clone().map(|row| weight(row) * (predictions[row] - targets[row])).collect(),
            hessians: weighted.weights.clone(),
        };
        let tree = booster.grow(&Solo).unwrap();
        let found = booster.grower.rows.on_host();
        oracle.check(&tree, rows.clone().filter(|&row| found.is_in_bag(row)).collect());
        for (row, prediction) in predictions.iter_mut().enumerate() {
            let leaf = tree.splits.iter().enumerate().fold(0, |leaf, (index, split)| {
                let moves = split.leaf == leaf && !split.rule.passes(values[split.rule.feature][row]);
                if moves { index + 1 } else { leaf }
            });
            *prediction += tree.leaves[leaf].step;
        }
        assert_eq!(found.predictions, predictions);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn trees_are_those_of_the_oracle(
        (seed, rows, features) in (any::<u64>(), 20..300u64, 1..40u64),
        (max_leaves, max_bin, min_data_in_leaf) in (2..10usize, 3..20usize, 1..12usize),
        [is_weighted, is_bagging, skips_features, has_penalty] in any::<[bool; 4]>(),
        path in 0..3usize,
    ) {
        let settings = FitSettings::from(TreeSettings {
            n_estimators: 4,
            max_leaves,
            max_bin,
            min_data_in_leaf,
            reg_lambda: if has_penalty { 2.5 } else { 0.0 },
            bagging_fraction: if is_bagging { 0.7 } else { 1.0 },
            feature_fraction: if skips_features { 0.6 } else { 1.0 },
            seed,
            ..TreeSettings::default()
        });
        let paths = Simd::available();
        check_trees(&random_table(seed, rows, features), &settings, is_weighted, paths[path % paths.len()]);
    }
}

#[test]
fn roots_worked_out_from_leaves_stay_right_over_many_trees() {
    let settings = FitSettings::from(TreeSettings {
        n_estimators: 40,
        max_leaves: 5,
        max_bin: 16,
        ..TreeSettings::default()
    });
    check_trees(&random_table(1, 1000, 4), &settings, false, Simd::available()[0]);
}

#[test]
fn codes_of_two_bytes_give_the_oracles_trees() {
    let settings = FitSettings::from(TreeSettings {
        n_estimators: 2,
        max_leaves: 6,
        max_bin: 500,
        ..TreeSettings::default()
    });
    check_trees(&random_table(2, 700, 3), &settings, false, Simd::available()[0]);
}

fn only_leaf(weights: Option<[f64; 3]>) -> Leaf {
    let settings =
        FitSettings::from(TreeSettings { learning_rate: 0.5, reg_lambda: 3.0, ..TreeSettings::default() });
    let (dataset, table) = load("x,y\n0,-1\n0,-2\n0,-6\n", &settings);
    let weighted = weights.map(|weights| Weighted { rows: &dataset, weights: weights.to_vec() });
    let plain = squared_error(&dataset);
    let loss = weighted.as_ref().map_or(&*plain as &dyn LossOnRows, |loss| loss);
    Booster::new(&table, loss, &[0.0], &settings, Machine::default()).grow(&Solo).unwrap().leaves[0]
}

#[test]
fn a_leaf_has_the_moments_worked_by_hand() {
    // Gradients 1, 2, 6: g = 3, Vg = 7, D = 1 + 3/3. The mean is 3/2, and the variance 7/4.
    assert_eq!(only_leaf(None), Leaf { step: -0.75, spread: 0.5 * 1.75f64.sqrt() });

    // Hessians 3, 2, 1 and gradients 3, 4, 6: g = 13/3, h = 2, D = 3, Vg = 7/3, Vh = 1, C = -3/2.
    // The mean is 13/9, and the variance 7/27 + 169/729 + 13/27 = 709/729.
    let leaf = only_leaf(Some([3.0, 2.0, 1.0]));
    assert_near(leaf.step, -0.5 * 13.0 / 9.0);
    assert_near(leaf.spread, 0.5 * (709.0f64 / 729.0).sqrt());
}

#[test]
fn an_outlier_takes_no_precision_from_the_other_rows() {
    let settings = FitSettings::from(TreeSettings {
        learning_rate: 1.0,
        reg_lambda: 0.0,
        min_data_in_leaf: 1,
        ..TreeSettings::default()
    });
    let rows: String = (0..20_000).map(|row| format!("{},{}\n", row % 2, [0.123, 0.456][row % 2])).collect();
    let (dataset, table) = load(&format!("x,y\n{rows}2,1e9\n"), &settings);
    let loss = squared_error(&dataset);
    let mut booster = Booster::new(&table, &*loss, &[0.0], &settings, Machine::default());
    let tree = booster.grow(&Solo).unwrap();
    assert_eq!(booster.packing.lanes, 2);
    assert!(tree.leaves.iter().any(|leaf| leaf.step == 1e9));
    assert!((booster.grower.rows.on_host().predictions[0] - 0.123).abs() < 1e-4);
    assert!((booster.grower.rows.on_host().predictions[1] - 0.456).abs() < 1e-4);
}

#[test]
fn a_huge_hessian_takes_no_precision_from_the_others() {
    let settings = FitSettings::from(TreeSettings {
        learning_rate: 1.0,
        reg_lambda: 0.0,
        min_data_in_leaf: 1,
        ..TreeSettings::default()
    });
    let rows: String = (0..20_000).map(|row| format!("{},{}\n", row % 2, [0.123, 0.456][row % 2])).collect();
    let (dataset, table) = load(&format!("x,y\n{rows}2,0\n"), &settings);
    let loss = Weighted { rows: &dataset, weights: [vec![0.7; 20_000], vec![1e9]].concat() };
    let mut booster = Booster::new(&table, &loss, &[0.0], &settings, Machine::default());
    booster.grow(&Solo).unwrap();
    assert_eq!(booster.packing.lanes, 3);
    assert!((booster.grower.rows.on_host().predictions[1] - 0.456).abs() < 1e-4);
}
