//! What is refused, and how.

use crate::bench::{CALIBRATE, PYTHON, Scratch, WRITE};

const SMALL: &str = "g (float[N,8] input, float[8,40] w) => (float[N,40] y) { y = MatMul(input, w) }";

#[test]
fn a_bad_model_is_named_by_every_tool_and_leaves_no_study() {
    let scratch = Scratch::with_digits();
    scratch.exits(0, &format!("cp v1.statistics stats && {WRITE} --out int8.onnx && head -c 70000 float.onnx >cut.onnx && head -c -4 float.onnx >end.onnx && touch empty.onnx && truncate -s 2G huge.onnx"));
    for (model, words) in [
        ("cut.onnx", "cut short"),
        ("end.onnx", "cut short"),
        ("empty.onnx", "no ONNX model"),
        ("test.safetensors", "no ONNX model"),
        ("huge.onnx", "at most 2 GiB"),
        ("missing.onnx", "check the path"),
        ("int8.onnx", "already quantised"),
    ] {
        scratch.refuses(&format!("quantize --model {model} --calibration test.safetensors --data test.safetensors --out out.onnx"), words);
        scratch
            .refuses(&format!("onnx-quant write --model {model} --statistics stats --out out.onnx"), words);
    }
    scratch.refuses("onnx-eval --model cut.onnx --data test.safetensors", "cut short");
    scratch.exits(0, "test ! -e out.onnx -a ! -e .muster");
}

#[test]
fn samples_that_do_not_fit_are_named() {
    let scratch = Scratch::with_graph(17, SMALL, "");
    let make = "import numpy as n; x = n.load('data.npz')['input']; n.savez('name', inputs=x); n.savez('shape', input=x[:, :5]); \
        n.savez('rank', input=x[0]); n.savez('uneven', input=x, label=x[:3, 0]); n.savez('nan', input=x * n.nan); \
        n.savez('none', input=x[:0]); n.savez('class', input=x, label=n.full(61, 40))";
    scratch.exits(0, &format!("{PYTHON} -c \"{make}\" && mkdir empty && echo 1,2 >text.csv && tensor-cat convert data.npz text.jsonl"));
    for (data, words) in [
        ("name.npz", "no tensor for the model's input \"input\"; rename \"inputs\""),
        ("shape.npz", "has the shape [61, 5], but the model takes [any, 8]"),
        ("rank.npz", "has the shape [8], but"),
        ("uneven.npz", "the same samples along its first axis"),
        ("nan.npz", "holds NaN"),
        ("none.npz", "no sample"),
        ("empty", "has no .safetensors"),
        ("text.csv", "no safetensors"),
        ("text.jsonl", "no safetensors"),
    ] {
        scratch.refuses(&format!("onnx-eval --model float.onnx --data {data} --reference float.onnx"), words);
        scratch.refuses(
            &format!("quantize --model float.onnx --calibration {data} --data data.npz --out out.onnx"),
            words,
        );
        scratch.refuses(
            &format!("quantize --model float.onnx --calibration data.npz --data {data} --out out.onnx"),
            words,
        );
    }
    scratch.refuses(
        "quantize --model float.onnx --calibration data.npz --data class.npz --out out.onnx",
        "none of the model's 40 classes",
    );
    scratch.refuses("onnx-eval --model float.onnx --data data.npz", "no labels");
    assert!(scratch.json("tpe-study list").is_empty());
}

#[test]
fn external_weights_cannot_leave_the_models_folder() {
    let scratch = Scratch::with_graph(17, SMALL, "external");
    let move_to = "import onnx, sys; m = onnx.load('float.onnx', load_external_data=False); \
        m.graph.initializer[0].external_data[0].value = sys.argv[1]; open('inner/m.onnx', 'wb').write(m.SerializeToString())";
    scratch.exits(0, "mkdir inner && ln -s ../weights.bin inner/link.bin && ln -s .. inner/up && head -c 100 weights.bin >inner/short.bin");
    for (location, words) in [
        ("../weights.bin", "outside its folder"),
        ("$PWD/weights.bin", "outside its folder"),
        ("link.bin", "outside its folder"),
        ("up/weights.bin", "outside its folder"),
        ("absent.bin", "copy them along"),
        ("short.bin", "end before"),
    ] {
        scratch.exits(0, &format!("{PYTHON} -c \"{move_to}\" {location}"));
        scratch
            .refuses("onnx-quant calibrate --model inner/m.onnx --calibration data.npz --out stats", words);
        scratch.refuses("onnx-eval --model inner/m.onnx --kernels", words);
    }
}

#[test]
fn no_output_replaces_an_input() {
    let scratch = Scratch::with_graph(17, SMALL, "external");
    let files = "mkdir many kept && tensor-cat convert data.npz many/a.safetensors && cp data.npz other.npz && echo {} | tee params.json >study.json \
        && echo echo 1 >metric.sh && ln stats int8.data && onnx-eval --model float.onnx --data many --save-outputs kept";
    scratch.exits(0, &format!("{CALIBRATE} && {files}"));
    let contents = || scratch.exits(0, "find . -type f | sort | xargs cksum").0;
    let before = contents();
    let calibrate = "onnx-quant calibrate --model float.onnx --calibration many --config study.json --out";
    let write = format!("{WRITE} --params params.json --external-weights --out");
    let quantize = "quantize --model float.onnx --config study.json --calibration many --data data.npz --test other.npz --out";
    for (line, outputs) in [
        (calibrate, &["weights.bin", "many/a.safetensors", "study.json"][..]),
        (&write, &["weights.bin", "stats", "params.json", "int8"]),
        (
            quantize,
            &["float.onnx", "weights.bin", "many/a.safetensors", "data.npz", "other.npz", "study.json"],
        ),
        ("onnx-eval --model float.onnx --data many --reference kept --save-outputs", &["many", "kept"]),
    ] {
        outputs.iter().for_each(|output| scratch.refuses(&format!("{line} {output}"), "replace the input"));
    }
    scratch.refuses(&format!("{quantize} metric.sh -- sh metric.sh {{data}}"), "replace the input");
    assert_eq!(contents(), before);
}

#[test]
fn outputs_are_never_set_against_those_of_other_samples() {
    let scratch = Scratch::with_graph(17, SMALL, "");
    let eval = "onnx-eval --model float.onnx";
    scratch.exits(0, &format!("mkdir many && cp data.npz many && {eval} --data many --save-outputs kept"));
    scratch.refuses(&format!("{eval} --data many --reference kept --samples 9"), "for just these samples");
    scratch.refuses(&format!("{eval} --data many --save-outputs many"), "among the samples");
    scratch.exits(0, "tensor-cat convert data.npz many/data.safetensors");
    scratch.refuses(&format!("{eval} --data many --reference float.onnx"), "the same stem");
}

#[test]
fn batches_and_threads_have_limits() {
    let scratch = Scratch::with_graph(17, &SMALL.replace('N', "1000000000"), "");
    scratch.refuses(CALIBRATE, "the most is 65536");
    for (flag, words) in [("--batch-size 65537", "from 1 to 65536"), ("--threads 1025", "from 1 to 1024")] {
        let (_, message) =
            scratch.exits(2, &format!("onnx-eval --latency --model float.onnx --data data.npz {flag}"));
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_systems_runtime_is_found_by_its_soname() {
    // Away from the build's folder, which has a link to the runtime beside it.
    let scratch = Scratch::with_digits();
    let library =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/onnx/onnxruntime/capi/libonnxruntime.so.1.*");
    let install = format!(
        "mkdir bin system && cp \"$(command -v onnx-eval)\" bin && ln -s {library} system/libonnxruntime.so.1"
    );
    let run = "ORT_DYLIB_PATH= LD_LIBRARY_PATH=system bin/onnx-eval --model float.onnx --data test.safetensors --samples 5";
    assert_eq!(scratch.one(&format!("{install} && {run}"))["samples"], 5);
}

#[test]
fn settings_and_statistics_are_checked() {
    let scratch = Scratch::with_graph(17, SMALL, "");
    scratch.exits(0, &format!("{CALIBRATE} && head -c -1 stats >cut"));
    for (flags, words) in [
        (r#"--params '{"granularty": 1}' --out o"#, "did you mean \"granularity\""),
        (r#"--params '{"weight_bits": 4}' --out o"#, "give 7 or 8"),
        (
            r#"--params '{"layer:nothing": "float"}' --out o"#,
            "has no layer \"nothing\"; `onnx-quant layers` lists them",
        ),
        ("--out float.onnx", "replace the input"),
        ("--out no/folder", "cannot write"),
    ] {
        scratch.refuses(&format!("{WRITE} {flags}"), words);
    }
    scratch.refuses("onnx-quant write --model float.onnx --statistics cut --out o", "damaged");
    scratch.refuses(
        "onnx-quant write --model float.onnx --statistics $TESTDATA/digits/v1.statistics --out o",
        "of another model; run `onnx-quant calibrate`",
    );
    for (config, words) in [
        (
            r#"{"compression": {"algorithms": [{"params": {"tuning_scope": ["layers"]}}]}}"#,
            "did you mean \"layer\"",
        ),
        (
            r#"{"compression": {"algorithms": [{"params": {"tuning_scop": []}}]}}"#,
            "did you mean \"tuning_scope\"",
        ),
        (r#"{"compression": {"ignored": {"scope": ["y"]}}}"#, "every layer is ignored"),
        (r#"{"optimizer": {"params": {"metrics": [{"name": "map"}]}}}"#, "no built-in metric"),
        (r#"{"objective": {"minimize": "kl"}}"#, "comes from the model"),
    ] {
        scratch.write("study.json", config);
        scratch.refuses("onnx-quant space --model float.onnx --statistics stats --config study.json", words);
    }
    let bare = Scratch::with_graph(17, "g (float[N,8] x) => (float[N,8] y) { y = Relu(x) }", "");
    bare.refuses(CALIBRATE, "nothing to quantise");
}

#[test]
fn a_missing_runtime_says_how_to_get_it_and_no_tool_links_it() {
    let scratch = Scratch::with_digits();
    for path in ["/no/such/library.so", ".", "float.onnx"] {
        scratch.refuses(
            &format!("ORT_DYLIB_PATH={path} onnx-eval --model float.onnx --kernels"),
            "run scripts/setup",
        );
    }
    for tool in ["onnx-quant", "onnx-eval", "quantize"] {
        assert!(
            scratch.exits(0, &format!("{tool} --help")).0.rsplit_once("Example:\n").unwrap().1.contains(tool)
        );
    }
    let libraries = scratch.exits(0, "ldd \"$(command -v onnx-quant)\" \"$(command -v onnx-eval)\"").0;
    assert!(!libraries.contains("libmpi") && !libraries.contains("libonnx"));
}
