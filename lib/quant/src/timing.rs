//! Times a model's runs, as POT's `benchmark` keys ask.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::Result;
use crate::onnx::Model;
use crate::runtime::{Fed, Runner, Runtime};
use crate::samples::{Batch, Samples};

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
    pub batch_size: usize,
    /// Over all streams.
    pub threads: usize,
    /// Requests at once.
    pub streams: usize,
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
        self.inputs.iter().try_for_each(|input| self.runner.run_fed(input))?;
        Ok(started.elapsed().as_secs_f64() * 1e3 / self.inputs.len() as f64)
    }
}

/// Keeps this thread, and those that it starts, to `count` of its cores. Where that is refused, timing is only noisier.
fn bind(skipped: usize, count: usize) {
    let Ok(allowed) = sched_getaffinity(Pid::from_raw(0)) else { return };
    let (cores, mut own) =
        ((0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)), CpuSet::new());
    cores.cycle().skip(skipped).take(count).for_each(|core| _ = own.set(core));
    let _ = sched_setaffinity(Pid::from_raw(0), &own);
}

impl Benchmark {
    fn open(&self, runtime: &Runtime, model: &Model, samples: &Samples<'_>, stream: usize) -> Result<Stream> {
        let threads = (self.threads / self.streams).max(1);
        if self.binds_threads {
            bind(stream * threads, threads);
        }
        let runner = runtime.with_threads(threads).load(model)?;
        let few = samples.at_most(SHAPES).repeated(self.batch_size);
        let mut batches: Vec<Batch<'_>> =
            few.batches(runner.inputs(), self.batch_size)?.collect::<Result<_>>()?;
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
    pub fn time(&self, runtime: &Runtime, model: &Model, samples: &Samples<'_>) -> Result<Vec<f64>> {
        let ready = Barrier::new(self.streams);
        let run = |stream: usize| {
            let opened = self.open(runtime, model, samples, stream);
            ready.wait();
            let (mut stream, mut found, started) = (opened?, Vec::new(), Instant::now());
            while found.len() < self.iterations.div_ceil(self.streams).max(1)
                || started.elapsed() < self.duration
            {
                found.push(stream.pass()?);
            }
            Ok(found)
        };
        std::thread::scope(|scope| {
            let streams: Vec<_> = (0..self.streams).map(|stream| scope.spawn(move || run(stream))).collect();
            let found = streams
                .into_iter()
                .map(|stream| stream.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(found.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// The same for several models, which take turns, so that a change in the machine's speed falls on all alike.
    pub fn compare(
        &self,
        runtime: &Runtime,
        models: &[&Model],
        samples: &Samples<'_>,
    ) -> Result<Vec<Vec<f64>>> {
        let turn = Self {
            duration: self.duration / TURNS * 2,
            iterations: self.iterations.div_ceil(TURNS as usize),
            ..*self
        };
        let mut found = vec![Vec::new(); models.len()];
        for _ in 0..TURNS {
            if self.streams == 1 && !self.binds_threads && self.threads == 1 {
                turn.alternate(runtime, models, samples, &mut found)?;
                continue;
            }
            // A model's idle threads spin, and would slow the next one down.
            for (model, found) in models.iter().zip(&mut found) {
                found.extend(turn.time(runtime, model, samples)?);
            }
        }
        Ok(found)
    }

    /// Lets the models take turns pass by pass. An untimed pass first brings a model's weights back to the caches.
    fn alternate(
        &self,
        runtime: &Runtime,
        models: &[&Model],
        samples: &Samples<'_>,
        found: &mut [Vec<f64>],
    ) -> Result<()> {
        let mut streams =
            models.iter().map(|model| self.open(runtime, model, samples, 0)).collect::<Result<Vec<_>>>()?;
        let (started, mut passes) = (Instant::now(), 0);
        while passes < self.iterations.max(1) || started.elapsed() < self.duration * models.len() as u32 {
            for (stream, found) in streams.iter_mut().zip(&mut *found) {
                found.push(stream.pass().and_then(|_| stream.pass())?);
            }
            passes += 1;
        }
        Ok(())
    }
}
