//! No output may replace an input, or another output.

use std::path::{Path, PathBuf};

use muster_formats::paths::{collide, replaces};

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
        if let Some(input) = self.inputs.iter().find(|input| replaces(path, input)) {
            return Err(Defect::ReplacesInput { purpose, input: input.clone() }.at(path));
        }
        let is_log = |purpose| matches!(purpose, Purpose::Log | Purpose::ValidationLog);
        let may_share = |other| other == purpose || (is_log(other) && is_log(purpose));
        let mut others = self.outputs.iter().filter(|&&(other, _)| !may_share(other));
        match others.find(|(_, other)| collide(path, other)) {
            Some(&(other, _)) => Err(Defect::WrittenTwice(other, purpose).at(path)),
            None => Ok(()),
        }
    }
}
