//! Whether a table is still like the one that a model was trained on.
//!
//! A change counts if it is both beyond [chance] and large enough to care about. So a few rows raise no alarm
//! by their noise, and a million none by a trifle.

mod breakage;
mod chance;
mod profile;
mod stakes;
mod survey;
mod words;

use serde::Serialize;

pub use breakage::{Breakage, Watch};
pub use profile::Profile;
pub use survey::Survey;

use crate::{Error, Feature, Model, Rows};
use chance::{Surprise, pooled};
use profile::{ColumnKind, ColumnProfile, Counts, Wander};
use stakes::Stakes;

/// The least share of the cells that must be missing, unknown or out of range beyond the usual.
const LEAST_SHARE: f64 = 0.1;
/// The least distance between shapes. A normal one has it when its mean moves by 0.4 of a standard deviation.
const LEAST_DISTANCE: f64 = 0.15;
const TESTS_OF_A_COLUMN: usize = 5;

/// What has changed in a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The share of missing cells.
    Gaps,
    /// Many of its words are no category of the model, or many of its texts have no known word.
    NewCategories,
    /// Many of its values lie beyond all that training had.
    Range,
    /// Its values are spread otherwise.
    Shape,
}

/// How one feature of a table compares with training.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FeatureDrift {
    /// Its name.
    pub feature: String,
    /// Whether there are `changes`.
    pub drifted: bool,
    /// Whether the model leans on it enough for those to count.
    pub matters: bool,
    /// What shuffling it adds to the model's squared error, as a share of that.
    pub importance: f64,
    /// From 0 to 1, between the shapes of its values then and now.
    pub distance: f64,
    /// What has changed.
    pub changes: Vec<Change>,
    /// The same in words.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Parts of its cells by name, each with its share in training and now.
    #[serde(skip)]
    pub(crate) parts: Vec<(String, [f64; 2])>,
}

/// How a table compares with training.
#[derive(Clone, Debug, PartialEq)]
pub struct Drift {
    /// In the model's order.
    pub features: Vec<FeatureDrift>,
    /// Whether the features that have drifted matter, each or together.
    pub is_harmful: bool,
}

/// Gathers a [`Drift`].
pub struct DriftTally<'a> {
    model: &'a Model,
    profile: &'a Profile,
    columns: Vec<ColumnTally>,
}

struct ColumnTally {
    counts: Counts,
    /// The values below the lower limit, and above the upper.
    beyond: [u64; 2],
    first_unknown: Option<String>,
}

impl<'a> DriftTally<'a> {
    pub fn new(model: &'a Model) -> Result<Self, Error> {
        let profile = model.profile.as_ref().ok_or(Error::NoProfile)?;
        let tally = |column: &ColumnProfile| ColumnTally {
            counts: Counts::none(&column.cuts),
            beyond: [0; 2],
            first_unknown: None,
        };
        Ok(Self { model, profile, columns: profile.columns.iter().map(tally).collect() })
    }

    pub fn add(&mut self, rows: &Rows) {
        for (feature, (tally, column)) in self.columns.iter_mut().zip(&self.profile.columns).enumerate() {
            let cells = rows.observed(feature, &rows.handles);
            tally.counts.add(&column.cuts, cells.iter().copied());
            for value in cells.into_iter().filter_map(|cell| cell.value()) {
                tally.beyond[0] += u64::from(value < column.limits[0]);
                tally.beyond[1] += u64::from(value > column.limits[1]);
            }
            tally.first_unknown =
                tally.first_unknown.take().or_else(|| rows.unknown_word(feature).map(str::to_owned));
        }
    }

    pub fn finish(self) -> Drift {
        let Stakes { importance, least } = Stakes::of(self.model);
        let surprise = Surprise::among(TESTS_OF_A_COLUMN * self.columns.len());
        let judge = |(at, now): (usize, &ColumnTally)| {
            let (feature, then) = (&self.model.schema.features[at], &self.profile.columns[at]);
            let column = Column { feature, then, now };
            let changes = column.changes(self.profile.wander(at, now.counts.cells()), surprise);
            FeatureDrift {
                feature: feature.name.clone(),
                drifted: !changes.is_empty(),
                matters: importance[at] >= least,
                importance: importance[at],
                distance: then.counts.distance(&column.shape_now(), then.kind),
                reason: Vec::from_iter(changes.iter().map(|&change| column.tell(change))).join("; "),
                changes,
                parts: column.parts(),
            }
        };
        let features = Vec::from_iter(self.columns.iter().enumerate().map(judge));
        let at_stake: f64 = features.iter().filter(|own| own.drifted).map(|own| own.importance).sum();
        Drift { features, is_harmful: at_stake >= least }
    }
}

/// A feature in training and now.
struct Column<'a> {
    feature: &'a Feature,
    then: &'a ColumnProfile,
    now: &'a ColumnTally,
}

impl Column<'_> {
    fn unknown_share(&self) -> f64 {
        let counts = &self.now.counts;
        counts.unknown as f64 / (counts.unknown as f64 + counts.values()).max(1.0)
    }

    /// Its counts as far as shapes go. The unknown words that were to be expected are what rare categories were in training.
    fn shape_now(&self) -> Counts {
        let mut counts = self.now.counts.clone();
        let expected = (self.then.novelty * (counts.unknown as f64 + counts.values())) as u64;
        if self.then.kind == ColumnKind::Categories && self.unknown_share() < 1.0 {
            counts.bins[self.then.cuts.len()] += counts.unknown.min(expected);
        }
        counts
    }

    fn beyond_shares(&self) -> [f64; 2] {
        self.now.beyond.map(|count| count as f64 / self.now.counts.values().max(1.0))
    }

    fn changes(&self, wander: Wander, surprise: Surprise) -> Vec<Change> {
        let (then, now, kind) = (&self.then.counts, &self.now.counts, self.then.kind);
        let exceeds = |share: f64, usual: f64, rows: f64| {
            share - usual > LEAST_SHARE && surprise.is_above(share, usual, pooled(rows, then.cells()))
        };
        let (gaps, usual_gaps, leeway) = (now.missing_share(), then.missing_share(), f64::from(wander.gaps));
        let has_other_gaps = exceeds(gaps, usual_gaps + leeway, now.cells())
            || exceeds(1.0 - gaps, 1.0 - usual_gaps + leeway, now.cells());
        let has_new = exceeds(self.unknown_share(), self.then.novelty, now.unknown as f64 + now.values());
        let is_beyond = exceeds(self.beyond_shares().iter().sum(), 2.0 / (then.values() + 1.0), now.values());
        let shape = self.shape_now();
        let allowed = (f64::from(wander.shape) + surprise.distance(then, &shape, kind)).max(LEAST_DISTANCE);
        let is_reshaped = kind != ColumnKind::Clock && then.distance(&shape, kind) > allowed;
        let found = [
            (Change::Gaps, has_other_gaps),
            (Change::NewCategories, has_new),
            (Change::Range, is_beyond),
            (Change::Shape, is_reshaped),
        ];
        found.into_iter().filter(|(_, is_found)| *is_found).map(|(change, _)| change).collect()
    }
}
