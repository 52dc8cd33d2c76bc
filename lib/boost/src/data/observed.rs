//! A feature's cells, with those that are missing told from those that a model does not know.

use serde::{Deserialize, Serialize};

use super::Rows;
use super::categories::Meaning;
use super::inputs::Lookup;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observed {
    Missing,
    /// A word that is no category, or a text without a known term.
    Unknown,
    /// A number, the position of a category, or the count of a text's words.
    Value(f64),
}

impl Observed {
    pub fn value(self) -> Option<f64> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

impl Rows {
    /// A feature at some ascending [`Rows::handles`].
    pub fn observed(&self, feature: usize, handles: &[u32]) -> Vec<Observed> {
        let mut cells = vec![0.0; handles.len()];
        self.gather_as_read(feature, handles, &mut cells);
        let observed = |cell: f64| match &self.lookups[feature] {
            _ if cell.is_nan() => Observed::Missing,
            Lookup::Itself => Observed::Value(cell),
            Lookup::Categories { meanings, .. } => match meanings[cell as usize] {
                Meaning::Missing => Observed::Missing,
                Meaning::Unknown => Observed::Unknown,
                known => Observed::Value(known.value()),
            },
            Lookup::Texts(texts) if texts[cell as usize].terms.is_empty() => Observed::Unknown,
            Lookup::Texts(texts) => Observed::Value(texts[cell as usize].words as f64),
        };
        cells.into_iter().map(observed).collect()
    }

    /// How many of the table's cells have each of a feature's `categories`.
    pub fn category_counts(&self, feature: usize, categories: usize) -> Vec<i64> {
        let mut counts = vec![0; categories];
        for ((_, cells), meaning) in self.table.words(feature).iter().zip(self.lookups[feature].meanings()) {
            if let Meaning::Category(category) | Meaning::Guess(category) = *meaning {
                counts[category] += *cells as i64;
            }
        }
        counts
    }

    /// The first of a feature's words that is no category.
    pub fn unknown_word(&self, feature: usize) -> Option<&str> {
        let mut words = self.table.words(feature).iter().zip(self.lookups[feature].meanings());
        words.find(|(_, meaning)| **meaning == Meaning::Unknown).map(|((word, _), _)| &**word)
    }
}
