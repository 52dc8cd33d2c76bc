//! Paths with `{rank}` in them, which give each rank a file of its own.

use std::fs;
use std::path::{Path, PathBuf};

const PLACEHOLDER: &str = "{rank}";

/// A path that stands for one file per rank.
#[derive(Clone, Copy, Debug)]
pub struct Shards<'a>(&'a str);

impl<'a> Shards<'a> {
    /// The shards that `path` stands for, or `None` if it names one file.
    pub fn of(path: &'a Path) -> Option<Self> {
        path.to_str().filter(|path| path.contains(PLACEHOLDER)).map(Self)
    }

    /// The file of `rank`.
    pub fn path(self, rank: usize) -> PathBuf {
        self.0.replace(PLACEHOLDER, &rank.to_string()).into()
    }

    /// The number of the last shard here that none of `size` ranks would read.
    pub fn left_over(self, size: usize) -> Option<usize> {
        self.present().into_iter().filter(|&rank| rank >= size).max()
    }

    /// The numbers of the shards that are here.
    pub fn present(self) -> Vec<usize> {
        let before = self.0.split(PLACEHOLDER).next().unwrap_or_default();
        let (folder, prefix) = before.rfind('/').map_or((".", before), |slash| before.split_at(slash + 1));
        let numbers_in = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let rest = name.to_str().and_then(|name| name.strip_prefix(prefix)).unwrap_or_default();
            (1..=rest.len()).map_while(|length| rest.get(..length)?.parse().ok()).collect::<Vec<usize>>()
        };
        let numbers = fs::read_dir(folder).into_iter().flatten().flatten().flat_map(numbers_in);
        numbers.filter(|&rank| self.path(rank).exists()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_shard_left_over_beyond_a_gap() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["part0.csv", "part1.csv", "part12.csv", "part13.txt"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        let pattern = folder.path().join("part{rank}.csv");
        let shards = Shards::of(&pattern).unwrap();
        assert_eq!(shards.left_over(2), Some(12));
        assert_eq!(shards.left_over(13), None);
    }
}
