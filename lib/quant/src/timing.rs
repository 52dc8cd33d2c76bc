//! Times a model's runs, as POT's `benchmark` keys ask.

use std::num::NonZeroUsize;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::runtime::{Fed, Runner};
use crate::samples::Batch;
use crate::{Model, Result, Runtime, Samples};

/// Where shapes vary, a sample of the latency is the mean over this many inputs.
const SHAPES: usize = 8;
/// The first runs allocate and fill the caches.
const WARM_UP_PASSES: usize = 3;
/// Models that are compared are loaded this many times, as where their weights come to lie changes their speed.
const TURNS: u32 = 4;

/// How to time.
#[derive(Clone, Copy, Debug)]
pub struct Benchmark {
    /// Samples a run, for a model that does not fix that.
    pub batch_size: NonZeroUsize,
    /// Over all streams.
    pub threads: NonZeroUsize,
    /// Requests at once.
    pub streams: NonZeroUsize,
    /// Whether each stream keeps to cores of its own.
    pub binds_threads: bool,
    /// It takes at least this many samples,
    pub iterations: usize,
    /// and goes on at least this long.
    pub duration: Duration,
}

struct Stream {
    runner: Runner,
    inputs: Vec<Fed>,
}

impl Stream {
    /// The mean milliseconds of a run.
    fn pass(&mut self) -> Result<f64> {
        let started = Instant::now();
        self.inputs.iter().try_for_each(|input| self.runner.run_fed(input).map(drop))?;
        Ok(started.elapsed().as_secs_f64() * 1e3 / self.inputs.len() as f64)
    }
}

/// Keeps this thread, and those that it starts, to `count` of its cores. Where that is refused, timing is only noisier.
fn bind(skipped: usize, count: usize) {
    let Ok(allowed) = sched_getaffinity(Pid::from_raw(0)) else { return };
    let cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
    let mut own = CpuSet::new();
    cores.cycle().skip(skipped).take(count).for_each(|core| _ = own.set(core));
    let _ = sched_setaffinity(Pid::from_raw(0), &own);
}

impl Benchmark {
    fn open(&self, runtime: &Runtime, model: &Model, samples: &Samples, stream: usize) -> Result<Stream> {
        let threads = (self.threads.get() / self.streams).max(1);
        if self.binds_threads {
            bind(stream * threads, threads);
        }
        let runner = Runtime { threads, ..runtime.clone() }.load(model)?;
        let few = samples.at_most(SHAPES).repeated(self.batch_size.get());
        let batches = few.batches(&runner.inputs, self.batch_size.get())?.into_iter().flatten();
        let mut batches: Vec<Batch<'_>> = batches.collect::<Result<_>>()?;
        let shapes = |batch: &Batch<'_>| Vec::from_iter(batch.arrays.iter().map(|array| array.shape.clone()));
        if batches.iter().all(|batch| shapes(batch) == shapes(&batches[0])) {
            batches.truncate(1);
        }
        let inputs = batches.iter().map(|batch| runner.feed(batch)).collect::<Result<_>>()?;
        let mut stream = Stream { runner, inputs };
        (0..WARM_UP_PASSES).try_for_each(|_| stream.pass().map(drop))?;
        Ok(stream)
    }

    /// Milliseconds a run.
    pub fn time(&self, runtime: &Runtime, model: &Model, samples: &Samples) -> Result<Vec<f64>> {
        self.rounds(runtime, &[model], samples)
    }

    /// The same for several models, which take turns, so that a change in the machine's speed falls on all alike.
    pub fn compare(&self, runtime: &Runtime, models: &[&Model], samples: &Samples) -> Result<Vec<Vec<f64>>> {
        let iterations = self.iterations.div_ceil(TURNS as usize);
        let turn = Self { duration: self.duration / TURNS * 2, iterations, ..*self };
        // A model's idle threads spin, and would slow the next one down.
        let is_alone = self.streams.get() == 1 && self.threads.get() == 1 && !self.binds_threads;
        let together = if is_alone { models.len().max(1) } else { 1 };
        let mut found = vec![Vec::new(); models.len()];
        for _ in 0..TURNS {
            for (models, found) in models.chunks(together).zip(found.chunks_mut(together)) {
                for (at, latency) in turn.rounds(runtime, models, samples)?.into_iter().enumerate() {
                    found[at % together].push(latency);
                }
            }
        }
        Ok(found)
    }

    /// The latencies of one round after another. In a round, each model makes one timed pass.
    fn rounds(&self, runtime: &Runtime, models: &[&Model], samples: &Samples) -> Result<Vec<f64>> {
        let streams = self.streams.get();
        let least = self.iterations.div_ceil(streams).max(1).saturating_mul(models.len());
        let ready = Barrier::new(streams);
        let run = |stream: usize| {
            let opened = models.iter().map(|model| self.open(runtime, model, samples, stream));
            let opened: Result<Vec<_>> = opened.collect();
            ready.wait();
            let mut opened = opened?;
            let mut found = Vec::new();
            let started = Instant::now();
            while found.len() < least || started.elapsed() / (models.len() as u32) < self.duration {
                for stream in &mut opened {
                    // An untimed pass brings its weights back to the caches.
                    (models.len() > 1).then(|| stream.pass()).transpose()?;
                    found.push(stream.pass()?);
                }
            }
            Ok(found)
        };
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..streams).map(|stream| scope.spawn(move || run(stream))).collect();
            let found = running.into_iter().map(|stream| stream.join().expect("a stream has panicked"));
            Ok(found.collect::<Result<Vec<_>>>()?.concat())
        })
    }
}
