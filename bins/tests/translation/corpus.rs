//! Corpora as people have them, and batches.

use crate::toy::{SAVED_FORMS, STEP, Scratch, TRANSLATE, assert_close, number};

#[test]
fn the_way_a_corpus_was_saved_changes_nothing() {
    let scratch = Scratch::new();
    let clean = scratch.trained(&format!("{STEP} --after 3u"));
    for (prepare, sets) in [
        (r"{ printf '\xef\xbb\xbf'; sed 's/$/\r/' train.en; } > a && head -c -1 train.de > b &&", "a b"),
        ("gzip -k train.en &&", "train.en.gz train.de"),
        ("", "train.tsv"),
        ("cat train.tsv |", "stdin --tsv"),
        ("", "<(cat train.en) <(cat train.de)"),
    ] {
        scratch.exits(0, &format!("rm -rf fresh && {prepare} {STEP} --after 3u --model fresh/model.safetensors --train-sets {sets}"));
        assert!(scratch.read("fresh/model.safetensors") == clean, "{sets}");
    }
}

#[test]
fn older_encodings_and_line_ends_train_validate_and_translate_as_utf8_does() {
    let scratch = Scratch::new();
    scratch.exits(0, "sed -i 's/Hund/Rüde/; s/ein/ein größer/' train.de valid.de && grep -q ü valid.de");
    let run = |convert: &str| {
        let prepare = format!(
            "{convert} < train.de > t && {convert} < valid.de > v && nmt-vocab --size 120 --out joint.spm train.en t"
        );
        let step = format!("{STEP} --restart --after 3u --train-sets train.en t --valid-sets valid.en v");
        let done = scratch.events("done", &format!("{prepare} && {step}")).remove(0);
        let answers = scratch
            .exits(0, &format!("{TRANSLATE} -b 1 --n-best < v && nmt-vocab --vocab joint.spm --encode v"))
            .0;
        (scratch.read("model.safetensors"), done["cross-entropy"].clone(), answers)
    };
    let plain = run("cat");
    for convert in SAVED_FORMS {
        assert!(run(convert) == plain, "{convert}");
    }
}

#[test]
fn unusable_pairs_are_skipped_counted_and_reported() {
    let scratch = Scratch::new();
    let long = "dog ".repeat(1000);
    let flawed =
        [&b"a\tb\tc\n\n \tb\n"[..], format!("{long}\tb\nno tab\n").as_bytes(), &scratch.read("train.tsv")]
            .concat();
    scratch.write("flawed.tsv", flawed);
    let (stdout, stderr) = scratch.exits(0, &format!("{STEP} --train-sets flawed.tsv --after 3u"));
    let start = &muster_testing::shell::json_lines(&stdout)[0];
    let counts = ["pairs", "skipped_invalid", "skipped_empty", "skipped_overlong", "skipped_malformed"]
        .map(|field| number(start, field));
    assert_eq!(counts, [300.0, 0.0, 2.0, 1.0, 2.0]);
    assert!(stderr.contains("2 pair(s) with an empty side, the first in line 2"), "{stderr}");
    assert!(scratch.read("model.safetensors") == scratch.trained(&format!("{STEP} --after 3u")));
    let crop =
        format!("{STEP} --train-sets flawed.tsv --after 1u --max-length 90 --max-length-crop --restart");
    let start = &scratch.json(&crop)[0];
    assert_eq!([&start["pairs"], &start["cropped"]], [301, 1]);
    scratch.refuses(
        &format!("head -20 flawed.tsv > few && {STEP} --train-sets few --restart"),
        "2 of 18 pairs do not have exactly one tab",
    );
}

#[test]
fn an_epoch_counts_each_label_once_and_its_short_last_batch_is_an_update() {
    let scratch = Scratch::new();
    let pieces =
        scratch.exits(0, "nmt-vocab --vocab joint.spm --encode train.de").0.split_whitespace().count();
    let updates =
        scratch.events("update", &format!("{STEP} --global-batch-words 0 --mini-batch 128 --after 2e"));
    assert_eq!(
        Vec::from_iter(updates.iter().map(|line| number(line, "epoch"))),
        [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]
    );
    assert_eq!([&updates[2]["labels"], &updates[5]["labels"]], [pieces + 300, 2 * (pieces + 300)]);
    assert_ne!(updates[0]["batch_labels"], updates[3]["batch_labels"]);
}

#[test]
fn delay_and_threads_change_only_how_a_batch_is_divided() {
    let scratch = Scratch::new();
    let run = |flags: &str| {
        scratch.events("update", &format!("{STEP} --global-batch-words 0 --restart --after 5u {flags}"))
    };
    // So large a batch takes one thread several passes.
    let whole = run("--mini-batch-words 2400");
    for (one, other) in whole.iter().zip(run("--mini-batch-words 800 --optimizer-delay 3 --threads 5")) {
        assert_eq!(one["labels"], other["labels"]);
        assert_close(number(&other, "loss"), number(one, "loss"), 1e-5);
    }
    let threaded = format!("{STEP} --after 5u --threads 5");
    assert!(scratch.trained(&threaded) == scratch.trained(&threaded));
}

#[test]
fn an_index_is_made_once_and_again_when_the_text_changes() {
    let scratch = Scratch::new();
    let run = format!("{STEP} --after 1u --restart --corpus-index index > lines && stat -c %i index");
    let first = scratch.exits(0, &run).0;
    assert_eq!(scratch.exits(0, &run).0, first);
    assert_ne!(scratch.exits(0, &format!("sed -i 1d train.en train.de && {run}")).0, first);
    assert_eq!(scratch.json("cat lines")[0]["pairs"], 299);
    scratch.refuses(
        &format!("{STEP} --restart --corpus-index valid.en"),
        "valid.en: this is no whole corpus index",
    );
}

#[test]
fn a_missing_vocabulary_is_made_as_in_marian() {
    let scratch = Scratch::new();
    let (_, notes) =
        scratch.exits(0, &format!("{STEP} --after 1u --vocabs new.spm new.spm --dim-vocabs 120 120"));
    assert!(notes.contains("new.spm was missing"), "{notes}");
    scratch.exits(
        0,
        "cmp <(nmt-vocab --vocab new.spm --encode valid.de) <(nmt-vocab --vocab joint.spm --encode valid.de)",
    );
    scratch.exits(0, "nmt-step -t train.en train.de --dim-emb 8 --transformer-dim-ffn 8 -a 1u && test -s train.de.yml -a -s model.npz");
}
