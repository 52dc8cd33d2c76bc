//! Makes the ranks agree on what columns hold, from all of their cells.

use muster_collective::Collective;
use muster_table::{self as table, Census, DateOrder, Declared, Kind, MAX_FINITE, Request, Share, Table};

use super::remarks::Hints;
use super::sample::Sample;
use crate::TreeSettings;

/// What a column is wanted for, while its kind is open. An order of day and month is one that is known already.
#[derive(Clone, Copy)]
pub enum Guess {
    Feature(Option<DateOrder>),
    /// A feature that its file declares to be strings, or categories.
    Text {
        is_categorical: bool,
        order: Option<DateOrder>,
    },
    Amount,
    /// Amounts, or else classes.
    Target,
    Time(Option<DateOrder>),
}

impl Guess {
    fn kind(self, census: &Census) -> Kind {
        let (kind, known) = match self {
            Self::Feature(order) => (census.kind(), order),
            Self::Text { is_categorical, order } => (census.kind_of_text(is_categorical), order),
            Self::Amount => (census.kind_of_amount(), None),
            Self::Target => (census.kind_of_target(), None),
            Self::Time(order) => (census.kind_of_time(), order),
        };
        if let Kind::Date(shown) = kind { Kind::Date(known.or(shown)) } else { kind }
    }
}

/// The columns to read. All ranks leave the same ones open.
pub struct ReadPlan {
    pub requests: Vec<Request>,
    guesses: Vec<(usize, Guess)>,
    /// If so many of the first requests are not to keep their numbers: the settings that decide the sample of those.
    pub surveying: Option<(usize, TreeSettings)>,
    pub sample: Sample,
}

impl ReadPlan {
    pub fn new(requests: Vec<Request>) -> Self {
        Self { requests, guesses: Vec::new(), surveying: None, sample: Sample::default() }
    }

    /// Leaves the kind of a request to its cells.
    pub fn guess(&mut self, index: usize, guess: Guess) {
        self.requests[index].kind = if let Guess::Text { .. } = guess { Kind::Word } else { Kind::Any };
        self.guesses.push((index, guess));
    }

    /// Leaves the kinds of the first requests to their cells, unless the user has named them.
    pub fn guess_features(&mut self, hints: &[Hints], order: Option<DateOrder>) {
        for (index, hints) in hints.iter().enumerate() {
            match hints.declared {
                _ if self.requests[index].kind != Kind::Number => {}
                Some(Declared::Text) => self.guess(index, Guess::Text { is_categorical: false, order }),
                Some(Declared::Categories) => self.guess(index, Guess::Text { is_categorical: true, order }),
                Some(Declared::Index) | None => self.guess(index, Guess::Feature(order)),
            }
        }
    }

    /// Reads a share and settles the open kinds. It is read again only if some cell must be read otherwise.
    pub fn read(&mut self, share: &Share, collective: &dyn Collective) -> Result<Table, table::Error> {
        let table = self.read_once(share)?;
        let is_text = |index: usize| self.requests[index].kind == Kind::Word;
        let census = |index| if is_text(index) { table.census_of_text(index) } else { table.census(index) };
        let own: Vec<Census> = self.guesses.iter().map(|&(index, _)| census(index)).collect();
        let all = collective.gather(own.clone());
        let mut is_misread = false;
        for (position, &(index, guess)) in self.guesses.iter().enumerate() {
            let mut census = Census::default();
            all.iter().for_each(|rank| census.merge(&rank[position]));
            let kind = guess.kind(&census);
            self.requests[index].kind = kind;
            is_misread |= match guess {
                Guess::Text { .. } => kind != Kind::Word,
                _ => own[position].contradicts(kind),
            };
            is_misread |=
                kind == Kind::Finite && table.values(index).iter().any(|value| value.abs() > MAX_FINITE);
        }
        if !is_misread {
            return Ok(table);
        }
        drop(table);
        self.read_once(share)
    }

    fn read_once(&mut self, share: &Share) -> Result<Table, table::Error> {
        let Some((features, settings)) = &self.surveying else { return share.read(&self.requests) };
        self.sample = Sample::new(*features);
        share.survey(&self.requests, *features, &mut |piece, first| self.sample.guess(piece, first, settings))
    }
}
