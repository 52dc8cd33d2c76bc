//! What a user should know of a run that goes on.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Lines that have one thing in common.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Marked {
    pub count: u64,
    pub first_line: Option<u64>,
}

impl Marked {
    pub(crate) fn add(&mut self, line: u64) {
        self.count += 1;
        self.first_line = self.first_line.or(Some(line));
    }

    /// The number of the first, or 0.
    pub fn first(self) -> u64 {
        self.first_line.unwrap_or(0)
    }
}

/// As the subject and verb of a sentence.
impl fmt::Display for Marked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            ..=1 => write!(out, "line {} is", self.first()),
            count => write!(out, "line {} and {} more are", self.first(), count - 1),
        }
    }
}

/// Why a pair is not trained on.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Flaw {
    #[error("with an empty side")]
    Empty,
    #[error("with more than {0} tokens on a side")]
    Overlong(usize),
    #[error("without exactly one tab")]
    Malformed,
}

/// Something that is no error, and that the caller may not expect.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the fields are")]
pub enum Note {
    #[error("{path} was missing, so it was made from the corpus, with {size} words")]
    VocabularyMade { path: PathBuf, size: usize },
    #[error("{0} has no checkpoint, so training goes on from its weights alone")]
    NoCheckpoint(PathBuf),
    #[error("skipped {} pair(s) {flaw}, the first in line {}", lines.count, lines.first())]
    Skipped { lines: Marked, flaw: Flaw },
    #[error("cut {} pair(s) with more than {longest} tokens on a side, the first in line {}", lines.count, lines.first())]
    Cropped { lines: Marked, longest: usize },
    #[error("the validation set or its tokeniser has changed, so its best values and patience start afresh")]
    OtherValidation,
    #[error("validation has stalled, so training stops early")]
    Stalled,
    #[error("{file}: {lines} cut to {longest} tokens")]
    LinesCut { file: PathBuf, lines: Marked, longest: usize },
    #[error("{file}: {lines} mostly <unk>")]
    MostlyUnknown { file: PathBuf, lines: Marked },
    #[error("an update has about {0} target tokens, as many as Marian would fit into its workspace")]
    BatchFitted(u64),
    #[error(
        "Marian cannot compute this model's position vectors, and will refuse decoder.yml; CTranslate2 takes their table"
    )]
    BeyondMarian,
    #[error(
        "CTranslate2's converter approximates the GELU of Marian's models; for exact scores convert an export to transformers"
    )]
    RoughGelu,
    #[error(
        "marian-decoder mistranslates with pre-norm, so it is made to refuse this folder; CTranslate2 takes it"
    )]
    PreNorm,
    #[error("transformers does not replace punctuation as {0} does; apply that to its input")]
    NoPunctuation(PathBuf),
    #[error("resuming after line {0}")]
    Resuming(u64),
    #[error("the unfinished {0} is of another input, model or search; starting afresh")]
    OtherOutput(PathBuf),
    #[error("{} translation(s) are cut at their limit, the first of line {}", .0.count, .0.first())]
    CutAtLimit(Marked),
    #[error("{} translation(s) are cut because the model never ends them, the first of line {}", .0.count, .0.first())]
    NeverEnded(Marked),
}
