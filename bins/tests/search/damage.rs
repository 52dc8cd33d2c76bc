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
    lab.exits(0, "find store -type d | while read -r folder; do echo '{\"half' > $folder/notes.json; done; echo x > store/*/files/summary.json");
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
    let replaced = fs::read_to_string(record(&lab, 1)).unwrap().replacen("\"id\":\"", "\"id\":\"other", 1);
    fs::write(record(&lab, 1), replaced).unwrap();
    assert_eq!(lab.one("tpe-suggest")["trial"], 2);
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
    fs::write(record(&lab, 1), r#"{"format":2,"shape":"unknown"}"#).unwrap();
    lab.says(2, &format!("tpe-suggest {X} 3"), "upgrade Muster");
    assert!(!record(&lab, 2).exists());
}

#[test]
fn a_study_of_format_1_opens_whole_and_goes_on() {
    for remove_summary in ["true", "rm store/old/files/summary.json"] {
        let lab = Lab::new();
        lab.exits(
            0,
            &format!("cp -r {}/../testdata/store-v1 store; {remove_summary}", env!("CARGO_MANIFEST_DIR")),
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
