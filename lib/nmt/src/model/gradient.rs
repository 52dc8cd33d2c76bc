//! The gradient while a backward pass fills it.

use std::mem;
use std::ops::Range;

/// The floats that are summed over threads and ranks at once: 4 MiB, enough to fill a network's pipe.
pub const BUCKET: usize = 1 << 20;

/// Takes a finished bucket, with its number.
pub type Receiver<'buffer, 'call> = &'call (dyn Fn(usize, &'buffer mut [f32]) + Sync);

/// A flat buffer of sums. In an update's last pass, it gives away each bucket that no later block will add to.
pub struct Gradient<'buffer, 'call> {
    open: &'buffer mut [f32],
    receiver: Option<Receiver<'buffer, 'call>>,
}

impl<'buffer, 'call> Gradient<'buffer, 'call> {
    /// Passes will add to `sums`.
    pub fn new(sums: &'buffer mut [f32]) -> Self {
        Self { open: sums, receiver: None }
    }

    /// Makes the next pass the last.
    pub fn hand_over_to(&mut self, receiver: Receiver<'buffer, 'call>) {
        self.receiver = Some(receiver);
    }

    /// Says that this pass adds nothing more from `offset` on.
    pub fn finish_from(&mut self, offset: usize) {
        while let (Some(receiver), Some(last)) = (self.receiver, self.open.len().checked_sub(1))
            && last / BUCKET * BUCKET >= offset
        {
            let bucket;
            (self.open, bucket) = mem::take(&mut self.open).split_at_mut(last / BUCKET * BUCKET);
            receiver(last / BUCKET, bucket);
        }
    }

    pub(super) fn view(&mut self, range: &Range<usize>) -> &mut [f32] {
        &mut self.open[range.clone()]
    }

    pub(super) fn views(&mut self, ranges: [&Range<usize>; 2]) -> [&mut [f32]; 2] {
        self.open.get_disjoint_mut(ranges.map(Range::clone)).expect("tensors do not overlap")
    }
}
