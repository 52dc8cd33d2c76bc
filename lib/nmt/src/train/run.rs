//! The ways to run a trainer: to its end, or one half of an update at a time.

use std::path::{Path, PathBuf};
use std::time::Instant;

use muster_collective::Reduction;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Record, Tally};
use super::session::{Ending, Session};
use super::start::Origin;
use super::trainer::{Rank, Trainer};
use crate::{Error, Observer, Purpose};

/// A gradient in a file. Those of all ranks are to be summed, with their numbers.
#[derive(Debug, Serialize, Deserialize)]
pub struct WrittenGradient {
    /// The state that it is of. It is text, so that it is compared and not summed.
    pub step: String,
    /// The file.
    pub gradient: PathBuf,
    /// Summed over the labels.
    pub loss: f64,
    /// How many it is of.
    pub labels: u64,
}

impl Trainer {
    /// Trains alone, on the CPU, until a limit is reached or the observer wants a stop.
    pub fn run(&self, observer: &dyn Observer) -> Result<Ending, Error> {
        self.run_as(Rank::default(), observer)
    }

    /// The same as one `rank` of several, which all call it together.
    pub fn run_as(&self, rank: Rank<'_>, observer: &dyn Observer) -> Result<Ending, Error> {
        let collective = rank.collective;
        let mut session = Session::open(self, rank, collective.rank() == 0, observer)?;
        session.announce()?;
        session.validate_given_weights()?;
        while !session.is_finished() {
            let began = Instant::now();
            let mut wishes = [observer.wants_stop(), session.is_long_unsaved()].map(i64::from);
            collective.all_reduce(Reduction::Max, &mut wishes);
            match wishes {
                [1, _] => return session.pause(),
                [_, 1] => {
                    session.save()?;
                    continue;
                }
                _ => {}
            }
            let agreeing = began.elapsed();
            let mut update = session.learner.update(collective)?;
            update.waited += agreeing;
            session.after_update(update, began)?;
        }
        session.finish()
    }

    /// Writes to `path` the gradient of the `rank`'s share of the next update, unless training is over.
    pub fn write_gradient(
        &self,
        path: &Path,
        rank: Rank<'_>,
        observer: &dyn Observer,
    ) -> Result<Option<WrittenGradient>, Error> {
        let mut session = Session::open(self, rank, false, observer)?;
        if session.origin != Origin::Checkpoint && self.seed.is_none() {
            return Err(Error::NoSeed);
        } else if session.is_finished() {
            return Ok(None);
        }
        session.outputs.files.check_output(Purpose::Gradient, path)?;
        let Tally { loss, labels } = session.learner.write_gradient(path)?;
        Ok(Some(WrittenGradient {
            step: next_step(&session.learner.record),
            gradient: path.into(),
            loss,
            labels,
        }))
    }

    /// Makes the next update from the `sum` of all ranks' gradients, and saves it.
    pub fn apply_gradient(
        &self,
        sum: WrittenGradient,
        rank: Rank<'_>,
        observer: &dyn Observer,
    ) -> Result<Ending, Error> {
        let WrittenGradient { step, gradient, loss, labels } = sum;
        let mut session = Session::open(self, rank, true, observer)?;
        let began = Instant::now();
        let next = next_step(&session.learner.record);
        if step != next {
            return Err(Error::StaleGradient { found: step, next });
        }
        session.outputs.add_inputs([gradient.clone()])?;
        session.validate_given_weights()?;
        let update = session.learner.apply_gradient(&gradient, Tally { loss, labels })?;
        session.after_update(update, began)?;
        if session.is_finished() { session.finish() } else { session.pause() }
    }
}

fn next_step(Record { clock, seed, corpus, .. }: &Record) -> String {
    let text = corpus.texts[0] ^ corpus.texts[1].rotate_left(1);
    format!("update {} of seed {seed} on corpus {text:x}", clock.updates + 1)
}
