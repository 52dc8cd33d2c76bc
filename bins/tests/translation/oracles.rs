//! Against what PyTorch and Marian computed from the models in `testdata/transformer`.

use std::collections::BTreeMap;

use muster_cpu::Simd;
use serde_json::Value;

use crate::toy::{Scratch, assert_close, number};

const CASES: [&str; 3] = ["post", "pre", "mixed"];
const FINE_TUNE: &str = "nmt-step --train-sets pairs.src pairs.trg --vocabs words.yml words.yml --max-length 100 --seed 1 \
    --label-smoothing 0.1 --learn-rate 0.01 --lr-warmup 4 --lr-decay-inv-sqrt 4 --clip-norm 0.8 \
    --optimizer-params 0.9 0.98 1e-6 0.01 --disp-freq 1u --restart";

fn scratch() -> Scratch {
    let scratch = Scratch::empty();
    scratch.exits(0, "cp \"$TESTDATA\"/transformer/* .");
    scratch
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn tensors(scratch: &Scratch, file: &str) -> BTreeMap<String, Vec<f64>> {
    let lines = scratch.json(&format!("tensor-cat convert {file}"));
    let named = lines.iter().map(|line| (line["name"].as_str().unwrap().to_owned(), numbers(&line["data"])));
    named.filter(|(name, _)| !name.starts_with("special:")).collect()
}

/// Each tensor of `found`, less that of `start`, is within a relative `tolerance` of `expected`'s.
#[track_caller]
fn assert_tensors_agree(
    scratch: &Scratch,
    [found, expected]: [&str; 2],
    start: Option<&str>,
    tolerance: f64,
) {
    let (found, expected, start) =
        (tensors(scratch, found), tensors(scratch, expected), start.map(|file| tensors(scratch, file)));
    assert!(found.keys().eq(expected.keys()));
    let distance =
        |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    for (name, expected) in &expected {
        let size =
            distance(expected, start.as_ref().map_or(&vec![0.0; expected.len()], |start| &start[name]));
        // The true gradient of the keys' bias is zero.
        let allowed = if name.ends_with("_bk") { 1e-6 } else { tolerance * size };
        let error = distance(&found[name], expected);
        assert!(error <= allowed, "{name}: an error of {error} in {size}");
    }
}

fn expected(scratch: &Scratch, case: &str, field: &str) -> Vec<f64> {
    numbers(&serde_json::from_slice::<Value>(&scratch.read(&format!("{case}.json"))).unwrap()[field])
}

#[test]
fn the_loss_and_every_gradient_are_pytorchs() {
    let scratch = scratch();
    for (case, simd) in
        CASES.into_iter().flat_map(|case| Simd::available().into_iter().map(move |simd| (case, simd.name())))
    {
        let line = &scratch.json(&format!(
            "{FINE_TUNE} --pretrained-model {case}.npz --simd {simd} --write-gradient g.safetensors"
        ))[0];
        assert_close(
            number(line, "loss") / number(line, "labels"),
            expected(&scratch, case, "losses")[0],
            1e-6,
        );
        assert_tensors_agree(
            &scratch,
            ["g.safetensors", &format!("{case}.gradient.safetensors")],
            None,
            1e-4,
        );
    }
}

#[test]
fn ten_updates_of_adam_are_pytorchs() {
    let scratch = scratch();
    for (case, threads) in CASES.into_iter().zip([1, 3, 9]) {
        let start = format!("{case}.npz");
        let before = scratch.read(&start);
        let updates = scratch.events(
            "update",
            &format!(
                "{FINE_TUNE} --pretrained-model {start} --normalize-gradient --after 10u --threads {threads}"
            ),
        );
        assert_eq!(updates.len(), 10);
        for (line, loss) in updates.iter().zip(expected(&scratch, case, "losses")) {
            assert_close(number(line, "loss"), loss, 1e-5);
        }
        assert_tensors_agree(
            &scratch,
            ["model.npz", &format!("{case}.trained.safetensors")],
            Some(&start),
            1e-4,
        );
        assert!(scratch.read(&start) == before);
    }
}

#[test]
fn bfloat16_gives_nearly_the_same_gradient() {
    let scratch = scratch();
    scratch.exits(
        0,
        &format!(
            "{FINE_TUNE} --pretrained-model pre.npz --precision bfloat16 --write-gradient g.safetensors"
        ),
    );
    assert_tensors_agree(&scratch, ["g.safetensors", "pre.gradient.safetensors"], None, 0.05);
}

#[test]
fn descent_and_clipping_act_on_the_summed_gradient_and_the_average_starts_as_marians() {
    let scratch = scratch();
    let gradient = tensors(&scratch, "post.gradient.safetensors");
    let norm = gradient.values().flatten().map(|slope| slope * slope).sum::<f64>().sqrt();
    let labels = 121.0;
    assert!(norm / labels < 10.0 && 10.0 < norm);
    for (flags, factor) in [("0", 1.0), ("10", 10.0 / norm), ("10 --normalize-gradient", 1.0 / labels)] {
        let descend = "-o sgd -l 0.1 --lr-warmup 0 -a 1u --exponential-smoothing --clip-norm";
        scratch.exits(0, &format!("{FINE_TUNE} --pretrained-model post.npz {descend} {flags}"));
        let [before, after] =
            ["post.npz", "model.npz"].map(|file| tensors(&scratch, file).remove("Wemb").unwrap());
        for ((before, after), slope) in before.iter().zip(after).zip(&gradient["Wemb"]) {
            assert!((before - 0.09 * factor * slope - after).abs() < 1e-6 + 1e-5 * factor, "{flags}");
        }
    }
}

#[test]
fn scores_are_marians_also_after_an_export() {
    let scratch = scratch();
    for (case, export) in CASES.into_iter().zip(["npz", "safetensors", "npz"]) {
        scratch.exits(
            0,
            &format!(
                "{FINE_TUNE} --pretrained-model {case}.npz --model copy.{export} --learn-rate 0 --after 1u"
            ),
        );
        for model in [format!("{case}.npz"), format!("copy.{export}")] {
            let lines = scratch.json(&format!(
                "nmt-translate --model {model} --vocabs words.yml --score pairs.src pairs.trg"
            ));
            assert_eq!(lines.len(), 7);
            for (line, score) in lines.iter().zip(expected(&scratch, case, "marian_scores")) {
                assert_close(number(line, "logprob"), score, 1e-5);
            }
        }
    }
}

#[test]
fn the_beam_is_marians() {
    let scratch = scratch();
    let translate =
        "nmt-translate -m post.npz -v words.yml words.yml -b 4 -n 0.6 --max-length-factor 1.5 < pairs.src";
    let (found, expected) = (
        scratch.exits(0, &format!("{translate} --n-best")).0,
        String::from_utf8(scratch.read("post.nbest")).unwrap(),
    );
    assert_eq!(found.lines().count(), expected.lines().count());
    for (found, expected) in found.lines().zip(expected.lines()) {
        let [found, expected] = [found, expected].map(|line| Vec::from_iter(line.split(" ||| ")));
        assert_eq!(found[..2], expected[..2]);
        assert_close(found[3].parse().unwrap(), expected[3].parse().unwrap(), 1e-4);
    }
    let best = expected.lines().step_by(4).map(|line| line.split(" ||| ").nth(1).unwrap());
    assert!(scratch.exits(0, translate).0.lines().eq(best));
}

#[test]
fn files_of_format_1_open() {
    let scratch = scratch();
    let lines =
        scratch.json("nmt-translate --model v1.safetensors --vocabs words.yml --score pairs.src pairs.trg");
    assert_close(number(&lines[0], "logprob"), -12.698_843, 1e-5);
    // The second run reads the checkpoint that the first wrote.
    let resume =
        "nmt-step --config v1.yml --model v1.safetensors --disp-freq 1u --normalize-gradient false --after";
    let updates = ["3u", "4u"].map(|end| scratch.events("update", &format!("{resume} {end}"))).concat();
    assert_eq!(updates.len(), 2);
    assert_close(number(&updates[1], "loss"), 3.695_839_6, 1e-5);
}

#[test]
fn a_checkpoint_of_format_2_resumes() {
    let scratch = scratch();
    let step = "nmt-step --config v1.yml --after 4u --disp-freq 1u --model";
    let resumed = scratch.events("update", &format!("{step} v2.safetensors"));
    let straight = scratch.events("update", &format!("{step} straight.safetensors"));
    assert_eq!(resumed.len(), 2);
    assert_close(number(&resumed[1], "loss"), number(&straight[3], "loss"), 1e-5);
}

#[test]
fn an_unfinished_output_of_an_earlier_release_resumes() {
    let scratch = scratch();
    let unusual = "-b 3 -n 0.6 --n-best --max-length 50 --max-length-factor 1.5 --word-penalty 0.25 --no-spm-decode --allow-unk";
    for (flags, key) in [("-b 2", 8_113_761_914_301_077_605_u64), (unusual, 5_295_806_375_319_250_835)] {
        scratch.write("out.partial", "kept\n");
        let read = r#"{"lines":7,"hash":4771448576740469090}"#;
        scratch.write("out.progress", format!(r#"{{"task":{key},"read":{read},"bytes":5}}"#));
        scratch.exits(0, &format!("nmt-translate -m post.npz -v words.yml -i pairs.src -o out {flags}"));
        assert_eq!(scratch.read("out"), b"kept\n", "{flags}");
    }
}
