//! POT's scheme: a server and clients, each running `tpe-node`, in peer and in master mode.

use muster_study::store::Address;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{Lab, Node, column, distinct, eventually};

on_both_stores!(
    a_server_and_three_clients_in_peer_mode,
    a_server_and_three_clients_in_master_mode,
    either_side_of_master_mode_may_die,
);

const TRIAL: &str = include_str!("shell/quantise.sh");
const BENCH: &str = include_str!("shell/time_model.sh");

fn layers(choice: &Value) -> Value {
    json!({"a": choice, "b": choice, "c": choice, "d": choice})
}

/// Writes POT-style configs `server.json` and `client.json`, the space, and the commands.
pub fn set_up(lab: &Lab, mode: &str, more: &str) {
    for (role, settings) in [
        ("server", format!(r#""max_trials": 16, "latency_reduce": 2, {more}"#)),
        ("client", r#""max_trials": 1, "accuracy_loss": 99"#.into()),
    ] {
        let config = format!(
            r#"/* As POT's own. */ {{
              "model": {{"model_name": "net", "model": "net.xml", "weights": "net.bin"}},
              "engine": {{"config": "check.yml"}},
              "optimizer": {{"name": "Tpe", "params": {{
                "multinode": {{"type": "{role}", "mode": "{mode}"}}, // the store is in the environment
                "eval_subset_size": 100, "anneal": false, "debug": false, "metrics": [{{"name": "accuracy", "baseline_value": 0.5}}],
                "benchmark": {{"api_type": "sync", "cpu_bind_thread": "YES", "nthreads": 2, "nstreams": null}},
                {settings}
              }}}},
              "compression": {{"algorithms": [{{"name": "TunableQuantization", "params": {{"tuning_scope": ["layer"]}}}}]}}
            }}"#
        );
        lab.write(&format!("{role}.json"), config);
    }
    let space = layers(&json!({"type": "categorical", "choices": ["fp32", "int8"]}));
    lab.write(
        "space.json",
        json!({"space": space, "baseline": layers(&json!("fp32")), "preset": layers(&json!("int8"))}),
    );
    lab.write("trial", TRIAL);
    lab.write("bench", BENCH);
}

/// Each pretend machine has a host lock and a work folder of its own.
pub fn line(name: &str) -> String {
    let config = if name == "server" { "server.json --space space.json" } else { "client.json" };
    format!(
        "MUSTER_HOST_LOCK={name}.lock MUSTER_WORK={name}.work exec tpe-node {config} --node {name} --lease 3 --samples --warmup 0 \
         --bench 'sh bench {{dir}} {name}' -- sh trial {{dir}} {{a}} {{b}} {{c}} {{d}}"
    )
}

fn start(lab: &Lab, name: &str) -> Node {
    lab.start(name, &line(name))
}

fn uploads(lab: &Lab) -> usize {
    let store = Address::parse(&lab.store).unwrap().open(std::sync::Arc::new(|_| ())).unwrap();
    store.files(&lab.tag).unwrap().iter().filter(|name| name.starts_with("upload")).count()
}

/// The seed's four steps, but with the clients started first. Returns the trials.
fn search(lab: &Lab, mode: &str) -> Vec<Value> {
    set_up(lab, mode, r#""trials_load_method": "cold_start""#);
    let names = ["one", "two", "three", "server"];
    for node in names.map(|name| start(lab, name)) {
        assert_eq!(node.ends(0).matches("mean nothing here").count(), 1);
    }
    for name in names {
        let best = lab.one(&format!("cat {name}.out"));
        assert_eq!(best["params"], json!({"a": "int8", "b": "int8", "c": "int8", "d": "fp32"}), "{name}");
        // 10 ln(5 / 2.5) / ln 5, against the server's preset and targets, whichever node ran the trial.
        assert!((best["versus_baseline"]["loss"].as_f64().unwrap() - 4.306766).abs() < 1e-6, "{best}");
    }
    let trials = lab.trials();
    assert_eq!((distinct(&trials, "/params"), column(&trials, "/state")), (16, json!(vec!["complete"; 16])));
    assert_eq!(
        (column(&trials[..2], "/role"), column(&trials[..2], "/node")),
        (json!(["baseline", "preset"]), json!(["server", "server"]))
    );
    assert!(trials[2]["started"].as_str() >= trials[1]["finished"].as_str());
    let export = lab.exits(0, "tpe-study trials --csv").0;
    assert!(
        export.starts_with("trial,state,node,loss,acc,lat,acc_loss,lat_diff,")
            && export.contains("\n2,complete,server,90.0,0.946,2.0,"),
        "{export}"
    );
    trials
}

fn a_server_and_three_clients_in_peer_mode(lab: &Lab) {
    let mut nodes: Vec<String> =
        search(lab, "peer").iter().map(|trial| trial["node"].as_str().unwrap().to_owned()).collect();
    let mut timers = lab.await_lines("bench.log", 16);
    nodes.sort();
    timers.sort();
    assert_eq!(timers, nodes);
}

fn a_server_and_three_clients_in_master_mode(lab: &Lab) {
    assert!(search(lab, "master")[2..].iter().all(|trial| trial["node"] != "server"));
    assert_eq!((lab.read("bench.log"), uploads(lab)), ("server\n".repeat(16), 0));
}

fn either_side_of_master_mode_may_die(lab: &Lab) {
    set_up(lab, "master", "");
    let server = start(lab, "server");
    lab.await_lines("bench.log", 2);
    eventually("the references", || lab.status()["complete"] == 2);
    drop(server);

    // With no server, a client goes on to further trials, and measures none itself.
    let client = start(lab, "client");
    eventually("the client's uploads", || {
        lab.read("client.err").contains("waiting for a benchmark server") && uploads(lab) == 8
    });
    drop(client);
    for node in [start(lab, "server"), start(lab, "client")] {
        node.ends(0);
    }
    assert_eq!(
        (lab.read("bench.log"), lab.read("trials.log").lines().count(), uploads(lab)),
        ("server\n".repeat(16), 16, 0)
    );
}

#[test]
fn a_trial_of_200_megabytes_goes_through_mongo() {
    let lab = Lab::on_mongo();
    lab.one("tpe-study init --param x=0.0..1 --trials 1");
    let server = lab.start("server", "MUSTER_WORK=server latency-bench --serve --samples --warmup 0 -- sh -c 'cksum < $0/model > got; echo 3' {dir}");
    let trial = "sh -c 'seq 30000000 | head -c 200000000 > $0/model; cksum < $0/model > sent; echo 1' {dir}";
    let line = lab
        .one(&format!("tpe-suggest --follow | trial-run -- {trial} | latency-bench --remote | trial-push"));
    server.ends(0);
    assert!(line["metrics"]["latency_ms"] == 3.0 && lab.read("got").ends_with(" 200000000\n"));
    assert_eq!((lab.read("got"), uploads(&lab)), (lab.read("sent"), 0));
}

#[test]
fn neither_side_waits_for_ever() {
    let lab = Lab::new();
    lab.one("tpe-study init --param x=0.0..1 --trials 2");
    lab.write("c.json", json!({"preset": {"x": 1}}));
    lab.one("tpe-study init --study unserved --config c.json --param x=0.0..1 --trials 2");
    lab.says(1, "tpe-suggest --study unserved --role client --follow --wait 0.2", "no server has run");
    lab.says(75, "latency-bench --serve --wait 0.2 -- true", "no client");
    lab.says(
        1,
        "tpe-suggest --follow | trial-run -- echo 1 | latency-bench --remote --wait 0.2 | trial-push",
        "no benchmark server",
    );
}

#[test]
fn the_exit_status_tells_the_outcome() {
    let lab = Lab::new();
    set_up(&lab, "peer", r#""accuracy_loss": 0.15"#);
    lab.write("trial", "exit 9");
    lab.says(1, &line("server"), "the baseline failed");

    lab.write("trial", "echo $$ > pids; sleep 600");
    let node = start(&lab, "server");
    lab.await_lines("pids", 1);
    node.signal_leader(Signal::SIGUSR1);
    node.ends(75);
    lab.await_deaths("pids");

    lab.write("trial", TRIAL);
    let closest: Value = serde_json::from_str(&lab.says(4, &line("server"), "none meets")).unwrap();
    assert_eq!(closest["versus_baseline"]["speedup"], 1.25);
    lab.says(2, "tpe-node server.json --bnech x -- true", "unknown option --bnech");
}

#[test]
fn stop_on_target_stops_the_clients_too() {
    let lab = Lab::new();
    set_up(&lab, "peer", r#""accuracy_loss": 10, "stop_on_target": true"#);
    // The baseline itself is as fast as this asks.
    lab.write(
        "server.json",
        lab.read("server.json").replace("\"latency_reduce\": 2", "\"latency_reduce\": 1"),
    );
    for node in [start(&lab, "client"), start(&lab, "server")] {
        node.ends(0);
    }
    assert_eq!(column(&lab.trials(), "/role"), json!(["baseline", "preset"]));
}

#[test]
fn a_value_in_a_shell_benchmark_stays_text() {
    let lab = Lab::new();
    let value = "a' \"$(touch hacked)\"; b";
    lab.write("c.json", json!({"space": {"v": {"type": "categorical", "choices": [value]}}, "optimizer": {"params": {"max_trials": 1}}}));
    lab.write("bench", r#"printf '%s|' {v} "<{v}>" '[{v}]' > seen; awk '{print}' /dev/null"#);
    lab.one("tpe-node c.json --bench \"$(cat bench)\" -- echo 1");
    assert_eq!(
        (lab.read("seen"), lab.path("hacked").exists()),
        (format!("{value}|<{value}>|[{value}]|"), false)
    );
}

#[test]
fn a_script_learns_the_accuracy_metric_and_may_leave_the_verdict_out() {
    let lab = Lab::new();
    set_up(&lab, "peer", r#""accuracy_loss": 1"#);
    assert_eq!(
        lab.one("tpe-study init --config server.json --space space.json")["accuracy_metric"],
        "accuracy"
    );
    assert_eq!(
        lab.one("tpe-study init --study other --param n=1,2 --trials 1")["accuracy_metric"],
        Value::Null
    );

    lab.write("unmet.json", json!({"objective": {"minimize": "loss", "target": 0}}));
    let node = "tpe-node unmet.json --study unmet";
    lab.json("tpe-study init --study unmet --config unmet.json --param n=1,2 --trials 1");
    assert_eq!(lab.exits(0, &format!("{node} --no-best -- echo 1")).0, "");
    lab.says(4, &format!("{node} -- echo 1"), "closest trial");
}
