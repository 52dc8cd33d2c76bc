//! What must not matter: the units of the target, of the weights and of a formula.

use crate::drawn::{Draws, Row, assert_alike, mean};
use crate::scratch::Scratch;

const SMALL: &str = "--n-estimators 12 --learning-rate 0.3 --max-leaves 6";

/// Rows of `a`, `b`, a positive `y` and a weight.
fn table(draws: &mut Draws, weight: fn(&mut Draws) -> f64) -> Vec<Row> {
    let row = |_| {
        let (a, b) = (draws.uniform(), draws.uniform());
        vec![a, b, (2.0 * a * b + draws.normal() / 3.0).exp(), weight(draws)]
    };
    (0..300).map(row).collect()
}

/// A unit from 10⁻¹² to 10¹².
fn unit(draws: &mut Draws) -> f64 {
    10f64.powf(24.0 * draws.uniform() - 12.0)
}

impl Scratch {
    /// The forecasts of `rows` with their targets and weights in these units, converted back.
    fn in_units(&self, rows: &[Row], [target, weight]: [f64; 2], flags: &str) -> Vec<f64> {
        let rows =
            Vec::from_iter(rows.iter().map(|row| vec![row[0], row[1], row[2] * target, row[3] * weight]));
        self.write_rows("train.csv", "a,b,y,w", &rows);
        self.write_rows("test.csv", "a,b,y,w", &rows[..40]);
        self.forecasts(&format!("{SMALL} {flags}"), "0.1,0.9")
            .concat()
            .iter()
            .map(|value| value / target)
            .collect()
    }
}

#[test]
fn the_unit_of_the_target_only_scales_the_forecasts() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(11));
    for loss in [
        "squared",
        "huber",
        "absolute",
        "quantile --quantile 0.8",
        "poisson",
        "gamma",
        "tweedie --tweedie-power 1.2",
        "'(pred - y)^4'",
        "'abs(pred - y)^1.5'",
        "'((pred - y) / y)^2'",
        "'exp(pred) - y * pred' --link log",
    ] {
        let (rows, flags) = (table(draws, |_| 1.0), format!("--ignore w --loss {loss}"));
        let expected = scratch.in_units(&rows, [1.0, 1.0], &flags);
        for unit in [unit(draws), unit(draws)] {
            println!("{loss} in units of {unit}");
            assert_alike(&scratch.in_units(&rows, [unit, 1.0], &flags), &expected, 1e-4);
        }
    }
}

#[test]
fn the_unit_of_the_weights_changes_nothing() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(12));
    let kinds: [fn(&mut Draws) -> f64; 3] =
        [|_| 1.0, |draws| (4.0 * draws.uniform()).ceil(), |draws| draws.normal().exp()];
    for weight in kinds {
        for loss in ["squared", "poisson", "absolute", "'(pred - y)^2 * w'"] {
            let (rows, flags) = (table(draws, weight), format!("--weight w --loss {loss}"));
            let (expected, unit) = (scratch.in_units(&rows, [1.0, 1.0], &flags), unit(draws));
            println!("{loss} with weights in units of {unit}");
            assert_alike(&scratch.in_units(&rows, [1.0, unit], &flags), &expected, 1e-6);
        }
    }
}

#[test]
fn a_formula_reads_the_weights_as_they_are_given() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(13));
    let rows = table(draws, |_| 1.0);
    let flags = "--weight w --variance leaves --loss '(pred - y / w)^2'";
    let [whole, quarters] = [1.0, 4.0].map(|weight| scratch.in_units(&rows, [1.0, weight], flags)[0]);
    assert_alike(&[4.0 * quarters], &[whole], 1e-6);
}

#[test]
fn a_loss_that_hardly_bends_is_learnt_without_overshooting() {
    let (scratch, wave) = (Scratch::empty(), |row: &[f64]| 10.0 * (6.0 * row[0]).sin());
    let script = "sed 's/weight \\* (error + mean)/error \\/ (1 + error**2) ** 0.5/; \
        s/weight \\* (2 if columns else 1)/(1 + error**2) ** -1.5/' $TESTDATA/../scripts/losses/aggregate.py > loss.py";
    scratch.exits(0, script);
    type Case = (&'static str, fn(f64) -> f64, f64);
    let cases: [Case; 8] = [
        ("--loss 'sqrt(1 + (pred - y)^2)'", |level| level, 1.0),
        ("--loss-command 'python3 loss.py'", |level| level, 1.0),
        ("--loss 'sqrt(1 + (pred - y)^2)'", |level| 1e5 * level, 1e5),
        ("--loss 'log(cosh(pred - y))'", |level| 1e5 * level, 1e5),
        ("--loss 'abs(pred - y)'", |level| 1e5 * level, 1e5),
        ("--loss huber --huber-delta 1", |level| 1e5 * level, 1e5),
        ("--loss 'abs(pred - log(y))'", f64::exp, 1.0),
        ("--loss 'sqrt(1 + (pred - log(y))^2)'", f64::exp, 1.0),
    ];
    for (flags, target, unit) in cases {
        let test = scratch.draw([1000, 300], |row, draws| target(wave(row) + draws.normal()));
        let means = scratch.means(&format!("{flags} --max-leaves 8"));
        let error = mean(test.iter().zip(means).map(|(row, mean)| (mean / unit - wave(row)).powi(2))).sqrt();
        // A constant is off by 7.
        assert!(error < 0.9, "{flags} in units of {unit}: {error}");
    }
}

#[test]
fn no_step_leaves_the_range_where_a_formula_is_defined() {
    let scratch = Scratch::empty();
    let rate = |row: &[f64]| (4.0 * row[0] - 2.0).exp();
    let test = scratch.draw([3000, 300], |row, draws| draws.poisson(rate(row)));
    let means = scratch.means("--loss 'pred - y * log(pred)' --max-leaves 4 --min-data-in-leaf 50");
    let error = mean(test.iter().zip(means).map(|(row, mean)| (mean - rate(row)).abs()));
    assert!(error < 0.25, "{error}");
}
