//! The files and streams that Muster's tools read and write.

pub mod atomic;
pub mod jsonl;
pub mod spelling;
