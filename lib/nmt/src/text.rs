//! Text, as corpora and vocabularies need it.

use std::io::{self, BufRead};
use std::path::Path;

use muster_formats::text::{self, Lines};

/// The lines of a file or a pipe, however it was saved; `-` is standard input.
pub fn open_lines(path: &Path) -> io::Result<Lines> {
    let mut input = text::open(path)?;
    let head = input.fill_buf()?;
    // Any bytes decode as some older encoding, but text in one has next to no control characters.
    let controls = head.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    if 20 * controls > head.len() && str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "this is binary data, and no text"));
    }
    Ok(input.into())
}

/// Whether so many `flawed` lines are more than the stray dirt of a large corpus, which may be left out.
pub fn is_more_than_dirt(flawed: u64, lines: u64) -> bool {
    flawed * 100 > lines
}

/// `text` with one space between its words, and none around them.
pub fn squeeze_spaces(text: &str) -> String {
    text.split([' ', '\t']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
