//! An ONNX model, up to where it would be run.
#![no_main]

use muster_quant::{Model, Statistics};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Model::open(muster_fuzz::file("model.onnx", bytes)).and_then(|model| Statistics::check(&model));
});
