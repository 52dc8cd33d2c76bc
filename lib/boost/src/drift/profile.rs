//! What a model keeps of its training table's columns.

use serde::{Deserialize, Serialize};

use crate::Schema;
use crate::data::Observed;

/// The lengths, in sampled rows, of the stretches by which a column's wandering is measured.
pub const STRETCHES: [usize; 4] = [16, 64, 256, 1024];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The table's rows. The counts are of a sample.
    pub rows: u64,
    /// One for each feature.
    pub columns: Vec<ColumnProfile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnProfile {
    pub kind: ColumnKind,
    /// In ascending order. A value's bin is the number of those at or below it.
    pub cuts: Vec<f64>,
    pub counts: Counts,
    /// The share of the cells of like data that would be unknown.
    pub novelty: f64,
    /// The least and the greatest value, and those beyond which one is out of range.
    pub range: [f64; 2],
    pub limits: [f64; 2],
    /// For each of the [`STRETCHES`].
    pub wander: [Wander; STRETCHES.len()],
    /// What the model's squared error gains if it is shuffled, as a share of that error.
    pub effect: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnKind {
    Amounts,
    Categories,
    /// A date or a count that goes up with the rows, so that later ones have later values.
    Clock,
}

/// How far consecutive training rows were from all, where that was more than chance. A day's rows have one weekday and
/// one season, and that is no drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wander {
    /// In the share of missing cells.
    pub gaps: f32,
    /// By [`Counts::distance`].
    pub shape: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub missing: u64,
    pub unknown: u64,
    /// One more than the cuts.
    pub bins: Vec<u64>,
}

impl Counts {
    pub fn none(cuts: &[f64]) -> Self {
        Self { bins: vec![0; cuts.len() + 1], ..Self::default() }
    }

    pub fn add(&mut self, cuts: &[f64], cells: impl Iterator<Item = Observed>) {
        for cell in cells {
            match cell {
                Observed::Missing => self.missing += 1,
                Observed::Unknown => self.unknown += 1,
                Observed::Value(value) => self.bins[cuts.partition_point(|&cut| cut <= value)] += 1,
            }
        }
    }

    pub fn values(&self) -> f64 {
        self.bins.iter().map(|&count| count as f64).sum()
    }

    pub fn cells(&self) -> f64 {
        self.missing as f64 + self.unknown as f64 + self.values()
    }

    pub fn missing_share(&self) -> f64 {
        self.missing as f64 / self.cells().max(1.0)
    }

    /// Each bin's share of the values. For an ordered kind, that of it and all below.
    pub fn shares(&self, kind: ColumnKind) -> impl Iterator<Item = f64> {
        let values = self.values().max(1.0);
        self.bins.iter().scan(0.0, move |sum, &count| {
            *sum = count as f64 + if kind == ColumnKind::Categories { 0.0 } else { *sum };
            Some(*sum / values)
        })
    }

    /// From 0 to 1: the total variation between categories, and else the Kolmogorov distance at the cuts.
    pub fn distance(&self, other: &Self, kind: ColumnKind) -> f64 {
        let differences = self.shares(kind).zip(other.shares(kind)).map(|(own, other)| (own - other).abs());
        match kind {
            _ if self.values() == 0.0 || other.values() == 0.0 => 0.0,
            ColumnKind::Categories => differences.sum::<f64>() / 2.0,
            _ => differences.fold(0.0, f64::max),
        }
    }
}

impl Profile {
    /// How far a feature may wander in a table of so many `rows`.
    pub fn wander(&self, feature: usize, rows: f64) -> Wander {
        let column = &self.columns[feature];
        let length = rows * column.counts.cells() / self.rows as f64;
        column.wander[STRETCHES[1..].partition_point(|&stretch| stretch as f64 <= length)]
    }

    pub fn is_sound(&self, schema: &Schema) -> bool {
        let is_sound = |(column, feature): (&ColumnProfile, &crate::Feature)| {
            column.counts.bins.len() == column.cuts.len() + 1
                && (column.kind != ColumnKind::Categories
                    || column.cuts.len() <= feature.all_categories().count())
        };
        self.columns.len() == schema.features.len() && self.columns.iter().zip(&schema.features).all(is_sound)
    }
}
