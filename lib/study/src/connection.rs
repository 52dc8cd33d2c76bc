//! An open store, with a way to tell the user things and to sit out an outage.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::store::{Address, Notify, Store};
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Given a store's error and how long it has lasted (zero at first), says whether to try again.
pub type Patience = Arc<dyn Fn(&Error, Duration) -> bool + Send + Sync>;

/// Runs an operation until it succeeds, fails for good, or `patience` ends.
pub fn persist<T>(patience: Option<&Patience>, mut operation: impl FnMut() -> Result<T>) -> Result<T> {
    let mut failing_since: Option<Instant> = None;
    loop {
        let lasted = failing_since.map_or(Duration::ZERO, |since| since.elapsed());
        match operation() {
            Err(error @ Error::Store { may_pass: true, .. })
                if patience.is_some_and(|goes_on| goes_on(&error, lasted)) =>
            {
                failing_since.get_or_insert_with(Instant::now);
                std::thread::sleep(lasted.clamp(FIRST_PAUSE, LONGEST_PAUSE));
            }
            outcome => return outcome,
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Health {
    #[default]
    Sound,
    Failing,
    RecoveredAt(Instant),
}

/// A handle on a store. Clones share the connection.
#[derive(Clone)]
pub struct Connection {
    address: Address,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) notify: Notify,
    pub(crate) patience: Option<Patience>,
    health: Arc<Mutex<Health>>,
}

impl Connection {
    /// Opens the store. Errors are final until [`Connection::set_patience`] says otherwise.
    pub fn open(address: Address, notify: Notify) -> Result<Self> {
        Ok(Self {
            store: address.open(notify.clone())?,
            address,
            notify,
            patience: None,
            health: Arc::default(),
        })
    }

    /// Where the store is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Makes this handle retry failed operations while `patience` allows.
    pub fn set_patience(&mut self, patience: Patience) {
        self.patience = Some(patience);
    }

    /// Runs an operation once, and remembers a failure.
    pub(crate) fn attempt<T>(&self, operation: impl FnOnce(&dyn Store) -> Result<T>) -> Result<T> {
        let outcome = operation(&*self.store);
        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        *health = match (&outcome, *health) {
            (Err(_), _) => Health::Failing,
            (Ok(_), Health::Failing) => Health::RecoveredAt(Instant::now()),
            (Ok(_), before) => before,
        };
        outcome
    }

    /// Runs an operation until it succeeds or patience ends.
    pub(crate) fn persist<T>(&self, mut operation: impl FnMut(&dyn Store) -> Result<T>) -> Result<T> {
        let mut tries = 0;
        let outcome = persist(self.patience.as_ref(), || {
            tries += 1;
            self.attempt(&mut operation)
        });
        if outcome.is_ok() && tries > 1 {
            (self.notify)(&format!("{} works again", self.address));
        }
        outcome
    }

    /// Whether the store is failing, or was within the last `period`.
    pub(crate) fn failed_within(&self, period: Duration) -> bool {
        match *self.health.lock().unwrap_or_else(PoisonError::into_inner) {
            Health::Sound => false,
            Health::Failing => true,
            Health::RecoveredAt(at) => at.elapsed() < period,
        }
    }
}
