//! Which column a field of JSON lines belongs to. Each line is matched by itself, whatever came before it.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;
use crate::{Problem, Request, cell};
use muster_formats::spelling::{self, folded_name};

/// How many of a line's unknown fields are tried as misspellings.
const MOST_SUSPECTS: usize = 32;

/// The names of the fields in some lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fields {
    /// Each spelling, in the order in which they first appear.
    pub(crate) names: Vec<String>,
    /// Folded names of which one line holds two spellings, which are therefore two columns.
    pub(crate) twins: Vec<String>,
}

impl Fields {
    /// The columns of consecutive `parts` of a table, after the first of `names`, which it is `expected` to have.
    pub(crate) fn columns(names: &[String], expected: &Expected, parts: Vec<Self>) -> Vec<String> {
        let assumed = &names[..expected.assumed];
        let mut exact: HashSet<String> = assumed.iter().cloned().collect();
        let mut folded: HashSet<String> = assumed.iter().map(|name| folded_name(name)).collect();
        // Which spellings of an assumed name are columns of their own was settled in training.
        let twins = parts.iter().flat_map(|part| &part.twins).filter(|&twin| !folded.contains(twin));
        let twins: HashSet<String> = twins.chain(expected.unused.intersection(&folded)).cloned().collect();
        let is_new = |name: &String| {
            let key = folded_name(name);
            exact.insert(name.clone()) && (folded.insert(key.clone()) || twins.contains(&key))
        };
        let found = parts.into_iter().flat_map(|part| part.names).filter(is_new);
        assumed.iter().cloned().chain(found).collect()
    }
}

/// What the reader of JSON lines is looking for.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// How many of the first columns are features, and how many are there even if no line has them.
    pub features: usize,
    pub assumed: usize,
    /// The folded names of fields that are known to be no features.
    pub unused: HashSet<String>,
}

/// Finds the columns of fields.
pub struct Matcher<'a> {
    dialect: &'a Dialect,
    exact: HashMap<&'a [u8], usize>,
    /// `None` where several columns share a folded name.
    folded: OnceCell<HashMap<String, Option<usize>>>,
    respelt: HashMap<Vec<u8>, Option<usize>>,
    is_requested: Vec<bool>,
    /// For each field that nothing reads, the features that it may misspell, or `None` if it is known to be unused.
    suspects: HashMap<Vec<u8>, Option<Vec<usize>>>,
}

impl<'a> Matcher<'a> {
    pub fn new(dialect: &'a Dialect, requests: &[Request]) -> Self {
        let mut is_requested = vec![false; dialect.names.len()];
        requests.iter().for_each(|request| is_requested[request.column] = true);
        let exact = dialect.names.iter().map(String::as_bytes).zip(0..).collect();
        Self {
            dialect,
            exact,
            folded: OnceCell::new(),
            respelt: HashMap::new(),
            is_requested,
            suspects: HashMap::new(),
        }
    }

    /// The column of just this name. Fields mostly keep their order from line to line, so `usual` is tried first.
    #[inline]
    pub fn exactly(&self, name: &[u8], usual: usize) -> Option<usize> {
        let is_usual = self.dialect.names.get(usual).is_some_and(|usual| usual.as_bytes() == name);
        is_usual.then_some(usual).or_else(|| self.exact.get(name).copied())
    }

    /// The one column whose name is another spelling of this.
    pub fn loosely(&mut self, name: &[u8]) -> Option<usize> {
        if let Some(&column) = self.respelt.get(name) {
            return column;
        }
        let folded = self.folded.get_or_init(|| {
            let mut columns = HashMap::new();
            for (column, name) in self.dialect.names.iter().enumerate() {
                columns.entry(folded_name(name)).and_modify(|found| *found = None).or_insert(Some(column));
            }
            columns
        });
        let column = folded.get(&folded_name(&cell::decode(name))).copied().flatten();
        self.respelt.insert(name.to_vec(), column);
        column
    }

    #[inline]
    pub fn is_requested(&self, column: usize) -> bool {
        self.is_requested[column]
    }

    /// An absent field is a missing cell, unless the line's `unread` fields show that it was meant to be there.
    pub fn check<'n>(
        &mut self,
        unread: impl Iterator<Item = &'n [u8]>,
        is_absent: impl Fn(usize) -> bool,
    ) -> Result<(), Problem> {
        let Expected { features, unused, .. } = &self.dialect.expected;
        let features = &self.dialect.names[..*features];
        let lacking =
            |feature: usize, advice| Problem::UnknownColumn { name: features[feature].clone(), advice };
        let mut foreign = None;
        for field in unread.take(MOST_SUSPECTS) {
            if !self.suspects.contains_key(field) {
                let name = folded_name(&cell::decode(field));
                let near = (0..features.len()).filter(|&feature| misspells(&name, &features[feature]));
                self.suspects.insert(field.to_vec(), (!unused.contains(&name)).then(|| near.collect()));
            }
            let Some(near) = &self.suspects[field] else { continue };
            if let Some(&feature) = near.iter().find(|&&feature| is_absent(feature)) {
                let advice =
                    format!("if {:?} is meant for it, correct that; if not, give it as null", quoted(field));
                return Err(lacking(feature, advice));
            }
            foreign.get_or_insert(field);
        }
        match foreign.filter(|_| (0..features.len()).all(is_absent)) {
            Some(field) => {
                let advice = format!(
                    "this line has {:?}, and none of the model's features; check its names",
                    quoted(field)
                );
                Err(lacking(0, advice))
            }
            None => Ok(()),
        }
    }
}

fn quoted(field: &[u8]) -> String {
    spelling::excerpt(&cell::decode(field)).into_owned()
}

/// Whether a folded `name` is a slip of the finger from `feature`. Names that are numbered, as `x1` and `x2` are,
/// differ on purpose.
fn misspells(name: &str, feature: &str) -> bool {
    const LENGTHS: std::ops::RangeInclusive<usize> = 3..=256;
    const LONG: usize = 10;
    let slips = 1 + usize::from(feature.len() >= LONG);
    let digits = |text| str::chars(text).filter(char::is_ascii_digit);
    LENGTHS.contains(&feature.len())
        && name.len().abs_diff(feature.len()) <= 2 * slips
        && digits(name).eq(digits(feature))
        && spelling::edits(name, &folded_name(feature)) <= slips
}
