//! The form of an index: all ids, then an entry for each pair, a JSON description, its length, and [`MAGIC`].

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::pairs::{Corpus, LONGEST_SENTENCE};
use crate::{Change, Vocabularies};

pub const MAGIC: &[u8] = b"muster corpus 2\n";
const LENGTH_BITS: u32 = LONGEST_SENTENCE.count_ones();

/// What decides a corpus's pairs. Its files' names, compression and line ends do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Hashes of the source's and the target's lines.
    pub texts: [u64; 2],
    /// The vocabularies' fingerprints.
    pub vocabularies: [u64; 2],
    /// That of what is done to a source before it is cut.
    pub punctuation: Option<u64>,
    /// As in the [`Corpus`].
    pub longest: usize,
    /// As in the [`Corpus`].
    pub crops: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub identity: Identity,
    pub census: Census,
    pub stamps: Option<Vec<Stamp>>,
    pub id_bytes: usize,
}

/// A file's inode, size and time of change. While these stay, it need not be read again.
pub type Stamp = (u64, u64, i64, i64);

/// Where a pair's ids lie: the source's, then the target's.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub start: u64,
    pub lengths: [usize; 2],
}

impl Entry {
    pub fn to_bytes(self) -> [u8; 8] {
        let [source, target] = self.lengths.map(|length| length as u64);
        ((self.start << LENGTH_BITS | source) << LENGTH_BITS | target).to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; 8]) -> Self {
        let bits = u64::from_le_bytes(bytes);
        Self {
            start: bits >> (2 * LENGTH_BITS),
            lengths: [bits >> LENGTH_BITS, bits].map(|bits| bits as usize & LONGEST_SENTENCE),
        }
    }
}

/// `None` if a file is a pipe, which may hold anything.
pub fn stamps(corpus: &Corpus) -> Option<Vec<Stamp>> {
    let stamp = |path: &PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file() && path != Path::new("-"))?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    };
    corpus.files.iter().map(stamp).collect()
}

impl Identity {
    /// That of `corpus`, whose lines hash to `texts`.
    pub fn new(texts: [u64; 2], corpus: &Corpus, longest: usize, vocabularies: &Vocabularies) -> Self {
        let punctuation = vocabularies.punctuation_fingerprint();
        Self { texts, vocabularies: vocabularies.fingerprints(), punctuation, longest, crops: corpus.crops }
    }

    /// What differs from `other`, if anything does, by the names of these files.
    pub fn difference(&self, other: &Self, corpus: &Corpus, vocabularies: &Vocabularies) -> Option<Change> {
        if let Some(side) = (0..2).find(|&side| self.vocabularies[side] != other.vocabularies[side]) {
            return Some(Change::Vocabulary(vocabularies.given.paths[side].clone()));
        }
        match [0, 1].map(|side| self.texts[side] != other.texts[side]) {
            [true, true] => Some(Change::Text(corpus.name())),
            [true, false] => Some(Change::Text(corpus.file(0).to_owned())),
            [false, true] => Some(Change::Text(corpus.file(1).to_owned())),
            _ if self.punctuation != other.punctuation => Some(Change::Punctuation),
            _ => (self != other).then_some(Change::LengthLimit),
        }
    }
}
