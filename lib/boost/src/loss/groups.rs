//! Groups of rows that span ranks, and their exact sums.

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

use crate::Rows;
use crate::exact::{self, PASS_ROWS, SMALL_BITS};
use crate::random::{Purpose, Stream};

/// One or more ways to divide the same rows. All ranks number the groups alike.
pub struct Groups {
    /// For each way, each row's group. Groups are numbered through all ways.
    pub members: Vec<Vec<u32>>,
    count: usize,
    /// What a term may have, so that the sum of all rows fits.
    bits: i32,
}

impl Groups {
    /// Each of `ways` names the columns whose values together make a group; none make one group of all rows.
    pub fn new<'a>(
        rows: &Rows,
        ways: impl IntoIterator<Item = &'a [String]>,
        collective: &dyn Collective,
    ) -> Self {
        let mut count = 0;
        let number = |columns: &[String]| {
            let columns = Vec::from_iter(columns.iter().map(|column| rows.group_keys(column)));
            let stream = Stream::new(0, Purpose::Groups);
            let key = |row: usize| columns.iter().fold(stream, |key, column| key.fork(column[row])).bits(0);
            let keys: Vec<u64> = (0..rows.count()).into_par_iter().with_min_len(PASS_ROWS).map(key).collect();
            let distinct = |mut keys: Vec<u64>| {
                keys.par_sort_unstable();
                keys.dedup();
                keys
            };
            let (all, first) = (distinct(collective.gather(distinct(keys.clone())).concat()), count);
            count += all.len();
            keys.par_iter().map(|key| (first + all.partition_point(|other| other < key)) as u32).collect()
        };
        let members = ways.into_iter().map(number).collect();
        let total_rows = collective.reduce(Reduction::Sum, rows.count() as i64);
        Self { members, count, bits: SMALL_BITS.min(total_rows.leading_zeros() as i32 - 2) }
    }

    /// Each group's sum of `values` over all ranks, in one allreduce. All are NaN if a value is not finite.
    pub fn sums(&self, values: &[f64], collective: &dyn Collective) -> Vec<f64> {
        let largest = exact::largest(values, collective);
        if largest >= exact::size_key(f64::INFINITY) {
            return vec![f64::NAN; self.count];
        }
        let (scale, mut sums) = (exact::scale_for(largest, self.bits), vec![0; self.count]);
        for members in &self.members {
            for (&group, value) in members.iter().zip(values) {
                sums[group as usize] += exact::round(value * scale);
            }
        }
        collective.all_reduce(Reduction::Sum, &mut sums);
        sums.into_iter().map(|sum| sum as f64 / scale).collect()
    }

    /// Replaces each row's value by the sum of its group in the first way.
    pub fn spread_sums(&self, values: &mut [f64], collective: &dyn Collective) {
        let sums = self.sums(values, collective);
        values.iter_mut().zip(&self.members[0]).for_each(|(value, &group)| *value = sums[group as usize]);
    }
}
