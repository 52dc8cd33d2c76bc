//! Folders of transformers, against what it has computed with them.

use serde_json::Value;

use crate::toy::{Scratch, assert_close, number};

/// Has the folders `joint` and `separate`, each with its pairs and its expected values.
pub fn with_folders() -> Scratch {
    let scratch = Scratch::empty();
    scratch.exits(0, "cp -r \"$TESTDATA\"/hub/* .");
    scratch
}

fn expected(scratch: &Scratch, case: &str) -> Value {
    serde_json::from_slice(&scratch.read(&format!("{case}.json"))).unwrap()
}

/// `model` are the flags that name a model which should equal that of `case`.
#[track_caller]
pub fn assert_scores(scratch: &Scratch, case: &str, model: &str) {
    let found = scratch.json(&format!("nmt-translate --model {model} --score {case}.tsv"));
    let expected = &expected(scratch, case)["scores"];
    assert_eq!(found.len(), 30);
    for (at, line) in found.iter().enumerate() {
        assert_close(number(line, "logprob"), expected[at].as_f64().unwrap(), 1e-4);
    }
}

#[test]
fn scores_are_those_of_transformers_in_every_form_of_weights() {
    let scratch = with_folders();
    assert_scores(&scratch, "joint", "joint");
    assert_scores(&scratch, "joint", "joint/model.safetensors");
    assert_scores(&scratch, "separate", "separate");
    scratch.exits(0, "cp legacy.bin separate/pytorch_model.bin");
    assert_scores(&scratch, "separate", "separate");
}

#[test]
fn translations_are_those_of_transformers_by_the_folders_settings_and_by_flags() {
    let scratch = with_folders();
    for case in ["joint", "separate"] {
        let expected = expected(&scratch, case)["translations"].as_object().unwrap().clone();
        let translate =
            |flags| scratch.exits(0, &format!("cut -f1 {case}.tsv | nmt-translate -m {case} {flags}")).0;
        for (flags, lines) in &expected {
            // transformers drops a space at which a translation is cut.
            assert_eq!(
                Value::from_iter(translate(flags.as_str()).lines().map(str::trim_end)),
                *lines,
                "{case} {flags}"
            );
        }
        assert_ne!(expected[""], expected["--beam-size 1"]);
    }
}

#[test]
fn tuning_starts_from_the_folders_model_and_leaves_the_folder_alone() {
    let scratch = with_folders();
    let before = scratch.exits(0, "cksum joint/*").0;
    let tune = "nmt-step --pretrained-model joint --train-sets joint.tsv --valid-sets joint.tsv --seed 1";
    let tuned = "tuned.safetensors --vocabs joint/vocab.json";
    scratch.exits(0, &format!("{tune} --model tuned.safetensors --after 1u --learn-rate 0"));
    assert_scores(&scratch, "joint", tuned);
    let values = scratch.events("valid", &format!("{tune} --model better.npz --recipe fast --after 20u"));
    assert!(number(&values[1], "cross-entropy") < number(&values[0], "cross-entropy"));
    scratch.refuses(
        "nmt-step --model joint/model.safetensors --vocabs joint/vocab.json --train-sets joint.tsv --after 1u",
        "give their folder as --pretrained-model",
    );
    scratch.refuses("nmt-translate -m joint -i joint.tsv -o joint/config.json", "would replace the input");
    assert_eq!(scratch.exits(0, "cksum joint/*").0, before);
}

#[test]
fn a_model_of_format_2_opens() {
    assert_scores(&with_folders(), "joint", "v2.safetensors --vocabs joint/vocab.json");
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let scratch = with_folders();
    for (change, words) in [
        ("sed -i 's/\"marian\"/\"bart\"/' config.json", "model_type is \"bart\""),
        ("sed -i 's/\"swish\"/\"mish\"/' config.json", "activation_function is mish"),
        (
            "sed -i 's/decoder_attention_heads\": 2/decoder_attention_heads\": 4/' config.json",
            "decoder_attention_heads",
        ),
        ("sed -i 's/decoder_layers\": 2/decoder_layers\": 1/' config.json", "model.decoder.layers.1."),
        ("sed -i 's/encoder_ffn_dim\": 24/encoder_ffn_dim\": 999999/' config.json", "fc1.weight"),
        ("sed -i '$d' config.json", "config.json: EOF"),
        ("echo '{\"repetition_penalty\": 1.2}' > generation_config.json", "repetition_penalty"),
        ("echo '{\"bad_words_ids\": [[7]]}' > generation_config.json", "bad_words_ids"),
        ("echo '{\"num_beams\": 0}' > generation_config.json", "generation_config.json, num_beams"),
        ("rm generation_config.json; cp ../separate/vocab.json .", "this vocabulary has"),
        ("rm model.safetensors", "pytorch_model.bin"),
        (
            "rm model.safetensors && head -c 9000 ../legacy.bin > pytorch_model.bin",
            "not a whole file of PyTorch's",
        ),
    ] {
        scratch.exits(0, &format!("rm -rf changed && cp -r joint changed && cd changed && {change}"));
        scratch.refuses("nmt-translate --model changed < /dev/null", words);
    }
}
