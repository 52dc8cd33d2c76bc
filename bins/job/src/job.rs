//! What a tool sees of the job in which it is one rank.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_collective::{Collective, Cores, World};
use muster_gpu::{Gpu, Ring};
use serde::Serialize;
use signal_hook::consts::{SIGTERM, SIGUSR1};
use signal_hook::flag;

use crate::agreement::{self, Setting};
use crate::binding;
use crate::flags::{Backend, Device, NodeFlags};
use crate::place::Place;

/// The signals that ask a job to save and stop.
pub struct Signals {
    is_signalled: Arc<AtomicBool>,
    /// While this holds, a signal ends the process at once, even if it is waiting for input.
    has_nothing_to_save: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> Self {
        let caught = Self { is_signalled: Arc::default(), has_nothing_to_save: Arc::new(true.into()) };
        for signal in [SIGUSR1, SIGTERM] {
            flag::register_conditional_shutdown(
                signal,
                Exit::Interrupted as i32,
                caught.has_nothing_to_save.clone(),
            )
            .and_then(|_| flag::register(signal, caught.is_signalled.clone()))
            .expect("these signals can be caught");
        }
        caught
    }
}

/// One rank of a running job.
pub struct Job {
    pub(crate) world: World,
    nodes: NodeFlags,
    /// The flags, as they were written.
    pub settings: Vec<Setting>,
    cores: Cores,
    signals: Signals,
    /// Why standard output has stopped taking lines.
    unprinted: OnceLock<Failure>,
    /// One of its GPUs, which knows whether any has failed.
    gpu: OnceLock<Gpu>,
}

impl Job {
    /// All ranks call it together.
    pub(crate) fn new(world: World, nodes: NodeFlags, settings: Vec<Setting>, signals: Signals) -> Self {
        let cores = Cores::survey(world.collective());
        Self { world, nodes, settings, cores, signals, unprinted: OnceLock::new(), gpu: OnceLock::new() }
    }

    /// The tool's `outcome`, unless a device or the output has failed behind its back.
    pub(crate) fn conclude(&self, outcome: Result<Exit, Failure>) -> Result<Exit, Failure> {
        // Whatever went wrong after a device had failed, that is the cause.
        self.gpu.get().map_or(Ok(()), Gpu::check)?;
        match (outcome, self.unprinted.get()) {
            // A closed pipe is the reader's choice, but lines that a full disk has lost are a failure.
            (Ok(Exit::Done), Some(lost)) if lost.exit != Exit::Done => {
                Err(Failure::failed(format!("{}; the work itself is done and saved", lost.message)))
            }
            (outcome, _) => outcome,
        }
    }

    /// The way to the other ranks.
    pub fn collective(&self) -> &dyn Collective {
        self.world.collective()
    }

    /// How many ranks share this one's cores, itself included.
    pub fn sharers(&self) -> usize {
        self.cores.sharers
    }

    /// Explains a binding that wastes cores or `threads`. All ranks call it together.
    pub fn check_binding(&self, threads: usize) {
        if self.collective().size() > 1 {
            let advice = self.collective().gather(binding::advice_on_binding(self.cores, threads));
            advice.into_iter().flatten().take(1).for_each(|advice| self.note(advice));
        }
    }

    /// Refuses `settings` that differ between ranks.
    pub fn agree(&self, settings: &[Setting]) -> Result<(), Failure> {
        if self.nodes.backend == Some(Backend::Gloo) {
            self.note("--backend gloo is accepted, and MPI carries the sums");
        }
        let carrier = if self.nodes.backend == Some(Backend::Nccl) { "nccl" } else { "mpi" };
        agreement::on_settings(
            &[settings, &[("backend".to_owned(), vec![carrier.to_owned()])]].concat(),
            self.collective(),
        )
    }

    /// What `--device` says, if it is given.
    pub fn wants_gpu(&self) -> Option<bool> {
        self.nodes.device.map(|device| device == Device::Gpu)
    }

    /// This rank's number among those of its host, and how many those are.
    pub fn place_on_host(&self) -> Place {
        Place { rank: self.world.rank_on_host(), ranks: self.world.ranks_on_host() }
    }

    /// Opens this rank's GPUs, if it has any, and joins them if `--backend` is NCCL.
    pub fn open_gpus(&self, numbers: &[usize]) -> Result<(Vec<Gpu>, Option<Ring>), Failure> {
        let uses_nccl = self.nodes.backend == Some(Backend::Nccl);
        if uses_nccl && numbers.is_empty() {
            return Err(Failure::bad_input(
                "--backend nccl sums between GPUs; add --device gpu, or use --backend mpi",
            ));
        }
        let gpus = Gpu::open(numbers)?;
        let ring = uses_nccl.then(|| Ring::join(&gpus, self.collective())).transpose()?;
        if let Some(gpu) = gpus.first() {
            self.gpu.get_or_init(|| gpu.clone());
        }
        Ok((gpus, ring))
    }

    /// Whether this is the rank that prints and writes files.
    pub fn is_leader(&self) -> bool {
        self.collective().rank() == 0
    }

    /// From now on a signal only asks the job to stop, and [`Job::is_signalled`] tells of it.
    pub fn defer_signals(&self) {
        self.signals.has_nothing_to_save.store(false, Ordering::SeqCst);
    }

    /// Whether this rank has been asked to stop. The ranks have to agree on that before they do.
    pub fn is_signalled(&self) -> bool {
        self.signals.is_signalled.load(Ordering::Relaxed)
    }

    /// Prints a message that every rank would print.
    pub fn note(&self, message: impl std::fmt::Display) {
        if self.is_leader() {
            note(message);
        }
    }

    /// Prints a line. A trainer's product is its file, so an output that takes no more does not end it.
    pub fn emit(&self, event: &impl Serialize) {
        if self.is_leader()
            && self.unprinted.get().is_none()
            && let Err(failure) = emit(event)
        {
            self.unprinted.get_or_init(|| failure);
        }
    }
}
