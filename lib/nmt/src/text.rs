//! Lines of text, plain or gzipped.
//!
//! Only LF ends a line, so that a stray CR or NUL cannot shift one side of a corpus against the other. Text whose
//! lines end in CR alone would so be one line, and is refused.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use muster_formats::inflation::Gunzip;

/// The most bytes of a line that are kept. The rest of a longer one is passed over.
pub const LONGEST_LINE: usize = 1 << 20;

/// The cure for bytes that are not UTF-8.
pub const CONVERT: &str = "convert the text with iconv, as in iconv -f LATIN1 -t UTF-8";

const BOM: &[u8] = b"\xef\xbb\xbf";
const BUFFER: usize = 1 << 16;
const GZIP: &[u8] = b"\x1f\x8b";

/// A source of lines.
pub struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    count: u64,
}

impl Lines {
    /// Opens a file or a pipe; `-` is standard input. It waits for the first bytes, which show the format.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") { Self::new(io::stdin()) } else { Self::new(File::open(path)?) }
    }

    /// Reads from `input`, which may be gzipped.
    pub fn new(input: impl Read + Send + 'static) -> io::Result<Self> {
        let mut input = buffered(input);
        if input.fill_buf()?.starts_with(GZIP) {
            input = buffered(Gunzip::new(input));
        }
        let refuse = |reason| Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        match input.fill_buf()? {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                refuse("this is UTF-16 text; convert it with iconv -f UTF-16 -t UTF-8")
            }
            [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', 3, 4, ..] => {
                refuse("this is an xz, zstd or zip file; unpack it, or compress it with gzip")
            }
            _ => Ok(Self { input, line: Vec::new(), count: 0 }),
        }
    }

    /// The next line, without its BOM, CR and LF. It need not be UTF-8.
    /// One of more than [`LONGEST_LINE`] bytes is cut, to a length that still shows this.
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        let most = LONGEST_LINE + BOM.len() + 2;
        let length = self.input.by_ref().take(most as u64).read_until(b'\n', &mut self.line)?;
        if length == most && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        // Files joined with `cat` have a BOM in the middle too.
        let line = self.line.strip_prefix(BOM).unwrap_or(&self.line);
        if line.is_empty() {
            return Ok(None);
        }
        self.count += 1;
        if holds_cr_lines(line, self.count == 1) {
            let fault = format!(
                "from line {} on, lines end in CR alone; convert them with tr '\\r' '\\n'",
                self.count
            );
            return Err(io::Error::new(io::ErrorKind::InvalidData, fault));
        }
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        Ok(Some(line.strip_suffix(b"\r").unwrap_or(line)))
    }

    /// How many lines have been read, which is the number of the last.
    pub fn count(&self) -> u64 {
        self.count
    }
}

/// Whether the CRs inside a `line`, which still has its end, are line ends and no strays.
fn holds_cr_lines(line: &[u8], is_first: bool) -> bool {
    let inner_crs = || memchr::memchr_iter(b'\r', line.trim_ascii_end()).count();
    match line.last() {
        // An editor or a shell may have added the one LF.
        Some(b'\n') => is_first && inner_crs() > 1,
        last => (is_first || last == Some(&b'\r')) && inner_crs() > 0,
    }
}

/// Whether so many `flawed` lines are more than the stray dirt of a large corpus, which may be left out.
pub fn is_more_than_dirt(flawed: u64, lines: u64) -> bool {
    flawed * 100 > lines
}

/// `text` with one space between its words, and none around them.
pub(crate) fn squeeze_spaces(text: &str) -> String {
    text.split([' ', '\t']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// As much of a user's `text` as a message quotes.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn buffered(input: impl Read + Send + 'static) -> BufReader<Box<dyn Read + Send>> {
    BufReader::with_capacity(BUFFER, Box::new(input))
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    fn lines_of(bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Lines::new(Cursor::new(bytes.to_vec())).unwrap();
        std::iter::from_fn(|| lines.next_line().unwrap().map(<[u8]>::to_vec)).collect()
    }

    #[test]
    fn the_way_a_file_was_saved_changes_nothing() {
        let clean = [&b"a\rb"[..], b"", b"c\0d"];
        assert_eq!(lines_of(b"a\rb\n\nc\0d\n"), clean);
        assert_eq!(lines_of(b"\xef\xbb\xbfa\rb\r\n\r\nc\0d"), clean);
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(b"a\rb\n\nc\0d\n").unwrap();
        assert_eq!(lines_of(&packed.finish().unwrap()), clean);
        assert!(lines_of(BOM).is_empty());
    }

    #[test]
    fn lines_that_end_in_cr_alone_are_refused() {
        let long = "a b\r".repeat(LONGEST_LINE);
        for text in ["a\rb", "a\rb\r", "a\rb\rc\r\n", "a\nb\rc\r", &long] {
            let mut lines = Lines::new(Cursor::new(text.to_owned())).unwrap();
            let error = (0..2).find_map(|_| lines.next_line().err()).unwrap();
            assert!(error.to_string().contains("CR alone"), "{error}");
        }
        assert_eq!(lines_of(b"a\r\r\nb\rc\rd\ne\r").len(), 3);
    }

    #[test]
    fn an_endless_line_is_cut_and_the_next_is_whole() {
        let lines = lines_of(&[&vec![b'a'; 3 * LONGEST_LINE][..], b"\nb\n"].concat());
        assert!((LONGEST_LINE + 1..LONGEST_LINE + 9).contains(&lines[0].len()));
        assert_eq!(lines[1..], [b"b"]);
    }
}
