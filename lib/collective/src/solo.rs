//! A job of one rank.

use crate::{Collective, Floats, Outbox, Reduction};

/// The collective of a process that runs alone.
#[derive(Clone, Copy, Debug)]
pub struct Solo;

impl Collective for Solo {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn all_reduce(&self, _: Reduction, _: &mut [i64]) {}

    fn sum_floats(&self, _: Floats<'_>) {}

    fn broadcast(&self, _: &mut [u8]) {}

    fn trade(&self, _: Outbox<'_, '_>, _: Vec<(usize, &mut [u8])>, _: &dyn Fn() -> bool) {}

    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        vec![bytes.to_vec()]
    }
}
