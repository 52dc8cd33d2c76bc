//! Options, and what is refused.

use crate::toy::{SAVED_FORMS, STEP, Scratch, TRANSLATE};

#[test]
fn the_trainer_names_the_place_of_a_fault_and_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write("typo.yml", "seed: 1\nlearn-rte: 0.1\n");
    scratch.write("rnn.yml", "type: s2s\n");
    scratch.write("aligned.yml", "workspace: 9000\nguided-alignment: corpus.align\n");
    scratch.write("empty", "");
    scratch.exits(0, "nmt-vocab --size 100 --out small.spm train.tsv && iconv -f UTF-8 -t UTF-16LE train.en > wide && gzip -k train.en && head -c 500 train.en.gz > cut.gz");
    for (flags, words) in [
        (
            "--config typo.yml",
            "typo.yml, line 2, learn-rte: there is no such option; did you mean \"learn-rate\"?",
        ),
        ("--config rnn.yml", "rnn.yml, line 1, type: \"s2s\" is not supported"),
        ("--config aligned.yml", "line 2, guided-alignment: \"corpus.align\" would change the result"),
        ("--transformer-ffn-depth 3", "--transformer-ffn-depth"),
        ("--right-left", "--right-left"),
        ("--transformer-postprocess dhn", "--transformer-postprocess"),
        ("--transformer-heads 5", "multiple of transformer-heads"),
        ("--transformer-dropout 1", "--transformer-dropout: \"1\" does not fit"),
        ("--learn-rate nan", "--learn-rate"),
        ("--after soon", "--after: \"soon\" is no length of training"),
        ("--task transformer-bse", "did you mean \"transformer-base\"?"),
        ("--valid-metrics blue", "did you mean \"bleu\"?"),
        ("--dim-emb 65536 --enc-depth 900", "GiB to train"),
        ("--vocabs joint.spm small.spm", "one joint vocabulary"),
        ("--model model.bin", "end it in .safetensors or .npz"),
        ("--train-sets train.en valid.de", "train.en: it has 300 lines, but valid.de has 20"),
        ("--train-sets train.en", "most lines do not have exactly one tab"),
        ("--train-sets train.en absent", "absent: cannot read it"),
        ("--train-sets empty empty", "none of its 0 lines"),
        ("--train-sets wide train.de", "UTF-16 without a byte-order mark"),
        ("--train-sets joint.spm train.de", "binary data"),
        ("--train-sets cut.gz train.de", "cut.gz: cannot read it"),
        ("--max-length 2", "raise --max-length"),
        ("--valid-sets valid.en train.de", "valid.en: it has 20 lines"),
        ("--pretrained-model train.en", "neither a safetensors nor an .npz"),
    ] {
        scratch.refuses(&format!("{STEP} {flags}"), words);
    }
    scratch.exits(0, "! ls -A | grep -E 'model|draft'");
    assert!(scratch.exits(2, &format!("{STEP} --learn-rat 1")).1.contains("--learn-rate"));
}

#[test]
fn the_translator_does_so_too() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 1u && nmt-vocab --size 100 --out small.spm train.tsv"));
    for (flags, words) in [
        (
            "--vocabs joint.spm small.spm",
            "small.spm: this vocabulary has 100 words, but model.safetensors has 120",
        ),
        ("--model model.safetensors.checkpoint", "no Marian Transformer"),
        ("--weights 1 1", "one for each of the 1 model"),
        ("--beam-size 0", "--beam-size"),
        ("--alignment soft", "--alignment"),
        ("--score train.en valid.de", "it has 300 lines"),
        ("--input valid.en --output valid.en", "would replace the input valid.en"),
    ] {
        scratch.refuses(&format!("{TRANSLATE} {flags}"), words);
    }
}

#[test]
fn a_vocabulary_of_the_right_size_must_also_be_the_models() {
    let scratch = Scratch::new();
    scratch
        .exits(0, &format!("{STEP} --after 1u && nmt-vocab --size 120 --out other.spm valid.tsv train.de"));
    scratch.refuses(
        &format!("{TRANSLATE} --vocabs joint.spm other.spm < valid.en"),
        "other.spm is not the vocabulary",
    );
    let tune = format!(
        "{STEP} --pretrained-model model.safetensors --model tuned.npz --vocabs other.spm --after 1u"
    );
    scratch.refuses(&tune, "was trained with another vocabulary");
    scratch.exits(0, &format!("{tune} --other-vocabs"));
}

#[test]
fn text_that_is_mostly_unknown_or_not_lines_of_text_is_refused_wherever_it_is_read() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 1u"));
    // Each clause is one unknown token, so most tokens are known.
    scratch.write("foreign", "A dog 一只狗在草地上跑来跑去.\n".repeat(20));
    scratch.write("binary", b"\x01\x02\xe4\x03\n".repeat(20));
    scratch.write("mac", "A dog.\n".repeat(18) + "A dog.\rA dog.\r");
    for (file, words) in
        [("foreign", "is not in the vocabulary joint.spm"), ("binary", "binary data"), ("mac", "CR alone")]
    {
        for line in [
            format!("{STEP} --model new.npz --after 1u --train-sets {file} valid.de"),
            format!("{STEP} --model new.npz --after 1u --train-sets valid.en {file}"),
            format!("{STEP} --model new.npz --after 1u --valid-sets valid.en {file}"),
            format!("{TRANSLATE} --input {file} --output output"),
            format!("{TRANSLATE} < {file}"),
            format!("{TRANSLATE} -b 1 < <(cat {file}) > /dev/null"),
            format!("{TRANSLATE} --score valid.en {file}"),
        ] {
            scratch.refuses(&line, words);
        }
    }
    assert!(["new.npz", "output", "output.partial"].iter().all(|file| !scratch.path(file).exists()));
    assert_eq!(
        scratch.exits(0, &format!("{TRANSLATE} -b 1 --max-unknown 1 < foreign")).0.lines().count(),
        20
    );
}

#[test]
fn a_huge_key_or_value_gets_a_short_message() {
    let scratch = Scratch::empty();
    let long = "x".repeat(900_000);
    for config in
        [format!("? {long}\n: 1"), format!("task: {long}"), format!("seed: {long}"), format!("after: {long}")]
    {
        scratch.write("long.yml", config);
        let (_, message) = scratch.exits(2, "nmt-step -t a b -c long.yml");
        assert!(message.contains("long.yml, line 1") && message.len() < 500);
    }
}

#[test]
fn a_stale_or_partial_gradient_is_not_applied() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --write-gradient g.safetensors > line"));
    scratch.refuses(
        &format!("{STEP} --apply-gradient --global-batch-words 900 < line"),
        "labels, and the batch has",
    );
    scratch.exits(0, &format!("{STEP} --apply-gradient < line"));
    scratch.refuses(&format!("{STEP} --apply-gradient < line"), "the gradient is for update 1");
}

#[test]
fn flags_win_over_configs_and_configs_over_presets() {
    let scratch = Scratch::new();
    scratch.exits(0, "mkdir conf");
    let config = "task: transformer-big-prenorm\r\nrelative-paths: true\r\ninterpolate-env-vars: true\r\nvocabs: ['../${V}.spm']\r\n\
                  enc-depth: 2\r\ndec-depth: 2\r\ncpu-threads: 3\r\n";
    scratch.write("conf/a.yml", config);
    let dumped =
        scratch.exits(0, "V=joint nmt-step -c conf/a.yml --dec-depth 3 --dump-config | tee dumped.yml").0;
    for line in [
        "dim-emb: 1024",
        "transformer-preprocess: \"n\"",
        "enc-depth: 2",
        "dec-depth: 3",
        "threads: 3",
        "vocabs: [\"conf/../joint.spm\"]",
    ] {
        assert!(dumped.lines().any(|dumped| dumped == line), "{line}\n{dumped}");
    }
    assert_eq!(scratch.exits(0, "nmt-step -c dumped.yml --dump-config").0, dumped);
}

#[test]
fn the_way_a_config_was_saved_changes_nothing() {
    let scratch = Scratch::empty();
    scratch.write("plain.yml", "# Für März\nmodel: größer.npz\nseed: 7\nvocabs:\n  - a.spm\n");
    let dump = |convert| {
        scratch
            .exits(0, &format!("{convert} < plain.yml > a.yml && nmt-step -c a.yml --dump-config minimal"))
            .0
    };
    let plain = dump("cat");
    assert!(plain.contains("größer.npz") && plain.contains("seed: 7"), "{plain}");
    for convert in SAVED_FORMS {
        assert_eq!(dump(convert), plain, "{convert}");
    }
}

#[test]
fn all_that_marian_dumps_is_accepted_and_what_has_no_effect_is_noted() {
    let scratch = Scratch::new();
    let (_, notes) = scratch.exits(
        0,
        "nmt-step -c \"$TESTDATA/transformer/marian-dump.yml\" toy.yml --after 1u -w 9000 --mini-batch-fit",
    );
    assert!(
        ["workspace", "mini-batch-fit", "runs on the CPU"].iter().all(|word| notes.contains(word)),
        "{notes}"
    );
}

#[test]
fn only_the_trainer_loads_mpi_and_help_ends_with_an_example() {
    let scratch = Scratch::empty();
    for (tool, loads_mpi) in [("nmt-step", cfg!(feature = "mpi")), ("nmt-translate", false)] {
        assert_eq!(
            scratch.exits(0, &format!("ldd \"$(command -v {tool})\"")).0.contains("libmpi"),
            loads_mpi
        );
        assert!(
            scratch.exits(0, &format!("{tool} --help")).0.rsplit_once("Example:\n").unwrap().1.contains(tool)
        );
    }
}
