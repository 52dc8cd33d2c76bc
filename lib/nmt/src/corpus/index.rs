//! The training corpus as ids, indexed once and memory-mapped.
//!
//! The index is only a cache: one of another version, or of other text, is made again.

use std::fs::File;
use std::path::{Path, PathBuf};

use muster_collective::Collective;
use muster_formats::bytes::Bytes;
use muster_formats::lock::WriterLock;

use super::census::Census;
use super::indexing;
use super::pairs::{Corpus, LONGEST_SENTENCE, LONGEST_USUAL_SENTENCE};
use super::stored::{self, Description, Entry, Identity, MAGIC};
use crate::{Defect, Error, Vocabularies};

pub struct Index {
    path: PathBuf,
    pub(super) bytes: Bytes,
    /// Where the entries start.
    entries: usize,
    description: Description,
    words: [usize; 2],
}

impl Index {
    /// Opens the index at `path`, after making it if it is not current. `earlier` is the corpus of a run that resumes.
    /// Rank 0 goes first, so that ranks that share its folder read no text; the others then make their own.
    pub fn prepare(
        path: &Path,
        corpus: &Corpus,
        vocabularies: &Vocabularies,
        earlier: Option<Identity>,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let longest = corpus.max_length.or(earlier.map(|earlier| earlier.longest));
        let longest = longest.unwrap_or(LONGEST_USUAL_SENTENCE);
        let current = |known: Option<Identity>| {
            let is_current = |index: &Self| {
                let Description { identity, stamps, census, .. } = &index.description;
                *identity == Identity::new(identity.texts, corpus, longest, vocabularies)
                    && (known == Some(*identity) || (stamps.is_some() && *stamps == stored::stamps(corpus)))
                    // Only the run that began without those pairs goes on without them.
                    && (census.invalid.count == 0 || earlier == Some(*identity))
            };
            let mut lock = None;
            loop {
                if let Some(index) = Self::open(path, vocabularies)?.filter(is_current) {
                    WriterLock::sweep(path);
                    return Ok(index);
                }
                if lock.is_some() {
                    indexing::build(path, corpus, longest, vocabularies)?;
                    return Self::open(path, vocabularies)?.ok_or_else(|| Defect::DamagedIndex.at(path));
                }
                // Whoever holds the lock may be making this very index.
                lock = WriterLock::acquire(path).map_err(Error::writing(path))?;
            }
        };
        let rank = collective.rank();
        let own = (rank == 0).then(|| current(None)).transpose()?;
        let first =
            collective.gather(own.as_ref().map(|own| *own.identity()))[0].expect("rank 0 has an index");
        let index = own.map_or_else(|| current(Some(first)), Ok)?;
        match first.difference(index.identity(), corpus, vocabularies) {
            None => Ok(index),
            Some(what) => Err(Defect::OtherOnRank { what, rank }.at(path)),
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
            return Err(Defect::NoIndex.at(path));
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
        let words = vocabularies.sizes();
        Ok(describe().map(|(entries, description)| Self {
            path: path.into(),
            bytes,
            entries,
            description,
            words,
        }))
    }

    pub fn identity(&self) -> &Identity {
        &self.description.identity
    }

    pub fn census(&self) -> &Census {
        &self.description.census
    }

    pub(super) fn entry(&self, pair: u64) -> Entry {
        Entry::from_bytes(self.bytes[self.entries..].as_chunks().0[pair as usize])
    }

    /// Appends the ids of both sides.
    pub(super) fn read(&self, entry: Entry, ids: &mut Vec<u32>) -> Result<(), Error> {
        let (size, mut start) = (self.description.id_bytes, entry.start as usize);
        for (length, words) in entry.lengths.into_iter().zip(self.words) {
            let bytes =
                self.bytes[..self.entries].get(start * size..(start + length) * size).unwrap_or_default();
            let before = ids.len();
            let id = |id: &[u8]| id.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte));
            ids.extend(bytes.chunks_exact(size).map(id));
            if bytes.is_empty()
                || length > self.census().longest_side()
                || ids[before..].iter().any(|&id| id as usize >= words)
            {
                return Err(Defect::DamagedIndex.at(&self.path));
            }
            start += length;
        }
        Ok(())
    }
}
