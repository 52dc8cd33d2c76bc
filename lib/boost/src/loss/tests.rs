//! Each loss's gradient against differences of its value, and formulas against values worked by hand.

use muster_collective::Solo;

use super::expression::Evaluator;
use super::guarded::RawLoss;
use super::*;
use crate::{Columns, Link, Plan, Rows};

const TABLE: &str =
    "x,shop,day,weight,y\n1,a,1,2,0.5\n2,a,2,1,0.25\n3,b,1,0.5,1\n4,b,1,3,0.75\n5,a,1,1,0.125\n";
const PREDICTIONS: [f64; 5] = [0.9, 0.1, 0.3, 1.4, 0.6];

fn rows(objective: &Objective) -> Rows {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, TABLE).unwrap();
    let columns = Columns { target: Some("y".into()), weight: Some("weight".into()), ..Columns::default() };
    Plan { loss: objective.clone(), ..Plan::default() }.load(file.path(), columns, &Solo).unwrap().rows
}

fn formula(text: &str, is_approximate: bool) -> Objective {
    Objective::Expression { expression: text.parse().unwrap(), link: Link::Identity, is_approximate }
}

fn derivatives(objective: &Objective, predictions: [f64; 5]) -> [[f64; 5]; 2] {
    let rows = rows(objective);
    if let Objective::Expression { expression, link, is_approximate } = objective {
        let formula = Evaluator::new(expression, *link, *is_approximate, &rows, &Solo);
        let raw = formula.differentiate(&predictions, &Solo).unwrap();
        return [raw.gradients, raw.hessians].map(|values| values.try_into().unwrap());
    }
    let [mut gradients, mut hessians] = [[0.0; 5]; 2];
    let out = Derivatives { class: 0, gradients: &mut gradients, hessians: &mut hessians };
    objective.over(&rows, 1.0, &Solo).unwrap().differentiate(&predictions, &Solo, out).unwrap();
    // A built-in loss takes these weights as counts of the lightest, which is 0.5.
    [gradients.map(|gradient| gradient / 2.0), hessians]
}

/// The gradient of `total` of the loss's measure, which is a mean over weights that sum to 7.5.
fn differences(objective: &Objective, total: fn(f64) -> f64) -> [f64; 5] {
    let rows = rows(objective);
    let moved = |row: usize, step: f64| {
        let predictions: [f64; 5] =
            std::array::from_fn(|at| PREDICTIONS[at] + if at == row { step } else { 0.0 });
        7.5 * total(objective.over(&rows, 1.0, &Solo).unwrap().measure(&predictions, &Solo).unwrap().unwrap())
    };
    std::array::from_fn(|row| (moved(row, 1e-5) - moved(row, -1e-5)) / 2e-5)
}

#[track_caller]
fn assert_near(found: [f64; 5], expected: [f64; 5], about: &dyn std::fmt::Debug) {
    let is_near = found
        .iter()
        .zip(expected)
        .all(|(found, expected)| (found - expected).abs() < 1e-5 * (1.0 + expected.abs()));
    assert!(is_near, "{about:?}: {found:?} is not {expected:?}");
}

#[test]
fn built_in_gradients_are_the_slopes_of_their_metrics() {
    use Pointwise::*;
    for loss in [Absolute, Huber(Some(0.45)), Quantile(0.8), Logistic, Poisson, Gamma, Tweedie(1.3)] {
        let total = if loss.names()[1] == "deviance" { |deviance| deviance / 2.0 } else { |loss| loss };
        let objective = Objective::Pointwise(loss);
        assert_near(derivatives(&objective, PREDICTIONS)[0], differences(&objective, total), &loss);
    }
    let level = |columns: &[&str], weight| Level {
        columns: columns.iter().map(|&name| name.to_owned()).collect(),
        weight,
    };
    let objective = Objective::Hierarchical(vec![level(&["shop", "day"], 2.0), level(&["day"], 1.0)]);
    assert_near(
        derivatives(&objective, PREDICTIONS)[0],
        differences(&objective, |root| root * root / 2.0 / 4.0),
        &objective,
    );
}

#[test]
fn a_formulas_derivatives_are_exact_and_their_approximations_near() {
    for text in [
        "(pred - y)^2 * w",
        "exp(pred) - y * pred / x",
        "log(cosh(pred - y)) + sqrt(1 + pred**2) - log1p(pred) + sinh(pred) - tanh(pred)",
        "-y * log(sigmoid(pred)) + pow(2, pred) + 1e-1 / pred + abs(pred - y)^1.5",
        "if(pred >= 0.5, -log(pred - 0.5), pred^2) + max(pred, y)^2 - min(pred, `x`) * (y != 1)",
        "(pred - y)^2 + mean(pred - y, shop, day)^2 * x + sum(exp(pred - y))^2 / 50",
    ] {
        let exact = formula(text, false);
        let [gradients, hessians] = derivatives(&exact, PREDICTIONS);
        assert_near(gradients, differences(&exact, |loss| loss), &text);
        let [above, below] =
            [1e-5, -1e-5].map(|step| derivatives(&exact, PREDICTIONS.map(|prediction| prediction + step))[0]);
        assert_near(hessians, std::array::from_fn(|row| (above[row] - below[row]) / 2e-5), &text);
        let approximate = derivatives(&formula(text, true), PREDICTIONS);
        assert_near(approximate[0], gradients, &text);
        assert_near(approximate[1], hessians, &text);
    }
}

#[test]
fn operators_bind_as_in_mathematics() {
    let gradient = |text| derivatives(&formula(text, false), [3.0; 5])[0][1];
    assert_eq!(
        ["-pred^2", "pred*2^3^2", "pred/2/4", "1-pred-pred", "pred*2^-1", "pred*(1+1<3)"].map(gradient),
        [-6.0, 512.0, 0.125, -2.0, 0.5, 1.0]
    );
}

#[test]
fn a_formula_starts_at_its_best_constant() {
    let mean: f64 = 4.125 / 7.5;
    for (text, expected) in [
        ("(pred - y)^2", mean),
        ("exp(pred) - y * pred", mean.ln()),
        ("abs(pred - y)", 0.5),
        ("pred - y * log(pred)", mean),
    ] {
        let objective = formula(text, false);
        let start = objective.over(&rows(&objective), 1.0, &Solo).unwrap().start(&Solo).unwrap();
        assert!((start - expected).abs() < 1e-9, "{text}: {start}");
    }
}

#[test]
fn a_faulty_formula_is_refused_with_its_place() {
    let deep = format!("{}pred", "(".repeat(100));
    for (text, words) in [
        ("(pred - y", "expected ')' at character 10, and found the end"),
        ("pred y", "an operator at character 6"),
        ("pred + * 2", "at character 8"),
        ("sqr(pred)", "did you mean \"sqrt\"?"),
        ("max(pred)", "another argument"),
        ("y^2", "does not depend on pred"),
        (&deep, "nests"),
    ] {
        let fault = text.parse::<Expression>().unwrap_err().to_string();
        assert!(fault.contains(words), "{text}: {fault}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_makes_the_parser_panic(tokens in proptest::collection::vec(0..16usize, 0..14)) {
        let words = ["pred", "y", "(", ")", ",", "^", "-", "*", "1.5e", "\"", "sum(", "if(", "é", " ", "<", "."];
        let text = String::from_iter(tokens.into_iter().map(|token| words[token]));
        proptest::prop_assert!(text.parse::<Expression>().is_err() || text.contains("pred"));
    }
}
