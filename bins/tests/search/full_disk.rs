//! A store whose disk fills up, on a small tmpfs in a namespace.

use serde_json::{Value, json};

use crate::lab::{Lab, X, column};
use muster_testing::shell::json_lines;

/// Runs `script` with a store of a megabyte. `fill` fills it, and `free_after WORDS` empties it once `log` has those.
fn on_small_disk(lab: &Lab, script: &str) -> Vec<Value> {
    let preamble = "mkdir store; mount -t tmpfs -o size=1m none store
        fill() { cat /dev/zero > store/ballast 2>/dev/null || true; }
        free_after() { until grep -qs \"$1\" log; do sleep 0.05; done; rm store/ballast; wait $!; }";
    lab.write("script", format!("{preamble}\n{script}"));
    lab.json("unshare --map-root-user --mount bash -eo pipefail script")
}

#[test]
fn a_full_disk_in_a_namespace_loses_no_result() {
    let lab = Lab::new();
    let script = format!(
        "mkdir store; mount -t tmpfs -o size=256k none store
         fill() {{ cat /dev/zero > store/ballast 2>/dev/null || true; }}
         tpe-suggest {X} 3 | trial-run -- echo 1 > result
         fill
         trial-push < result 2> gave-up &
         until grep -qs 'is kept in' gave-up; do sleep 0.05; done
         kill $!
         wait $! || echo $? >> gave-up
         rm store/ballast
         tpe-suggest --follow | trial-run -- sh -c '[ {{trial}} = 3 ] || cat /dev/zero > store/ballast; echo {{trial}}' | trial-push 2> waited >/dev/null &
         until grep -q 'is kept in' waited; do sleep 0.05; done
         rm store/ballast
         wait $!
         tpe-study trials"
    );
    lab.write("script", script);
    let trials: Vec<Value> = json_lines(&lab.says(
        0,
        "unshare --map-root-user --mount bash -eo pipefail script",
        "recorded 1 result",
    ));
    assert_eq!(
        (column(&trials, "/metrics/loss"), column(&trials, "/attempt")),
        (json!([1, 2, 3]), json!([1, 1, 1]))
    );
    assert!(lab.read("gave-up").contains("No space left") && lab.read("gave-up").ends_with("\n1\n"));
    assert_eq!(std::fs::read_dir(lab.path("state/muster/outbox")).unwrap().count(), 0);
}

#[test]
fn a_full_disk_in_a_namespace_is_waited_out_at_the_start_of_a_study_and_of_a_trial() {
    let script = format!(
        "fill; tpe-suggest {X} 1 > line 2> log & free_after 'Trying again'; rm log
         fill; trial-run -- echo 1 < line > result 2> log & free_after 'Trying again'
         trial-push < result"
    );
    assert_eq!(column(&on_small_disk(&Lab::new(), &script), "/metrics/loss"), json!([1]));
}

#[test]
fn a_command_that_fails_on_a_full_disk_in_a_namespace_runs_again() {
    let trial = "sh -c '[ -e filled ] || cat /dev/zero > store/ballast 2>/dev/null; touch filled; echo x > {dir}/model && echo 1'";
    let script = format!(
        "tpe-suggest {X} 1 --follow | trial-run -- {trial} 2> log | trial-push & free_after 'Trying again'"
    );
    assert_eq!(column(&on_small_disk(&Lab::new(), &script), "/metrics/loss"), json!([1]));
}

#[test]
fn gc_frees_a_full_disk_in_a_namespace() {
    let script = format!(
        "tpe-suggest {X} 3 --follow | trial-run -- sh -c 'seq 9999 > {{dir}}/model; echo {{x}}' | trial-push > pushed
         fill; tpe-study gc; tpe-study gc --keep-best 1"
    );
    assert_eq!(column(&on_small_disk(&Lab::new(), &script), "/disk/folders"), json!([3, 1]));
}
