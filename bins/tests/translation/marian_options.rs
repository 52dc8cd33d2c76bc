//! An option that changes what Marian does is followed, or refused by name.

use crate::toy::{STEP, Scratch, TRANSLATE, assert_close, number};

#[test]
fn what_cannot_be_followed_is_refused_unless_it_is_off() {
    let scratch = Scratch::new();
    let step = format!("{STEP} --after 1u");
    scratch.exits(
        0,
        &format!("{step} --fp16 false --mini-batch-fit false --global-batch-words 0 --overwrite-checkpoint"),
    );
    scratch.exits(
        0,
        &format!("{TRANSLATE} --weights 1 -g float32 --skip-cost false --mini-batch 9 < /dev/null"),
    );
    let of_trainer = "fp16; precision float16; precision float32 float16; workspace -8000 --mini-batch-fit --global-batch-words 0; best-deep; \
        check-gradient-nan; cost-scaling 8; throw-on-divergence; multi-loss-type mean; overwrite-checkpoint false; \
        n-best; shuffle batches; tsv-fields 3; logical-epoch 0u";
    let of_translator =
        "fp16; shortlist lex 50 50; gemm-type packed8; optimize; skip-cost; output-approx-knn";
    for (tool, options) in [(&*step, of_trainer), (TRANSLATE, of_translator)] {
        for option in options.split("; ") {
            scratch
                .refuses(&format!("{tool} --{option}"), &format!("--{}:", option.split(' ').next().unwrap()));
        }
    }
}

/// The counts are those of Marian 1.12.42, where an epoch of the data is one update of 121 labels.
#[test]
fn logical_epochs_end_training_where_marian_ends_it() {
    let scratch = Scratch::empty();
    scratch.exits(0, "cp \"$TESTDATA\"/transformer/{pairs.*,words.yml,v1.yml} .");
    for (flags, updates) in [("2u -a 2e", 5), ("2e 3 -e 2", 4), ("100t -a 2e", 2)] {
        let line = format!("nmt-step -c v1.yml --restart --mini-batch 7 --logical-epoch {flags}");
        assert_eq!(scratch.events("done", &line)[0]["update"], updates, "{flags}");
    }
}

#[test]
fn logs_and_the_decoders_config_serve_a_script_that_was_written_for_marian() {
    let scratch = Scratch::new();
    let step = format!(
        "{STEP} --model run/m.npz --valid-sets valid.tsv --valid-metrics chrf perplexity --valid-freq 10u --keep-best \
         --normalize 0.6 --valid-translation-output last --log run/train.log --valid-log run/valid.log"
    );
    scratch.exits(0, &format!("{step} --after 10u"));
    let done = &scratch.events("done", &format!("{step} --after 30u"))[0];
    let logged = scratch.exits(0, "grep perplexity run/valid.log | cut -d' ' -f8,12").0;
    let rows = Vec::from_iter(logged.lines().filter_map(|line| line.split_once(' ')));
    assert_eq!(Vec::from_iter(rows.iter().map(|(update, _)| *update)), ["10", "20", "30"]);
    assert_close(rows[2].1.parse().unwrap(), number(done, "perplexity"), 1e-12);
    assert_eq!(
        scratch.exits(0, "grep -c ' : Cost ' run/train.log && grep -c '\\[valid]' run/train.log").0,
        "30\n6\n"
    );
    scratch
        .exits(0, "cd run && nmt-translate -c m.npz.decoder.yml --log ../log < ../valid.en | cmp - ../last");
    scratch.exits(
        0,
        "grep -q 'Answered 20 line' log && nmt-translate -c run/m.npz.best-chrf.npz.decoder.yml < /dev/null",
    );
    scratch.refuses(&format!("{step} --seed 9"), "--seed");
    scratch.exits(0, "tail -1 run/train.log | grep -q 'Error: .*--seed'");
}

/// Marian 1.12.42 says that such a model's typical batch is 1,593 target words.
#[test]
fn a_batch_fills_about_the_workspace_that_it_would_in_marian() {
    let scratch = Scratch::new();
    let step = format!(
        "{STEP} --after 1u --restart --vocabs words.yml --dim-emb 128 --transformer-dim-ffn 512 --enc-depth 2 --dec-depth 2 \
         --global-batch-words 0 --mini-batch-fit -w 200 --max-unknown 1"
    );
    scratch.exits(0, "seq 7998 | nmt-vocab --max-size 0 > words.yml");
    let labels = |flags| number(&scratch.events("update", &format!("{step} {flags}"))[0], "labels");
    assert_close(labels(""), 1593.0, 0.1);
    assert_close(labels("--optimizer-delay 0.5"), 1593.0 / 2.0, 0.1);
}

/// The steps of the Transformer example of marian-examples, on a small model.
#[test]
fn marians_example_needs_only_other_names() {
    let scratch = Scratch::new();
    scratch.write("validate.sh", "wc -w < \"$1\"");
    scratch.exits(
        0,
        "mkdir model && cat train.en train.de | nmt-vocab --max-size 36000 > model/vocab.yml &&
         nmt-step --model model/model.npz --type transformer --train-sets train.en train.de --max-length 100 \
           --vocabs model/vocab.yml model/vocab.yml --mini-batch-fit -w 2 --maxi-batch 1000 --early-stopping 2 \
           --cost-type=ce-mean-words --valid-freq 5 --save-freq 5 --disp-freq 5 --valid-metrics ce-mean-words perplexity translation \
           --valid-sets valid.en valid.de --valid-script-path 'bash validate.sh' --valid-translation-output valid.out \
           --quiet-translation --valid-mini-batch 64 --beam-size 2 --normalize 0.6 --log model/train.log --valid-log model/valid.log \
           --dim-emb 16 --transformer-dim-ffn 16 --transformer-postprocess-emb d --transformer-postprocess dan --label-smoothing 0.1 \
           --learn-rate 0.01 --lr-warmup 5 --lr-decay-inv-sqrt 5 --lr-report --optimizer-params 0.9 0.98 1e-09 --clip-norm 5 \
           --tied-embeddings-all --devices all --sync-sgd --seed 1111 --exponential-smoothing --after 10u &&
         best=$(grep translation model/valid.log | sort -rg -k12,12 -t' ' | cut -f8 -d' ' | sed -n 1p) &&
         nmt-translate -c model/model.npz.decoder.yml -m model/model.iter$best.npz -d all -b 12 -n -w 6000 < valid.en > test.out &&
         test $(wc -l < test.out) = 20",
    );
}
