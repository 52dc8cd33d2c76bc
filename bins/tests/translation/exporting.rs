//! `nmt-export`. The benchmark `interchange` gives such folders to the peers themselves.

use crate::hub::{assert_scores, with_folders};
use crate::toy::{STEP, Scratch, TRANSLATE};

const EXPORT: &str = "nmt-export --model model.safetensors --vocabs joint.spm joint.spm";

#[test]
fn an_export_of_their_model_has_the_tensors_that_transformers_wrote() {
    let scratch = with_folders();
    scratch.exits(0, "nmt-export --model joint --to transformers --out out");
    let names = |file| scratch.exits(0, &format!("tensor-cat list {file} | cut -d'\"' -f4 | sort")).0;
    let own = names("out/model.safetensors");
    assert_eq!(own, names("joint/model.safetensors"));
    let compared = String::from_iter(
        own.lines().filter(|&name| name != "final_logits_bias").map(|name| format!(" --tensor {name}")),
    );
    scratch.exits(0, &format!("tensor-cat compare out/model.safetensors joint/model.safetensors{compared}"));
    let translate = |model| scratch.exits(0, &format!("cut -f1 joint.tsv | nmt-translate -m {model}")).0;
    assert_eq!(translate("out"), translate("joint"));

    scratch.refuses("nmt-export --model joint --to marian --out opus", "transformer-start-vector");
    scratch.exits(0, "nmt-export --model separate --to transformers --out out");
    assert_scores(&scratch, "separate", "out");
    assert!(scratch.exits(0, "nmt-export --model separate --to marian --out opus").1.contains("will refuse"));
    assert_scores(&scratch, "separate", "opus");
}

#[test]
fn every_way_of_tying_comes_back_with_its_scores_and_translations() {
    let scratch = Scratch::new();
    scratch.exits(0, "nmt-vocab --size 90 --out own.spm train.de");
    for (ties, target) in [
        ("all", "joint"),
        ("src", "joint"),
        ("all false --tied-embeddings", "own"),
        ("all false --output-omit-bias", "own"),
    ] {
        let vocabs = format!("--vocabs joint.spm {target}.spm");
        scratch.exits(
            0,
            &format!(
                "{STEP} --restart --after 30u --tied-embeddings-all false --tied-embeddings-{ties} {vocabs}"
            ),
        );
        let answers = |model: &str| {
            let scores = format!("nmt-translate -m {model} --score valid.tsv | cut -c-17");
            scratch
                .exits(
                    0,
                    &format!("{scores} && nmt-translate -m {model} -b 1 --max-output-length 20 < valid.en"),
                )
                .0
        };
        let expected = answers(&format!("model.safetensors {vocabs}"));
        for form in ["marian", "transformers"] {
            scratch.exits(0, &format!("nmt-export -m model.safetensors {vocabs} --to {form} --out {form}"));
            assert_eq!(answers(&format!("{form} -n 0")), expected, "{ties} in {form}");
        }
    }
}

#[test]
fn what_a_form_cannot_hold_is_refused_and_nothing_else_is_replaced() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 1u --transformer-preprocess n --transformer-postprocess da"));
    scratch.refuses(&format!("{EXPORT} --to transformers --out out"), "pre-norm");
    let (_, notes) = scratch
        .exits(0, &format!("{EXPORT} --to marian --out pre && grep ^transformer-positions pre/decoder.yml"));
    assert!(notes.contains("marian-decoder mistranslates"), "{notes}");
    scratch.exits(
        0,
        "nmt-translate --model pre < /dev/null && nmt-translate --config pre/decoder.yml < /dev/null",
    );
    scratch.exits(0, &format!("{STEP} --after 1u --restart && test ! -e out"));
    scratch.refuses(&format!("{EXPORT} --to transformers --out out --word-penalty 1"), "word-penalty");
    scratch.refuses(&format!("{EXPORT} --to transformers --out ."), "would replace the input");
    scratch.refuses(
        &format!("mkdir run && touch run/model.npz && {EXPORT} --to marian --out run"),
        "no part of an earlier export",
    );
    scratch.refuses(&format!("{EXPORT} --to onnx --out out"), "marian");
    scratch.refuses(&format!("{EXPORT} --to marian"), "--out");
    scratch.exits(0, "nmt-export -c model.safetensors.decoder.yml --to marian --out out && touch out/README");
    scratch.exits(0, &format!("{EXPORT} -b 3 --to marian --out out && test -e out/README"));
    scratch.exits(
        0,
        &format!("nmt-translate -m out --n-best < valid.en | cmp - <({TRANSLATE} -b 3 --n-best < valid.en)"),
    );

    scratch.exits(
        0,
        &format!("nmt-vocab --out words.yml train.tsv && {STEP} --after 1u --restart -v words.yml"),
    );
    scratch
        .refuses("nmt-export -m model.safetensors -v words.yml --to transformers --out hub", "SentencePiece");
    scratch.exits(0, "nmt-export -m model.safetensors -v words.yml --to marian --out out && ! ls out/*.spm");
    scratch.exits(0, "nmt-translate -m out -b 1 < valid.en | cmp - <(nmt-translate -m model.safetensors -v words.yml -b 1 < valid.en)");
}
