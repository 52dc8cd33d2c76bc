//! Muster's own files: named tensors with a checksum, as models, checkpoints and gradients are.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use half::{bf16, f16};
use muster_formats::atomic::AtomicFile;
use muster_tensor::{self as tensor, Array, Dtype, Format, TensorFile};
use xxhash_rust::xxh3::Xxh3;

use crate::kernels::Buffer;
use crate::model::Layout;
use crate::{Defect, Error};

/// The note that holds the hash of a safetensors file's tensors and other notes. An `.npz` has CRCs of its own.
const CHECKSUM: &str = "muster-checksum";

pub type Arrays<'a> = BTreeMap<String, Array<'a>>;
pub type Notes = BTreeMap<String, String>;

pub fn unusable(path: &Path) -> impl Fn(tensor::Error) -> Error {
    move |error| Defect::Tensors(error.into()).at(path)
}

pub fn open(path: &Path) -> Result<TensorFile, Error> {
    let file = TensorFile::open(path).map_err(unusable(path))?;
    if file.holds_binary() { Ok(file) } else { Err(Defect::NoTensors.at(path)) }
}

/// A file's tensors and notes, which match its checksum if it has one.
pub fn contents<'a>(path: &Path, file: &'a TensorFile) -> Result<(Arrays<'a>, Notes), Error> {
    let arrays = file.arrays().map_err(unusable(path))?;
    let mut notes: Notes = file.notes().into_iter().flatten().collect();
    if notes.remove(CHECKSUM).is_some_and(|stored| stored != checksum(&arrays, &notes)) {
        return Err(Defect::Checksum(CHECKSUM).at(path));
    }
    Ok((arrays.into_iter().map(|array| (array.name.clone(), array)).collect(), notes))
}

fn checksum(arrays: &[Array<'_>], notes: &Notes) -> String {
    let (mut hash, mut sorted) = (Xxh3::new(), Vec::from_iter(arrays));
    sorted.sort_by_key(|array| &array.name);
    notes.values().for_each(|note| hash.update(note.as_bytes()));
    for array in sorted {
        hash.update(array.name.as_bytes());
        hash.update(&array.bytes);
    }
    format!("{:016x}", hash.digest())
}

/// Writes a file, with a checksum among its notes if it has any.
pub fn write(path: &Path, format: Format, arrays: &[Array<'_>], notes: Notes) -> Result<(), Error> {
    let sum = (!notes.is_empty()).then(|| checksum(arrays, &notes));
    let notes = sum.map(|sum| notes.into_iter().chain([(CHECKSUM.to_owned(), sum)]).collect());
    let mut file = AtomicFile::create_as_sole_writer(path).map_err(Error::writing(path))?;
    match format.write(arrays, notes, &mut file) {
        Ok(()) => file.commit().map_err(Error::writing(path)),
        Err(tensor::Error::Write(error)) => Err(Error::writing(path)(error)),
        Err(unfit) => Err(unusable(path)(unfit)),
    }
}

/// The tensors of a flat buffer, with `prefix` before their names.
pub fn arrays_of<'a>(
    layout: &'a Layout,
    prefix: &'a str,
    values: &'a [f32],
) -> impl Iterator<Item = Array<'a>> {
    layout.tensors.iter().map(move |tensor| Array {
        name: format!("{prefix}{}", tensor.name),
        dtype: Dtype::F32,
        shape: tensor.shape.to_vec(),
        bytes: Cow::Borrowed(bytemuck::cast_slice(&values[tensor.range.clone()])),
    })
}

/// Moves the tensors whose names start with `prefix` out of `arrays`, into a flat buffer.
pub fn take_buffer(
    path: &Path,
    layout: &Layout,
    prefix: &str,
    arrays: &mut Arrays<'_>,
) -> Result<Buffer, Error> {
    let mut found = Vec::new();
    for tensor in &layout.tensors {
        let name = format!("{prefix}{}", tensor.name);
        match arrays.remove(&name) {
            Some(array) if array.shape == tensor.shape => found.push(array),
            Some(array) => {
                return Err(
                    Defect::Shape { name, expected: tensor.shape.into(), found: array.shape }.at(path)
                );
            }
            None => return Err(Defect::MissingTensor(name).at(path)),
        }
    }
    let mut values = Buffer::zeroed(layout.length);
    for (tensor, array) in layout.tensors.iter().zip(found) {
        read_floats(&array, &mut values[tensor.range.clone()], path)?;
    }
    Ok(values)
}

/// The values of `array`, of the file at `path`.
pub fn floats(array: &Array<'_>, path: &Path) -> Result<Vec<f32>, Error> {
    let mut values = vec![0.0; array.shape.iter().product()];
    read_floats(array, &mut values, path).map(|()| values)
}

fn read_floats(array: &Array<'_>, values: &mut [f32], path: &Path) -> Result<(), Error> {
    fn convert<const N: usize>(bytes: &[u8], values: &mut [f32], read: impl Fn([u8; N]) -> f32) {
        values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &bytes)| *value = read(bytes));
    }
    match array.dtype {
        Dtype::F32 => convert(&array.bytes, values, f32::from_le_bytes),
        Dtype::F16 => convert(&array.bytes, values, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => convert(&array.bytes, values, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        Dtype::F64 => convert(&array.bytes, values, |bytes| f64::from_le_bytes(bytes) as f32),
        dtype => return Err(Defect::Quantised { name: array.name.clone(), dtype }.at(path)),
    }
    match values.iter().fold(true, |all, value| all & value.is_finite()) {
        true => Ok(()),
        false => Err(Defect::NotFinite(array.name.clone()).at(path)),
    }
}

/// A tensor with a copy of `values`.
pub fn array(name: &str, shape: &[usize], values: &[f32]) -> Array<'static> {
    let bytes = bytemuck::cast_slice(values).to_vec().into();
    Array { name: name.to_owned(), dtype: Dtype::F32, shape: shape.to_vec(), bytes }
}
