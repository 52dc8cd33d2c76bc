//! The forms of a vocabulary's file, and what all of them share.

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

/// The most bytes of a vocabulary's file.
pub const LARGEST_FILE: u64 = 256 << 20;
/// The most ids. They index a table, so a damaged one must not ask for gigabytes.
pub const MOST_IDS: u32 = 1 << 24;

pub const EOS: &str = "</s>";
pub const UNK: &str = "<unk>";

/// What a file's extension says that it holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    SentencePiece,
    Yaml,
    Json,
    Lines,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("spm" | "model") => Self::SentencePiece,
            Some("yml" | "yaml") => Self::Yaml,
            Some("json") => Self::Json,
            _ => Self::Lines,
        }
    }
}

/// Hashes bytes after their length, so that neighbouring fields cannot run together.
pub fn hash_field(hasher: &mut Xxh3, bytes: &[u8]) {
    hasher.update(&(bytes.len() as u64).to_le_bytes());
    hasher.update(bytes);
}
