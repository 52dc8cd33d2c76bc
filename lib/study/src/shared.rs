//! Results that one node computes for all that use a store, such as a calibration.
//!
//! Leases keep nodes from doing the work twice. The first position of a log decides whose result counts if they did.

use std::io::Read;
use std::time::Duration;

use crate::{Connection, Error, Holder, Lease, Result};

/// How the store's name for a result starts. No tag gives such a name.
pub(crate) const PREFIX: &str = "shared~result-";
const LEASE: Duration = Duration::from_secs(6);

/// A result under a key of letters, digits and hyphens.
pub struct SharedResult<'a> {
    connection: &'a Connection,
    name: String,
}

impl<'a> SharedResult<'a> {
    /// The key must name everything that the result depends on.
    pub fn new(connection: &'a Connection, key: &str) -> Self {
        Self { connection, name: format!("{PREFIX}{key}") }
    }

    /// The result. This node computes it unless another has, or is doing so, in which case `waits` is called.
    pub fn get_or_compute<E: From<Error>>(
        &self,
        waits: impl FnOnce(),
        compute: impl FnOnce() -> std::result::Result<Vec<u8>, E>,
    ) -> std::result::Result<Vec<u8>, E> {
        let (holder, mut waits) = (Holder::new(LEASE, true), Some(waits));
        loop {
            if let Some(result) = self.read()? {
                return Ok(result);
            }
            if self.takes_turn(&holder)? {
                break;
            }
            waits.take().into_iter().for_each(|waits| waits());
            // Two nodes that stepped back together must not come back together.
            std::thread::sleep(Duration::from_millis(rand::random_range(100..600)));
        }
        let lease = Lease::keep(self.connection, &self.name, holder.clone(), true);
        // The last holder may have finished between our look and our turn.
        let outcome = match self.read()? {
            Some(result) => Ok(result),
            None => compute().and_then(|result| Ok(self.publish(&holder.lease, result)?)),
        };
        drop(lease);
        // A lease that stays runs out by itself.
        let _ = self.connection.attempt(|store| store.release(&self.name, &holder.lease));
        outcome
    }

    /// Announces this node, and steps back unless it is then alone.
    fn takes_turn(&self, holder: &Holder) -> Result<bool> {
        self.connection.persist(|store| {
            let is_alone = || Ok(store.live_leases(&self.name)?.iter().all(|lease| *lease == holder.lease));
            let has_turn =
                is_alone()? && store.renew(&self.name, &holder.lease, LEASE).and_then(|()| is_alone())?;
            if !has_turn {
                store.release(&self.name, &holder.lease)?;
            }
            Ok(has_turn)
        })
    }

    fn read(&self) -> Result<Option<Vec<u8>>> {
        self.connection.persist(|store| {
            let Some(record) = store.read(&self.name, 0)?.into_iter().next() else { return Ok(None) };
            let lost = |reason: String| Error::Store {
                place: store.locate(&self.name, 0),
                reason,
                cure: "delete that record, and run this again",
                may_pass: false,
            };
            let file =
                serde_json::from_slice::<String>(&record).ok().filter(|file| !file.contains(['/', '.']));
            let file = file.map(|file| store.read_file(&self.name, &file)).transpose()?.flatten();
            let mut result = Vec::new();
            let mut file = file.ok_or_else(|| lost("the result that it names is gone".to_owned()))?;
            file.read_to_end(&mut result).map_err(|error| lost(error.to_string()))?;
            Ok(Some(result))
        })
    }

    fn publish(&self, file: &str, result: Vec<u8>) -> Result<Vec<u8>> {
        let is_first = self.connection.persist(|store| {
            store.write_file(&self.name, file, &mut |output| output.write_all(&result))?;
            store.append(&self.name, 0, &serde_json::Value::from(file).to_string())
        })?;
        Ok(if is_first { result } else { self.read()?.unwrap_or(result) })
    }
}
