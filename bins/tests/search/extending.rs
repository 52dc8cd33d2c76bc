//! Changing a study: each change is made, or all are refused.

use serde_json::{Value, json};

use crate::lab::{ECHO, Lab};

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
