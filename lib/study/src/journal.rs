//! Reads a study's log from a cursor into a [`Ledger`], and appends to it.
//!
//! Now and then a writer stores the ledger as a summary, from which a new process starts. The summary is only a
//! cache: if it is damaged, or disagrees with the log, the log is read from its start. So it is when a record shows
//! that its writer read another log than this process did, which brings all nodes to one view of any damage.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::checksum::{self, Stored};
use crate::event::{Event, FORMAT, Record};
use crate::ledger::Ledger;
use crate::store::PAGE;
use crate::{Connection, Error, Result, Trial};

/// The summary's name among the study's files.
pub(crate) const SUMMARY: &str = "summary.json";
const EVENTS_PER_SUMMARY: u64 = 200;
/// What is left for a stored value of the levels that `serde_json` reads.
const MAX_NESTING: usize = 120;
/// How long the store's time is extrapolated before the store is asked again.
const CLOCK_TRUSTED_FOR: Duration = Duration::from_secs(30);

/// How far the log has been read.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Cursor {
    /// The next record's position.
    position: u64,
    events: u64,
    /// The last record's hash, by which a log that has changed behind the cursor is noticed.
    last_hash: u64,
    /// That of all records so far.
    hash: u64,
    /// The last record's id, unless it was damaged.
    last_id: Option<String>,
    damaged: Vec<u64>,
}

#[derive(Deserialize, Serialize)]
struct Summary<C, L> {
    format: u32,
    cursor: C,
    ledger: L,
}

fn chained(hash: u64, record_hash: u64) -> u64 {
    xxh3_64_with_seed(&record_hash.to_le_bytes(), hash)
}

pub(crate) struct Journal {
    pub connection: Connection,
    /// The study's name in the store.
    pub name: String,
    pub ledger: Ledger,
    cursor: Cursor,
    reported_damage: usize,
    is_summary_due: bool,
    /// Whether the ledger began as a summary that has not been compared with the log.
    is_unaudited: bool,
    /// Whether a record's writer had read another log.
    is_disputed: bool,
    clock: Option<(f64, Instant)>,
    /// The time of the last record that this process read.
    last_time: f64,
}

impl Journal {
    fn at_start(connection: &Connection, name: &str) -> Self {
        Self {
            connection: connection.clone(),
            name: name.to_owned(),
            ledger: Ledger::default(),
            cursor: Cursor::default(),
            reported_damage: 0,
            is_summary_due: false,
            is_unaudited: false,
            is_disputed: false,
            clock: None,
            last_time: 0.0,
        }
    }

    /// Reads a log to its end. One that does not exist is empty.
    pub fn open(connection: &Connection, name: &str) -> Result<Self> {
        let mut journal = Self::at_start(connection, name);
        if let Some(summary) = journal.stored_summary() {
            (journal.cursor, journal.ledger, journal.is_unaudited) = (summary.cursor, summary.ledger, true);
        }
        let summarised = journal.cursor.events;
        journal.refresh()?;
        // The writer whose turn it was has died, or the summary was lost.
        journal.is_summary_due |= journal.cursor.events.saturating_sub(summarised) > 2 * EVENTS_PER_SUMMARY;
        Ok(journal)
    }

    /// One of another format is passed over, since the log says the same.
    fn stored_summary(&self) -> Option<Summary<Cursor, Ledger>> {
        let mut bytes = Vec::new();
        self.connection.store.read_file(&self.name, SUMMARY).ok()??.read_to_end(&mut bytes).ok()?;
        if let Stored::Checked(summary) = checksum::verify(&bytes, |summary: &Summary<_, _>| summary.format) {
            return Some(summary);
        }
        let outline = checksum::verify(&bytes, |summary: &Summary<IgnoredAny, IgnoredAny>| summary.format);
        if matches!(outline, Stored::Damaged) {
            let place = format!("{}: the {SUMMARY} of {}", self.connection.address(), self.name);
            (self.connection.notify)(&format!(
                "{place} is damaged; skipped, with nothing lost. `tpe-study gc` rewrites it"
            ));
        }
        None
    }

    /// Reads the whole log again, showing each trial to `visit` as it finishes.
    pub fn replay(&mut self, visit: &mut dyn FnMut(Trial)) -> Result<()> {
        (self.cursor, self.ledger, self.is_unaudited) = Default::default();
        self.read_on(visit)
    }

    /// Compares the summary that this began from with the log, and says whether the log had to be read in its place.
    pub fn audit(&mut self) -> Result<bool> {
        if !self.is_unaudited {
            return Ok(false);
        }
        let (mut position, mut hash) = (0, 0);
        while position < self.cursor.position {
            let page = self.connection.persist(|store| store.read(&self.name, position))?;
            let known = page.iter().take((self.cursor.position - position) as usize);
            hash = known.fold(hash, |hash, record| chained(hash, xxh3_64(record)));
            position += page.len() as u64;
            if page.len() < PAGE {
                break;
            }
        }
        self.is_unaudited = false;
        if hash == self.cursor.hash {
            return Ok(false);
        }
        self.is_summary_due = true;
        self.replay(&mut drop).map(|()| true)
    }

    /// Whether any record was skipped.
    pub fn is_damaged(&self) -> bool {
        !self.cursor.damaged.is_empty()
    }

    /// Reads what is new, and says whether there was any.
    pub fn refresh(&mut self) -> Result<bool> {
        let before = self.cursor.hash;
        self.read_on(&mut drop)?;
        Ok(self.cursor.hash != before)
    }

    fn read_on(&mut self, visit: &mut dyn FnMut(Trial)) -> Result<()> {
        let is_from_start = self.cursor.position == 0;
        let mut overlap = usize::from(!is_from_start);
        loop {
            let start = self.cursor.position - overlap as u64;
            let page = self.connection.persist(|store| store.read(&self.name, start))?;
            if overlap > 0 && page.first().is_none_or(|last| xxh3_64(last) != self.cursor.last_hash) {
                self.is_summary_due = true;
                return self.replay(visit);
            }
            for bytes in &page[overlap..] {
                let record = self.parse(bytes)?;
                self.apply(bytes, record, visit);
            }
            if std::mem::take(&mut self.is_disputed) && !is_from_start {
                self.is_summary_due = true;
                return self.replay(visit);
            }
            if page.len() < PAGE {
                self.report_damage();
                return Ok(());
            }
            overlap = 0;
        }
    }

    /// The record at the cursor; `None` if it is damaged.
    fn parse(&self, bytes: &[u8]) -> Result<Option<Record>> {
        match checksum::verify(bytes, |record: &Record| record.format) {
            Stored::Checked(record) | Stored::Unchecked(record) => Ok(Some(record)),
            Stored::Newer(found) => {
                Err(Error::NewerFormat { place: self.locate(self.cursor.position), found })
            }
            Stored::Damaged => Ok(None),
        }
    }

    fn apply(&mut self, bytes: &[u8], record: Option<Record>, visit: &mut dyn FnMut(Trial)) {
        let previous =
            std::mem::replace(&mut self.cursor.last_id, record.as_ref().map(|record| record.id.clone()));
        let is_in_place =
            |record: &Record| previous.is_none() || record.after.is_none() || record.after == previous;
        if let Some(Record { seen, at, events, .. }) = record.filter(is_in_place) {
            self.is_disputed |= seen.is_some_and(|seen| seen != self.cursor.hash);
            self.last_time = at;
            self.cursor.events += events.len() as u64;
            events.into_iter().filter_map(|event| self.ledger.apply(event, at)).for_each(visit);
        } else {
            self.cursor.damaged.push(self.cursor.position);
        }
        self.cursor.position += 1;
        self.cursor.last_hash = xxh3_64(bytes);
        self.cursor.hash = chained(self.cursor.hash, self.cursor.last_hash);
    }

    fn locate(&self, position: u64) -> String {
        self.connection.store.locate(&self.name, position)
    }

    fn report_damage(&mut self) {
        if let Some([first, others @ ..]) = self.cursor.damaged.get(self.reported_damage..) {
            let more = (!others.is_empty()).then(|| format!(", as were {} more records", others.len()));
            let more = more.unwrap_or_default();
            (self.connection.notify)(&format!("{} is damaged and was skipped{more}", self.locate(*first)));
            self.reported_damage = self.cursor.damaged.len();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cursor.position == 0
    }

    /// The store's time, to the millisecond. A reader who may not write to the store gets this machine's.
    pub fn now(&mut self) -> f64 {
        let trusted = self.clock.filter(|(_, read_at)| read_at.elapsed() < CLOCK_TRUSTED_FOR);
        let (time, read_at) = trusted.unwrap_or_else(|| {
            let local = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            let extrapolated = self.clock.map(|(time, read_at)| time + read_at.elapsed().as_secs_f64());
            let time = self.connection.store.now(&self.name).ok().or(extrapolated).unwrap_or_else(local);
            (time, Instant::now())
        });
        self.clock = Some((time, read_at));
        let now = ((time + read_at.elapsed().as_secs_f64()) * 1e3).round() / 1e3;
        // Nodes read the clock a few milliseconds apart, which must not put an effect before its cause.
        if (now..now + 1.0).contains(&self.last_time) { self.last_time } else { now }
    }

    /// Appends `events`, unless the log has grown since it was read. Either way the ledger is then up to date.
    pub fn try_append(&mut self, events: Vec<Event>) -> Result<bool> {
        let Cursor { position, last_hash, events: events_before, .. } = self.cursor;
        let events_after = events_before + events.len() as u64;
        let record = Record {
            format: FORMAT,
            id: crate::token(),
            after: self.cursor.last_id.clone(),
            seen: Some(self.cursor.hash),
            at: self.now(),
            events,
        };
        let text = checksum::append(&record);
        // A record wraps its values in more levels, and one that no node could read must not be acknowledged.
        let record = self.parse(text.as_bytes())?.ok_or(Error::TooDeep(MAX_NESTING))?;
        let is_ours = self.connection.persist(|store| store.append(&self.name, position, &text))?;
        // The record counts only if the one that it follows is still there.
        let counts = is_ours
            && (position == 0 || {
                let page = self.connection.persist(|store| store.read(&self.name, position - 1))?;
                page.first().is_some_and(|last| xxh3_64(last) == last_hash)
            });
        if counts {
            self.apply(text.as_bytes(), Some(record), &mut drop);
            self.is_summary_due |= events_before / EVENTS_PER_SUMMARY != events_after / EVENTS_PER_SUMMARY;
        } else {
            self.refresh()?;
        }
        Ok(counts)
    }

    /// Stores a summary if it is this process's turn. A failure costs later readers only time.
    pub fn summarise_if_due(&mut self) {
        if std::mem::take(&mut self.is_summary_due) {
            let _ = self.summarise().and_then(|()| self.connection.store.sweep(&self.name));
        }
    }

    pub fn summarise(&self) -> Result<()> {
        if self.ledger.definition.is_none() {
            // The summary that is there may hold the only copy.
            return Ok(());
        }
        let summary = Summary { format: FORMAT, cursor: &self.cursor, ledger: &self.ledger };
        let text = checksum::append(&summary);
        self.connection.store.write_file(&self.name, SUMMARY, &mut |file| file.write_all(text.as_bytes()))
    }
}
