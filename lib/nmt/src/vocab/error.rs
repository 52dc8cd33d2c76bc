//! What can be wrong with a vocabulary, or with the text to train one on.

use std::io;
use std::path::{Path, PathBuf};

/// A vocabulary that cannot be read or trained. All are faults of the input.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the fields are")]
pub enum Error {
    #[error("{path}: cannot read it: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path}: not a usable SentencePiece model: {reason}; copy it again, or train one with nmt-vocab")]
    Model { path: PathBuf, reason: String },
    #[error("{path}, line {line}: {reason}")]
    Line { path: PathBuf, line: usize, reason: String },
    #[error("{path} has no {symbol}, which translation needs; add it, or train a vocabulary with nmt-vocab")]
    MissingSymbol { path: PathBuf, symbol: &'static str },
    #[error("{path} cuts text by itself; use the segmenter {segmenter} only with a .yml or .json vocabulary")]
    NeedlessSegmenter { path: PathBuf, segmenter: PathBuf },
    #[error("{path}: end the name of a new vocabulary in .spm for pieces, or in .yml for whole words")]
    UnknownFormat { path: PathBuf },
    #[error("{path}: a size of {size} leaves no room beside </s> and <unk>; ask for more, such as 8000")]
    TooSmall { path: PathBuf, size: usize },
    #[error("{path}: the limit of a vocabulary is 16777216 words and 256 MiB; give a smaller size")]
    TooLarge { path: PathBuf },
    #[error(
        "{path}: the text's characters take {needed} ids, but the size is {size}; raise the size, or lower \
         the character coverage to lose the rare ones"
    )]
    CharactersLost { path: PathBuf, needed: usize, size: usize },
    #[error("{skipped} of {lines} lines cannot be used; the first is {first}")]
    Unusable { skipped: u64, lines: u64, first: String },
    #[error("{path}: the character coverage is {coverage}; give a share above 0 and at most 1")]
    Coverage { path: PathBuf, coverage: f64 },
    #[error(
        "{path}: a character coverage of {coverage} takes {needed} ids, but the size is {size}; \
         raise the size or lower the coverage"
    )]
    AlphabetTooLarge { path: PathBuf, coverage: f64, needed: usize, size: usize },
    #[error("{inputs}: no text to train a vocabulary on; give text with a sentence on each line")]
    NoText { inputs: String },
}

impl Error {
    pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Unreadable { path: path.to_owned(), source }
    }
}
