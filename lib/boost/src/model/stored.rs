//! The stored files of boosting, and what to tell the user of one that does not open.

use muster_formats::sealed::{self, Fault};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a file cannot be opened. Each case names the kind of file that was expected.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FileError {
    #[error("this is not a {0} that pgbm-fit wrote; check the path")]
    Foreign(&'static str),
    #[error("this {0} is damaged or cut short; copy it again, or train it again")]
    Damaged(&'static str),
    #[error("this {name} has format version {found}, and this program reads up to {known}; upgrade Muster")]
    Newer { name: &'static str, found: u32, known: u32 },
}

pub struct Format {
    pub name: &'static str,
    pub magic: &'static [u8],
    pub version: u32,
}

impl Format {
    fn envelope(&self) -> sealed::Format {
        sealed::Format { magic: self.magic, version: self.version }
    }

    pub fn seal(&self, body: &impl Serialize) -> Vec<u8> {
        self.envelope().seal(body)
    }

    pub fn open<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, FileError> {
        self.envelope().open(bytes).map_err(|fault| match fault {
            Fault::Foreign => FileError::Foreign(self.name),
            Fault::Damaged => FileError::Damaged(self.name),
            Fault::Newer(found) => FileError::Newer { name: self.name, found, known: self.version },
        })
    }
}
