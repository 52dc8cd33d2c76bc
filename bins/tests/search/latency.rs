//! `latency-bench` on one host.

use serde_json::json;

use crate::lab::{Lab, X, column};

#[test]
fn a_command_is_warmed_up_and_run_as_often_as_asked() {
    let lab = Lab::new();
    let result = lab.one("latency-bench --once --warmup 2 --runs 3 -- sh -c 'echo >> runs; sleep 0.02'");
    assert_eq!((lab.read("runs").len(), &result["latency_samples"]), (5, &json!(3)));
    // `sleep` never returns early, however busy the machine is.
    assert!(result["latency_min_ms"].as_f64().unwrap() >= 20.0);
    lab.says(1, "latency-bench --once -- sh -c 'echo no model >&2; exit 4'", "exit 4\nno model");
}

#[test]
fn printed_samples_give_a_median_a_spread_and_outliers() {
    let result =
        Lab::new().one(r"latency-bench --once --samples -- printf 'loading\n900\n1\n2\n[3, 4]\n6\n100'");
    let expected = json!({
        "latency_ms": 3.5, "latency_iqr_ms": 3.25, "latency_mean_ms": 3.2, "latency_min_ms": 1.0, "latency_max_ms": 100.0,
        "latency_samples": 6, "latency_outliers": 1,
    });
    assert_eq!(result, expected);
}

#[test]
fn the_command_is_pinned() {
    let lab = Lab::new();
    let allowed = "awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status";
    let cpu = lab.exits(0, &format!("{allowed} | grep -o '[0-9]*$'")).0;
    lab.write("show", format!("{allowed} > cpus"));
    lab.one(&format!("latency-bench --once --runs 1 --cpus {} -- sh show", cpu.trim()));
    assert_eq!(lab.read("cpus"), cpu);
    lab.says(2, "latency-bench --once --cpus 1023 -- true", "may not use CPU 1023");
}

#[test]
fn in_a_pipe_it_adds_to_the_metrics_or_fails_the_trial() {
    let lab = Lab::new();
    let bench = "latency-bench --samples --warmup 0 -- sh -c '[ $0 = 2 ] && echo $0' {n}";
    lab.json(&format!("tpe-suggest --param n=1,2 --first '{{\"n\":1}}' --trials 2 --follow | trial-run -- echo 5 | {bench} | trial-push"));
    let trials = lab.trials();
    assert_eq!(
        (column(&trials, "/failure"), column(&trials, "/metrics/latency_ms")),
        (json!(["benchmark", null]), json!([null, 2.0]))
    );
    assert_eq!(column(&trials, "/metrics/loss"), json!([5, 5]));
}

#[test]
fn a_benchmark_has_the_host_to_itself() {
    let lab = Lab::new();
    let noted = |what| format!("sh -c 'echo +{what} >> log; sleep 0.05; echo -{what} >> log; echo 1'");
    let line = format!(
        "tpe-suggest {X} 12 --follow | trial-run -- {} | latency-bench --warmup 0 --runs 1 -- {} | trial-push",
        noted("trial"),
        noted("bench")
    );
    for node in ["a", "b", "c"].map(|name| lab.start(name, &line)) {
        node.ends(0);
    }
    let (mut running, mut is_timing) = (0, false);
    for entry in lab.await_lines("log", 48) {
        assert!(
            if is_timing { entry == "-bench" } else { entry != "+bench" || running == 0 },
            "{}",
            lab.read("log")
        );
        is_timing = entry == "+bench";
        running += if entry.starts_with('+') { 1 } else { -1 };
    }
}

#[test]
fn the_user_may_share_the_host_and_a_trial_may_benchmark() {
    let lab = Lab::new();
    let _trial =
        lab.start("trial", &format!("tpe-suggest {X} 2 | trial-run -- sh -c 'echo > started; sleep 600'"));
    lab.await_lines("started", 1);
    assert_eq!(lab.one("latency-bench --once --share-host --runs 1 -- true")["latency_samples"], 1);
    assert_eq!(
        lab.one("tpe-suggest | trial-run -- latency-bench --once --runs 2 -- true")["metrics"]["latency_samples"],
        2
    );
}

#[test]
fn a_study_ranks_times_from_one_kind_of_machine_only() {
    for (goal, stages) in [
        ("latency_ms", "trial-run -- echo 1 | latency-bench --runs 1 -- true"),
        ("latency_ms", r#"trial-run -- echo '{"latency_ms": 1}'"#),
        ("loss", "trial-run --elapsed -- true"),
    ] {
        let lab = Lab::new();
        let node = |kind| {
            format!(
                "export MUSTER_HARDWARE={kind}; tpe-suggest {X} 2 --minimize {goal} | {stages} | trial-push"
            )
        };
        lab.one(&node("old"));
        assert_eq!(lab.says(2, &node("new"), "measured on \"old\", and cannot be ranked"), "");
        assert_eq!(lab.one(&node("old"))["attempt"], 2, "the trial was handed back");
        assert_eq!(column(&lab.trials(), "/hardware"), json!(["old", "old"]));
    }
}

#[test]
fn unlike_hardware_is_refused_in_an_import_but_is_harmless_where_no_time_is_ranked() {
    let lab = Lab::new();
    let timed = |kind| {
        format!("tpe-suggest {X} 3 | trial-run -- echo 1 | latency-bench --hardware {kind} --runs 1 -- true")
    };
    assert_eq!(lab.exits(0, &format!("{} | trial-push; {} | trial-push", timed("old"), timed("new"))).1, "");
    lab.one(&format!("tpe-study init --study fast {X} 3 --minimize latency_ms"));
    for form in ["", "--csv"] {
        lab.says(
            2,
            &format!("tpe-study trials {form} | trial-push --study fast --import"),
            "different hardware",
        );
    }
    lab.write("c.json", json!({"constraints": {"latency_ms": {"max": 5}}}));
    lab.says(2, "tpe-study extend --config c.json", "different hardware");
}
