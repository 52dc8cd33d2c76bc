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
const SHRUNK: [(&str, &str); 19] = [
    ("--size 8000", "--size 120"),
    (
        "--task transformer-base",
        "--task transformer-base --dim-emb 16 --transformer-dim-ffn 16 --enc-depth 1 --dec-depth 1",
    ),
    ("--n-estimators 400 ", ""),
    ("--after 10e", "--after 1e"),
    ("--trials 100", "--trials 3"),
    ("--trials 30", "--trials 3"),
    ("extend 10 ", "extend 2 "),
    ("LC_MESSAGES/*.mo", "LC_MESSAGES/coreutils.mo"),
    ("tail -n 300 ", "tail -n 10 "),
    ("head -n 300 ", "head -n 10 "),
    ("--after 600u", "--after 2u"),
    ("--size 4000", "--size 200"),
    ("\"max_trials\": 50", "\"max_trials\": 2"),
    ("\"max\": 50", "\"max\": 50000"),
    ("tune-translation 40 3000", "tune-translation 2 2"),
    // Which of two tiny models is faster is the machine's affair.
    ("quantize --model", "quantize --trials 4 --accuracy-loss 50 --minimize size --share-host --model"),
    ("--MASTER_ADDR first", "--MASTER_ADDR 127.0.0.1 --MASTER_PORT $PORT"),
    ("   # on first", " &"),
    ("   # on second", "; wait $!"),
];

/// The page's shell blocks, in order.
fn blocks_of(page: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{}/../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let blocks = Vec::from_iter(blocks.filter(|block| !ELSEWHERE.iter().any(|mark| block.contains(mark))));
    assert!(!blocks.is_empty());
    let shrunk = |block: &str| {
        SHRUNK.iter().fold(block.to_owned(), |block, (large, small)| block.replace(large, small))
    };
    blocks.into_iter().map(shrunk).collect()
}

/// Runs a page's blocks after `before`, each with a store of its own, and with few trees.
#[track_caller]
fn run_page(page: &str, before: &str) {
    let script = blocks_of(page).join("rm -rf .muster\n");
    let script = script.replace("pgbm-fit --train", "pgbm-fit --n-estimators 3 --train");
    Scratch::site().script("", "manual", &format!("{before}\n{script}"));
}

/// Runs a tutorial in a folder with only the files that it names, and then `check`.
#[track_caller]
fn run_tutorial(name: &str, files: &str, check: &str) {
    let script = blocks_of(&format!("docs/tutorials/{name}.md")).concat();
    let start = format!(
        "mkdir reader; cd reader; ln -s $SCRIPTS .; for file in {files}; do cp $TESTDATA/$file .; done"
    );
    Scratch::site().script("", "prelude", &format!("{start}\n{script}\n{check}"));
}

#[test]
fn the_tutorial_on_boosting() {
    run_tutorial(
        "boosting",
        "credit.csv",
        "[[ $(wc -l <forecasts.jsonl) == 954 ]]; grep -q good classes.jsonl",
    );
}

#[test]
fn the_tutorial_on_search() {
    run_tutorial("search", "credit.csv", "[[ $(cat trials.jsonl a.jsonl b.jsonl | grep -c crps) == 5 ]]");
}

#[test]
fn the_tutorial_on_onnx_models() {
    run_tutorial(
        "quantisation",
        "digits/{float.onnx,test.safetensors}",
        "jq -e '.accuracy > 0.95' result.json",
    );
}

#[test]
fn the_tutorial_on_translation_from_catalogues() {
    run_tutorial("translation", "", "[[ $(wc -l <test.de) == 10 ]]");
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
    run_page("docs/nightly.md", "sed '1!s/$/.5/' train.csv >recent.csv");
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
fn the_pages_on_ranks_and_installing() {
    run_page("docs/installing.md", "");
    run_page("docs/ranks.md", "export UCX_TLS=$OVER_TCP");
}
