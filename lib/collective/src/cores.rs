//! The cores that a launcher has left to each rank.

use std::fs;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gethostname};

use crate::Collective;

/// What one rank may run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cores {
    /// How many it is bound to.
    pub own: usize,
    /// How many ranks may run on any of those, this one included.
    pub sharers: usize,
    /// How many the ranks of its machine have between them.
    pub in_use: usize,
    /// How many it could be bound to.
    pub allowed: usize,
}

impl Cores {
    /// All ranks call it together.
    pub fn survey(collective: &dyn Collective) -> Self {
        let own = bound();
        // Containers and namespaces of one machine have their own names, but share its cores.
        let machine = fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| gethostname().unwrap_or_default().to_string_lossy().into_owned());
        let all = collective.gather((machine.clone(), own.clone()));
        let neighbours = all.iter().filter(|(other, _)| *other == machine).map(|(_, cores)| &cores[..]);
        Self::among(&own, neighbours, if all.len() > 1 { allowed() } else { own.len() })
    }

    fn among<'a>(
        own: &[usize],
        neighbours: impl Iterator<Item = &'a [usize]> + Clone,
        allowed: usize,
    ) -> Self {
        let overlaps = |cores: &&[usize]| cores.iter().any(|core| own.binary_search(core).is_ok());
        let in_use = std::collections::BTreeSet::from_iter(neighbours.clone().flatten()).len();
        Self { own: own.len(), sharers: neighbours.filter(overlaps).count().max(1), in_use, allowed }
    }
}

/// Those of the calling thread.
fn bound() -> Vec<usize> {
    let cores = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
    (0..CpuSet::count()).filter(|&core| cores.is_set(core) == Ok(true)).collect()
}

/// A passing thread asks for all cores, and the kernel gives it those of its control group.
fn allowed() -> usize {
    let ask = || {
        let mut all = CpuSet::new();
        let _ = (0..CpuSet::count()).try_for_each(|core| all.set(core));
        let _ = sched_setaffinity(Pid::from_raw(0), &all);
        bound().len()
    };
    std::thread::spawn(ask).join().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_on_other_cores_take_nothing_away() {
        let sockets: [&[usize]; 3] = [&[0, 1], &[2, 3], &[0, 1]];
        assert_eq!(
            Cores::among(&[0, 1], sockets.into_iter(), 8),
            Cores { own: 2, sharers: 2, in_use: 4, allowed: 8 }
        );
        assert_eq!(
            Cores::among(&[2, 3], sockets.into_iter(), 8),
            Cores { own: 2, sharers: 1, in_use: 4, allowed: 8 }
        );
    }
}
