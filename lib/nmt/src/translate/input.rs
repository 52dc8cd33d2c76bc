//! The lines to answer, in stretches: long ones from a file, and whatever has come so far from a pipe.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Error;
use crate::corpus::Pairs;

/// A pipe that is silent this long is waiting for its answers.
const SILENCE: Duration = Duration::from_millis(3);
const PREVIEWED_LINES: usize = 1024;

/// A source, and a target if it is to be scored.
pub type Record = [String; 2];

/// How far the input has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub lines: u64,
    /// Of all those lines.
    hash: u64,
}

pub struct Stretch {
    pub records: Vec<Record>,
    pub end: Mark,
}

pub struct Input {
    files: Vec<PathBuf>,
    holds_pairs: bool,
    reader: Pairs,
    pub mark: Mark,
}

impl Input {
    pub fn open(files: &[PathBuf], holds_pairs: bool) -> Result<Self, Error> {
        Ok(Self {
            files: files.into(),
            holds_pairs,
            reader: Pairs::open(files, holds_pairs)?,
            mark: Mark::default(),
        })
    }

    /// Whether it can be read again, and never keeps its reader waiting.
    fn is_file(&self) -> bool {
        self.files.iter().all(|file| file.is_file())
    }

    /// Shows `look` all lines of `files` in stretches, if they can be read a second time; and says whether they can.
    pub fn preview(
        files: &[PathBuf],
        holds_pairs: bool,
        mut look: impl FnMut(&[Record]),
    ) -> Result<bool, Error> {
        let mut redirected = None;
        for file in files {
            if file == Path::new("-") {
                let Some(place) = place_in_standard_input() else { return Ok(false) };
                redirected = Some(place);
            } else if !file.is_file() {
                return Ok(false);
            }
        }
        let mut input = Self::open(files, holds_pairs)?;
        loop {
            let records = std::iter::from_fn(|| input.next().transpose()).take(PREVIEWED_LINES);
            let records =
                records.map(|next| next.map(|(record, _)| record)).collect::<Result<Vec<_>, _>>()?;
            if records.is_empty() {
                break;
            }
            look(&records);
        }
        if let Some((mut file, start)) = redirected {
            file.seek(SeekFrom::Start(start)).map_err(Error::reading(Path::new("-")))?;
        }
        Ok(true)
    }

    fn next(&mut self) -> Result<Option<(Record, Mark)>, Error> {
        Ok(self.reader.next_whole()?.map(|record| {
            let hash =
                record.iter().fold(self.mark.hash, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash));
            self.mark = Mark { lines: self.mark.lines + 1, hash };
            (record, self.mark)
        }))
    }

    /// Passes over the lines up to `mark`, if they are still the ones that it was made of; and says whether they were.
    pub fn skip_to(&mut self, mark: Mark) -> Result<bool, Error> {
        if !self.is_file() {
            return Ok(false);
        }
        let mut again = Self::open(&self.files, self.holds_pairs)?;
        while again.mark.lines < mark.lines && again.next()?.is_some() {}
        let is_same = again.mark == mark;
        if is_same {
            *self = again;
        }
        Ok(is_same)
    }

    /// Stretches of at most `most` lines, which another thread reads ahead.
    pub fn stretches(mut self, most: usize) -> impl Iterator<Item = Result<Stretch, Error>> {
        let (sender, receiver) = mpsc::sync_channel(most);
        let patience = if self.is_file() { Duration::MAX } else { SILENCE };
        std::thread::spawn(move || {
            while let Some(next) = self.next().transpose() {
                let is_last = next.is_err();
                if sender.send(next).is_err() || is_last {
                    break;
                }
            }
        });
        std::iter::from_fn(move || {
            let first = receiver.recv().ok()?;
            let more = std::iter::from_fn(|| receiver.recv_timeout(patience).ok());
            let read: Result<(Vec<Record>, Vec<Mark>), Error> =
                [first].into_iter().chain(more).take(most).collect();
            Some(read.map(|(records, marks)| Stretch { records, end: marks[marks.len() - 1] }))
        })
    }
}

/// What tells a plain file from another, without reading all of it: its length, and a hash of its start.
pub fn sample(path: &Path) -> Option<u64> {
    let (file, mut start) = (path.is_file().then(|| File::open(path))?.ok()?, Vec::new());
    let length = file.metadata().ok()?.len();
    file.take(1 << 20).read_to_end(&mut start).ok()?;
    Some(xxh3_64_with_seed(&start, length))
}

/// The file that standard input was redirected from, if it was, and how far that has been read.
fn place_in_standard_input() -> Option<(File, u64)> {
    let mut file = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let start = file.stream_position().ok()?;
    file.metadata().ok()?.is_file().then_some((file, start))
}
