//! `scripts/quantize`, from a float model to the int8 one.

use serde_json::{Value, json};

use crate::bench::{Scratch, number};
use muster_testing::server::Mongod;

const FILES: &str = "--model float.onnx --calibration calibration.safetensors --data test.safetensors --samples 60 --threads 1 --share-host";

fn scratch_with(params: Value) -> Scratch {
    let (scratch, mut params) = (Scratch::with_digits(), params);
    // Which model is faster is the machine's affair.
    params.as_object_mut().unwrap().entry("latency_reduce").or_insert(json!(1e-3));
    params["benchmark"] = json!({"niter": 3});
    scratch.write("study.json", json!({"optimizer": {"name": "Tpe", "params": params}}).to_string());
    scratch
}

fn quantize(flags: &str) -> String {
    format!("quantize --config study.json {FILES} {flags}")
}

/// Neural Compressor's report 1617.
#[test]
fn it_spends_its_budget_writes_what_it_reports_and_a_second_run_changes_nothing() {
    let scratch = scratch_with(json!({}));
    let verdict = scratch.one(&quantize("--out int8.onnx"));
    let trials = scratch.json("tpe-study trials");
    assert_eq!((trials.len(), trials.iter().filter(|trial| trial["state"] == "complete").count()), (30, 30));
    let start =
        |at: usize| (trials[at]["role"].as_str(), number(&trials[at]["metrics"], "quantization_ratio"));
    assert_eq!([start(0), start(1)], [(Some("baseline"), 0.0), (Some("preset"), 1.0)]);
    assert!(
        scratch.one("tpe-study status")["objective"]
            .as_str()
            .unwrap()
            .starts_with("fastest within 1% of the baseline's accuracy")
    );
    let written =
        scratch.one("onnx-eval --model int8.onnx --data test.safetensors --samples 60 --part held-out");
    assert!(
        ["accuracy", "size_bytes"].iter().all(|name| written[name] == verdict[name])
            && number(&verdict, "accuracy_drop") <= 0.01
    );
    assert!(number(&verdict, "float_latency_ms") > 0.0 && verdict["float_size_bytes"] == 134_182);

    assert_eq!(
        scratch.one(&format!(
            "mv int8.onnx first.onnx && {} && cmp int8.onnx first.onnx",
            quantize("--out int8.onnx")
        )),
        verdict
    );
    scratch.refuses(&quantize("--samples 50 --out other.onnx"), "is not of this model and these samples");
}

/// Neural Compressor's report 2261.
#[test]
fn a_missed_target_writes_the_closest_model_and_exits_4() {
    // The metric is the file's size, so every quantised model loses much, and the largest loses least.
    let scratch = scratch_with(json!({"max_trials": 6}));
    let (stdout, stderr) = scratch.exits(4, &quantize("--out int8.onnx -- stat -c %s {model}"));
    let sizes = scratch
        .json("tpe-study trials")
        .into_iter()
        .skip(1)
        .map(|trial| number(&trial["metrics"], "size_bytes") as usize);
    assert_eq!(sizes.max(), Some(scratch.read("int8.onnx").len()));
    assert!(
        stdout.contains(r#""missed":["accuracy_loss 1%"]"#) && stderr.contains("closest model"),
        "{stdout}{stderr}"
    );

    let hasty = scratch_with(json!({"max_trials": 2, "accuracy_loss": 50, "latency_reduce": 1e6}));
    assert!(hasty.exits(4, &quantize("--out int8.onnx")).1.contains("misses latency_reduce"));
}

#[test]
fn pots_tuning_scope_shapes_the_space() {
    let scratch = Scratch::with_digits();
    let space = |params: Value| {
        let algorithms = json!([{"name": "ActivationChannelAlignment", "params": {}}, {"name": "TunableQuantization", "params": params}]);
        scratch.write(
            "pot.json",
            json!({"model": {"model_name": "net"}, "engine": {}, "compression": {"algorithms": algorithms}})
                .to_string(),
        );
        let line = "onnx-quant space --model float.onnx --statistics v1.statistics --config pot.json | tee study.json";
        let study = scratch.one(&format!("rm -rf .muster && {line}"));
        assert_eq!(scratch.exits(0, "tpe-study init --config study.json").1, "");
        let baseline = format!(
            "onnx-quant write --model float.onnx --statistics v1.statistics --params '{}' --out b.onnx",
            study["baseline"]
        );
        assert_eq!(scratch.one(&baseline)["int8_layers"], 0);
        study["space"].clone()
    };
    let varying = |space: &Value| {
        let varies = |domain: &Value| {
            domain["choices"].as_array().map_or(domain["high"] != 0, |choices| choices.len() > 1)
        };
        Vec::from_iter(
            space
                .as_object()
                .unwrap()
                .iter()
                .filter(|(_, domain)| varies(domain))
                .map(|(name, _)| name.clone()),
        )
    };
    let ranges = space(
        json!({"tuning_scope": ["range_estimator"], "outlier_prob_choices": [1e-3, 1e-4], "preset": "performance"}),
    );
    assert_eq!(varying(&ranges), ["range_estimator", "outlier_prob", "bias_correction"]);
    assert_eq!(
        [&ranges["outlier_prob"]["choices"], &ranges["activation_mode"]["choices"]],
        [&json!([1e-3, 1e-4]), &json!(["symmetric"])]
    );
    let modes = space(json!({"tuning_scope": ["mode", "granularity", "bits"]}));
    assert_eq!(
        varying(&modes),
        ["granularity", "weight_bits", "activation_mode", "weight_mode", "bias_correction"]
    );
    let layers = space(
        json!({"tuning_scope": ["layer"], "ignored": {"scope": ["/stem/stem.0/Conv"], "operations": [{"type": "MatMul"}]}}),
    );
    assert_eq!(varying(&layers).iter().filter(|name| name.starts_with("layer:")).count(), 4);
    assert_eq!(layers["layer:/classes/Gemm"]["choices"], json!(["float"]));
}

#[test]
fn a_running_study_keeps_the_hash_of_its_inputs() {
    let line = "onnx-quant space --model float.onnx --statistics v2.statistics --data test.safetensors";
    assert_eq!(Scratch::with_digits().one(line)["space"]["inputs"]["choices"], json!(["93e266996d611065"]));
}

#[test]
fn a_kill_or_a_signal_loses_nothing() {
    // The metric stops the whole node when it is asked for the third and the sixth time.
    let scratch = scratch_with(json!({"max_trials": 8}));
    scratch.write("metric", "echo >>asked; case $(wc -l <asked) in 3) kill -KILL -- -$(cat node);; 6) kill -USR1 $(cat node); sleep 60;; esac; echo 1");
    let line = format!(
        "setsid -w bash -c 'echo $$ >node; exec {}'",
        quantize("--lease 1 --out int8.onnx -- bash metric")
    );
    scratch.exits(0, &format!("if {line}; then exit 1; fi"));
    assert!(!scratch.path("int8.onnx").exists());
    scratch.exits(75, &line);
    scratch.exits(0, &line);
    let trials = scratch.json("tpe-study trials");
    assert!(
        trials.len() == 8
            && trials.iter().all(|trial| trial["state"] == "complete")
            && scratch.path("int8.onnx").exists()
    );
}

/// Each node has a folder of its own, and only `store` is common.
fn nodes_share_a_calibration_and_the_answer(store: &str) {
    // Timings pick the finalists, and one wrong answer among 60 would already miss the default of 1%.
    let scratch = scratch_with(json!({"max_trials": 8, "accuracy_loss": 10}));
    let node = |name: &str, line: &str| {
        format!("(mkdir -p {name} && cp *.* {name} && cd {name} && MUSTER_STORE={store} {line})")
    };
    let both = |line: &str| {
        scratch.json(&format!(
            "{} >a.out & {} >b.out && wait $! && cat a.out b.out",
            node("a", line),
            node("b", line)
        ))
    };
    let calibrated = both(
        "onnx-quant calibrate --shared --model float.onnx --calibration calibration.safetensors --out stats",
    );
    assert_eq!(calibrated.iter().filter(|line| line["reused"] == true).count(), 1);
    let verdicts = both(&quantize("--out int8.onnx"));
    assert_eq!(verdicts[0], verdicts[1]);
    assert_eq!(
        scratch.json(&format!("cmp a/int8.onnx b/int8.onnx && {}", node("a", "tpe-study list"))).len(),
        1
    );
}

/// On the client every model is accurate. On the server only those of more than 60 kB are.
fn the_server_alone_times_checks_and_writes(store: &str) {
    let scratch = scratch_with(json!({"max_trials": 8, "multinode": {"mode": "master"}}));
    scratch.write("server.sh", "echo $(($(stat -c %s \"$1\") > 60000))");
    scratch.write("client.sh", "echo 1");
    let node = |role: &str| {
        let line =
            quantize(&format!("--role {role} --node {role} --out int8.onnx -- bash {role}.sh {{model}}"));
        format!("(mkdir {role} && cp *.* {role} && cd {role} && MUSTER_STORE={store} {line})")
    };
    let (stdout, _) = scratch.exits(0, &format!("{} & {} && wait $!", node("client"), node("server")));
    let verdict: Value = serde_json::from_str(&stdout).unwrap();
    assert!(
        number(&verdict, "size_bytes") > 60e3
            && scratch.path("server/int8.onnx").exists()
            && !scratch.path("client/int8.onnx").exists()
    );
    let trials = scratch.json(&format!("cd server && tpe-study trials --store {store}"));
    let nodes: Vec<&str> = trials.iter().map(|trial| trial["node"].as_str().unwrap()).collect();
    assert_eq!(nodes, [&["server"; 2][..], &["client"; 6]].concat());
    assert!(trials.iter().all(|trial| trial["metrics"]["latency_samples"] == 2));
}

#[test]
fn peers_and_master_mode_in_a_directory() {
    nodes_share_a_calibration_and_the_answer("../store");
    the_server_alone_times_checks_and_writes("../store");
}

#[test]
fn peers_and_master_mode_on_their_own_mongod() {
    let server = Mongod::start(&[]);
    nodes_share_a_calibration_and_the_answer(&format!("{}/peers", server.url()));
    the_server_alone_times_checks_and_writes(&format!("{}/master", server.url()));
}
