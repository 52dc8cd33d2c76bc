//! Finds the parts of a table in a folder, by the conventions of Spark, Hive, DuckDB and pyarrow.

use std::path::{Path, PathBuf};
use std::{fs, io};

use muster_formats::text::decode_cell;
use percent_encoding::percent_decode;

use crate::{Error, Problem};

/// The value in a folder's name that stands for a missing cell.
const MISSING: &[u8] = b"__HIVE_DEFAULT_PARTITION__";
/// The folders in which Delta Lake and Hudi say which of the files hold the present rows.
const LOGS: [&str; 2] = ["_delta_log", ".hoodie"];

pub struct Part {
    pub path: PathBuf,
    pub bytes: u64,
    /// Of the folders above it, from the outermost on.
    pub keys: Vec<Key>,
}

/// A folder named `name=value`, which is a column of all the rows below it.
#[derive(Clone)]
pub struct Key {
    pub name: String,
    pub value: Vec<u8>,
}

impl Key {
    fn of(folder: &[u8]) -> Option<Self> {
        let (name, value) = folder.split_at(memchr::memchr(b'=', folder).filter(|&at| at > 0)?);
        let value = if &value[1..] == MISSING { Vec::new() } else { percent_decode(&value[1..]).collect() };
        Some(Self { name: decode_cell(&Vec::from_iter(percent_decode(name))).into_owned(), value })
    }
}

impl Part {
    /// Its name in messages.
    pub fn file(&self) -> String {
        self.path.display().to_string()
    }
}

/// The files below `folder` that are not empty, in the order of their rows.
pub fn list(folder: &Path) -> Result<Vec<Part>, Error> {
    let mut parts = Vec::new();
    add(folder, &[], &mut parts).map(|()| parts)
}

fn add(folder: &Path, keys: &[Key], parts: &mut Vec<Part>) -> Result<(), Error> {
    let at = |path: &Path, problem: Problem| Error::in_file(&path.display().to_string())(problem);
    let names =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(|error: io::Error| at(folder, error.into()))?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if let Some(log) = LOGS.into_iter().find(|log| has(log)) {
        return Err(at(folder, Problem::LoggedParts(log)));
    }
    if has("_temporary") && !has("_SUCCESS") {
        return Err(at(folder, Problem::UnfinishedParts));
    }
    names.sort_by_cached_key(|name| (with_numbers_aligned(name.as_encoded_bytes()), name.clone()));
    for name in names {
        let (path, name) = (folder.join(&name), name.as_encoded_bytes());
        let key = Key::of(name);
        if name.starts_with(b".") || name.starts_with(b"_") && key.is_none() {
            continue;
        }
        let found = path.metadata().map_err(|error| at(&path, error.into()))?;
        if found.is_dir() {
            add(&path, &Vec::from_iter(keys.iter().cloned().chain(key)), parts)?;
        } else if !found.is_file() {
            return Err(at(&path, Problem::NoPart("a pipe or a device")));
        } else if found.len() > 0 {
            parts.push(Part { path, bytes: found.len(), keys: keys.to_vec() });
        }
    }
    Ok(())
}

/// Sorts `data_2` before `data_10`.
fn with_numbers_aligned(name: &[u8]) -> Vec<u8> {
    const DIGITS: usize = 20;
    let padded = |run: &[u8]| {
        let zeros = if run[0].is_ascii_digit() { DIGITS.saturating_sub(run.len()) } else { 0 };
        [&[b'0'; DIGITS][..zeros], run].concat()
    };
    name.chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()).flat_map(padded).collect()
}
