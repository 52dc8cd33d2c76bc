//! Validation, early stopping, and tuning with the search tools.

use muster_nmt::metrics::{Bleu, Chrf, Tokeniser};

use crate::toy::{STEP, Scratch, TRANSLATE, assert_close, number};

#[test]
fn the_metrics_are_those_of_the_saved_smoothed_model() {
    let scratch = Scratch::new();
    let metrics = "--valid-metrics cross-entropy ce-mean-words perplexity bleu chrf --valid-translation-output 'out/{U}'";
    let done =
        &scratch.events("done", &format!("{STEP} --after 120u --valid-sets valid.en valid.de {metrics}"))[0];
    let scores = scratch.json(&format!("{TRANSLATE} --score valid.en valid.de"));
    let [loss, labels] =
        ["logprob", "labels"].map(|field| scores.iter().map(|line| number(line, field).abs()).sum::<f64>());
    assert_close(number(done, "cross-entropy"), loss / 20.0, 1e-6);
    assert_close(number(done, "ce-mean-words"), loss / labels, 1e-6);
    assert_close(number(done, "perplexity"), (loss / labels).exp(), 1e-6);

    let translations = scratch.exits(0, &format!("{TRANSLATE} -b 2 < valid.en")).0;
    assert_eq!(translations.as_bytes(), scratch.read("out/120"));
    let (mut bleu, mut chrf) = (Bleu::default(), Chrf::default());
    for (translation, reference) in
        translations.lines().zip(String::from_utf8(scratch.read("valid.de")).unwrap().lines())
    {
        bleu.add(Tokeniser::Words, translation, reference);
        chrf.add(translation, reference);
    }
    assert_eq!([number(done, "bleu"), number(done, "chrf")], [bleu.score(), chrf.score()]);
    assert!(chrf.score() > 20.0);
}

#[test]
fn bleu_of_perfect_translations_is_100_in_any_script_or_else_it_is_refused() {
    let scratch = Scratch::empty();
    scratch.write("source", "a b\nb a\n");
    let step = "nmt-step --threads 1 --seed 1 -t source target --valid-sets source target --valid-metrics bleu -b 1 \
                -v v.spm v.spm --dim-emb 16 --transformer-heads 2 --transformer-dim-ffn 16 -l 0.02 -a 60u --restart";
    for (target, tokeniser) in
        [("猫吃小鱼\n狗看红鸟\n", "zh"), ("ねこが見る\n犬がはしる\n", "char"), ("แมวกิน\nหมาเดิน\n", "char")]
    {
        scratch.write("target", target);
        let valid = &scratch.events("valid", &format!("rm -f v.spm && {step}"))[0];
        assert_eq!(valid["bleu_tokenizer"], tokeniser);
        assert_close(number(valid, "bleu"), 100.0, 1e-9);
    }
    scratch.refuses(&format!("{step} --valid-tokenizer 13a"), "would be 0 even for perfect translations");
}

#[test]
fn validation_does_not_change_training() {
    let scratch = Scratch::new();
    let step = format!("{STEP} --after 6u");
    assert!(
        scratch.trained(&step) == scratch.trained(&format!("{step} --valid-sets valid.tsv --valid-freq 1u"))
    );
}

#[test]
fn a_script_scores_and_patience_survives_a_resume() {
    let scratch = Scratch::new();
    scratch.write("scores", "1\n5\n4\n3\n2\n9\n");
    scratch.write("score.sh", "test $(wc -l < \"$2\") = $1 && head -1 scores && sed -i 1d scores");
    let step = format!(
        "{STEP} --valid-sets valid.tsv --valid-freq 2u --save-freq 2u --valid-metrics translation cross-entropy \
         --valid-script-path 'sh score.sh' --valid-script-args 20 --early-stopping 3 --keep-best"
    );
    scratch.exits(0, &format!("{step} --after 6u"));
    for _ in 0..2 {
        let done = &scratch.events("done", &step)[0];
        assert_eq!(
            ["update", "translation", "best-translation"].map(|field| number(done, field)),
            [10.0, 2.0, 5.0]
        );
    }
    scratch.exits(0, "cmp model.safetensors.best-translation.safetensors model.iter4.safetensors");
    scratch.exits(0, "cmp model.safetensors.best-cross-entropy.safetensors model.iter10.safetensors");
    let (_, stderr) = scratch.exits(1, &format!("{step} --valid-reset-stalled"));
    assert!(stderr.contains("--valid-script-path sh score.sh: it printed \"\""), "{stderr}");
}

#[test]
fn a_pretrained_model_is_validated_first_and_stays_best_if_training_harms_it() {
    let scratch = Scratch::new();
    let done =
        &scratch.events("done", &format!("{STEP} --after 30u --valid-sets valid.tsv --model start.npz"))[0];
    let tune = format!(
        "{STEP} --pretrained-model start.npz --config wide.yml --valid-sets valid.tsv --keep-best --learn-rate 3 --after 2u"
    );
    scratch.write("wide.yml", "dim-emb: 64");
    scratch.refuses(&format!("{tune} --enc-depth 2"), "--enc-depth: start.npz supplies the architecture");
    let (stdout, stderr) = scratch.exits(0, &tune);
    let lines = muster_testing::shell::json_lines(&stdout);
    assert_eq!((&lines[1]["update"], &lines[1]["cross-entropy"]), (&0.into(), &done["cross-entropy"]));
    assert_eq!(lines.last().unwrap()["best-cross-entropy"], done["cross-entropy"]);
    assert!(stderr.contains("start.npz supplies the architecture, so dim-emb is \"32\""), "{stderr}");
    scratch.exits(
        0,
        "tensor-cat compare start.npz model.safetensors.best-cross-entropy.safetensors --tensor Wemb",
    );
    scratch.refuses(
        &format!("ln -s start.npz link.npz && {STEP} --pretrained-model link.npz --model start.npz"),
        "would replace the input link.npz",
    );
}

#[test]
fn the_recipe_tunes_and_prunes() {
    let scratch = Scratch::new();
    let recipe = "\"$TESTDATA/../scripts/recipes/tune-translation\"";
    let trials = scratch
        .json(&format!("unset MUSTER_STORE; {recipe} 10 180 {STEP} --valid-sets valid.tsv --disp-freq 0"));
    assert_eq!(trials.len(), 10);
    assert!(trials.iter().all(|trial| trial["error"].is_null()), "{trials:?}");
    assert!(trials.iter().any(|trial| trial["pruned"] == true));
    assert_eq!(scratch.json("tpe-study best --study translation")[0]["metrics"]["update"], 180.0);
}
