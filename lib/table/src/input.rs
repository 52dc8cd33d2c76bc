//! From a path to bytes: a file is mapped if it can be used as it is, and otherwise decoded as a stream.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytes;
use nix::poll::{PollFd, PollFlags, poll};

use crate::{MAX_RECORD_BYTES, Problem, parquet};
use muster_formats::bytes::Bytes;
use muster_formats::inflation::Gunzip;
use muster_tensor::{is_npz, is_tensor_file};

/// How much of a file's start its format and dialect are judged from.
pub const HEAD_BYTES: usize = 1 << 20;
/// How long a pipe must be quiet, in milliseconds, before it is judged from less than that.
const HEAD_PATIENCE: u8 = 20;
/// What a pipe holds.
const PIPE_BYTES: usize = 1 << 16;
/// A writer that sends this much at once is likely to go on.
const BULK_BYTES: usize = 4096;

const GZIP: &[u8] = b"\x1f\x8b";
const FOREIGN: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a spreadsheet or zip archive"),
    (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive"),
    (b"\xfd7zXZ", "an xz archive"),
];

type Stream = Box<dyn Read + Send>;

/// Tells whether the text so far is enough to start on.
pub type Suffices<'a> = &'a dyn Fn(&[u8]) -> bool;

/// Tensors, Parquet, or text whose lines end in `\n` and whose delimiters are ASCII.
pub struct Input {
    /// The first [`HEAD_BYTES`] or a longer first line, or all of a shorter input, or what a pipe gave before it paused.
    pub head: Vec<u8>,
    /// Whether it can be read only once.
    pub is_pipe: bool,
    rest: Stream,
    /// The file itself, if it needs no decoding.
    plain: Option<File>,
    /// The pipe itself, if it needs no decoding and its writer may be waiting for an answer.
    live: Option<File>,
}

impl Input {
    /// With `suffices`, a pipe of plain text is read no further than it has been written.
    pub fn open(path: &Path, suffices: Option<Suffices>) -> Result<Self, Problem> {
        let is_standard = path == Path::new("-");
        let file =
            if is_standard { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(path)? };
        let is_pipe = is_standard || !file.metadata()?.is_file();
        let plain = (!is_pipe).then(|| file.try_clone()).transpose()?;
        let live = (is_pipe && suffices.is_some()).then(|| file.try_clone()).transpose()?;
        let mut input = Self { head: Vec::new(), is_pipe, rest: Box::new(file), plain, live };
        input.read_head(|head| !is_binary(head) && suffices.is_some_and(|suffices| suffices(head)))?;
        if input.head.starts_with(GZIP) {
            input = input.through(Gunzip::new)?;
        }
        if is_tensor_file(&input.head) || is_npz(&input.head) || parquet::starts(&input.head) {
            return Ok(input);
        }
        if let Some((_, format)) = FOREIGN.iter().find(|(magic, _)| input.head.starts_with(magic)) {
            return Err(Problem::Foreign(format));
        }
        if Encoding::for_bom(&input.head).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
            input = input.through(DecodeReaderBytes::new)?;
        }
        // Exports of fixed width leave zeros in cells too, but not in names.
        if input.head.split(|&byte| byte == b'\n').next().is_some_and(has_zeros) {
            return Err(Problem::Foreign("binary data, or UTF-16 without a byte-order mark"));
        }
        let count = |byte| memchr::memchr_iter(byte, &input.head).count();
        if count(b'\r') > 2 * count(b'\n') {
            input = input.through(ReturnsAsNewlines)?;
        }
        input.read_first_line()?;
        Ok(input)
    }

    /// A row may be longer than a header may.
    fn read_first_line(&mut self) -> io::Result<()> {
        let mut head = std::mem::take(&mut self.head);
        let mut searched = 0;
        while (HEAD_BYTES..=MAX_RECORD_BYTES + 1).contains(&head.len()) && !head[searched..].contains(&b'\n')
        {
            searched = head.len();
            if self.read_more(&mut head, HEAD_BYTES, 0)? {
                break;
            }
        }
        self.head = head;
        Ok(())
    }

    fn read_head(&mut self, suffices: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        let mut head = Vec::new();
        loop {
            let wanted = HEAD_BYTES - head.len();
            if wanted == 0 || self.read_more(&mut head, wanted, HEAD_PATIENCE)? || suffices(&head) {
                self.head = head;
                return Ok(());
            }
        }
    }

    fn through<R: Read + Send + 'static>(self, decoder: impl FnOnce(Stream) -> R) -> io::Result<Self> {
        let rest = Box::new(decoder(Box::new(Cursor::new(self.head).chain(self.rest))));
        let mut input = Self { head: Vec::new(), is_pipe: self.is_pipe, rest, plain: None, live: None };
        input.read_head(|_| false)?;
        Ok(input)
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// Appends `length` bytes of what follows the head, and tells whether the input ended first.
    /// A live pipe gives fewer, but some, if it stays quiet for `patience` milliseconds.
    pub fn read_more(&mut self, text: &mut Vec<u8>, length: usize, patience: u8) -> io::Result<bool> {
        let Some(pipe) = &self.live else {
            return Ok(self.rest.by_ref().take(length as u64).read_to_end(text)? < length);
        };
        let (end, mut buffer) = (text.len() + length, [0; PIPE_BYTES]);
        while text.len() < end {
            let count = match self.rest.read(&mut buffer[..PIPE_BYTES.min(end - text.len())]) {
                Ok(0) => {
                    // A terminal would wait for more after its end.
                    (self.rest, self.live) = (Box::new(io::empty()), None);
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            text.extend_from_slice(&buffer[..count]);
            let patience = patience.max(u8::from(count >= BULK_BYTES));
            if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], patience) != Ok(1) {
                break;
            }
        }
        Ok(false)
    }

    /// Looks at all of it, and leaves it to be read again.
    pub fn inspect<T>(&mut self, look: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
        match self.mapped()? {
            Some(bytes) => Ok(look(&bytes)),
            None => self.read_text().map(|()| look(&self.head)),
        }
    }

    /// All of it. Only the parts of a plain file that are looked at are ever read.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        match self.mapped()? {
            Some(bytes) => Ok(bytes),
            None => self.rest.read_to_end(&mut self.head).map(|_| Bytes::Owned(self.head)),
        }
    }

    /// The same for text, but only up to a line that is longer than any may be.
    pub fn into_text(mut self) -> io::Result<Bytes> {
        match self.mapped()? {
            Some(bytes) => Ok(bytes),
            None => self.read_text().map(|()| Bytes::Owned(self.head)),
        }
    }

    fn read_text(&mut self) -> io::Result<()> {
        let step = MAX_RECORD_BYTES + 2;
        let is_endless =
            |text: &[u8]| text.len() >= step && memchr::memrchr(b'\n', &text[text.len() - step..]).is_none();
        while !is_endless(&self.head)
            && self.rest.by_ref().take(step as u64).read_to_end(&mut self.head)? == step
        {}
        Ok(())
    }

    fn mapped(&self) -> io::Result<Option<Bytes>> {
        self.plain.as_ref().filter(|_| self.head.len() >= HEAD_BYTES).map(Bytes::map).transpose()
    }
}

fn has_zeros(head: &[u8]) -> bool {
    head.iter().take(256).any(|&byte| byte == 0)
}

fn is_binary(head: &[u8]) -> bool {
    head.starts_with(GZIP) || parquet::starts(head) || has_zeros(head)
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
