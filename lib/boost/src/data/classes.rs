//! A target of classes: their names, and each row's number among them.

use muster_collective::Collective;
use muster_formats::spelling::excerpt;
use muster_table::{Table, truth};

use super::categories::{Dictionary, Meaning, Vocabulary};
use super::{Rows, Schema};
use crate::Error;

/// Each takes a tree in every round.
pub const MOST_CLASSES: usize = 256;
/// The target of a row whose class the model lacks.
const UNKNOWN: f64 = -1.0;

/// What a loss makes of a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TargetUse {
    Amounts,
    /// Classes if it is words or booleans.
    Either,
    Classes,
}

/// The classes of a target of which this rank has these `words`: in the order of their numbers, or else of the alphabet.
/// Booleans have two, whatever their spellings: the false and then the true.
pub fn agree(
    words: &[(String, u64)],
    are_booleans: bool,
    schema: &Schema,
    file: &str,
    collective: &dyn Collective,
) -> Result<Vec<String>, Error> {
    let vocabulary = Vocabulary::agree(words, MOST_CLASSES + 1, collective);
    let mut classes = vocabulary.most_frequent;
    let number = |class: &String| if are_booleans { truth(class) } else { class.parse::<f64>().ok() };
    if are_booleans || classes.iter().all(|class| number(class).is_some()) {
        classes.retain(|class| number(class).is_some());
        // Of the spellings of one number, the most frequent stays first.
        classes.sort_by(|one, other| number(one).unwrap_or(0.0).total_cmp(&number(other).unwrap_or(0.0)));
        classes.dedup_by_key(|class| number(class));
    } else {
        classes.sort_by_cached_key(|class| class.to_lowercase());
    }
    let (file, target) = (file.to_owned(), schema.target.clone());
    match &classes[..] {
        [only] => Err(Error::OneClass { file, target, class: excerpt(only).into_owned() }),
        _ if classes.len() > MOST_CLASSES => {
            Err(Error::TooManyClasses { file, target, count: vocabulary.different })
        }
        _ => Ok(classes),
    }
}

impl Schema {
    /// Whether its target is read as words.
    pub(super) fn has_word_target(&self) -> bool {
        !self.classes.is_empty() && !self.has_boolean_target
    }

    /// Each row's target or NaN, in a table that was read by [`Schema::labelled_requests`].
    pub(crate) fn targets_in(&self, table: &Table) -> Vec<f64> {
        let mut targets = table.values(self.features.len());
        if self.has_word_target() {
            let words = table.words(self.features.len());
            let by_number = |word: &str| {
                let number = word.parse::<f64>().ok()?;
                self.classes.iter().position(|class| class.parse() == Ok(number))
            };
            let class = |(meaning, (word, _)): (Meaning, &(String, u64))| match meaning {
                Meaning::Unknown => by_number(word).map_or(UNKNOWN, |class| class as f64),
                known => known.value(),
            };
            let classes = Vec::from_iter(
                Dictionary::new(self.classes.iter()).meanings(words).into_iter().zip(words).map(class),
            );
            targets.iter_mut().filter(|word| !word.is_nan()).for_each(|word| *word = classes[*word as usize]);
        }
        targets
    }
}

impl Rows {
    /// 1 for each row of this `class`, and 0 for the others.
    pub fn indicator(&self, class: usize) -> Vec<f64> {
        self.targets.iter().map(|&target| f64::from(target == class as f64)).collect()
    }

    /// Refuses the first row of any rank whose class the `schema` lacks.
    pub fn check_classes(
        &self,
        schema: &Schema,
        file: &str,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let own = self.targets.iter().position(|&target| schema.has_word_target() && target == UNKNOWN);
        let word = own.map(|row| {
            self.table.words(self.features())[self.column(self.features())[row] as usize].0.clone()
        });
        let Some(word) = collective.gather(word).into_iter().flatten().next() else { return Ok(()) };
        let advice = muster_formats::spelling::advice(&word, schema.classes.iter().map(String::as_str));
        Err(Error::UnknownClass {
            file: file.to_owned(),
            target: schema.target.clone(),
            class: excerpt(&word).into_owned(),
            advice,
        })
    }
}
