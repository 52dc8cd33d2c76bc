//! What `trial-run` gives a command, and what it makes of the outcome.

use serde_json::{Value, json};

use crate::lab::{Lab, X, column, distinct};

fn run(lab: &Lab, flags_and_command: &str) -> Value {
    let params = json!({"lr": 0.30000000000000004, "n": 12, "name": "a b; $(touch hacked)", "amp": true});
    lab.write("line", json!({"trial": 1, "params": params, "dir": lab.path("trial"), "mine": [1]}));
    lab.one(&format!("trial-run {flags_and_command} < line"))
}

#[test]
fn parameters_arrive_as_arguments_variables_and_a_file() {
    let lab = Lab::new();
    let script = r#"'printf "%s\n" "$@" "$MUSTER_PARAM_NAME"; cat "$0"; cat; echo oops >&2; echo 1'"#;
    let line = run(&lab, &format!("-- sh -c {script} {{params}} {{lr}} n={{n}} {{name}} '{{amp?--amp}}'"));
    let expected = format!(
        "0.30000000000000004\nn=12\na b; $(touch hacked)\n--amp\na b; $(touch hacked)\n{}\n1\n",
        line["params"]
    );
    assert_eq!((lab.read("trial/stdout.log"), lab.read("trial/stderr.log")), (expected, "oops\n".to_owned()));
    assert!(!lab.path("hacked").exists() && line["mine"] == json!([1]) && line["command"][5] == "n=12");
}

#[test]
fn a_trial_records_where_and_when_it_ran() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 1 | SLURM_JOB_ID=77 trial-run -- echo 1 | trial-push"));
    let trial = lab.one("tpe-study best");
    assert_eq!((&trial["slurm_job_id"], &trial["command"]), (&json!("77"), &json!(["echo", "1"])));
    assert_eq!(trial["host"], lab.exits(0, "uname -n").0.trim());
    assert!(trial["started"].as_str().unwrap() <= trial["finished"].as_str().unwrap());
}

#[test]
fn the_score_can_come_from_five_places() {
    let lab = Lab::new();
    for (how, metrics) in [
        (r"-- printf 'noise\n0.5\r\n\n'", json!({"loss": 0.5})),
        (r#"-- echo '{"event":"done","val":{"acc":0.9},"odd":NaN}'"#, json!({"val.acc": 0.9})),
        (
            r"--metric acc --regex 'acc=(\S+)' -- sh -c 'echo acc=1 >&2; echo acc=2 >&2; echo bye'",
            json!({"acc": 2}),
        ),
        (r#"--result {dir}/r.json -- sh -c 'printf "{\n \"f1\": 3\n}" > {dir}/r.json'"#, json!({"f1": 3})),
    ] {
        assert_eq!(run(&lab, how)["metrics"], metrics, "{how}");
    }
    assert!(run(&lab, "--elapsed -- true")["metrics"]["loss"].as_f64().unwrap() > 0.0);
    assert_eq!(run(&lab, "--result {dir}/r.json -- true")["failure"], "no_score", "an old file is no result");
}

#[test]
fn kinds_of_failure_are_told_apart() {
    let lab = Lab::new();
    for (how, failure, error) in [
        ("-- sh -c 'echo out of memory >&2; exit 3'", "exit", "exit 3: out of memory"),
        ("-- sh -c 'kill -KILL $$'", "signal", "killed by SIGKILL"),
        ("--timeout 0.1 -- sleep 600", "timeout", "timed out after 100ms"),
        ("-- echo nan", "nan", "loss is NaN or infinite"),
        (r#"-- echo '{"loss": Infinity, "n": 1}'"#, "nan", "loss is NaN or infinite"),
        (
            "-- echo done",
            "no_score",
            "no score: the last line of output is \"done\"; print a number or a JSON object of numbers",
        ),
    ] {
        let line = run(&lab, how);
        assert_eq!((&line["failure"], &line["error"]), (&json!(failure), &json!(error)));
    }
}

#[test]
fn failed_and_pruned_lines_pass_untouched() {
    let lab = Lab::new();
    let lines = "{\"z\":1,\"params\":{},\"error\":\"x\"}\n{\"params\":{},\"pruned\":true}\n";
    lab.write("lines", lines);
    assert_eq!(lab.exits(0, "trial-run -- false < lines | latency-bench -- false").0, lines);
}

#[test]
fn a_broken_command_stops_the_node_and_shows_its_errors() {
    let lab = Lab::new();
    let node = |command| format!("tpe-suggest {X} 50 --follow | trial-run -- {command} | trial-push");
    lab.says(2, &node("./missing"), "cannot run \"./missing\"");
    lab.says(2, &node("'echo {x}'"), "no shell is used");
    lab.says(2, &node("echo {xx}"), "did you mean {x}?");
    assert_eq!(lab.status()["failed"], 0);
    lab.says(1, &node("sh -c 'echo Traceback >&2; echo ImportError >&2; exit 1'"), "Traceback\nImportError");
    let status = lab.status();
    assert_eq!((&status["failed"], &status["running"]), (&json!(5), &json!(0)));
}

#[test]
fn exit_75_hands_the_trial_back_with_its_folder() {
    let lab = Lab::new();
    let trial = "sh -c 'echo >> $0/checkpoint; [ $(wc -l < $0/checkpoint) = 6 ] || exit 75; echo 1' {dir}";
    let line = lab.one(&format!("tpe-suggest {X} 1 --follow | trial-run -- {trial} | trial-push"));
    assert_eq!(
        (&line["trial"], &line["attempt"], &line["metrics"]["loss"]),
        (&json!(1), &json!(6), &json!(1))
    );
}

#[test]
fn each_slot_has_its_own_gpu() {
    let lab = Lab::new();
    let trial = "sh -c 'touch gpu.$CUDA_VISIBLE_DEVICES; until [ -e gpu.4 -a -e gpu.5 -a -e gpu.6 ]; do sleep 0.02; done; echo $CUDA_VISIBLE_DEVICES'";
    let lines = lab.json(&format!(
        "tpe-suggest {X} 3 --follow --in-flight 3 | trial-run --gpus 4,5,6 -- {trial} | trial-push"
    ));
    assert_eq!(distinct(&lines, "/metrics/loss"), 3);
}

#[test]
fn logs_are_capped_and_keep_their_end() {
    let lab = Lab::new();
    assert_eq!(run(&lab, "--max-log 10K -- seq 1000000")["metrics"]["loss"], 1_000_000);
    let log = lab.read("trial/stdout.log");
    assert!(log.len() < 11_000 && log.starts_with("1\n2\n") && log.ends_with("\n1000000\n"));
}

#[test]
fn the_lease_of_a_long_trial_is_renewed() {
    let lab = Lab::new();
    let node = lab.start(
        "slow",
        &format!(
            "tpe-suggest {X} 1 --lease 2 | trial-run -- sh -c 'echo > started; sleep 5; echo 1' | trial-push"
        ),
    );
    lab.await_lines("started", 1);
    assert_eq!(lab.exits(0, "tpe-suggest --follow | trial-run -- echo 2 | trial-push").0, "");
    node.ends(0);
    assert_eq!(column(&lab.trials(), "/attempt"), json!([1]));
}

#[cfg(feature = "mpi")]
#[test]
fn a_trial_may_be_mpirun_under_another_mpirun() {
    let lab = Lab::new();
    lab.write("credit.csv", include_str!("../../../testdata/credit.csv"));
    let fit = "mpirun -n 2 pgbm-fit --train credit.csv --valid credit.csv --target {target} --n-estimators 3 --model {dir}/model";
    lab.write(
        "node",
        format!(
            "tpe-suggest --param target=Price,Prise --trials 2 --follow | trial-run -- {fit} | trial-push"
        ),
    );
    lab.exits(0, "mpirun -n 2 sh node");
    assert_eq!(lab.one("tpe-study best")["metrics"]["trees"], 3);
    let failed = lab.trials().into_iter().find(|trial| trial["state"] == "failed").unwrap();
    assert!(failed["error"].as_str().unwrap().contains("did you mean \"Price\"?"), "{failed}");
}

#[test]
fn only_the_last_match_of_a_pattern_can_score() {
    let lab = Lab::new();
    let after_nine = |last: &str| run(&lab, &format!(r"--regex 'loss=(\S+)' -- printf 'loss=9\n{last}\n'"));
    assert_eq!(after_nine("(final loss=0.1), done")["metrics"], json!({"loss": 0.1}));
    for (last, failure) in [("loss=N/A", "no_score"), ("loss=0,5", "no_score"), ("loss=nan,", "nan")] {
        assert_eq!(after_nine(last)["failure"], failure, "{last}");
    }
}

#[test]
fn a_choice_reaches_the_command_as_it_was_typed() {
    let lab = Lab::new();
    let trial = "sh -c 'echo {v} $MUSTER_PARAM_V >> seen; echo 1'";
    for (study, choices) in [("names", "007,1e3,3.10"), ("numbers", "0.00001,1e-3,1e3")] {
        lab.write("seen", "");
        lab.json(&format!("tpe-suggest --study {study} --param v={choices} --trials 3 --follow | trial-run -- {trial} | trial-push"));
        let expected: String = choices.split(',').map(|choice| format!("{choice} {choice}\n")).collect();
        assert_eq!(lab.exits(0, "LC_ALL=C sort seen").0, expected);
    }
    let numbers = lab.json("tpe-study trials --study numbers");
    assert!(numbers.iter().all(|trial| trial["params"]["v"].is_number()));
    lab.write("line", json!({"params": {"v": 5}, "typed": {"v": "1e3"}}));
    assert_eq!(lab.one("trial-run --dry-run -- {v} < line")["command"], json!(["5"]), "a stage changed it");
}

#[test]
fn the_winner_runs_again_in_a_copy_of_its_folder() {
    let lab = Lab::new();
    let first =
        "sh -c 'mkdir {dir}/m; echo won > {dir}/m/model; ln -s {dir}/m/model {dir}/latest; echo {trial}'";
    lab.json(&format!("tpe-suggest {X} 2 --follow | trial-run -- {first} | trial-push"));
    let listing = || lab.exits(0, "cd store/*/trials/1; grep -R '' . | sort").0;
    let before = listing();
    for copy in ["1.2", "1.3"] {
        let again = lab.one("tpe-study best | trial-run -- sh -c 'echo again >> {dir}/latest; echo 5'");
        let dir = again["dir"].as_str().unwrap();
        assert!(dir.ends_with(&format!("/trials/{copy}")), "{dir}");
        assert_eq!(lab.read(&format!("{dir}/m/model")), "won\nagain\n");
    }
    assert_eq!(listing(), before);
    assert_eq!(lab.one("tpe-study gc --keep-best 0")["removed"]["folders"], 4);
}
