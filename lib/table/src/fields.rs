//! Which column a field of JSON lines belongs to. Each line is matched by itself, whatever came before it.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use muster_formats::spelling::{self, folded_name};
use muster_formats::text::decode_cell;
use serde::{Deserialize, Serialize};

use crate::cell::excerpt;
use crate::names::Index;
use crate::{Options, Problem, Request};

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

/// What the reader of JSON lines is looking for.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// The first columns, which are there even if no line has them.
    assumed: Vec<String>,
    /// How many of the first of those are features.
    pub features: usize,
    pub needs_a_feature: bool,
    /// The folded names of fields that are known to be no features.
    unused: HashSet<String>,
}

impl Expected {
    pub fn of(options: &Options) -> Self {
        let unused = options.unused_fields.iter().filter(|name| !options.optional_fields.contains(name));
        let assumed = options.features.iter().chain(&options.optional_fields);
        Self {
            assumed: assumed.map(|&name| name.to_owned()).collect(),
            features: options.features.len(),
            needs_a_feature: options.needs_a_feature,
            unused: unused.map(|name| folded_name(name)).collect(),
        }
    }

    /// The assumed columns that `fields` has in no spelling.
    pub fn lacking_in(&self, fields: &Fields) -> Vec<String> {
        let seen = Index::default();
        self.assumed.iter().filter(|name| seen.find(name, &fields.names).is_empty()).cloned().collect()
    }

    /// The columns of a table whose consecutive parts have these fields.
    pub fn columns(&self, parts: Vec<Fields>) -> Vec<String> {
        let Self { assumed, unused, .. } = self;
        let mut exact: HashSet<String> = assumed.iter().cloned().collect();
        let mut folded: HashSet<String> = assumed.iter().map(|name| folded_name(name)).collect();
        // Which spellings of an assumed name are columns of their own was settled in training.
        let twins = parts.iter().flat_map(|part| &part.twins).filter(|&twin| !folded.contains(twin));
        let twins: HashSet<String> = twins.chain(unused.intersection(&folded)).cloned().collect();
        let is_new = |name: &String| {
            let key = folded_name(name);
            exact.insert(name.clone()) && (folded.insert(key.clone()) || twins.contains(&key))
        };
        let found = parts.into_iter().flat_map(|part| part.names).filter(is_new);
        assumed.iter().cloned().chain(found).collect()
    }
}

/// Finds the columns of fields.
pub struct Matcher<'a> {
    names: &'a [String],
    expected: &'a Expected,
    exact: HashMap<&'a [u8], usize>,
    /// `None` where several columns share a folded name.
    folded: OnceCell<HashMap<String, Option<usize>>>,
    respelt: HashMap<Vec<u8>, Option<usize>>,
    is_requested: Vec<bool>,
    /// For each field that nothing reads, the features that it may misspell, or `None` if it is known to be unused.
    suspects: HashMap<Vec<u8>, Option<Vec<usize>>>,
}

impl<'a> Matcher<'a> {
    pub fn new(names: &'a [String], expected: &'a Expected, requests: &[Request]) -> Self {
        let mut is_requested = vec![false; names.len()];
        requests.iter().for_each(|request| is_requested[request.column] = true);
        let exact = names.iter().map(String::as_bytes).zip(0..).collect();
        Self {
            names,
            expected,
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
        let is_usual = self.names.get(usual).is_some_and(|usual| usual.as_bytes() == name);
        is_usual.then_some(usual).or_else(|| self.exact.get(name).copied())
    }

    /// The one column whose name is another spelling of this.
    pub fn loosely(&mut self, name: &[u8]) -> Option<usize> {
        if let Some(&column) = self.respelt.get(name) {
            return column;
        }
        let folded = self.folded.get_or_init(|| {
            let mut columns = HashMap::new();
            for (column, name) in self.names.iter().enumerate() {
                columns.entry(folded_name(name)).and_modify(|found| *found = None).or_insert(Some(column));
            }
            columns
        });
        let column = folded.get(&folded_name(&decode_cell(name))).copied().flatten();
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
        let Expected { features, unused, .. } = &self.expected;
        let features = &self.names[..*features];
        let lacking =
            |feature: usize, advice| Problem::UnknownColumn { name: features[feature].clone(), advice };
        let mut foreign = None;
        for field in unread.take(MOST_SUSPECTS) {
            if !self.suspects.contains_key(field) {
                let name = folded_name(&decode_cell(field));
                let near = (0..features.len()).filter(|&feature| misspells(&name, &features[feature]));
                self.suspects.insert(field.to_vec(), (!unused.contains(&name)).then(|| near.collect()));
            }
            let Some(near) = &self.suspects[field] else { continue };
            if let Some(&feature) = near.iter().find(|&&feature| is_absent(feature)) {
                let advice =
                    format!("if {:?} is meant for it, correct that; if not, give it as null", excerpt(field));
                return Err(lacking(feature, advice));
            }
            foreign.get_or_insert(field);
        }
        match foreign.filter(|_| (0..features.len()).all(is_absent)) {
            Some(field) => {
                let field = excerpt(field);
                Err(lacking(
                    0,
                    format!("this line has {field:?}, and none of the model's features; check its names"),
                ))
            }
            None => Ok(()),
        }
    }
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
