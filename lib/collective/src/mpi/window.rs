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
            publish(values, self.parts[self.rank].add(offset));
            ffi::MPI_Win_fence(0, self.handle);
        }
        // SAFETY: its rank wrote it before the fence, and writes it again only after the next one.
        let of =
            |rank: usize| unsafe { slice::from_raw_parts(self.parts[rank].add(offset).cast::<T>(), length) };
        let first_other = if self.rank < 2 { 1 - self.rank } else { 1 };
        // The first two terms commute, so their own ranks need not read them back.
        if self.rank >= 2 {
            values.copy_from_slice(of(0));
        }
        values.iter_mut().zip(of(first_other)).for_each(|(value, &other)| *value = combine(*value, other));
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

/// Copies `values` for other cores to read. A whole piece goes past the caches: between distant cores, memory is
/// quicker than taking each line back from the reader.
///
/// # Safety
/// `to` has room for them, and `T` has no padding.
unsafe fn publish<T: Copy>(values: &[T], to: *mut i64) {
    #[cfg(target_arch = "x86_64")]
    if size_of_val(values) == LOCAL_PIECE_BYTES {
        use std::arch::x86_64::{_mm_sfence, _mm_stream_si64};
        // SAFETY: both sides have `PIECE` words, and every x86-64 has these instructions.
        return unsafe {
            (0..PIECE).for_each(|at| {
                _mm_stream_si64(to.add(at), values.as_ptr().cast::<i64>().add(at).read_unaligned())
            });
            _mm_sfence();
        };
    }
    // SAFETY: as the caller vouches.
    unsafe { to.cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len()) }
}
