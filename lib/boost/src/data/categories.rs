//! Which words of a column are told apart, and which of them a cell means.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::OnceLock;

use muster_collective::Collective;
use muster_formats::spelling::{folded, tidy};
use muster_table::is_missing;

/// A spelling in another letter case is a slip if it has fewer cells than this, and the usual one so many times
/// as many. Otherwise it may mean something else, as `mW` does beside `MW`.
const SLIP_CELLS: u64 = 10;
const SLIP_RATIO: u64 = 4;
/// In a code as short as `a` or `Aa`, letter case is all that there is to tell by.
const LONGEST_CODE: usize = 2;

/// A column's words on all ranks.
pub struct Vocabulary {
    /// With ties in alphabetical order.
    pub most_frequent: Vec<String>,
    pub different: u64,
    pub cells: u64,
    /// The words that only one cell has. Their share of the cells is about that of new words in later ones.
    pub singles: u64,
}

impl Vocabulary {
    /// From this rank's `words`. It keeps `most` of them.
    pub fn agree(words: &[(String, u64)], most: usize, collective: &dyn Collective) -> Self {
        let mut counts = HashMap::<String, u64>::with_capacity(words.len());
        for (word, count) in
            collective.gather(words.to_vec()).into_iter().flatten().filter(|(_, count)| *count > 0)
        {
            *counts.entry(word).or_default() += count;
        }
        let (different, cells) = (counts.len() as u64, counts.values().sum());
        let singles = counts.values().filter(|&&count| count == 1).count() as u64;
        let mut ranked: Vec<_> = counts.into_iter().map(|(word, count)| (Reverse(count), word)).collect();
        // A column of identifiers has too many to sort. There is room for a few spellings of each that is kept.
        if ranked.len() > 4 * most {
            ranked.select_nth_unstable(4 * most);
            ranked.truncate(4 * most);
        }
        ranked.sort_unstable();
        let ranked = merged(ranked, tidy, |_, _, _| true);
        let is_slip = |word: &str, cells, usual| {
            word.chars().count() > LONGEST_CODE && cells < SLIP_CELLS && SLIP_RATIO * cells <= usual
        };
        let most_frequent =
            merged(ranked, folded, is_slip).into_iter().take(most).map(|(_, word)| word).collect();
        Self { most_frequent, different, cells, singles }
    }
}

type Ranked = Vec<(Reverse<u64>, String)>;

/// Adds a word's cells to those of the first with its `key`, if `joins(word, its cells, the first's)`.
fn merged(ranked: Ranked, key: fn(&str) -> String, joins: impl Fn(&str, u64, u64) -> bool) -> Ranked {
    let (mut kept, mut firsts) = (Ranked::new(), HashMap::new());
    for (Reverse(cells), word) in ranked {
        let first = *firsts.entry(key(&word)).or_insert(kept.len());
        match kept.get_mut(first) {
            Some((Reverse(usual), _)) if joins(&word, cells, *usual) => *usual += cells,
            _ => kept.push((Reverse(cells), word)),
        }
    }
    kept.sort_by_cached_key(|(cells, word)| (*cells, tidy(word)));
    kept
}

/// What a word stands for among a feature's categories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The category at this position.
    Category(usize),
    /// The most frequent of several that it fits equally well.
    Guess(usize),
    /// No value, as `NA` does.
    Missing,
    Unknown,
}

/// Finds what words mean among some categories.
pub struct Dictionary<'a> {
    categories: Vec<&'a str>,
    exact: HashMap<&'a str, usize>,
    /// By each of the `SPELLINGS`.
    respelt: OnceLock<[HashMap<String, Meaning>; 2]>,
}

/// The closest wins, so categories that differ only in letter case stay apart.
const SPELLINGS: [fn(&str) -> String; 2] =
    [|word| plain(&tidy(word)).to_owned(), |word| plain(&folded(word)).to_owned()];

impl<'a> Dictionary<'a> {
    pub fn new(categories: impl Iterator<Item = &'a String>) -> Self {
        let categories = Vec::from_iter(categories.map(String::as_str));
        Self { exact: categories.iter().copied().zip(0..).collect(), categories, respelt: OnceLock::new() }
    }

    pub fn meanings(&self, words: &[(String, u64)]) -> Vec<Meaning> {
        let meaning = |word: &str| {
            let loosely = || {
                let respelt =
                    self.respelt.get_or_init(|| SPELLINGS.map(|spelling| self.by_spelling(spelling)));
                respelt.iter().zip(SPELLINGS).find_map(|(known, spelling)| known.get(&spelling(word)))
            };
            let found = self.exact.get(word).copied().map(Meaning::Category).or_else(|| loosely().copied());
            found.unwrap_or_else(|| {
                if is_missing(tidy(word).as_bytes()) { Meaning::Missing } else { Meaning::Unknown }
            })
        };
        words.iter().map(|(word, _)| meaning(word)).collect()
    }

    fn by_spelling(&self, spelling: fn(&str) -> String) -> HashMap<String, Meaning> {
        let mut meanings = HashMap::new();
        for (position, category) in self.categories.iter().enumerate() {
            let doubt = |meaning: &mut Meaning| *meaning = Meaning::Guess(meaning.value() as usize);
            meanings.entry(spelling(category)).and_modify(doubt).or_insert(Meaning::Category(position));
        }
        meanings
    }
}

impl Meaning {
    /// What trees see.
    #[inline]
    pub fn value(self) -> f64 {
        match self {
            Self::Category(position) | Self::Guess(position) => position as f64,
            Self::Missing | Self::Unknown => f64::NAN,
        }
    }
}

/// pandas turns 7 into `7.0` in a column with gaps.
fn plain(word: &str) -> &str {
    word.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(word)
}
