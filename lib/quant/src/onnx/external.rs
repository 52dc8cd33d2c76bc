//! Weights that lie in files beside their model.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use muster_formats::atomic::{AtomicFile, folder_of};

use super::proto::{Attribute, Entry, Graph, ModelProto, Node, SparseTensor, Tensor};
use crate::{Error, Result};

/// `TensorProto.DataLocation`.
const EXTERNAL: i32 = 1;
/// Smaller tensors stay in the model, where shape inference can read them.
const LEAST_EXTERNAL: usize = 1024;
/// A runtime can map weights that start on a page.
const ALIGNMENT: usize = 4096;

struct Mapped(muster_formats::bytes::Bytes);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A file's contents, whose slices share one map.
pub fn map(path: &Path) -> std::io::Result<Bytes> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("this is no plain file"));
    }
    Ok(Bytes::from_owner(Mapped(muster_formats::bytes::Bytes::map(&File::open(path)?)?)))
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
    let outside = || {
        let problem = format!("its weights {location:?} lie outside its folder; save them beside the model");
        Error::file(model, problem)
    };
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(outside());
    }
    let file = folder_of(model).join(location).canonicalize().map_err(|error| {
        Error::file(model, format!("its weights {location:?}: {error}; copy them along with the model"))
    })?;
    let real = model.canonicalize().map_err(Error::reading(model))?;
    let is_within = |folder: &Path| folder.canonicalize().is_ok_and(|folder| file.starts_with(folder));
    if is_within(folder_of(model)) || is_within(folder_of(&real)) { Ok(file) } else { Err(outside()) }
}

/// Gives each external tensor its bytes, and returns the files that they came from.
pub fn attach(model: &mut ModelProto, path: &Path) -> Result<Vec<(PathBuf, Bytes)>> {
    let (mut files, mut places) = (Vec::<(PathBuf, Bytes)>::new(), HashMap::new());
    for tensor in tensors(model).filter(|tensor| tensor.data_location == EXTERNAL) {
        let entries = std::mem::take(&mut tensor.external_data);
        let value = |key: &str| entries.iter().rfind(|entry| entry.key == key).map(|entry| &*entry.value);
        let location = value("location").unwrap_or_default();
        if !places.contains_key(location) {
            let file = resolve(path, location)?;
            places.insert(location.to_owned(), files.len());
            let bytes = map(&file).map_err(Error::reading(&file))?;
            files.push((file, bytes));
        }
        let (_, file) = &files[places[location]];
        let span = || {
            let start = value("offset").map_or(Some(0), |offset| offset.parse::<usize>().ok())?;
            let end =
                value("length").map_or(Some(file.len()), |length| start.checked_add(length.parse().ok()?))?;
            (start <= end && end <= file.len()).then_some(start..end)
        };
        let span = span().ok_or_else(|| {
            Error::file(
                path,
                format!("its weights {location:?} end before {:?} does; copy them again", tensor.name),
            )
        })?;
        (tensor.raw_data, tensor.data_location) = (Some(file.slice(span)), 0);
    }
    Ok(files)
}

/// Moves the large tensors of a model that will be saved at `path` to `PATH.data`, and returns that file's size.
pub fn detach(model: &mut ModelProto, path: &Path) -> Result<u64> {
    let data = super::Model::weights_path(path);
    let location = data.file_name().unwrap_or_default().to_string_lossy();
    let (mut file, mut end) = (AtomicFile::create(&data).map_err(Error::writing(&data))?, 0_usize);
    for tensor in tensors(model) {
        let Some(bytes) = tensor.raw_data.take_if(|bytes| bytes.len() >= LEAST_EXTERNAL) else { continue };
        let start = end.next_multiple_of(ALIGNMENT);
        (file.write_all(&[0; ALIGNMENT][..start - end]).and_then(|()| file.write_all(&bytes)))
            .map_err(Error::writing(&data))?;
        end = start + bytes.len();
        let entries = [
            ("location", location.to_string()),
            ("offset", start.to_string()),
            ("length", bytes.len().to_string()),
        ];
        tensor.external_data = entries.map(|(key, value)| Entry { key: key.to_owned(), value }).into();
        tensor.data_location = EXTERNAL;
    }
    file.commit().map_err(Error::writing(&data))?;
    Ok(end as u64)
}
