//! A model's categories and terms, indexed once for all the tables that it reads.

use std::collections::HashMap;

use muster_table::Table;

use super::categories::Dictionary;
use super::inputs::Lookup;
use super::text::Text;
use super::{Feature, Form, Rows, Schema};

pub struct Lexicon<'a> {
    pub schema: &'a Schema,
    /// One for each feature.
    entries: Vec<Entry<'a>>,
}

enum Entry<'a> {
    Numbers,
    /// Those from `common` on are rare.
    Categories {
        all: Dictionary<'a>,
        common: usize,
    },
    Terms(HashMap<&'a str, u32>),
}

impl<'a> Lexicon<'a> {
    pub fn of(schema: &'a Schema) -> Self {
        let entry = |feature: &'a Feature| match &feature.categories {
            Some(common) => {
                Entry::Categories { all: Dictionary::new(feature.all_categories()), common: common.len() }
            }
            None if feature.form == Form::Text => {
                Entry::Terms(feature.terms.iter().map(String::as_str).zip(0..).collect())
            }
            None => Entry::Numbers,
        };
        Self { schema, entries: schema.features.iter().map(entry).collect() }
    }

    /// All rows of a table whose columns start with [`Schema::feature_requests`].
    pub fn rows(&self, table: Table) -> Rows {
        let lookup = |(column, entry): (usize, &Entry)| match entry {
            Entry::Numbers => Lookup::Itself,
            Entry::Categories { all, common } => {
                Lookup::Categories { meanings: all.meanings(table.words(column)).into(), common: *common }
            }
            Entry::Terms(positions) => Lookup::Texts(Text::of(table.words(column), positions).into()),
        };
        Rows {
            lookups: self.entries.iter().enumerate().map(lookup).collect(),
            handles: (0..table.rows() as u32).collect(),
            table: table.into(),
            classes: self.schema.classes.len(),
            stored: vec![None; self.entries.len()],
            ..Rows::default()
        }
    }
}
