//! How a rank waits for the others.
//!
//! MPI's blocking calls spin, which is quickest while each rank has a core. On a shared core the spinner keeps out the
//! very rank that it waits for, and every exchange costs a time slice. Yielding does no better beside other busy
//! programs, as they then get the slice. So no blocking call is made: a rank polls, and once it has lost its core
//! to another process it sleeps between polls, for which the scheduler lets it back in at once.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{hint, thread};

/// A wait this short is cheaper than any way of giving way.
const SPIN: Duration = Duration::from_micros(4);
/// A yield that takes this long has given a time slice to another process.
const SLICE: Duration = Duration::from_micros(500);
/// To lose the core again within this time shows that it is shared, and that the first loss was no accident.
const SOON: Duration = Duration::from_millis(30);
/// How long a shared core is taken for shared. Looking again costs a time slice.
const LONGEST_CROWDING: Duration = Duration::from_millis(250);
/// After this, even a rank with a core of its own sleeps. It is longer than any time slice.
const LONGEST_POLLING: Duration = Duration::from_millis(100);
/// A nap is this many times shorter than the wait so far, within these bounds.
const WAIT_PER_NAP: u32 = 256;
const NAPS: [Duration; 2] = [Duration::from_micros(10), Duration::from_millis(2)];
/// The nap of a thread whose own process needs the cores.
const NAP_BESIDE_WORK: Duration = Duration::from_micros(200);

/// What a rank knows of its core.
#[derive(Default)]
pub struct Waiter {
    /// When it last lost the core, and for how long after that it sleeps instead of yielding.
    crowding: Cell<Option<(Instant, Duration)>>,
}

impl Waiter {
    /// Returns once `is_over` says so.
    pub fn until(&self, is_over: impl FnMut() -> bool) {
        self.beside(&|| false, is_over);
    }

    /// The same, and leaves the cores to this process's other threads while `is_computing`.
    pub fn beside(&self, is_computing: &dyn Fn() -> bool, mut is_over: impl FnMut() -> bool) {
        let mut started = None;
        while !is_over() {
            if is_computing() {
                thread::park_timeout(NAP_BESIDE_WORK);
                continue;
            }
            let now = Instant::now();
            let waited = now - *started.get_or_insert(now);
            if waited < SPIN {
                hint::spin_loop();
            } else if waited > LONGEST_POLLING || self.is_crowded(now) {
                thread::sleep((waited / WAIT_PER_NAP).clamp(NAPS[0], NAPS[1]));
            } else {
                thread::yield_now();
                self.note_absence(now, Instant::now());
            }
        }
    }

    fn is_crowded(&self, now: Instant) -> bool {
        self.crowding.get().is_some_and(|(since, lasts)| now < since + lasts)
    }

    fn note_absence(&self, left: Instant, returned: Instant) {
        let absence = returned - left;
        if absence >= SLICE {
            let lasts = match self.crowding.get() {
                Some((since, lasted)) if left < since + lasted + SOON => absence.max(2 * lasted),
                _ => absence,
            };
            self.crowding.set(Some((returned, lasts.min(LONGEST_CROWDING))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lost_slice_is_soon_forgotten_and_many_are_not() {
        let (waiter, slice, mut now) = (Waiter::default(), Duration::from_millis(3), Instant::now());
        waiter.note_absence(now, now + SLICE / 2);
        assert!(!waiter.is_crowded(now + SLICE / 2));
        waiter.note_absence(now, now + slice);
        assert!(waiter.is_crowded(now + slice) && !waiter.is_crowded(now + 2 * slice));

        // Beside a busy program every yield loses a slice.
        let (end, mut lost) = (now + Duration::from_secs(10), Duration::ZERO);
        while now < end {
            if !waiter.is_crowded(now) {
                waiter.note_absence(now, now + slice);
                lost += slice;
            }
            now += slice;
        }
        assert!(lost < Duration::from_millis(200), "{lost:?}");
        assert!(!waiter.is_crowded(now + LONGEST_CROWDING));
    }
}
