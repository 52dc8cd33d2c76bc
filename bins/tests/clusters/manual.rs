//! The commands of the README and the guides run, on small inputs.

use crate::site::{NETWORK, Scratch, own_port};

/// Blocks with these need what a test cannot have. Other tests run their like.
const ELSEWHERE: [&str; 8] = [
    "--serve",
    "cargo ",
    "sbatch ",
    "mongodb://",
    "scripts/bench/",
    "scripts/release",
    "scripts/test",
    "--device gpu",
];

/// What makes an example small enough.
const SHRUNK: [(&str, &str); 12] = [
    ("--size 8000", "--size 120"),
    (
        "--task transformer-base",
        "--task transformer-base --dim-emb 16 --transformer-dim-ffn 16 --enc-depth 1 --dec-depth 1",
    ),
    ("pgbm-fit --train", "pgbm-fit --n-estimators 3 --train"),
    ("--after 10e", "--after 1e"),
    ("--trials 100", "--trials 3"),
    ("\"max_trials\": 50", "\"max_trials\": 2"),
    ("\"max\": 50", "\"max\": 50000"),
    ("tune-translation 40 3000", "tune-translation 2 2"),
    ("quantize --model", "quantize --trials 4 --accuracy-loss 50 --share-host --model"),
    ("--MASTER_ADDR first", "--MASTER_ADDR 127.0.0.1 --MASTER_PORT $PORT"),
    ("   # on first", " &"),
    ("   # on second", "; wait $!"),
];

/// The files and programs that the examples name.
const PROPS: &str = r#"
ln -s $SCRIPTS scripts
export MUSTER_HOST_LOCK=$PWD/host.lock PATH=$PWD:$PATH
awk 'BEGIN { print "town,size,store,department,day,margin,units,price"
  for (i = 0; i < 120; i++) print (i % 2 ? "Bonn" : "Ulm") "," 30 + i * 7 % 60 ",s" i % 3 ",d" i % 2 "," int(i / 6) "," 1 + i % 3 "," i % 5 "," 90 + i * 21 % 180 + i % 7 }' >all.csv
cut -d, -f1,2,8 all.csv | tee valid.csv test.csv new.csv >train.csv
cp all.csv sales.csv; awk -F, 'NR > 1 { print $7 / 3 "," $2 / 7 "," $8 / 9 }' all.csv | gzip >HIGGS.csv.gz
awk -v pairs=200 -f scripts/lib/toy-corpus.awk >pairs
cut -f1 pairs >train.en; cut -f2 pairs >train.de; head -n 3 train.en | tee dev.en >test.en; head -n 3 train.de >dev.de
printf '%s\n' 'train-sets: [train.en, train.de]' 'valid-sets: [dev.en, dev.de]' 'vocabs: [joint.spm, joint.spm]' 'dim-emb: 16' 'transformer-dim-ffn: 16' 'seed: 1' >train.yml
for program in python train predict; do printf '#!/bin/sh\necho 1\n' >$program; done
printf '#!/bin/sh\necho {\\"things\\":1}\n' >count-things; chmod +x python train predict count-things
echo '{"space": {"lr": {"type": "float", "low": 0.1, "high": 1}}, "optimizer": {"params": {"max_trials": 2}}}' >study.json
for rank in 0 1 2 3; do cp $TESTDATA/transformer/v1.safetensors grad.$rank.safetensors; done
cp $TESTDATA/digits/float.onnx net.onnx; cp $TESTDATA/digits/calibration.safetensors calib.safetensors; cp $TESTDATA/digits/test.safetensors eval.safetensors
"#;

/// Runs the page's shell blocks in order, each with a store of its own, after `before`.
#[track_caller]
fn run_page(page: &str, before: &str) {
    let text = std::fs::read_to_string(format!("{}/../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let blocks = Vec::from_iter(blocks.filter(|block| !ELSEWHERE.iter().any(|mark| block.contains(mark))));
    assert!(!blocks.is_empty());
    let shrunk = |block: &str| {
        SHRUNK.iter().fold(block.to_owned(), |block, (large, small)| block.replace(large, small))
    };
    let script = String::from_iter(blocks.iter().map(|block| format!("rm -rf .muster\n{}", shrunk(block))));
    Scratch::site().script(&format!("{PROPS}{before}\n{script}"));
}

const MODEL: &str = "pgbm-fit --train train.csv --target price --model price.model --n-estimators 5";

#[test]
fn the_readme_with_its_onnx_model() {
    run_page("README.md", "");
}

#[test]
fn the_pages_on_search() {
    ["search", "config", "cluster"].iter().for_each(|page| run_page(&format!("docs/{page}.md"), ""));
}

#[test]
fn the_page_on_onnx_models() {
    run_page("docs/quantisation.md", "");
}

#[test]
fn the_pages_on_boosting() {
    ["boosting", "inspecting", "tables"].iter().for_each(|page| run_page(&format!("docs/{page}.md"), MODEL));
    run_page("docs/losses.md", "cp all.csv train.csv");
}

#[test]
fn the_pages_on_translation_and_tensors() {
    ["translation", "tensors"].iter().for_each(|page| run_page(&format!("docs/{page}.md"), ""));
}

#[test]
fn the_page_on_ranks() {
    let port = own_port();
    run_page("docs/ranks.md", &format!("{NETWORK} PORT={port}"));
}
