//! From a path to bytes: a file is mapped if it can be used as it is, and otherwise decoded as a stream.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use super::Problem;
use crate::bytes::Bytes;
use crate::tensor::is_tensor_file;

/// How much of a file's start its format and dialect are judged from.
pub const HEAD_BYTES: usize = 1 << 20;

const GZIP: &[u8] = b"\x1f\x8b";
const FOREIGN: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a spreadsheet or zip archive"),
    (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
    (b"PAR1\x15", "a Parquet file"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive"),
    (b"\xfd7zXZ", "an xz archive"),
];

type Stream = Box<dyn Read + Send>;

/// Tensors, or text whose lines end in `\n` and whose delimiters are ASCII.
pub struct Input {
    /// The first [`HEAD_BYTES`], or all of a shorter input.
    pub head: Vec<u8>,
    /// Whether it can be read only once.
    pub is_pipe: bool,
    rest: Stream,
    /// The file itself, if it needs no decoding.
    plain: Option<File>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let mut input = if path == Path::new("-") {
            Self::over(Box::new(io::stdin()), true)?
        } else {
            let file = File::open(path)?;
            let is_file = file.metadata()?.is_file();
            let plain = is_file.then(|| file.try_clone()).transpose()?;
            Self { plain, ..Self::over(Box::new(file), !is_file)? }
        };
        if input.head.starts_with(GZIP) {
            input = input.through(MultiGzDecoder::new)?;
        }
        if is_tensor_file(&input.head) {
            return Ok(input);
        }
        if let Some((_, format)) = FOREIGN.iter().find(|(magic, _)| input.head.starts_with(magic)) {
            return Err(Problem::Foreign(format));
        }
        if Encoding::for_bom(&input.head).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
            input = input.through(DecodeReaderBytes::new)?;
        }
        if input.head.iter().take(256).any(|&byte| byte == 0) {
            return Err(Problem::Foreign("binary data, or UTF-16 without a byte-order mark"));
        }
        let count = |byte| memchr::memchr_iter(byte, &input.head).count();
        if count(b'\r') > 2 * count(b'\n') {
            input = input.through(ReturnsAsNewlines)?;
        }
        Ok(input)
    }

    fn over(mut rest: Stream, is_pipe: bool) -> io::Result<Self> {
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        Ok(Self { head, is_pipe, rest, plain: None })
    }

    fn through<R: Read + Send + 'static>(self, decoder: impl FnOnce(Stream) -> R) -> io::Result<Self> {
        let is_pipe = self.is_pipe;
        Self::over(Box::new(decoder(self.into_stream())), is_pipe)
    }

    pub fn into_stream(self) -> Stream {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }

    /// All of it. Only the parts of a plain file that are looked at are ever read.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        match self.plain {
            Some(file) if self.head.len() == HEAD_BYTES => Bytes::map(&file),
            _ => {
                self.rest.read_to_end(&mut self.head)?;
                Ok(Bytes::Owned(self.head))
            }
        }
    }
}

/// Reads the "CSV (Macintosh)" of spreadsheets, whose lines end in a bare carriage return.
struct ReturnsAsNewlines(Stream);

impl Read for ReturnsAsNewlines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}
