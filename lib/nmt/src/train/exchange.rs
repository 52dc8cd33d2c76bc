//! Sums gradients over threads and hands them on to other ranks, a bucket at a time, while the backward pass goes on.
//!
//! Threads meet in a binary tree: of two that share a node, the later adds the other's bucket and goes on, and
//! the earlier returns to its pass. So nobody waits, and the order of the sums is fixed all the same.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::courier::Buckets;
use crate::kernels::Cpu;
use crate::model::BUCKET;

/// Where a bucket waits for its partner, or in a row's first place for the other ranks.
pub type Slot<'a> = Mutex<Option<&'a mut [f32]>>;

/// The meeting points of one update.
pub struct Exchange<'a> {
    /// \[bucket, thread\].
    slots: Vec<Slot<'a>>,
    threads: usize,
    cpu: Cpu,
    talker: Thread,
    has_computed: AtomicBool,
}

/// Empties `slots`, and keeps their memory for buckets of another lifetime.
fn recycled<'b>(mut slots: Vec<Slot<'_>>) -> Vec<Slot<'b>> {
    slots.clear();
    slots.into_iter().map(|_| Slot::default()).collect()
}

impl<'a> Exchange<'a> {
    /// For gradients of `length` floats. The calling thread is the one that will talk to other ranks.
    pub fn new(memory: Vec<Slot<'static>>, length: usize, threads: usize, cpu: Cpu) -> Self {
        let mut slots = recycled(memory);
        slots.resize_with(length.div_ceil(BUCKET) * threads, Slot::default);
        Self { slots, threads, cpu, talker: thread::current(), has_computed: AtomicBool::new(false) }
    }

    pub fn into_memory(self) -> Vec<Slot<'static>> {
        recycled(self.slots)
    }

    fn slot(&self, bucket: usize, thread: usize) -> MutexGuard<'_, Option<&'a mut [f32]>> {
        self.slots[bucket * self.threads + thread].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a thread's finished bucket. The sum of all threads' ends in thread 0's memory.
    pub fn contribute(&self, mut thread: usize, bucket: usize, mut sums: &'a mut [f32]) {
        for level in 0..self.threads.next_power_of_two().ilog2() {
            let (lower, upper) = (thread & !(1 << level), thread | 1 << level);
            if upper < self.threads {
                let mut slot = self.slot(bucket, upper);
                let Some(mut terms) = slot.take() else { return *slot = Some(sums) };
                drop(slot);
                if thread == upper {
                    std::mem::swap(&mut sums, &mut terms);
                }
                self.cpu.add(sums, terms);
            }
            thread = lower;
        }
        *self.slot(bucket, 0) = Some(sums);
        self.talker.unpark();
    }

    /// Runs `compute`, which contributes every bucket, while this thread lets `talk` take the buckets to the other
    /// ranks, and tells it whether `compute` goes on. Returns how long `talk` went on after that had ended.
    pub fn overlap(
        &self,
        compute: impl FnOnce() + Send,
        talk: impl FnOnce(Buckets<'_, 'a>, &dyn Fn() -> bool),
    ) -> Duration {
        /// Tells of the end however it comes, as a panic must not leave the talker waiting.
        struct End<'e, 'a>(&'e Exchange<'a>);
        impl Drop for End<'_, '_> {
            fn drop(&mut self) {
                self.0.has_computed.store(true, Ordering::Release);
                self.0.talker.unpark();
            }
        }
        let mut computed_at = Instant::now();
        let compute = || {
            let _end = End(self);
            compute();
            computed_at = Instant::now();
        };
        if rayon::current_thread_index().is_some() {
            // This thread is needed in the pool, so it can talk only afterwards.
            compute();
            self.talk(talk);
        } else {
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| compute());
                self.talk(talk);
            });
        }
        computed_at.elapsed()
    }

    fn talk(&self, talk: impl FnOnce(Buckets<'_, 'a>, &dyn Fn() -> bool)) {
        let is_computing = || !self.has_computed.load(Ordering::Acquire);
        // Polling the network before there is anything to send would only take time from the passes.
        while is_computing() && self.slot(self.slots.len() / self.threads - 1, 0).is_none() {
            thread::park();
        }
        let take = |bucket| match (is_computing(), self.slot(bucket, 0).take()) {
            // A pass has panicked, and can say so only once the trade is over.
            (false, None) => Some(vec![f32::NAN; BUCKET].leak()),
            (_, sums) => sums,
        };
        talk(&take, &is_computing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_cpu::mix;

    #[test]
    fn the_sum_does_not_depend_on_who_finishes_first() {
        for threads in 1..12 {
            let sum_in_order = |seed| {
                let mut buffers =
                    Vec::from_iter((0..threads).map(|thread| [1.0, 0.1 * 7f32.powi(thread as i32 % 5)]));
                let mut arrivals = Vec::from_iter(buffers.iter_mut().enumerate());
                arrivals.sort_by_key(|(thread, _)| mix(seed, *thread as u64));
                let exchange = Exchange::new(Vec::new(), 2, threads, Cpu::default());
                arrivals.into_iter().for_each(|(thread, sums)| exchange.contribute(thread, 0, sums));
                assert!(exchange.slot(0, 0).is_some());
                drop(exchange);
                buffers[0]
            };
            assert_eq!(sum_in_order(0)[0], threads as f32);
            assert!((1..20).all(|seed| sum_in_order(seed) == sum_in_order(0)));
        }
    }
}
