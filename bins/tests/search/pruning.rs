//! Stopping poor trials from their progress lines.

use serde_json::{Value, json};

use crate::lab::{Lab, column};

fn states(pruner: &Value, objective: &str, points: &[i32]) -> (Lab, Value) {
    let lab = Lab::new();
    let first: Vec<Value> = points.iter().map(|x| json!({"x": x})).collect();
    lab.write("c.json", json!({"pruner": pruner, "first": first, "objective": {objective: "score"}}));
    lab.write("trial", include_str!("shell/report_steps.sh"));
    lab.json(&format!("tpe-suggest --config c.json --param x=-999..999 --trials {} --follow | trial-run -- sh trial {{x}} | trial-push", points.len()));
    let states = column(&lab.trials(), "/state");
    (lab, states)
}

#[test]
fn the_median_pruner_stops_a_poor_trial() {
    let (lab, states) = states(
        &json!({"type": "median", "startup_trials": 2, "warmup_steps": 2}),
        "minimize",
        &[5, 6, 500, 1],
    );
    assert_eq!(states, json!(["complete", "complete", "pruned", "complete"]));
    let pruned = &lab.trials()[2];
    assert_eq!(
        (&pruned["pruned"], &pruned["pruned_at"], &pruned["metrics"]),
        (&json!(true), &json!(2.0), &json!({"score": 500.0}))
    );
}

#[test]
fn halving_stops_a_poor_trial_when_maximising() {
    let (lab, states) = states(&json!({"type": "halving", "min_steps": 3}), "maximize", &[5, -500, 6]);
    assert_eq!(
        (states, &lab.one("tpe-study best")["trial"]),
        (json!(["complete", "pruned", "complete"]), &json!(3))
    );
}

#[test]
fn a_command_without_progress_lines_is_pointed_out_once() {
    let node = "tpe-suggest --param x=0.0..1 --trials 3 --pruner median --follow | trial-run -- echo {x} | trial-push";
    assert_eq!(Lab::new().exits(0, node).1.matches("saw no progress").count(), 1);
}

#[test]
fn the_trainers_progress_lines_work_as_they_are() {
    let lab = Lab::new();
    lab.write("credit.csv", include_str!("../../../testdata/credit.csv"));
    let space = r#"--param lr=0.3,1e-7 --param 'trees=50,1000000' --first '{"lr":0.3,"trees":50}' --first '{"lr":1e-7,"trees":1000000}'"#;
    let fit = "pgbm-fit --train credit.csv --valid credit.csv --target Price --learning-rate {lr} --n-estimators {trees} --early-stopping-rounds 0 --model {dir}/model";
    lab.json(&format!("tpe-suggest {space} --minimize crps --pruner halving --trials 2 --follow | trial-run -- {fit} | trial-push"));
    assert_eq!(column(&lab.trials(), "/state"), json!(["complete", "pruned"]));
}

/// Runs the points in order. `report` is the rest of a progress line, and a trial that `hangs` ends only if pruned.
fn search(mut config: Value, report: &str, hangs: &str, points: &[i32]) -> Value {
    let lab = Lab::new();
    config["first"] = points.iter().map(|x| json!({"x": x})).collect();
    lab.write("c.json", config);
    let line = format!(r#"echo "{{\"step\": $step, {}}}""#, report.replace('\'', "\\\""));
    lab.write("trial", format!("x=$1; for step in 1 2 3; do {line}; done\nif {hangs}; then sleep 600; fi\nsleep 0.3; step=9; {line}"));
    lab.json(&format!("tpe-suggest --config c.json --param x=0..99 --trials {} --follow | trial-run -- sh trial {{x}} | trial-push", points.len()));
    lab.trials()
        .iter()
        .filter(|trial| trial["state"] == "pruned")
        .map(|trial| trial["params"]["x"].clone())
        .collect()
}

#[test]
fn a_trial_on_the_front_is_spared_and_a_dominated_one_is_not() {
    let config = json!({"objective": {"minimize": ["error", "size"]}, "pruner": {"type": "halving", "metric": "error", "min_steps": 2}});
    let report = "'error': $((x < 50 ? 50 - x : x)), 'size': $x";
    assert_eq!(search(config, report, "[ $x = 90 ]", &[40, 10, 90]), json!([90]));
}

#[test]
fn a_trial_outside_the_constraints_stops_no_other() {
    let config = json!({"objective": {"maximize": "score"}, "constraints": {"size": {"max": 20}}, "pruner": {"type": "halving"}});
    assert_eq!(search(config, "'score': $x, 'size': $x", "[ $x = 1 ]", &[90, 20, 1]), json!([1]));
}

#[test]
fn a_watched_loss_points_the_way_that_is_stated_or_that_complete_trials_show() {
    let report = "'val_loss': $((200 - x - step)), 'accuracy': $x";
    for (direction, points) in [(json!(null), &[30, 40, 50, 95, 1][..]), (json!("minimize"), &[30, 95, 1])] {
        let pruner =
            json!({"type": "median", "metric": "val_loss", "direction": direction, "startup_trials": 1});
        let config = json!({"objective": {"maximize": "accuracy"}, "pruner": pruner});
        assert_eq!(search(config, report, "[ $x = 1 ]", points), json!([1]));
    }
}

#[test]
fn a_trial_that_diverges_from_the_lead_is_stopped() {
    let report = "'loss': $([ $x = 1 -a $step != 1 ] && echo NaN || echo $x)";
    assert_eq!(search(json!({"pruner": {"type": "median"}}), report, "[ $x = 1 ]", &[5, 1]), json!([1]));
}

#[test]
fn auto_needs_no_other_key_for_one_objective_or_a_front() {
    let auto = |objective: Value| json!({"pruner": {"type": "auto"}, "objective": objective});
    let report = "'score': $x, 'size': $((x < 10 ? 99 - x : 99))";
    for objective in [json!({"minimize": "score"}), json!({"minimize": ["score", "size"]})] {
        let pruned = search(auto(objective), report, "[ $x = 90 ]", &[6, 5, 4, 3, 2, 90, 1]);
        assert_eq!(pruned, json!([90]));
    }
    Lab::new().says(2, r#"echo '{"pruner":{"type":"auto","min_steps":2}}' > c; tpe-study init --config c --param x=0..9 --trials 2"#, "has only");
}
