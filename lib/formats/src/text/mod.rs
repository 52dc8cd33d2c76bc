//! From bytes to text. Tables, configs, corpora and the output of commands all come through here.
//!
//! It takes two steps. A [`Wrapping`] shows at the start of a stream, and covers all of it. An older encoding shows
//! only in the pieces that hold more than ASCII, and real files mix it with UTF-8. So [`Lines`] decodes one line
//! at a time and [`decode_cell`] one cell, which also lets ranks divide a mapped file.

mod lines;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytes;
pub use lines::{LONGEST_LINE, Lines};

use crate::bytes::take_at_most;
use crate::inflation::Gunzip;

/// How many bytes beyond ASCII tell the encodings of the Latin alphabet apart.
const ENOUGH_EVIDENCE: usize = 16;

/// A source of bytes.
pub type Stream = Borrowed<'static>;
type Borrowed<'a> = Box<dyn Read + Send + 'a>;

/// Turns the pieces of one file into text. Each that is not UTF-8 adds to the evidence for their encoding.
#[derive(Default)]
struct Decoder {
    detector: Option<Box<EncodingDetector>>,
    /// How many bytes beyond ASCII it has seen.
    evidence: usize,
}

impl Decoder {
    /// For a stream that starts with `head`, whose later lines so help to read its first.
    fn after(head: &[u8]) -> Self {
        let mut decoder = Self::default();
        let whole_lines = head.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole_lines.for_each(|line| drop(decoder.decode(line)));
        // They are decoded again, and a little evidence must not count twice.
        if decoder.evidence < ENOUGH_EVIDENCE { Self::default() } else { decoder }
    }

    /// The text of `piece`, without a byte-order mark. Files joined by `cat` have one in the middle too.
    fn decode<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, str> {
        let piece = without_mark(piece);
        str::from_utf8(piece).map_or_else(|_| self.guess(piece).decode(piece).0, Cow::from)
    }

    fn guess(&mut self, piece: &[u8]) -> &'static Encoding {
        // Signs are no evidence. The detector would take the no-break space and the euro of a price for Russian.
        let is_letter = |letter: char| !letter.is_ascii() && letter.is_alphabetic();
        if self.detector.is_none() && !decode_cell(piece).contains(is_letter) {
            return WINDOWS_1252;
        }
        let detector =
            self.detector.get_or_insert_with(|| EncodingDetector::new(Iso2022JpDetection::Deny).into());
        detector.feed(piece, false);
        detector.feed(b"\n", false);
        self.evidence += piece.iter().filter(|byte| !byte.is_ascii()).count();
        // A Western domain keeps a few accents in Windows-1252. Left on, it would rule out Polish and Turkish.
        detector.guess((self.evidence < ENOUGH_EVIDENCE).then_some(b"fr"), Utf8Detection::Deny)
    }
}

/// The text of `bytes` by themselves, and so the same wherever they stand.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    Decoder::default().decode(bytes)
}

/// The text of a table's cell. What is not UTF-8 is Windows-1252, with no guess: one cell is too little to go by,
/// and a model must know its categories again.
pub fn decode_cell(cell: &[u8]) -> Cow<'_, str> {
    str::from_utf8(cell).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(cell).0, Cow::from)
}

/// What follows the byte-order mark of UTF-8, if there is one.
pub fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// What keeps a stream from being cut into lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Wrapping {
    Gzip,
    Utf16,
    /// The "CSV (Macintosh)" of spreadsheets, whose lines end in a bare carriage return.
    BareReturns,
}

impl Wrapping {
    /// From the outside in.
    pub const ALL: [Self; 3] = [Self::Gzip, Self::Utf16, Self::BareReturns];

    /// The outermost, for a stream that starts with `head`. Looking at no more keeps a live pipe from blocking.
    pub fn of(head: &[u8]) -> Option<Self> {
        let count = |byte| memchr::memchr_iter(byte, head).count();
        if head.starts_with(b"\x1f\x8b") {
            Some(Self::Gzip)
        } else if Encoding::for_bom(head).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
            Some(Self::Utf16)
        } else {
            (foreign_format(head).is_none() && count(b'\r') > 2 * count(b'\n')).then_some(Self::BareReturns)
        }
    }

    /// What is inside.
    pub fn remove<'a>(self, stream: Borrowed<'a>) -> Borrowed<'a> {
        match self {
            Self::Gzip => Box::new(Gunzip::new(stream)),
            Self::Utf16 => Box::new(DecodeReaderBytes::new(stream)),
            Self::BareReturns => Box::new(ReturnsAsNewlines(stream)),
        }
    }
}

/// What a file is that starts with `head`, if it is plainly no text.
pub fn foreign_format(head: &[u8]) -> Option<&'static str> {
    match head {
        [b'P', b'K', 3, 4, ..] => Some("a spreadsheet or zip archive"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("a spreadsheet"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some("a Zstandard archive"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some("an xz archive"),
        // Exports of fixed width leave zeros in cells too, but not in the first line.
        _ => (head.iter().take(256).take_while(|&&byte| byte != b'\n').any(|&byte| byte == 0))
            .then_some("binary data, or UTF-16 without a byte-order mark"),
    }
}

/// A stream as lines that end in LF. It waits for the first bytes, which show the form.
pub fn unwrap<'a>(input: impl Read + Send + 'a) -> io::Result<BufReader<Borrowed<'a>>> {
    let buffered = |stream: Borrowed<'a>| BufReader::with_capacity(1 << 16, stream);
    let mut input = buffered(Box::new(input));
    if input.fill_buf()?.is_empty() {
        // A terminal would wait for more after its end.
        return Ok(buffered(Box::new(io::empty())));
    }
    for wrapping in Wrapping::ALL {
        if Wrapping::of(input.fill_buf()?) == Some(wrapping) {
            input = buffered(wrapping.remove(Box::new(input)));
        }
    }
    match foreign_format(input.fill_buf()?) {
        Some(format) => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("this is {format}, so unpack it or save it as UTF-8 text"),
        )),
        None => Ok(input),
    }
}

/// The same for a file or a pipe; `-` is standard input.
pub fn open(path: &Path) -> io::Result<BufReader<Stream>> {
    if path == Path::new("-") { unwrap(io::stdin()) } else { unwrap(File::open(path)?) }
}

/// The whole text of a file that no real use makes longer than `most` bytes; `-` is standard input.
pub fn read(path: &Path, most: u64) -> io::Result<String> {
    Ok(decode(&take_at_most(open(path)?, most)?).into_owned())
}

struct ReturnsAsNewlines<R>(R);

impl<R: Read> Read for ReturnsAsNewlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}
