//! Times our sum of floats beside one plain `MPI_Allreduce`, and checks it. Run it under `mpirun`.
//!
//! The argument is the count of floats, by default 64 MB of them. From 2^31 on MPI's own call cannot take them.

use std::time::Instant;

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;
use muster_collective::{Floats, Launcher, World};

fn main() {
    let length = std::env::args().nth(1).map_or(16 << 20, |count| count.parse().expect("a count of floats"));
    let world = World::join(Some(Launcher::detect().expect("run it under mpirun"))).expect("MPI starts");
    let (ranks, has_peer) = (world.collective(), length < 1 << 31);
    let (mut values, mut plain) = (vec![0f32; length], vec![0f32; if has_peer { length } else { 0 }]);
    let milliseconds = |work: &mut dyn FnMut()| {
        ranks.any(false);
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64() * 1e3
    };
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..if has_peer { 21 } else { 1 } {
        values.iter_mut().enumerate().for_each(|(at, value)| *value = (at % 251) as f32);
        let mut call = || {
            SimpleCommunicator::world().all_reduce_into(&values[..], &mut plain[..], SystemOperation::sum())
        };
        times[0].push(if has_peer { milliseconds(&mut call) } else { f64::NAN });
        times[1].push(milliseconds(&mut || ranks.sum_floats(Floats::Single(&mut values))));
        assert!(values.iter().enumerate().all(|(at, &value)| value == (at % 251 * ranks.size()) as f32));
    }
    let [plain, ours] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    if ranks.rank() == 0 {
        println!("{length} floats, {} ranks: the sums are right, in {ours:.1} ms", ranks.size());
        if has_peer {
            println!("one plain MPI_Allreduce takes {plain:.1} ms; ratio {:.2}", ours / plain);
        }
    }
    world.leave();
}
