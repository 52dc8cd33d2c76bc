//! Ranks that divide one table may each read their own host's copy of it, and those must be alike.
//!
//! Ranks that all see one file read nothing for this. Otherwise those that share a copy divide its checksum.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use muster_collective::Collective;
use muster_table::Source;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Error;

const BLOCK_BYTES: u64 = 256 << 10;
/// What `statfs` calls NFS, Lustre, GPFS, CephFS and BeeGFS, on which a file has one number for all hosts.
const SHARED_FILE_SYSTEMS: [u64; 5] = [0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x00c3_6400, 0x1983_0326];

/// What tells a file from its copies.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    /// The host and its device, unless all hosts see the file system.
    home: Option<(String, u64)>,
    number: u64,
    length: u64,
    /// No program can set this time, so no copy keeps it.
    changed: (i64, i64),
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok().filter(|found| found.is_file())?;
        let is_shared = rustix::fs::statfs(path)
            .is_ok_and(|system| SHARED_FILE_SYSTEMS.contains(&(system.f_type as u64)));
        let host = || fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Some(Self {
            home: (!is_shared).then(|| (host(), found.dev())),
            number: found.ino(),
            length: found.len(),
            changed: (found.ctime(), found.ctime_nsec()),
        })
    }
}

/// One of `parts` terms of a file's checksum. Their sum does not depend on how many there are.
fn checksum(path: &Path, length: u64, part: u64, parts: u64) -> io::Result<u64> {
    let (file, blocks) = (File::open(path)?, length.div_ceil(BLOCK_BYTES));
    let of_block = |block: &mut Vec<u8>, number: u64| {
        block.resize(BLOCK_BYTES.min(length - number * BLOCK_BYTES) as usize, 0);
        file.read_exact_at(block, number * BLOCK_BYTES)?;
        // A factor of its own keeps blocks that have changed places from giving the same sum.
        Ok(u64::from(crc32fast::hash(block)).wrapping_mul(2 * number + 1))
    };
    let own = blocks * part / parts..blocks * (part + 1) / parts;
    own.into_par_iter()
        .map_init(Vec::new, of_block)
        .try_reduce(|| 0, |one, other| Ok(one.wrapping_add(other)))
}

/// The first rank whose copy differs from rank 0's.
fn first_unlike(path: &Path, collective: &dyn Collective) -> Option<usize> {
    let (copies, rank) = (collective.gather_about(Identity::of(path), 100), collective.rank());
    let length = |rank: usize| copies[rank].as_ref().map(|copy| copy.length);
    let unlike = (0..copies.len()).find(|&other| length(other) != length(0));
    if unlike.is_some() || copies.iter().all(|copy| *copy == copies[0]) {
        return unlike;
    }
    let sharers =
        |rank: usize| Vec::from_iter((0..copies.len()).filter(|&other| copies[other] == copies[rank]));
    let part = sharers(rank).partition_point(|&other| other < rank) as u64;
    let terms = collective.gather(checksum(path, length(rank)?, part, sharers(rank).len() as u64).ok());
    let sum = |rank: usize| {
        sharers(rank).iter().try_fold(0u64, |sum, &other| Some(sum.wrapping_add(terms[other]?)))
    };
    let first = sum(0);
    (1..copies.len()).find(|&other| first.is_none() || sum(other) != first)
}

/// Refuses a copy of the file or the folder at `path` that differs from rank 0's. `source` is this rank's.
pub fn compare(path: &Path, source: &Source, collective: &dyn Collective) -> Result<(), Error> {
    if collective.size() == 1 {
        return Ok(());
    }
    // The names of folders are cells too.
    let name =
        |part: &Path| [part.strip_prefix(path).unwrap_or(part).as_os_str().as_encoded_bytes(), &[0]].concat();
    let listings = collective.gather(crc32fast::hash(&Vec::from_iter(source.parts().flat_map(name))));
    if let Some(rank) = listings.iter().position(|&listing| listing != listings[0]) {
        let difference = format!("rank {rank}'s has other files than rank 0's");
        return Err(Error::UnlikeCopies { file: path.display().to_string(), difference });
    }
    let mut files = source.parts().chain(source.parts().next().is_none().then_some(path));
    let Some((path, rank)) = files.find_map(|file| Some((file, first_unlike(file, collective)?))) else {
        return Ok(());
    };
    let names = collective.gather(source.names().to_vec());
    let lacking = |one: usize, other: usize| {
        let name = names[one].iter().find(|name| !names[other].contains(name))?;
        Some(format!("rank {one}'s has a column {name:?}, and rank {other}'s has none"))
    };
    let difference = lacking(0, rank).or_else(|| lacking(rank, 0));
    let difference = difference.unwrap_or_else(|| format!("rank {rank}'s has other bytes than rank 0's"));
    Err(Error::UnlikeCopies { file: path.display().to_string(), difference })
}
