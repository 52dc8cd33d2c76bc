//! How fast training goes, and where its time is spent.

use std::time::{Duration, Instant};

use muster_collective::{Collective, Reduction};

use crate::kernels::Kernels;
use crate::{Hardware, Speed};

/// Sums over some updates.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    pub updates: u64,
    pub labels: u64,
    pub operations: u64,
    /// Without validating and saving.
    pub training: Duration,
    /// The part of that in which this rank only waited for others.
    pub waiting: Duration,
}

impl Meter {
    pub fn add(&mut self, other: Self) {
        self.updates += other.updates;
        self.labels += other.labels;
        self.operations += other.operations;
        self.training += other.training;
        self.waiting += other.waiting;
    }

    /// `peak` is the operations a second that all threads of all ranks could do. `None` before the first update.
    pub fn speed(&self, peak: Option<f64>) -> Option<Speed> {
        let seconds = self.training.as_secs_f64().max(1e-9);
        let rounded = |value: f64| (value * 1e3).round() / 1e3;
        (self.updates > 0).then(|| Speed {
            batch_labels: self.labels / self.updates,
            labels_per_second: (self.labels as f64 / seconds) as u64,
            communication_share: rounded(self.waiting.as_secs_f64() / seconds),
            gflops: rounded(self.operations as f64 / seconds / 1e9),
            peak_share: peak.map(|peak| rounded(self.operations as f64 / seconds / peak)),
        })
    }
}

/// The operations a second of all ranks' threads if they only multiplied and added, by the best of a few short runs.
/// `None` if any rank `has_gpus`.
pub fn peak(hardware: &Hardware, has_gpus: bool, collective: &dyn Collective) -> Option<f64> {
    let (Hardware::Cpu(cpu), false) = (hardware, has_gpus) else { return None };
    let mut kernels = Kernels::new(*cpu, 1, 1);
    let measure = |_| {
        let started = Instant::now();
        kernels.exercise_inner_loop(100_000) as f64 / started.elapsed().as_secs_f64().max(1e-9)
    };
    let own = (0..8).map(measure).fold(1.0, f64::max) * rayon::current_num_threads() as f64;
    Some(collective.reduce(Reduction::Sum, own as i64) as f64)
}
