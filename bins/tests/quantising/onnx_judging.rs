//! What a search measures, on which samples the winner is judged, and the exit status that follows.

use serde_json::{Value, json};

use crate::bench::{CALIBRATE, PYTHON, Scratch, number};

const QUANTIZE: &str = "quantize --config study.json --model float.onnx --calibration data.npz --data data.npz --trials 3 --threads 1 --share-host --out int8.onnx";

fn linear(outputs: usize) -> Scratch {
    let graph =
        format!("g (float[N,8] x, float[8,{outputs}] w) => (float[N,{outputs}] y) {{ y = MatMul(x, w) }}");
    let scratch = Scratch::with_graph(17, &graph, "");
    // Which model is faster is the machine's affair.
    let params = json!({"benchmark": {"niter": 3}, "latency_reduce": 1e-3});
    scratch.write("study.json", json!({"optimizer": {"params": params}}).to_string());
    scratch
}

/// Runs Python with the samples as `x`, and the float model's outputs as `y`.
fn with_arrays(scratch: &Scratch, code: &str) -> String {
    let start = "import numpy as n, onnx; x = n.load('data.npz')['x']; \
        y = x @ onnx.numpy_helper.to_array(onnx.load('float.onnx').graph.initializer[0])";
    scratch.exits(0, &format!("{PYTHON} -c \"{start}; {code}\"")).0
}

fn metric_for(scratch: &Scratch, flags: &str) -> Value {
    let study = scratch.one(&format!("onnx-quant space --model float.onnx --statistics stats {flags}"));
    study["optimizer"]["params"]["metrics"][0]["name"].clone()
}

#[test]
fn a_metric_that_any_model_would_pass_is_not_used() {
    let single = linear(1);
    let labels = "n.savez('answers', x=x, label=y > 0); n.savez('rare', x=x, label=y > 9); n.savez('numbers', x=x, label=y + x[:, :1] / 9); \
        n.savez('same', x=x * 0)";
    with_arrays(&single, labels);
    single.exits(0, CALIBRATE);
    for (flags, metric) in [
        ("--data data.npz", "fidelity"),
        ("--data data.npz --metric agreement", "fidelity"),
        ("--data data.npz --metric cosine", "fidelity"),
        ("--data answers.npz", "accuracy"),
        ("--data rare.npz", "fidelity"),
        ("--data numbers.npz", "r2"),
    ] {
        assert_eq!(metric_for(&single, flags), metric, "{flags}");
    }
    assert_eq!(single.one("onnx-eval --model float.onnx --data answers.npz")["accuracy"], 1.0);
    single.refuses(
        "onnx-quant space --model float.onnx --statistics stats --data same.npz",
        "same output for every sample",
    );

    let classes = linear(3);
    let labels = "n.savez('labelled', x=x, label=y.argmax(1)); n.savez('wrong', x=x, label=y.argmin(1)); n.savez('offset', x=x + 50)";
    with_arrays(&classes, labels);
    classes.exits(0, CALIBRATE);
    for (flags, metric) in [
        ("--data data.npz", "agreement"),
        ("--data labelled.npz", "accuracy"),
        ("--data labelled.npz --metric top5", "agreement"),
        ("--data wrong.npz", "agreement"),
        ("--data offset.npz", "fidelity"),
    ] {
        assert_eq!(metric_for(&classes, flags), metric, "{flags}");
    }
    let embedding = linear(64);
    embedding.exits(0, CALIBRATE);
    assert_eq!(metric_for(&embedding, "--data data.npz"), "fidelity");
}

#[test]
fn a_normalised_embedding_is_no_classifier_however_peaked_it_is() {
    for (end, metric) in [("LayerNormalization(h, gain)", "fidelity"), ("Mul(h, gain)", "agreement")] {
        let graph = format!(
            "g (float[N,8] x, float[8,3] w) => (float[N,3] y) <float[3] gain = {{9, 9, 9}}> {{ h = MatMul(x, w) y = {end} }}"
        );
        let scratch = Scratch::with_graph(17, &graph, "");
        scratch.exits(0, CALIBRATE);
        assert_eq!(metric_for(&scratch, "--data data.npz"), metric, "{end}");
    }
}

#[test]
fn few_samples_leave_a_margin_unless_the_config_has_one() {
    let scratch = linear(3);
    scratch.exits(0, CALIBRATE);
    scratch.write("none.json", json!({"optimizer": {"params": {"accuracy_margin": 0}}}).to_string());
    // Of 41 samples: d + 1.645 √(d / 41) = 1% at d = 0.1179%, and d + 1.645 d / √41 = 1% at d = 0.7956%.
    for (flags, margin) in [("", 0.8821), ("--metric fidelity", 0.2044), ("--config none.json", 0.0)] {
        let study = scratch
            .one(&format!("onnx-quant space --model float.onnx --statistics stats --data data.npz {flags}"));
        assert_eq!(number(&study["optimizer"]["params"], "accuracy_margin"), margin, "{flags}");
    }
}

#[test]
fn outputs_that_are_not_finite_get_no_score() {
    let scratch = Scratch::with_graph(17, "g (float[N,8] x) => (float[N,8] y) { y = Log(x) }", "");
    let sound = Scratch::with_graph(17, "g (float[N,8] x) => (float[N,8] y) { y = Abs(x) }", "");
    scratch.write("sound.onnx", sound.read("float.onnx"));
    scratch.refuses(
        "onnx-eval --data data.npz --model float.onnx --reference sound.onnx",
        "its output \"y\" is not finite",
    );
    scratch.refuses(
        "onnx-eval --data data.npz --model sound.onnx --reference float.onnx",
        "reference's output \"y\" is not finite",
    );
}

#[test]
fn the_reported_score_is_of_samples_that_neither_calibration_nor_a_trial_saw() {
    let scratch = linear(1);
    let verdict = scratch.one(QUANTIZE);
    assert!(verdict["metric"] == "fidelity" && verdict["held_out"] == 20, "{verdict}");
    for (part, field, count) in [("held-out", "accuracy", 20), ("search", "search_accuracy", 41)] {
        let found = scratch.one(&format!(
            "onnx-eval --model int8.onnx --reference float.onnx --data data.npz --part {part}"
        ));
        assert!(found["samples"] == count && found["fidelity"] == verdict[field], "{found} {verdict}");
    }
    assert!(scratch.json("tpe-study trials").iter().all(|trial| trial["metrics"]["samples"] == 41));
    let calibrated = scratch.one(&format!("{CALIBRATE} --data data.npz --shared"));
    assert!(calibrated["samples"] == 41 && calibrated["reused"] == true, "{calibrated}");
}

#[test]
fn a_winner_that_fails_on_the_test_samples_is_exit_4_even_into_a_closed_pipe() {
    // These lie beyond the calibrated range.
    let scratch = linear(2);
    with_arrays(&scratch, "n.savez('far', x=x * 5)");
    let line = format!("{QUANTIZE} --metric fidelity --test far.npz");
    scratch.exits(4, &format!("{line} 2>&1 | true"));
    let written = scratch.read("int8.onnx");
    let verdict: Value = serde_json::from_str(&scratch.exits(4, &line).0).unwrap();
    assert!(number(&verdict, "search_accuracy") > 0.99 && number(&verdict, "accuracy") < 0.9, "{verdict}");
    assert!(verdict["missed"] == json!(["accuracy_loss 1%"]) && written == scratch.read("int8.onnx"));

    scratch.refuses(&format!("{QUANTIZE} --test data.npz"), "all of its samples are held out");
    let choose = "onnx-quant choose --model float.onnx --statistics stats --data data.npz --out again.onnx";
    scratch.exits(0, CALIBRATE);
    scratch.refuses(choose, "nothing is left to judge the winner");
    scratch.refuses(
        &format!("{choose} --test data.npz"),
        "the search sees all of these samples too; give others as --test",
    );
}

#[test]
fn a_command_is_given_just_the_samples_that_it_may_see() {
    // The metric is the count of samples, by the size of their file.
    let scratch = linear(2);
    scratch.write(
        "count",
        "echo $(($(tail -c +9 \"$1\"/data.safetensors | grep -ao 'shape\":\\[[0-9]*' | tr -dc 0-9)))",
    );
    let verdict = scratch.one(&format!("{QUANTIZE} -- bash count {{data}}"));
    assert_eq!(
        ["accuracy", "held_out", "search_accuracy"].map(|name| number(&verdict, name)),
        [20.0, 20.0, 41.0]
    );
    scratch.refuses(&format!("{QUANTIZE} --test data.npz -- echo 1"), "put {data} in it");
}

/// ONNX Runtime's report 20052. Which model is faster is the machine's affair, but the exit status must follow it.
#[test]
fn an_int8_model_that_is_slower_is_exit_4() {
    let graph = "g (float[N,4,64,64] x, float[4,4,1,1] w) => (float[N,4] y) { c = Conv<strides=[64,64]>(x, w) y = Flatten(c) }";
    let scratch = Scratch::with_graph(17, graph, "");
    scratch.write("study.json", r#"{"optimizer": {"params": {"benchmark": {"niter": 40}}}}"#);
    let lines = scratch.json(&format!("{QUANTIZE} --accuracy-loss 50 --out 'a {{dir}} $b.onnx'; echo $?"));
    let is_slower = number(&lines[0], "speedup") < 1.0;
    let expected =
        if is_slower { [json!(["the float model's speed"]), json!(4)] } else { [json!([]), json!(0)] };
    assert_eq!([lines[0]["missed"].clone(), lines[1].clone()], expected);
    assert!(scratch.path("a {dir} $b.onnx").exists());
}
