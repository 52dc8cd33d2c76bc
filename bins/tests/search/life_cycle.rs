//! Budgets, leases, retries and results, from one node or several.

use serde_json::{Value, json};

use crate::lab::{ECHO, Lab, X, column, distinct, eventually, numbers};

on_both_stores!(
    nodes_in_any_order_run_exactly_the_budget,
    the_first_result_wins,
    a_lost_lease_keeps_its_number_and_fails_the_fifth_time,
    a_finite_space_ends_and_can_be_widened,
    stop_extend_and_requeue_steer_a_study,
    any_text_is_a_tag,
    the_time_budget_is_the_studys,
    only_the_best_folders_are_kept,
);

/// Optuna's issue 3518 and Hyperopt's 410: too many trials, and only one worker busy.
fn nodes_in_any_order_run_exactly_the_budget(lab: &Lab) {
    // No trial ends until all three nodes have one.
    let rest = "trial-run -- sh -c 'touch busy.$1; until [ -e busy.a -a -e busy.b -a -e busy.c ]; do sleep 0.02; done; echo $0' {x}";
    let early = lab.start("a", &format!("tpe-suggest --follow --node a | {rest} a | trial-push"));
    eventually("the early node's note", || lab.read("a.err").contains("waiting for the study"));
    let line =
        |name| format!("tpe-suggest {X} 30 --seed 1 --follow --node {name} | {rest} {name} | trial-push");
    for node in [early, lab.start("b", &line("b")), lab.start("c", &line("c"))] {
        node.ends(0);
    }
    let trials = lab.trials();
    assert_eq!(column(&trials, "/trial"), Value::from_iter(1..=30));
    assert_eq!((distinct(&trials, "/params"), distinct(&trials, "/node")), (30, 3));
    assert_eq!(numbers(&trials, "/metrics/loss"), numbers(&trials, "/params/x"));
    assert_eq!(
        lab.one("tpe-study best")["metrics"]["loss"],
        numbers(&trials, "/params/x").into_iter().fold(1.0, f64::min)
    );
    assert_eq!(lab.says(0, &line("b"), "is over"), "");
    assert_eq!(lab.says(3, "tpe-suggest", "is over"), "");
}

fn the_first_result_wins(lab: &Lab) {
    let line = lab.one(&format!("tpe-suggest {X} 2"));
    lab.says(3, "tpe-study best", "no complete trial");
    // As another program may write it: other order, other spellings, fewer digits, and a field of its own.
    let mine = json!({"metrics": {"loss": 2}, "params": {"x": 0.5}, "trial": 1.0, "study": line["study"], "note": "mine"});
    lab.write("result", &mine);
    assert_eq!(lab.one("trial-push < result"), mine);
    assert_eq!(lab.says(0, "sed 's/:2/:1/' result | trial-push", "already has a result"), "");
    let stored = lab.one("tpe-study best");
    assert_eq!(
        (&stored["params"], &stored["metrics"], &stored["note"]),
        (&line["params"], &json!({"loss": 2}), &json!("mine"))
    );
}

/// Optuna's issue 1641: trials of pre-empted machines run for ever.
fn a_lost_lease_keeps_its_number_and_fails_the_fifth_time(lab: &Lab) {
    let mut attempts = Vec::new();
    for _ in 0..6 {
        attempts.push(lab.one(&format!("tpe-suggest {X} 2 --lease 0.2")));
        eventually("the lease's end", || lab.status()["running"] == 0);
    }
    assert_eq!(column(&attempts, "/trial"), json!([1, 1, 1, 1, 1, 2]));
    assert_eq!(column(&attempts, "/attempt"), json!([1, 2, 3, 4, 5, 1]));
    assert_eq!((distinct(&attempts[..5], "/params"), distinct(&attempts[..5], "/dir")), (1, 1));
    assert_eq!(lab.trials()[0]["failure"], "lost");

    // A survivor takes over, and the result of the node that was presumed dead is not counted again.
    assert_eq!(lab.one(&format!("tpe-suggest --follow | {ECHO}"))["attempt"], 2);
    lab.write("late", json!({"trial": 2, "attempt": 1, "metrics": {"loss": -1}}));
    assert_eq!(lab.says(0, "trial-push < late", "already has a result"), "");
}

/// Optuna's issue 2328: adding a category meant abandoning the study.
fn a_finite_space_ends_and_can_be_widened(lab: &Lab) {
    let node =
        "tpe-suggest --param x=1..3 --param c=a,b --trials 50 --follow | trial-run -- echo {x} | trial-push";
    assert_eq!(lab.says(0, node, "every point of its space was tried").lines().count(), 6);
    let space = |low, choices| json!({"x": {"type": "int", "low": low, "high": 3}, "c": {"type": "categorical", "choices": choices}});
    lab.write("fewer", json!({"x": space(1, json!([]))["x"]}));
    lab.says(2, "tpe-study extend --space fewer", "\"c\" would be dropped");
    lab.write("wider", space(1, json!(["z", "b", "a"])));
    lab.one("tpe-study extend --space wider");
    assert_eq!(column(&lab.json(node), "/params/c"), json!(["z", "z", "z"]));
    assert_eq!(distinct(&lab.trials(), "/params"), 9);
}

/// Hyperopt's issue 270: jobs of killed workers had to be repaired by hand.
fn stop_extend_and_requeue_steer_a_study(lab: &Lab) {
    lab.json(&format!("tpe-suggest {X} 3 | trial-run -- false | trial-push"));
    lab.write("running", lab.one("tpe-suggest"));
    assert_eq!(lab.one("tpe-study stop")["ending"], "stopped");
    lab.says(3, "tpe-suggest", "it was stopped");
    assert_eq!(lab.one(&format!("cat running | {ECHO}"))["trial"], 2);

    assert_eq!(lab.one("tpe-study extend 1")["max_trials"], 4);
    assert_eq!(lab.one("tpe-suggest")["trial"], 3);
    lab.says(2, "tpe-study requeue 2", "trial 2 is complete");
    assert_eq!(
        lab.json("tpe-study requeue; tpe-study requeue 3"),
        [json!({"requeued": [1]}), json!({"requeued": [3]})]
    );
    assert_eq!(column(&lab.json(&format!("tpe-suggest --follow | {ECHO}")), "/trial"), json!([1, 3, 4]));
    let status = lab.status();
    assert_eq!(
        (&status["state"], &status["complete"], &status["failed"]),
        (&json!("over"), &json!(4), &json!(0))
    );
}

fn any_text_is_a_tag(lab: &Lab) {
    let tags =
        ["/../..", "/a", "_a", " $ne\"*", ".тег", &"x".repeat(400)].map(|end| format!("{}{end}", lab.tag));
    for (budget, tag) in (1..).zip(&tags) {
        assert_eq!(
            lab.json(&format!("tpe-suggest --study '{tag}' {X} {budget} --follow | {ECHO}")).len(),
            budget
        );
    }
    let listed = lab.json("tpe-study list");
    for (budget, tag) in (1..).zip(&tags) {
        assert_eq!(listed.iter().find(|study| study["study"] == *tag).unwrap()["complete"], budget);
    }
}

fn the_time_budget_is_the_studys(lab: &Lab) {
    lab.write("c.json", json!({"optimizer": {"params": {"max_minutes": 0.01}}}));
    let node = "tpe-suggest --config c.json --param x=0.0..1 --follow | trial-run -- sh -c 'sleep 0.2; echo 1' | trial-push";
    assert!((1..=4).contains(&lab.says(0, node, "its time is up").lines().count()));
    assert_eq!(lab.says(0, node, "its time is up"), "");
    lab.one("tpe-study extend --minutes 10");
    lab.one("tpe-suggest");
}

fn only_the_best_folders_are_kept(lab: &Lab) {
    let running = lab.one(&format!("tpe-suggest {X} 7"));
    let trial = "sh -c 'head -c 100000 /dev/urandom > $1/model; echo $0' {x} {dir}";
    let mut done = lab
        .json(&format!("tpe-suggest --follow --linger 0 | trial-run -- {trial} | trial-push --keep-best 2"));
    done.sort_by(|one, other| {
        one["params"]["x"].as_f64().partial_cmp(&other["params"]["x"].as_f64()).unwrap()
    });
    let has_folder = |line: &Value| std::path::Path::new(line["dir"].as_str().unwrap()).exists();
    assert_eq!(done.iter().map(has_folder).collect::<Vec<_>>(), [true, true, false, false, false, false]);
    let disk = &lab.status()["disk"];
    assert!(disk["folders"] == 3 && (200_000..400_000).contains(&disk["bytes"].as_u64().unwrap()), "{disk}");
    assert_eq!(lab.one("tpe-study gc --keep-best 1")["removed"]["folders"], 1);
    assert!(has_folder(&done[0]) && has_folder(&running));
}

#[test]
fn a_seed_repeats_a_run_even_across_restarts() {
    let lab = Lab::new();
    let followed =
        |tag, seed| lab.json(&format!("tpe-suggest --study {tag} {X} 16 --seed {seed} --follow | {ECHO}"));
    let one_by_one = lab.json(&format!("for _ in {{1..16}}; do tpe-suggest {X} 16 --seed 5 | {ECHO}; done"));
    assert_eq!(column(&followed("same", 5), "/params"), column(&one_by_one, "/params"));
    assert_ne!(column(&followed("other", 6), "/params"), column(&one_by_one, "/params"));
}

#[test]
fn a_trial_leaves_only_a_few_files() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 10 --follow | {ECHO}"));
    // The definition; and for each trial two records, its parameters, two logs and its result.
    assert_eq!(lab.exits(0, "find store -type f | wc -l").0, "61\n");
}

#[test]
fn no_trial_starts_that_would_not_fit_into_the_job() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 9 | trial-run -- sh -c 'sleep 5; echo 1' | trial-push"));
    assert_eq!(lab.says(75, "tpe-suggest --follow --time-limit 1.5", "the same line resumes"), "");
    assert_eq!(
        lab.says(75, "SLURM_JOB_END_TIME=$(($(date +%s) + 5)) tpe-suggest", "the same line resumes"),
        ""
    );
    lab.one("tpe-suggest --time-limit 1h");
}

#[test]
fn a_dry_run_shows_commands_and_touches_nothing() {
    let lab = Lab::new();
    let lines =
        lab.json("tpe-suggest --param n=7..7 --trials 9 --dry-run | trial-run --dry-run -- touch ran.{n}");
    assert_eq!(column(&lines, "/command"), json!([["touch", "ran.7"]]));
    assert!(!lab.path("store").exists() && !lab.path("ran.7").exists());
}

#[test]
fn watching_follows_a_study_to_its_end() {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init {X} 2"));
    let watcher = lab.start("watch", "tpe-study status --watch 0.05");
    lab.await_lines("watch.out", 1);
    lab.json(&format!("tpe-suggest --follow | {ECHO}"));
    watcher.ends(0);
    assert_eq!(lab.json("tail -n 1 watch.out")[0]["complete"], 2);
    let (screen, _) = lab.exits(0, "script -qec 'tpe-study status --watch' /dev/null");
    assert!(screen.contains("####] 2 of 2 trials") && screen.contains("Best: trial"), "{screen}");
}

/// Optuna's issue 2172: throughput fell as history grew.
#[test]
fn a_long_study_is_opened_from_its_summary_and_a_few_files() {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init {X} 30001"));
    lab.exits(0, r#"seq 30000 | awk '{ printf "{\"params\":{\"x\":%.8f},\"metrics\":{\"loss\":%d}}\n", $1 / 30001, $1 }' | trial-push --import >/dev/null"#);
    let log = lab.path("store").join(&lab.tag).join("log");
    assert!(std::fs::read_dir(&log).unwrap().count() < 200);
    // With the old records gone, only the summary can know them.
    std::fs::write(log.join("0000000000.segment"), "").unwrap();
    let (line, stderr) = lab.exits(0, &format!("tpe-suggest | {ECHO}"));
    assert!(line.contains("\"trial\":30001") && stderr.is_empty(), "{line}{stderr}");
    // A count is checked against the log, which has lost 127 records of a hundred trials.
    assert_eq!(lab.status()["complete"], 30001 - 12700);
}
