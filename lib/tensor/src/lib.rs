//! Tensor files. Safetensors and NumPy's `.npy` are read in place; `.npz` and JSON lines are copied.
//!
//! A [`TensorFile`] gives its [`Contents`], whatever its format. Each tensor is an [`Array`] of bytes, whose values
//! are [`Number`]s whatever their type. A [`Format`] writes arrays. For a reader that leaves values in a mapped file,
//! [`list`] and [`Structured`] say where they lie.
//!
//! ```
//! use muster_tensor::{Array, Dtype, Format, Number, TensorFile};
//!
//! let weights = Array::from_numbers("w", Dtype::F32, vec![2], [0.5, -1.0].map(Number::Float).into_iter())?;
//! let mut file = tempfile::NamedTempFile::new()?;
//! Format::Npz.write(std::slice::from_ref(&weights), None, &mut file)?;
//! assert_eq!(TensorFile::open(file.path())?.arrays()?, [weights]);
//! # Ok::<(), muster_tensor::Error>(())
//! ```

mod array;
mod contents;
mod error;
mod fields;
mod file;
mod npy;
mod npz;
mod pickle;
mod statistics;
mod text;
mod torch;

pub use array::{Array, Codec, Number, Tensor};
pub use contents::{Comparison, Contents, LONE_NAME, NonTensor, Outcome};
pub use error::Error;
pub use fields::{Field, Storage, Structured};
pub use file::{Format, Notes, TensorFile, is_tensor_file, list};
pub use npz::{is_npz, unpack_npz};
pub use safetensors::Dtype;
pub use statistics::{Difference, Summary, Tolerance};
pub use text::MAX_COLUMNS;
pub use torch::list_torch;
