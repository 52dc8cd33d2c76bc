//! One rank's part of a table, which may be read any number of times.

use crate::{Error, Request, Table};

/// How many rows are read at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Portion {
    Whole,
    /// A few megabytes.
    Pieces,
}

type Read = dyn Fn(&[Request], Portion, &mut dyn FnMut(Table)) -> Result<(), Error> + Send + Sync;

/// One rank's part of a table. All threads read it.
pub struct Share {
    about_cells: u64,
    read: Box<Read>,
}

impl Share {
    pub(crate) fn new(
        about_cells: u64,
        read: impl Fn(&[Request], Portion, &mut dyn FnMut(Table)) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self { about_cells, read: Box::new(read) }
    }

    pub(crate) fn visit(
        &self,
        requests: &[Request],
        portion: Portion,
        visit: &mut dyn FnMut(Table),
    ) -> Result<(), Error> {
        (self.read)(requests, portion, visit)
    }

    /// A guess at how many cells [`Share::read`] would put in memory.
    pub fn about_cells(&self) -> u64 {
        self.about_cells
    }

    /// Reads the requested columns.
    pub fn read(&self, requests: &[Request]) -> Result<Table, Error> {
        let mut whole = Table::default();
        self.visit(requests, Portion::Whole, &mut |table| whole = table)?;
        Ok(whole)
    }

    /// The same in constant memory: `visit` gets the rows in order, a few megabytes at a time.
    pub fn read_pieces(&self, requests: &[Request], visit: &mut dyn FnMut(Table)) -> Result<(), Error> {
        self.visit(requests, Portion::Pieces, visit)
    }

    /// As [`Share::read`], in less memory: the first `dropped` requests need not keep their numbers, though all else is
    /// known of them. `visit` may first see each piece whole, with the number of its first row.
    pub fn survey(
        &self,
        requests: &[Request],
        dropped: usize,
        visit: &mut dyn FnMut(&Table, usize),
    ) -> Result<Table, Error> {
        if self.about_cells == 0 {
            return self.read(requests);
        }
        let mut whole = Table::empty(requests.len());
        self.read_pieces(requests, &mut |piece| {
            visit(&piece, whole.rows());
            whole.append_sparingly(piece, dropped);
        })?;
        Ok(whole.finished())
    }
}
