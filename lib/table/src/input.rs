//! From a path to bytes: a file is mapped if it can be used as it is, and otherwise decoded as a stream.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;

use muster_formats::bytes::Bytes;
use muster_formats::text::{Stream, Wrapping, foreign_format};
use muster_tensor::{is_npz, is_tensor_file};
use nix::poll::{PollFd, PollFlags, poll};

use crate::Problem;
use crate::limits::{HEAD_BYTES, MAX_RECORD_BYTES};

/// How long a pipe must be quiet, in milliseconds, before it is judged from less than that.
const HEAD_PATIENCE: u8 = 20;
/// What a pipe holds.
const PIPE_BYTES: usize = 1 << 16;
/// A writer that sends this much at once is likely to go on.
const BULK_BYTES: usize = 4096;

/// A format that is no text.
pub enum Binary {
    Tensors,
    Parquet,
}

impl Binary {
    pub fn of(head: &[u8]) -> Option<Self> {
        // After Parquet's magic bytes comes a Thrift field, and not the rest of a header's text.
        let parquet = head.starts_with(b"PAR1\x15").then_some(Self::Parquet);
        parquet.or((is_tensor_file(head) || is_npz(head)).then_some(Self::Tensors))
    }
}

/// Tells whether the text so far is enough to start on.
pub type Suffices<'a> = &'a dyn Fn(&[u8]) -> bool;

/// Tensors, Parquet, or text whose lines end in `\n` and whose delimiters are ASCII.
pub struct Input {
    /// What has been read and not used up. At first that is [`HEAD_BYTES`] or a longer first line, or all of a shorter
    /// input, or what a pipe gave before it paused.
    pub head: Vec<u8>,
    /// Whether nothing follows the head. A terminal would wait for more if it were asked again.
    pub has_ended: bool,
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
        Self { plain, live, ..Self::of(Box::new(file), is_pipe) }.unwrap(suffices)
    }

    pub fn in_memory(bytes: Vec<u8>) -> Result<Self, Problem> {
        Self::of(Box::new(Cursor::new(bytes)), false).unwrap(None)
    }

    fn of(rest: Stream, is_pipe: bool) -> Self {
        Self { head: Vec::new(), has_ended: false, is_pipe, rest, plain: None, live: None }
    }

    /// Reads the head, from inside whatever wraps it.
    fn unwrap(mut self, suffices: Option<Suffices>) -> Result<Self, Problem> {
        let is_plain = |head: &[u8]| Binary::of(head).is_none() && Wrapping::of(head).is_none();
        let suffices = |head: &[u8]| suffices.is_some_and(|suffices| is_plain(head) && suffices(head));
        self.read_on(HEAD_PATIENCE, |head| if suffices(head) { 0 } else { HEAD_BYTES - head.len() })?;
        for wrapping in Wrapping::ALL {
            if Binary::of(&self.head).is_some() {
                return Ok(self);
            }
            if Wrapping::of(&self.head) == Some(wrapping) {
                self = Self::of(
                    wrapping.remove(Box::new(Cursor::new(self.head).chain(self.rest))),
                    self.is_pipe,
                );
                self.read_more(HEAD_BYTES, 0)?;
            }
        }
        if let Some(format) = foreign_format(&self.head) {
            return Err(Problem::Foreign(format));
        }
        // A row may be longer than a header may.
        let lacks_line =
            |head: &[u8]| (HEAD_BYTES..=MAX_RECORD_BYTES + 1).contains(&head.len()) && !head.contains(&b'\n');
        self.read_on(0, |head| if lacks_line(head) { HEAD_BYTES } else { 0 })?;
        Ok(self)
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some() && !self.has_ended
    }

    /// Reads until the input ends, or until no more bytes are `wanted` after the head.
    fn read_on(&mut self, patience: u8, wanted: impl Fn(&[u8]) -> usize) -> io::Result<()> {
        while !self.has_ended
            && let length @ 1.. = wanted(&self.head)
        {
            self.read_more(length, patience)?;
        }
        Ok(())
    }

    /// Adds `length` bytes to the head. A live pipe gives fewer, but some, if it stays quiet for `patience` milliseconds.
    pub fn read_more(&mut self, length: usize, patience: u8) -> io::Result<()> {
        let Self { head, rest, has_ended, .. } = self;
        let Some(pipe) = &self.live else {
            *has_ended = rest.take(length as u64).read_to_end(head)? < length;
            return Ok(());
        };
        let end = head.len() + length;
        let mut buffer = [0; PIPE_BYTES];
        while head.len() < end {
            let count = match rest.read(&mut buffer[..PIPE_BYTES.min(end - head.len())]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            *has_ended = count == 0;
            head.extend_from_slice(&buffer[..count]);
            let patience = patience.max(u8::from(count >= BULK_BYTES));
            if *has_ended || poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], patience) != Ok(1) {
                break;
            }
        }
        Ok(())
    }

    /// All of it. Only the parts of a plain file that are looked at are ever read.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        match self.mapped()? {
            Some(bytes) => Ok(bytes),
            None => self.rest.read_to_end(&mut self.head).map(|_| Bytes::Owned(self.head)),
        }
    }

    /// Maps all of a text, or else reads it into the head, but only up to a line that is longer than any may be.
    pub fn load_text(&mut self) -> io::Result<Option<Bytes>> {
        let step = MAX_RECORD_BYTES + 2;
        let is_endless =
            |text: &[u8]| text.len() >= step && memchr::memrchr(b'\n', &text[text.len() - step..]).is_none();
        let mapped = self.mapped()?;
        self.read_on(0, |text| if mapped.is_some() || is_endless(text) { 0 } else { step })?;
        Ok(mapped)
    }

    fn mapped(&self) -> io::Result<Option<Bytes>> {
        self.plain.as_ref().filter(|_| self.head.len() >= HEAD_BYTES).map(Bytes::map).transpose()
    }
}
