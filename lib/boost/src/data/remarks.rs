//! Columns that a model can learn nothing from, or nothing that lasts.

use muster_collective::Collective;
use muster_table::Declared;

use super::categories::Vocabulary;
use super::course::Course;
use super::identifiers::Judge;
use super::{Dataset, Schema};

/// Something odd about one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// Its name.
    pub column: String,
    /// What is odd.
    pub oddity: Oddity,
}

/// How a column is odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// All of its cells are missing.
    Empty,
    /// All of its cells are the same.
    Constant,
    /// It goes up by one from row to row, and the target follows it. So it may be a time or a row number.
    MaybeSerial,
    /// It numbers the rows in their order.
    Serial,
    /// It is called an identifier, and most of its numbers differ.
    Named,
    /// It is the index of a data frame.
    Index,
    /// Most of its words differ.
    Identifier {
        /// How many different words it has.
        words: u64,
        /// In how many cells.
        cells: u64,
    },
}

impl Oddity {
    /// Whether such a column only names rows, and is left out.
    pub fn is_identifier(self) -> bool {
        !matches!(self, Self::Empty | Self::Constant | Self::MaybeSerial)
    }
}

/// What is known of a feature before its cells are looked at.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Standing {
    pub declared: Option<Declared>,
    /// Whether the user named it for some purpose, and so wants it.
    pub is_named: bool,
}

/// What is odd about each feature, on all ranks' rows together.
pub fn agree(
    dataset: &Dataset,
    schema: &Schema,
    standings: &[Standing],
    vocabularies: &[Option<Vocabulary>],
    collective: &dyn Collective,
) -> Vec<Option<Oddity>> {
    let courses = Course::agree(dataset, collective);
    let judge = Judge::new(dataset, &courses, collective);
    let oddity = |feature: usize| match (standings[feature], courses[feature]) {
        (Standing { declared: Some(Declared::Index), is_named: false }, _) => Some(Oddity::Index),
        (_, course) if course.is_constant() => {
            Some(if course.first.is_nan() { Oddity::Empty } else { Oddity::Constant })
        }
        (Standing { is_named: true, .. }, _) => None,
        _ => judge.oddity(feature, &schema.features[feature], vocabularies[feature].as_ref()),
    };
    let mut oddities = Vec::from_iter((0..schema.features.len()).map(oddity));
    // Whoever gives nothing else to learn from means these to be learnt from.
    if oddities.iter().all(|oddity| oddity.is_some_and(|oddity| oddity != Oddity::MaybeSerial)) {
        oddities.iter_mut().for_each(|oddity| _ = oddity.take_if(|oddity| oddity.is_identifier()));
    }
    oddities
}
