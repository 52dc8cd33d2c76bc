//! What the targets share.

use std::path::PathBuf;
use std::sync::LazyLock;

/// A file that holds `bytes` until the next call, as most parsers take a path.
pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}
