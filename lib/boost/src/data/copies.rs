//! Ranks that divide one table may each read their own host's copy of it, and those must be alike.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use muster_collective::Collective;

use crate::Error;

/// To read all of a file on every rank would undo dividing it, so only this many blocks are compared.
const BLOCKS: u64 = 64;
const BLOCK_BYTES: u64 = 4096;

/// A file's length, and a checksum of blocks from all over it.
fn sketch(path: &Path) -> io::Result<(u64, u32)> {
    let (file, mut hasher) = (File::open(path)?, crc32fast::Hasher::new());
    let length = file.metadata()?.len();
    let mut block = vec![0; BLOCK_BYTES.min(length) as usize];
    for number in 0..BLOCKS {
        let start = (length - block.len() as u64) * number / (BLOCKS - 1);
        file.read_exact_at(&mut block, start)?;
        hasher.update(&block);
    }
    Ok((length, hasher.finalize()))
}

/// Refuses a copy that differs from rank 0's. `names` are the columns of this rank's.
pub fn compare(path: &Path, names: &[String], collective: &dyn Collective) -> Result<(), Error> {
    if collective.size() == 1 {
        return Ok(());
    }
    let sketches = collective.gather(path.is_file().then(|| sketch(path).ok()).flatten());
    let Some(rank) = sketches.iter().position(|sketch| *sketch != sketches[0]) else { return Ok(()) };
    let names = collective.gather(names.to_vec());
    let lacking = |one: usize, other: usize| {
        let name = names[one].iter().find(|name| !names[other].contains(name))?;
        Some(format!("rank {one}'s has a column {name:?}, and rank {other}'s has none"))
    };
    let difference = lacking(0, rank).or_else(|| lacking(rank, 0));
    let difference = difference.unwrap_or_else(|| format!("rank {rank}'s has other bytes than rank 0's"));
    Err(Error::UnlikeCopies { file: path.display().to_string(), difference })
}
