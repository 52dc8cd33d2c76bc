//! Turns parallel text into an index, a stretch at a time, so that memory does not grow with the corpus.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use muster_formats::atomic::{AtomicFile, folder_of};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::{Census, Description, Entry, Identity, MAGIC, Pairs, Recipe};
use crate::text::LONGEST_LINE;
use crate::{Error, Sentence, Vocabularies};

/// The bytes of text that are encoded at once.
const STRETCH: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Flaw {
    Invalid,
    Empty,
    Overlong,
    Malformed,
}

type Raw = (Vec<u8>, Option<Vec<u8>>);

/// Writes the index of `recipe`'s files to `path`.
pub fn build(path: &Path, recipe: &Recipe, vocabularies: &Vocabularies) -> Result<(), Error> {
    // Taken first, so that a file that changes while it is read is read again next time.
    let stamps = recipe.stamps();
    let mut pairs = Pairs::open(&recipe.files)?;
    let id_bytes = if vocabularies.sizes().iter().all(|&size| size <= 1 << 16) { 2 } else { 4 };
    let mut writer = Writer::create(path, id_bytes).map_err(Error::writing(path))?;
    let (mut hashes, mut census, mut line) = ([Xxh3::new(), Xxh3::new()], Census::default(), 0);
    loop {
        let (mut stretch, mut bytes) = (Vec::<Raw>::new(), 0);
        while bytes < STRETCH
            && let Some(raw) =
                pairs.next_with(|(source, target)| (source.to_vec(), target.map(<[u8]>::to_vec)))?
        {
            for (hash, text) in hashes.iter_mut().zip([&raw.0[..], raw.1.as_deref().unwrap_or_default()]) {
                hash.update(text);
                hash.update(b"\n");
                bytes += text.len() + size_of::<Raw>();
            }
            stretch.push(raw);
        }
        if stretch.is_empty() {
            break;
        }
        for encoded in stretch.par_iter().map(|raw| encode(raw, recipe, vocabularies)).collect::<Vec<_>>() {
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
                Err(Flaw::Invalid) => census.invalid.add(line),
                Err(Flaw::Empty) => census.empty.add(line),
                Err(Flaw::Overlong) => census.overlong.add(line),
                Err(Flaw::Malformed) => census.malformed.add(line),
            }
        }
    }
    if census.malformed.count > census.pairs {
        let fault = "most lines do not have exactly one tab; put one between source and target, or give --train-sets two files";
        return Err(Error::file(&recipe.files[0], fault));
    }
    if census.pairs == 0 {
        if census.invalid.count > 0 {
            census.check(recipe, vocabularies)?;
        }
        let cure = if census.overlong.count > 0 {
            "raise --max-length"
        } else {
            "give UTF-8 text with a sentence in each line"
        };
        return Err(Error::file(
            &recipe.files[0],
            format!("none of its {line} lines makes a pair to train on; {cure}"),
        ));
    }
    let identity = Identity {
        texts: hashes.map(|hash| hash.digest()),
        vocabularies: vocabularies.fingerprints(),
        punctuation: vocabularies.punctuation_fingerprint(),
        longest: recipe.longest,
        crops: recipe.crops,
    };
    writer.finish(&Description { identity, census, stamps, id_bytes }).map_err(Error::writing(path))
}

fn encode(
    (source, target): &Raw,
    recipe: &Recipe,
    vocabularies: &Vocabularies,
) -> Result<[Sentence; 2], Flaw> {
    let target = target.as_ref().ok_or(Flaw::Malformed)?;
    let side = |side: usize, bytes: &[u8]| {
        if bytes.len() > LONGEST_LINE {
            return Err(Flaw::Overlong);
        }
        match vocabularies.encode(side, str::from_utf8(bytes).map_err(|_| Flaw::Invalid)?, recipe.longest) {
            sentence if sentence.is_cut && !recipe.crops => Err(Flaw::Overlong),
            sentence if sentence.ids.len() == 1 => Err(Flaw::Empty),
            sentence => Ok(sentence),
        }
    };
    Ok([side(0, source)?, side(1, target)?])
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
        Ok(Self {
            file: AtomicFile::create_as_sole_writer(path)?,
            entries,
            id_bytes,
            ids: 0,
            bytes: Vec::new(),
        })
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
