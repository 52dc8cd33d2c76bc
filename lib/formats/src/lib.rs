//! The files and streams that Muster's tools read and write.

pub mod atomic;
pub mod bytes;
mod fault;
pub mod folders;
pub mod inflation;
pub mod jsonc;
pub mod jsonl;
pub mod lock;
pub mod sealed;
pub mod shards;
pub mod spelling;
pub mod text;

pub use fault::Fault;
