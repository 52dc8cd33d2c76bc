//! What the features add to the forecasts of a sample of a table's rows.

use crate::data::Observed;
use crate::model::Forecaster;
use crate::random::{Purpose, Stream};
use crate::{Explainer, Omissions, Rows};

/// The sample has from half as many rows to about so many.
const MOST_ROWS: u64 = 1000;

/// One sampled row.
#[derive(Clone, Debug)]
pub struct Explained {
    /// One for each feature.
    pub cells: Vec<Observed>,
    /// [sums, features]
    pub contributions: Vec<f64>,
    /// The row stays in the sample until that has been halved more often than this.
    halvings: u32,
}

/// Gathers a sample of [`Explained`] rows, which batches do not change.
pub struct Sampler<'a> {
    explainer: Explainer<'a>,
    seen: u64,
    pub rows: Vec<Explained>,
}

impl<'a> Sampler<'a> {
    pub fn new(explainer: Explainer<'a>) -> Self {
        Self { explainer, seen: 0, rows: Vec::new() }
    }

    pub fn add(&mut self, rows: &Rows, forecaster: &Forecaster) {
        let (first, stream) = (self.seen, Stream::new(0, Purpose::Thinning));
        self.seen += rows.count() as u64;
        let needed = self.seen.div_ceil(MOST_ROWS).next_power_of_two().ilog2();
        let halvings = |row: usize| stream.bits(first + row as u64).trailing_zeros();
        self.rows.retain(|row| row.halvings >= needed);
        let kept = rows.subset(|row| halvings(row) >= needed);
        let contributions =
            self.explainer.contributions(&kept, &forecaster.outlook(&kept, &mut Omissions::default()));
        let columns =
            Vec::from_iter((0..kept.features()).map(|feature| kept.observed(feature, &kept.handles)));
        let levels = (0..rows.count()).map(halvings).filter(|&own| own >= needed);
        for (row, (own, halvings)) in contributions.chunks(self.explainer.width()).zip(levels).enumerate() {
            let cells = columns.iter().map(|column| column[row]).collect();
            self.rows.push(Explained { cells, contributions: own.to_vec(), halvings });
        }
    }
}
