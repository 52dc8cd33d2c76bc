//! Lines of text. In a file with LFs only those end a line, so that a stray CR cannot shift one side of a corpus.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::{Decoder, Stream};

/// The most bytes of a line that are kept. The rest of a longer one is passed over.
pub const LONGEST_LINE: usize = 1 << 20;

/// A source of lines.
pub struct Lines {
    input: BufReader<Stream>,
    decoder: Decoder,
    line: Vec<u8>,
    count: u64,
}

impl From<BufReader<Stream>> for Lines {
    fn from(input: BufReader<Stream>) -> Self {
        Self { decoder: Decoder::after(input.buffer()), input, line: Vec::new(), count: 0 }
    }
}

impl Lines {
    /// Opens a file or a pipe; `-` is standard input. It waits for the first bytes, which show the form.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut input = super::open(path)?;
        let head = input.fill_buf()?;
        // Any bytes decode as some older encoding, but text in one has next to no control characters.
        let controls =
            head.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
        if 20 * controls > head.len() && str::from_utf8(head).is_err_and(|error| error.error_len().is_some())
        {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "this is binary data, and no text"));
        }
        Ok(input.into())
    }

    /// The next line, without its end. One of more than [`LONGEST_LINE`] bytes is cut, to a length that still shows this.
    pub fn next_line(&mut self) -> io::Result<Option<Cow<'_, str>>> {
        self.line.clear();
        let most = LONGEST_LINE + 8;
        let length = self.input.by_ref().take(most as u64).read_until(b'\n', &mut self.line)?;
        if length == most && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
            // Half a character would count against UTF-8.
            self.line.retain(u8::is_ascii);
            self.line.resize(most, b'?');
        }
        let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        let text = self.decoder.decode(line.strip_suffix(b"\r").unwrap_or(line));
        if text.is_empty() && line.len() == self.line.len() {
            return Ok(None);
        }
        self.count += 1;
        // What follows the last LF ends in CR only if a file of another kind was joined on.
        if self.line.ends_with(b"\r") && text.contains('\r') {
            let fault = format!(
                "from line {} on, lines end in CR alone; convert them with tr '\\r' '\\n'",
                self.count
            );
            return Err(io::Error::new(io::ErrorKind::InvalidData, fault));
        }
        Ok(Some(text))
    }

    /// How many lines have been read, which is the number of the last.
    pub fn count(&self) -> u64 {
        self.count
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use encoding_rs::{SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

    use super::*;
    use crate::text::{decode_cell, unwrap};

    fn lines_of(bytes: &[u8]) -> io::Result<Vec<String>> {
        let mut lines = Lines::from(unwrap(Cursor::new(bytes.to_vec()))?);
        std::iter::from_fn(|| lines.next_line().map(|line| line.map(Cow::into_owned)).transpose()).collect()
    }

    #[test]
    fn the_way_a_file_was_saved_changes_nothing() {
        let text = "Köln\n\n£5 à la fin\n";
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&utf16).unwrap();
        let forms = [
            format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")).into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            WINDOWS_1252.encode(text).0.into_owned(),
            ["Köln\n\n".as_bytes(), b"\xa35 \xe0 la fin\n"].concat(),
            packed.finish().unwrap(),
            utf16,
        ];
        for bytes in forms {
            assert_eq!(lines_of(&bytes).unwrap(), Vec::from_iter(text.lines()));
        }
        assert!(lines_of("\u{feff}".as_bytes()).unwrap().is_empty());
    }

    #[test]
    fn other_lines_show_the_encoding_of_a_short_one() {
        let texts = [
            (
                WINDOWS_1250,
                "Wczoraj wieczorem poszliśmy z przyjaciółmi na długi spacer wzdłuż rzeki, a później wróciliśmy pociągiem, ponieważ zaczęło padać i zrobiło się już późno.\nsię\n",
            ),
            (WINDOWS_1251, "Вчера вечером мы гуляли вдоль реки.\nи\n"),
            (SHIFT_JIS, "昨日の夜、川に沿って散歩をしました。\n月\n"),
        ];
        for (encoding, text) in texts {
            let reversed = String::from_iter(text.split_inclusive('\n').rev());
            for text in [text, &reversed] {
                assert_eq!(lines_of(&encoding.encode(text).0).unwrap(), Vec::from_iter(text.lines()));
            }
        }
    }

    #[test]
    fn a_cell_is_western_however_little_it_shows() {
        for word in ["£5", "5µm", "Ariège", "Grã-Bretanha", "¿está", "5\u{a0}€", "25\u{a0}°C", "ÿþ"]
        {
            assert_eq!(decode_cell(&WINDOWS_1252.encode(word).0), word);
        }
    }

    #[test]
    fn a_price_is_no_sign_of_russian() {
        assert_eq!(lines_of(b"It costs 5\xa0\x80.").unwrap(), ["It costs 5\u{a0}€."]);
    }

    #[test]
    fn a_line_is_given_before_its_writer_sends_more() {
        for first in [&b"a\n"[..], b"\xef\xbb\xbfa\r\n", b"\xff\xfea\0\n\0"] {
            // Any read after the first would wait on a pipe, and fails here.
            let mut lines = Lines::from(unwrap(first.chain(Silent)).unwrap());
            assert_eq!(lines.next_line().unwrap().unwrap(), "a");
        }
    }

    struct Silent;

    impl Read for Silent {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::WouldBlock.into())
        }
    }

    #[test]
    fn a_stray_return_ends_no_line_and_a_run_of_them_is_refused() {
        assert_eq!(lines_of(b"a\rb\n\nc\0d\n").unwrap(), ["a\rb", "", "c\0d"]);
        assert!(lines_of(b"a\nb\rc\r").unwrap_err().to_string().contains("CR alone"));
        assert!(lines_of(b"a\0b\0").unwrap_err().to_string().contains("UTF-16"));
    }

    #[test]
    fn an_endless_line_is_cut_and_the_next_is_whole() {
        let lines = lines_of(format!("a{}\nb\n", "é".repeat(LONGEST_LINE)).as_bytes()).unwrap();
        assert!((LONGEST_LINE + 1..LONGEST_LINE + 9).contains(&lines[0].len()));
        assert_eq!(lines[1..], ["b"]);
    }
}
