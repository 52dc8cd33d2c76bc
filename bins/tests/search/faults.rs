//! Nodes that are killed, frozen, crowded, or wrong about the time.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::lab::{ECHO, Lab, X, column, distinct, eventually, numbers};

on_both_stores!(
    no_acknowledged_result_is_lost_to_sigkill,
    sixty_four_nodes_start_at_once,
    a_node_frozen_past_its_lease_gives_way,
    faketime_clocks_an_hour_apart_agree_on_leases,
);

fn no_acknowledged_result_is_lost_to_sigkill(lab: &Lab) {
    let line = format!(
        "tpe-suggest {X} 60 --follow --lease 1 | trial-run -- sh -c 'sleep 0.1; echo $0' {{x}} | trial-push"
    );
    let mut nodes: Vec<_> = (0..3).map(|index| lab.start(&format!("node{index}"), &line)).collect();
    for round in 3..15 {
        std::thread::sleep(std::time::Duration::from_millis(40 + round * 37 % 130));
        nodes[round as usize % 3] = lab.start(&format!("node{round}"), &line);
    }
    nodes.into_iter().for_each(|node| drop(node.ends(0)));
    let (trials, echoes) = (lab.trials(), lab.json("cat node*.out"));
    assert_eq!(
        (trials.len(), distinct(&trials, "/params"), distinct(&echoes, "/trial")),
        (60, 60, echoes.len())
    );
    assert!(trials.iter().all(|trial| trial["state"] == "complete" || trial["failure"] == "lost"));
    for echo in echoes {
        assert_eq!(
            trials[echo["trial"].as_u64().unwrap() as usize - 1]["metrics"]["loss"],
            echo["params"]["x"]
        );
    }
}

/// Optuna's issues 820 and 6036: processes that started together died on a lock.
fn sixty_four_nodes_start_at_once(lab: &Lab) {
    let line = format!("tpe-suggest {X} 100 --seed 1 --follow | {ECHO}");
    let nodes: Vec<_> = (0..64).map(|index| lab.start(&format!("node{index}"), &line)).collect();
    nodes.into_iter().for_each(|node| drop(node.ends(0)));
    let trials = lab.trials();
    assert_eq!((distinct(&trials, "/params"), lab.json("cat node*.out").len()), (100, 100));
    assert_eq!(numbers(&trials, "/metrics/loss"), numbers(&trials, "/params/x"));
}

fn a_node_frozen_past_its_lease_gives_way(lab: &Lab) {
    let frozen = lab.start("frozen", &format!("tpe-suggest {X} 2 --follow --lease 1 | trial-run -- sh -c 'echo $$ > pids; sleep 600' | trial-push"));
    lab.await_lines("pids", 1);
    frozen.signal(Signal::SIGSTOP);
    assert_eq!(lab.json(&format!("tpe-suggest --follow --node other | {ECHO}")).len(), 2);
    frozen.signal(Signal::SIGCONT);
    assert!(frozen.ends(0).contains("trial 1 was stopped"));
    lab.await_deaths("pids");
    assert_eq!(
        (lab.read("frozen.out"), column(&lab.trials(), "/node")),
        (String::new(), json!(["other", "other"]))
    );
}

fn faketime_clocks_an_hour_apart_agree_on_leases(lab: &Lab) {
    // Only the node's clock is shifted, and not the file system's times.
    let shifted = |by| format!("NO_FAKE_STAT=1 FAKETIME_DONT_FAKE_MONOTONIC=1 faketime -f {by}");
    let (behind, ahead) = (shifted("-1h"), shifted("+1h"));
    assert_eq!(
        lab.exits(0, &format!("echo $((($({ahead} date +%s) - $({behind} date +%s) + 1800) / 3600))")).0,
        "2\n"
    );
    lab.write("c.json", json!({"optimizer": {"params": {"max_minutes": 30}}}));
    assert_eq!(lab.one(&format!("{behind} tpe-suggest --config c.json {X} 9 --lease 600"))["trial"], 1);
    assert_eq!(
        lab.one(&format!("{ahead} tpe-suggest --lease 0.2"))["trial"],
        2,
        "a live lease was taken for lost"
    );
    eventually("the short lease's end", || lab.one(&format!("{behind} tpe-study status"))["waiting"] == 1);
    assert_eq!(lab.one(&format!("{behind} tpe-suggest"))["trial"], 2);
}

/// As on Lustre, where a write is stamped by the writer's clock.
#[test]
fn a_lease_files_own_time_neither_ends_nor_prolongs_it() {
    let lab = Lab::new();
    lab.one(&format!("tpe-suggest {X} 9 --lease 600"));
    assert_eq!(lab.one("touch -d '-1 hour' store/*/leases/*; tpe-suggest --lease 0.2")["trial"], 2);
    lab.exits(0, "touch -d '+1 hour' store/*/leases/*");
    eventually("the short lease's end", || lab.status()["waiting"] == 1);
}
