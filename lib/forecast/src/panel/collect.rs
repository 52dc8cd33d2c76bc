//! Sorts the rows of a table into its series, and puts those on a calendar.

use std::collections::HashMap;

use muster_collective::Collective;
use rayon::prelude::*;

use super::piece::Piece;
use super::spellings::split_series;
use super::{Column, Layout, Series, hash_of, series_name};
use crate::Error;
use crate::calendar::Spacing;

const NO_WORD: u32 = u32::MAX;
/// The most steps that one rank's series may span in all.
const MOST_CELLS: u64 = 1 << 31;

/// The columns to read, in the order of their requests.
pub struct Wanted {
    pub time: Column,
    pub target: Option<Column>,
    pub keys: Vec<Column>,
    /// Those of which every cell is kept.
    pub tracked: Vec<Column>,
    /// Words of which a series keeps one.
    pub labels: Vec<Column>,
}

impl Wanted {
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        [&self.time]
            .into_iter()
            .chain(&self.target)
            .chain(&self.keys)
            .chain(&self.tracked)
            .chain(&self.labels)
    }
}

/// A column's words, by the order in which they came.
#[derive(Default)]
pub struct Dictionary {
    pub words: Vec<String>,
    codes: HashMap<String, u32>,
}

impl Dictionary {
    /// The code of each of a piece's `cells`, which are positions among its `words`.
    fn code(&mut self, cells: &[f64], words: Vec<String>) -> Vec<u32> {
        let code = |word| {
            *self.codes.entry(word).or_insert_with_key(|word| {
                self.words.push(word.clone());
                self.words.len() as u32 - 1
            })
        };
        let codes = Vec::from_iter(words.into_iter().map(code));
        cells.iter().map(|&cell| if cell.is_nan() { NO_WORD } else { codes[cell as usize] }).collect()
    }

    pub fn word(&self, code: u32) -> &str {
        self.words.get(code as usize).map_or("", String::as_str)
    }
}

/// A series as its rows came.
#[derive(Default)]
pub struct Raw {
    pub key: Vec<String>,
    pub hash: u64,
    is_own: bool,
    /// Its code in each of the labels.
    pub labels: Vec<u32>,
    pub times: Vec<f64>,
    pub targets: Vec<f64>,
    /// A word is its code.
    pub tracked: Vec<Vec<f32>>,
}

pub struct Collector<'a> {
    wanted: &'a Wanted,
    file: &'a str,
    collective: &'a dyn Collective,
    keys: Vec<Dictionary>,
    numbers: HashMap<Vec<u32>, usize>,
    /// [series, keys]
    codes: Vec<u32>,
    collected: Collected,
}

pub struct Collected {
    /// Those of this rank, in order, each with its rows by time.
    pub series: Vec<Raw>,
    pub tracked: Vec<Dictionary>,
    pub labels: Vec<Dictionary>,
    /// For each of the labels, the key of a series in which it changes. All ranks know of the same ones.
    pub changes: Vec<Option<Vec<String>>>,
}

impl<'a> Collector<'a> {
    pub fn new(wanted: &'a Wanted, file: &'a str, collective: &'a dyn Collective) -> Self {
        let empty = |columns: &[Column]| columns.iter().map(|_| Dictionary::default()).collect();
        let (tracked, labels) = (empty(&wanted.tracked), empty(&wanted.labels));
        let collected =
            Collected { series: Vec::new(), tracked, labels, changes: vec![None; wanted.labels.len()] };
        Self {
            wanted,
            file,
            collective,
            keys: empty(&wanted.keys),
            numbers: HashMap::new(),
            codes: Vec::new(),
            collected,
        }
    }

    pub fn add(&mut self, piece: Piece) -> Result<(), Error> {
        let mut columns = piece.columns.into_iter().zip(piece.words);
        let mut next = || columns.next().expect("there is a column for each request");
        let (times, targets) = (next().0, self.wanted.target.as_ref().map(|_| next().0));
        let keys = Vec::from_iter(self.keys.iter_mut().map(|own| {
            let (cells, words) = next();
            own.code(&cells, words)
        }));
        let owners = self.owners(&keys, &times)?;
        let Collected { series, tracked, labels, changes } = &mut self.collected;
        let cells_of = |(own, column): (&mut Dictionary, &Column)| match next() {
            (cells, words) if column.has_words() => {
                let number = |code| if code == NO_WORD { f64::NAN } else { f64::from(code) };
                own.code(&cells, words).into_iter().map(number).collect()
            }
            (cells, _) => cells,
        };
        let cells: Vec<Vec<f64>> = tracked.iter_mut().zip(&self.wanted.tracked).map(cells_of).collect();
        let mut start = 0;
        for run in owners.chunk_by(|one, other| one == other) {
            let (own, rows) = (&mut series[run[0]], start..start + run.len());
            start = rows.end;
            if own.is_own {
                own.times.extend(&times[rows.clone()]);
                own.targets.extend(targets.iter().flat_map(|targets| &targets[rows.clone()]));
                for (kept, cells) in own.tracked.iter_mut().zip(&cells) {
                    kept.extend(
                        cells[rows.clone()]
                            .iter()
                            .map(|&cell| cell.clamp(f32::MIN.into(), f32::MAX.into()) as f32),
                    );
                }
            }
        }
        for (label, (dictionary, change)) in labels.iter_mut().zip(changes).enumerate() {
            let (cells, words) = next();
            // One that changes may have a word for each row.
            let codes = if change.is_none() { dictionary.code(&cells, words) } else { Vec::new() };
            for (code, &owner) in codes.into_iter().zip(&owners).filter(|(code, _)| *code != NO_WORD) {
                if ![code, NO_WORD].contains(&std::mem::replace(&mut series[owner].labels[label], code)) {
                    change.get_or_insert_with(|| series[owner].key.clone());
                }
            }
        }
        Ok(())
    }

    /// Each row's series, by the codes of its `keys`.
    fn owners(&mut self, keys: &[Vec<u32>], times: &[f64]) -> Result<Vec<usize>, Error> {
        let (mut owners, mut codes, mut owner) = (Vec::with_capacity(times.len()), Vec::new(), 0);
        for (row, time) in times.iter().enumerate() {
            codes.clear();
            codes.extend(keys.iter().map(|key| key[row]));
            // Rows mostly go by series, or by time with the series in one order.
            let has = |at: &usize| {
                *at < self.numbers.len()
                    && self.codes[at * keys.len()..].iter().zip(&codes).all(|(a, b)| a == b)
            };
            owner = match [owner, owner + 1]
                .into_iter()
                .find(has)
                .or_else(|| self.numbers.get(&codes).copied())
            {
                Some(known) => known,
                None => self.admit(&codes)?,
            };
            if time.is_nan() {
                return Err(self.empty_cell(&self.collected.series[owner].key, &self.wanted.time));
            }
            owners.push(owner);
        }
        Ok(owners)
    }

    fn admit(&mut self, codes: &[u32]) -> Result<usize, Error> {
        let key = Vec::from_iter(self.keys.iter().zip(codes).map(|(own, &code)| own.word(code).to_owned()));
        if let Some(empty) = codes.iter().position(|&code| code == NO_WORD) {
            return Err(self.empty_cell(&key, &self.wanted.keys[empty]));
        }
        let (hash, number) = (hash_of(&key), self.numbers.len());
        let is_own =
            ((u128::from(hash) * self.collective.size() as u128) >> 64) as usize == self.collective.rank();
        let (labels, tracked) =
            (vec![NO_WORD; self.wanted.labels.len()], vec![Vec::new(); self.wanted.tracked.len()]);
        self.collected.series.push(Raw { key, hash, is_own, labels, tracked, ..Raw::default() });
        self.numbers.insert(codes.to_vec(), number);
        self.codes.extend(codes);
        Ok(number)
    }

    fn empty_cell(&self, key: &[String], column: &Column) -> Error {
        let series = series_name(&self.wanted.keys, key);
        Error::EmptyCell { file: self.file.to_owned(), series, column: column.name.clone() }
    }

    pub fn finish(mut self) -> Result<Collected, Error> {
        let series = &mut self.collected.series;
        if let Some(keys) = split_series(series, self.collective) {
            let [one, other] = keys.map(|key| series_name(&self.wanted.keys, key));
            return Err(Error::TwoSpellings { file: self.file.to_owned(), one, other });
        }
        series.retain(|raw| raw.is_own);
        series.sort_by(|one, other| (one.hash, &one.key).cmp(&(other.hash, &other.key)));
        series.par_iter_mut().filter(|raw| !raw.times.is_sorted()).for_each(Raw::sort);
        Ok(self.collected)
    }
}

impl Collected {
    pub fn spacing(&self, collective: &dyn Collective) -> Spacing {
        let add = |mut spacing: Spacing, like: &[Raw]| {
            spacing.add(&like[0].times, like.len() as u64);
            spacing
        };
        let runs = self.series.par_chunk_by(|one, other| one.times == other.times);
        let own = runs.fold(Spacing::default, add).reduce(Spacing::default, Spacing::merge);
        collective.gather(own).into_iter().fold(Spacing::default(), Spacing::merge)
    }

    /// The first and the last time at which any rank's series has a target.
    pub fn span(&self, collective: &dyn Collective) -> Option<[f64; 2]> {
        let valued = self.series.iter().flat_map(|raw| {
            let mut times = raw.times.iter().zip(&raw.targets).filter(|(_, target)| !target.is_nan());
            [times.next(), times.next_back()].into_iter().flatten().map(|(&time, _)| [time; 2])
        });
        let wider = |one: [f64; 2], other: [f64; 2]| [one[0].min(other[0]), one[1].max(other[1])];
        collective.gather(valued.reduce(wider)).into_iter().flatten().reduce(wider)
    }

    /// Refuses the first series that has two rows for a time or one between the steps, and then a stray time.
    pub fn check_times(&self, layout: &Layout, spacing: &Spacing, file: &str) -> Result<(), Error> {
        let (calendar, file) = (layout.calendar, || file.to_owned());
        let is_regular = spacing.keeps_to(calendar);
        let fault = |raw: &Raw| {
            let series = || layout.name(&raw.key);
            if let Some(pair) = raw.times.windows(2).find(|pair| pair[0] == pair[1]) {
                return Some(Error::TwoRows { file: file(), series: series(), time: calendar.show(pair[0]) });
            }
            let is_off = |&&time: &&f64| {
                (!is_regular || time != time as i64 as f64) && calendar.period(time).is_none()
            };
            let time = calendar.show(*raw.times.iter().find(is_off)?);
            Some(Error::Irregular { file: file(), series: series(), time, step: calendar.step_name() })
        };
        self.series.par_iter().find_map_first(fault).map_or(Ok(()), Err)?;
        let Some((time, steps)) = spacing.stray(calendar).map(|(time, steps)| (time as f64, steps)) else {
            return Ok(());
        };
        self.series.iter().find(|raw| raw.times.contains(&time)).map_or(Ok(()), |raw| {
            Err(Error::StrayTime {
                file: file(),
                series: layout.name(&raw.key),
                time: calendar.show(time),
                steps,
            })
        })
    }

    /// Refuses series that would take too much room from their first times to the period `end`.
    pub fn check_size(&self, layout: &Layout, end: i64, file: &str) -> Result<(), Error> {
        let period = |time: &f64| layout.calendar.period(*time).unwrap_or(end);
        let length = |raw: &Raw| {
            let last = if layout.absent_is_zero { end } else { raw.times.last().map_or(end, period) };
            (last - raw.times.first().map_or(end, period)).max(0) as u64
        };
        let cells = self.series.iter().map(length).fold(0, u64::saturating_add);
        if cells > MOST_CELLS {
            Err(Error::TooLong { file: file.to_owned(), cells, most: MOST_CELLS })
        } else {
            Ok(())
        }
    }
}

impl Raw {
    fn sort(&mut self) {
        fn ordered<T: Copy>(values: &mut Vec<T>, order: &[usize]) {
            *values = order.iter().filter_map(|&row| values.get(row).copied()).collect();
        }
        let mut order = Vec::from_iter(0..self.times.len());
        order.sort_by(|&one, &other| self.times[one].total_cmp(&self.times[other]));
        ordered(&mut self.times, &order);
        ordered(&mut self.targets, &order);
        self.tracked.iter_mut().for_each(|cells| ordered(cells, &order));
    }

    /// Its one value in a tracked column, which is NaN if all are missing; `None` if that changes.
    pub fn constant(&self, column: usize) -> Option<f32> {
        let mut cells = self.tracked[column].iter().copied().filter(|cell| !cell.is_nan());
        let first = cells.next().unwrap_or(f32::NAN);
        cells.all(|cell| cell == first).then_some(first)
    }

    /// On the calendar up to the period `end`, with some tracked columns as its `covariates`, and no traits yet. Its times
    /// have been checked. `None` if it has no value.
    pub fn into_series(self, layout: &Layout, end: i64, covariates: &[usize]) -> Option<Series> {
        let periods = layout.calendar.periods(&self.times);
        let is_value = |&row: &usize| !self.targets[row].is_nan();
        let (first, last) = ((0..periods.len()).find(is_value)?, (0..periods.len()).rfind(is_value)?);
        let (start, places) = (periods[first], || {
            (first..periods.len()).map(|row| (row, (periods[row] - periods[first]) as usize))
        });
        let (absent, last) = if layout.absent_is_zero { (0.0, end) } else { (f64::NAN, periods[last]) };
        let mut values = vec![absent; (last - start + 1) as usize];
        places().for_each(|(row, at)| {
            values.get_mut(at).into_iter().for_each(|value| *value = self.targets[row])
        });
        let length = (periods[periods.len() - 1].min(end + layout.horizon as i64) - start + 1) as usize;
        let covariate = |&column: &usize| {
            let mut cells = vec![f32::NAN; length];
            places()
                .take_while(|&(_, at)| at < length)
                .for_each(|(row, at)| cells[at] = self.tracked[column][row]);
            cells
        };
        let covariates = covariates.iter().map(covariate).collect();
        Some(Series { key: self.key, hash: self.hash, start, values, covariates, ..Series::default() })
    }
}
