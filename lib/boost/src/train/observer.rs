//! The caller's part in a training.

use std::io;

use crate::{Schema, Summary};

/// What to do before the next tree. Of the ranks' wishes, the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    GoOn,
    /// Write a checkpoint.
    Save,
    /// Write one, and end in [`Error::Stopped`](crate::Error::Stopped).
    Stop,
}

/// Follows a training, and keeps its checkpoint. All ranks' observers are called together. `()` does nothing.
#[allow(unused_variables)]
pub trait Observer {
    /// Told once the plan is found to fit the table, which has so many `rows` on all ranks.
    fn started(&mut self, schema: &Schema, rows: u64) {}

    /// The checkpoint to go on from, or nothing. Rank 0's counts.
    fn load_checkpoint(&mut self) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Told once if there was one: how many trees of the first fit it gave, or `None` if it is of no use.
    fn found_checkpoint(&mut self, trees: Option<usize>) -> io::Result<()> {
        Ok(())
    }

    /// Asked before each tree.
    fn next_action(&mut self) -> Action {
        Action::GoOn
    }

    /// Takes a checkpoint that was asked for.
    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// Told after each of the model's own `trees`. The `summary` takes time, and all ranks ask for it or none.
    fn grew(&mut self, trees: usize, summary: &dyn Fn() -> Summary) {}
}

impl Observer for () {}
