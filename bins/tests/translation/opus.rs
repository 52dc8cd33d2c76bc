//! The folders of OPUS-MT.

use crate::toy::{STEP, Scratch};

/// Also has the segmenters in `opus`, and the corpus as they cut it.
fn segmented() -> Scratch {
    let scratch = Scratch::new();
    scratch.exits(
        0,
        "mkdir opus && nmt-vocab --size 80 --out opus/source.spm train.en && nmt-vocab --size 90 --out opus/target.spm train.de &&
         nmt-vocab --vocab opus/source.spm --encode train.en > cut.en && nmt-vocab --vocab opus/target.spm --encode train.de > cut.de",
    );
    scratch
}

#[test]
fn a_folder_cuts_with_its_spm_files_and_takes_ids_from_its_yml() {
    let scratch = segmented();
    scratch.exits(0, "nmt-vocab --out opus/opus.vocab.yml cut.en cut.de");
    let vocabs = "--vocabs opus/opus.vocab.yml opus/opus.vocab.yml";
    scratch.exits(0, &format!("{STEP} --after 40u {vocabs} --segmenters none --train-sets cut.en cut.de && mv model.safetensors cut.safetensors"));
    scratch.exits(0, &format!("{STEP} --after 40u {vocabs} --model opus/opus.npz && tensor-cat compare opus/opus.npz cut.safetensors --tensor Wemb"));
    let by_hand = format!(
        "head -9 cut.en | nmt-translate -m opus/opus.npz {vocabs} --segmenters none | nmt-vocab --vocab opus/target.spm --decode"
    );
    let translated = scratch.exits(0, "head -9 train.en | nmt-translate --model opus").0;
    assert_eq!(translated, scratch.exits(0, &by_hand).0);
    assert_eq!(
        translated,
        scratch.exits(0, &format!("head -9 train.en | nmt-translate -m cut.safetensors {vocabs}")).0
    );
    assert!(translated.contains(' ') && !translated.contains('▁'));
    scratch.refuses("nmt-translate --model opus < cut.en", "is cut into pieces already");
    scratch.exits(0, "nmt-step --pretrained-model opus --train-sets valid.tsv --model tuned.npz --after 1u");
    scratch.refuses(
        "nmt-translate --model opus --vocabs opus/source.spm opus/target.spm",
        "takes its ids from the .yml",
    );
    scratch.refuses(
        &format!("{STEP} --pretrained-model opus --model other.npz"),
        "joint.spm: this vocabulary has 120 words",
    );
}

#[test]
fn a_folder_gives_its_search_its_separate_vocabularies_and_its_punctuation() {
    let scratch = segmented();
    let vocabs = "--vocabs opus/o.src.vocab.yml opus/o.trg.vocab.yml";
    scratch.exits(
        0,
        "nmt-vocab --out opus/o.src.vocab.yml cut.en && nmt-vocab --out opus/o.trg.vocab.yml cut.de",
    );
    let step = format!("{STEP} {vocabs} --tied-embeddings-all false --model opus/o.npz");
    scratch.exits(0, &format!("{step} --after 9u"));
    let translate = |text: &str, flags: &str| {
        scratch.exits(0, &format!("echo '{text}' | nmt-translate --n-best {flags}")).0
    };
    let expected = translate("A dog. The cat.", &format!("-m opus/o.npz {vocabs} -b 6 -n 1"));
    assert_eq!(translate("A dog. The cat.", "-m opus -b 6 -n 1"), expected);

    let config = "relative-paths: true\nmodels:\n  - o.npz\nvocabs:\n  - o.src.vocab.yml\n  - o.trg.vocab.yml\n\
                  beam-size: 6\nnormalize: 1\nword-penalty: 0\nmini-batch: 1\nmaxi-batch: 1\nmaxi-batch-sort: src\n";
    scratch.write("opus/decoder.yml", config);
    scratch.write("opus/another.npz", "");
    assert_ne!(translate("A dog。The cat。", "-m opus"), expected);
    scratch.write(
        "opus/preprocess.sh",
        "touch ran\nsed -e 's/，/,/g' \\\n    -e 's/。 */. /g' |\nspm_encode --model $2\n",
    );
    for flags in ["-m opus", "-m opus/o.npz", "-c opus/decoder.yml"] {
        assert_eq!(translate("A dog。The cat。", flags), expected, "{flags}");
    }
    assert_eq!(translate("A dog.", "-m opus -b 2").lines().count(), 2);
    assert!(!scratch.path("ran").exists());
    assert_eq!(scratch.events("update", &format!("{step} --after 10u")).len(), 1);
    scratch.refuses("nmt-translate -m opus -i valid.en -o opus/decoder.yml", "would replace the input");
}
