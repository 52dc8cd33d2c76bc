//! POT's four `trials_load_method`s. None of them deletes anything.

use serde_json::{Value, json};

use crate::lab::{ECHO, Lab, column, numbers};
use crate::multinode;

on_both_stores!(cold_start_archives_only_what_is_over_or_abandoned);

fn config(lab: &Lab, method: &str, high: u32, budget: u32) -> &'static str {
    let space = json!({"x": {"type": "float", "low": 0, "high": high}});
    lab.write("c.json", json!({"space": space, "optimizer": {"params": {"max_trials": budget, "trials_load_method": method}}}));
    "tpe-suggest --config c.json"
}

fn archives(lab: &Lab) -> Vec<Value> {
    let is_archive = |study: &Value| study["study"].as_str().unwrap().starts_with(&format!("{}@20", lab.tag));
    lab.json("tpe-study list").into_iter().filter(is_archive).collect()
}

fn cold_start_archives_only_what_is_over_or_abandoned(lab: &Lab) {
    let suggest = config(lab, "cold_start", 1, 2);
    let unfinished = lab.json(&format!("{suggest} | {ECHO}; {suggest} | {ECHO}"));
    assert_eq!((column(&unfinished, "/trial"), archives(lab).len()), (json!([1, 2]), 0));

    lab.write("running", lab.says(0, suggest, "archived"));
    let archived = lab.json(&format!("tpe-study trials --study {}", archives(lab)[0]["study"]));
    assert_eq!(column(&archived, "/metrics"), column(&unfinished, "/metrics"));

    let other = config(lab, "cold_start", 9, 2);
    lab.says(2, other, "has another config");
    lab.one("tpe-study requeue 1");
    lab.says(0, other, "archived");
    // A straggler's result goes to the study that it was running for.
    lab.one("sed 's/}$/,\"metrics\":{\"loss\":1}}/' running | trial-push");
    assert_eq!((column(&archives(lab), "/complete"), &lab.status()["complete"]), (json!([2, 1]), &json!(0)));
}

#[test]
fn warm_start_goes_on_in_the_saved_space_to_the_new_budget() {
    let lab = Lab::new();
    lab.json(&format!("{} --follow | {ECHO}", config(&lab, "warm_start", 1, 2)));
    lab.says(0, &format!("{} --follow | {ECHO}", config(&lab, "warm_start", 1000, 6)), "as it was saved");
    let points = numbers(&lab.trials(), "/params/x");
    assert!(points.len() == 6 && points.iter().all(|&x| x <= 1.0));
}

#[test]
fn fine_tune_searches_anew_around_the_best() {
    let lab = Lab::new();
    lab.json(&format!("{} --first '{{\"x\": 0}}' --follow | {ECHO}", config(&lab, "fine_tune", 8, 3)));
    let suggest = config(&lab, "fine_tune", 8, 9);
    lab.json(&format!("{suggest} | {ECHO}; {suggest} --follow | {ECHO}"));
    let points = numbers(&lab.trials(), "/params/x");
    assert!(points.len() == 9 && points[0] == 0.0 && points.iter().all(|&x| x <= 1.0), "{points:?}");
    assert_eq!(archives(&lab).len(), 1);
}

#[test]
fn fine_tune_leaves_unquantised_layers_so_and_eval_rebuilds_the_best() {
    let lab = Lab::new();
    let server = |method| {
        multinode::set_up(&lab, "peer", &format!(r#""trials_load_method": "{method}""#));
        multinode::line("server")
    };
    lab.says(2, &server("eval"), "there is no study");
    let best = lab.one(&server("cold_start"));
    assert_eq!(lab.one(&server("fine_tune"))["versus_baseline"], best["versus_baseline"]);
    let trials = lab.trials();
    assert_eq!(
        (column(&trials, "/params/d"), &trials[0]["params"]),
        (json!(vec!["fp32"; 8]), &best["params"])
    );

    lab.exits(0, "rm -r trials.log store/*/trials");
    assert_eq!(lab.one(&server("eval"))["metrics"], best["metrics"]);
    assert_eq!((lab.read("trials.log"), lab.trials().len()), ("int8 int8 int8 fp32\n".to_owned(), 8));
}
