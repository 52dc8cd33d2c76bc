//! Text in which every line counts, as in translating and validating. None can be skipped, so a flaw is refused.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Marked;
use crate::text::{CONVERT, LONGEST_LINE};
use crate::vocab::Coverage;
use crate::{Error, Sentence, Vocabularies};

/// So many characters tell whether a vocabulary suits a text that has not ended.
const TELLING_CHARACTERS: u64 = 10_000;

/// What is done about long lines.
#[derive(Clone, Copy, Debug)]
pub struct LengthLimit {
    /// The most tokens of a side.
    pub longest: usize,
    /// Whether a longer one is cut, or else refused.
    pub crops: bool,
    /// The option that sets it.
    pub option: &'static str,
}

/// A line as ids.
pub struct Admitted {
    /// The source and the target.
    pub sides: [Vec<u32>; 2],
    /// Whether either lost its end.
    pub is_cut: bool,
}

#[derive(Default)]
struct Findings {
    invalid: Marked,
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

    /// The ids of the next lines, which mean nothing unless [`Intake::check_lines`] then passes.
    pub fn admit(&mut self, lines: &[[Vec<u8>; 2]]) -> Vec<Admitted> {
        let encode = |line: &[Vec<u8>; 2]| [0, 1].map(|side| self.encode(side, &line[side]));
        let encoded: Vec<_> = lines.par_iter().map(encode).collect();
        encoded.into_iter().map(|sides| self.count(sides)).collect()
    }

    /// `None` if it is not UTF-8.
    fn encode(&self, side: usize, bytes: &[u8]) -> Option<Sentence> {
        let is_endless = bytes.len() > LONGEST_LINE;
        // The reader may have cut such a line within a character.
        let text =
            if is_endless { bytes.utf8_chunks().next()?.valid() } else { str::from_utf8(bytes).ok()? };
        let sentence = self.vocabularies.encode(side, text, self.limit.longest);
        Some(Sentence { is_cut: sentence.is_cut || is_endless, ..sentence })
    }

    fn count(&mut self, sides: [Option<Sentence>; 2]) -> Admitted {
        self.lines += 1;
        for (findings, sentence) in self.sides.iter_mut().zip(&sides) {
            let Some(sentence) = sentence else {
                findings.invalid.add(self.lines);
                continue;
            };
            findings.coverage.add(sentence.coverage);
            if sentence.is_cut {
                findings.overlong.add(self.lines);
            }
            if sentence.coverage.unknown_share() > 0.5 {
                findings.mostly_unknown.add(self.lines);
            }
        }
        Admitted {
            is_cut: sides.iter().flatten().any(|sentence| sentence.is_cut),
            sides: sides.map(|sentence| sentence.map(|sentence| sentence.ids).unwrap_or_default()),
        }
    }

    fn file(&self, side: usize) -> &Path {
        match &self.files[side.min(self.files.len() - 1)] {
            file if file == Path::new("-") => Path::new("standard input"),
            file => file,
        }
    }

    /// Refuses lines that are not UTF-8, or too long. The one message tells of both.
    pub fn check_lines(&self) -> Result<(), Error> {
        let LengthLimit { longest, crops, option } = self.limit;
        for (side, findings) in self.sides.iter().enumerate() {
            let invalid = describe(findings.invalid, &format!("not UTF-8; {CONVERT}"));
            let cure = match crops {
                true => format!("--{option} would cut off the rest"),
                false => {
                    format!("split the text into sentences, or give a --{option} that keeps or cuts the rest")
                }
            };
            let overlong =
                describe(findings.overlong, &format!("longer than {longest} tokens or 1 MiB; {cure}"));
            if invalid.is_some() || (overlong.is_some() && !crops) {
                return Err(Error::file(
                    self.file(side),
                    Vec::from_iter(invalid.into_iter().chain(overlong)).join(". Also, "),
                ));
            }
        }
        Ok(())
    }

    /// Whether [`Intake::check_coverage`] need not wait for the end of the text.
    pub fn has_seen_enough(&self) -> bool {
        self.sides[0].coverage.characters() >= TELLING_CHARACTERS
    }

    /// Refuses text that is mostly unknown.
    pub fn check_coverage(&self) -> Result<(), Error> {
        (0..2).try_for_each(|side| {
            self.vocabularies.check_coverage(side, self.sides[side].coverage, self.file(side))
        })
    }

    /// What the user should know of lines that passed.
    pub fn notes(&self) -> Vec<String> {
        let cut = format!("cut to --{} {}", self.limit.option, self.limit.longest);
        let mut notes = Vec::new();
        for (side, findings) in self.sides.iter().enumerate() {
            let remarks =
                [describe(findings.overlong, &cut), describe(findings.mostly_unknown, "mostly <unk>")];
            notes.extend(
                remarks
                    .into_iter()
                    .flatten()
                    .map(|remark| format!("{}: {remark}", self.file(side).display())),
            );
        }
        notes
    }
}

fn describe(marked: Marked, state: &str) -> Option<String> {
    marked.first_line.map(|line| match marked.count - 1 {
        0 => format!("line {line} is {state}"),
        more => format!("line {line} and {more} more are {state}"),
    })
}
