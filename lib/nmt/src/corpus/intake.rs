//! Text in which every line counts, as in translating and validating. None can be skipped, so a flaw is refused.

use std::path::{Path, PathBuf};

use muster_formats::text::LONGEST_LINE;
use rayon::prelude::*;

use crate::vocab::Coverage;
use crate::vocabularies::Sentence;
use crate::{Defect, Error, Marked, Note, Vocabularies};

/// So many characters tell whether a vocabulary suits a text that has not ended.
const TELLING_CHARACTERS: u64 = 10_000;

/// What is done about long lines.
#[derive(Clone, Copy, Debug)]
pub struct LengthLimit {
    /// The most tokens of a side.
    pub longest: usize,
    /// Whether a longer one is cut, or else refused.
    pub crops: bool,
}

/// A line as ids.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Admitted {
    /// The source and the target.
    pub sides: [Vec<u32>; 2],
    /// Whether either lost its end.
    pub is_cut: bool,
}

#[derive(Default)]
struct Findings {
    overlong: Marked,
    mostly_unknown: Marked,
    coverage: Coverage,
}

/// Encodes lines, and keeps count of what is wrong with them.
pub struct Intake<'a> {
    vocabularies: &'a Vocabularies,
    files: &'a [PathBuf],
    limit: LengthLimit,
    lines: u64,
    sides: [Findings; 2],
}

impl<'a> Intake<'a> {
    /// For the text of one or two `files`, of which so many `lines` have been passed over.
    pub fn new(vocabularies: &'a Vocabularies, files: &'a [PathBuf], limit: LengthLimit, lines: u64) -> Self {
        Self { vocabularies, files, limit, lines, sides: Default::default() }
    }

    /// The ids of the next lines, which mean nothing unless [`Intake::check_lengths`] then passes.
    pub fn admit(&mut self, lines: &[[String; 2]]) -> Vec<Admitted> {
        let encode = |side: usize, text: &str| {
            let sentence = self.vocabularies.encode(side, text, self.limit.longest);
            Sentence { is_cut: sentence.is_cut || text.len() > LONGEST_LINE, ..sentence }
        };
        let encoded: Vec<_> =
            lines.par_iter().map(|line| [encode(0, &line[0]), encode(1, &line[1])]).collect();
        encoded.into_iter().map(|sides| self.count(sides)).collect()
    }

    fn count(&mut self, sides: [Sentence; 2]) -> Admitted {
        self.lines += 1;
        for (findings, sentence) in self.sides.iter_mut().zip(&sides) {
            findings.coverage.add(sentence.coverage);
            if sentence.is_cut {
                findings.overlong.add(self.lines);
            }
            if sentence.coverage.unknown_share() > 0.5 {
                findings.mostly_unknown.add(self.lines);
            }
        }
        Admitted { is_cut: sides.iter().any(|side| side.is_cut), sides: sides.map(|side| side.ids) }
    }

    fn file(&self, side: usize) -> &Path {
        match &self.files[side.min(self.files.len() - 1)] {
            file if file == Path::new("-") => Path::new("standard input"),
            file => file,
        }
    }

    /// Refuses lines that are too long, unless they may be cut.
    pub fn check_lengths(&self) -> Result<(), Error> {
        let LengthLimit { longest, crops } = self.limit;
        match (0..2).find(|&side| !crops && self.sides[side].overlong.count > 0) {
            Some(side) => {
                Err(Defect::TooLong { lines: self.sides[side].overlong, longest }.at(self.file(side)))
            }
            None => Ok(()),
        }
    }

    /// Whether [`Intake::check_coverage`] need not wait for the end of the text.
    pub fn has_seen_enough(&self) -> bool {
        self.sides[0].coverage.characters >= TELLING_CHARACTERS
    }

    /// Refuses text that is mostly unknown.
    pub fn check_coverage(&self) -> Result<(), Error> {
        (0..2).try_for_each(|side| {
            self.vocabularies.check_coverage(side, self.sides[side].coverage, self.file(side))
        })
    }

    /// What the user should know of lines that passed.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for (side, &Findings { overlong, mostly_unknown, .. }) in self.sides.iter().enumerate() {
            let file = || self.file(side).to_owned();
            if overlong.count > 0 {
                notes.push(Note::LinesCut { file: file(), lines: overlong, longest: self.limit.longest });
            }
            if mostly_unknown.count > 0 {
                notes.push(Note::MostlyUnknown { file: file(), lines: mostly_unknown });
            }
        }
        notes
    }
}
