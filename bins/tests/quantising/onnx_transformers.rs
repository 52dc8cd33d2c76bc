//! A small language model under each scheme: what is stored, what runs, and how near it stays.

use serde_json::{Value, json};

use crate::bench::{CALIBRATE, Scratch, WRITE, number, peer};

/// Its last layer is tied to its table, and one channel of `loud` is far larger than the others.
fn model(softmax_axis: i32, last_weights: &str) -> Scratch {
    let [gains, losses] = ["200", "0.005"].map(|first| format!("{first}{}", ", 1".repeat(31)));
    let graph = format!(
        "g (int64[N,T] input_ids, float[160,32] w_table, float[32] p0, float[32,32] wq, float[32] bq, float[32,32] wk, float[32] bk,
            float[32,32] wv, float[32] bv, float[32,32] wo, float[32,40] w1, float[40] b1, float[40,32] w2, float[32] p2, float[32,160] w_own)
            => (float[N,T,160] y)
        <int64[4] heads = {{0,0,4,8}}, int64[3] whole = {{0,0,32}}, int64[2] middle = {{1,2}}, int64 rare = {{20}}, float low = {{-10000}},
            float zero = {{0}}, float half = {{0.5}}, float one = {{1}}, float root = {{1.4142135}}, float width = {{8}},
            float[32] gains = {{{gains}}}> {{
        e = Gather(w_table, input_ids)
        is_hidden = Less(input_ids, rare)
        flat_mask = Where(is_hidden, low, zero)
        mask = Unsqueeze(flat_mask, middle)
        x = LayerNormalization(e, p0)
        q0 = MatMul(x, wq) q1 = Add(q0, bq) q2 = Reshape(q1, heads) q = Transpose<perm=[0,2,1,3]>(q2)
        k0 = MatMul(x, wk) k1 = Add(bk, k0) k2 = Reshape(k1, heads) k = Transpose<perm=[0,2,3,1]>(k2)
        v0 = MatMul(x, wv) v1 = Add(v0, bv) v2 = Reshape(v1, heads) v = Transpose<perm=[0,2,1,3]>(v2)
        s0 = MatMul(q, k) s1 = Div(s0, width) s2 = Add(s1, mask) s = Softmax<axis={softmax_axis}>(s2)
        a0 = MatMul(s, v) a1 = Transpose<perm=[0,2,1,3]>(a0) a = Reshape(a1, whole)
        o = MatMul(a, wo)
        r = Add(o, x)
        loud = LayerNormalization(r, gains)
        f0 = MatMul(loud, w1) f1 = Add(f0, b1)
        g0 = Div(f1, root) g1 = Erf(g0) g2 = Add(g1, one) g3 = Mul(f1, g2) g4 = Mul(g3, half)
        f2 = MatMul(g4, w2)
        r2 = Add(f2, r)
        h = LayerNormalization(r2, p2)
        w_tied = Transpose(w_table)
        y = MatMul(h, {last_weights})
    }}"
    );
    let scratch = Scratch::with_graph(17, &graph, "words");
    let quieten = format!(
        "import onnx, numpy; from onnx.numpy_helper import *; m = onnx.load('float.onnx'); \
         w = next(t for t in m.graph.initializer if t.name == 'w1'); \
         w.CopyFrom(from_array(to_array(w) * numpy.array([{losses}], 'f')[:, None], 'w1')); onnx.save(m, 'float.onnx')"
    );
    scratch.exits(0, &format!("{} -c \"{quieten}\"", crate::bench::PYTHON));
    scratch
}

fn count(found: &Value, kernel: &str) -> u64 {
    found["kernels"][kernel].as_u64().unwrap_or(0)
}

#[test]
fn each_scheme_runs_on_its_kernels_and_stays_near() {
    let scratch = model(-1, "w_own");
    let found = scratch.quantised(&[
        r#"{"scheme": "dynamic", "smoothing": true, "embeddings": "int8"}"#,
        r#"{"scheme": "dynamic", "smoothing": true, "granularity": "per_tensor", "weight_mode": "asymmetric"}"#,
        r#"{"scheme": "weights8"}"#,
        r#"{"scheme": "weights8", "fused": true, "layer:f0": "float"}"#,
        r#"{"scheme": "weights4"}"#,
        r#"{"scheme": "weights4", "fused": true, "layer:f0": "weights8"}"#,
        r#"{"smoothing": true, "layer:o": "dynamic", "layer:y": "weights8", "fused": true, "products": "int8", "matmul_outputs": "int8"}"#,
    ]);
    for (found, most) in found.iter().zip([0.08, 0.15, 0.08, 0.05, 0.6, 0.6, 0.15]) {
        assert!((1e-4..most).contains(&number(found, "error")), "{found}");
    }
    assert_eq!([0, 2].map(|at| count(&found[at], "DynamicQuantizeMatMul")), [5, 0]);
    assert_eq!([2, 3, 4, 5].map(|at| count(&found[at], "MatMulNBits")), [0, 6, 0, 7]);
    // Weights in standard ONNX are floats again before the first run.
    assert_eq!([2, 4].map(|at| count(&found[at], "Cast")), [0, 0]);
    let ratio = |at| {
        number(&scratch.one(&format!("onnx-eval --model {at}.onnx --data data.npz")), "quantization_ratio")
    };
    assert_eq!([ratio(2), ratio(5)], [7.0 / 9.0, 1.0]);
}

#[test]
fn smoothing_saves_the_channels_beside_an_outlier() {
    let found = model(-1, "w_own").quantised(&[
        r#"{"weight_bits": 7}"#,
        r#"{"smoothing": true}"#,
        r#"{"scheme": "dynamic"}"#,
        r#"{"scheme": "dynamic", "smoothing": true}"#,
    ]);
    for pair in found.chunks(2) {
        assert!(number(&pair[1], "error") < number(&pair[0], "error") / 3.0, "{pair:?}");
    }
}

#[test]
fn fusing_changes_no_result_and_the_line_says_whether_the_file_is_portable() {
    let scratch = model(-1, "w_own");
    let only_last = |more| format!(r#"{{"float_layers": 7, "layer:y": "dynamic"{more}}}"#);
    let params = ["", r#", "fused": true"#, r#", "separate_norms": true"#].map(only_last);
    let found = scratch.quantised(&params.each_ref().map(String::as_str));
    assert!(
        found.iter().all(|own| (number(own, "error") / number(&found[0], "error") - 1.0).abs() < 0.02),
        "{found:?}"
    );
    assert_eq!(
        [0, 1].map(|at| [count(&found[at], "MultiHeadAttention"), count(&found[at], "Softmax")]),
        [[0, 1], [1, 0]]
    );
    assert_eq!(
        [count(&found[1], "Erf"), count(&found[2], "SkipLayerNormalization"), count(&found[2], "Sum")],
        [0, 0, 2]
    );
    let portable = params
        .map(|params| scratch.one(&format!("{WRITE} --params '{params}' --out x.onnx"))["portable"].clone());
    assert_eq!(portable, [true, false, true].map(Value::from));

    // A softmax over the queries looks like attention, but is none.
    let other = model(2, "w_own").quantised(&[&only_last(r#", "fused": true"#)]);
    assert!(count(&other[0], "MultiHeadAttention") == 0 && number(&other[0], "error") < 0.03, "{other:?}");
}

#[test]
fn tied_weights_are_stored_once_under_every_scheme() {
    let scratch = model(-1, "w_tied");
    let ways = ["static", "dynamic", "weights8", "weights4", "float"];
    let params =
        ways.map(|way| format!(r#"{{"float_layers": 7, "embeddings": "int8", "layer:y": "{way}"}}"#));
    let found = scratch.quantised(&params.each_ref().map(String::as_str));
    let large = "import onnx, sys, math; print(sum(math.prod(t.dims) > 2000 for t in onnx.load(sys.argv[1]).graph.initializer))";
    for (at, most) in [0.2, 0.2, 0.1, 0.9, 1e-4].into_iter().enumerate() {
        assert!(number(&found[at], "error") < most, "{}", found[at]);
        assert_eq!(
            scratch.one(&format!("{} -c '{large}' {at}.onnx", crate::bench::PYTHON)),
            1,
            "{}",
            ways[at]
        );
    }
}

#[test]
fn a_tied_layer_is_centred_as_it_cannot_be_smoothed() {
    let offsets = format!("100{}", ", 0".repeat(31));
    let graph = format!(
        "g (int64[N,T] input_ids, float[160,32] w) => (float[N,T,160] y) <float[32] offsets = {{{offsets}}}> {{
            e = Gather(w, input_ids) h = Add(e, offsets) tied = Transpose(w) y = MatMul(h, tied) }}"
    );
    let params = ["static", "dynamic", "weights8"].map(|way| {
        [false, true]
            .map(|is_on| format!(r#"{{"scheme": "{way}", "smoothing": {is_on}, "embeddings": "int8"}}"#))
    });
    let found = Scratch::with_graph(17, &graph, "words")
        .quantised(&Vec::from_iter(params.as_flattened().iter().map(String::as_str)));
    for pair in found.chunks(2) {
        assert!(number(&pair[1], "error") < number(&pair[0], "error") / 5.0, "{pair:?}");
    }
}

#[test]
fn perplexity_is_that_of_each_next_token() {
    let scratch = model(-1, "w_own");
    let ours = number(&scratch.one("onnx-eval --model float.onnx --data data.npz"), "perplexity");
    let theirs = scratch.one(&peer("perplexity float.onnx")).as_f64().unwrap();
    assert!((ours / theirs - 1.0).abs() < 1e-4, "{ours} and {theirs}");
}

#[test]
fn layers_are_ranked_by_what_the_metric_sees() {
    // `shift` adds the same to every score, so its error changes no probability.
    let graph = "g (float[N,16] x, float[16,1] w0, float[16,5] w1) => (float[N,5] y) <float much = {100}> {
        shift = MatMul(x, w0) large = Mul(shift, much) scores = MatMul(x, w1) y = Add(scores, large) }";
    let scratch = Scratch::with_graph(17, graph, "");
    scratch.exits(0, CALIBRATE);
    let first = |metric| {
        scratch.json(&format!("onnx-quant layers --statistics stats --metric {metric}"))[0]["layer"].clone()
    };
    assert_eq!([first("fidelity"), first("accuracy")], ["shift", "scores"].map(Value::from));
}

#[test]
fn a_search_can_minimise_size_keep_to_standard_onnx_and_mark_the_runtimes_recipes() {
    let scratch = model(-1, "w_own");
    scratch.write("study.json", json!({"optimizer": {"params": {"benchmark": {"niter": 3}}}}).to_string());
    let line = "quantize --config study.json --model float.onnx --data data.npz --threads 1 --share-host --metric cosine --trials 13 \
                --accuracy-loss 2 --minimize size --portable --progress --out small.onnx";
    let (stdout, stderr) = scratch.exits(0, line);
    let verdict: Value = serde_json::from_str(&stdout).unwrap();
    let trials = scratch.json("tpe-study trials");
    let accurate =
        trials.iter().map(|trial| &trial["metrics"]).filter(|metrics| number(metrics, "cosine") >= 0.98);
    let least = accurate.map(|metrics| number(metrics, "size_bytes")).fold(f64::MAX, f64::min);
    assert!(verdict["portable"] == true && number(&verdict, "size_bytes") <= 1.01 * least, "{verdict}");
    assert!(least < number(&verdict, "float_size_bytes") / 2.0 && stderr.contains("times less"), "{stderr}");
    let page = scratch.exits(0, "tpe-study report").0;
    for words in [
        "cosine against size_bytes",
        "cosine against latency_ms",
        "s dynamic recipe</text>",
        ">baseline</text>",
    ] {
        assert!(page.contains(words), "{words}");
    }
}
