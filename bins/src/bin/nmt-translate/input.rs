//! The lines to answer, in stretches: long ones from a file, and whatever has come so far from a pipe.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use muster_nmt::Error;
use muster_nmt::corpus::Pairs;
use muster_nmt::text::Lines;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A pipe that is silent this long is waiting for its answers.
const SILENCE: Duration = Duration::from_millis(3);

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

enum Reader {
    Sources(PathBuf, Lines),
    Pairs(Pairs),
}

pub struct Input {
    reader: Reader,
    mark: Mark,
    /// Whether it can be read again, and never keeps its reader waiting.
    pub is_file: bool,
}

impl Input {
    pub fn open(files: &[PathBuf], holds_pairs: bool) -> Result<Self, Error> {
        let reader = match holds_pairs {
            true => Reader::Pairs(Pairs::open(files)?),
            false => {
                Reader::Sources(files[0].clone(), Lines::open(&files[0]).map_err(Error::reading(&files[0]))?)
            }
        };
        Ok(Self { reader, mark: Mark::default(), is_file: files.iter().all(|file| file.is_file()) })
    }

    fn next(&mut self) -> Result<Option<(Record, Mark)>, Error> {
        let record = match &mut self.reader {
            Reader::Pairs(pairs) => pairs.next_text()?,
            Reader::Sources(path, lines) => lines
                .next_line()
                .map_err(Error::reading(path))?
                .map(|line| [String::from_utf8_lossy(line).into_owned(), String::new()]),
        };
        Ok(record.map(|record| {
            let hash =
                record.iter().fold(self.mark.hash, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash));
            self.mark = Mark { lines: self.mark.lines + 1, hash };
            (record, self.mark)
        }))
    }

    /// Passes over the lines up to `mark`, if they are still the ones that it was made of; and says whether they were.
    pub fn skip_to(&mut self, mark: Mark, files: &[PathBuf]) -> Result<bool, Error> {
        let mut again = Self::open(files, matches!(self.reader, Reader::Pairs(_)))?;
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
        let patience = if self.is_file { Duration::MAX } else { SILENCE };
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
