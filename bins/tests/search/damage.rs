//! Stores that were damaged, littered, or written by another release.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::lab::{ECHO, Lab, X, column, distinct};

fn record(lab: &Lab, position: u32) -> PathBuf {
    lab.path(&format!("store/{}/log/{position:010}.json", lab.tag))
}

/// Optuna's issue 5138: a garbled journal would not load.
#[test]
fn any_torn_record_is_reported_and_the_study_goes_on() {
    // The definition, then a start and a result for each of three trials.
    for position in 0..7 {
        let lab = Lab::new();
        lab.json(&format!("for _ in 1 2 3; do tpe-suggest {X} 6 --lease 0.2 | {ECHO}; done"));
        let whole = fs::read(record(&lab, position)).unwrap();
        fs::write(record(&lab, position), &whole[..whole.len() / 2]).unwrap();
        lab.says(
            0,
            &format!("tpe-suggest {X} 6 --follow | {ECHO}"),
            &format!("{position:010}.json is damaged"),
        );
        let trials = lab.trials();
        assert_eq!(
            (column(&trials, "/state"), distinct(&trials, "/params")),
            (json!(vec!["complete"; 6]), 6),
            "record {position}"
        );
    }
}

#[test]
fn foreign_files_are_reported_and_left_alone() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 3 | {ECHO}; tpe-study gc"));
    lab.exits(0, "find store -type d | while read -r folder; do echo '{\"half' > $folder/notes.json; done; echo x | tee store/*/files/summary.json");
    let (lines, stderr) = lab.exits(0, &format!("tpe-suggest --follow | {ECHO}"));
    assert!(
        lines.lines().count() == 2 && stderr.contains("log/notes.json") && stderr.contains("summary.json"),
        "{stderr}"
    );
    lab.one("tpe-study gc");
    assert!(lab.json("tpe-study list").len() == 1 && record(&lab, 0).with_file_name("notes.json").exists());
}

#[test]
fn a_record_that_follows_a_lost_one_is_void() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 3; tpe-study stop"));
    // As if a server had crashed, lost record 1, and given its place to another writer.
    lab.exits(0, "cp -r store rival; rm rival/*/log/000000000[12].json; tpe-suggest --store rival");
    fs::copy(lab.path(&format!("rival/{}/log/0000000001.json", lab.tag)), record(&lab, 1)).unwrap();
    assert!(lab.says(0, "tpe-study status", "0000000002.json is damaged").contains("\"ending\":null"));
}

#[test]
fn a_changed_record_or_summary_is_not_believed_and_its_trial_runs_again() {
    let lab = Lab::new();
    let node = format!("tpe-suggest {X} 3 --follow | trial-run -- echo 0.{{trial}} | trial-push");
    lab.exits(
        0,
        &format!("{node}; tpe-study gc; sed -i 's/\"loss\":0.3/\"loss\":0.0/' store/*/files/summary.json"),
    );
    assert!(lab.says(0, "tpe-study status", "summary.json").contains("\"loss\":0.1"));

    // The winner's result, behind a sound summary.
    lab.exits(0, "tpe-study gc; sed -i 's/\"loss\":0.1/\"loss\":0.0/' store/*/log/*");
    assert!(lab.says(1, "tpe-study best", "run the search again").contains("\"loss\":0.2"));
    assert_eq!(lab.one(&node)["trial"], 1);
    assert_eq!(lab.one("tpe-study best")["metrics"]["loss"], 0.1);
}

#[test]
fn after_a_torn_segment_the_search_makes_up_its_budget_and_all_views_agree() {
    let lab = Lab::new();
    let node = format!("tpe-suggest {X} 101 --sampler random --follow | {ECHO}");
    lab.json(&node);
    // With the summary left as it is, and with the definition and four trials and a half gone from the log.
    lab.exits(0, r"sed -i '1,9s/.*//; 11s/.\{9\}$//' store/*/log/0000000000.segment");
    assert_eq!(lab.says(0, &node, "is damaged").lines().count(), 5);
    assert_eq!(column(&lab.trials(), "/state"), json!(vec!["complete"; 101]));
    assert_eq!(lab.status()["complete"], 101);
}

#[test]
fn a_node_at_work_learns_of_damage_that_another_has_found() {
    let lab = Lab::new();
    let trial =
        "sh -c 'echo >> runs; [ {trial} = 1 ] || until [ -e go ]; do sleep 0.02; done; echo 0.{trial}'";
    let node = lab.start("node", &format!("tpe-suggest {X} 2 --follow | trial-run -- {trial} | trial-push"));
    lab.await_lines("runs", 2);
    lab.exits(
        0,
        "sed -i 's/\"loss\":0.1/\"loss\":0.0/' store/*/log/0000000002.json; tpe-study extend 1; touch go",
    );
    node.ends(0);
    assert_eq!(column(&lab.trials(), "/metrics/loss"), json!([0.1, 0.2, 0.3]));
}

#[test]
fn a_result_never_lands_in_a_later_study_of_the_same_name() {
    let lab = Lab::new();
    lab.exits(
        0,
        &format!("tpe-suggest {X} 3 | trial-run -- echo 1 > result; rm -r store; tpe-suggest {X} 3"),
    );
    lab.says(2, "trial-push < result", "an earlier study of that name");
}

#[test]
fn a_newer_format_is_refused_and_not_overwritten() {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init {X} 3"));
    fs::write(record(&lab, 1), r#"{"format":3,"shape":"unknown"}"#).unwrap();
    lab.says(2, &format!("tpe-suggest {X} 3"), "upgrade Muster");
    assert!(!record(&lab, 2).exists());
}

#[test]
fn a_study_of_each_format_opens_whole_and_goes_on() {
    let summaries = ["true", "rm store/old/files/summary.json"];
    for (format, remove_summary) in [1, 2].into_iter().flat_map(|format| summaries.map(|line| (format, line)))
    {
        let lab = Lab::new();
        lab.exits(
            0,
            &format!(
                "cp -r {}/../testdata/store-v{format} store; {remove_summary}",
                env!("CARGO_MANIFEST_DIR")
            ),
        );
        let (status, stderr) = lab.exits(0, "tpe-study status --study old");
        assert!(
            status.contains(r#""trials":6,"complete":3,"failed":1,"pruned":1,"running":0,"waiting":1"#)
                && stderr.is_empty(),
            "{status}{stderr}"
        );
        let best = lab.one("tpe-study best --study old");
        assert_eq!(
            (&best["params"], &best["metrics"]["loss"]),
            (&json!({"x": 0.25, "kind": "b", "n": 3}), &json!(0.25))
        );
        let resumed = lab.json(&format!("tpe-suggest --study old --follow | {ECHO}"));
        assert_eq!(
            (column(&resumed, "/trial"), resumed[1]["params"] != best["params"]),
            (json!([6, 7]), true)
        );
    }
}
