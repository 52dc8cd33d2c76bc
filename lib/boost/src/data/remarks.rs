//! Features that a model can learn nothing from, or nothing that lasts.

use muster_collective::Collective;
use serde::{Deserialize, Serialize};

use super::inference::Vocabulary;
use super::{Dataset, Form, Schema};

/// In fewer rows than this, cells may all differ, or count up, by chance.
const FEWEST_ROWS: u64 = 20;
/// The share of different words, in percent, from which they name rows rather than kinds of rows.
const IDENTIFIER_PERCENT: u64 = 90;
/// Nearly every column shows within this many rows that it is ordinary.
const BLOCK_ROWS: usize = 256;

/// Something odd about one feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The feature's position in the schema.
    pub feature: usize,
    /// What is odd.
    pub oddity: Oddity,
}

/// How a feature is odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// All of its cells are missing.
    Empty,
    /// All of its cells are the same.
    Constant,
    /// It goes up by one from each row to the next.
    RowNumber,
    /// Nearly all of its words differ.
    Identifier {
        /// How many different words it has.
        words: u64,
        /// In how many cells.
        cells: u64,
    },
}

/// The remarks on all ranks' rows together.
pub fn agree(
    dataset: &Dataset,
    schema: &Schema,
    vocabularies: &[Option<Vocabulary>],
    collective: &dyn Collective,
) -> Vec<Remark> {
    let own: Vec<_> = (0..schema.features.len()).map(|feature| Course::of(dataset, feature)).collect();
    let all = collective.gather(own);
    let remark = |feature: usize| {
        let course = all.iter().filter_map(|rank| rank[feature]).reduce(Course::then)?;
        let oddity = match vocabularies[feature] {
            _ if course.is_constant && course.first.is_nan() => Oddity::Empty,
            _ if course.is_constant => Oddity::Constant,
            Some(Vocabulary { different: words, cells, .. })
                if cells >= FEWEST_ROWS && 100 * words >= IDENTIFIER_PERCENT * cells =>
            {
                Oddity::Identifier { words, cells }
            }
            None if course.counts_up
                && course.last - course.first + 1.0 >= FEWEST_ROWS as f64
                && schema.features[feature].form != Form::Date =>
            {
                Oddity::RowNumber
            }
            _ => return None,
        };
        Some(Remark { feature, oddity })
    };
    (0..schema.features.len()).filter_map(remark).collect()
}

/// How a feature goes over some consecutive rows. Its ends matter only while it is constant or counts up.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Course {
    first: f64,
    last: f64,
    is_constant: bool,
    counts_up: bool,
}

impl Course {
    /// `None` if this rank has no rows.
    fn of(dataset: &Dataset, feature: usize) -> Option<Self> {
        let (rows, mut course) = (dataset.table().rows(), None::<Self>);
        for start in (0..rows).step_by(BLOCK_ROWS) {
            let handles = Vec::from_iter(start as u32..rows.min(start + BLOCK_ROWS) as u32);
            let mut values = vec![0.0; handles.len()];
            dataset.gather(feature, &handles, &mut values);
            let single = |value| Self { first: value, last: value, is_constant: true, counts_up: true };
            course = course.into_iter().chain(values.into_iter().map(single)).reduce(Self::then);
            if course.is_some_and(|course| !course.is_constant && !course.counts_up) {
                break;
            }
        }
        course
    }

    fn then(self, next: Self) -> Self {
        let is_level = self.last == next.first || self.last.is_nan() && next.first.is_nan();
        Self {
            first: self.first,
            last: next.last,
            is_constant: self.is_constant && next.is_constant && is_level,
            counts_up: self.counts_up && next.counts_up && next.first - self.last == 1.0,
        }
    }
}
