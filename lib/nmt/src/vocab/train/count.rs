//! One pass over the text, which counts its distinct words on all threads.

use std::path::PathBuf;

use muster_formats::text::{LONGEST_LINE, Lines};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::text::is_more_than_dirt;
use crate::vocab::Error;

/// The bytes of one thread's task.
const BLOCK: usize = 1 << 20;
/// The blocks in memory at once.
const BATCH: usize = 32;

/// Words with their counts.
pub type Counts = Vec<(Box<str>, u64)>;

/// What became of the lines.
#[derive(Debug, Default)]
pub struct Reading {
    /// Those that were read.
    pub lines: u64,
    /// Those of them that are too long, or lack the field.
    pub skipped: u64,
    /// The file and line of the first that was skipped, and why.
    pub first_skipped: Option<String>,
}

/// Gives `count` blocks of lines that end in LF, and `gather` its results in order, whatever the thread count.
pub fn read(
    inputs: &[PathBuf],
    field: Option<usize>,
    count: impl Fn(&str) -> Counts + Sync,
    mut gather: impl FnMut(Counts),
) -> Result<Reading, Error> {
    // A slip in the last name should not wait for the first files to be read.
    for path in inputs.iter().filter(|path| path.as_os_str() != "-") {
        path.metadata().map_err(Error::unreadable(path))?;
    }
    let mut flush = |blocks: &mut Vec<String>| {
        let counted: Vec<Counts> = blocks.par_drain(..).map(|block| count(&block)).collect();
        counted.into_iter().for_each(&mut gather);
    };
    let (mut reading, mut blocks, mut block) = (Reading::default(), Vec::new(), String::new());
    for path in inputs {
        let mut lines = Lines::open(path).map_err(Error::unreadable(path))?;
        while let Some(line) = lines.next_line().map_err(Error::unreadable(path))? {
            match text_of(&line, field) {
                Ok(text) => block.extend([text, "\n"]),
                Err(fault) => {
                    reading.skipped += 1;
                    let describe = || format!("{}, line {}, which {fault}", path.display(), lines.count());
                    reading.first_skipped.get_or_insert_with(describe);
                }
            }
            if block.len() >= BLOCK {
                blocks.push(std::mem::take(&mut block));
                if blocks.len() == BATCH {
                    flush(&mut blocks);
                }
            }
        }
        reading.lines += lines.count();
    }
    if let Some(first) = reading.first_skipped.take_if(|_| is_more_than_dirt(reading.skipped, reading.lines))
    {
        return Err(Error::Unusable { skipped: reading.skipped, lines: reading.lines, first });
    }
    blocks.push(block);
    flush(&mut blocks);
    Ok(reading)
}

fn text_of(line: &str, field: Option<usize>) -> Result<&str, &'static str> {
    if line.len() > LONGEST_LINE {
        return Err("is longer than 1 MiB; put each sentence on a line of its own");
    }
    field.map_or(Ok(line), |field| line.split('\t').nth(field).ok_or("has too few fields; check its tabs"))
}

/// The distinct `words`, in no particular order.
pub fn tally<'a>(words: impl Iterator<Item = &'a str>) -> Counts {
    let mut counts: FxHashMap<&str, u64> = FxHashMap::default();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    counts.into_iter().map(|(word, count)| (word.into(), count)).collect()
}
