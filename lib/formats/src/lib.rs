//! The plumbing of files and streams that all of Muster shares.
//!
//! [`text`] is the one way from bytes to text, [`jsonl::Reader`] reads what the tools say in pipes, and [`jsonc`]
//! reads configs. An [`atomic::AtomicFile`] appears whole or not at all, and a [`sealed::Format`] notices damage.
//!
//! ```
//! use muster_formats::{atomic, jsonl, text};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("towns.jsonl");
//! atomic::write(&path, b"{\"town\": \"K\xf6ln\"}\r\n")?;
//! let (line, fields) = jsonl::Reader::new(text::open(&path)?).next().unwrap()?;
//! assert_eq!((line, fields["town"].as_str()), (1, Some("Köln")));
//! # Ok::<(), jsonl::Error>(())
//! ```

pub mod atomic;
pub mod bytes;
mod fault;
pub mod folders;
pub mod inflation;
pub mod jsonc;
pub mod jsonl;
pub mod lock;
pub mod paths;
pub mod sealed;
pub mod shards;
pub mod spelling;
pub mod text;

pub use fault::Fault;
