//! Sentences and pictures become the tensors that Python makes of them.

use serde_json::{Value, json};

use crate::bench::{PYTHON, Scratch, number};

const ENCODER: &str = "g (int64[N,T] input_ids, int64[N,T] attention_mask, int64[N,T] token_type_ids, float[400,16] w0, float[16,2] w1)
    => (float[N,2] y) { e = Gather(w0, input_ids) mean = ReduceMean<axes=[1], keepdims=0>(e) y = MatMul(mean, w1) }";

fn with_sentences(graph: &str) -> Scratch {
    let scratch = Scratch::with_graph(17, graph, "");
    scratch
        .exits(0, "mkdir -p hub/onnx && mv float.onnx hub/onnx/model.onnx && cp $TESTDATA/sentences/* hub && rm hub/model.onnx");
    scratch.write("hub/config.json", r#"{"id2label": {"0": "NEGATIVE", "1": "POSITIVE"}}"#);
    scratch
}

impl Scratch {
    /// The rows of one tensor of the samples in `data`, the shortest first.
    fn rows(&self, data: &str, name: &str) -> Value {
        self.exits(
            0,
            &format!("rm -rf out && onnx-quant samples --model hub --out out --data {data} && mkdir npz"),
        );
        self.exits(
            0,
            "for file in out/*; do tensor-cat convert $file npz/$(basename $file .safetensors).npz; done",
        );
        let list = format!(
            "import glob, numpy; print([row.tolist() for f in sorted(glob.glob('npz/*')) for row in numpy.load(f)['{name}']])"
        );
        self.one(&format!("{PYTHON} -c \"{list}\" && rm -r npz"))
    }
}

#[test]
fn sentences_get_the_tokens_of_transformers() {
    let scratch = with_sentences(ENCODER);
    let expected: Value = serde_json::from_str(&scratch.exits(0, "cat hub/expected.json").0).unwrap();
    let cases = [
        ("hub/lines.txt", "wordpiece"),
        ("hub/lines.txt --max-length 9", "cut"),
        ("hub/lines.txt --tokenizer hub/bytes.json", "bytes"),
        ("hub/pairs.csv", "pairs"),
    ];
    for (data, case) in cases {
        for (name, rows) in expected[case].as_object().unwrap() {
            assert_eq!(scratch.rows(data, name), *rows, "{name} of {case}");
        }
    }
}

#[test]
fn a_fixed_length_is_padded_and_masked() {
    let scratch = with_sentences(&ENCODER.replace("[N,T]", "[N,5]"));
    scratch.write("two.txt", "a\r\n\r\na a a a a a\r\n");
    assert_eq!(scratch.rows("two.txt", "attention_mask"), json!([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]));
}

#[test]
fn labels_come_from_a_column_by_number_or_by_the_models_names() {
    let scratch = with_sentences(ENCODER);
    scratch.write("named.csv", "Id;Text;Label\n1;a;positive\n\n2;a a;Negative\n");
    scratch.write("numbered.jsonl", "{\"body\": \"a\", \"y\": 1}\n{\"body\": \"a a\", \"y\": 0}\n");
    scratch.write("commas.csv", "sentence;label\nwell, a, b, c;1\n;1\nwell, a, b, c, d;0\n");
    for data in ["named.csv", "numbered.jsonl --label y", "commas.csv"] {
        assert_eq!(scratch.rows(data, "label"), json!([1.0, 0.0]));
    }
    assert_eq!(scratch.one("onnx-eval --model hub --data named.csv --reference hub")["samples"], 2);
    scratch.write("odd.csv", "text,label\na,positiv\n");
    scratch.refuses("onnx-eval --model hub --data odd.csv", "did you mean \"positive\"");
    for (rows, words) in
        [("a,1\nb,\n", "the label \"\""), ("a,NaN\n", "the label \"NaN\""), (",1\n,0\n", "no sample")]
    {
        scratch.write("gaps.csv", format!("text,label\n{rows}"));
        scratch.refuses("onnx-eval --model hub --data gaps.csv", words);
    }
    scratch.refuses("onnx-eval --model hub --data numbered.jsonl", "--text");
    scratch.refuses("rm hub/tokenizer.json; onnx-eval --model hub --data named.csv", "--tokenizer");
}

#[test]
fn one_text_file_serves_a_whole_search() {
    let scratch = with_sentences(ENCODER);
    scratch.write(
        "study.json",
        r#"{"optimizer": {"params": {"latency_reduce": 0.001, "benchmark": {"niter": 3}}}}"#,
    );
    let line = "quantize --config study.json --model hub --data hub/lines.txt --trials 3 --accuracy-loss 20 --share-host --out";
    let verdict = scratch.one(&format!("{line} int8.onnx"));
    assert!(
        verdict["held_out"] == 4
            && number(&verdict, "size_bytes") < number(&verdict, "float_size_bytes") / 2.0,
        "{verdict}"
    );
    scratch.refuses(&format!("{line} hub/lines.txt"), "would replace the input");
}

/// Writes three pictures of other shapes and formats, and prints how far `out.npz` is from Pillow's, in levels of 255.
const PILLOW: &str = r#"
import os, sys, numpy as np
from PIL import Image
files = {"all/cat/a.png": (61, 40), "all/cat/b.JPG": (37, 50), "all/dog/c.bmp": (20, 20)}
if len(sys.argv) == 1:
    for seed, (name, size) in enumerate(files.items()):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        coarse = np.random.default_rng(seed).integers(40, 216, (7, 7, 3), "u1")
        Image.fromarray(coarse).resize(size, Image.BICUBIC).save(name, quality=95, subsampling=0)
    sys.exit()
shorter, kind, found, errors = int(sys.argv[1]), int(sys.argv[2]), np.load("out.npz"), []
for (name, size), ours in zip(files.items(), found["x"], strict=True):
    width, height = (side * shorter // min(size) for side in size) if shorter else (24, 24)
    left, top = (width - 24) // 2, (height - 24) // 2
    theirs = np.array(Image.open(name).resize((width, height), kind))[top : top + 24, left : left + 24]
    errors.append(abs((ours.transpose(1, 2, 0) * [0.2, 0.3, 0.4] + [0.4, 0.5, 0.6]) * 255 - theirs).max())
print([float(max(errors)), found["label"].tolist()])
"#;

#[test]
fn pictures_are_prepared_as_pillow_does_it_by_each_kind_of_config() {
    let graph = "g (float[N,3,H,W] x, float[2,3,3,3] w) => (float[N,2,1,1] y) { c = Conv(x, w) y = GlobalAveragePool(c) }";
    let scratch = Scratch::with_graph(17, graph, "");
    scratch.write("pillow.py", PILLOW);
    scratch.exits(0, &format!("{PYTHON} pillow.py"));
    let prepare = "rm -rf out; onnx-quant samples --model float.onnx --data all --out out";
    let check = |flags: &str, shorter: u32, filter: u32, labels: [f64; 3]| {
        let convert = "tensor-cat convert out/pictures.safetensors out.npz";
        let found =
            scratch.one(&format!("{prepare} {flags} && {convert} && {PYTHON} pillow.py {shorter} {filter}"));
        assert!(found[0].as_f64().unwrap() < 3.5 && found[1] == json!(labels), "{flags} {shorter}: {found}");
    };
    scratch.refuses(prepare, "--picture-size");
    check("--picture-size 24 --resize 28 --mean 0.4,0.5,0.6 --std 0.2,0.3,0.4", 28, 2, [0.0, 0.0, 1.0]);

    let timm = json!({"input_size": [3, 24, 24], "interpolation": "bicubic", "crop_pct": 0.9, "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]});
    scratch.write(
        "config.json",
        json!({"pretrained_cfg": timm, "id2label": {"0": "hound, dog", "1": "Cat"}}).to_string(),
    );
    check("", 26, 3, [1.0, 1.0, 0.0]);
    for (mut processor, shorter, filter) in [
        (json!({"size": 24, "resample": 2}), 0, 2),
        (json!({"size": 24, "crop_pct": 0.8, "resample": 3}), 30, 3),
        (
            json!({"size": {"shortest_edge": 27}, "crop_size": {"height": 24, "width": 24}, "resample": 3}),
            27,
            3,
        ),
    ] {
        (processor["image_mean"], processor["image_std"]) = (timm["mean"].clone(), timm["std"].clone());
        scratch.write("preprocessor_config.json", processor.to_string());
        check("", shorter, filter, [1.0, 1.0, 0.0]);
    }
    scratch.refuses(&format!("mkdir all/bird; {prepare}"), "all/bird: this is no class");
    scratch.refuses(
        &format!("rmdir all/bird; echo text >all/dog/d.png; {prepare}"),
        "d.png: this picture cannot be read",
    );
}
