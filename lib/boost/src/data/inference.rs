//! Makes the ranks agree on what columns hold, from all of their cells.

use std::cmp::Reverse;
use std::collections::HashMap;

use muster_collective::Collective;
use muster_formats::table::{self, Census, DateOrder, Kind, MAX_FINITE, Request, Share, Table};

/// What a column is wanted for, while its kind is open. An order of day and month is one that is known already.
#[derive(Clone, Copy)]
pub enum Guess {
    Feature(Option<DateOrder>),
    Amount,
    Time(Option<DateOrder>),
}

impl Guess {
    fn kind(self, census: &Census) -> Kind {
        let (kind, known) = match self {
            Self::Feature(order) => (census.kind(), order),
            Self::Amount => (census.kind_of_amount(), None),
            Self::Time(order) => (census.kind_of_time(), order),
        };
        if let Kind::Date(shown) = kind { Kind::Date(known.or(shown)) } else { kind }
    }
}

/// The columns to read. All ranks leave the same ones open.
pub struct Plan {
    pub requests: Vec<Request>,
    guesses: Vec<(usize, Guess)>,
}

impl Plan {
    pub fn new(requests: Vec<Request>) -> Self {
        Self { requests, guesses: Vec::new() }
    }

    /// Leaves the kind of a request to its cells.
    pub fn guess(&mut self, index: usize, guess: Guess) {
        self.requests[index].kind = Kind::Any;
        self.guesses.push((index, guess));
    }

    /// Reads a share and settles the open kinds. It is read again only if some cell must be read otherwise.
    pub fn read(&mut self, share: &Share, collective: &dyn Collective) -> Result<Table, table::Error> {
        let table = share.read(&self.requests)?;
        let own: Vec<Census> = self.guesses.iter().map(|&(index, _)| table.census(index)).collect();
        let all = collective.gather(own.clone());
        let mut is_misread = false;
        for (position, &(index, guess)) in self.guesses.iter().enumerate() {
            let mut census = Census::default();
            all.iter().for_each(|rank| census.merge(&rank[position]));
            let kind = guess.kind(&census);
            self.requests[index].kind = kind;
            is_misread |= own[position].contradicts(kind)
                || kind == Kind::Finite && table.values(index).iter().any(|value| value.abs() > MAX_FINITE);
        }
        if !is_misread {
            return Ok(table);
        }
        drop(table);
        share.read(&self.requests)
    }
}

/// A column's words on all ranks.
pub struct Vocabulary {
    /// With ties in alphabetical order.
    pub most_frequent: Vec<String>,
    pub different: u64,
    pub cells: u64,
}

impl Vocabulary {
    /// From this rank's `words`. It keeps `most` of them.
    pub fn agree(words: &[(String, u64)], most: usize, collective: &dyn Collective) -> Self {
        let mut counts = HashMap::<String, u64>::with_capacity(words.len());
        for (word, count) in collective.gather(words.to_vec()).into_iter().flatten() {
            *counts.entry(word).or_default() += count;
        }
        let (different, cells) = (counts.len() as u64, counts.values().sum());
        let mut ranked: Vec<_> = counts.into_iter().map(|(word, count)| (Reverse(count), word)).collect();
        // A column of identifiers has too many to sort.
        if ranked.len() > most {
            ranked.select_nth_unstable(most);
            ranked.truncate(most);
        }
        ranked.sort_unstable();
        Self { most_frequent: ranked.into_iter().map(|(_, word)| word).collect(), different, cells }
    }
}
