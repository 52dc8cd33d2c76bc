//! Text to ids and back, with the ids that SentencePiece and Marian give for the same files.

mod coverage;
mod error;
mod format;
mod pieces;
mod punctuation;
mod sentencepiece;
#[cfg(test)]
mod tests;
mod train;
mod word_file;
mod words;

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

pub use coverage::Coverage;
pub use error::Error;
pub(crate) use format::MOST_IDS;
use format::{EOS, Format, UNK};
pub(crate) use punctuation::Punctuation;
use sentencepiece::{Kind, Model, SPACE};
pub use train::{Reading, Settings, Trained, train};
pub(crate) use word_file::to_yaml;
use words::Words;

/// Symbols of other toolkits, which no translation holds.
const MARKERS: [&str; 2] = [PAD, "<s>"];
pub(crate) const PAD: &str = "<pad>";

/// The ids of one side of a translation model.
pub struct Vocabulary {
    layout: Layout,
    eos: u32,
    unk: u32,
    /// The last id, if it is the padding of transformers, which no text has and a model need not have.
    padding: Option<u32>,
}

enum Layout {
    Pieces(Model),
    Words(Words),
    /// OPUS-MT: `segmenter` cuts the text, and `ids` holds the id in `words` of each of its pieces.
    Segmented {
        segmenter: Model,
        words: Words,
        ids: Vec<u32>,
    },
}

impl Vocabulary {
    /// Reads a `.spm` or `.model` file, or Marian's `.yml`, `.yaml` or `.json`; any other has a word per line.
    ///
    /// Marian's forms split text on spaces, unless the SentencePiece model `segmenter` cuts it for them.
    pub fn open(path: &Path, segmenter: Option<&Path>) -> Result<Self, Error> {
        let missing = |symbol| Error::MissingSymbol { path: path.to_owned(), symbol };
        let format = Format::of(path);
        if format == Format::SentencePiece {
            if let Some(segmenter) = segmenter {
                return Err(Error::NeedlessSegmenter { path: path.into(), segmenter: segmenter.into() });
            }
            let model = Model::open(path)?;
            let eos = model.eos().ok_or_else(|| missing(EOS))?;
            return Ok(Self { eos, unk: model.unk, padding: None, layout: Layout::Pieces(model) });
        }
        let mut words = Words::new(word_file::read(path, format)?);
        if format != Format::Lines {
            words.accept_nematus_symbols();
        }
        let eos = words.id(EOS).ok_or_else(|| missing(EOS))?;
        let unk = words.id(UNK).ok_or_else(|| missing(UNK))?;
        let padding = words.id(PAD).filter(|&id| format == Format::Json && id as usize + 1 == words.size());
        let layout = match segmenter.map(Model::open).transpose()? {
            None => Layout::Words(words),
            Some(segmenter) => {
                let ids = segmenter.pieces().map(|(piece, _)| words.id(piece).unwrap_or(unk)).collect();
                Layout::Segmented { segmenter, words, ids }
            }
        };
        Ok(Self { layout, eos, unk, padding })
    }

    /// The highest id, plus one.
    pub fn size(&self) -> usize {
        match &self.layout {
            Layout::Pieces(model) => model.pieces().len(),
            Layout::Words(words) | Layout::Segmented { words, .. } => words.size(),
        }
    }

    /// The words from id `size` on become unknown. A `.spm` stays as it is.
    ///
    /// `</s>` and `<unk>` are never cut off, so [`Vocabulary::size`] may remain above `size`.
    pub fn truncate(&mut self, size: usize) {
        let size = size.max(self.eos.max(self.unk) as usize + 1);
        match &mut self.layout {
            Layout::Pieces(_) => {}
            Layout::Words(words) => words.truncate(size),
            Layout::Segmented { words, ids, .. } => {
                words.truncate(size);
                ids.iter_mut().filter(|id| **id as usize >= size).for_each(|id| *id = self.unk);
            }
        }
    }

    /// Whether it has one id more than `size`, which is the padding of transformers.
    pub(crate) fn pads(&self, size: usize) -> bool {
        self.padding == Some(size as u32) && self.size() == size + 1
    }

    /// A word for each id below `size`, as another toolkit lists them. One that stands for no text gets a new name,
    /// which keeps `<pad>` free.
    pub(crate) fn words(&self, size: usize) -> Vec<String> {
        let word = |id| match self.piece(id) {
            _ if id == self.eos => EOS.to_owned(),
            _ if id == self.unk => UNK.to_owned(),
            Some((piece, _)) if piece != PAD => piece.to_owned(),
            _ => format!("<unused-{id}>"),
        };
        (0..size as u32).map(word).collect()
    }

    /// The id of `</s>`.
    pub fn eos(&self) -> u32 {
        self.eos
    }

    /// The id of `<unk>`.
    pub fn unk(&self) -> u32 {
        self.unk
    }

    /// Whether it was trained here, and has a piece for each extra space only so that its training text comes back.
    pub(crate) fn keeps_stray_spaces(&self) -> bool {
        self.cutter().is_some_and(Model::keeps_stray_spaces)
    }

    /// The ids that a decoder must not emit, ascending: symbols that stand for no text, and ids without a word.
    pub(crate) fn never_produced(&self) -> Vec<u32> {
        let is_barred = |id| {
            self.piece(id).is_none_or(|(piece, kind)| {
                matches!(kind, Kind::Control | Kind::Unused) || MARKERS.contains(&piece)
            })
        };
        (0..self.size() as u32).filter(|&id| id != self.eos && id != self.unk && is_barred(id)).collect()
    }

    /// The ids that a search among so many `words` passes over.
    pub(crate) fn banned(&self, words: usize, allows_unk: bool) -> Vec<u32> {
        let mut banned = self.never_produced();
        banned.extend((!allows_unk).then_some(self.unk));
        banned.extend(self.size() as u32..words as u32);
        banned.retain(|&word| word < words as u32 && word != self.eos);
        banned
    }

    /// The id of a piece or a word.
    pub fn id(&self, piece: &str) -> Option<u32> {
        match &self.layout {
            Layout::Pieces(model) => model.id(piece),
            Layout::Words(words) | Layout::Segmented { words, .. } => words.id(piece),
        }
    }

    /// Appends the ids of `text`, without `</s>`.
    pub fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Coverage {
        let count =
            |text: &str| text.chars().filter(|&one| !one.is_whitespace() && one != SPACE).count() as u64;
        let characters = count(text);
        let is_cut_already = self.cutter().is_some() && (text.starts_with(SPACE) || text.contains(" ▁"));
        let mut coverage =
            Coverage { characters, unknown: 0, cut_already: if is_cut_already { characters } else { 0 } };
        self.cut(text, |id, piece| {
            let id = if Some(id) == self.padding { self.unk } else { id };
            ids.push(id);
            if id == self.unk {
                coverage.unknown += count(piece);
            }
        });
        coverage
    }

    /// Calls `emit` with the id of each token, and the text that it comes from.
    fn cut(&self, text: &str, mut emit: impl FnMut(u32, &str)) {
        match &self.layout {
            Layout::Pieces(model) => model.cut(text, emit),
            Layout::Words(words) => {
                for word in text.split(' ').filter(|word| !word.is_empty()) {
                    emit(words.id(word).unwrap_or(self.unk), word);
                }
            }
            Layout::Segmented { segmenter, words, ids } => {
                let mut text = text;
                if let Some((token, rest)) = language_token(text)
                    && let Some(id) = words.id(token)
                {
                    emit(id, token);
                    text = rest;
                }
                segmenter.cut(text, |id, piece| {
                    // A joint vocabulary also knows characters that only the other side's segmenter does.
                    let is_unknown = id == segmenter.unk;
                    let id = if is_unknown { words.id(piece).unwrap_or(self.unk) } else { ids[id as usize] };
                    emit(id, piece);
                });
            }
        }
    }

    fn cutter(&self) -> Option<&Model> {
        match &self.layout {
            Layout::Pieces(model) | Layout::Segmented { segmenter: model, .. } => Some(model),
            Layout::Words(_) => None,
        }
    }

    /// The text of `ids`, as one line. `</s>` is left out, and an id without a piece counts as `<unk>`.
    pub fn decode(&self, ids: &[u32]) -> String {
        self.join(ids.iter().filter(|&&id| id != self.eos).map(|&id| self.piece_or_unk(id)))
    }

    fn join<'a>(&self, pieces: impl Iterator<Item = (&'a str, Kind)>) -> String {
        one_line(match self.cutter() {
            Some(model) => model.join(pieces),
            None => spaced(pieces),
        })
    }

    /// The pieces of `ids` with spaces between them, as one line.
    pub fn pieces(&self, ids: &[u32]) -> String {
        one_line(spaced(ids.iter().map(|&id| self.piece_or_unk(id))))
    }

    /// A hash of all that decides the ids of a text. Checkpoints store it, so its definition must never change.
    pub fn fingerprint(&self) -> u64 {
        self.hash_with(self.cutter())
    }

    /// The fingerprint of its words alone, as they would be used on text that is cut already.
    pub(crate) fn fingerprint_without_segmenter(&self) -> u64 {
        self.hash_with(self.cutter().filter(|_| matches!(self.layout, Layout::Pieces(_))))
    }

    fn hash_with(&self, cutter: Option<&Model>) -> u64 {
        let mut hasher = Xxh3::new();
        if let Some(model) = cutter {
            model.hash(&mut hasher);
        }
        if let Layout::Words(words) | Layout::Segmented { words, .. } = &self.layout {
            words.hash(&mut hasher);
        }
        hasher.digest()
    }

    fn piece(&self, id: u32) -> Option<(&str, Kind)> {
        match &self.layout {
            Layout::Pieces(model) => model.piece(id),
            Layout::Words(words) => Some((words.word(id)?, Kind::Normal)),
            Layout::Segmented { segmenter, words, .. } => words.word(id).map(|word| match word {
                UNK => (word, Kind::Unknown),
                _ if MARKERS.contains(&word) => (word, Kind::Control),
                _ => segmenter.id(word).and_then(|id| segmenter.piece(id)).unwrap_or((word, Kind::Normal)),
            }),
        }
    }

    fn piece_or_unk(&self, id: u32) -> (&str, Kind) {
        self.piece(id).unwrap_or((UNK, Kind::Unknown))
    }
}

/// A leading `>>deu<<`, which tells a multilingual model what to translate into, and the text after it.
fn language_token(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let (language, _) = text.strip_prefix(">>")?.split_once("<<")?;
    let (token, rest) = text.split_at(language.len() + ">><<".len());
    Some((token, rest.strip_prefix(' ').unwrap_or(rest)))
}

fn spaced<'a>(pieces: impl Iterator<Item = (&'a str, Kind)>) -> String {
    pieces.map(|(piece, _)| piece).collect::<Vec<_>>().join(" ")
}

fn one_line(text: String) -> String {
    if text.contains(['\n', '\r']) { text.replace(['\n', '\r'], " ") } else { text }
}
