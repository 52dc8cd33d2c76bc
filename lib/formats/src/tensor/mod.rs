//! Tensor files, read in place: safetensors, and NumPy's `.npy`.

mod npy;

use std::ops::Range;

pub use safetensors::Dtype;
use safetensors::SafeTensors;

/// Why bytes are not a tensor file that can be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("not a whole safetensors file ({0}); write or copy it again")]
    Safetensors(#[from] safetensors::SafeTensorError),
    #[error("not a whole .npy file ({0}); write or copy it again")]
    Npy(&'static str),
    #[error("values of type {0} cannot be read; save them as little-endian float32 or float64")]
    Type(String),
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
    head.starts_with(npy::MAGIC) || head.get(4..9) == Some(b"\0\0\0\0{")
}

/// The tensors of a file, in their order there.
pub fn list(file: &[u8]) -> Result<Vec<Tensor>, Error> {
    if file.starts_with(npy::MAGIC) {
        return Ok(vec![npy::describe(file)?]);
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
