//! Reductions through shared memory, for a few ranks on one host.
//!
//! `MPI_Allreduce` moves a histogram between local ranks by system calls, in several rounds. Here each rank
//! writes its values to its own part of an MPI shared window and, after one fence, reads the others'.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use super::LOCAL_PIECE_BYTES;

/// Every rank reads all the others' values, so with more ranks MPI's own algorithms do less work.
pub const MOST_RANKS: usize = 4;
/// The words of one buffer.
const PIECE: usize = LOCAL_PIECE_BYTES / size_of::<i64>();

pub struct Window {
    handle: ffi::MPI_Win,
    rank: usize,
    /// Each rank's part: two buffers of [`PIECE`] values.
    parts: Vec<*mut i64>,
    /// The buffer of the next reduction. Taking turns lets a rank write while others still read the last.
    turn: Cell<usize>,
}

impl Window {
    /// All of `ranks`, which share a host, call it together.
    pub fn new(ranks: &SimpleCommunicator) -> Self {
        let (mut bytes, mut unit) = ((2 * PIECE * size_of::<i64>()) as ffi::MPI_Aint, 1);
        let (mut handle, mut part) = (MaybeUninit::uninit(), ptr::null_mut::<i64>());
        // SAFETY: the pointers are to locals of the types that MPI writes. It sets the handle, or ends the job.
        let handle = unsafe {
            let (info, part) = (ffi::RSMPI_INFO_NULL, (&raw mut part).cast());
            ffi::MPI_Win_allocate_shared(bytes, unit, info, ranks.as_raw(), part, handle.as_mut_ptr());
            handle.assume_init()
        };
        let part_of = |rank| {
            // SAFETY: as above, and the window is alive.
            unsafe { ffi::MPI_Win_shared_query(handle, rank, &mut bytes, &mut unit, (&raw mut part).cast()) };
            assert!(part.is_aligned() && !part.is_null(), "MPI gave an unusable window");
            part
        };
        let parts = (0..ranks.size()).map(part_of).collect();
        Self { handle, rank: ranks.rank() as usize, parts, turn: Cell::new(0) }
    }

    /// Combines the ranks' values in rank order, so that all get the same bits. `T` is a number of at most 8 bytes.
    pub fn all_reduce<T: Copy>(&self, values: &mut [T], combine: impl Fn(T, T) -> T) {
        assert!(size_of_val(values) <= LOCAL_PIECE_BYTES && align_of::<T>() <= align_of::<i64>());
        let (offset, length) = (self.turn.replace(1 - self.turn.get()) * PIECE, values.len());
        // SAFETY: the buffer is this rank's and long enough. Others read it last before the previous fence.
        unsafe {
            self.parts[self.rank].add(offset).cast::<T>().copy_from_nonoverlapping(values.as_ptr(), length);
            ffi::MPI_Win_fence(0, self.handle);
        }
        // SAFETY: its rank wrote it before the fence, and writes it again only after the next one.
        let of =
            |rank: usize| unsafe { slice::from_raw_parts(self.parts[rank].add(offset).cast::<T>(), length) };
        for (value, (&first, &second)) in values.iter_mut().zip(of(0).iter().zip(of(1))) {
            *value = combine(first, second);
        }
        for rank in 2..self.parts.len() {
            values.iter_mut().zip(of(rank)).for_each(|(value, &other)| *value = combine(*value, other));
        }
    }

    /// All ranks call it together. It is no `Drop`, as a failing rank must not wait for the others.
    pub fn free(mut self) {
        // SAFETY: the window is alive, and `self` is its last use.
        unsafe { ffi::MPI_Win_free(&mut self.handle) };
    }
}
