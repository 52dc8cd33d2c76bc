//! What the user says of a table of series, and the kinds of its columns.

use std::collections::HashMap;

use muster_boost::{RankShare, Reading};
use muster_collective::Collective;
use muster_table::{Census, Declared, Kind, Options, Request, Share, Source};

use super::Column;
use crate::Error;

const MOST_STEPS: usize = 10_000;
const LONGEST_SEASON: usize = 100_000;

/// What the user says of a table of series.
///
/// An item of a list is a column's name, or else several between commas.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// The column to forecast.
    pub target: String,
    /// A column of dates or integers.
    pub time: String,
    /// The columns that name a series. Without any, the table is one series.
    pub series: Vec<String>,
    /// How many steps ahead to forecast.
    pub horizon: usize,
    /// The columns that are known ahead.
    pub known: Vec<String>,
    /// Columns not to learn from.
    pub ignore: Vec<String>,
    /// Columns to read as words, whatever they look like.
    pub categorical: Vec<String>,
    /// Columns to read as numbers, whose words count as missing.
    pub numeric: Vec<String>,
    /// The steps in a season. By default that follows from the step of dates, and integers have none.
    pub season: Option<usize>,
    /// Whether a time without a row is 0, from a series' first row on. Otherwise it is unknown.
    pub absent_is_zero: bool,
    /// How the table's text is written.
    pub reading: Reading,
}

/// A table's columns by their roles, before it is known which of the others are static.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Roles {
    pub target: Column,
    pub time: Column,
    pub keys: Vec<Column>,
    pub known: Vec<Column>,
    pub others: Vec<Column>,
    pub ignored: Vec<String>,
}

/// The positions of the columns in some lists.
pub fn positions(lists: &[String], source: &Source) -> Result<Vec<usize>, Error> {
    let names = lists.iter().flat_map(|list| match source.has_column(list) {
        true => vec![list.as_str()],
        false => list.split(',').collect(),
    });
    Ok(names.map(|name| source.column(name)).collect::<Result<_, _>>()?)
}

impl Spec {
    /// One series, with nothing else said.
    pub fn new(target: &str, time: &str, horizon: usize) -> Self {
        Self { target: target.to_owned(), time: time.to_owned(), horizon, ..Self::default() }
    }

    /// Refuses a setting that is out of its range. Loading does so too.
    pub fn check(&self) -> Result<(), Error> {
        let limits =
            [("horizon", self.horizon, MOST_STEPS), ("season", self.season.unwrap_or(1), LONGEST_SEASON)];
        let bad = limits.into_iter().find(|&(_, value, most)| !(1..=most).contains(&value));
        bad.map_or(Ok(()), |(name, value, most)| Err(Error::Setting { name, value, most }))
    }

    pub(super) fn options(&self) -> Options<'_> {
        self.reading.over(Options { expected_column: Some(&self.target), ..Options::default() })
    }

    /// The roles by the first header of any rank. The kind of a column that its cells must tell is [`Kind::Any`].
    pub(super) fn roles(&self, share: &RankShare, collective: &dyn Collective) -> Result<Roles, Error> {
        let own = (!share.is_empty_shard).then(|| self.roles_in(&share.source)).transpose()?;
        let first = collective.gather(own).into_iter().flatten().next();
        first.ok_or_else(|| Error::NoValues { file: share.file.clone(), target: self.target.clone() })
    }

    fn roles_in(&self, source: &Source) -> Result<Roles, Error> {
        let (names, of) = (source.names(), |lists: &[String]| positions(lists, source));
        let (target, time) = (source.column(&self.target)?, source.column(&self.time)?);
        let (keys, known, ignored) = (of(&self.series)?, of(&self.known)?, of(&self.ignore)?);
        let (categorical, numeric) = (of(&self.categorical)?, of(&self.numeric)?);
        let mut is_named = vec![false; names.len()];
        for &column in [&[target, time][..], &keys, &known, &ignored].into_iter().flatten() {
            if std::mem::replace(&mut is_named[column], true) {
                return Err(Error::TwoRoles(names[column].clone()));
            }
        }
        let open = |column: usize| match source.declared(column) {
            _ if numeric.contains(&column) => Column::new(&names[column], Kind::Lenient),
            declared if declared == Some(Declared::Categories) || categorical.contains(&column) => {
                Column::new(&names[column], Kind::Word)
            }
            _ => Column::new(&names[column], Kind::Any),
        };
        // A column without a name is the row number that pandas and R write.
        let is_other = |&at: &usize| {
            !is_named[at] && !names[at].is_empty() && source.declared(at) != Some(Declared::Index)
        };
        Ok(Roles {
            target: Column::new(&names[target], Kind::Any),
            time: Column::new(&names[time], Kind::Any),
            keys: keys.into_iter().map(|key| Column::new(&names[key], Kind::WordOrNa)).collect(),
            known: known.into_iter().map(open).collect(),
            others: (0..names.len()).filter(is_other).map(open).collect(),
            ignored: ignored.into_iter().map(|column| names[column].clone()).collect(),
        })
    }
}

impl Roles {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.keys, &self.known, &self.others].into_iter().flatten();
        [&self.target, &self.time].into_iter().chain(lists).map(|column| &column.name)
    }

    /// Settles the open kinds by all ranks' cells. `share` is this rank's, if it has one, with each column's position.
    pub fn settle(
        &mut self,
        share: Option<&(Share, HashMap<String, usize>)>,
        reading: Reading,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let columns =
            [&mut self.target, &mut self.time].into_iter().chain(&mut self.known).chain(&mut self.others);
        let open = Vec::from_iter(columns.filter(|column| column.kind == Kind::Any));
        let mut own = vec![Census::default(); open.len()];
        if let Some((share, positions)) = share {
            let requests =
                open.iter().map(|column| Request { column: positions[&column.name], kind: Kind::Any });
            share.read_pieces(&Vec::from_iter(requests), &mut |piece| {
                own.iter_mut().enumerate().for_each(|(column, census)| census.merge(&piece.census(column)));
            })?;
        }
        let all = collective.gather(own);
        for (at, column) in open.into_iter().enumerate() {
            let mut census = Census::default();
            all.iter().for_each(|rank| census.merge(&rank[at]));
            column.kind = match [census.kind_of_amount(), census.kind_of_time(), census.kind()][at.min(2)] {
                Kind::Date(shown) => Kind::Date(reading.date_order.or(shown)),
                kind => kind,
            };
        }
        Ok(())
    }
}
