//! Signals, time-outs and the deaths of single stages.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::lab::{ECHO, Lab, X, eventually};

fn lab_with_descendants() -> Lab {
    let lab = Lab::new();
    lab.write("descendants", include_str!("shell/descendants.sh"));
    lab
}

#[test]
fn a_time_out_ends_every_descendant() {
    let lab = lab_with_descendants();
    let line = lab.one(&format!("tpe-suggest {X} 1 | trial-run --timeout 2 --grace 0.2 -- sh descendants"));
    assert_eq!((&line["failure"], lab.read("pids").lines().count()), (&json!("timeout"), 3));
    lab.await_deaths("pids");
}

#[test]
fn what_a_finished_command_leaves_behind_is_ended() {
    let lab = Lab::new();
    let line = lab
        .one(&format!("tpe-suggest {X} 1 | trial-run -- sh -c 'setsid sleep 600 & echo $! > pids; echo 4'"));
    assert_eq!(line["metrics"]["loss"], 4);
    lab.await_deaths("pids");
}

#[cfg(feature = "mpi")]
#[test]
fn killing_the_pipeline_ends_mpiruns_ranks() {
    let lab = lab_with_descendants();
    let node = lab.start("node", &format!("tpe-suggest {X} 1 | trial-run -- mpirun -n 2 sh descendants"));
    lab.await_lines("pids", 6);
    node.signal(Signal::SIGKILL);
    lab.await_deaths("pids");
}

#[test]
fn a_signal_ends_the_trial_and_hands_it_back() {
    for signal in [Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGINT] {
        let lab = lab_with_descendants();
        let pipeline = format!(
            "tpe-suggest {X} 1 --follow --lease 1h | trial-run --grace 0.2 -- sh descendants | trial-push"
        );
        let node = lab.start("node", &format!("trap : TERM USR1 INT; {pipeline}"));
        lab.await_lines("pids", 3);
        node.signal(signal);
        node.ends(75);
        lab.await_deaths("pids");
        assert_eq!(lab.one(&format!("tpe-suggest --follow | {ECHO}"))["attempt"], 2);
    }
}

#[test]
fn the_retry_waits_until_the_command_has_saved() {
    let lab = Lab::new();
    lab.write("trial", include_str!("shell/save_on_warning.sh"));
    let pipeline = format!("trap : USR1; tpe-suggest {X} 1 --follow | trial-run -- sh trial | trial-push");
    let first = lab.start("first", &pipeline);
    lab.await_lines("started", 1);
    let second = lab.start("second", &pipeline);
    first.signal(Signal::SIGUSR1);
    first.ends(75);
    second.ends(0);
    assert_eq!(lab.one("tpe-study best")["attempt"], 2);
}

#[test]
fn no_death_of_one_stage_hangs_the_others() {
    let trial = "trial-run -- sh -c 'echo $$ > pids; until [ -e go ]; do sleep 0.02; done; echo 1'";
    let stages = [
        &format!("tpe-suggest {X} 2 --follow --lease 1h"),
        trial,
        "latency-bench --runs 1 -- true",
        "trial-push",
    ];
    for victim in 0..stages.len() {
        let lab = Lab::new();
        let noted = stages
            .iter()
            .enumerate()
            .map(|(index, stage)| format!("{{ echo $BASHPID > stage.{index}; exec {stage}; }}"));
        let node = lab.start("node", &noted.collect::<Vec<_>>().join(" | "));
        lab.await_lines("pids", 1);
        kill(
            Pid::from_raw(lab.await_lines(&format!("stage.{victim}"), 1)[0].parse().unwrap()),
            Signal::SIGKILL,
        )
        .unwrap();
        if victim == 0 {
            lab.write("go", "");
        }
        node.ends(128 + 9);
        lab.await_deaths("pids");
        // The trial is finished or handed back, so its hour's lease holds nobody up.
        lab.json(&format!("tpe-suggest --follow | {ECHO}"));
        assert_eq!(lab.status()["complete"], 2, "stage {victim}");
    }
}

#[test]
fn a_result_that_a_later_stage_took_to_its_grave_is_not_computed_again() {
    let lab = Lab::new();
    let node =
        |last| format!("tpe-suggest {X} 1 --follow | trial-run -- sh -c 'echo >> runs; echo 7' | {last}");
    lab.exits(0, &node("head -n 1"));
    assert_eq!(lab.one(&node("trial-push"))["metrics"]["loss"], 7);
    assert_eq!(lab.read("runs"), "\n");
}

#[test]
fn a_closed_pipe_ends_an_idle_stage_quietly() {
    let lab = Lab::new();
    assert_eq!(lab.exits(0, &format!("tpe-suggest {X} 9 --follow | head -n 1 >/dev/null")).1, "");
    eventually("the hand-back", || lab.status()["waiting"] == 1);
}
