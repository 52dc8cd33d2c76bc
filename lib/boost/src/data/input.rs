//! A table to read, and the part of it that is this rank's.

use std::path::{Path, PathBuf};

use muster_collective::Collective;
use muster_formats::shards::Shards;
use muster_table::{DateOrder, DecimalMark, Heading, Options, Source};

use super::copies;
use crate::Error;

/// A table to read. Functions take a path or a [`Source`] in its place.
pub enum Input {
    /// A file, a folder of parts, or `-` for standard input. In training, `{rank}` in it gives each rank its own.
    Path(PathBuf),
    /// One that is open, as [`Source::from_columns`] makes from arrays. In training, each rank is given all of it.
    Source(Box<Source>),
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Input {
    fn from(path: &P) -> Self {
        Self::Path(path.as_ref().to_owned())
    }
}

impl From<Source> for Input {
    fn from(source: Source) -> Self {
        Self::Source(source.into())
    }
}

impl Input {
    pub(crate) fn open(self, options: &Options) -> Result<Source, Error> {
        match self {
            Self::Path(path) => Ok(Source::open(&path, options)?),
            Self::Source(source) => Ok(*source),
        }
    }
}

/// What the user says of a file's text. The rest is as the file shows, or as it was in training.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// The decimal mark.
    pub decimal: Option<DecimalMark>,
    /// The order of day and month.
    pub date_order: Option<DateOrder>,
    /// Whether delimited text has a header.
    pub heading: Option<Heading>,
}

impl Reading {
    /// The `usual` options, but for what it says.
    pub fn over(self, usual: Options<'_>) -> Options<'_> {
        let Self { decimal, date_order, heading } = self;
        Options { decimal, date_order, heading: heading.unwrap_or(usual.heading), ..usual }
    }
}

/// The table that this rank reads: its own shard, or the one that all ranks divide.
pub struct RankShare {
    /// The name of the whole table.
    pub file: String,
    /// It, or this rank's shard.
    pub source: Source,
    /// Which part of the source is this rank's, and of how many.
    pub(crate) part: usize,
    pub(crate) parts: usize,
    /// Whether it is a shard without even a header.
    pub is_empty_shard: bool,
}

impl RankShare {
    /// All ranks call it together.
    pub fn open(input: Input, options: &Options, collective: &dyn Collective) -> Result<Self, Error> {
        let (rank, ranks) = (collective.rank(), collective.size());
        let path = if let Input::Path(path) = &input { Some(path.clone()) } else { None };
        let mut share = if let Some(path) = &path
            && let Some(shards) = Shards::of(path)
        {
            if let Some(last) = shards.left_over(ranks) {
                return Err(Error::ShardLeftOver {
                    file: shards.path(last).display().to_string(),
                    last,
                    ranks,
                });
            }
            let source = Source::open(&shards.path(rank), options)?;
            Self { file: path.display().to_string(), source, part: 0, parts: 1, is_empty_shard: true }
        } else {
            let source = input.open(options)?;
            path.map_or(Ok(()), |path| copies::compare(&path, &source, collective))?;
            Self { file: source.file().to_owned(), source, part: rank, parts: ranks, is_empty_shard: false }
        };
        let fields = collective.gather(share.source.fields_in_share(share.part, share.parts)?);
        share.source.set_fields(fields);
        share.is_empty_shard &= share.source.names().is_empty();
        Ok(share)
    }
}
