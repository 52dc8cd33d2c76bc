//! ONNX files: reading, editing and writing their graphs.

mod external;
pub mod graph;
mod model;
mod node;
pub mod opset;
pub mod proto;
pub mod tensor;

pub use model::Model;
