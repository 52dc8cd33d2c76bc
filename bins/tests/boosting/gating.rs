//! `pgbm-inspect --against`.

use crate::drawn::mean;
use crate::scratch::{Scratch, number};

const FIT: &str = "pgbm-fit --n-estimators 40 --target Price --train";
const GATE: &str = "pgbm-inspect --model new --against old --input";

fn with_old_model() -> Scratch {
    let scratch = Scratch::credit_split(3000);
    scratch.exits(0, &format!("{FIT} train.csv --model old"));
    scratch
}

#[test]
fn like_data_passes_and_a_broken_night_does_not() {
    let scratch = with_old_model();
    for (exit, table) in [
        (0, "awk 'NR % 30 != 2'"),
        (0, "awk 'NR % 20 != 3'"),
        (0, "cut -d, -f2-"),
        (4, "head -n 40"),
        (4, "awk -F, -v OFS=, 'NR > 1 { $13 = \"\" } 1'"),
        (4, "awk -F, -v OFS=, 'NR > 1 { $14 *= 1.2 } 1'"),
    ] {
        scratch.exits(0, &format!("{table} train.csv | {FIT} - --model new"));
        let (line, message) = scratch.exits(exit, &format!("cat test.csv | {GATE} -"));
        assert!(line.starts_with(&format!("{{\"passed\":{}", exit == 0)), "{table}: {line}");
        assert_eq!(
            message.contains("the new model is worse than the old on 1454 rows"),
            exit == 4,
            "{message}"
        );
    }
    scratch.exits(0, &format!("{GATE} test.csv --tolerance 500%"));
    // A reader that leaves does not open the gate.
    scratch.exits(4, &format!("{GATE} test.csv > >(true)"));
    assert!(scratch.exits(2, &format!("{GATE} test.csv --tolerance 5")).1.contains("such as 5%"));
}

#[test]
fn a_model_does_not_pass_on_rows_that_it_was_trained_on() {
    let scratch = with_old_model();
    let gate = |leaked: usize, exit: i32| {
        // The export may put them in another order, and be saved in another way.
        let export = format!("(cat train.csv; tail -n {leaked} test.csv | tac) | tr , ';' >all.csv");
        scratch
            .exits(exit, &format!("{export}; {FIT} all.csv --model new >&2; {GATE} test.csv --train all.csv"))
    };
    gate(0, 0);
    gate(100, 0);
    for leaked in [400, 1454] {
        let (line, message) = gate(leaked, 4);
        assert!(line.contains("\"seen_rows\"") && line.contains(&format!("\"seen\":{leaked}")), "{line}");
        assert!(message.contains(&format!("was trained on {leaked} of its 1454 rows")), "{message}");
    }
    scratch.exits(4, &format!("rm old; {GATE} test.csv --train all.csv"));
    scratch.refuses(&format!("{GATE} test.csv --train gone.csv"), "gone.csv");
}

#[test]
fn rows_that_repeat_by_chance_are_not_taken_for_seen() {
    let scratch = Scratch::credit_split(3000);
    // From a few dozen distinct rows to a few thousand.
    for columns in ["1,3,6", "1,3,4,6,7,8", "1,3,5,6", "1-4,6-8", "1-8"] {
        let cut = format!("cut -d, -f{columns} train.csv >a.csv; cut -d, -f{columns} test.csv >b.csv");
        let fit = "pgbm-fit --n-estimators 5 --target Status --train a.csv --model new";
        scratch.exits(0, &format!("{cut}; {fit}; {GATE} b.csv --train a.csv"));
    }
    // Where only the features repeat, the amounts tell.
    let cut = "cut -d, -f3,6,14 train.csv >a.csv; cut -d, -f3,6,14 test.csv >b.csv";
    scratch.exits(0, &format!("{cut}; {FIT} a.csv --model new; {GATE} b.csv --train a.csv"));
    scratch.exits(4, &format!("head -n 500 a.csv | {GATE} - --train a.csv"));
}

#[test]
fn the_difference_and_its_error_are_those_of_a_paired_test() {
    let scratch = Scratch::credit_split(3000);
    let surprises = [("old", 10), ("new", 40)].map(|(model, trees)| {
        let fit =
            format!("pgbm-fit --train train.csv --target Status --n-estimators {trees} --model {model}");
        let lines =
            scratch.json(&format!("{fit} >&2; pgbm-predict --model {model} --input test.csv --density"));
        Vec::from_iter(lines.iter().map(|line| -number(line, "density").ln()))
    });
    let differences = Vec::from_iter(surprises[1].iter().zip(&surprises[0]).map(|(new, old)| new - old));
    let (difference, count) = (mean(differences.iter().copied()), differences.len() as f64);
    let error = (mean(differences.iter().map(|own| (own - difference).powi(2))) / (count - 1.0)).sqrt();
    let line = &scratch.json(&format!("{GATE} test.csv"))[0];
    assert!(
        line["metric"] == "log_loss" && (number(line, "difference") / difference - 1.0).abs() < 1e-9,
        "{line}"
    );
    assert!((number(line, "standard_error") / error - 1.0).abs() < 1e-9, "{line}");
}

#[test]
fn no_old_model_passes_and_too_few_rows_do_not() {
    let scratch = with_old_model();
    let (line, message) = scratch.exits(4, &format!("cp old new; head -n 21 test.csv | {GATE} -"));
    assert!(line.contains("\"too_few_rows\"") && message.contains("20 rows are too few"), "{line}{message}");
    // One heavy row leaves the others no say.
    let weighted = "awk '{ print $0 \",\" (NR == 1 ? \"w\" : NR == 2 ? 1e6 : 1) }' test.csv";
    scratch.exits(4, &format!("{weighted} | {GATE} - --weight w"));
    scratch.refuses(&format!("head -n 1 test.csv | {GATE} -"), "no row has a value");

    let (line, message) = scratch.exits(0, &format!("rm old; {GATE} test.csv"));
    assert!(
        line.contains("\"no_old_model\"") && message.contains("old: there is no old model yet"),
        "{message}"
    );
    scratch
        .refuses("pgbm-inspect --model new --against gone/old --input test.csv", "gone/old: cannot read it");
    scratch.refuses(&format!("head -c 99 new >old; {GATE} test.csv"), "old: this model is damaged");
}

#[test]
fn models_may_differ_in_their_classes_but_not_in_their_target() {
    let scratch = with_old_model();
    let fit = "pgbm-fit --n-estimators 10 --max-leaves 4 --target Marital --train";
    scratch.exits(0, &format!("{fit} train.csv --model new"));
    scratch.refuses(
        &format!("{GATE} test.csv"),
        "forecasts the classes of \"Marital\", and the old one the amount of \"Price\"",
    );
    scratch.exits(0, &format!("grep -v separated train.csv | {fit} - --model old; {GATE} test.csv"));
    scratch.exits(4, "pgbm-inspect --model old --against new --input test.csv");
}
