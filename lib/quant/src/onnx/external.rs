//! Weights that lie in files beside their model.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use muster_formats::atomic::{AtomicFile, folder_of};
use muster_formats::bytes::Bytes as FileBytes;

use super::proto::{Attribute, Entry, Graph, ModelProto, Node, SparseTensor, Tensor};
use crate::{Error, Problem, Result};

/// `TensorProto.DataLocation`.
const EXTERNAL: i32 = 1;
/// Smaller tensors stay in the model, where shape inference can read them.
const LEAST_EXTERNAL: usize = 1024;
/// A runtime can map weights that start on a page.
const ALIGNMENT: usize = 4096;

/// A file's contents, whose slices share one map.
#[derive(Clone)]
pub struct Mapped {
    pub path: PathBuf,
    pub bytes: Bytes,
}

pub fn map(path: &Path) -> Result<Mapped> {
    let contents = path.metadata().and_then(|found| match found.is_file() {
        true => FileBytes::map(&File::open(path)?),
        false => Err(std::io::Error::other("this is no plain file")),
    });
    let bytes = match contents.map_err(Error::in_file(path))? {
        FileBytes::Mapped(map) => Bytes::from_owner(map),
        FileBytes::Owned(bytes) => bytes.into(),
    };
    Ok(Mapped { path: path.to_owned(), bytes })
}

fn of_sparse(sparse: &mut SparseTensor) -> impl Iterator<Item = &mut Tensor> {
    sparse.values.iter_mut().chain(&mut sparse.indices)
}

fn of_attribute(attribute: &mut Attribute) -> Vec<&mut Tensor> {
    let sparse = attribute.sparse_tensor.iter_mut().chain(&mut attribute.sparse_tensors).flat_map(of_sparse);
    let inner = attribute.g.iter_mut().chain(&mut attribute.graphs).flat_map(of_graph);
    attribute.t.iter_mut().chain(&mut attribute.tensors).chain(sparse).chain(inner).collect()
}

fn of_nodes(nodes: &mut [Node]) -> impl Iterator<Item = &mut Tensor> {
    nodes.iter_mut().flat_map(|node| &mut node.attribute).flat_map(of_attribute)
}

fn of_graph(graph: &mut Graph) -> Vec<&mut Tensor> {
    let sparse = graph.sparse_initializer.iter_mut().flat_map(of_sparse);
    graph.initializer.iter_mut().chain(sparse).chain(of_nodes(&mut graph.node)).collect()
}

/// Every tensor that a model holds, wherever it is.
fn tensors(model: &mut ModelProto) -> impl Iterator<Item = &mut Tensor> {
    let in_functions = model.functions.iter_mut().flat_map(|function| {
        of_nodes(&mut function.node).chain(function.attribute_proto.iter_mut().flat_map(of_attribute))
    });
    model.graph.iter_mut().flat_map(of_graph).chain(in_functions)
}

/// The file at `location`, which must lie in the model's folder. Where the model is itself a link, as in a
/// model hub's cache, the folder that it points into counts too.
fn resolve(model: &Path, location: &str) -> Result<PathBuf> {
    let outside = || Problem::WeightsOutside(location.to_owned()).at(model);
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(outside());
    }
    let missing = |error| Problem::WeightsMissing { location: location.to_owned(), error }.at(model);
    let file = folder_of(model).join(location).canonicalize().map_err(missing)?;
    let real = model.canonicalize().map_err(Error::in_file(model))?;
    let is_within = |folder: &Path| folder.canonicalize().is_ok_and(|folder| file.starts_with(folder));
    if is_within(folder_of(model)) || is_within(folder_of(&real)) { Ok(file) } else { Err(outside()) }
}

/// Gives each external tensor its bytes, and returns the files that they came from.
pub fn attach(model: &mut ModelProto, path: &Path) -> Result<Vec<Mapped>> {
    let mut files = Vec::new();
    let mut by_location = HashMap::new();
    for tensor in tensors(model).filter(|tensor| tensor.data_location == EXTERNAL) {
        let entries = std::mem::take(&mut tensor.external_data);
        let value = |key: &str| entries.iter().rfind(|entry| entry.key == key).map(|entry| &*entry.value);
        let location = value("location").unwrap_or_default();
        if !by_location.contains_key(location) {
            let file = map(&resolve(path, location)?)?;
            by_location.insert(location.to_owned(), file.bytes.clone());
            files.push(file);
        }
        let file = &by_location[location];
        let span = || {
            let start = value("offset").map_or(Some(0), |offset| offset.parse::<usize>().ok())?;
            let end =
                value("length").map_or(Some(file.len()), |length| start.checked_add(length.parse().ok()?))?;
            (start <= end && end <= file.len()).then_some(start..end)
        };
        let cut_short =
            || Problem::WeightsCutShort { location: location.to_owned(), tensor: tensor.name.clone() };
        tensor.raw_data = Some(file.slice(span().ok_or_else(|| cut_short().at(path))?));
        tensor.data_location = 0;
    }
    Ok(files)
}

/// Moves a model's large tensors to the file `data`, which will lie beside it, and returns that file's size.
pub fn detach(model: &mut ModelProto, data: &Path) -> Result<u64> {
    let location = data.file_name().unwrap_or_default().to_string_lossy();
    let mut file = AtomicFile::create(data).map_err(Error::writing(data))?;
    let mut end = 0_usize;
    for tensor in tensors(model) {
        let Some(bytes) = tensor.raw_data.take_if(|bytes| bytes.len() >= LEAST_EXTERNAL) else { continue };
        let start = end.next_multiple_of(ALIGNMENT);
        (file.write_all(&[0; ALIGNMENT][..start - end]).and_then(|()| file.write_all(&bytes)))
            .map_err(Error::writing(data))?;
        end = start + bytes.len();
        let entry = |key: &str, value: &dyn ToString| Entry { key: key.to_owned(), value: value.to_string() };
        tensor.external_data =
            vec![entry("location", &location), entry("offset", &start), entry("length", &bytes.len())];
        tensor.data_location = EXTERNAL;
    }
    file.commit().map_err(Error::writing(data))?;
    Ok(end as u64)
}
