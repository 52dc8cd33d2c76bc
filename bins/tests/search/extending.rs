//! Changing a study: each change is made, or all are refused.

use serde_json::{Value, json};

use crate::lab::{ECHO, Lab, column};

const NODE: &str = "tpe-suggest --config c.json --follow | trial-run -- echo {x} | trial-push";

fn config(lab: &Lab, high: u32, budget: u32, mut more: Value) {
    more["space"] = json!({"x": {"type": "int", "low": 1, "high": high}});
    more["optimizer"]["params"]["max_trials"] = budget.into();
    lab.write("c.json", more);
}

#[test]
fn a_config_brings_its_space_budgets_points_constraints_and_target() {
    for amount in ["", "--to 9"] {
        let lab = Lab::new();
        config(&lab, 2, 2, json!({}));
        lab.json(NODE);
        let changes = json!({
            "first": [{"x": 1}, {"x": 777}, {"x": 888}], "constraints": {"loss": {"min": 700}},
            "objective": {"minimize": "loss", "target": 800}, "optimizer": {"params": {"max_minutes": 50, "seed": 5}},
        });
        config(&lab, 999, 9, changes);
        let status = lab.one(&format!("tpe-study extend --config c.json {amount}"));
        assert_eq!(status["max_trials"], 9);
        assert_eq!((&status["seed"], &status["max_minutes"]), (&json!(5), &json!(50.0)));
        assert_eq!(lab.one(NODE)["params"]["x"], 777);
        assert_eq!(lab.one("tpe-study best")["params"]["x"], 777);
    }
}

#[test]
fn a_change_that_finished_trials_cannot_be_judged_by_is_refused_whole() {
    let lab = Lab::new();
    config(&lab, 2, 2, json!({}));
    lab.json(NODE);
    for (budget, change, words) in [
        (9, json!({"objective": {"maximize": "loss"}}), "cannot change from \"minimize loss\""),
        (9, json!({"constraints": {"size": {"max": 1}}}), "trial 1 lacks"),
        (9, json!({"baseline": {"x": 1}}), "the baseline cannot change"),
        (9, json!({"first": [{"x": 100}]}), "outside 1..9"),
        (1, json!({}), "has 2 trials already"),
    ] {
        config(&lab, 9, budget, change);
        lab.says(2, "tpe-study extend --config c.json", words);
    }
    assert_eq!(lab.status()["max_trials"], 2);
}

#[test]
fn a_pruner_can_be_added_and_taken_away() {
    let lab = Lab::new();
    config(&lab, 9, 9, json!({}));
    lab.one("tpe-study init --config c.json");
    for (change, has_pruner) in [(json!({"pruner": {"type": "median"}}), true), (json!({}), false)] {
        config(&lab, 9, 9, change);
        let (_, stderr) = lab.exits(0, &format!("tpe-study extend --config c.json; tpe-suggest | {ECHO}"));
        assert_eq!(stderr.contains("the pruner saw no progress"), has_pruner);
    }
}

#[test]
fn a_node_that_joins_has_its_first_point_tried_once() {
    let lab = Lab::new();
    config(&lab, 99_999, 4, json!({"optimizer": {"params": {"seed": 1}}}));
    lab.json(&format!("tpe-suggest --config c.json | {ECHO}"));
    let node = format!("tpe-suggest --config c.json --first '{{\"x\": 1234}}' | {ECHO}");
    assert_eq!([0, 1].map(|_| lab.one(&node)["params"]["x"] == 1234), [true, false]);
}

#[test]
fn flags_narrow_a_range_add_a_parameter_and_say_so() {
    let lab = Lab::new();
    let node = "tpe-suggest --param x=1..4 --first '{\"x\":2}' --trials 4 --follow | trial-run -- echo {x} | trial-push";
    lab.json(node);
    for (flags, words) in [
        ("--was x=2", "no trial lacks \"x\""),
        ("--param y=0,5 --was y=6", "\"y\" is \"6\", outside"),
        ("--param y=0,5 --was z=5", "no parameter \"z\""),
        ("--param y=0,5 --first '{\"x\":9,\"y\":0}'", "outside 1..4"),
        ("--no-constraint size", "no constraint on \"size\""),
        ("--constraint 'size<3'", "trial 1 lacks"),
    ] {
        lab.says(2, &format!("tpe-study extend 9 {flags}"), words);
    }
    let status =
        lab.one(r#"tpe-study extend 9 --param x=2..4 --param y=0,5 --was y=5 --first '{"x":4,"y":0}'"#);
    let changed = [
        "x was 1..4, and is now 2..4",
        "y is new: [0,5]",
        "the budget in trials was 4, and is now 13",
        "4 earlier trials now have y = 5",
        "1 earlier trials are outside the space: they keep their results, and may still be the best",
        r#"{"x":4,"y":0} will be tried next"#,
    ];
    assert_eq!(status["changed"], json!(changed));
    // The same line goes on, and runs only the points that no trial has had.
    let added = lab.json(node);
    assert_eq!((column(&added, "/params/y"), &added[0]["params"]["x"]), (json!([0, 0, 0]), &json!(4)));
    assert_eq!(lab.one("tpe-study best --params"), json!({"x": 1, "y": 5}));
    assert_eq!(lab.one("tpe-study extend --param x=2..4 --was y=5")["changed"], json!([]));
}

#[test]
fn a_long_study_finds_its_best_under_new_constraints() {
    let lab = Lab::new();
    lab.one("tpe-study init --param x=1..9999 --trials 2001");
    let line = r#"{\"params\":{\"x\":%d},\"metrics\":{\"loss\":%d,\"ms\":%d}}\n"#;
    lab.exits(
        0,
        &format!(r#"seq 2000 | awk '{{ printf "{line}", $1, $1, 2000 - $1 }}' | trial-push --import"#),
    );
    for (flags, best) in
        [("--constraint 'ms<1000'", 1001), ("--constraint 'ms<=500'", 1500), ("--no-constraint ms", 1)]
    {
        assert_eq!(lab.one(&format!("tpe-study extend {flags}"))["best"]["params"]["x"], best);
    }
    lab.one("tpe-study extend --constraint 'ms<1000'");
    assert_eq!(lab.one("tpe-suggest --param x=1..9999 --trials 2001")["trial"], 2001);
}
