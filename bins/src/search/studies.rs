//! The studies that trial lines name, each opened once.

use std::collections::HashMap;
use std::time::Duration;

use muster_formats::jsonl::Object;
use muster_process::halt::Halt;
use muster_study::store::Address;
use muster_study::{Error, Patience, SharedStudy, Study, Tenancy, TrialLine};

use super::flags::variable;
use super::{connect, patience};
use muster_cli::exit::Failure;
use muster_cli::output::note;

/// A store's address, a tag and a study's id.
type Key = (String, String, Option<String>);

/// What a stage may do with a trial line.
pub enum Claim {
    /// Work on it under its lease.
    Held(SharedStudy, Tenancy),
    /// Work on it; there is no lease to keep, or no store to keep it in just now.
    Free(Option<SharedStudy>),
    /// Drop it: it is another node's by now.
    Gone,
}

/// Ends a stage's work on `line`, which gave these fields, or none if it was interrupted. Returns the line to print.
pub fn conclude(
    tenancy: Option<Tenancy>,
    line: TrialLine,
    fields: Result<Option<Object>, Failure>,
    halt: &Halt,
    limit: Duration,
) -> Result<Option<TrialLine>, Failure> {
    let made = fields.as_ref().ok().cloned().flatten().map(|fields| line.with(fields));
    // A stage that is ending takes its pipeline with it, and the lease then runs out by itself.
    let patience = patience(halt, if fields.is_ok() { limit } else { Duration::ZERO });
    let made = match tenancy {
        Some(tenancy) => tenancy.end(made, &patience).map_err(Failure::from),
        None => Ok(made),
    };
    fields.and(made).or_else(|failure| halt.reason().map_or(Err(failure), |_| Ok(None)))
}

/// A cache of open studies.
#[derive(Default)]
pub struct Studies {
    open: HashMap<Key, SharedStudy>,
    /// The store that this process was told of, whose password a line does not carry.
    own_store: Option<String>,
}

impl Studies {
    /// `own_store` is the `--store` flag, if there is one.
    pub fn new(own_store: Option<String>) -> Self {
        Self { open: HashMap::new(), own_store: own_store.or_else(|| variable("MUSTER_STORE")) }
    }

    /// The store that a line names.
    pub fn address_of(&self, line: &TrialLine) -> Result<Option<Address>, Error> {
        line.text("store").map(|named| Address::from_line(named, self.own_store.as_deref())).transpose()
    }

    /// Opens a study, or finds it open.
    pub fn get(
        &mut self,
        address: Address,
        tag: &str,
        id: Option<&str>,
        patience: Option<&Patience>,
    ) -> Result<SharedStudy, Error> {
        let key = (address.to_string(), tag.to_owned(), id.map(str::to_owned));
        if let Some(study) = self.open.get(&key) {
            return Ok(study.clone());
        }
        let mut connection = connect(address)?;
        patience.inspect(|&patience| connection.set_patience(patience.clone()));
        let study = SharedStudy::new(Study::open(&connection, tag, id)?);
        Ok(self.open.entry(key).or_insert(study).clone())
    }

    /// The study that a line names, if it names one.
    pub fn of(
        &mut self,
        line: &TrialLine,
        patience: Option<&Patience>,
    ) -> Result<Option<SharedStudy>, Error> {
        let named = self.address_of(line)?.zip(line.text("study"));
        named.map(|(address, tag)| self.get(address, tag, line.text("study_id"), patience)).transpose()
    }

    /// Takes up the line's trial.
    pub fn claim(&mut self, line: &TrialLine) -> Claim {
        let refreshed = |study: SharedStudy| {
            let outcome = study.lock().refresh();
            outcome.map(|_| study)
        };
        match (self.of(line, None).and_then(|study| study.map(refreshed).transpose()), line.number()) {
            (Ok(Some(study)), Some(number)) if !line.is_recorded() => {
                match Tenancy::begin(&study, number, line.attempt()) {
                    Some(tenancy) => Claim::Held(study, tenancy),
                    None => {
                        note(format!(
                            "trial {number} is skipped: it has been finished or handed on since this line was printed"
                        ));
                        Claim::Gone
                    }
                }
            }
            (Ok(study), _) => Claim::Free(study),
            (Err(error), _) => {
                note(format!("{error}. Going on without renewing the trial's lease"));
                Claim::Free(None)
            }
        }
    }
}
