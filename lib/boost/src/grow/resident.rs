//! Histograms that stay on a device.
//!
//! The device scores every threshold of every feature, and hands over only the bins of the best feature and of the
//! categorical ones. The host's search finds the same split among those few as among all.

use super::histogram::Layout;
use super::monotone::Bounds;
use super::split::Search;
use super::{Grower, OpenLeaf};
use crate::model::Split;
use crate::random::Stream;

/// How a tree's shape ranks the features.
#[derive(Clone, Copy)]
pub enum Ranking {
    /// By their best threshold in a leaf.
    Best,
    /// By a random threshold in a leaf, which tries this `share` of them.
    Random { share: f64 },
    /// By their best threshold in all leaves together.
    Level(Chances),
}

/// What sets one level of a symmetric tree apart from the others.
#[derive(Clone, Copy)]
pub struct Chances {
    pub most_thresholds: usize,
    /// Where each feature's grid starts.
    pub offsets: Stream,
    pub noises: Stream,
    pub noise: f64,
}

/// A leaf that is searched.
pub struct Searched {
    pub group: usize,
    pub bounds: Bounds,
    pub stream: Stream,
}

/// The features among which a leaf's best split is, with their cumulative bins.
pub struct Shortlist {
    pub layout: Layout,
    pub histogram: Vec<i64>,
}

/// Rows that can keep a histogram for each group.
pub trait Resident {
    /// Readies it for a tree of up to `leaves`, unless their histograms are too large.
    fn make_room(&mut self, layout: &Layout, leaves: usize, monotone: &[i8]) -> bool;

    /// Sums the histogram of group 0, unless it `is_known`, and returns the cell of all its rows.
    fn root(&mut self, is_known: bool) -> Vec<i64>;

    /// Makes `split`, and the histograms of its sides. That of the group `smaller` is summed from the rows.
    fn split_and_keep(&mut self, split: &Split, smaller: usize);

    /// One for each of the `leaves`. Those of a level have one layout.
    fn shortlists(&mut self, search: &Search, ranking: Ranking, leaves: &[Searched]) -> Vec<Shortlist>;

    /// Works out the next root from the groups' histograms, after the rows have been shifted.
    fn shift_root(&mut self);
}

impl Grower<'_> {
    /// The device, if it has this tree's histograms.
    pub(super) fn resident(&mut self) -> Option<&mut dyn Resident> {
        self.rows.as_resident().filter(|_| self.is_resident)
    }

    pub(super) fn shortlists<'l>(
        &mut self,
        search: &Search,
        ranking: Ranking,
        leaves: impl Iterator<Item = &'l OpenLeaf>,
    ) -> Option<Vec<Shortlist>> {
        let device = self.resident()?;
        let searched =
            leaves.map(|&OpenLeaf { group, bounds, stream, .. }| Searched { group, bounds, stream });
        Some(device.shortlists(search, ranking, &Vec::from_iter(searched)))
    }
}
