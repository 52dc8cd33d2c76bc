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

/// How many trees a training has grown. Among more than two classes, one for each counts as one.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Those of a plain run's model. A fit that chooses counts all that it has tried, and those of its folds as one.
    pub trees: usize,
    /// How many of them are new since the last report.
    pub added: usize,
    /// At most how many a plain run still needs, or about how many a fit that chooses does, once it can tell.
    pub trees_left: Option<usize>,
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

    /// Told once if there was one: how many trees it gave, or `None` if it is of no use.
    fn found_checkpoint(&mut self, trees: Option<usize>) -> io::Result<()> {
        Ok(())
    }

    /// Asked before each tree, or each few.
    fn next_action(&mut self) -> Action {
        Action::GoOn
    }

    /// Takes a checkpoint that was asked for.
    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// Told after each tree, or each few. The `summary` takes time, and all ranks ask for it or none.
    fn grew(&mut self, progress: Progress, summary: &mut dyn FnMut() -> Summary) {}
}

impl Observer for () {}
