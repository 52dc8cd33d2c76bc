//! Reads a study's log from a cursor into a [`Ledger`], and appends to it.
//!
//! Now and then a writer stores the ledger as a summary, from which a new process starts. The summary is only a
//! cache: if it is damaged, or disagrees with the log, the log is read from its start.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::event::{Event, FORMAT, Record};
use crate::ledger::Ledger;
use crate::store::PAGE;
use crate::{Connection, Error, Result, Trial};

/// The summary's name among the study's files.
pub(crate) const SUMMARY: &str = "summary.json";
const EVENTS_PER_SUMMARY: u64 = 200;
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
    /// The last record's id, unless it was damaged.
    last_id: Option<String>,
    damaged: Vec<u64>,
}

#[derive(Deserialize, Serialize)]
struct Summary<L> {
    format: u32,
    cursor: Cursor,
    ledger: L,
}

pub(crate) struct Journal {
    pub connection: Connection,
    /// The study's name in the store.
    pub name: String,
    pub ledger: Ledger,
    cursor: Cursor,
    reported_damage: usize,
    is_summary_due: bool,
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
            clock: None,
            last_time: 0.0,
        }
    }

    /// Reads a log to its end. One that does not exist is empty.
    pub fn open(connection: &Connection, name: &str) -> Result<Self> {
        let mut journal = Self::at_start(connection, name);
        if let Some(summary) = journal.stored_summary() {
            (journal.cursor, journal.ledger) = (summary.cursor, summary.ledger);
        }
        let summarised = journal.cursor.events;
        journal.refresh()?;
        // The writer whose turn it was has died, or the summary was lost.
        journal.is_summary_due |= journal.cursor.events.saturating_sub(summarised) > 2 * EVENTS_PER_SUMMARY;
        Ok(journal)
    }

    fn stored_summary(&self) -> Option<Summary<Ledger>> {
        let mut bytes = Vec::new();
        self.connection.store.read_file(&self.name, SUMMARY).ok()??.read_to_end(&mut bytes).ok()?;
        let summary =
            serde_json::from_slice::<Summary<Ledger>>(&bytes).ok().filter(|summary| summary.format == FORMAT);
        if summary.is_none() {
            let place = format!("{}: the {SUMMARY} of {}", self.connection.address(), self.name);
            (self.connection.notify)(&format!(
                "{place} is damaged; skipped, with nothing lost. `tpe-study gc` rewrites it"
            ));
        }
        summary
    }

    /// Reads the whole log again, showing each trial to `visit` as it finishes.
    pub fn replay(&mut self, visit: &mut dyn FnMut(Trial)) -> Result<()> {
        (self.cursor, self.ledger) = Default::default();
        self.read_on(visit).map(drop)
    }

    /// Reads what is new, and says whether there was any.
    pub fn refresh(&mut self) -> Result<bool> {
        let before = self.cursor.position;
        self.read_on(&mut drop)?;
        Ok(self.cursor.position != before)
    }

    fn read_on(&mut self, visit: &mut dyn FnMut(Trial)) -> Result<()> {
        let mut overlap = usize::from(self.cursor.position > 0);
        loop {
            let start = self.cursor.position - overlap as u64;
            let page = self.connection.persist(|store| store.read(&self.name, start))?;
            if overlap > 0 && page.first().is_none_or(|last| xxh3_64(last) != self.cursor.last_hash) {
                self.is_summary_due = true;
                return self.replay(visit);
            }
            page[overlap..].iter().try_for_each(|bytes| self.apply(bytes, visit))?;
            if page.len() < PAGE {
                self.report_damage();
                return Ok(());
            }
            overlap = 0;
        }
    }

    fn apply(&mut self, bytes: &[u8], visit: &mut dyn FnMut(Trial)) -> Result<()> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let record = serde_json::from_slice::<Record>(bytes).ok().filter(|record| record.format == FORMAT);
        if record.is_none() {
            if let Ok(Version { format: found }) = serde_json::from_slice(bytes)
                && found > FORMAT
            {
                return Err(Error::NewerFormat { place: self.locate(self.cursor.position), found });
            }
            self.cursor.damaged.push(self.cursor.position);
        }
        self.cursor.position += 1;
        self.cursor.last_hash = xxh3_64(bytes);
        let previous =
            std::mem::replace(&mut self.cursor.last_id, record.as_ref().map(|record| record.id.clone()));
        let is_valid =
            |record: &Record| previous.is_none() || record.after.is_none() || record.after == previous;
        if let Some(Record { at, events, .. }) = record.filter(is_valid) {
            self.last_time = at;
            self.cursor.events += events.len() as u64;
            events.into_iter().filter_map(|event| self.ledger.apply(event, at)).for_each(visit);
        }
        Ok(())
    }

    fn locate(&self, position: u64) -> String {
        self.connection.store.locate(&self.name, position)
    }

    fn report_damage(&mut self) {
        if let Some([first, others @ ..]) = self.cursor.damaged.get(self.reported_damage..) {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(", as were {} more records", others.len())
            };
            (self.connection.notify)(&format!("{} is damaged and was skipped{more}", self.locate(*first)));
            self.reported_damage = self.cursor.damaged.len();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cursor.position == 0
    }

    /// The store's time, to the millisecond. A reader who may not write to the store gets this machine's.
    pub fn now(&mut self) -> f64 {
        let (time, read_at) =
            self.clock.filter(|(_, read_at)| read_at.elapsed() < CLOCK_TRUSTED_FOR).unwrap_or_else(|| {
                let local = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
                let extrapolated = self.clock.map(|(time, read_at)| time + read_at.elapsed().as_secs_f64());
                (
                    self.connection.store.now(&self.name).ok().or(extrapolated).unwrap_or_else(local),
                    Instant::now(),
                )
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
            at: self.now(),
            events,
        };
        let text = serde_json::to_string(&record).map_err(|error| Error::Refused(error.to_string()))?;
        let is_ours = self.connection.persist(|store| store.append(&self.name, position, &text))?;
        // The record counts only if the one that it follows is still there.
        let counts = is_ours
            && (position == 0 || {
                let page = self.connection.persist(|store| store.read(&self.name, position - 1))?;
                page.first().is_some_and(|last| xxh3_64(last) == last_hash)
            });
        if counts {
            self.apply(text.as_bytes(), &mut drop)?;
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
        let summary = Summary { format: FORMAT, cursor: self.cursor.clone(), ledger: &self.ledger };
        let bytes = serde_json::to_vec(&summary).map_err(|error| Error::Refused(error.to_string()))?;
        self.connection.store.write_file(&self.name, SUMMARY, &mut |file| file.write_all(&bytes))
    }
}
