//! The labelled rows of a table that is read batch by batch, without its totals.

use muster_collective::Solo;
use muster_table::{Label, Request, Source, Table};

use super::sums::Sums;
use super::{amounts, find, label_requests, labels};
use crate::data::Rows;
use crate::{Error, Schema};

impl Rows {
    /// The rows with a target, of a `source` whose `requests` start with [`Schema::labelled_requests`].
    ///
    /// Totals are left out of a table of one batch. In a longer one they show too late for that, and are an error.
    pub fn batches(
        source: Source,
        mut requests: Vec<Request>,
        schema: &Schema,
    ) -> impl Iterator<Item = Result<Self, Error>> {
        requests.extend(label_requests(&source, &requests));
        let (file, target) = (source.file().to_owned(), schema.features.len());
        let (mut tables, mut sums) = (source.batches(requests.clone()).peekable(), None::<RunningSums>);
        std::iter::from_fn(move || {
            let table = tables.next()?;
            let is_last = tables.peek().is_none();
            Some(table.map_err(Error::from).and_then(|mut table| {
                if is_last && sums.is_none() {
                    let totals = find(&mut table, &requests, target, true, &file, &Solo)?;
                    return Ok(Self::labelled(table, schema, &totals));
                }
                let sums = sums.get_or_insert(RunningSums::EMPTY);
                if !sums.add(&table, &requests, target) || is_last && sums.shows_totals() {
                    return Err(Error::LateTotal { file: file.clone() });
                }
                Ok(Self::labelled(table, schema, &[]))
            }))
        })
    }
}

/// The targets so far: of the last row, and of the earlier ones with and without the label of a total.
struct RunningSums {
    last: Option<(f64, bool)>,
    labelled: Sums,
    others: Sums,
}

impl RunningSums {
    const EMPTY: Self = Self { last: None, labelled: Sums::NONE, others: Sums::NONE };

    /// `false` if a label stands among numbers or dates.
    fn add(&mut self, table: &Table, requests: &[Request], target: usize) -> bool {
        let labels = labels(table, requests);
        for (row, value) in
            amounts(table, target).into_iter().enumerate().filter(|(_, value)| !value.is_nan())
        {
            let is_labelled = labels.get(row).is_some_and(|&label| label > Some(Label::Statistic));
            if let Some((value, is_labelled)) = self.last.replace((value, is_labelled)) {
                let sums = if is_labelled { &mut self.labelled } else { &mut self.others };
                *sums = sums.with(value);
            }
        }
        (0..requests.len()).all(|column| table.labels(column).is_empty())
    }

    fn shows_totals(&self) -> bool {
        let Some((value, is_labelled)) = self.last else { return false };
        let last = Sums::NONE.with(value);
        let (labelled, others) = if is_labelled {
            (self.labelled.and(last), self.others)
        } else {
            (self.labelled, self.others.and(last))
        };
        last.evidence(self.others.and(self.labelled), is_labelled) > 1 || labelled.evidence(others, true) > 1
    }
}
