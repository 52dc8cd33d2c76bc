//! The studies that trial lines name, each opened once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::store::Address;
use crate::{Attempt, Connection, Error, Notify, Patience, Result, SharedStudy, Study, TrialLine, outbox};

/// A cache of open studies.
pub struct Studies {
    /// By a store's address, a tag and a study's id.
    open: HashMap<(String, String, Option<String>), SharedStudy>,
    own_store: Option<String>,
    notify: Notify,
}

impl Studies {
    /// `own_store` is the store that this process was told of, whose password a line does not carry.
    pub fn new(own_store: Option<String>, notify: Notify) -> Self {
        Self { open: HashMap::new(), own_store, notify }
    }

    /// The store that a line names.
    pub fn address_of(&self, line: &TrialLine) -> Result<Option<Address>> {
        line.text("store").map(|named| Address::from_line(named, self.own_store.as_deref())).transpose()
    }

    fn get(
        &mut self,
        address: Address,
        tag: &str,
        id: Option<&str>,
        patience: Option<&Patience>,
    ) -> Result<SharedStudy> {
        let key = (address.to_string(), tag.to_owned(), id.map(str::to_owned));
        if let Some(study) = self.open.get(&key) {
            return Ok(study.clone());
        }
        let mut connection = Connection::open(address, self.notify.clone())?;
        connection.patience = patience.cloned();
        let study = SharedStudy(Arc::new(Mutex::new(Study::open(&connection, tag, id)?)));
        Ok(self.open.entry(key).or_insert(study).clone())
    }

    /// The study that a line names, if it names one, as it is now.
    pub fn of(&mut self, line: &TrialLine, patience: Option<&Patience>) -> Result<Option<SharedStudy>> {
        let Some((address, tag)) = self.address_of(line)?.zip(line.text("study")) else { return Ok(None) };
        let study = self.get(address, tag, line.text("study_id"), patience)?;
        study.lock().refresh()?;
        Ok(Some(study))
    }

    /// Takes up the line's trial; `None` if it is another node's by now.
    pub fn attempt(&mut self, line: &TrialLine) -> Option<Attempt> {
        let study = self.of(line, None).unwrap_or_else(|error| {
            (self.notify)(&format!("{error}. Going on without renewing the trial's lease"));
            None
        });
        study.map_or(Some(Attempt::default()), |study| Attempt::begin(study, line))
    }

    /// [Records](Study::record) a result in the study `tag` of `address`.
    /// While that store fails, the result is kept on this machine,
    /// where [`Study::deliver_kept_results`] finds it if `patience` ends first.
    pub fn push(
        &mut self,
        address: Address,
        tag: &str,
        line: &TrialLine,
        patience: &Patience,
    ) -> Result<(SharedStudy, Option<TrialLine>)> {
        let kept_at = Arc::new(OnceLock::new());
        let keep = {
            let (prefix, line, kept_at) = (outbox::prefix(&address, tag), line.clone(), kept_at.clone());
            move || match outbox::keep(&prefix, &line) {
                Ok(path) => format!(
                    "The result is kept in {} until the store has it",
                    kept_at.get_or_init(|| path).display()
                ),
                Err(error) => format!(
                    "Nor can it be kept here ({error}), so save this line: {}",
                    serde_json::json!(line)
                ),
            }
        };
        let keeping: Patience = {
            let (patience, keep, notify) = (patience.clone(), keep.clone(), self.notify.clone());
            Arc::new(move |error, lasted| {
                let goes_on = patience(error, lasted);
                (goes_on && lasted.is_zero()).then(|| notify(&keep()));
                goes_on
            })
        };
        let outcome = self.get(address, tag, line.text("study_id"), Some(&keeping)).and_then(|study| {
            study.lock().set_patience(keeping);
            let receipt = study.lock().record(line);
            study.lock().set_patience(patience.clone());
            Ok((study, receipt?))
        });
        match outcome {
            Err(error @ Error::Store { .. }) => Err(Error::Undelivered { cause: error.into(), fate: keep() }),
            outcome => outcome.inspect(|_| drop(kept_at.get().map(std::fs::remove_file))),
        }
    }
}
