//! Gets one result after another into its study, through outages.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster::search::flags::Place;
use muster::search::stage::{Input, bad_line};
use muster::search::streak::Streak;
use muster::search::studies::Studies;
use muster_cli::exit::Failure;
use muster_cli::output::{emit, note};
use muster_process::halt::{self, Halt};
use muster_study::config::Config;
use muster_study::{Error, Outbox, Patience, Receipt, TrialLine};

/// So many results in a row without the objective's metric mean that config and command disagree.
const MAX_INCOMPLETE: u32 = 5;
/// How long a full disk is waited out once the earlier stages have ended.
const LAST_WAIT_FOR_SPACE: Duration = Duration::from_secs(10);

/// The result that is on its way, and where it is kept once the store has failed.
struct Pending {
    store: String,
    tag: String,
    line: TrialLine,
    kept_at: Option<PathBuf>,
}

impl Pending {
    /// Puts the result into the outbox, and says what became of it.
    fn keep(&mut self) -> String {
        match Outbox::of_user().keep(&self.store, &self.tag, &self.line) {
            Ok(path) => format!(
                "The result is kept in {} until the store has it",
                self.kept_at.insert(path).display()
            ),
            Err(error) => format!(
                "Nor can it be kept here ({error}), so save this line: {}",
                serde_json::json!(self.line)
            ),
        }
    }
}

pub struct Pusher<'a> {
    place: &'a Place,
    config: Config,
    keep_best: Option<usize>,
    studies: Studies,
    pending: Arc<Mutex<Option<Pending>>>,
    patience: Patience,
    incomplete: Streak,
}

impl<'a> Pusher<'a> {
    pub fn new(place: &'a Place, keep_best: Option<usize>, halt: &Halt) -> Result<Self, Failure> {
        let pending = Arc::new(Mutex::new(None::<Pending>));
        let (shared, halt) = (Arc::clone(&pending), halt.clone());
        // The stages before this one decide how long an outage is worth sitting out.
        let patience: Patience = Arc::new(move |error, lasted| {
            let may_clear = error.is_lack_of_space() && lasted < LAST_WAIT_FOR_SPACE;
            let goes_on = (halt::has_upstream() || may_clear) && halt.reason().is_none();
            if let Some(pending) = shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .as_mut()
                .filter(|_| goes_on && lasted.is_zero())
            {
                note(format!("{error}. {}", pending.keep()));
            }
            goes_on
        });
        Ok(Self {
            place,
            config: place.load_config()?,
            keep_best,
            studies: Studies::new(place.store.clone()),
            pending,
            patience,
            incomplete: Streak::new(MAX_INCOMPLETE),
        })
    }

    fn swap_pending(&self, next: Option<Pending>) -> Option<Pending> {
        std::mem::replace(&mut self.pending.lock().unwrap_or_else(PoisonError::into_inner), next)
    }

    pub fn push(&mut self, Input { position, line }: &Input) -> Result<(), Failure> {
        let named = self.studies.address_of(line).map_err(|error| bad_line(*position, error))?;
        let address = match named.filter(|_| self.place.store.is_none()) {
            Some(address) => address,
            None => self.place.address(&self.config)?,
        };
        let tag = line
            .text("study")
            .filter(|_| self.place.study.is_none())
            .map_or_else(|| self.place.tag(&self.config), str::to_owned);
        self.swap_pending(Some(Pending {
            store: address.to_string(),
            tag: tag.clone(),
            line: line.clone(),
            kept_at: None,
        }));
        let outcome =
            self.studies.get(address, &tag, line.text("study_id"), Some(&self.patience)).and_then(|study| {
                let receipt = study.lock().record(line)?;
                Ok((study, receipt))
            });
        let (study, receipt) = match (outcome, self.swap_pending(None)) {
            (Err(error @ Error::Store { .. }), Some(mut pending)) => {
                return Err(Failure::failed(format!(
                    "{error}. {}: the next tpe-suggest here records it",
                    pending.keep()
                )));
            }
            (Err(error), _) => return Err(bad_line(*position, error)),
            (Ok(recorded), pending) => {
                let _ = pending.and_then(|pending| pending.kept_at).map(std::fs::remove_file);
                recorded
            }
        };
        let number = line.number().unwrap_or_default();
        let Receipt::Recorded(recorded) = receipt else {
            note(format!("trial {number} already has a result, which stands"));
            return Ok(());
        };
        let echoed = emit(&recorded);
        if let Some(Err(error)) = self.keep_best.map(|count| study.lock().keep_best_folders(count)) {
            note(format!("warning: a trial's folder was not deleted: {error}"));
        }
        echoed?;
        if !line.has_ended() {
            self.incomplete.count(&recorded)?;
            recorded.error().inspect(|error| note(format!("trial {number} failed: {error}")));
        }
        Ok(())
    }
}
