//! The collective over MPI.

#[allow(unsafe_code)]
mod window;

use std::mem::{self, ManuallyDrop};
use std::thread::sleep;
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::{self, Universe};
use mpi::request::StaticScope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Root, Source};

use crate::{Collective, Error, Floats, Launcher, Reduction};
use window::Window;

/// Long reductions go in pieces of 512 KiB, which stay in cache.
const REDUCE_PIECE: usize = 1 << 16;
/// The most bytes that one call gathers, as MPI counts in 32 bits.
const GATHER_PIECE: usize = 1 << 30;

/// The tag of the message by which a failing rank claims to explain the failure.
const CLAIM: i32 = 1;
/// How long it takes to notice a claim that has arrived already.
const CLAIM_NOTICE: Duration = Duration::from_millis(30);
/// How long a claim may be on its way.
const CLAIM_TRANSIT: Duration = Duration::from_millis(200);
/// How long a failing rank leaves the end of the job to another.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Mpi {
    /// Dropping it finalises, which waits for all ranks, and so would hang on a failing one.
    universe: ManuallyDrop<Universe>,
    world: SimpleCommunicator,
    pub ranks_on_host: usize,
    window: Option<Window>,
}

impl Mpi {
    pub fn start(launcher: Launcher) -> Result<Self, Error> {
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Funneled).expect("a process joins one job");
        let world = universe.world();
        // Under another MPI's launcher, each process quietly becomes a job of its own.
        let connected = world.size() as usize;
        if connected != launcher.size {
            let version = environment::library_version().unwrap_or_default();
            let library = version.split([',', '\n']).next().unwrap_or_default().to_owned();
            return Err(Error::WrongLauncher { launcher, connected, library });
        }
        let ranks_on_host = world.split_shared(0).size() as usize;
        let window =
            (ranks_on_host == connected && connected <= window::MOST_RANKS).then(|| Window::new(&world));
        Ok(Self { universe: ManuallyDrop::new(universe), world, ranks_on_host, window })
    }

    pub fn finalize(self) {
        // No rank may exit, and so make the launcher kill the rest, while another still has files to write.
        self.world.barrier();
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
        self.world.abort(exit_code)
    }

    fn sum_in_pieces<T: Equivalence + Clone>(&self, values: &mut [T]) {
        for piece in values.chunks_mut(REDUCE_PIECE) {
            self.world.all_reduce_into(&piece.to_vec()[..], piece, SystemOperation::sum());
        }
    }

    /// An election among the failing ranks alone, as the healthy ones are busy or wait in a collective.
    /// The earliest to fail wins, and the lowest rank among those that fail at once.
    fn wins_the_right_to_explain(&self) -> bool {
        let (rank, size) = (self.world.rank(), self.world.size());
        if self.hears_claim(CLAIM_NOTICE, size) {
            return false;
        }
        for other in (0..size).filter(|&other| other != rank) {
            let request = self.world.process_at_rank(other).immediate_send_with_tag(StaticScope, &0u8, CLAIM);
            // The job ends before anyone receives it.
            mem::forget(request);
        }
        !self.hears_claim(CLAIM_TRANSIT, rank)
    }

    fn hears_claim(&self, within: Duration, below_rank: i32) -> bool {
        let deadline = Instant::now() + within;
        while Instant::now() < deadline {
            match self.world.any_process().immediate_matched_probe_with_tag(CLAIM) {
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
        self.world.rank() as usize
    }

    fn size(&self) -> usize {
        self.world.size() as usize
    }

    fn all_reduce(&self, reduction: Reduction, values: &mut [i64]) {
        let operation = match reduction {
            Reduction::Sum => SystemOperation::sum(),
            Reduction::Max => SystemOperation::max(),
        };
        for piece in values.chunks_mut(REDUCE_PIECE) {
            match &self.window {
                Some(window) => window.all_reduce(reduction, piece),
                None => self.world.all_reduce_into(&piece.to_vec()[..], piece, operation),
            }
        }
    }

    fn sum_floats(&self, values: Floats<'_>) {
        match values {
            Floats::Single(values) => self.sum_in_pieces(values),
            Floats::Double(values) => self.sum_in_pieces(values),
        }
    }

    fn broadcast(&self, bytes: &mut [u8]) {
        bytes.chunks_mut(GATHER_PIECE).for_each(|piece| self.world.process_at_rank(0).broadcast_into(piece));
    }

    fn sum_patiently(&self, values: &[f32], sums: &mut [f32], pause: &dyn Fn()) {
        mpi::request::scope(|scope| {
            let mut request =
                self.world.immediate_all_reduce_into(scope, values, sums, SystemOperation::sum());
            // MPI moves messages only inside its calls.
            while let Err(pending) = request.test() {
                request = pending;
                pause();
            }
        });
    }

    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lengths = vec![0u64; self.size()];
        self.world.all_gather_into(&(bytes.len() as u64), &mut lengths[..]);
        let mut gathered = vec![Vec::new(); self.size()];
        let step = GATHER_PIECE / self.size();
        for start in (0..lengths.iter().copied().max().unwrap_or(0) as usize).step_by(step) {
            let count = |length: &u64| (*length as usize).saturating_sub(start).min(step) as i32;
            let counts: Vec<i32> = lengths.iter().map(count).collect();
            let offsets: Vec<i32> =
                counts.iter().scan(0, |end, count| Some(mem::replace(end, *end + count))).collect();
            let own = &bytes[start.min(bytes.len())..][..counts[self.rank()] as usize];
            let mut all = vec![0u8; counts.iter().sum::<i32>() as usize];
            self.world.all_gather_varcount_into(
                own,
                &mut PartitionMut::new(&mut all[..], &counts[..], &offsets[..]),
            );
            for ((bytes, &offset), &count) in gathered.iter_mut().zip(&offsets).zip(&counts) {
                bytes.extend_from_slice(&all[offset as usize..][..count as usize]);
            }
        }
        gathered
    }
}
