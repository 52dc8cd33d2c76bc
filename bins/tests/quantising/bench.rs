//! Models to work on.

use serde_json::Value;

pub use muster_testing::scratch::number;

pub const PYTHON: &str = concat!("PYTHONPATH=", env!("CARGO_MANIFEST_DIR"), "/../.tools/onnx python3");
pub const CALIBRATE: &str =
    "onnx-quant calibrate --threads 1 --model float.onnx --calibration data.npz --out stats";
pub const WRITE: &str = "onnx-quant write --model float.onnx --statistics stats";

pub fn peer(arguments: &str) -> String {
    format!("{PYTHON} {}/tests/quantising/peer.py {arguments}", env!("CARGO_MANIFEST_DIR"))
}

muster_testing::own_scratch!();

impl Scratch {
    /// With `float.onnx`, `calibration.safetensors`, `test.safetensors` and statistics of each version.
    pub fn with_digits() -> Self {
        let scratch = Self::empty();
        scratch.exits(0, "cp $TESTDATA/digits/* .");
        scratch
    }

    /// With the `float.onnx` of a graph in ONNX's text syntax, and its `data.npz`.
    pub fn with_graph(opset: u32, graph: &str, options: &str) -> Self {
        let (scratch, ir) = (Self::empty(), if opset < 9 { 3 } else { 8 });
        scratch.write(
            "model.txt",
            format!("<ir_version: {ir}, opset_import: [\"\": {opset}, \"com.microsoft\": 1]>\n{graph}"),
        );
        scratch.exits(0, &peer(&format!("build {options}")));
        scratch
    }

    #[track_caller]
    pub fn one(&self, line: &str) -> Value {
        self.json(line).pop().unwrap()
    }

    /// For each of `params`: what the peer finds of its model, with the `kernels` that run it.
    #[track_caller]
    pub fn quantised(&self, params: &[&str]) -> Vec<Value> {
        self.exits(0, CALIBRATE);
        let write = |(at, params)| {
            self.one(&format!(
                "{WRITE} --params '{params}' --out {at}.onnx && onnx-eval --kernels --model {at}.onnx"
            ))
        };
        let kernels: Vec<Value> = params.iter().enumerate().map(write).collect();
        let mut found = self.json(&peer(&format!("check $(seq -f %g.onnx 0 {})", params.len() - 1)));
        found.iter_mut().zip(kernels).for_each(|(found, kernels)| found["kernels"] = kernels);
        found
    }
}
