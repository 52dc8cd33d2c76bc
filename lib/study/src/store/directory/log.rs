//! A log as files: one per record while it is new, then one immutable segment per block of records.
//!
//! Packing frees the loose names, which a writer that slept through it could claim again. So the segment is the
//! truth: it is written before any loose file goes, and readers and writers look for it *after* using a loose file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use muster_formats::atomic::{self, AtomicFile};

use super::nfs::{creating_in, entries, if_present, is_transient};
use crate::store::{PAGE, WIDEST_GAP};

/// Records per segment.
const BLOCK: u64 = 128;

pub(super) struct Log<'a> {
    folder: &'a Path,
}

/// What a listing of the folder shows.
pub(super) struct Survey {
    /// One past the last record.
    pub length: u64,
    pub strays: Vec<PathBuf>,
    loose: Vec<u64>,
}

fn loose_name(position: u64) -> String {
    format!("{position:010}.json")
}

fn segment_name(position: u64) -> String {
    format!("{:010}.segment", position - position % BLOCK)
}

/// A folder that has taken a record's name counts as a damaged record.
fn content(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => Ok(Some(Vec::new())),
        outcome => if_present(outcome),
    }
}

impl<'a> Log<'a> {
    pub(super) fn new(folder: &'a Path) -> Self {
        Self { folder }
    }

    fn loose(&self, position: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(content(&self.folder.join(loose_name(position)))?.map(|bytes| bytes.trim_ascii_end().to_vec()))
    }

    /// The records from `position` to the end of its block, if that is packed.
    fn packed(&self, position: u64) -> io::Result<Option<Vec<Vec<u8>>>> {
        Ok(content(&self.folder.join(segment_name(position)))?.map(|bytes| {
            let lines = bytes.split(|&byte| byte == b'\n').chain(std::iter::repeat(&[][..]));
            lines.take(BLOCK as usize).skip((position % BLOCK) as usize).map(<[u8]>::to_vec).collect()
        }))
    }

    /// Fills a gap with an empty record, so that no writer puts one where readers have passed.
    fn plug(&self, position: u64) -> io::Result<Option<Vec<u8>>> {
        match File::create_new(self.folder.join(loose_name(position))) {
            Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {
                self.loose(position)
            }
            // A reader without the right to write passes over the gap all the same.
            _ => Ok(Some(Vec::new())),
        }
    }

    fn rest_of_block(&self, start: u64, known_length: u64) -> io::Result<Vec<Vec<u8>>> {
        let mut records = Vec::new();
        for position in start..(start / BLOCK + 1) * BLOCK {
            let found = match self.loose(position)? {
                None if position < known_length && !self.folder.join(segment_name(position)).exists() => {
                    self.plug(position)?
                }
                found => found,
            };
            let Some(record) = found else { break };
            records.push(record);
        }
        Ok(self.packed(start)?.unwrap_or(records))
    }

    /// A page of records from `start` on. Missing ones before `known_length` are empty.
    pub(super) fn read(&self, start: u64, known_length: u64) -> io::Result<Vec<Vec<u8>>> {
        // Opening the folder makes an NFS client forget which names it had found missing.
        if_present(File::open(self.folder))?;
        let mut records = Vec::new();
        loop {
            let more = self.rest_of_block(start + records.len() as u64, known_length)?;
            let is_end = more.is_empty();
            records.extend(more);
            if is_end || records.len() >= PAGE || !(start + records.len() as u64).is_multiple_of(BLOCK) {
                return Ok(records);
            }
        }
    }

    pub(super) fn append(&self, position: u64, record: &str) -> io::Result<bool> {
        let path = self.folder.join(loose_name(position));
        let create = || AtomicFile::create(&path);
        let mut draft = if position == 0 { creating_in(self.folder, create)? } else { create()? };
        writeln!(draft, "{record}")?;
        let is_new = draft.commit_if_absent()?;
        if position == 0 {
            self.folder.ancestors().skip(1).take(2).try_for_each(atomic::sync_folder)?;
        }
        // A name that is taken may hold our own record, if an earlier try or its reply was cut short.
        let is_ours = is_new || self.loose(position)?.is_some_and(|found| found == record.as_bytes());
        if let Some(records) = self.packed(position)? {
            if_present(fs::remove_file(&path))?;
            return Ok(records[0] == record.as_bytes());
        }
        if is_ours && !is_new {
            atomic::sync_folder(self.folder)?;
        }
        // Half a block behind, so that nodes that keep up never need a segment. A failure leaves it to the next time.
        if is_new && position % BLOCK == BLOCK / 2 {
            let _ = self.pack_blocks_before(position / BLOCK);
        }
        Ok(is_ours)
    }

    fn pack_blocks_before(&self, current_block: u64) -> io::Result<()> {
        let survey = self.survey()?;
        let blocks = survey.loose.chunk_by(|one, other| one / BLOCK == other / BLOCK);
        for loose in blocks.filter(|loose| loose[0] / BLOCK < current_block) {
            let start = loose[0] - loose[0] % BLOCK;
            let mut segment = AtomicFile::create(&self.folder.join(segment_name(start)))?;
            for record in self.rest_of_block(start, start + BLOCK)? {
                // A line break in a damaged record would move all that follow.
                segment.write_all(record.split(|&byte| byte == b'\n').next().unwrap_or_default())?;
                segment.write_all(b"\n")?;
            }
            segment.commit_if_absent()?;
            for &position in loose {
                let _ = fs::remove_file(self.folder.join(loose_name(position)));
            }
        }
        Ok(())
    }

    pub(super) fn survey(&self) -> io::Result<Survey> {
        let mut survey = Survey { length: 0, strays: Vec::new(), loose: Vec::new() };
        let mut numbered = BTreeMap::new();
        for name in entries(self.folder)?.into_iter().filter(|name| !is_transient(name)) {
            let number = name.split('.').next().and_then(|digits| digits.parse::<u64>().ok());
            match number {
                Some(position) if name == loose_name(position) => drop(numbered.insert((position, 1), name)),
                Some(position) if name == segment_name(position) => {
                    drop(numbered.insert((position, BLOCK), name))
                }
                _ => survey.strays.push(self.folder.join(name)),
            }
        }
        for ((position, count), name) in numbered {
            if position > survey.length + WIDEST_GAP {
                survey.strays.push(self.folder.join(name));
                continue;
            }
            survey.length = survey.length.max(position + count);
            survey.loose.extend((count == 1).then_some(position));
        }
        Ok(survey)
    }

    pub(super) fn locate(&self, position: u64) -> String {
        match self.folder.join(segment_name(position)) {
            segment if segment.exists() => format!("{} line {}", segment.display(), position % BLOCK + 1),
            _ => self.folder.join(loose_name(position)).display().to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(folder: &Path, count: u64) -> Log<'_> {
        let log = Log::new(folder);
        (0..count).for_each(|position| assert!(log.append(position, &position.to_string()).unwrap()));
        log
    }

    #[test]
    fn old_records_are_packed_and_their_positions_stay_taken() {
        let folder = tempfile::tempdir().unwrap();
        let log = filled(folder.path(), 3 * BLOCK);
        assert_eq!(entries(folder.path()).unwrap().len() as u64, 2 + BLOCK);
        assert!(!log.append(5, "a writer that slept").unwrap());
        assert!(log.append(5, "5").unwrap());
        assert_eq!(log.read(5, 0).unwrap()[0], b"5");
    }

    #[test]
    fn a_gap_is_passed_over_and_closed_to_writers() {
        let folder = tempfile::tempdir().unwrap();
        let log = filled(folder.path(), 3);
        fs::remove_file(folder.path().join(loose_name(1))).unwrap();
        fs::write(folder.path().join(loose_name(999_999)), "far away").unwrap();
        let survey = log.survey().unwrap();
        assert_eq!((survey.length, survey.strays.len()), (3, 1));
        assert_eq!(log.read(0, survey.length).unwrap(), [&b"0"[..], b"", b"2"]);
        assert!(!log.append(1, "late").unwrap());
    }

    #[test]
    fn a_torn_segment_loses_only_its_tail() {
        let folder = tempfile::tempdir().unwrap();
        let log = filled(folder.path(), 2 * BLOCK);
        fs::write(folder.path().join(segment_name(0)), "0\n1\n").unwrap();
        let records = log.read(1, 0).unwrap();
        assert_eq!(
            (&records[0][..], &records[1][..], &records[BLOCK as usize - 1][..]),
            (&b"1"[..], &b""[..], &b"128"[..])
        );
    }
}
