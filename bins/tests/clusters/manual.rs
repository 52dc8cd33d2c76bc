//! The commands of the README and the guides run, on small inputs.

use crate::site::Scratch;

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
const SHRUNK: [(&str, &str); 13] = [
    ("--size 8000", "--size 120"),
    (
        "--task transformer-base",
        "--task transformer-base --dim-emb 16 --transformer-dim-ffn 16 --enc-depth 1 --dec-depth 1",
    ),
    ("--n-estimators 400 ", ""),
    ("pgbm-fit --train", "pgbm-fit --n-estimators 3 --train"),
    ("--after 10e", "--after 1e"),
    ("--trials 100", "--trials 3"),
    ("\"max_trials\": 50", "\"max_trials\": 2"),
    ("\"max\": 50", "\"max\": 50000"),
    ("tune-translation 40 3000", "tune-translation 2 2"),
    // Which of two tiny models is faster is the machine's affair.
    ("quantize --model", "quantize --trials 4 --accuracy-loss 50 --minimize size --share-host --model"),
    ("--MASTER_ADDR first", "--MASTER_ADDR 127.0.0.1 --MASTER_PORT $PORT"),
    ("   # on first", " &"),
    ("   # on second", "; wait $!"),
];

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
    Scratch::site().script("", "manual", &format!("{before}\n{script}"));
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
    run_page("docs/nightly.md", "cp train.csv recent.csv");
}

#[test]
fn the_page_on_forecasting() {
    run_page("docs/forecasting.md", "");
}

#[test]
fn the_pages_on_translation_and_tensors() {
    ["translation", "tensors"].iter().for_each(|page| run_page(&format!("docs/{page}.md"), ""));
    run_page("docs/interchange.md", "cp -r $TESTDATA/hub/joint opus-mt-en-de");
}

#[test]
fn the_page_on_ranks() {
    run_page("docs/ranks.md", "export UCX_TLS=$OVER_TCP");
}
