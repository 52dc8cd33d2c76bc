//! A small generated corpus, and a model small enough to train on it in a moment.

use serde_json::Value;

pub use muster_testing::scratch::number;

pub const STEP: &str = "nmt-step --config toy.yml";
pub const TRANSLATE: &str = "nmt-translate --model model.safetensors --vocabs joint.spm joint.spm";
/// Filters from UTF-8 to the other forms of text.
pub const SAVED_FORMS: [&str; 4] =
    ["iconv -f UTF-8 -t UTF-16", "iconv -f UTF-8 -t LATIN1", r"tr '\n' '\r'", "gzip"];

const CONFIG: &str = "\
train-sets: [train.en, train.de]
vocabs: [joint.spm, joint.spm]
model: model.safetensors
dim-emb: 32
transformer-heads: 2
transformer-dim-ffn: 48
tied-embeddings-all: true
transformer-dropout: 0.1
transformer-dropout-attention: 0.1
transformer-dropout-ffn: 0.1
dropout-trg: 0.05
label-smoothing: 0.1
exponential-smoothing: 0.01
learn-rate: 0.01
lr-warmup: 5
global-batch-words: 300
beam-size: 2
disp-freq: 1u
threads: 1
seed: 3
";

muster_testing::own_scratch!();

impl Scratch {
    /// A folder with `toy.yml`, `joint.spm`, and 300 training and 20 validation pairs.
    pub fn new() -> Self {
        let scratch = Self::empty();
        scratch.write("toy.yml", CONFIG);
        scratch.exits(
            0,
            r#"awk -v pairs=320 -f "$TESTDATA/../scripts/lib/toy-corpus.awk" > all && head -300 all > train.tsv && tail -20 all > valid.tsv &&
            for set in train valid; do cut -f1 $set.tsv > $set.en; cut -f2 $set.tsv > $set.de; done &&
            nmt-vocab --size 120 --threads 1 --out joint.spm train.tsv"#,
        );
        scratch
    }

    /// The lines of one kind that a command prints.
    #[track_caller]
    pub fn events(&self, event: &str, line: &str) -> Vec<Value> {
        self.json(line).into_iter().filter(|line| line["event"] == event).collect()
    }

    /// The model that a command without `--model` writes, from a fresh start.
    #[track_caller]
    pub fn trained(&self, line: &str) -> Vec<u8> {
        self.exits(0, &format!("rm -rf fresh && {line} --model fresh/model.safetensors"));
        self.read("fresh/model.safetensors")
    }
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * expected.abs(), "{found} is not {expected}");
}
