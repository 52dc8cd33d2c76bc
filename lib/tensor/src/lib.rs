//! Tensor files. Safetensors and NumPy's `.npy` are read in place; `.npz`, CSV and JSON lines are copied.

mod array;
mod fields;
mod file;
mod npy;
mod npz;
mod statistics;
mod text;

use std::ops::Range;

pub use array::{Array, Codec, Number};
pub use fields::{Contents, NonTensor};
pub use fields::{Storage, Structured};
pub use file::{Format, LONE_NAME, Notes, TensorFile};
pub use npz::{is_npz, unpack_npz};
pub use safetensors::Dtype;
use safetensors::SafeTensors;
pub use statistics::{Difference, Summary, Tolerance};
pub use text::{CsvReader, MAX_COLUMNS};

/// The longest header of a safetensors or `.npy` file.
const MAX_HEADER_BYTES: usize = 16_000_000;
/// As in NumPy.
const MAX_AXES: usize = 64;

/// Why tensors cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("not a whole safetensors file ({0}); write or copy it again")]
    Safetensors(#[from] safetensors::SafeTensorError),
    #[error("not a whole .npy file ({0}); write or copy it again")]
    Npy(&'static str),
    #[error("values of type {0} cannot be read; save them as little-endian float32 or float64")]
    Type(String),
    #[error(
        "it holds Python's objects, which only Python can read; convert them with astype(float) or astype(str)"
    )]
    Objects,
    #[error("its records are nested or empty; save each field as an array of its own, with numpy.savez")]
    NestedFields,
    #[error("not a whole .npz file ({0}); write or copy it again")]
    Npz(#[from] zip::result::ZipError),
    #[error(
        "this zip archive holds {0:?}, which is no .npy file; save the tensors as safetensors or with numpy.savez"
    )]
    Member(String),
    #[error("{0}")]
    Inflated(std::io::Error),
    #[error("its header is longer than the limit of {} MB; is it a tensor file?", MAX_HEADER_BYTES / 1_000_000)]
    LongHeader,
    #[error("two tensors are called {0:?}; rename one")]
    Repeated(String),
    #[error("a tensor has more than the limit of {MAX_AXES} axes; reshape it")]
    TooManyAxes,
    #[error("{name:?} has {values} values, which do not fill the shape {shape:?}; correct either")]
    Shape { name: String, shape: Vec<usize>, values: usize },
    #[error("value {index} of {name:?} is {number}, which is no {dtype}; choose a type that holds it")]
    Value { name: String, index: usize, number: String, dtype: Dtype },
    #[error("this is no safetensors, .npy or .npz file; `tensor-cat` converts text")]
    NotTensors,
    #[error("{0}")]
    Text(String),
    #[error(
        ".npy and CSV hold one tensor, and there are {0}; pick one with --tensor, or write another format"
    )]
    NotOne(usize),
    #[error("CSV holds a vector or a matrix, and this is {0}; write another format")]
    NoMatrix(String),
    #[error("NumPy has no type {0}; convert to f32 with --dtype, or write safetensors")]
    NotInNumpy(Dtype),
    #[error("{0}; check the path")]
    Read(#[from] std::io::Error),
    #[error("cannot write: {0}")]
    Write(std::io::Error),
}

/// Where a tensor lies in its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// Empty in a `.npy` file, which holds one tensor.
    pub name: String,
    /// The type of its values.
    pub dtype: Dtype,
    /// Its length along each axis.
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest, rather than the last.
    pub column_major: bool,
    /// Its bytes, which are known to lie within the file and to fit the shape.
    pub bytes: Range<usize>,
}

/// Whether a file that starts with `head` holds tensors.
pub fn is_tensor_file(head: &[u8]) -> bool {
    // Safetensors starts with a length of 8 bytes, whose high half is zero, and then a JSON object.
    is_npy(head) || head.get(4..9) == Some(b"\0\0\0\0{")
}

/// Whether a file that starts with `head` is a `.npy`.
pub fn is_npy(head: &[u8]) -> bool {
    head.starts_with(npy::MAGIC)
}

/// The tensors of a file, in their order there.
pub fn list(file: &[u8]) -> Result<Vec<Tensor>, Error> {
    if is_npy(file) {
        return Ok(vec![npy::describe(file)?]);
    }
    if file.first_chunk().is_some_and(|&length| u64::from_le_bytes(length) > MAX_HEADER_BYTES as u64) {
        return Err(Error::LongHeader);
    }
    let (header_length, metadata) = SafeTensors::read_metadata(file)?;
    let start = size_of::<u64>() + header_length;
    let describe = |(name, info): (String, &safetensors::tensor::TensorInfo)| Tensor {
        name,
        dtype: info.dtype,
        shape: info.shape.clone(),
        column_major: false,
        bytes: start + info.data_offsets.0..start + info.data_offsets.1,
    };
    let mut tensors: Vec<Tensor> = metadata.tensors().into_iter().map(describe).collect();
    tensors.sort_by_key(|tensor| tensor.bytes.start);
    Ok(tensors)
}
