//! Pipelines with a user's own programs among the stages.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::lab::{ECHO, Lab, X};

#[test]
fn a_stage_that_dies_behind_a_users_filter_strands_no_trial() {
    let trial = "trial-run -- sh -c 'echo > started; sleep 600'";
    let victim = |stage: &str| format!("{{ echo $BASHPID > victim; exec {stage}; }}");
    let pipelines = [
        format!("tee log | {} | trial-push", victim(trial)),
        format!("{trial} | while read -r line; do echo \"$line\"; done | cat | {}", victim("trial-push")),
    ];
    let nodes = pipelines.map(|rest| {
        let lab = Lab::new();
        (lab.start("node", &format!("tpe-suggest {X} 1 --follow --lease 1h | {rest}")), lab)
    });
    for (_, lab) in &nodes {
        lab.await_lines("started", 1);
        kill(Pid::from_raw(lab.await_lines("victim", 1)[0].parse().unwrap()), Signal::SIGKILL).unwrap();
    }
    for (node, lab) in nodes {
        node.ends(128 + 9);
        assert_eq!(lab.one(&format!("tpe-suggest --follow | {ECHO}"))["attempt"], 2);
    }
}

#[test]
fn a_filter_that_keeps_a_line_is_named_and_a_slow_one_is_waited_for() {
    let (keeping, slow) = (Lab::new(), Lab::new());
    let filter = "while read -r line; do sleep 7; echo \"$line\"; done";
    let patient = slow.start("node", &format!("tpe-suggest {X} 1 --follow | {filter} | {ECHO}"));
    keeping.says(
        1,
        &format!("tpe-suggest {X} 2 --follow | sed '' | {ECHO}"),
        "went into sed, and has not come out",
    );
    assert_eq!(keeping.status()["running"], 0);
    patient.ends(0);
    assert_eq!(slow.status()["complete"], 1);
}
