//! A model, from its files and back.

use std::path::{Path, PathBuf};

use muster_formats::atomic;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::external;
use super::graph::Index;
use super::proto::{Graph, ModelProto};
use crate::{Error, Problem, Result};

/// Protocol Buffers' limit on a message.
const LARGEST_FILE: usize = i32::MAX as usize;

/// An ONNX model whose weights are mapped, so that copies of it are cheap.
#[derive(Clone)]
pub struct Model {
    pub(crate) proto: ModelProto,
    /// Its own file, then those of its weights.
    files: Vec<external::Mapped>,
}

impl Model {
    /// Reads a model and its external weights.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = external::map(path)?;
        if file.bytes.len() > LARGEST_FILE {
            return Err(Problem::TooLarge.at(path));
        }
        let mut proto = ModelProto::decode(file.bytes.clone())
            .map_err(|_| Problem::NotOnnx("it cannot be parsed").at(path))?;
        // The operator sets come after the graph, so they tell of a file that was cut between two fields.
        if proto.graph.as_ref().is_none_or(|graph| graph.output.is_empty()) || proto.opset_import.is_empty() {
            return Err(Problem::NotOnnx("it lacks a graph or its operator sets").at(path));
        }
        let weights = external::attach(&mut proto, path)?;
        Ok(Self { proto, files: std::iter::once(file).chain(weights).collect() })
    }

    /// The file that it was read or made from.
    pub fn path(&self) -> &Path {
        &self.files[0].path
    }

    /// The files that it was read from.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| &*file.path)
    }

    /// Where the external weights of a model that is saved at `path` go.
    pub fn weights_path(path: &Path) -> PathBuf {
        muster_formats::lock::beside(path, "data")
    }

    /// Whether [`Model::save`] puts its weights there.
    pub fn needs_external_weights(&self) -> bool {
        self.proto.encoded_len() >= LARGEST_FILE
    }

    /// The bytes of the files that it was read from.
    pub fn size_of_files(&self) -> u64 {
        self.files.iter().map(|file| file.bytes.len() as u64).sum()
    }

    /// A hash of those files.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.files.iter().fold(0, |hash, file| xxh3_64_with_seed(&file.bytes, hash))
    }

    pub(crate) fn graph(&self) -> &Graph {
        self.proto.graph.as_ref().expect("an open model has a graph")
    }

    pub(crate) fn graph_mut(&mut self) -> &mut Graph {
        self.proto.graph.as_mut().expect("an open model has a graph")
    }

    pub(crate) fn fault(&self, problem: Problem) -> Error {
        problem.at(self.path())
    }

    /// The model as one message, unless it is too large for that.
    pub(crate) fn to_bytes(&self) -> Option<Vec<u8>> {
        (!self.needs_external_weights()).then(|| self.proto.encode_to_vec())
    }

    /// Writes it whole or not at all, and returns its size. From 2 GiB on, its weights go to `PATH.data`.
    pub fn save(&self, path: &Path) -> Result<u64> {
        let Some(bytes) = self.to_bytes() else { return self.save_with_external_weights(path) };
        atomic::write(path, &bytes).map_err(Error::writing(path))?;
        Ok(bytes.len() as u64)
    }

    /// Writes it with its weights in `PATH.data`, and returns the size of both.
    pub fn save_with_external_weights(&self, path: &Path) -> Result<u64> {
        let mut proto = self.proto.clone();
        let weights = external::detach(&mut proto, &Self::weights_path(path))?;
        let bytes = proto.encode_to_vec();
        atomic::write(path, &bytes).map_err(Error::writing(path))?;
        Ok(weights + bytes.len() as u64)
    }

    /// The share of its Conv, MatMul and Gemm nodes whose first two inputs are dequantised.
    pub fn quantisation_ratio(&self) -> f64 {
        let index = Index::new(self.graph());
        let is_dequantised =
            |name| index.producer(name).is_some_and(|node| node.op_type == "DequantizeLinear");
        let layers =
            index.graph.node.iter().filter(|node| matches!(node.operator(), "Conv" | "MatMul" | "Gemm"));
        let quantised =
            layers.clone().filter(|node| (0..2).all(|place| is_dequantised(node.input_at(place))));
        quantised.count() as f64 / layers.count().max(1) as f64
    }
}
