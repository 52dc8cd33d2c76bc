//! What the user knows: defaults, and earlier studies.

use serde_json::json;

use crate::lab::{ECHO, Lab, numbers};

#[test]
fn a_search_starts_at_the_defaults_and_keeps_to_the_steps_of_a_log_scale() {
    let lab = Lab::new();
    let space = "--param 'x=8..1024:log:8 default 640' --param 'act=relu,gelu default gelu' --param 'lr=0.003..0.8:log default 0.1'";
    let trials = lab.json(&format!("tpe-suggest {space} --trials 15 --follow | {ECHO}"));
    assert_eq!(trials[0]["params"], json!({"x": 640, "act": "gelu", "lr": 0.1}));
    assert_eq!(
        lab.one(&format!("tpe-suggest {space} --trials 15 --dry-run 1"))["params"],
        trials[0]["params"]
    );
    assert!(numbers(&trials, "/params/x").iter().all(|x| x % 8.0 == 0.0));
    assert_eq!(lab.one("tpe-study best --params")["x"], 8);
    lab.says(
        2,
        "tpe-suggest --dry-run --trials 1 --param 'x=1..9 default 10'",
        "default \"10\" is outside 1..9",
    );
}

#[test]
fn a_warm_study_starts_at_the_earlier_best_and_counts_only_its_own_trials() {
    let lab = Lab::new();
    lab.json(&format!(
        "tpe-suggest --study monday --param x=3..999 --param gone=a,b --trials 12 --follow | {ECHO}"
    ));
    let best = lab.one("tpe-study best --study monday --params");
    let node = "tpe-suggest --param x=1..999 --param new=0..2 --trials 7 --follow --warm-from";
    lab.says(2, &format!("{node} mondy"), "did you mean \"monday\"");
    lab.says(2, &format!("{node} monday --maximize accuracy"), "needs the metric \"accuracy\"");
    lab.says(2, "tpe-study init --param y=1..9 --trials 7 --warm-from monday", "none of its trials lies in");
    let trials = lab.json(&format!("{node} monday | {ECHO}"));
    assert_eq!((trials.len(), &trials[0]["params"]["x"]), (7, &best["x"]));
    assert_eq!(lab.status()["trials"], 7);
}

#[test]
fn each_night_learns_from_the_one_that_it_archives() {
    let lab = Lab::new();
    let settings = json!({"max_trials": 8, "trials_load_method": "cold_start"});
    lab.write("c.json", json!({"warm_from": lab.tag, "optimizer": {"params": settings}}));
    let night = format!("tpe-suggest --config c.json --param x=0.0..1 --follow | {ECHO}");
    let least = numbers(&lab.json(&night), "/params/x").into_iter().fold(1.0, f64::min);
    assert_eq!(lab.json(&night)[0]["params"]["x"], least);
}
