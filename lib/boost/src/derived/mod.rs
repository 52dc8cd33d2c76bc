//! Numbers that trees may split on beside the features: the parts of a date, the mean target of a category, and what
//! the words of a text say of the target.
//!
//! The last two are learnt from targets. A training row gets a value that its own target has had no part in, or the
//! trees would trust it more than any new row deserves.

mod dates;
mod means;
mod ridge;

use muster_collective::Collective;
use serde::{Deserialize, Serialize};

pub use dates::DatePart;

use crate::{Form, Rows, Schema, exact, folds};

/// Among more classes, only the most frequent get values of their own.
const MOST_CLASSES: usize = 8;
/// Rows are dealt into so many blocks, and a value is learnt from other blocks than its row's.
const BLOCKS: u64 = 32;

/// A number that follows from one feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    pub feature: usize,
    /// Among more than two classes, the one whose share it tells of.
    pub class: Option<usize>,
    pub rule: Derivation,
}

/// What is learnt is in standard deviations of the target, from its mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Derivation {
    Date(DatePart),
    /// For each category, the rare ones included, unless no row had it.
    Means(Vec<Option<f32>>),
    /// A weight for each term. Those of a text are summed, and divided by the root of their count.
    Terms(Vec<f32>),
}

impl Derived {
    /// What it is called beside the name of its feature.
    pub fn name(&self, schema: &Schema) -> String {
        let own = match self.rule {
            Derivation::Date(part) => part.name(),
            Derivation::Means(_) => "mean",
            Derivation::Terms(_) => "score",
        };
        let class = self.class.map(|class| format!(".{}", schema.classes[class])).unwrap_or_default();
        format!("{}.{own}{class}", schema.features[self.feature].name)
    }

    pub fn is_learnt(&self) -> bool {
        !matches!(self.rule, Derivation::Date(_))
    }

    pub fn is_sound(&self, schema: &Schema) -> bool {
        self.class.is_none_or(|class| class < schema.classes.len())
            && schema.features.get(self.feature).is_some_and(|feature| match &self.rule {
                Derivation::Date(_) => true,
                Derivation::Means(means) => means.len() == feature.all_categories().count(),
                Derivation::Terms(weights) => {
                    feature.form == Form::Text && weights.len() == feature.terms.len()
                }
            })
    }

    /// Copies its values at some ascending handles of `rows` to the start of `out`.
    pub fn gather(&self, rows: &Rows, handles: &[u32], out: &mut [f64]) {
        let out = &mut out[..handles.len()];
        match &self.rule {
            Derivation::Date(part) => {
                rows.gather(self.feature, handles, out);
                out.iter_mut().for_each(|value| *value = part.of(*value));
            }
            Derivation::Means(means) => {
                rows.gather_whole(self.feature, handles, out);
                out.iter_mut().for_each(|value| *value = mean_of(means, *value));
            }
            Derivation::Terms(weights) => {
                for (value, terms) in out.iter_mut().zip(rows.terms(self.feature, handles)) {
                    let sum: f64 = terms.iter().map(|&term| f64::from(weights[term as usize])).sum();
                    *value = sum * ridge::term_value(terms);
                }
            }
        }
    }
}

/// What a [`Derivation::Means`] gives a category, or a missing one.
pub fn mean_of(means: &[Option<f32>], category: f64) -> f64 {
    let mean = means.get(category as usize).copied().flatten();
    mean.filter(|_| !category.is_nan()).map_or(f64::NAN, f64::from)
}

/// What is worth deriving from a training table, with nothing learnt yet. A feature gets means if it has rare
/// categories, or more than `few_categories`. One with a direction in `monotone` gets nothing.
pub fn choose(
    schema: &Schema,
    rows: &Rows,
    few_categories: usize,
    monotone: &[i8],
    collective: &dyn Collective,
) -> Vec<Derived> {
    let classes = std::cell::LazyCell::new(|| frequent_classes(rows, collective));
    let mut derived = Vec::new();
    for (feature, own) in schema.features.iter().enumerate() {
        let rule = match own.form {
            _ if monotone.get(feature).is_some_and(|&direction| direction != 0) => continue,
            Form::Date => {
                let parts = dates::recurring_parts(rows.values(feature, &rows.handles), collective);
                derived.extend(parts.into_iter().map(|part| Derived {
                    feature,
                    class: None,
                    rule: Derivation::Date(part),
                }));
                continue;
            }
            Form::Text => Derivation::Terms(Vec::new()),
            _ if !own.rare_categories.is_empty() || own.all_categories().count() > few_categories => {
                Derivation::Means(Vec::new())
            }
            _ => continue,
        };
        derived.extend(classes.iter().map(|&class| Derived { feature, class, rule: rule.clone() }));
    }
    derived
}

fn frequent_classes(rows: &Rows, collective: &dyn Collective) -> Vec<Option<usize>> {
    if rows.classes <= 2 {
        return vec![None];
    }
    let share = |class| exact::weighted_mean(&rows.indicator(class), rows.weights(), collective);
    let mut shares = Vec::from_iter((0..rows.classes).map(|class| (share(class), class)));
    shares.sort_by(|one, other| other.0.total_cmp(&one.0));
    shares.into_iter().take(MOST_CLASSES).map(|(_, class)| Some(class)).collect()
}

/// Learns all that `schema` derives, from `rows`, and adds to those the values that they are to be trained on.
pub fn learn(schema: &mut Schema, rows: &mut Rows, seed: u64, collective: &dyn Collective) {
    let blocks = match &rows.times {
        _ if !schema.derives_from_targets() => Vec::new(),
        Some(times) => folds::periods(times, BLOCKS, collective),
        None => folds::assign(rows, BLOCKS, seed, collective),
    };
    for derived in &mut schema.derived {
        let (feature, class) = (derived.feature, derived.class);
        let lesson =
            || Lesson { rows, feature, signal: signal(rows, class, collective), blocks: &blocks, collective };
        let values;
        match &mut derived.rule {
            Derivation::Date(_) => {
                rows.add_derived(derived);
                continue;
            }
            Derivation::Means(means) => {
                (*means, values) = lesson().means(schema.features[feature].all_categories().count())
            }
            Derivation::Terms(weights) => {
                (*weights, values) = lesson().ridge(schema.features[feature].terms.len())
            }
        }
        rows.add_values(&values);
    }
}

/// What one derived number is learnt from.
struct Lesson<'a> {
    rows: &'a Rows,
    feature: usize,
    /// For each row, as `blocks` is.
    signal: Vec<f64>,
    blocks: &'a [u64],
    collective: &'a dyn Collective,
}

impl Lesson<'_> {
    /// What makes integers of `values`, whose sum over all rows fits.
    fn scale_of(&self, values: &[f64]) -> f64 {
        let bits = self.rows.total(self.collective).leading_zeros() as i32 - 2;
        exact::scale_for(exact::largest(values, self.collective), bits.min(exact::SMALL_BITS))
    }
}

/// The targets, or whether they are of a `class`, with a mean of 0 and a variance of 1.
fn signal(rows: &Rows, class: Option<usize>, collective: &dyn Collective) -> Vec<f64> {
    let mut values = class.map_or_else(|| rows.targets.clone(), |class| rows.indicator(class));
    let mean = exact::weighted_mean(&values, rows.weights(), collective);
    values.iter_mut().for_each(|value| *value -= mean);
    let size = exact::root_mean_square(&values, rows.weights(), collective).max(f64::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= size);
    values
}
