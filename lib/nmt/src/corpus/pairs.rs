//! Parallel text: two files line by line, or one with a tab in each line.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::options::Options;
use crate::text::Lines;

/// The bytes of a source and its target. The target is `None` if a line does not have exactly one tab.
pub type RawPair<'a> = (&'a [u8], Option<&'a [u8]>);

/// A reader of pairs.
pub struct Pairs(Vec<(PathBuf, Lines)>);

impl Pairs {
    /// The one or two files that the option `name` gives, or none.
    pub fn named_in(options: &Options, name: &str) -> Result<Vec<PathBuf>, Error> {
        match options.paths(name) {
            paths if paths.len() > 2 => Err(options
                .fault(name, "give the source's and the target's file, or one with a tab in each line")),
            paths if paths.iter().filter(|path| *path == Path::new("-")).count() == 2 => Err(options.fault(
                name,
                "standard input can be only one of the files; name it once, and put a tab in each line",
            )),
            paths => Ok(paths),
        }
    }

    /// Opens one or two files.
    pub fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        let open = |path: &PathBuf| Ok((path.clone(), Lines::open(path).map_err(Error::reading(path))?));
        paths.iter().map(open).collect::<Result<_, Error>>().map(Self)
    }

    /// Gives the next pair to `take`. Files of unequal length are an error once the shorter ends.
    pub fn next_with<T>(&mut self, take: impl FnOnce(RawPair<'_>) -> T) -> Result<Option<T>, Error> {
        match &mut self.0[..] {
            [(path, lines)] => {
                Ok(lines.next_line().map_err(Error::reading(path))?.map(|line| take(split(line))))
            }
            [(source_path, source), (target_path, target)] => {
                let source_line = source.next_line().map_err(Error::reading(source_path))?;
                match (source_line, target.next_line().map_err(Error::reading(target_path))?) {
                    (Some(source), Some(target)) => Ok(Some(take((source, Some(target))))),
                    (None, None) => Ok(None),
                    _ => {
                        let counts = [count_all(source_path, source)?, count_all(target_path, target)?];
                        let other = target_path.display();
                        let cure = "line N of one must translate line N of the other, so align them";
                        Err(Error::file(
                            source_path,
                            format!("it has {} lines, but {other} has {}; {cure}", counts[0], counts[1]),
                        ))
                    }
                }
            }
            _ => Ok(None),
        }
    }

    /// The next pair, where every line must be one.
    pub fn next_whole(&mut self) -> Result<Option<[Vec<u8>; 2]>, Error> {
        match self.next_with(|(source, target)| target.map(|target| [source, target].map(<[u8]>::to_vec)))? {
            None => Ok(None),
            Some(Some(pair)) => Ok(Some(pair)),
            Some(None) => {
                let (path, lines) = &self.0[0];
                Err(Error::file(
                    path,
                    format!(
                        "line {} does not have exactly one tab; put one between source and target, or give two files",
                        lines.count()
                    ),
                ))
            }
        }
    }
}

fn split(line: &[u8]) -> RawPair<'_> {
    let mut tabs = memchr::memchr_iter(b'\t', line);
    match (tabs.next(), tabs.next()) {
        (Some(tab), None) => (&line[..tab], Some(&line[tab + 1..])),
        _ if line.trim_ascii().is_empty() => (&[], Some(&[])),
        _ => (line, None),
    }
}

fn count_all(path: &Path, lines: &mut Lines) -> Result<u64, Error> {
    while lines.next_line().map_err(Error::reading(path))?.is_some() {}
    Ok(lines.count())
}
