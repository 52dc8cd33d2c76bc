//! The collective over MPI.

mod link;
mod rounds;
mod waiting;
#[allow(unsafe_code)]
mod window;

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::thread::sleep;
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::environment::Universe;
use mpi::request::StaticScope;
use mpi::traits::{Communicator, Destination, Equivalence, Source};

use crate::flavour::Family;
use crate::{Collective, Error, Flavour, Floats, Launcher, Outbox, Reduction, Traffic};
use link::Link;
use rounds::Stretches;
use window::{LOCAL_PIECE_BYTES, Window};

/// Between hosts long reductions go in pieces of this much for each rank.
const REMOTE_BYTES_PER_RANK: usize = 1 << 20;
const LARGEST_PIECE_BYTES: usize = 64 << 20;
/// Up to this many bytes from all ranks together, each rank takes all terms, which halves the rounds.
const SHORT_BYTES: usize = 32 << 10;
/// The most bytes that one call gathers, as MPI counts in 32 bits.
const GATHER_PIECE: usize = 1 << 30;

/// The tag of the message by which a failing rank claims to explain the failure.
const CLAIM: i32 = 1;
/// How long it takes to notice a claim that has arrived already.
const CLAIM_NOTICE: Duration = Duration::from_millis(30);
/// How long a claim may be on its way.
const CLAIM_TRANSIT: Duration = Duration::from_millis(200);
/// How long a launcher gets to pass the explanation on. MPICH's drops what it has not forwarded when an abort arrives.
const OUTPUT_TRANSIT: Duration = Duration::from_millis(300);
/// How long a failing rank leaves the end of the job to another.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Mpi {
    /// Dropping it finalises, which waits for all ranks, and so would hang on a failing one.
    universe: ManuallyDrop<Universe>,
    link: Link,
    pub ranks_on_host: usize,
    pub rank_on_host: usize,
    pub traffic: Cell<Traffic>,
    window: Option<Window>,
    terms: Terms,
}

/// Room for other ranks' terms, which is kept because fresh pages cost more than a sum.
#[derive(Default)]
struct Terms {
    integers: RefCell<Vec<i64>>,
    singles: RefCell<Vec<f32>>,
    doubles: RefCell<Vec<f64>>,
}

/// With more ranks than slots, Open MPI yields inside every poll, which beside a busy program costs a time slice.
/// Version 5 does so whatever it is told, but can sleep instead. It also offers a shared window to UCX, which
/// cannot make one, and says so on standard error.
#[allow(unsafe_code)]
fn set_up_open_mpi() {
    for (name, value) in [
        ("OMPI_MCA_mpi_yield_when_idle", "0"),
        ("OMPI_MCA_threads_pthreads_yield_strategy", "nanosleep"),
        ("OMPI_MCA_osc", "sm"),
    ] {
        // SAFETY: no other thread reads the environment yet. Starting MPI, which comes next, changes it too.
        unsafe { std::env::set_var(name, value) };
    }
}

impl Mpi {
    pub fn start(launcher: Launcher) -> Result<Self, Error> {
        let Flavour { family, name: library } = Flavour::loaded().expect("MPI is linked");
        // Open MPI would end the process with a page about how it was configured.
        let is_in_srun = std::env::var_os("SLURM_STEP_NUM_TASKS").is_some();
        let has_pmix = ["PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_FD"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        if family == Family::OpenMpi && is_in_srun && !has_pmix {
            return Err(Error::NoPmix { launcher, library });
        }
        if family == Family::OpenMpi {
            set_up_open_mpi();
        }
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Funneled).expect("a process joins one job");
        let world = universe.world();
        // Under another MPI's launcher, each process quietly becomes a job of its own.
        let connected = world.size() as usize;
        if connected != launcher.size {
            return Err(Error::WrongLauncher { launcher, connected, library });
        }
        let host = world.split_shared(0);
        let (ranks_on_host, rank_on_host) = (host.size() as usize, host.rank() as usize);
        let link = Link::new(world);
        let window =
            (ranks_on_host == connected && connected <= window::MOST_RANKS).then(|| Window::new(&link));
        let (universe, traffic) = (ManuallyDrop::new(universe), Cell::default());
        Ok(Self { universe, link, ranks_on_host, rank_on_host, traffic, window, terms: Default::default() })
    }

    pub fn finalize(self) {
        // No rank may exit, and so make the launcher kill the rest, while another still has files to write.
        self.link.barrier();
        if let Some(window) = self.window {
            window.free();
        }
        drop(ManuallyDrop::into_inner(self.universe));
    }

    pub fn abort(self, exit_code: i32, explain: impl FnOnce()) -> ! {
        if !self.wins_the_right_to_explain() {
            sleep(PATIENCE);
        }
        explain();
        sleep(OUTPUT_TRANSIT);
        self.link.world.abort(exit_code)
    }

    fn count<T>(&self, sent: &[T]) {
        self.count_bytes(size_of_val(sent));
    }

    fn count_bytes(&self, sent: usize) {
        let Traffic { calls, bytes } = self.traffic.get();
        self.traffic.set(Traffic { calls: calls + 1, bytes: bytes + sent as u64 });
    }

    /// All ranks get the same bits.
    fn reduce_in_pieces<T: Equivalence + Copy + Default>(
        &self,
        values: &mut [T],
        terms: &RefCell<Vec<T>>,
        combine: impl Fn(T, T) -> T,
    ) {
        let bytes = match self.ranks_on_host == self.size() {
            true => LOCAL_PIECE_BYTES,
            false => (REMOTE_BYTES_PER_RANK * self.size()).min(LARGEST_PIECE_BYTES),
        };
        for piece in values.chunks_mut(bytes / size_of::<T>()) {
            self.count(piece);
            match &self.window {
                Some(window) => window.all_reduce(&self.link, piece, &combine),
                None if size_of_val(piece) * self.size() <= SHORT_BYTES => {
                    let all = self.gather_alike(piece);
                    let (first, others) = all.split_at(piece.len());
                    piece.copy_from_slice(first);
                    for terms in others.chunks(first.len()) {
                        piece.iter_mut().zip(terms).for_each(|(value, &term)| *value = combine(*value, term));
                    }
                }
                None => {
                    let stretches = Stretches::even(piece.len(), self.size());
                    rounds::reduce(&self.link, (piece, &stretches), &mut terms.borrow_mut(), &combine);
                    rounds::gather(&self.link, (piece, &stretches));
                }
            }
        }
    }

    /// Every rank's values, one after the other. All give the same length.
    fn gather_alike<T: Equivalence + Copy>(&self, own: &[T]) -> Vec<T> {
        let mut all = own.repeat(self.size());
        let stretches = Stretches::even(all.len(), self.size());
        rounds::gather(&self.link, (&mut all, &stretches));
        all
    }

    /// An election among the failing ranks alone, as the healthy ones are busy or wait in a collective.
    /// The earliest to fail wins, and the lowest rank among those that fail at once.
    fn wins_the_right_to_explain(&self) -> bool {
        let (rank, size) = (self.link.world.rank(), self.link.world.size());
        if self.hears_claim(CLAIM_NOTICE, size) {
            return false;
        }
        for other in (0..size).filter(|&other| other != rank) {
            let request =
                self.link.world.process_at_rank(other).immediate_send_with_tag(StaticScope, &0u8, CLAIM);
            // The job ends before anyone receives it.
            mem::forget(request);
        }
        !self.hears_claim(CLAIM_TRANSIT, rank)
    }

    fn hears_claim(&self, within: Duration, below_rank: i32) -> bool {
        let deadline = Instant::now() + within;
        while Instant::now() < deadline {
            match self.link.world.any_process().immediate_matched_probe_with_tag(CLAIM) {
                Some((message, status)) => {
                    message.matched_receive::<u8>();
                    if status.source_rank() < below_rank {
                        return true;
                    }
                }
                None => sleep(Duration::from_millis(1)),
            }
        }
        false
    }
}

impl Collective for Mpi {
    fn rank(&self) -> usize {
        self.link.world.rank() as usize
    }

    fn size(&self) -> usize {
        self.link.world.size() as usize
    }

    fn all_reduce(&self, reduction: Reduction, values: &mut [i64]) {
        match reduction {
            Reduction::Sum => self.reduce_in_pieces(values, &self.terms.integers, i64::wrapping_add),
            Reduction::Max => self.reduce_in_pieces(values, &self.terms.integers, i64::max),
        }
    }

    fn is_close(&self) -> bool {
        self.window.is_some()
    }

    fn scatter_sums(&self, values: &[i64], lengths: &[usize], own: &mut [i64]) {
        self.count(values);
        let (mut sums, stretches) = (values.to_vec(), Stretches::new(lengths.iter().copied()));
        rounds::reduce(
            &self.link,
            (&mut sums, &stretches),
            &mut self.terms.integers.borrow_mut(),
            i64::wrapping_add,
        );
        own.copy_from_slice(&sums[stretches.of(self.rank())]);
    }

    fn sum_floats(&self, values: Floats<'_>) {
        match values {
            Floats::Single(values) => self.reduce_in_pieces(values, &self.terms.singles, |a, b| a + b),
            Floats::Double(values) => self.reduce_in_pieces(values, &self.terms.doubles, |a, b| a + b),
        }
    }

    fn broadcast(&self, bytes: &mut [u8]) {
        for piece in bytes.chunks_mut(GATHER_PIECE) {
            self.count(piece);
            self.link.broadcast(piece);
        }
    }

    fn trade(&self, outbox: Outbox<'_, '_>, inbox: Vec<(usize, &mut [u8])>, is_computing: &dyn Fn() -> bool) {
        self.count_bytes(self.link.trade(outbox, inbox, is_computing));
    }

    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.all_gather_about(bytes, 0)
    }

    fn all_gather_about(&self, bytes: &[u8], usual: usize) -> Vec<Vec<u8>> {
        // Each rank's length travels with its first bytes.
        let mut own = [&(bytes.len() as u64).to_le_bytes(), &bytes[..usual.min(bytes.len())]].concat();
        own.resize(size_of::<u64>() + usual, 0);
        self.count(&own);
        let heads = self.gather_alike(&own);
        let open = |head: &[u8]| {
            let (length, first) = head.split_first_chunk().expect("a head starts with a length");
            let length = u64::from_le_bytes(*length) as usize;
            (length, first[..usual.min(length)].to_vec())
        };
        let (lengths, mut gathered): (Vec<usize>, Vec<Vec<u8>>) = heads.chunks(own.len()).map(open).unzip();
        let step = GATHER_PIECE / self.size();
        for start in (usual..lengths.iter().copied().max().unwrap_or(0)).step_by(step) {
            let stretches =
                Stretches::new(lengths.iter().map(|length| length.saturating_sub(start).min(step)));
            let (mut all, place) = (vec![0u8; stretches.total()], stretches.of(self.rank()));
            let own = &bytes[start.min(bytes.len())..][..place.len()];
            all[place].copy_from_slice(own);
            self.count(own);
            rounds::gather(&self.link, (&mut all, &stretches));
            for (rank, bytes) in gathered.iter_mut().enumerate() {
                bytes.extend_from_slice(&all[stretches.of(rank)]);
            }
        }
        gathered
    }
}
