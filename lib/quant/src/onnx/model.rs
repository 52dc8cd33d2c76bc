//! A model, from its files and back.

use std::path::{Path, PathBuf};

use muster_formats::atomic;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::external;
use super::graph::Index;
use super::node::{RUNTIME_DOMAIN, is_standard};
use super::proto::{Graph, ModelProto, Node, OperatorSet, ValueInfo};
use super::tensor::Element;
use crate::{Error, Problem, Result};

/// Protocol Buffers' limit on a message.
const LARGEST_FILE: usize = i32::MAX as usize;
/// Weights that are stored as codes become floats within so many nodes.
const LONGEST_UNPACKING: usize = 16;

/// An ONNX model whose weights are mapped, so that copies of it are cheap.
#[derive(Clone)]
pub struct Model {
    pub(crate) proto: ModelProto,
    /// Its own file, then those of its weights.
    files: Vec<external::Mapped>,
}

impl Model {
    /// Reads a model and its external weights. `path` is its file, or [its folder](Model::in_folder).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = &match path.as_ref() {
            folder if folder.is_dir() => {
                Self::in_folder(folder).ok_or_else(|| Problem::NoModelFile.at(folder))?
            }
            file => file.to_owned(),
        };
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

    /// A folder's `model.onnx` or `onnx/model.onnx`, as the Hugging Face hub lays them out.
    pub fn in_folder(folder: &Path) -> Option<PathBuf> {
        ["model.onnx", "onnx/model.onnx"].iter().map(|name| folder.join(name)).find(|file| file.exists())
    }

    /// The file that it was read or made from.
    pub fn path(&self) -> &Path {
        &self.files[0].path
    }

    /// A file that belongs to it, in its folder; or above that, if it is the `onnx` folder of a model from the hub.
    pub(crate) fn companion(&self, name: &str) -> Option<PathBuf> {
        let own = std::path::absolute(atomic::folder_of(self.path())).ok()?;
        let above = own.parent().filter(|_| own.ends_with("onnx"));
        [&*own].into_iter().chain(above).map(|folder| folder.join(name)).find(|file| file.exists())
    }

    /// Those that are no constants.
    pub(crate) fn inputs(&self) -> Vec<&ValueInfo> {
        let index = Index::new(self.graph());
        self.graph().input.iter().filter(|input| index.constant(&input.name).is_none()).collect()
    }

    pub(crate) fn has_operator(&self, operator: &str) -> bool {
        self.graph().all_nodes().iter().any(|node| node.op_type == operator)
    }

    /// Whether it has only standard operators, so that any runtime takes it.
    pub fn is_portable(&self) -> bool {
        let is_defined = |node: &Node| self.proto.functions.iter().any(|own| own.domain == node.domain);
        let nodes = self.graph().all_nodes().into_iter();
        nodes
            .chain(self.proto.functions.iter().flat_map(|function| &function.node))
            .all(|node| is_standard(&node.domain) || node.domain == "ai.onnx.ml" || is_defined(node))
    }

    /// Lists ONNX Runtime's operators among its sets, if it uses any.
    pub(crate) fn import_runtime_operators(&mut self) {
        let uses = self.graph().node.iter().any(|node| node.domain == RUNTIME_DOMAIN);
        if uses && !self.proto.opset_import.iter().any(|set| set.domain == RUNTIME_DOMAIN) {
            self.proto.opset_import.push(OperatorSet { domain: RUNTIME_DOMAIN.to_owned(), version: 1 });
        }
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

    /// The share of its convolutions and products of matrices that are quantised, if only in their weights.
    pub fn quantisation_ratio(&self) -> f64 {
        let index = Index::new(self.graph());
        let is_dequantised =
            |name| index.producer(name).is_some_and(|node| node.op_type == "DequantizeLinear");
        let is_unpacked = |name: &str| {
            let sources = std::iter::successors(Some(name), |&name| Some(index.producer(name)?.input_at(0)));
            let sources = sources.take(LONGEST_UNPACKING).filter_map(|name| index.constant(name));
            sources.into_iter().any(|codes| codes.data_type == u8::CODE)
        };
        let verdicts = Vec::from_iter(index.graph.node.iter().filter_map(|node| match &*node.op_type {
            "Conv" | "MatMul" | "Gemm" => Some(
                (0..2).all(|place| is_dequantised(node.input_at(place))) || is_unpacked(node.input_at(1)),
            ),
            "MatMulInteger" | "ConvInteger" | "MatMulNBits" | "DynamicQuantizeMatMul" => Some(true),
            _ => None,
        }));
        verdicts.iter().filter(|&&is_quantised| is_quantised).count() as f64 / verdicts.len().max(1) as f64
    }
}
