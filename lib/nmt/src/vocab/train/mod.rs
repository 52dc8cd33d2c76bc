//! Training a vocabulary: a unigram model that SentencePiece loads, or Marian's words by frequency.

mod count;
mod estimate;
mod lattice;
mod rules;
mod sample;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use prost::Message;
use rustc_hash::FxHashMap;

use super::format::{EOS, Format, LARGEST_FILE, MOST_IDS, UNK};
use super::sentencepiece::OWN_RULES;
use super::sentencepiece::normalizer::{self, Normalizer};
use super::sentencepiece::proto::{Algorithm, Kind, ModelFile, NormalizerSpec, Piece, TrainerSpec};
use super::sentencepiece::trie::Trie;
use super::{Error, word_file};
pub use count::Reading;
use lattice::Lattice;
use sample::Sample;

/// The size of a `.spm` unless another is asked for, as in Marian.
const DEFAULT_SIZE: usize = 32_000;
/// Marian's ids 0 and 1.
const SYMBOLS: [&str; 2] = [EOS, UNK];
/// SentencePiece's default, which applies here only to an alphabet that does not fit.
const FALLBACK_COVERAGE: f64 = 0.9995;
/// The pieces that then spell the other characters.
const BYTES: usize = 256;

/// What vocabulary to train.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The most ids, `</s>` and `<unk>` included. By default 32,000 pieces, or all words.
    pub size: Option<usize>,
    /// Only this tab-separated field of each line, counted from 0.
    pub tsv_field: Option<usize>,
    /// The share of the text whose characters get pieces. The others become `<unk>`.
    /// By default all get one, or if they do not fit, the rare ones are spelt in bytes.
    pub character_coverage: Option<f64>,
    /// The most characters of distinct words that are learnt from. It bounds the memory for a `.spm`.
    pub sample_characters: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { size: None, tsv_field: None, character_coverage: None, sample_characters: 10_000_000 }
    }
}

/// A new vocabulary, and what it was made from.
#[derive(Debug, Default)]
pub struct Trained {
    /// The contents of its file.
    pub bytes: Vec<u8>,
    /// How many ids it has. A small text gives fewer than were asked for.
    pub size: usize,
    /// How many were asked for, if there was a limit.
    pub wanted_size: Option<usize>,
    /// What became of the text.
    pub reading: Reading,
    /// The characters that have a piece; 0 in a vocabulary of words.
    pub characters: usize,
    /// The characters of the text that have none.
    pub dropped_characters: usize,
    /// Whether the rare words were sampled.
    pub is_sampled: bool,
}

/// Trains the vocabulary that the extension of `out` asks for, but does not write it.
///
/// It uses rayon's global pool, and gives the same bytes at any thread count.
pub fn train(out: &Path, inputs: &[PathBuf], settings: &Settings) -> Result<Trained, Error> {
    let path = out.to_owned();
    if let Some(size) = settings.size.filter(|&size| size <= SYMBOLS.len()) {
        return Err(Error::TooSmall { path, size });
    }
    if settings.size.is_some_and(|size| size > MOST_IDS as usize) {
        return Err(Error::TooLarge { path });
    }
    if let Some(coverage) = settings.character_coverage.filter(|&share| !(share > 0.0 && share <= 1.0)) {
        return Err(Error::Coverage { path, coverage });
    }
    let trained = match Format::of(out) {
        Format::SentencePiece => train_pieces(out, inputs, settings)?,
        Format::Yaml => train_words(inputs, settings)?,
        Format::Json | Format::Lines => return Err(Error::UnknownFormat { path }),
    };
    if trained.size == SYMBOLS.len() {
        let inputs = inputs.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
        return Err(Error::NoText { inputs });
    }
    if trained.size > MOST_IDS as usize || trained.bytes.len() as u64 > LARGEST_FILE {
        return Err(Error::TooLarge { path });
    }
    Ok(trained)
}

fn train_words(inputs: &[PathBuf], settings: &Settings) -> Result<Trained, Error> {
    let mut totals: FxHashMap<Box<str>, u64> = FxHashMap::default();
    let is_word = |word: &&str| !word.is_empty() && !SYMBOLS.contains(word);
    let reading = count::read(
        inputs,
        settings.tsv_field,
        |lines| count::tally(lines.split([' ', '\t', '\n']).filter(is_word)),
        |counts| counts.into_iter().for_each(|(word, count)| *totals.entry(word).or_default() += count),
    )?;
    let mut ranked: Vec<_> = totals.iter().map(|(word, count)| (std::cmp::Reverse(count), &**word)).collect();
    ranked.sort_unstable();
    let size = settings.size.unwrap_or(usize::MAX).min(SYMBOLS.len() + ranked.len());
    let words = SYMBOLS.into_iter().chain(ranked.into_iter().map(|(_, word)| word)).take(size);
    let bytes = word_file::to_yaml(words).into_bytes();
    Ok(Trained { bytes, size, wanted_size: settings.size, reading, ..Default::default() })
}

fn train_pieces(out: &Path, inputs: &[PathBuf], settings: &Settings) -> Result<Trained, Error> {
    let spec =
        NormalizerSpec { charsmap: normalizer::compile(&rules::separators()), ..NormalizerSpec::default() };
    let normalizer =
        Normalizer::new(&spec, false, Trie::new(Vec::new())).expect("the rules were just compiled");
    let mut sample = Sample::new(settings.sample_characters as usize);
    let has_extra_spaces = AtomicBool::new(false);
    let words_of = |lines: &str| {
        has_extra_spaces.fetch_or(rules::has_extra_spaces(lines), Ordering::Relaxed);
        sample::words_of(lines, &normalizer)
    };
    let reading = count::read(inputs, settings.tsv_field, words_of, |counts| sample.add(counts))?;

    let size = settings.size.unwrap_or(DEFAULT_SIZE);
    let mut room = size - SYMBOLS.len();
    let mut spells_bytes = false;
    let seen = sample.alphabet();
    let characters = match settings.character_coverage.map(|coverage| (coverage, covering(&seen, coverage))) {
        Some((coverage, needed)) if needed > room => {
            let needed = needed + SYMBOLS.len();
            return Err(Error::AlphabetTooLarge { path: out.to_owned(), coverage, needed, size });
        }
        Some((_, needed)) => needed,
        None if seen.len() <= room => seen.len(),
        None if room > BYTES => {
            room -= BYTES;
            spells_bytes = true;
            covering(&seen, FALLBACK_COVERAGE).min(room)
        }
        None => {
            let needed = seen.len() + SYMBOLS.len();
            return Err(Error::CharactersLost { path: out.to_owned(), needed, size });
        }
    };
    let alphabet: Vec<char> = seen[..characters].iter().map(|&(character, _)| character).collect();
    let is_sampled = sample.is_thinned();
    let (lattice, occurrences) = Lattice::new(sample.into_words(), &alphabet, room);
    let rules = NormalizerSpec {
        name: OWN_RULES.to_owned(),
        charsmap: normalizer::compile(&rules::for_unseen(
            &seen.iter().map(|&(character, _)| character).collect(),
        )),
        remove_extra_whitespaces: Some(!has_extra_spaces.into_inner()),
        ..NormalizerSpec::default()
    };
    let file = model_file(estimate::fit(lattice, &occurrences, room), rules, spells_bytes);
    Ok(Trained {
        bytes: file.encode_to_vec(),
        size: file.pieces.len(),
        wanted_size: Some(size),
        characters,
        dropped_characters: seen.len() - characters,
        is_sampled,
        reading,
    })
}

/// How many of the first characters make up `coverage` of the text.
fn covering(alphabet: &[(char, u64)], coverage: f64) -> usize {
    let total: u64 = alphabet.iter().map(|&(_, count)| count).sum();
    let before =
        alphabet.iter().scan(0, |covered, &(_, count)| Some(std::mem::replace(covered, *covered + count)));
    before.take_while(|&covered| (covered as f64) < coverage * total as f64).count()
}

fn model_file(learnt: Vec<(String, f32)>, rules: NormalizerSpec, spells_bytes: bool) -> ModelFile {
    let symbol =
        |text: &str, kind: Kind| Piece { text: text.to_owned(), score: 0.0, kind: Some(kind.into()) };
    let mut pieces = vec![symbol(EOS, Kind::Control), symbol(UNK, Kind::Unknown)];
    if spells_bytes {
        pieces.extend((0..BYTES).map(|byte| symbol(&format!("<0x{byte:02X}>"), Kind::Byte)));
    }
    pieces.extend(learnt.into_iter().map(|(text, score)| Piece { text, score, kind: None }));
    let trainer = TrainerSpec {
        algorithm: Some(Algorithm::Unigram.into()),
        size: Some(pieces.len() as i32),
        byte_fallback: spells_bytes,
        eos_id: Some(0),
        unk_id: Some(1),
        bos_id: Some(-1),
        ..TrainerSpec::default()
    };
    ModelFile { pieces, trainer: Some(trainer), normalizer: Some(rules), denormalizer: None }
}
