//! A command's output, kept in bounded space: as lines, as a tail, and as a log on disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use muster_formats::jsonl::MAX_LINE_BYTES;
use muster_formats::text;

/// One of a command's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Splits a stream into trimmed lines that are not blank. A carriage return ends one too, as in a progress bar.
/// Of a line that is longer than [`MAX_LINE_BYTES`] the end is kept, since a score is the last thing printed.
#[derive(Debug, Default)]
pub(crate) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Takes more of the stream. At its end, a line break ends a last line that lacks one.
    pub fn feed(&mut self, bytes: &[u8], mut visit: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.unfinished.extend_from_slice(piece);
            if self.unfinished.len() > MAX_LINE_BYTES {
                self.unfinished.drain(..self.unfinished.len() - MAX_LINE_BYTES / 2);
            }
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                match text::decode(&self.unfinished).trim() {
                    "" => {}
                    line => visit(line),
                }
                self.unfinished.clear();
            }
        }
    }
}

/// The last bytes of a stream.
#[derive(Debug)]
pub(crate) struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    dropped: u64,
}

impl Tail {
    /// Keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { bytes: VecDeque::new(), limit, dropped: 0 }
    }

    /// Takes more of the stream.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(self.limit);
        self.bytes.drain(..excess);
        self.dropped += excess as u64;
    }

    /// What is kept, from its first whole line if there is more than one.
    pub fn text(&self) -> String {
        let bytes = Vec::from(self.bytes.clone());
        // The cut may have fallen inside a character.
        let start = bytes.iter().position(|byte| self.dropped == 0 || byte & 0xc0 != 0x80).unwrap_or(0);
        let lines = bytes[start..].trim_ascii().split(|&byte| byte == b'\n');
        let is_cut = self.dropped > 0 && lines.clone().count() > 1;
        Vec::from_iter(lines.skip(is_cut.into()).map(text::decode)).join("\n")
    }
}

/// A file with the start and the end of a stream. The end is written when this is dropped.
///
/// Failures to write are ignored: a full disk must not cost a trial its result.
#[derive(Debug)]
struct CappedLog {
    file: File,
    room_for_start: usize,
    end: Tail,
    advice: &'static str,
}

impl Drop for CappedLog {
    fn drop(&mut self) {
        if self.end.dropped > 0 {
            let _ = write!(self.file, "\n[{} bytes left out; {}]\n", self.end.dropped, self.advice);
        }
        let _ = self.file.write_all(self.end.bytes.make_contiguous());
    }
}

/// The two logs of one run.
#[derive(Debug)]
pub struct Logs {
    stdout: CappedLog,
    stderr: CappedLog,
}

impl Logs {
    /// Creates `stdout.log` and `stderr.log`, or else `stdout.2.log` and so on, so that no two processes write to one.
    /// Each keeps about `limit` bytes at most, and has `advice` where it leaves some out.
    pub fn create(dir: &Path, limit: usize, advice: &'static str) -> io::Result<Self> {
        let log =
            |file| CappedLog { file, room_for_start: limit / 2, end: Tail::new(limit - limit / 2), advice };
        let mut run = 1;
        loop {
            let ending = if run == 1 { "log".to_owned() } else { format!("{run}.log") };
            let path = |stream: &str| dir.join(stream).with_extension(&ending);
            match File::create_new(path("stdout")) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => run += 1,
                stdout => {
                    return Ok(Self { stdout: log(stdout?), stderr: log(File::create(path("stderr"))?) });
                }
            }
        }
    }

    pub(crate) fn feed(&mut self, stream: Stream, bytes: &[u8]) {
        let log = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        let (start, rest) = bytes.split_at(bytes.len().min(log.room_for_start));
        log.room_for_start -= start.len();
        let _ = log.file.write_all(start);
        log.end.feed(rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_how_the_stream_was_cut() {
        for size in 1..8 {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            for chunk in "é 1%\r 2%\r\n\n0.5".as_bytes().chunks(size) {
                lines.feed(chunk, |line| seen.push(line.to_owned()));
            }
            lines.feed(b"\n", |line| seen.push(line.to_owned()));
            assert_eq!(seen, ["é 1%", "2%", "0.5"]);
        }
    }

    #[test]
    fn a_tail_starts_at_a_whole_line_or_character_in_any_encoding() {
        for (bytes, kept) in
            [("ééééé".as_bytes(), "éééé"), ("éééé\nabcé\n".as_bytes(), "abcé"), (b"caf\xe9", "café")]
        {
            let mut tail = Tail::new(9);
            tail.feed(bytes);
            assert_eq!(tail.text(), kept);
        }
    }

    #[test]
    fn a_long_log_keeps_both_ends() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Logs::create(folder.path(), 6, "raise the limit").unwrap();
        b"abcdefghijklmnopqrstuvwxyz".chunks(5).for_each(|chunk| log.feed(Stream::Stdout, chunk));
        drop(log);
        assert_eq!(
            std::fs::read_to_string(folder.path().join("stdout.log")).unwrap(),
            "abc\n[20 bytes left out; raise the limit]\nxyz"
        );
    }
}
