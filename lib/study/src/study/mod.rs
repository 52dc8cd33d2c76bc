//! An open study. Each submodule adds one group of things that a node can do with it.

mod control;
mod diagnosis;
mod evidence;
mod extending;
mod folders;
mod importing;
mod listing;
mod opening;
mod remote;
mod reserving;
mod reshaping;
mod results;
mod running;
mod status;

use std::time::Instant;

use muster_search::Judge;

use crate::event::Event;
use crate::journal::Journal;
use crate::ledger::Ledger;
use crate::store::Address;
use crate::{Definition, Error, Holder, Lease, Patience, Result, TrialLine, wakeup};
pub use diagnosis::{Diagnosis, FailureGroup};
pub use extending::Extension;
pub use folders::Usage;
pub use importing::Import;
pub use listing::History;
pub use remote::{Answer, Request};
pub use reserving::{Offer, Scope, Wait, Worker, preview};
pub use status::{Ending, Status};

/// One process's view of a study. It is as fresh as the last call that could fail.
pub struct Study {
    journal: Journal,
    /// A copy of the ledger's, which has none while its record is damaged.
    definition: Definition,
    leases_checked: Option<Instant>,
    /// The trials whose folders were last kept.
    best_so_far: Option<folders::BestSoFar>,
}

impl Study {
    /// The study's settings.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The tag that opens it.
    pub fn tag(&self) -> &str {
        self.ledger().archived_as.as_deref().unwrap_or(&self.definition.tag)
    }

    /// Its store.
    pub fn address(&self) -> &Address {
        self.journal.connection.address()
    }

    /// Makes later calls retry the store while `patience` allows.
    pub fn set_patience(&mut self, patience: Patience) {
        self.journal.connection.set_patience(patience);
    }

    /// Judges results on the study's own scale.
    pub fn judge(&self) -> Judge<'_> {
        Judge { goal: &self.definition.goal, anchors: &self.ledger().anchors }
    }

    /// Whether `line` is from this study, and not from another that had its tag.
    pub(crate) fn issued(&self, line: &TrialLine) -> bool {
        line.text("study_id").is_none_or(|id| id == self.definition.id)
    }

    /// Reads what other nodes have done, and says whether there was anything.
    pub fn refresh(&mut self) -> Result<bool> {
        let has_changed = self.journal.refresh()?;
        if has_changed {
            self.adopt_definition()?;
        }
        Ok(has_changed)
    }

    /// Makes sure that the log bears out the summary that this view began from. Says whether the view changed.
    fn audit(&mut self) -> Result<bool> {
        let has_changed = self.journal.audit()?;
        if has_changed {
            self.adopt_definition()?;
            self.restore_definition();
            self.journal.summarise_if_due();
        }
        Ok(has_changed)
    }

    /// Writes the definition again if its record is damaged. A reader who may not write leaves that to another.
    fn restore_definition(&mut self) {
        while self.ledger().definition.is_none() && self.try_commit(Vec::new()).is_ok() {}
    }

    /// Takes a new lease, and keeps it alive.
    pub fn take_lease(&self, holder: Holder) -> Result<Lease> {
        let Journal { connection, name, .. } = &self.journal;
        connection.persist(|store| store.renew(name, &holder.lease, holder.duration()))?;
        Ok(Lease::keep(connection, name, holder, true))
    }

    /// Keeps alive the lease of an attempt that another process reserved; `None` if the attempt is not held.
    pub fn share_lease(&self, number: u64, attempt: Option<u32>) -> Option<Lease> {
        let Some(holder) = self.holder_of(number, attempt).cloned() else {
            let reason = "it has been finished or handed on since this line was printed";
            self.notify(&format!("trial {number} is skipped: {reason}"));
            return None;
        };
        // A holder that stays has been renewing it too.
        let is_fresh = holder.stays;
        Some(Lease::keep(&self.journal.connection, &self.journal.name, holder, is_fresh))
    }

    /// Ends a lease early. If the store fails, it still runs out.
    pub fn end_lease(&self, holder: &Holder) {
        let _ = self.journal.connection.attempt(|store| store.release(&self.journal.name, &holder.lease));
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.journal.ledger
    }

    pub(crate) fn notify(&self, message: &str) {
        (self.journal.connection.notify)(message);
    }

    fn live_leases(&self) -> Result<Vec<String>> {
        self.journal.connection.persist(|store| store.live_leases(&self.journal.name))
    }

    fn adopt_definition(&mut self) -> Result<()> {
        match &self.journal.ledger.definition {
            Some(definition) if *definition != self.definition => self.definition = definition.clone(),
            None if self.journal.is_empty() => {
                let (tag, store) = (self.tag().to_owned(), self.address().to_string());
                return Err(Error::Deleted { tag, store, how: "it was deleted while this node ran" });
            }
            _ => {}
        }
        Ok(())
    }

    /// Appends `events` if nothing has happened since they were decided on, and wakes the holders that they affect.
    fn try_commit(&mut self, mut events: Vec<Event>) -> Result<bool> {
        if self.ledger().definition.is_none() {
            events.insert(0, Event::Defined(Box::new(self.definition.clone())));
        }
        let affected = |event: &Event| match event {
            Event::Finished(trial) => Some((trial.number, true)),
            Event::Released { number, .. } => Some((*number, true)),
            Event::Uploaded { number, .. } | Event::Measured { number, .. } => Some((*number, false)),
            _ => None,
        };
        let holder_of =
            |(number, ends): (u64, bool)| Some((self.ledger().open.get(&number)?.holder.clone()?, ends));
        let holders: Vec<(Holder, bool)> = events.iter().filter_map(affected).filter_map(holder_of).collect();
        let is_committed = self.journal.try_append(events)?;
        self.adopt_definition()?;
        for (holder, has_ended) in holders.iter().filter(|_| is_committed) {
            wakeup::send(&holder.lease, None);
            if *has_ended && !holder.stays {
                self.end_lease(holder);
            }
        }
        Ok(is_committed)
    }

    /// Commits the events that `decide` gives once what is new has been read.
    fn commit<E: IntoIterator<Item = Event>>(&mut self, decide: impl Fn(&Self) -> E) -> Result<()> {
        self.transact(|study| Ok((Vec::from_iter(decide(study)), ())))
    }

    /// Reads what is new, and then [settles](Study::settle).
    fn transact<T>(&mut self, decide: impl FnMut(&mut Self) -> Result<(Vec<Event>, T)>) -> Result<T> {
        self.refresh()?;
        self.settle(decide)
    }

    /// Asks `decide` for events and an answer, again after each race that is lost, until the events are committed.
    fn settle<T>(&mut self, mut decide: impl FnMut(&mut Self) -> Result<(Vec<Event>, T)>) -> Result<T> {
        loop {
            let (events, answer) = decide(self)?;
            if events.is_empty() || self.try_commit(events)? {
                self.journal.summarise_if_due();
                return Ok(answer);
            }
        }
    }
}
