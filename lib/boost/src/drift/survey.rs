//! Takes the [`Profile`] of a training table, from a sample that is the same at any count of ranks.

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

use super::chance::Surprise;
use super::profile::{ColumnKind, ColumnProfile, Counts, Profile, STRETCHES, Wander};
use super::stakes;
use crate::data::Observed;
use crate::random::{Purpose, Stream};
use crate::{Dataset, Feature, Form, Machine, Model, Rows};

/// The rows of the sample: fewer of a wide table, to bound the cost.
const SAMPLE_ROWS: [u64; 2] = [512, 8192];
const SAMPLE_CELLS: u64 = 1 << 20;
/// The features whose samples are in memory together.
const FEATURES_AT_ONCE: usize = 32;
/// The bins of amounts, before ties get their own; and the categories that are counted apart.
const BINS: usize = 16;
/// A value is out of range if it lies beyond all others by this share of the spread between the outer cuts.
const MARGIN: f64 = 0.25;
/// A date or a time may move on by so many times the span of training, and a date by ten years at least.
const SPANS_AHEAD: f64 = 10.0;
const DECADE: f64 = 3653.0 * 86_400.0;

/// The rows that stand for a table.
pub struct Sample<'a> {
    rows: &'a Rows,
    /// The positions of this rank's.
    pub positions: Vec<usize>,
    handles: Vec<u32>,
}

impl<'a> Sample<'a> {
    /// One row from each of some equal parts.
    pub fn of(rows: &'a Rows, most: u64, collective: &dyn Collective) -> Self {
        let (own, total) = (rows.numbers_among_all(collective), rows.total(collective));
        let count = most.min(total);
        let (stream, start) = (Stream::new(0, Purpose::Thinning), |part: u64| part * total / count);
        let numbers =
            (0..count).map(|part| start(part) + stream.bits(part) % (start(part + 1) - start(part)));
        let positions =
            numbers.filter(|number| own.contains(number)).map(|number| (number - own.start) as usize);
        let positions = Vec::from_iter(positions);
        Self { rows, handles: positions.iter().map(|&row| rows.handles[row]).collect(), positions }
    }

    /// The orders in which its rows may have come about: that of their times, or else the table's and its first date's.
    fn orders(&self, features: &[Feature], collective: &dyn Collective) -> Vec<Vec<usize>> {
        let by = |own: Vec<f64>| {
            let (keys, ties) = (collective.gather(own).concat(), Stream::new(0, Purpose::Folds));
            let mut order = Vec::from_iter(0..keys.len());
            order.sort_by_key(|&row| (crate::quantiles::key_of(keys[row]), ties.bits(row as u64)));
            order
        };
        if let Some(times) = &self.rows.times {
            return vec![by(self.positions.iter().map(|&row| times[row]).collect())];
        }
        let date = features.iter().position(|feature| feature.form == Form::Date);
        let by_date = date.map(|feature| by(self.rows.values(feature, &self.handles)));
        let count = collective.gather(self.handles.len()).into_iter().sum();
        [Vec::from_iter(0..count)].into_iter().chain(by_date).collect()
    }
}

/// What is taken from a training table before the trees use it up.
pub struct Survey {
    profile: Profile,
    witnesses: Rows,
}

impl Survey {
    pub fn of(training: &Dataset, machine: Machine) -> Self {
        Self {
            profile: Profile::of(training, machine.collective),
            witnesses: stakes::witnesses(&training.rows, machine),
        }
    }

    /// The profile that the `model` of that table keeps.
    pub fn profile_of(mut self, model: &Model, machine: Machine) -> Profile {
        let effects = stakes::effects(model, &self.witnesses, machine);
        self.profile.columns.iter_mut().zip(effects).for_each(|(column, effect)| column.effect = effect);
        self.profile
    }
}

impl Profile {
    fn of(training: &Dataset, collective: &dyn Collective) -> Self {
        let Dataset { schema, rows, columns, .. } = training;
        let sample = Sample::of(
            rows,
            (SAMPLE_CELLS / rows.features().max(1) as u64).clamp(SAMPLE_ROWS[0], SAMPLE_ROWS[1]),
            collective,
        );
        let orders = sample.orders(&schema.features, collective);
        let mut profile = Self { rows: rows.total(collective), columns: Vec::new() };
        for group in Vec::from_iter(0..schema.features.len()).chunks(FEATURES_AT_ONCE) {
            let own = Vec::from_iter(group.iter().map(|&feature| rows.observed(feature, &sample.handles)));
            let by_rank = collective.gather(own);
            profile.columns.par_extend(group.par_iter().enumerate().map(|(at, &feature)| {
                let cells = Vec::from_iter(by_rank.iter().flat_map(|own| &own[at]).copied());
                let own = &schema.features[feature];
                let is_time = columns.time.as_ref().is_some_and(|time| time.eq_ignore_ascii_case(&own.name));
                let edge = |cut: f64| rows.levels(feature).map_or(cut, |levels| levels.edge_for(cut));
                ColumnProfile::of(own, &cells, &orders, is_time, edge)
            }));
        }
        for (feature, column) in profile.columns.iter_mut().enumerate() {
            if column.kind == ColumnKind::Categories {
                let mut counts =
                    rows.category_counts(feature, schema.features[feature].all_categories().count());
                collective.all_reduce(Reduction::Sum, &mut counts);
                // Good and Turing: a new word is as likely as one that was seen once.
                let singles = counts.iter().filter(|&&count| count == 1).count();
                column.novelty += singles as f64 / counts.iter().sum::<i64>().max(1) as f64;
            }
        }
        profile
    }
}

impl ColumnProfile {
    /// `edge` moves a cut to where it divides the true values, if `cells` are known only by their bins.
    fn of(
        feature: &Feature,
        cells: &[Observed],
        orders: &[Vec<usize>],
        is_time: bool,
        edge: impl Fn(f64) -> f64,
    ) -> Self {
        let mut values = Vec::from_iter(cells.iter().filter_map(|cell| cell.value()));
        values.sort_unstable_by(f64::total_cmp);
        let [lowest, highest] = [values.first(), values.last()].map(|end| end.copied().unwrap_or(0.0));
        let in_order = |order: &Vec<usize>| order.iter().filter_map(|&row| cells[row].value()).is_sorted();
        let rises = lowest < highest && feature.form != Form::Boolean && orders.iter().any(in_order);
        let kind = match feature.form {
            _ if feature.categories.is_some() => ColumnKind::Categories,
            form if form == Form::Date || is_time => ColumnKind::Clock,
            _ => ColumnKind::Amounts,
        };
        let mut cuts = match kind {
            ColumnKind::Categories => {
                (1..feature.all_categories().count().min(BINS + 1)).map(|category| category as f64).collect()
            }
            _ => Vec::from_iter(cuts_among(&values).into_iter().map(edge)),
        };
        cuts.dedup();
        let span = highest - lowest;
        let spread = cuts.first().zip(cuts.last()).map_or(0.0, |(first, last)| last - first);
        // A few parts in a million are what 32-bit floats lose.
        let margin =
            MARGIN * if spread > 0.0 { spread } else { span } + 1e-6 * lowest.abs().max(highest.abs());
        let limits = match kind {
            _ if values.is_empty() => [f64::MIN, f64::MAX],
            ColumnKind::Categories => [f64::MIN, f64::MAX],
            ColumnKind::Clock if feature.form == Form::Date => {
                [lowest - span.max(DECADE / 10.0), highest + (SPANS_AHEAD * span).max(DECADE)]
            }
            ColumnKind::Clock => [lowest - span, highest + SPANS_AHEAD * span],
            // It may be a year, or a running total.
            ColumnKind::Amounts => [lowest - margin, highest + margin + if rises { span } else { 0.0 }],
        };
        let limits =
            [limits[0].max(f64::NEG_INFINITY).min(lowest), limits[1].min(f64::INFINITY).max(highest)];
        let mut counts = Counts::none(&cuts);
        counts.add(&cuts, cells.iter().copied());
        let novelty = counts.unknown as f64 / (counts.cells() - counts.missing as f64).max(1.0);
        let mut column = Self {
            kind,
            cuts,
            counts,
            novelty,
            range: [lowest, highest],
            limits,
            wander: Default::default(),
            effect: 0.0,
        };
        let mut farthest = Wander::default();
        for (at, &length) in STRETCHES.iter().enumerate().rev() {
            orders.iter().for_each(|order| column.widen(&mut farthest, cells, order, length));
            column.wander[at] = farthest;
        }
        column
    }

    /// Raises `farthest` to what the stretches of one `length` show beyond chance.
    fn widen(&self, farthest: &mut Wander, cells: &[Observed], order: &[usize], length: usize) {
        let surprise = Surprise::among(order.len() / length);
        for stretch in order.chunks_exact(length) {
            let mut own = Counts::none(&self.cuts);
            own.add(&self.cuts, stretch.iter().map(|&row| cells[row]));
            let shape = own.distance(&self.counts, self.kind);
            if shape > surprise.distance(&own, &self.counts, self.kind) {
                farthest.shape = farthest.shape.max(shape as f32);
            }
            let gaps = (own.missing_share() - self.counts.missing_share()).abs();
            if gaps > surprise.share(1, length as f64) {
                farthest.gaps = farthest.gaps.max(gaps as f32);
            }
        }
    }
}

/// Cuts before the quantiles of ascending `values`, and after those that many share. They lie halfway between two
/// values, so that one which was rounded otherwise stays in its bin.
fn cuts_among(values: &[f64]) -> Vec<f64> {
    let mut starts = Vec::new();
    for &quantile in (1..BINS).filter_map(|bin| values.get(bin * values.len() / BINS)) {
        let start = values.partition_point(|&value| value < quantile);
        let end = values.partition_point(|&value| value <= quantile);
        starts.extend([start].into_iter().chain((BINS * (end - start) >= values.len()).then_some(end)));
    }
    starts.retain(|start| (1..values.len()).contains(start));
    starts.sort_unstable();
    let between = |start: usize| values[start - 1].max(f64::MIN).midpoint(values[start].min(f64::MAX));
    starts.into_iter().map(between).collect()
}
