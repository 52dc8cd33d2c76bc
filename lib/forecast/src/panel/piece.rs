//! Some rows of a table, in a form that ranks can exchange.

use muster_collective::Collective;
use muster_table::{Request, Share, Table};
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Default, Serialize, Deserialize)]
pub struct Piece {
    /// For each request, a number for each row or the position of its word.
    pub columns: Vec<Vec<f64>>,
    pub words: Vec<Vec<String>>,
}

impl Piece {
    pub fn of(table: &Table, width: usize) -> Self {
        let words = |column| table.words(column).iter().map(|(word, _)| word.clone()).collect();
        Self {
            columns: (0..width).map(|column| table.values(column)).collect(),
            words: (0..width).map(words).collect(),
        }
    }
}

/// Calls `visit` with every piece of every rank's `share`, until that fails.
pub fn exchange(
    share: Option<(&Share, &[Request])>,
    collective: &dyn Collective,
    mut visit: impl FnMut(Piece) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut outcome = Ok(());
    // `false` once no rank has a piece left.
    let mut round = |own: Option<Piece>| {
        let all = if collective.size() == 1 { vec![own] } else { collective.gather(own) };
        let has_more = all.iter().any(Option::is_some);
        for piece in all.into_iter().flatten() {
            if outcome.is_ok() {
                outcome = visit(piece);
            }
        }
        has_more
    };
    if let Some((share, requests)) = share {
        share.read_pieces(requests, &mut |table| _ = round(Some(Piece::of(&table, requests.len()))))?;
    }
    while round(None) {}
    outcome
}
