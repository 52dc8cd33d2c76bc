//! What turns sentences and pictures into samples: a table of sentences, and a preprocessor's settings.
#![no_main]

use std::sync::LazyLock;

use muster_fuzz::file;
use muster_quant::{Model, Reading};

const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata");
/// A grey picture of one pixel.
const BITMAP: &[u8] = b"BM\x1e\0\0\0\0\0\0\0\x1a\0\0\0\x0c\0\0\0\x01\0\x01\0\x01\0\x18\0\x80\x80\x80\0";

static MODELS: LazyLock<[Model; 2]> = LazyLock::new(|| {
    ["sentences/model.onnx", "digits/float.onnx"]
        .map(|name| Model::open(format!("{TESTDATA}/{name}")).unwrap())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [of_text, of_pictures] = &*MODELS;
    if bytes.starts_with(b"{\"") {
        let reading = Reading { preprocessor: Some(file("preprocessor.json", bytes)), ..Reading::default() };
        let _ = reading.open(file("picture.bmp", BITMAP).parent().unwrap(), of_pictures);
    } else {
        let _ = Reading::default().open(&file("sentences.csv", bytes), of_text);
    }
});
