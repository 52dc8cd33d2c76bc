//! No output may replace an input, or another output.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use muster_formats::atomic::folder_of;

use crate::{Defect, Error, Purpose};

/// Files that a run reads and writes.
#[derive(Clone, Debug, Default)]
pub struct FileSet {
    /// Those that it reads. `-` is the file that standard input was redirected from.
    pub inputs: Vec<PathBuf>,
    /// Those that it writes.
    pub outputs: Vec<(Purpose, PathBuf)>,
}

impl FileSet {
    pub(crate) fn add(&mut self, purpose: Purpose, outputs: impl IntoIterator<Item = PathBuf>) {
        self.outputs.extend(outputs.into_iter().map(|path| (purpose, path)));
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.outputs.iter().try_for_each(|(purpose, path)| self.check_output(*purpose, path))
    }

    /// Refuses to write `path` if it is an input under any name, or an output of another purpose.
    pub(crate) fn check_output(&self, purpose: Purpose, path: &Path) -> Result<(), Error> {
        let Some(place) = place_of(path) else { return Ok(()) };
        let own = inode(path);
        if let Some(input) = self.inputs.iter().find(|input| own.is_some() && inode(input) == own) {
            return Err(Defect::ReplacesInput { purpose, input: input.clone() }.at(path));
        }
        let is_log = |purpose| matches!(purpose, Purpose::Log | Purpose::ValidationLog);
        let may_share = |other| other == purpose || (is_log(other) && is_log(purpose));
        let mut others = self.outputs.iter().filter(|&&(other, _)| !may_share(other));
        match others.find(|(_, path)| place_of(path).as_ref() == Some(&place)) {
            Some(&(other, _)) => Err(Defect::WrittenTwice(other, purpose).at(path)),
            None => Ok(()),
        }
    }
}

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Whether `path` is there and is no plain file, and so must not be replaced by one.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file())
}

fn inode(path: &Path) -> Option<[u64; 2]> {
    let found = if path == Path::new("-") { Path::new("/dev/stdin") } else { path }.metadata().ok()?;
    found.is_file().then(|| [found.dev(), found.ino()])
}

/// The same for every way to name a file that may not exist yet. A device has none, as it can be shared.
fn place_of(path: &Path) -> Option<PathBuf> {
    match path.canonicalize() {
        _ if path == Path::new("-") => None,
        Ok(place) => place.is_file().then_some(place),
        Err(_) => Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?)),
    }
}
