//! What a path that a user has given stands for: a standard stream, a device, or a file that has other names too.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::atomic::{folder_of, follow_links};

/// What messages call the input at `path`.
pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Whether an output at `path` is printed.
pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Whether `path` is there and is no plain file, and so must not be replaced by one.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file())
}

/// The same for all names of a plain file. `-` is the file that standard input was redirected from.
pub fn identity(path: &Path) -> Option<[u64; 2]> {
    let found = if path == Path::new("-") { Path::new("/dev/stdin") } else { path }.metadata().ok()?;
    found.is_file().then(|| [found.dev(), found.ino()])
}

/// Whether writing `output` would replace `input`.
pub fn replaces(output: &Path, input: &Path) -> bool {
    output != Path::new("-") && identity(output).is_some_and(|own| identity(input) == Some(own))
}

/// The one spelling of where a file would be written. A stream has none, nor has a file whose folder is missing.
pub fn place_of(path: &Path) -> Option<PathBuf> {
    let path = follow_links(path).ok().filter(|_| path != Path::new("-") && !is_stream(path))?;
    path.canonicalize().ok().or_else(|| Some(folder_of(&path).canonicalize().ok()?.join(path.file_name()?)))
}

/// Whether two outputs would be written to one file.
pub fn collide(one: &Path, other: &Path) -> bool {
    place_of(one).is_some_and(|place| place_of(other) == Some(place) || replaces(other, one))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_collide_under_any_name_even_before_they_exist() {
        let folder = tempfile::tempdir().unwrap();
        let [model, link, round_about, other] =
            ["model", "link", "sub/../model", "other"].map(|name| folder.path().join(name));
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        std::os::unix::fs::symlink("model", &link).unwrap();
        assert!(collide(&model, &link) && collide(&round_about, &model) && !collide(&model, &other));
        assert!(!replaces(&link, &model) && !collide(Path::new("/dev/null"), Path::new("/dev/null")));
        std::fs::write(&model, "").unwrap();
        std::fs::hard_link(&model, &other).unwrap();
        assert!(replaces(&link, &model) && collide(&model, &other));
    }
}
