//! Objectives, constraints, targets, conditions and given points, through whole pipelines.

use serde_json::{Value, json};

use crate::lab::{Lab, column, numbers};

/// Runs a study of `x` whose metrics are `up`, which is x, and `down`, which is 1 - x.
fn search(lab: &Lab, mut config: Value, trials: u32) -> Vec<Value> {
    config["space"] = json!({"x": {"type": "float", "low": 0, "high": 1}});
    lab.write("c.json", config);
    let trial = r#"awk -v x={x} 'BEGIN { printf "{\"up\": %.17g, \"down\": %.17g}", x, 1 - x }'"#;
    lab.json(&format!(
        "tpe-suggest --config c.json --trials {trials} --seed 1 --follow | trial-run -- {trial} | trial-push"
    ))
}

#[test]
fn the_search_maximises_up_to_a_constraint() {
    let lab = Lab::new();
    search(&lab, json!({"objective": {"maximize": "up"}, "constraints": {"down": {"min": 0.4}}}), 30);
    let best = lab.one("tpe-study best")["params"]["x"].as_f64().unwrap();
    assert!((0.58..=0.6).contains(&best), "{best}");
}

#[test]
fn with_nothing_feasible_the_closest_is_given_and_marked() {
    let lab = Lab::new();
    let trials =
        search(&lab, json!({"objective": {"minimize": "up"}, "constraints": {"down": {"max": -1}}}), 5);
    let closest: Value = serde_json::from_str(&lab.says(4, "tpe-study best", "none meets")).unwrap();
    assert_eq!(closest["params"]["x"], numbers(&trials, "/params/x").into_iter().fold(0.0, f64::max));
}

#[test]
fn a_target_ends_the_study() {
    let lab = Lab::new();
    let values =
        numbers(&search(&lab, json!({"objective": {"maximize": "up", "target": 0.95}}), 100), "/metrics/up");
    assert_eq!(values.iter().position(|&up| up >= 0.95), Some(values.len() - 1));
    assert_eq!(lab.status()["ending"], "target");
}

#[test]
fn several_objectives_give_a_front() {
    let (rivals, allies) = (Lab::new(), Lab::new());
    search(&rivals, json!({"objective": {"minimize": ["up", "down"]}}), 14);
    search(&allies, json!({"objective": {"minimize": "up", "maximize": "down"}}), 8);
    assert_eq!((rivals.json("tpe-study best").len(), allies.json("tpe-study best").len()), (14, 1));
}

#[test]
fn given_points_come_first_and_the_winner_can_be_run_again() {
    let lab = Lab::new();
    let trials = search(&lab, json!({"objective": {"minimize": "up"}, "first": [{"x": 0.25}, {"x": 0}]}), 4);
    assert_eq!(column(&trials[..2], "/params/x"), json!([0.25, 0.0]));
    let again = lab.one("tpe-study best | trial-run --repeats 3 -- echo {repeat}");
    assert_eq!(
        (&again["trial"], &again["metrics"]["loss"], &again["metrics"]["loss_sd"]),
        (&json!(2), &json!(2.0), &json!(1.0))
    );
}

#[test]
fn an_inactive_parameter_is_absent_and_its_argument_dropped() {
    let lab = Lab::new();
    let space =
        "--param opt=sgd,adam --param 'momentum=0.0..1 if opt=sgd' --param lr=0.0..1 --trials 20 --seed 1";
    let trials = lab.json(&format!("tpe-suggest {space} --follow | trial-run -- sh -c 'echo $#' {{lr}} {{opt}} --m={{momentum}} | trial-push"));
    for trial in &trials {
        let is_sgd = trial["params"]["opt"] == "sgd";
        assert_eq!(
            (trial["params"].get("momentum").is_some(), &trial["metrics"]["loss"]),
            (is_sgd, &json!(1 + u8::from(is_sgd)))
        );
    }
    assert_eq!(crate::lab::distinct(&trials, "/params/opt"), 2);
}

#[test]
fn results_that_lack_the_objective_fail_and_stop_the_node() {
    let lab = Lab::new();
    let node = "tpe-suggest --param x=0.0..1 --maximize accuracy --trials 50 --follow | trial-run -- echo '{\"acuracy\": 1}' | trial-push";
    lab.says(1, node, "did you mean \"acuracy\"?");
    assert_eq!(lab.status()["failed"], 5);
}

#[test]
fn the_folders_of_exactly_the_front_are_kept_as_it_moves() {
    let lab = Lab::new();
    let trial = r#"echo '{"a": {x}, "b": {y}}'"#;
    let study =
        "--param x=0.0..1 --param y=0.0..1 --minimize a --minimize b --trials 25 --seed 2 --sampler random";
    lab.json(&format!("tpe-suggest {study} --follow | trial-run -- {trial} | trial-push --keep-best 1"));
    let mut front = numbers(&lab.json("tpe-study best"), "/trial");
    front.sort_by(f64::total_cmp);
    assert!(front.len() > 1);
    assert_eq!(numbers(&lab.json("ls store/*/trials | sort -n"), ""), front);
}
