//! Graphs whose meaning a rewrite or an integer kernel would change, and the nodes that a user wants left alone.

use serde_json::{Value, json};

use crate::bench::{CALIBRATE, Scratch, WRITE, number};

/// `body` takes `a` from one convolution to `p` for another.
fn between_layers(opset: u32, constants: &str, body: &str) -> Scratch {
    let graph = format!(
        "g (float[N,4,7,7] x, float[4,4,3,3] w1, float[4,4,1,1] w2, float[4] p1, float[4] b1, float[3] w_unused)
        => (float[N,4,H,W] y) <{constants}> {{ a = Conv<pads=[1,1,1,1]>(x, w1) {body} y = Conv(p, w2) }}"
    );
    Scratch::with_graph(opset, &graph, "")
}

#[track_caller]
fn is_close_on_integers(scratch: &Scratch) {
    for found in scratch.quantised(&["{}", r#"{"between_layers": "float", "activation_mode": "symmetric"}"#])
    {
        assert!(number(&found, "error") < 0.05 && found["kernels"]["QLinearConv"] == 2, "{found}");
    }
}

#[test]
fn averages_whose_integer_kernel_differs_stay_in_float() {
    let body = "edge = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1>(a)
        p = AveragePool<kernel_shape=[2,2], dilations=[2,2]>(edge)";
    let scratch = between_layers(19, "float unused = {0}", body);
    is_close_on_integers(&scratch);
    assert_eq!(scratch.one(CALIBRATE)["kept_in_float"], json!(["edge", "p"]));
}

/// No rule knows of these. ONNX Runtime 1.32 moves their axes when they follow an integer convolution, and then fails.
#[test]
fn calibration_finds_what_else_the_runtime_gets_wrong() {
    let constants =
        "float[4] all = {1,1,1.6,0.7}, float[2] two = {2,0.6}, int64[2] pads = {1,1}, int64[1] rows = {2}";
    for body in
        ["p = Resize<mode=\"cubic\">(a, , all)", "r = Resize<axes=[3,2]>(a, , two) p = Pad(r, pads, , rows)"]
    {
        is_close_on_integers(&between_layers(18, constants, body));
    }
}

#[test]
fn a_nearest_resize_of_operator_set_10_picks_the_same_cells() {
    let constants =
        "float[4] less = {1,1,0.75,0.75}, float[4] both = {1,1,1.7,0.6}, float[4] hidden = {1,1,0.75,1.4}";
    let body = "small = Resize(a, less) mixed = Resize(small, both) computed = Abs(hidden) p = Resize(mixed, computed)";
    is_close_on_integers(&between_layers(10, constants, body));
}

#[test]
fn an_old_export_may_have_unused_weights_and_experimental_operators() {
    let body = "s = ImageScaler<scale=0.5, bias=[0.1,0.2,0.3,0.4]>(a) p = Affine<alpha=2.0, beta=-0.5>(s)";
    is_close_on_integers(&between_layers(7, "", body));
}

#[test]
fn a_model_that_cannot_have_operator_set_13_gets_one_scale_for_each_layer() {
    let resize = "p = Resize<coordinate_transformation_mode=\"tf_half_pixel_for_nn\">(a, none, scales)";
    let doubles = "d = Cast<to=11>(a) e = Pad<pads=[0,0,1,1,0,0,1,1], value=1.0>(d) p = Cast<to=1>(e)";
    for (opset, constants, body) in
        [(11, "float[0] none = {}, float[4] scales = {1,1,1.6,0.7}", resize), (8, "", doubles)]
    {
        let scratch = between_layers(opset, constants, body);
        is_close_on_integers(&scratch);
        let study = scratch.one("onnx-quant space --model float.onnx --statistics stats");
        assert_eq!(study["space"]["granularity"]["choices"], json!(["per_tensor"]));
    }
    between_layers(7, "", "p = ScaledTanh<alpha=1.0, beta=1.0>(a)").refuses(CALIBRATE, "ScaledTanh");
}

#[test]
fn a_fold_that_would_change_the_results_is_left_out() {
    // The runtime does not read a bias whose factor is zero, but a fold would multiply the two.
    let graph = "g (float[N,8] x, float[8,8] w1, float[8,8] w2, float[8] b) => (float[N,8] y) <float[1] unread = {inf}> {
        odd = Gemm<beta=0.0>(x, w1, unread)
        y = Gemm<alpha=0.5>(odd, w2, b)
    }";
    let found = &Scratch::with_graph(17, graph, "").quantised(&["{}"])[0];
    assert!(number(found, "error") < 0.05 && found["kernels"]["QGemm"] == 1, "{found}");
}

#[test]
fn random_numbers_and_ties_are_not_taken_for_faults() {
    let body = "noise = RandomNormalLike(a) noisy = Add(a, noise) p, places = TopK(noisy, k)";
    assert_eq!(between_layers(17, "int64[1] k = {3}", body).one(CALIBRATE)["kept_in_float"], json!([]));
}

#[test]
fn weights_that_layers_share_are_stored_once() {
    let layers = String::from_iter((0..8).map(|at| format!("h{} = MatMul(h{at}, w)\n", at + 1)));
    let graph = format!("g (float[N,128] h0, float[128,128] w) => (float[N,128] h8) {{ {layers} }}");
    let scratch = Scratch::with_graph(17, &graph, "");
    let found = &scratch.quantised(&["{}"])[0];
    assert!(number(found, "error") < 0.1 && found["kernels"]["MatMul"].is_null(), "{found}");
    assert!(scratch.read("0.onnx").len() < scratch.read("float.onnx").len() / 2);
}

#[test]
fn pots_ignored_keeps_its_nodes_in_float_and_must_match() {
    let graph = "g (float[N,4,6,6] x, float[4,4,3,3] w1, float[4,1,3,3] w2, float[8,4,1,1] w3, float[8,1,1] b) => (float[N,8,3,3] y) {
        first = Conv<pads=[1,1,1,1]>(x, w1)
        grouped = Conv<pads=[1,1,1,1], group=4>(first, w2)
        sum = Add(first, grouped)
        [strided] c = Conv<strides=[2,2]>(sum, w3)
        [bias] y = Add(c, b)
    }";
    let scratch = Scratch::with_graph(17, graph, "");
    scratch.exits(0, CALIBRATE);
    let space = |ignored: Value| {
        scratch.write("pot.json", json!({"compression": {"ignored": ignored}}).to_string());
        "onnx-quant space --model float.onnx --statistics stats --config pot.json"
    };
    let convolutions =
        |attributes| json!({"operations": [{"type": "Convolution", "attributes": attributes}]});
    for (ignored, float_layers, integer_sums) in [
        (json!({}), json!([]), 1),
        (json!({"operations": [{"type": "GroupConvolution"}]}), json!(["grouped"]), 0),
        (json!({"operations": [{"type": "Add"}]}), json!([]), 0),
        (json!({"scope": ["sum"], "skip_model": false}), json!([]), 0),
        (convolutions(json!({"group": 4})), json!(["grouped"]), 0),
        (convolutions(json!({"group": "1", "strides": [1, 1]})), json!(["first"]), 1),
        (convolutions(json!({"output": 8, "strides": "2,2"})), json!(["strided"]), 0),
    ] {
        let preset = &scratch.one(space(ignored.clone()))["preset"];
        let written = scratch.one(&format!("{WRITE} --params '{preset}' --out int8.onnx"));
        let kernels = scratch.one("onnx-eval --kernels --model int8.onnx");
        let count = |name: &str| kernels[name].as_u64().unwrap_or(0);
        assert_eq!(
            (&written["float_layers"], count("QLinearAdd")),
            (&float_layers, integer_sums),
            "{ignored}"
        );
        assert_eq!(written["int8_layers"], count("QLinearConv"), "{ignored}");
    }
    for (ignored, words) in [
        (json!({"operations": [{"type": "Convolutoin"}]}), "did you mean \"Convolution\""),
        (json!({"operations": [{"type": "Multiply"}]}), "matches no node of the model"),
        (json!({"operations": [{"type": "Add", "attribute": {}}]}), "attributes"),
        (convolutions(json!({"group": 3})), "\"first\" has group 1"),
        (json!({"scope": ["frist"]}), "did you mean \"first\""),
        (json!({"scope": ["bias"]}), "is part of a layer"),
    ] {
        scratch.refuses(space(ignored), words);
    }
}
