//! How much of some text a vocabulary knows.

use serde::{Deserialize, Serialize};

/// It counts characters, as a whole unknown clause can be one token.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// White space aside.
    pub(crate) characters: u64,
    pub(super) unknown: u64,
    /// Those in lines of pieces, which were given to a vocabulary that cuts text itself.
    pub(super) cut_already: u64,
}

impl Coverage {
    /// Counts more text.
    pub fn add(&mut self, other: Self) {
        self.characters += other.characters;
        self.unknown += other.unknown;
        self.cut_already += other.cut_already;
    }

    /// The share of the characters that would be cut a second time, which makes a word of each piece.
    pub fn cut_share(self) -> f64 {
        self.cut_already as f64 / self.characters.max(1) as f64
    }

    /// The share of them that become `<unk>`.
    pub fn unknown_share(self) -> f64 {
        self.unknown.min(self.characters) as f64 / self.characters.max(1) as f64
    }
}
