//! What became of a corpus's lines, and whether enough of it is left to train on.

use serde::{Deserialize, Serialize};

use super::pairs::Corpus;
use crate::text::is_more_than_dirt;
use crate::vocab::Coverage;
use crate::{Defect, Error, Flaw, Marked, Note, Vocabularies};

/// What became of a corpus's lines.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    /// Those that are trained on.
    pub pairs: u64,
    /// Their target tokens.
    pub labels: u64,
    /// The most tokens of a source among them, and of a target.
    pub longest: [usize; 2],
    /// Of their sources, and of their targets.
    pub coverage: [Coverage; 2],
    /// Those among them that were cut.
    pub cropped: Marked,
    /// Left out for their encoding, which only earlier releases did.
    pub invalid: Marked,
    /// With nothing on a side.
    pub empty: Marked,
    /// Too long on a side.
    pub overlong: Marked,
    /// Without exactly one tab.
    pub malformed: Marked,
}

impl Census {
    /// The most tokens of a side.
    pub fn longest_side(&self) -> usize {
        self.longest[0].max(self.longest[1])
    }

    /// Refuses a corpus of which more than stray lines would be left out unasked, or that is mostly unknown.
    pub fn check(&self, corpus: &Corpus, longest: usize, vocabularies: &Vocabularies) -> Result<(), Error> {
        let pairs = self.pairs + self.overlong.count + self.malformed.count;
        if is_more_than_dirt(self.malformed.count, pairs) {
            return Err(Defect::ManyMalformed { lines: self.malformed, pairs }.at(&corpus.name()));
        } else if corpus.max_length.is_none() && is_more_than_dirt(self.overlong.count, pairs) {
            return Err(Defect::ManyOverlong { lines: self.overlong, pairs, longest }.at(&corpus.name()));
        }
        (0..2).try_for_each(|side| vocabularies.check_coverage(side, self.coverage[side], corpus.file(side)))
    }

    /// What the user should know of the pairs that were left out, or cut to `longest`.
    pub fn notes(&self, longest: usize) -> impl Iterator<Item = Note> {
        [
            (self.empty, Flaw::Empty),
            (self.overlong, Flaw::Overlong(longest)),
            (self.malformed, Flaw::Malformed),
        ]
        .into_iter()
        .filter_map(|(lines, flaw)| (lines.count > 0).then_some(Note::Skipped { lines, flaw }))
        .chain((self.cropped.count > 0).then_some(Note::Cropped { lines: self.cropped, longest }))
    }
}
