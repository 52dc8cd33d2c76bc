//! Turns parallel text into an index, a stretch at a time, so that memory does not grow with the corpus.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use muster_formats::atomic::{AtomicFile, folder_of};
use muster_formats::text::LONGEST_LINE;
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::census::Census;
use super::pairs::{Corpus, Line, Pairs};
use super::stored::{self, Description, Entry, Identity, MAGIC};
use crate::vocabularies::Sentence;
use crate::{Defect, Error, Flaw, Vocabularies};

/// The bytes of text that are encoded at once.
const STRETCH: usize = 1 << 20;

/// Writes the index of `corpus`, whose sides have at most `longest` tokens, to `path`.
pub fn build(path: &Path, corpus: &Corpus, longest: usize, vocabularies: &Vocabularies) -> Result<(), Error> {
    // Taken first, so that a file that changes while it is read is read again next time.
    let stamps = stored::stamps(corpus);
    let mut pairs = Pairs::open(&corpus.files, true)?;
    let encode_side = |side: usize, text: &str| {
        let sentence = (text.len() <= LONGEST_LINE).then(|| vocabularies.encode(side, text, longest));
        match sentence.filter(|sentence| !sentence.is_cut || corpus.crops) {
            None => Err(Flaw::Overlong(longest)),
            Some(sentence) if sentence.ids.len() == 1 => Err(Flaw::Empty),
            Some(sentence) => Ok(sentence),
        }
    };
    let encode = |line: &Line| -> Result<[Sentence; 2], Flaw> {
        let target = line.target.as_ref().ok_or(Flaw::Malformed)?;
        Ok([encode_side(0, &line.source)?, encode_side(1, target)?])
    };
    let id_bytes = if vocabularies.sizes().iter().all(|&size| size <= 1 << 16) { 2 } else { 4 };
    let mut writer = Writer::create(path, id_bytes).map_err(Error::writing(path))?;
    let mut hashes = [Xxh3::new(), Xxh3::new()];
    let mut census = Census::default();
    let mut line = 0;
    loop {
        let mut stretch = Vec::new();
        let mut bytes = 0;
        while bytes < STRETCH
            && let Some(next) = pairs.next()?
        {
            for (hash, text) in
                hashes.iter_mut().zip([&*next.source, next.target.as_deref().unwrap_or_default()])
            {
                hash.update(text.as_bytes());
                hash.update(b"\n");
                bytes += text.len() + size_of::<Line>();
            }
            stretch.push(next);
        }
        if stretch.is_empty() {
            break;
        }
        for encoded in stretch.par_iter().map(encode).collect::<Vec<_>>() {
            line += 1;
            match encoded {
                Ok(sides) => {
                    census.pairs += 1;
                    census.labels += sides[1].ids.len() as u64;
                    for (side, sentence) in sides.iter().enumerate() {
                        census.longest[side] = census.longest[side].max(sentence.ids.len());
                        census.coverage[side].add(sentence.coverage);
                    }
                    if sides.iter().any(|sentence| sentence.is_cut) {
                        census.cropped.add(line);
                    }
                    writer.push(&sides.map(|sentence| sentence.ids)).map_err(Error::writing(path))?;
                }
                Err(Flaw::Empty) => census.empty.add(line),
                Err(Flaw::Overlong(_)) => census.overlong.add(line),
                Err(Flaw::Malformed) => census.malformed.add(line),
            }
        }
    }
    if census.malformed.count > census.pairs {
        return Err(Defect::NoTabs.at(corpus.file(0)));
    }
    if census.pairs == 0 {
        return Err(
            Defect::NoPairs { lines: line, has_overlong: census.overlong.count > 0 }.at(corpus.file(0))
        );
    }
    let identity = Identity::new(hashes.map(|hash| hash.digest()), corpus, longest, vocabularies);
    writer.finish(&Description { identity, census, stamps, id_bytes }).map_err(Error::writing(path))
}

struct Writer {
    file: AtomicFile,
    /// The entries follow the ids, and wait here until those end.
    entries: BufWriter<std::fs::File>,
    id_bytes: usize,
    ids: u64,
    bytes: Vec<u8>,
}

impl Writer {
    fn create(path: &Path, id_bytes: usize) -> io::Result<Self> {
        let entries = BufWriter::new(tempfile::tempfile_in(folder_of(path))?);
        let file = AtomicFile::create_as_sole_writer(path)?;
        Ok(Self { file, entries, id_bytes, ids: 0, bytes: Vec::new() })
    }

    fn push(&mut self, sides: &[Vec<u32>; 2]) -> io::Result<()> {
        let entry = Entry { start: self.ids, lengths: sides.each_ref().map(Vec::len) };
        self.entries.write_all(&entry.to_bytes())?;
        self.ids += (sides[0].len() + sides[1].len()) as u64;
        self.bytes.clear();
        self.bytes
            .extend(sides.iter().flatten().flat_map(|id| id.to_le_bytes().into_iter().take(self.id_bytes)));
        self.file.write_all(&self.bytes)
    }

    fn finish(mut self, description: &Description) -> io::Result<()> {
        let mut entries = self.entries.into_inner()?;
        entries.rewind()?;
        io::copy(&mut entries, &mut self.file)?;
        let description = serde_json::to_vec(description)?;
        [&description[..], &(description.len() as u64).to_le_bytes(), MAGIC]
            .iter()
            .try_for_each(|part| self.file.write_all(part))?;
        self.file.commit()
    }
}
