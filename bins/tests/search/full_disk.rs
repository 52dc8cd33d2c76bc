//! A store whose disk fills up, on a small tmpfs in a namespace.

use serde_json::json;

use crate::lab::{Lab, column};
use muster_testing::shell::json_lines;

/// The line that runs one of the script's cases.
fn case(lab: &Lab, name: &str) -> String {
    lab.write("script", include_str!("shell/full_disk.sh"));
    format!("unshare --map-root-user --mount bash script {name}")
}

#[test]
fn a_full_disk_in_a_namespace_loses_no_result() {
    let lab = Lab::new();
    let trials = json_lines(&lab.says(0, &case(&lab, "results_are_kept"), "recorded 1 result"));
    assert_eq!(
        (column(&trials, "/metrics/loss"), column(&trials, "/attempt")),
        (json!([1, 2, 3]), json!([1, 1, 1]))
    );
    assert!(lab.read("gave-up").contains("No space left") && lab.read("gave-up").ends_with("\n1\n"));
    assert_eq!(std::fs::read_dir(lab.path("state/muster/outbox")).unwrap().count(), 0);
}

#[test]
fn a_full_disk_in_a_namespace_is_waited_out_at_the_start_of_a_study_and_of_a_trial() {
    let lab = Lab::new();
    assert_eq!(column(&lab.json(&case(&lab, "starts_wait")), "/metrics/loss"), json!([1]));
}

#[test]
fn a_command_that_fails_on_a_full_disk_in_a_namespace_runs_again() {
    let lab = Lab::new();
    assert_eq!(column(&lab.json(&case(&lab, "a_command_runs_again")), "/metrics/loss"), json!([1]));
}

#[test]
fn gc_frees_a_full_disk_in_a_namespace() {
    let lab = Lab::new();
    assert_eq!(column(&lab.json(&case(&lab, "gc_makes_room")), "/disk/folders"), json!([3, 1]));
}
