//! Breakage so gross that forecasting notices it unasked: a feature that matters has no value that the model knows.

use std::cell::OnceCell;
use std::fmt;

use muster_formats::spelling::excerpt;

use super::stakes::Stakes;
use crate::data::Observed;
use crate::{Model, Rows};

/// How unlikely so many such cells in a row must be.
const FALSE_ALARMS: f64 = 1e-5;
/// Like rows come together, so none is taken for less likely than this. It makes ten rows the fewest that tell.
const LEAST_CHANCE: f64 = 0.3;
/// The share of gaps that a feature is allowed if the model has no record of it.
const UNRECORDED_GAPS: f64 = 0.99;

/// A feature that matters to a model, and that is missing or unknown in every row so far.
#[derive(Clone, Debug, PartialEq)]
pub struct Breakage {
    /// Its name.
    pub feature: String,
    /// How many rows that is.
    pub rows: u64,
    /// The first cell that was not missing.
    pub unknown: Option<String>,
}

impl fmt::Display for Breakage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (name, rows) = (excerpt(&self.feature), self.rows);
        write!(out, "column {name:?} matters to the model, and ")?;
        match &self.unknown {
            None => write!(out, "is missing in all {rows} rows"),
            Some(word) => {
                write!(out, "has only unknown words, such as {:?}, in all {rows} rows", excerpt(word))
            }
        }
    }
}

/// Looks for [`Breakage`], batch by batch.
pub struct Watch<'a> {
    model: &'a Model,
    /// The features that have had no value yet, each with its first unknown cell.
    suspects: Vec<(usize, Option<String>)>,
    rows: u64,
    stakes: OnceCell<Stakes>,
}

impl<'a> Watch<'a> {
    pub fn new(model: &'a Model) -> Self {
        let suspects = (0..model.schema.features.len()).map(|feature| (feature, None)).collect();
        Self { model, suspects, rows: 0, stakes: OnceCell::new() }
    }

    pub fn add(&mut self, rows: &Rows) {
        self.rows += rows.count() as u64;
        self.suspects.retain_mut(|(feature, unknown)| {
            if unknown.is_none() {
                let stray = rows.table.strays(*feature).or(rows.table.words(*feature).first());
                *unknown = rows.unknown_word(*feature).or(stray.map(|(word, _)| &**word)).map(str::to_owned);
            }
            let is_known = |cell: &Observed| cell.value().is_some();
            !rows
                .handles
                .chunks(crate::simd::WORD)
                .any(|part| rows.observed(*feature, part).iter().any(is_known))
        });
    }

    pub fn breakages(&self) -> Vec<Breakage> {
        let is_broken = |&&(feature, ref unknown): &&(usize, Option<String>)| {
            let usual = match &self.model.profile {
                Some(profile) => {
                    let (column, wander) =
                        (&profile.columns[feature], profile.wander(feature, self.rows as f64));
                    let novelty = if unknown.is_some() { column.novelty } else { 0.0 };
                    column.counts.missing_share() + f64::from(wander.gaps) + novelty
                }
                None => UNRECORDED_GAPS,
            };
            libm::pow(usual.max(LEAST_CHANCE), self.rows as f64) < FALSE_ALARMS && {
                let stakes = self.stakes.get_or_init(|| Stakes::of(self.model));
                stakes.importance[feature] >= stakes.least
            }
        };
        let breakage = |(feature, unknown): &(usize, Option<String>)| Breakage {
            feature: self.model.schema.features[*feature].name.clone(),
            rows: self.rows,
            unknown: unknown.clone(),
        };
        self.suspects.iter().filter(is_broken).map(breakage).collect()
    }
}
