//! From bytes to text. Tables, configs, corpora and the output of commands all come through here.
//!
//! It takes two steps. A [`Wrapping`] shows at the start of a stream, and covers all of it. An older encoding shows
//! only in the pieces that hold more than ASCII, and real files mix it with UTF-8. So a [`Decoder`] takes one cell or
//! line at a time, which also lets ranks divide a mapped file.

mod lines;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytes;
pub use lines::{LONGEST_LINE, Lines};

use crate::inflation::Gunzip;

/// A source of bytes.
pub type Stream = Box<dyn Read + Send>;

/// Turns the pieces of one file into text. Each that is not UTF-8 adds to the evidence for their encoding.
#[derive(Default)]
pub struct Decoder(Option<Box<EncodingDetector>>);

impl Decoder {
    /// The text of `piece`, without a byte-order mark. Files joined by `cat` have one in the middle too.
    pub fn decode<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, str> {
        if let Ok(text) = str::from_utf8(piece) {
            return text.strip_prefix('\u{feff}').unwrap_or(text).into();
        }
        let detector = self.0.get_or_insert_with(|| EncodingDetector::new(Iso2022JpDetection::Deny).into());
        detector.feed(piece, false);
        detector.feed(b"\n", false);
        // A Western domain keeps `£5` or one accented word in Windows-1252, until more text shows otherwise.
        detector.guess(Some(b"fr"), Utf8Detection::Deny).decode(piece).0
    }
}

/// The text of `bytes` by themselves, and so the same wherever they stand.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    Decoder::default().decode(bytes)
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
    pub fn remove(self, stream: Stream) -> Stream {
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
pub fn unwrap(input: impl Read + Send + 'static) -> io::Result<BufReader<Stream>> {
    let buffered = |stream: Stream| BufReader::with_capacity(1 << 16, stream);
    let mut input = buffered(Box::new(input));
    for wrapping in [Wrapping::Gzip, Wrapping::Utf16, Wrapping::BareReturns] {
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
    let mut bytes = Vec::new();
    if open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        let limit = format!("it is larger than the limit of {} MiB", most >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
    }
    Ok(decode(&bytes).into_owned())
}

struct ReturnsAsNewlines(Stream);

impl Read for ReturnsAsNewlines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}
