//! Input at and past the stated limits.

use serde_json::json;

use crate::lab::{ECHO, Lab, X};

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

#[track_caller]
fn refuses(lab: &Lab, line: &str, words: &str) {
    let (_, stderr) = lab.exits(2, line);
    assert!(stderr.contains(words) && stderr.len() < 2000, "{line}\n{stderr:.3000}");
}

#[test]
fn a_value_that_is_too_deep_to_be_read_back_is_never_stored() {
    let lab = Lab::new();
    let config = |choice: usize, unused: usize| {
        let space = format!(r#"{{"v": {{"type": "categorical", "choices": [{}]}}}}"#, nested(choice));
        lab.write("c.json", format!(r#"{{"space": {space}, "engine": {}}}"#, nested(unused)));
        "tpe-suggest --config c.json --trials 1"
    };
    refuses(&lab, config(1, 200), "recursion limit");
    refuses(&lab, config(122, 1), "nested too deeply");
    lab.exits(0, config(120, 1));
    let result = |levels| {
        lab.write("line", format!(r#"{{"trial": 1, "metrics": {{"loss": 1}}, "mine": {}}}"#, nested(levels)));
        "trial-push < line"
    };
    refuses(&lab, result(125), "nested too deeply");
    lab.exits(0, result(120));
    assert_eq!(lab.status()["complete"], 1);
}

#[test]
fn endless_or_huge_input_is_refused_in_few_words() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 2 | {ECHO}"));
    refuses(&lab, "trial-push --import < /dev/zero", "limit of 16 MiB");
    let long = "é".repeat(500_000);
    lab.write("line", json!({"params": long}));
    refuses(&lab, "trial-run -- true < line", "make it an object");
    lab.write("line", json!({"params": {"x": long}, "metrics": {}}));
    refuses(&lab, "trial-push --import < line", "widen the space");
    lab.write(
        "c.json",
        json!({"space": {"x": {"type": "categorical", "choices": Vec::from_iter(0..10_000)}}}),
    );
    refuses(&lab, "tpe-suggest --config c.json", "use another --study");
}

#[test]
fn the_score_at_the_end_of_a_huge_line_is_read() {
    let lab = Lab::new();
    let trial = r"sh -c 'echo loss=9; head -c 1100000 /dev/zero | tr \\0 .; echo loss=2'";
    assert_eq!(
        lab.one(&format!(r"tpe-suggest {X} 1 | trial-run --regex 'loss=(\S+)' -- {trial}"))["metrics"]["loss"],
        2
    );
}
