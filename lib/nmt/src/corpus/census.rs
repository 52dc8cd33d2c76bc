//! What became of a corpus's lines, and whether enough of it is left to train on.

use serde::{Deserialize, Serialize};

use super::Recipe;
use crate::text::{CONVERT, is_more_than_dirt};
use crate::vocab::Coverage;
use crate::{Error, Vocabularies};

/// Lines that have one thing in common.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Marked {
    pub count: u64,
    pub first_line: Option<u64>,
}

impl Marked {
    /// Counts one more.
    pub fn add(&mut self, line: u64) {
        self.count += 1;
        self.first_line = self.first_line.or(Some(line));
    }
}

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
    /// Not UTF-8.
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
    pub fn check(&self, recipe: &Recipe, vocabularies: &Vocabularies) -> Result<(), Error> {
        let lines = self.pairs + self.invalid.count + self.overlong.count + self.malformed.count;
        let too_long = format!("have more than {} tokens on a side", recipe.longest);
        let overlong = if recipe.is_limit_given { Marked::default() } else { self.overlong };
        for (marked, flaw, cure) in [
            (self.invalid, "are not UTF-8", CONVERT),
            (
                self.malformed,
                "do not have exactly one tab",
                "put one between source and target, or give two files",
            ),
            (overlong, &too_long, "split them into sentences, or give --max-length to keep or to skip them"),
        ] {
            if let Some(line) = marked.first_line.filter(|_| is_more_than_dirt(marked.count, lines)) {
                let files = Vec::from_iter(recipe.files.iter().map(|file| file.to_string_lossy()));
                let fault =
                    format!("{} of {lines} pairs {flaw}, the first in line {line}; {cure}", marked.count);
                return Err(Error::file(files.join(" and ").as_ref(), fault));
            }
        }
        (0..2).try_for_each(|side| {
            vocabularies.check_coverage(
                side,
                self.coverage[side],
                &recipe.files[side.min(recipe.files.len() - 1)],
            )
        })
    }
}
