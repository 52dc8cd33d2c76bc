//! The trials of Optuna or POT, as CSV with Python's literals.
#![no_main]

use std::sync::LazyLock;

use muster_study::{Config, Definition};

const CONFIG: &[u8] = br#"{"space": {"lr": {"type": "float", "low": 0.0001, "high": 1}, "layers": {"type": "int", "low": 1, "high": 9},
    "opt": {"type": "categorical", "choices": ["sgd", "adam"]}}, "optimizer": {"params": {"max_trials": 9}}}"#;

static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
    Config::load(Some(&muster_fuzz::file("study.json", CONFIG)), None).unwrap().definition("study").unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = muster_study::read_csv(&muster_fuzz::file("trials.csv", bytes), "trials.csv", &DEFINITION);
});
