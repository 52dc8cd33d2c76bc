//! Reductions through shared memory, for a few ranks on one host.
//!
//! Messages move a histogram between local ranks by system calls, in several rounds. Here each rank writes its
//! values to its own part of an MPI shared window, says so, and reads the others' once they have said so too.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{ptr, slice};

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::traits::Communicator;

use super::link::Link;

/// On one host, long reductions go in pieces that stay in cache.
pub const LOCAL_PIECE_BYTES: usize = 512 << 10;
/// Every rank reads all the others' values, so with more ranks messages do less work.
pub const MOST_RANKS: usize = 4;
/// The words of one buffer.
const PIECE: usize = LOCAL_PIECE_BYTES / size_of::<i64>();
/// The words after a rank's buffers. Its count is the middle one, and so has a cache line to itself.
const MARGIN: usize = 32;

pub struct Window {
    handle: ffi::MPI_Win,
    rank: usize,
    /// Each rank's part: two buffers of [`PIECE`] values, and a margin. The buffers take turns, which lets a rank
    /// write while others still read the last.
    parts: Vec<*mut i64>,
}

impl Window {
    /// All ranks, which share a host, call it together.
    pub fn new(link: &Link) -> Self {
        let ranks = &link.world;
        let (mut bytes, mut unit) = (((2 * PIECE + MARGIN) * size_of::<i64>()) as ffi::MPI_Aint, 1);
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
        let window = Self { handle, rank: ranks.rank() as usize, parts };
        window.published(window.rank).store(0, Ordering::SeqCst);
        link.barrier();
        window
    }

    /// How many buffers `rank` has filled so far.
    fn published(&self, rank: usize) -> &AtomicU64 {
        // SAFETY: the word is aligned, lies in the living window, and is used only through this.
        unsafe { AtomicU64::from_ptr(self.parts[rank].add(2 * PIECE + MARGIN / 2).cast()) }
    }

    /// Combines the ranks' values in rank order, so that all get the same bits. `T` is a number of at most 8 bytes.
    pub fn all_reduce<T: Copy>(&self, link: &Link, values: &mut [T], combine: impl Fn(T, T) -> T) {
        assert!(size_of_val(values) <= LOCAL_PIECE_BYTES && align_of::<T>() <= align_of::<i64>());
        let turn = self.published(self.rank).load(Ordering::Relaxed);
        let (offset, length) = ((turn % 2) as usize * PIECE, values.len());
        // SAFETY: the buffer is this rank's and long enough. Others had read it before they published their last.
        unsafe { publish(values, self.parts[self.rank].add(offset)) };
        self.published(self.rank).store(turn + 1, Ordering::Release);
        link.wait_until(|| {
            (0..self.parts.len()).all(|rank| self.published(rank).load(Ordering::Acquire) > turn)
        });
        // SAFETY: its rank has published it, and writes it again only after this one has published its next.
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
