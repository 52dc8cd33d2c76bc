//! The weights that `torch.save` writes: a pickle of names and shapes, and the storages that those refer to. They lie
//! in a zip archive, or before PyTorch 1.6 one after the other.

use std::collections::HashMap;
use std::io::Cursor;
use std::ops::Range;

use zip::{CompressionMethod, ZipArchive};

use crate::error::MAX_AXES;
use crate::pickle::{Kind, Pickle};
use crate::{Dtype, Error, Tensor};

const STORAGES: [(&str, Dtype); 5] = [
    ("FloatStorage", Dtype::F32),
    ("HalfStorage", Dtype::F16),
    ("BFloat16Storage", Dtype::BF16),
    ("DoubleStorage", Dtype::F64),
    ("LongStorage", Dtype::I64),
];

/// Where each storage lies in the file, by its key.
type Storages = HashMap<String, Range<usize>>;

/// The tensors of a `state_dict` that PyTorch has saved.
pub fn list_torch(file: &[u8]) -> Result<Vec<Tensor>, Error> {
    let list = || {
        let (pickle, storages) = if file.starts_with(b"PK") { in_archive(file) } else { in_sequence(file) }?;
        let entries = pickle
            .items(pickle.root, Kind::Items)
            .or_else(|| pickle.items(pickle.root, Kind::Call)?.get(2..))?;
        entries
            .as_chunks()
            .0
            .iter()
            .map(|&[name, value]| tensor(&pickle, pickle.text(name)?, value, &storages))
            .collect::<Option<_>>()
    };
    list().ok_or(Error::Torch)
}

fn in_archive(file: &[u8]) -> Option<(Pickle<'_>, Storages)> {
    let (mut archive, mut storages, mut pickle) =
        (ZipArchive::new(Cursor::new(file)).ok()?, Storages::new(), None);
    for index in 0..archive.len() {
        let entry = archive
            .by_index_raw(index)
            .ok()
            .filter(|entry| entry.compression() == CompressionMethod::Stored)?;
        let start = entry.data_start()? as usize;
        let range = start..start.checked_add(entry.size() as usize)?;
        let mut bytes = file.get(range.clone())?;
        match str::from_utf8(entry.name_raw()).ok()?.split_once('/')?.1 {
            "data.pkl" => pickle = pickle.or_else(|| Pickle::read(&mut bytes)),
            "byteorder" if bytes != b"little" => return None,
            name => storages.extend(name.strip_prefix("data/").map(|key| (key.to_owned(), range))),
        }
    }
    Some((pickle?, storages))
}

fn in_sequence(file: &[u8]) -> Option<(Pickle<'_>, Storages)> {
    let mut rest = file;
    let [_magic, _version, _system, pickle, keys] = [(); 5].map(|()| Pickle::read(&mut rest));
    let (pickle, keys, mut storages) = (pickle?, keys?, Storages::new());
    let types = HashMap::<_, _>::from_iter((0..pickle.nodes.len()).filter_map(|node| storage(&pickle, node)));
    for &key in keys.items(keys.root, Kind::Items)? {
        let key = keys.text(key)?;
        let count = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?) as usize;
        let start = file.len() - rest.len();
        rest.split_off(..count.checked_mul(types.get(key)?.bitsize() / 8)?)?;
        storages.insert(key.to_owned(), start..file.len() - rest.len());
    }
    Some((pickle, storages))
}

/// The key and the type of the storage that `node` refers to.
fn storage<'a>(pickle: &Pickle<'a>, node: usize) -> Option<(&'a str, Dtype)> {
    let &[_, class, key, ..] = pickle.items(*pickle.items(node, Kind::Outside)?.first()?, Kind::Items)?
    else {
        return None;
    };
    let &(_, dtype) = STORAGES.iter().find(|&&(name, _)| pickle.text(class) == Some(name))?;
    Some((pickle.text(key)?, dtype))
}

fn tensor(pickle: &Pickle<'_>, name: &str, node: usize, storages: &Storages) -> Option<Tensor> {
    let &[function, arguments] = pickle.items(node, Kind::Call)? else { return None };
    let &[outside, offset, shape, strides, ..] = pickle.items(arguments, Kind::Items)? else { return None };
    let counts = |node| -> Option<Vec<usize>> {
        let items = pickle.items(node, Kind::Items).filter(|items| items.len() <= MAX_AXES)?;
        items.iter().map(|&item| pickle.count(item)).collect()
    };
    let (shape, strides, (key, dtype)) = (counts(shape)?, counts(strides)?, storage(pickle, outside)?);
    // The count of values, if they have no gaps when their axes vary in this order.
    let dense = |axes: &mut dyn Iterator<Item = (&usize, &usize)>| {
        let mut count = 1usize;
        for (&length, &stride) in axes {
            count = count.checked_mul(length).filter(|_| length <= 1 || stride == count)?;
        }
        Some(count)
    };
    let by_rows = dense(&mut shape.iter().zip(&strides).rev());
    let count = by_rows.or_else(|| dense(&mut shape.iter().zip(&strides)))?;
    let (storage, size) = (storages.get(key)?, dtype.bitsize() / 8);
    let start = storage.start.checked_add(pickle.count(offset)?.checked_mul(size)?)?;
    let end = start.checked_add(count.checked_mul(size)?)?;
    let is_sound = pickle.text(function) == Some("_rebuild_tensor_v2")
        && shape.len() == strides.len()
        && end <= storage.end
        && name.len() <= 1024;
    is_sound.then(|| Tensor {
        name: name.to_owned(),
        dtype,
        shape,
        column_major: by_rows.is_none(),
        bytes: start..end,
    })
}
