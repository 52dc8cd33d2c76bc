//! Text, as corpora and vocabularies need it.

/// Whether so many `flawed` lines are more than the stray dirt of a large corpus, which may be left out.
pub fn is_more_than_dirt(flawed: u64, lines: u64) -> bool {
    flawed * 100 > lines
}

/// `text` with one space between its words, and none around them.
pub fn squeeze_spaces(text: &str) -> String {
    text.split([' ', '\t']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
