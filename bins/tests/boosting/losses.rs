//! Losses, weights, constraints and continued training.

use std::collections::BTreeMap;

use crate::drawn::{Draws, Row, assert_alike, mean};
use crate::scratch::{Scratch, number};

pub const HELPER: &str = "python3 $TESTDATA/../scripts/losses/aggregate.py";
pub const SALES: &str = "--ignore day --categorical item,store,department";
pub const LEVELS: &str = "--loss hierarchical --group store,day --group department,store,day:1";

#[test]
fn the_hierarchical_loss_on_counts_multiplies_and_gets_the_sums_right() {
    let (scratch, draws) = (Scratch::empty(), &mut crate::drawn::Draws(3));
    let rate = |store: u32, size: u32| f64::from(1 + store) * f64::from(1 + size) / 8.0;
    let cases = || (0..4).flat_map(|store| (0..5).map(move |size| (store, size)));
    let row = |(store, size): (u32, u32)| vec![store.into(), size.into(), draws.poisson(rate(store, size))];
    scratch.write_rows("train.csv", "store,size,y", &Vec::from_iter(cases().cycle().take(40_000).map(row)));
    scratch.write_rows(
        "test.csv",
        "store,size",
        &Vec::from_iter(cases().map(|(store, size)| vec![store.into(), size.into()])),
    );
    // Stumps can only add, so they fit a product under the link alone.
    let means =
        scratch.means("--loss hierarchical --group store --link log --max-leaves 2 --learning-rate 0.3");
    assert!(
        cases().zip(&means).all(|((store, size), mean)| (mean / rate(store, size) - 1.0).abs() < 0.06),
        "{means:?}"
    );
    // Few trees go first for what moves the sums.
    let miss = |loss: &str| {
        let means = scratch.means(&format!("--loss {loss} --max-leaves 2 --n-estimators 4"));
        means
            .chunks(5)
            .zip(0..)
            .map(|(own, store)| (own.iter().sum::<f64>() - 5.0 * rate(store, 2)).abs())
            .sum::<f64>()
    };
    assert!(miss("hierarchical --group store:4 --link log") < 0.7 * miss("poisson"));
}

#[test]
fn each_loss_finds_what_it_is_least_at() {
    type Case = (&'static str, fn(f64, &mut Draws) -> f64, fn(f64) -> f64);
    let exponential: fn(f64, &mut Draws) -> f64 = |level, draws| -level * draws.uniform().ln();
    let cases: [Case; 9] = [
        ("absolute", exponential, |level| level * 2f64.ln()),
        ("'abs(pred - y)'", exponential, |level| level * 2f64.ln()),
        ("quantile --quantile 0.9", exponential, |level| level * 10f64.ln()),
        ("gamma", exponential, |level| level),
        (
            "huber",
            |level, draws| level + draws.normal() / 2.0 + if draws.uniform() < 0.01 { 1e6 } else { 0.0 },
            |level| level,
        ),
        ("poisson", |level, draws| draws.poisson(level), |level| level),
        ("'exp(pred) - y * pred' --link log", |level, draws| draws.poisson(level), |level| level),
        (
            "tweedie --tweedie-power 1.3",
            |level, draws| 2.0 * draws.poisson(level) * draws.uniform(),
            |level| level,
        ),
        ("logistic", |level, draws| f64::from(draws.uniform() < level / 6.0), |level| level / 6.0),
    ];
    let (scratch, level) = (Scratch::empty(), |row: &[f64]| 1.0 + 4.0 * row[0]);
    for (loss, draw, truth) in cases {
        let test = scratch.draw([4000, 300], |row, draws| draw(level(row), draws));
        let means =
            scratch.means(&format!("--loss {loss} --max-leaves 3 --min-data-in-leaf 300 --n-estimators 60"));
        let errors = Vec::from_iter(test.iter().zip(means).map(|(row, mean)| mean / truth(level(row)) - 1.0));
        let (bias, error) = (mean(errors.clone()), mean(errors.iter().map(|error| error.abs())));
        assert!(bias.abs() < 0.04 && error < 0.09, "{loss}: bias {bias}, error {error}");
    }
}

#[test]
fn poisson_leaves_give_the_spread_of_the_counts() {
    let scratch = Scratch::empty();
    scratch.draw([4000, 1], |_, draws| draws.poisson(10.0));
    let flags = "--loss poisson --variance leaves --n-estimators 1 --learning-rate 1 --min-data-in-leaf 4000";
    assert_alike(&scratch.forecasts(flags, "0.5")[0][..2], &[10.0, 10f64.sqrt()], 0.03);
}

#[test]
fn a_weight_of_two_is_the_row_twice_and_of_zero_no_row() {
    let scratch = Scratch::empty();
    let rows = scratch.draw([1, 900], |row, draws| 1.0 + row[0] * row[1] + draws.uniform());
    let weighted =
        Vec::from_iter(rows.iter().enumerate().map(|(at, row)| [&row[..], &[(at % 4) as f64]].concat()));
    let repeated = Vec::from_iter(rows.iter().enumerate().flat_map(|(at, row)| vec![row.clone(); at % 4]));
    for loss in ["squared", "gamma", "absolute", "'(pred - y)^2 * w'"] {
        let flags = format!(
            "--loss {loss} --variance leaves --n-estimators 8 --max-leaves 6 --max-bin 40 --min-data-in-leaf 30"
        );
        scratch.write_rows("train.csv", "a,b,c,y", &repeated);
        let expected = scratch.forecasts(&flags, "0.9").concat();
        scratch.write_rows("train.csv", "a,b,c,y,w", &weighted);
        // A formula that names `w` finds the column by itself.
        let weight = if loss.contains('w') { "" } else { "--weight w" };
        assert_alike(&scratch.forecasts(&format!("{flags} {weight}"), "0.9").concat(), &expected, 1e-7);
    }
}

#[test]
fn formulas_and_a_python_helper_give_the_built_in_losses() {
    let scratch = Scratch::empty();
    scratch.sales();
    let means = |flags: &str| {
        scratch.means(&format!(
            "{SALES} --n-estimators 5 --max-leaves 5 --reg-lambda 0 --learning-rate 1 --valid test.csv {flags}"
        ))
    };
    let squared = means("");
    for flags in [
        "--loss '(pred - y)^2'",
        "--loss '(pred - y)^2' --derivatives approx",
        &format!("--loss-command \"{HELPER}\""),
    ] {
        assert_alike(&means(flags), &squared, 1e-6);
    }
    let hierarchical = means("--loss hierarchical --group store,day");
    assert_ne!(hierarchical, squared);
    assert_alike(&means("--loss '(pred - y)^2 + mean(pred - y, store, day)^2'"), &hierarchical, 1e-6);
    assert_alike(
        &means(&format!("--loss-command \"{HELPER} store day\" --group store,day")),
        &hierarchical,
        1e-6,
    );
    let cautious = means("--loss \"$(cat $TESTDATA/../scripts/losses/shortage.txt)\"");
    assert!(mean(cautious) > mean(squared) + 1.0);
}

#[test]
fn the_hierarchical_loss_forecasts_the_aggregates_better() {
    let scratch = Scratch::empty();
    let test = scratch.sales();
    let errors = |flags: &str| {
        let means = scratch.means(&format!("{SALES} {flags}"));
        [&[0, 2][..], &[0, 2, 3]].map(|columns| {
            let mut sums = BTreeMap::<Vec<u64>, f64>::new();
            for (row, mean) in test.iter().zip(&means) {
                *sums.entry(columns.iter().map(|&column| row[column] as u64).collect()).or_default() +=
                    mean - row[7];
            }
            mean(sums.into_values().map(|sum| sum * sum)).sqrt()
        })
    };
    let (squared, hierarchical) = (errors("--max-leaves 8"), errors(&format!("--max-leaves 8 {LEVELS}")));
    assert!(
        hierarchical.iter().zip(squared).all(|(ours, theirs)| *ours < 0.97 * theirs),
        "{hierarchical:?} against {squared:?}"
    );
}

#[test]
fn monotone_constraints_always_hold() {
    let scratch = Scratch::empty();
    // The truth goes against the constraints in places, and some cells are missing.
    scratch.draw([2000, 1], |row, draws| {
        3.0 + row[0] + (20.0 * row[0] * row[2]).sin() - row[1] + (9.0 * row[1]).cos() / 2.0 + draws.uniform()
    });
    scratch.exits(0, "sed -i '7~9s/^[^,]*//' train.csv");
    let grid =
        |at: usize| vec![(at % 25) as f64 / 24.0, (at / 25 % 25) as f64 / 24.0, (at / 625) as f64 / 3.0];
    scratch.write_rows("test.csv", "a,b,c", &Vec::from_iter((0..2500).map(grid)));
    let breaks = |means: &[f64]| {
        let falls = (0..2499).filter(|at| at % 25 < 24 && means[at + 1] < means[*at]).count();
        falls + (0..2475).filter(|at| at / 25 % 25 < 24 && means[at + 25] > means[*at]).count()
    };
    assert!(breaks(&scratch.means("--n-estimators 30")) > 100);
    for flags in [
        "a=1,B=-1",
        "1,-1,0 --loss quantile --quantile 0.8",
        "1,-1,0 --loss gamma --bagging-fraction 0.5 --monotone-iterations 3",
    ] {
        let means = scratch.means(&format!("--n-estimators 30 --monotone-constraints {flags}"));
        assert_eq!(breaks(&means), 0, "{flags}");
        assert!(means[24] > means[0] + 0.5 && means[600] < means[0] - 0.5, "{flags}");
    }
}

#[test]
fn training_goes_on_from_a_model() {
    let scratch = Scratch::empty();
    let test = scratch.draw([1500, 500], |row, draws| 5.0 * row[0] * row[1] + draws.normal() / 10.0);
    let flags = "--bagging-fraction 0.8 --max-leaves 6 --n-estimators";
    let straight = scratch.forecasts(&format!("{flags} 30"), "0.1");
    scratch.exits(0, &format!("pgbm-fit --train train.csv --target y --model first {flags} 10"));
    assert_eq!(scratch.forecasts(&format!("{flags} 20 --init-model first"), "0.1"), straight);

    // Other rows have other bins.
    let error = |forecasts: &[Row]| {
        mean(forecasts.iter().zip(&test).map(|(forecast, row)| (forecast[0] - row[3]).abs()))
    };
    scratch.exits(0, "sed -i 2,700d train.csv");
    assert!(
        error(&scratch.forecasts(&format!("{flags} 20 --init-model first"), "0.1")) < 1.2 * error(&straight)
    );
    let fit = "pgbm-fit --model model --init-model first --train";
    scratch.refuses(
        &format!("{fit} <(echo a,b,c,y; echo 1,1,1,1) --loss logistic"),
        "--init-model has the loss squared",
    );
    scratch.refuses(&format!("{fit} train.csv --monotone-constraints a=-1"), "break --monotone-constraints");
    scratch.refuses(&format!("{fit} train.csv --target a"), "forecasts \"y\", and not \"a\"");
    let old = "pgbm-fit --train $TESTDATA/credit.csv --model model --init-model $TESTDATA/credit-v1.model --n-estimators 3";
    assert_eq!(number(scratch.json(old).last().unwrap(), "trees"), 15.0);
}

#[test]
fn gaps_that_training_lacked_are_scored_as_they_are_forecast_until_more_trees_learn_them() {
    let scratch = Scratch::empty();
    scratch.draw([600, 600], |row, draws| 9.0 * row[0] + draws.normal());
    scratch.exits(0, "sed -i '2,200s/^[^,]*\\(.*\\),.*/\\1,50/' test.csv");
    let fit = "pgbm-fit --target y --max-leaves 4 --learning-rate 0.5 --n-estimators 20 --train";
    let done = scratch.json(&format!("{fit} train.csv --valid test.csv --model first")).pop().unwrap();
    assert_eq!(scratch.json("pgbm-inspect --model first --input test.csv")[0]["crps"], done["crps"]);
    scratch.exits(0, &format!("{fit} test.csv --init-model first --model model"));
    let forecast = &scratch.json("pgbm-predict --model model --input test.csv")[0];
    assert_alike(&[number(forecast, "mean")], &[50.0], 0.02);
}

#[test]
fn what_a_loss_cannot_take_is_refused_by_name() {
    let scratch = Scratch::empty();
    scratch.write("t.csv", "x,kind,w,t,y\n1,a,1,5,1\n2,b,-2,5,0\n3,a,1,5,-3\n");
    let fit = "pgbm-fit --train t.csv --target y --model model";
    for (flags, words) in [
        ("--loss poison", "did you mean \"poisson\"?"),
        ("--loss poisson", "t.csv: row 3 has the target -3.0"),
        ("--loss gamma", "row 2 has the target 0.0"),
        ("--loss quantile --quantile 1", "--quantile is 1"),
        ("--huber-delta 2", "--huber-delta belongs to --loss huber"),
        ("--loss '(pred - y'", "expected ')' at character 10"),
        ("--loss '(pred - z)^2'", "\"z\""),
        ("--loss hierarchical", "--group"),
        ("--loss hierarchical --group knd", "did you mean \"kind\"?"),
        ("--loss hierarchical --group kind:-1", "--group is -1"),
        ("--loss-command true --group kind:2e6", "--group is 2000000"),
        ("--weight w", "row 2 has -2.0 in column \"w\""),
        ("--monotone-constraints kind=1", "categories, which have no order"),
        ("--monotone-constraints 1,0", "2 directions for 4 features"),
        ("--optimize-distribution", "add --valid"),
        ("--related t", "all rows have the same \"t\""),
        ("--time t", "the same --time"),
        ("--time x --valid t.csv", "row 1 is not later than all training rows"),
        ("--checkpoint t.csv", "would replace the input t.csv"),
    ] {
        scratch.refuses(&format!("{fit} {flags}"), words);
    }
    for (command, words) in [
        ("true", "ended without an answer"),
        ("yes", "\"y\", which is no answer"),
        (r#"read l; echo {\"sum\":[\"kind\"]}"#, "add --group kind"),
    ] {
        let (_, stderr) = scratch.exits(1, &format!("{fit} --loss-command '{command}'"));
        assert!(stderr.contains(words), "{stderr}");
    }
    for formula in ["log(pred - 100 * x^2)^2", "(pred - y)^2 / y"] {
        assert!(
            scratch
                .exits(2, &format!("{fit} --loss '{formula} + sqrt(y)'"))
                .1
                .contains("is not finite for some row")
        );
    }
    assert!(!scratch.path("model").exists());
}
