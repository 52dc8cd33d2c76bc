//! The training corpus as ids, indexed once and memory-mapped.
//!
//! The index holds all ids, then an entry for each pair, a JSON description, its length, and [`MAGIC`].
//! It is only a cache: one of another version, or of other text, is made again.

mod batches;
mod census;
mod indexing;
mod intake;
mod order;
mod pairs;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use batches::{Batch, BatchSize, Batching, Place};
pub use census::{Census, Marked};
pub use intake::{Admitted, Intake, LengthLimit};
use muster_collective::Collective;
use muster_formats::bytes::Bytes;
use muster_formats::lock::WriterLock;
pub use pairs::Pairs;
use serde::{Deserialize, Serialize};

use crate::{Error, Vocabularies};

/// The most tokens of a sentence, `</s>` included.
pub const LONGEST_SENTENCE: usize = (1 << LENGTH_BITS) - 1;
/// The most where no limit is given. A longer line is no sentence, and a model would lose its end.
pub const LONGEST_USUAL_SENTENCE: usize = 1000;
const LENGTH_BITS: u32 = 13;
const MAGIC: &[u8] = b"muster corpus 2\n";

/// What an index is made from, besides the vocabularies.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The source's and the target's text, or one file with tabs.
    pub files: Vec<PathBuf>,
    /// The most tokens of a side.
    pub longest: usize,
    /// Whether the user chose that.
    pub is_limit_given: bool,
    /// Whether a longer pair is cut, or else skipped.
    pub crops: bool,
}

/// What decides a corpus's pairs. Its files' names, compression and line ends do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Hashes of the source's and the target's lines.
    pub texts: [u64; 2],
    /// The vocabularies' fingerprints.
    pub vocabularies: [u64; 2],
    /// That of what is done to a source before it is cut.
    pub punctuation: Option<u64>,
    /// As in the [`Recipe`].
    pub longest: usize,
    /// As in the [`Recipe`].
    pub crops: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Description {
    identity: Identity,
    census: Census,
    stamps: Option<Vec<Stamp>>,
    id_bytes: usize,
}

/// A file's inode, size and time of change. While these stay, it need not be read again.
type Stamp = (u64, u64, i64, i64);

/// Where a pair's ids lie: the source's, then the target's.
#[derive(Clone, Copy, Debug)]
struct Entry {
    start: u64,
    lengths: [usize; 2],
}

impl Entry {
    fn to_bytes(self) -> [u8; 8] {
        self.lengths
            .iter()
            .fold(self.start, |bits, &length| bits << LENGTH_BITS | length as u64)
            .to_le_bytes()
    }

    fn from_bytes(bytes: [u8; 8]) -> Self {
        let bits = u64::from_le_bytes(bytes);
        Self {
            start: bits >> (2 * LENGTH_BITS),
            lengths: [bits >> LENGTH_BITS, bits].map(|bits| bits as usize & LONGEST_SENTENCE),
        }
    }
}

impl Recipe {
    /// `None` if a file is a pipe, which may hold anything.
    fn stamps(&self) -> Option<Vec<Stamp>> {
        let stamp = |path: &PathBuf| {
            let file = path.metadata().ok().filter(|file| file.is_file() && path != Path::new("-"))?;
            Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
        };
        self.files.iter().map(stamp).collect()
    }

    /// The name of what differs between two corpora, if anything does.
    pub fn difference(
        &self,
        vocabularies: &Vocabularies,
        one: &Identity,
        other: &Identity,
    ) -> Option<String> {
        let differs =
            |side: usize, hashes: fn(&Identity) -> [u64; 2]| hashes(one)[side] != hashes(other)[side];
        let vocabulary = (0..2).find(|&side| differs(side, |identity| identity.vocabularies));
        let text = (0..2)
            .filter(|&side| differs(side, |identity| identity.texts))
            .map(|side| side.min(self.files.len() - 1));
        let mut texts: Vec<String> = text.map(|file| self.files[file].display().to_string()).collect();
        texts.dedup();
        match vocabulary {
            Some(side) => Some(format!("the vocabulary {}", vocabularies.paths[side].display())),
            None if !texts.is_empty() => Some(format!("the corpus {}", texts.join(" and "))),
            None if one.punctuation != other.punctuation => Some("the vocabulary's preprocess.sh".to_owned()),
            None => (one != other).then(|| "--max-length or --max-length-crop".to_owned()),
        }
    }
}

/// An open index.
pub struct Corpus {
    path: PathBuf,
    bytes: Bytes,
    /// Where the entries start.
    entries: usize,
    description: Description,
    words: [usize; 2],
}

impl Corpus {
    /// Opens the index at `path`, after making it if it is not current. Rank 0 goes first, so that ranks that
    /// share its folder read no text; the others then make their own. All must end with the same pairs.
    pub fn prepare(
        path: &Path,
        recipe: &Recipe,
        vocabularies: &Vocabularies,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let own =
            (collective.rank() == 0).then(|| Self::current(path, recipe, vocabularies, None)).transpose()?;
        let first =
            collective.gather(own.as_ref().map(|own| *own.identity()))[0].expect("rank 0 has a corpus");
        let corpus = own.map_or_else(|| Self::current(path, recipe, vocabularies, Some(&first)), Ok)?;
        match recipe.difference(vocabularies, &first, corpus.identity()) {
            None => Ok(corpus),
            Some(what) => Err(Error::file(
                path,
                format!("{what} is not the same on ranks 0 and {}; give all the same", collective.rank()),
            )),
        }
    }

    fn current(
        path: &Path,
        recipe: &Recipe,
        vocabularies: &Vocabularies,
        known: Option<&Identity>,
    ) -> Result<Self, Error> {
        let is_current = |corpus: &Self| {
            let Description { identity, stamps, .. } = &corpus.description;
            (identity.vocabularies, identity.longest, identity.crops)
                == (vocabularies.fingerprints(), recipe.longest, recipe.crops)
                && identity.punctuation == vocabularies.punctuation_fingerprint()
                && (known == Some(identity) || (stamps.is_some() && *stamps == recipe.stamps()))
        };
        let mut lock = None;
        loop {
            if let Some(corpus) = Self::open(path, vocabularies)?.filter(is_current) {
                WriterLock::sweep(path);
                return Ok(corpus);
            }
            if lock.is_some() {
                indexing::build(path, recipe, vocabularies)?;
                return Self::open(path, vocabularies)?.ok_or_else(|| Self::damaged(path));
            }
            // Whoever holds the lock may be making this very index.
            lock = WriterLock::acquire(path).map_err(Error::writing(path))?;
        }
    }

    /// `None` if there is no usable index, and one may be written there.
    fn open(path: &Path, vocabularies: &Vocabularies) -> Result<Option<Self>, Error> {
        let bytes = match File::open(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            file => file.and_then(|file| Bytes::map(&file)).map_err(Error::reading(path))?,
        };
        let tail = &bytes[bytes.len().saturating_sub(MAGIC.len())..];
        if !bytes.is_empty() && !tail.starts_with(&MAGIC[..MAGIC.len() - 2]) {
            return Err(Error::file(
                path,
                "this is no whole corpus index; delete it, or give --corpus-index another path",
            ));
        }
        let describe = || {
            let (rest, length) = bytes.strip_suffix(MAGIC)?.split_last_chunk()?;
            let start = rest.len().checked_sub(u64::from_le_bytes(*length) as usize)?;
            let description: Description = serde_json::from_slice(&rest[start..]).ok()?;
            let entries = start.checked_sub((description.census.pairs as usize).checked_mul(8)?)?;
            (description.census.pairs > 0
                && description.census.longest_side() <= LONGEST_SENTENCE
                && matches!(description.id_bytes, 2 | 4))
            .then_some((entries, description))
        };
        Ok(describe().map(|(entries, description)| Self {
            path: path.to_owned(),
            bytes,
            entries,
            description,
            words: vocabularies.sizes(),
        }))
    }

    fn damaged(path: &Path) -> Error {
        Error::file(path, "this index of the corpus is damaged; delete it, and run the same command again")
    }

    /// What decides its pairs.
    pub fn identity(&self) -> &Identity {
        &self.description.identity
    }

    /// What became of its lines.
    pub fn census(&self) -> &Census {
        &self.description.census
    }

    fn entry(&self, pair: u64) -> Entry {
        Entry::from_bytes(self.bytes[self.entries..].as_chunks().0[pair as usize])
    }

    /// Appends the ids of both sides.
    fn read(&self, entry: Entry, ids: &mut Vec<u32>) -> Result<(), Error> {
        let (size, mut start) = (self.description.id_bytes, entry.start as usize);
        for (length, words) in entry.lengths.into_iter().zip(self.words) {
            let bytes =
                self.bytes[..self.entries].get(start * size..(start + length) * size).unwrap_or_default();
            let before = ids.len();
            ids.extend(
                bytes
                    .chunks_exact(size)
                    .map(|id| id.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte))),
            );
            if bytes.is_empty()
                || length > self.census().longest_side()
                || ids[before..].iter().any(|&id| id as usize >= words)
            {
                return Err(Self::damaged(&self.path));
            }
            start += length;
        }
        Ok(())
    }
}
