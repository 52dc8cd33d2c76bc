//! `onnx-eval`, and what calibration stores.

use crate::bench::{PYTHON, Scratch, WRITE, number};

const EVAL: &str = "onnx-eval --model float.onnx --data test.safetensors";
const CLASSIFIER: &str = "g (float[BATCH,8] x, float[8,7] w) => (float[BATCH,7] y) { y = MatMul(x, w) }";

#[test]
fn accuracy_is_pytorchs_at_any_batch_size() {
    let scratch = Scratch::with_digits();
    for flags in ["", "--batch-size 7 --threads 1"] {
        let found = scratch.one(&format!("{EVAL} {flags}"));
        assert_eq!(
            [&found["samples"], &found["accuracy"], &found["top5"]].map(|value| value.as_f64().unwrap()),
            [600.0, 597.0 / 600.0, 1.0]
        );
    }
    assert_eq!(scratch.one(&format!("{EVAL} --top-k 5"))["accuracy"], 1.0);
    scratch.write("study.json", r#"{"optimizer": {"params": {"eval_subset_size": 70}}}"#);
    assert_eq!(scratch.one(&format!("{EVAL} --config study.json"))["samples"], 70);
}

#[test]
fn likeness_is_numpys_from_a_model_or_its_saved_outputs() {
    let scratch = Scratch::with_graph(17, &CLASSIFIER.replace("BATCH", "N"), "");
    let expected = &scratch.quantised(&[r#"{"range_estimator": "quantile", "outlier_prob": 0.2}"#])[0];
    assert!(number(expected, "agreement") < 1.0);
    scratch.exits(
        0,
        "onnx-eval --model float.onnx --data data.npz --save-outputs kept && tensor-cat convert data.npz x.npy",
    );
    for flags in [
        "--data data.npz --reference float.onnx",
        "--data data.npz --reference kept",
        "--data x.npy --reference float.onnx",
    ] {
        let found = scratch.one(&format!("onnx-eval --model 0.onnx {flags}"));
        for name in ["agreement", "cosine", "kl", "fidelity"] {
            assert!(
                (number(&found, name) - number(expected, name)).abs() < 1e-6,
                "{name}: {found} {expected}"
            );
        }
    }
}

#[test]
fn a_fixed_batch_is_filled_and_its_filling_not_counted() {
    let outputs = |batch| {
        let scratch = Scratch::with_graph(17, &CLASSIFIER.replace("BATCH", batch), "");
        scratch.exits(0, "onnx-eval --model float.onnx --data data.npz --save-outputs kept");
        scratch
    };
    let (fixed, free) = (outputs("8"), outputs("N"));
    fixed.exits(
        0,
        &format!(
            "tensor-cat compare --atol 1e-5 kept/data.safetensors {}",
            free.path("kept/data.safetensors").display()
        ),
    );
}

#[test]
fn a_command_stands_in_as_the_metric_and_paths_stay_text() {
    let scratch = Scratch::with_digits();
    scratch.exits(0, "mv float.onnx 'a {outputs} $x.onnx'");
    let eval = "onnx-eval --model 'a {outputs} $x.onnx'";
    assert_eq!(
        scratch.one(&format!("{eval} --metric map -- sh -c 'echo hello; wc -c <\"$0\"' {{model}}"))["map"],
        134_182
    );
    let found = scratch.one(&format!("{eval} --data test.safetensors -- sh -c 'tensor-cat list \"$0\"/test.safetensors >&2 && echo {{\\\"f1\\\": 0.5}}' {{outputs}}"));
    assert!(found["f1"] == 0.5 && found["accuracy"].is_null());
    assert!(scratch.exits(1, &format!("{eval} -- echo done")).1.contains("gave no score"));
    scratch.refuses(&format!("{eval} -- no-such-metric"), "cannot run");
}

#[test]
fn latency_follows_pots_benchmark_keys() {
    let scratch = Scratch::with_digits();
    for (keys, samples) in [
        (r#""niter": 7, "batch_size": 3, "nthreads": 1, "cpu_bind_thread": "YES""#, 7),
        (r#""niter": 3, "api_type": "async", "nireq": 2, "nstreams": "CPU:2""#, 4),
    ] {
        scratch.write("study.json", format!(r#"{{"optimizer": {{"params": {{"benchmark": {{{keys}}}}}}}}}"#));
        let found = scratch.one(&format!(
            "latency-bench --once --samples --share-host --warmup 0 -- {EVAL} --latency --config study.json"
        ));
        assert_eq!(found["latency_samples"], samples);
    }
}

#[test]
fn statistics_of_every_version_give_a_good_model_without_the_runtime() {
    let scratch = Scratch::with_digits();
    for version in [1, 2] {
        let write = format!(
            "cp v{version}.statistics stats && ORT_DYLIB_PATH=/no/such/library {WRITE} --out int8.onnx"
        );
        scratch.exits(0, &write);
        let found = scratch.one("onnx-eval --model int8.onnx --data test.safetensors --reference float.onnx");
        assert!(
            found["quantization_ratio"] == 1.0
                && number(&found, "kl") < 1e-3
                && number(&found, "size_bytes") < 50e3,
            "{found}"
        );
    }
}

/// ONNX Runtime's report 10503.
#[test]
fn calibration_needs_no_more_memory_for_more_samples() {
    // Each sample makes 1 MiB of activations, so keeping a thousand could not pass unseen.
    let graph = "g (float[N,1,32,32] x, float[256,1,1,1] w) => (float[N,256,1,1] y) { c = Conv(x, w) y = GlobalMaxPool(c) }";
    let scratch = Scratch::with_graph(17, graph, "");
    scratch.exits(
        0,
        &format!(
            "{PYTHON} -c \"import numpy; numpy.save('many', numpy.load('data.npz')['x'].repeat(16, 0))\""
        ),
    );
    let peak = |data: &str| {
        let measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
        scratch.one(&format!("python3 -c '{measure}' onnx-quant calibrate --model float.onnx --calibration {data} --out stats")).as_u64().unwrap()
    };
    let (few, many) = (peak("data.npz"), peak("many.npy"));
    assert!(many < few + 50_000, "{few} kB, then {many} kB");
}
