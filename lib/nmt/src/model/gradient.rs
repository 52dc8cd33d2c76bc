//! The gradient while a backward pass fills it.

use std::mem;
use std::ops::Range;

use crate::backend::{Backend, Floats};

/// The floats that are summed over threads and ranks at once: 4 MiB, enough to fill a network's pipe.
pub const BUCKET: usize = 1 << 20;

/// Takes a finished bucket, with its number.
pub type Receiver<'buffer, 'call, B> = &'call (dyn Fn(usize, &'buffer mut <B as Backend>::Floats) + Sync);

/// A flat buffer of sums. In an update's last pass, it gives away each bucket that no later block will add to.
pub struct Gradient<'buffer, 'call, B: Backend> {
    open: &'buffer mut B::Floats,
    receiver: Option<Receiver<'buffer, 'call, B>>,
}

impl<'buffer, 'call, B: Backend> Gradient<'buffer, 'call, B> {
    /// Passes will add to `sums`.
    pub fn new(sums: &'buffer mut B::Floats) -> Self {
        Self { open: sums, receiver: None }
    }

    /// Makes the next pass the last.
    pub fn hand_over_to(&mut self, receiver: Receiver<'buffer, 'call, B>) {
        self.receiver = Some(receiver);
    }

    /// Says that this pass adds nothing more from `offset` on.
    pub fn finish_from(&mut self, offset: usize) {
        while let (Some(receiver), Some(last)) = (self.receiver, self.open.len().checked_sub(1))
            && last / BUCKET * BUCKET >= offset
        {
            let bucket;
            (self.open, bucket) =
                mem::replace(&mut self.open, B::Floats::empty()).split_at_mut(last / BUCKET * BUCKET);
            receiver(last / BUCKET, bucket);
        }
    }

    pub(super) fn view(&mut self, range: &Range<usize>) -> &mut B::Floats {
        &mut self.open[range.clone()]
    }

    /// The first lies before the second.
    pub(super) fn views(&mut self, [first, second]: [&Range<usize>; 2]) -> [&mut B::Floats; 2] {
        let (before, rest) = self.open.split_at_mut(second.start);
        [&mut before[first.clone()], &mut rest[..second.len()]]
    }
}
