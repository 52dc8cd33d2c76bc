//! What can be wrong with tensors.

use muster_formats::jsonl;
use muster_formats::spelling::excerpt;
use safetensors::Dtype;

/// The longest header of a safetensors or `.npy` file.
pub const MAX_HEADER_BYTES: usize = 16_000_000;
/// As in NumPy.
pub const MAX_AXES: usize = 64;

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
    #[error("not a whole file of PyTorch's weights; copy it again, or save them as safetensors")]
    Torch,
    #[error("the file is empty; write or copy it again")]
    Empty,
    #[error(transparent)]
    JsonLines(#[from] jsonl::Error),
    #[error("line {line}: {error}")]
    InLine { line: u64, error: Box<Error> },
    #[error("{}; give name, dtype, shape and data", excerpt(&.0.to_string()))]
    Fields(serde_json::Error),
    #[error("{} is no number; give \"data\" as one flat list", excerpt(.0))]
    NotANumber(String),
    #[error("it has no tensor {name:?}; {advice}")]
    UnknownTensor { name: String, advice: String },
    #[error("{0:?} is no format; choose from safetensors, npy, npz, csv and jsonl")]
    UnknownFormat(String),
    #[error(".npy and CSV hold one tensor, and there are {0}; write another format, or pick one")]
    NotOne(usize),
    #[error("CSV holds a vector or a matrix, and this is {0}; write another format")]
    NoMatrix(String),
    #[error("NumPy has no type {0}; write safetensors, or convert to f32")]
    NotInNumpy(Dtype),
    #[error("{0}; check the path")]
    Read(#[from] std::io::Error),
    #[error("cannot write: {0}")]
    Write(std::io::Error),
}
