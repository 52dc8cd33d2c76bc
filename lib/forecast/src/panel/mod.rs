//! A long table as series.
//!
//! Each rank reads its share of the rows and hands every [piece](piece) to all, and each keeps the rows of its own series.
//! Series are in the order of their keys' hashes, of which each rank has a range. So they are in one order at any count of ranks.

mod collect;
mod later;
mod load;
mod piece;
mod spec;
mod spellings;

use muster_boost::{Purpose, Stream};
use muster_formats::spelling::excerpt;
use muster_table::Kind;
use serde::{Deserialize, Serialize};

pub use spec::Spec;

use crate::calendar::{Calendar, Seasons, Time};

/// A column, and how its cells are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name in the header.
    pub name: String,
    pub(crate) kind: Kind,
    /// Of words, those that the trees tell apart, the most frequent first.
    pub(crate) categories: Vec<String>,
}

impl Column {
    pub(crate) fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind, categories: Vec::new() }
    }

    pub(crate) fn has_words(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::WordOrNa)
    }
}

/// What a table's columns are, and how its times are spaced. It is part of a model's file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// What is forecast.
    pub target: Column,
    /// When.
    pub time: Column,
    /// The columns that name a series.
    pub keys: Vec<Column>,
    /// Others that never change within one.
    pub statics: Vec<Column>,
    /// Those that are known ahead.
    pub known: Vec<Column>,
    /// Numbers that are known only up to the origin.
    pub past: Vec<Column>,
    /// Those that are not learnt from.
    pub ignored: Vec<String>,
    /// How many steps ahead it forecasts.
    pub horizon: usize,
    /// Whether a time without a row is 0, from a series' first row on.
    pub(crate) absent_is_zero: bool,
    pub(crate) calendar: Calendar,
    pub(crate) seasons: Seasons,
    /// Whether all targets were whole numbers, and nearly all were at least 0.
    pub(crate) is_whole: bool,
    pub(crate) has_floor: bool,
    /// Whether all were from 0 to 1.
    pub(crate) is_share: bool,
}

impl Layout {
    /// The step between times, such as `1 day`.
    pub fn step(&self) -> String {
        self.calendar.step_name()
    }

    /// The steps in a season: 1 if there is none.
    pub fn season(&self) -> usize {
        self.seasons.short
    }

    /// The keys, and then the static columns.
    pub(crate) fn traits(&self) -> impl Iterator<Item = &Column> {
        self.keys.iter().chain(&self.statics)
    }

    /// A series in a message.
    pub(crate) fn name(&self, key: &[String]) -> String {
        series_name(&self.keys, key)
    }
}

fn series_name(columns: &[Column], key: &[String]) -> String {
    let parts = columns
        .iter()
        .zip(key)
        .map(|(column, cell)| format!("{}={:?}", excerpt(&column.name), excerpt(cell)));
    format!("the series {}", Vec::from_iter(parts).join(", ")).trim_end().to_owned()
}

fn hash_of<'a>(words: impl IntoIterator<Item = &'a String>) -> u64 {
    words
        .into_iter()
        .fold(Stream::new(0, Purpose::Groups), |hash, word| hash.fork_by_text(word).fork(256))
        .bits(0)
}

/// What a series has in a key or a static column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trait {
    /// What the trees see.
    pub value: f64,
    /// The same for all series that have the same cell.
    pub group: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    pub key: Vec<String>,
    pub hash: u64,
    /// For each of [`Layout::traits`].
    pub traits: Vec<Trait>,
    /// Its cells in the further columns that it is to be summed by.
    pub labels: Vec<String>,
    /// The period of its first value.
    pub start: i64,
    /// From then on, NaN where unknown. It may end before the panel does.
    pub values: Vec<f64>,
    /// The known columns and then the past ones, from then on. Those that are known may go on for longer.
    pub covariates: Vec<Vec<f32>>,
}

impl Series {
    /// NaN at any period that it has no value for.
    pub fn value(&self, period: i64) -> f64 {
        usize::try_from(period - self.start)
            .ok()
            .and_then(|at| self.values.get(at))
            .copied()
            .unwrap_or(f64::NAN)
    }

    pub fn covariate(&self, column: usize, period: i64) -> f64 {
        let cell = usize::try_from(period - self.start).ok().and_then(|at| self.covariates[column].get(at));
        cell.map_or(f64::NAN, |&cell| cell.into())
    }

    /// Its values up to and including `origin`, which is not before its start.
    pub fn until(&self, origin: i64) -> &[f64] {
        &self.values[..self.values.len().min((origin - self.start + 1) as usize)]
    }

    /// Random choices that belong to it.
    pub fn stream(&self, seed: u64, purpose: Purpose) -> Stream {
        Stream::new(seed, purpose).fork(self.hash)
    }
}

/// This rank's series of a table.
pub struct Panel {
    /// What its columns were found to be.
    pub layout: Layout,
    /// The table's name.
    pub file: String,
    /// How many series all ranks have.
    pub count: usize,
    /// How many values.
    pub values: u64,
    pub(crate) series: Vec<Series>,
    /// The first and the last period at which any has a value.
    pub(crate) span: [i64; 2],
}

impl Panel {
    /// The first and the last time at which any series has a value.
    pub fn times(&self) -> [Time; 2] {
        self.span.map(|period| self.layout.calendar.label(period))
    }
}
