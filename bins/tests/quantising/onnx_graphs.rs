//! Graphs of every shape: the file is valid, close to the float model, and runs on the kernels that were meant.

use serde_json::Value;

use crate::bench::{CALIBRATE, PYTHON, Scratch, WRITE, number, peer};

const FLOAT_KERNELS: [&str; 6] = ["Conv", "FusedConv", "Gemm", "FusedGemm", "MatMul", "FusedMatMul"];

/// `float` counts the layers that run in float.
#[track_caller]
fn runs_as(found: &Value, kernels: &[(&str, u64)], float: u64) {
    let count = |name: &str| found["kernels"][name].as_u64().unwrap_or(0);
    assert!(kernels.iter().all(|&(name, wanted)| count(name) == wanted), "{found}");
    assert_eq!(FLOAT_KERNELS.map(count).iter().sum::<u64>(), float, "{found}");
    let error = number(found, "error");
    assert!(error > 0.0 && error < 0.06 && number(found, "off_its_graph") < error / 2.0, "{found}");
}

const RESIDUAL: &str = "g (float[N,4,8,8] x, float[8,4,3,3] w1, float[8] p1, float[8] b1, float[8] b2, float[8] p2, float[8,1,3,3] w2,
    float[1,8,1,1] b3, float[8,8,1,1] w3, float[8] b4, float[16,5] w4, float[5] b5) => (float[N,5] y) <float zero = {0}, float six = {6}> {
    c1 = Conv<pads=[1,1,1,1]>(x, w1)
    n1 = BatchNormalization(c1, p1, b1, b2, p2)
    r1 = Relu(n1)
    m1 = MaxPool<kernel_shape=[2,2]>(r1)
    c2 = Conv<pads=[1,1,1,1], group=8>(m1, w2)
    a2 = Add(c2, b3)
    inner = Clip(a2, zero, six)
    c3 = Conv(inner, w3, b4)
    sum = Add(c3, m1)
    r3 = Relu(sum)
    both = Concat<axis=1>(r3, m1)
    mean = GlobalAveragePool(both)
    flat = Flatten(mean)
    product = MatMul(flat, w4)
    y = Add(product, b5)
}";

#[test]
fn a_residual_network_runs_on_integers_from_end_to_end_under_any_settings() {
    let found = Scratch::with_graph(17, RESIDUAL, "").quantised(&[
        "{}",
        r#"{"granularity": "per_tensor", "range_estimator": "min_max", "bias_correction": false}"#,
        r#"{"granularity": "per_tensor", "weight_mode": "asymmetric", "range_estimator": "mean_min_max"}"#,
        r#"{"activation_mode": "symmetric", "range_estimator": "quantile", "outlier_prob": 1e-4, "matmul_outputs": "int8"}"#,
        r#"{"between_layers": "float"}"#,
    ]);
    let kernels = [
        ("QLinearConv", 3),
        ("QLinearAdd", 1),
        ("QLinearConcat", 1),
        ("QGemm", 1),
        ("QuantizeLinear", 1),
        ("DequantizeLinear", 0),
    ];
    found[..4].iter().for_each(|found| runs_as(found, &kernels, 0));
    runs_as(&found[4], &[("QLinearConv", 3), ("QLinearAdd", 0), ("QGemm", 1)], 0);
}

#[test]
fn a_layer_that_is_left_in_float_is_not_quantised_by_the_runtime() {
    let found = Scratch::with_graph(17, RESIDUAL, "")
        .quantised(&[r#"{"layer:a2": "float"}"#, r#"{"layer:c3": "float", "layer:y": "float"}"#]);
    runs_as(&found[0], &[("QLinearConv", 2), ("QGemm", 1)], 1);
    runs_as(&found[1], &[("QLinearConv", 2), ("QGemm", 0)], 2);
    let chain = "g (float[N,4,4] x, float[4,4,1] w0, float[16,16] w1, float[16] b1, float[16,16] w2) => (float[N,16] y) {
        c = Conv(x, w0)
        flat = Flatten(c)
        middle = Gemm(flat, w1, b1)
        r = Relu(middle)
        y = Gemm(r, w2)
    }";
    runs_as(
        &Scratch::with_graph(17, chain, "").quantised(&[r#"{"layer:middle": "float"}"#])[0],
        &[("QLinearConv", 1), ("QGemm", 1)],
        1,
    );
}

fn attention(batch: &str, length: &str) -> String {
    format!(
        "g (float[{batch},{length},16] x, int64[{batch},{length}] mask, float[16,16] wq, float[16] bq, float[16,16] wk, float[16,16] wv,
        float[16,16] wo, float[16] bo) => (float[{batch},{length},16] y) <float low = {{-30}}> {{
        q0 = MatMul(x, wq)
        q = Add(bq, q0)
        turned = Transpose(wk)
        k = MatMul(x, turned)
        v = MatMul(x, wv)
        keys = Transpose<perm=[0,2,1]>(k)
        scores = MatMul(q, keys)
        m1 = Cast<to=1>(mask)
        m2 = Mul(m1, low)
        m3 = Unsqueeze<axes=[1]>(m2)
        masked = Add(scores, m3)
        shares = Softmax<axis=2>(masked)
        mixed = MatMul(shares, v)
        o0 = MatMul(mixed, wo)
        o = Add(o0, bo)
        y = Add(o, x)
    }}"
    )
}

#[test]
fn attention_with_two_inputs_is_quantised_at_varying_and_at_fixed_shapes() {
    for (batch, length) in [("N", "L"), ("N", "6"), ("1", "6"), ("4", "6")] {
        let found = Scratch::with_graph(11, &attention(batch, length), "").quantised(&[
            "{}",
            r#"{"products": "int8"}"#,
            r#"{"matmul_outputs": "int8"}"#,
        ]);
        runs_as(&found[0], &[], 2);
        runs_as(&found[1], &[], 0);
        runs_as(&found[2], &[("QLinearMatMul", 4)], 2);
    }
}

#[test]
fn products_of_one_input_run_as_one() {
    for shape in ["N,L", "1,6"] {
        let graph = format!(
            "g (float[{shape},16] x, float[16,8] w1, float[8] b1, float[16,4] w2, float[4] b2, float[16,12] w3, float[12] b3)
            => (float[{shape},12] y) {{
            m1 = MatMul(x, w1)
            one = Add(m1, b1)
            curved = Tanh(one)
            m2 = MatMul(x, w2)
            m3 = MatMul(x, w3)
            three = Add(b3, m3)
            two = Add(m2, b2)
            both = Concat<axis=-1>(curved, two)
            y = Sub(both, three)
        }}"
        );
        let found = Scratch::with_graph(17, &graph, "").quantised(&[
            "{}",
            r#"{"layer:m1": "float"}"#,
            r#"{"granularity": "per_tensor"}"#,
        ]);
        runs_as(&found[0], &[("MatMulIntegerToFloat", 1), ("Split", 1)], 0);
        runs_as(&found[1], &[("MatMulIntegerToFloat", 1), ("Split", 1)], 1);
        runs_as(&found[2], &[("MatMulIntegerToFloat", 3), ("Split", 0)], 0);
    }
}

/// ONNX Runtime's report 18792.
#[test]
fn calibration_takes_a_folder_of_varying_shapes() {
    let scratch = Scratch::with_graph(11, &attention("N", "L"), "");
    let split = "import numpy as n; d = n.load('data.npz'); [n.savez(f'many/{l}.npz', x=d['x'][:, :l], mask=d['mask'][:, :l].astype('i4')) for l in (1, 3, 6)]";
    scratch.exits(0, &format!("mkdir many && touch many/README many/._1.npz && {PYTHON} -c \"{split}\""));
    assert_eq!(
        scratch.one("onnx-quant calibrate --model float.onnx --calibration many --out stats")["samples"],
        183
    );
    let found = scratch.one(&format!(
        "{WRITE} --out int8.onnx && onnx-eval --model int8.onnx --data many --reference float.onnx"
    ));
    assert!(found["samples"] == 183 && number(&found, "cosine") > 0.999, "{found}");
    assert!(number(&scratch.one("latency-bench --once --samples --share-host -- onnx-eval --latency --model int8.onnx --data many"), "latency_ms") > 0.0);
}

#[test]
fn old_operator_sets_are_raised_with_their_meaning() {
    let seventh = "g (float[N,2,4,4] x, float[4,2,1,1] w) => (float[N,2,9] y) {
        c = Conv(x, w)
        clipped = Clip<min=-1.0, max=1.5>(c)
        large = Upsample<scales=[1.0,1.0,2.0,2.0]>(clipped)
        framed = Pad<pads=[0,0,1,0,0,0,0,1], value=0.5>(large)
        cut = Slice<starts=[0], ends=[7], axes=[2]>(framed)
        one, other = Split<axis=1, split=[2,2]>(cut)
        gap = Sub(one, other)
        kept = Dropout<ratio=0.3>(gap)
        summed = ReduceSum<axes=[2], keepdims=1>(kept)
        rows = Squeeze<axes=[2]>(summed)
        y = LogSoftmax(rows)
    }";
    runs_as(&Scratch::with_graph(7, seventh, "").quantised(&["{}"])[0], &[("QLinearConv", 1)], 0);
    let tenth = "g (float[N,2,4,4] x, float[4,2,1,1] w) => (float[N,4,6,3] y) <float[4] scales = {1,1,1.5,1.5}, int64[1] k = {3}> {
        c = Conv(x, w)
        large = Resize<mode=\"linear\">(c, scales)
        y, places = TopK(large, k)
    }";
    runs_as(&Scratch::with_graph(10, tenth, "").quantised(&["{}"])[0], &[("QLinearConv", 1)], 0);
}

#[test]
fn unknown_operators_and_subgraphs_stay_in_float() {
    let graph = "g (float[N,4,6] x, float[4,4,3] w, float[4] b, float[6,6] w2, float[2,6] w3, float[1,2] b3) => (float[N,2] y, float[N,4,6] c) {
        c = Conv<pads=[1,1]>(x, w, b)
        odd = com.microsoft.Gelu(c)
        same = Identity(w)
        again = Conv<pads=[1,1]>(odd, same)
        top = ReduceMax<keepdims=0>(x)
        least = Constant<value=float {-99}>()
        always = Greater(top, least)
        chosen = If(always) <
            then_branch = t () => (float[N,4,6] a) { inner = MatMul(again, w2) a = Add(inner, c) },
            else_branch = e () => (float[N,4,6] z) { z = Identity(c) }>
        rows = ReduceMean<axes=[1], keepdims=0>(chosen)
        y = Gemm<transB=1, alpha=0.5, beta=2.0>(rows, w3, b3)
    }";
    runs_as(
        &Scratch::with_graph(12, graph, "").quantised(&["{}"])[0],
        &[("QLinearConv", 2), ("Gelu", 1), ("If", 1), ("QGemm", 1)],
        1,
    );
}

#[test]
fn bias_correction_removes_most_of_the_mean_error() {
    for (shape, layer) in [("N,64", "y = Gemm(far, w)"), ("N,2,64", "m = MatMul(far, w) y = Add(m, b)")] {
        let graph = format!(
            "g (float[{shape}] x, float[64,64] w, float[64] b) => (float[{shape}] y) <float shift = {{4}}> {{ far = Add(x, shift) {layer} }}"
        );
        let found = Scratch::with_graph(17, &graph, "").quantised(&["{}", r#"{"bias_correction": false}"#]);
        assert!(5.0 * number(&found[0], "mean_error") < number(&found[1], "mean_error"), "{found:?}");
    }
}

#[test]
fn external_weights_give_the_same_model_and_can_be_written() {
    let [inside, outside] = ["", "external"].map(|options| Scratch::with_graph(17, RESIDUAL, options));
    let [one, other] = [&inside, &outside].map(|scratch| scratch.quantised(&["{}"]));
    assert_eq!(one, other);
    let all_float = r#"--params '{"float_layers": 9}'"#;
    outside.exits(
        0,
        &format!(
            "mkdir away && {WRITE} {all_float} --external-weights --out away/m.onnx && test -s away/m.onnx.data"
        ),
    );
    assert_eq!(outside.one(&peer("check away/m.onnx"))["error"], 0.0);
    // As a model hub's cache links them.
    outside.exits(
        0,
        "mkdir hub && ln -s ../float.onnx ../weights.bin hub && onnx-eval --kernels --model hub/float.onnx",
    );
}

#[test]
fn the_one_fragile_layer_among_too_many_to_try_each_is_ranked_first_and_tried_in_float_early() {
    // One channel of layer 84's input is far larger than the rest, and its weights take that back.
    let layer = |at: usize| {
        let (input, weights) = if at == 84 { ("wide".to_owned(), "narrow") } else { (format!("h{at}"), "w") };
        let spread = if at == 84 { "wide = Mul(h84, gain)" } else { "" };
        format!(
            "{spread} l{at} = MatMul({input}, {weights}) small{at} = Mul(l{at}, step) h{} = Add(h{at}, small{at})\n",
            at + 1
        )
    };
    let graph = format!(
        "g (float[N,2] h0, float[2,2] w) => (float[N,2] h170) <float step = {{0.01}}, float[2] gain = {{1000, 1}},
        float[2,2] narrow = {{0.001, 0.001, 1, -1}}> {{ {} }}",
        String::from_iter((0..170).map(layer))
    );
    let scratch = Scratch::with_graph(17, &graph, "");
    let layers = scratch.json(&format!("{CALIBRATE} >/dev/null && onnx-quant layers --statistics stats"));
    assert_eq!((layers.len(), layers[0]["layer"].as_str()), (170, Some("l84")));
    let study = scratch.one("onnx-quant space --model float.onnx --statistics stats");
    assert!(study["space"].as_object().unwrap().len() < 25);
    let floats = |point: &Value| {
        Vec::from_iter(
            point
                .as_object()
                .unwrap()
                .iter()
                .filter(|(name, way)| name.starts_with("layer:") && *way == "float")
                .map(|(name, _)| name.clone()),
        )
    };
    assert_eq!(floats(&study["first"][1]), ["layer:l84"]);
}
