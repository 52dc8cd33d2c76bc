//! Columns that a model can learn nothing from, or nothing that lasts.

use muster_table::Declared;

/// Something odd about one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// Its name.
    pub column: String,
    /// What is odd.
    pub kind: RemarkKind,
}

/// How a column is odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemarkKind {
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

impl RemarkKind {
    /// Whether such a column only names rows, and is left out.
    pub(super) fn is_identifier(self) -> bool {
        !matches!(self, Self::Empty | Self::Constant | Self::MaybeSerial)
    }
}

/// What is known of a feature before its cells are looked at.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Hints {
    pub declared: Option<Declared>,
    /// Whether the user named it for some purpose, and so wants it.
    pub is_named: bool,
}
