//! Tables without a header, such as HIGGS.csv.

use crate::columns::{FIT, table};
use crate::scratch::Scratch;

/// The target, which comes first, is 1 where the last column is above 3.
fn higgs(header: &str) -> String {
    let text = table(header, |row| {
        format!("{:.3e},{:.3e},{:.3e}", f64::from(row % 7 > 3), row as f64 / 9.0, (row % 7) as f64)
    });
    text.trim_start().to_owned()
}

#[test]
fn a_first_row_of_numbers_is_a_row() {
    let scratch = Scratch::empty();
    let outcome = |text: &str, target: &str| {
        scratch.write("t", text);
        let rows =
            scratch.json(&format!("{FIT} --train t --valid t --model model --target {target}"))[0]["rows"]
                .take();
        (rows, scratch.json("pgbm-predict --model model --input t"))
    };
    let expected = outcome(&higgs("label,a,b"), "label");
    assert_eq!(expected.0, 60);
    for (header, target) in [("", "0"), ("", "x0"), ("", "-3"), ("label,a,b", "0"), ("0,1,2", "0")] {
        assert!(outcome(&higgs(header), target) == expected, "{header:?} {target}");
    }
    assert!(outcome(&higgs("").replace(',', ";").replace('.', ","), "0") == expected);
    scratch.refuses(
        &format!("{FIT} --train t --model model"),
        "it has no header, so give a position from 0 to 2",
    );
}

#[test]
fn predicts_with_or_without_the_target_column() {
    let scratch = Scratch::empty();
    assert!(scratch.report_of(&higgs(""), "--target 0").starts_with("Columns of t, which has no header:"));
    for later in ["0,2,6\n1,2,1\n", "2,6\n2,1\n", "x2,x1\n6,2\n1,2\n", "0,1,6\n0,1,2\n"] {
        assert_eq!(scratch.rounded_means(later, ""), [1.0, 0.0], "{later}");
    }
    assert_eq!(scratch.json("echo 2.50,6 | pgbm-predict --model model --input - --keep 0")[0]["0"], "2.50");
    scratch.refuses(
        "echo 1,2,3,4 | pgbm-predict --model model --input -",
        "4 columns, which do not match the 3",
    );
    scratch
        .refuses("echo 2,6 | pgbm-inspect --model model --input -", "too few columns to hold the target x0");

    scratch.report_of(&higgs(""), "--target 0 --ignore 1");
    for later in ["0,2,6\n1,2,1\n", "2,6\n2,1\n", "6\n1\n"] {
        assert_eq!(scratch.rounded_means(later, ""), [1.0, 0.0], "{later}");
    }
    scratch.report_of(&higgs("label,a,b"), "--target label");
    scratch
        .refuses("echo 2,6 | pgbm-predict --model model --input -", "it has no header, and the model finds");
}

#[test]
fn a_first_row_that_could_be_either_needs_a_flag() {
    let scratch = Scratch::empty();
    scratch.write("t", table("", |row| ["red,10", "blue,20"][row % 2].to_owned()).trim_start());
    let fit = format!("{FIT} --train t --target 1 --model model");
    scratch
        .refuses(&fit, "t: its first row could be names or values; say which with --header or --no-header");
    assert_eq!(scratch.json(&format!("{fit} --header"))[0]["rows"], 59);
    assert_eq!(scratch.json(&format!("{fit} --no-header"))[0]["rows"], 60);
    assert_eq!(scratch.rounded_means("blue\nred\n", ""), [20.0, 10.0]);
}

#[test]
fn names_that_are_numbers_stay_names() {
    let scratch = Scratch::empty();
    scratch.report_of(&higgs("0,1,2"), "--target 0");
    assert_eq!(scratch.rounded_means("2,1\n6,2\n1,2\n", ""), [1.0, 0.0]);
}
