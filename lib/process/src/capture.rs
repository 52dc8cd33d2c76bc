//! A command's output, kept in bounded space: as lines, as a tail, and as a log on disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;

use muster_formats::jsonl::MAX_LINE_BYTES;

/// Splits a stream into trimmed lines that are not blank. A carriage return ends one too, as in a progress bar.
/// Of a line that is longer than [`MAX_LINE_BYTES`] the end is kept, since a score is the last thing printed.
#[derive(Debug, Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Takes more of the stream.
    pub fn feed(&mut self, bytes: &[u8], mut visit: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.unfinished.extend_from_slice(piece);
            if self.unfinished.len() > MAX_LINE_BYTES {
                self.unfinished.drain(..self.unfinished.len() - MAX_LINE_BYTES / 2);
            }
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                self.finish(&mut visit);
            }
        }
    }

    /// Ends the present line, which may lack its line break.
    pub fn finish(&mut self, mut visit: impl FnMut(&str)) {
        match String::from_utf8_lossy(&self.unfinished).trim_start_matches('\u{feff}').trim() {
            "" => {}
            line => visit(line),
        }
        self.unfinished.clear();
    }
}

/// The last bytes of a stream.
#[derive(Debug)]
pub struct Tail {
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
        let text = String::from_utf8_lossy(&Vec::from(self.bytes.clone())).trim().to_owned();
        text.split_once('\n')
            .filter(|_| self.dropped > 0)
            .map_or_else(|| text.clone(), |(_, rest)| rest.to_owned())
    }
}

/// A file with the start and the end of a stream. The end is written when this is dropped.
///
/// Failures to write are ignored: a full disk must not cost a trial its result.
#[derive(Debug)]
pub struct CappedLog {
    file: File,
    room_for_start: usize,
    end: Tail,
}

impl CappedLog {
    /// Writes about `limit` bytes at most.
    pub fn new(file: File, limit: usize) -> Self {
        Self { file, room_for_start: limit / 2, end: Tail::new(limit - limit / 2) }
    }

    /// Takes more of the stream.
    pub fn feed(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(self.room_for_start));
        self.room_for_start -= start.len();
        let _ = self.file.write_all(start);
        self.end.feed(rest);
    }
}

impl Drop for CappedLog {
    fn drop(&mut self) {
        if self.end.dropped > 0 {
            let _ =
                write!(self.file, "\n[{} bytes left out; --max-log raises the limit]\n", self.end.dropped);
        }
        let _ = self.file.write_all(self.end.bytes.make_contiguous());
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
            lines.finish(|line| seen.push(line.to_owned()));
            assert_eq!(seen, ["é 1%", "2%", "0.5"]);
        }
    }

    #[test]
    fn a_long_log_keeps_both_ends() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut log = CappedLog::new(file.reopen().unwrap(), 6);
        b"abcdefghijklmnopqrstuvwxyz".chunks(5).for_each(|chunk| log.feed(chunk));
        drop(log);
        assert_eq!(
            std::fs::read_to_string(file).unwrap(),
            "abc\n[20 bytes left out; --max-log raises the limit]\nxyz"
        );
    }
}
