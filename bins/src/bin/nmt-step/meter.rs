//! How fast training goes, and where its time is spent.

use std::time::{Duration, Instant};

use muster_nmt::kernels::{Kernels, Simd};
use serde::Serialize;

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

#[derive(Serialize)]
pub struct Speed {
    /// Labels in an update, over all ranks.
    batch_labels: u64,
    labels_per_second: u64,
    communication_share: f64,
    gflops: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_share: Option<f64>,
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
        let (seconds, rounded) =
            (self.training.as_secs_f64().max(1e-9), |value: f64| (value * 1e3).round() / 1e3);
        (self.updates > 0).then(|| Speed {
            batch_labels: self.labels / self.updates,
            labels_per_second: (self.labels as f64 / seconds) as u64,
            communication_share: rounded(self.waiting.as_secs_f64() / seconds),
            gflops: rounded(self.operations as f64 / seconds / 1e9),
            peak_share: peak.map(|peak| rounded(self.operations as f64 / seconds / peak)),
        })
    }
}

/// The operations a second of one thread that does nothing but multiply and add: the best of a few short runs.
pub fn peak_of_thread(simd: Simd) -> f64 {
    let mut kernels = Kernels::new(simd, 1, 1);
    let mut measure = || {
        let started = Instant::now();
        kernels.exercise_inner_loop(100_000) as f64 / started.elapsed().as_secs_f64().max(1e-9)
    };
    (0..8).map(|_| measure()).fold(1.0, f64::max)
}
