//! Features that only name rows. Trees would learn from how a table was sorted, and later rows have other names.
//!
//! Numbers that all differ look the same whether they are an order's id or a house's area. So one is taken for an
//! identifier only if its name says so, or if it follows the rows in a way that the target cannot depend on.

use std::collections::HashSet;

use muster_collective::Collective;
use muster_table::Declared;

use super::categories::Vocabulary;
use super::remarks::{Hints, RemarkKind};
use super::sortedness::Sortedness;
use super::{Feature, Form, Rows, Schema};
use crate::random::{Purpose, Stream};

/// In fewer rows than this, cells may all differ, or count up, by chance.
const FEWEST_ROWS: u64 = 20;
/// The share of different cells, in percent, from which they name rows rather than kinds of rows.
const IDENTIFIER_PERCENT: u64 = 90;
/// The same, under a name such as `id`.
const NAMED_PERCENT: u64 = 50;
/// About how many different numbers are counted. Of more, a share is.
const COUNTED_NUMBERS: u64 = 1 << 16;
const SAMPLED_ROWS: u64 = 1024;
/// Years, days such as 20240131, and seconds or milliseconds since 1970.
const TIMES: [std::ops::Range<f64>; 4] = [1800.0..2200.0, 19e6..21e6, 9e8..22e8, 9e11..22e11];

const ID_WORDS: &str = "id uid uuid guid identifier 编号 序号";
const NUMBERINGS: &str = "index idx row rownum rowname rownames no nr seq obs rec ref key pk i # № nummer numero \
    serial record order ticket customer client user patient passenger employee member student sku";
/// Things that are numbered, as in `order_no`, and the words for their numbers.
const THINGS: &str = "row line record order invoice ticket receipt transaction booking serial customer client user \
    account member patient passenger employee student subject case sample item product listing loan policy claim s sl sr";
const NUMBERS: &str = "id no nr num number key code ref index idx";
const TIME_WORDS: &str = "time timestamp ts t date datetime year yr quarter month week day hour minute second period \
    step epoch tick jahr datum tag zeit année fecha año";
const AMOUNT_WORDS: &str = "x age size area price cost income amount weight length height width depth distance dose \
    count quantity speed temperature population mileage score level sqft km";

/// What a column's name says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Name {
    /// What pandas or readr calls the row numbers of a file that it reads back.
    Unnamed,
    Identifier,
    /// Such as `index` or `no`, which may also be an amount.
    Numbering,
    /// A time or an amount.
    Measure,
    Other,
}

impl Name {
    fn of(name: &str) -> Self {
        let words = words_of(name);
        let is_in = |word: &str, list: &str| list.split(' ').any(|known| known == word);
        let has = |list: &str| words.iter().any(|word| is_in(word, list));
        let is_numbered = |name: &str| {
            NUMBERS
                .split(' ')
                .any(|number| name.strip_suffix(number).is_some_and(|thing| is_in(thing, THINGS)))
        };
        let joined = words.concat();
        if name.starts_with("Unnamed: 0") || name == "...1" {
            Self::Unnamed
        } else if has(TIME_WORDS) {
            Self::Measure
        } else if has(ID_WORDS) || is_numbered(&joined) {
            Self::Identifier
        } else if is_in(name.trim(), NUMBERINGS) || is_in(&joined, NUMBERINGS) {
            Self::Numbering
        } else if has(AMOUNT_WORDS) {
            Self::Measure
        } else {
            Self::Other
        }
    }
}

/// Whether a feature of this name is looked into as an identifier, however its numbers go.
pub fn may_name_rows(name: &str) -> bool {
    matches!(Name::of(name), Name::Identifier | Name::Numbering)
}

/// In lower case, and also where only a capital starts one, as in `PassengerId`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        spaced.extend((letter.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' '));
        spaced.push(letter);
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// What is odd about each feature, on all ranks' rows together.
pub fn remarks(
    rows: &Rows,
    schema: &Schema,
    hints: &[Hints],
    vocabularies: &[Option<Vocabulary>],
    collective: &dyn Collective,
) -> Vec<Option<RemarkKind>> {
    let columns = Sortedness::agree(rows, collective);
    let detector = Detector::new(rows, &columns, collective);
    let remark = |feature: usize| match (hints[feature], columns[feature]) {
        (Hints { declared: Some(Declared::Index), is_named: false }, _) => Some(RemarkKind::Index),
        (_, values) if values.is_constant() && values.first.is_nan() => Some(RemarkKind::Empty),
        (_, values) if values.is_constant() => Some(RemarkKind::Constant),
        (Hints { is_named: true, .. }, _) => None,
        _ => detector.remark(feature, &schema.features[feature], vocabularies[feature].as_ref()),
    };
    let mut remarks = Vec::from_iter((0..schema.features.len()).map(remark));
    // Whoever gives nothing else to learn from means these to be learnt from.
    if remarks.iter().all(|remark| remark.is_some_and(|kind| kind != RemarkKind::MaybeSerial)) {
        remarks.iter_mut().for_each(|remark| _ = remark.take_if(|kind| kind.is_identifier()));
    }
    remarks
}

/// Judges features from all ranks' rows. All ranks make the same calls.
struct Detector<'a> {
    rows: &'a Rows,
    /// The features', and then the target's.
    columns: &'a [Sortedness],
    collective: &'a dyn Collective,
    /// How many rows have a target, and how many there are.
    labelled: u64,
    all_rows: u64,
    sorted_features: usize,
    /// Whether rows that lie near each other have like targets.
    is_target_in_order: bool,
}

impl<'a> Detector<'a> {
    fn new(rows: &'a Rows, columns: &'a [Sortedness], collective: &'a dyn Collective) -> Self {
        let labelled = rows.total(collective);
        let all_rows = collective.gather(rows.table.rows() as u64).iter().sum();
        let sorted_features = columns[..rows.features()].iter().filter(|column| column.is_sorted()).count();
        let detector = Self {
            rows,
            columns,
            collective,
            labelled,
            all_rows,
            sorted_features,
            is_target_in_order: false,
        };
        let is_smooth = |step| is_smooth(&detector.sample(step, |row| rows.targets[row]));
        Self { is_target_in_order: is_smooth(1) || is_smooth(labelled.div_ceil(SAMPLED_ROWS)), ..detector }
    }

    /// Why a feature is an identifier, or may be one.
    fn remark(&self, index: usize, feature: &Feature, vocabulary: Option<&Vocabulary>) -> Option<RemarkKind> {
        let (name, column) = (Name::of(&feature.name), self.columns[index]);
        let are_many = |different: u64, percent| {
            self.labelled >= FEWEST_ROWS && 100 * different >= percent * self.labelled
        };
        let percent = if name == Name::Identifier { NAMED_PERCENT } else { IDENTIFIER_PERCENT };
        match (vocabulary, name) {
            _ if feature.form != Form::Number => None,
            (None, Name::Unnamed) => Some(RemarkKind::Index),
            (Some(&Vocabulary { different, cells, .. }), _) => {
                // Where most cells are missing, it may matter which are not.
                (are_many(cells, NAMED_PERCENT) && 100 * different >= percent * cells)
                    .then_some(RemarkKind::Identifier { words: different, cells })
            }
            (None, Name::Identifier | Name::Numbering) => {
                are_many(self.different_integers(index), percent).then_some(RemarkKind::Named)
            }
            (None, Name::Other) if self.labelled >= FEWEST_ROWS && column.is_serial() => {
                self.serial_remark(index, column)
            }
            (None, _) => None,
        }
    }

    fn serial_remark(&self, index: usize, column: Sortedness) -> Option<RemarkKind> {
        if TIMES.iter().any(|times| times.contains(&column.first) && times.contains(&column.last)) {
            return None;
        }
        let counts_rows = (column.last - column.first).abs() < self.all_rows as f64;
        let starts_at_one = counts_rows && [0.0, 1.0].contains(&column.first);
        let is_plain = match self.columns[self.rows.features()].is_sorted() {
            true => self.has_uneven_steps(index),
            false => counts_rows && !self.is_target_in_order || starts_at_one && self.sorted_features > 1,
        };
        if is_plain { Some(RemarkKind::Serial) } else { counts_rows.then_some(RemarkKind::MaybeSerial) }
    }

    /// Whether a sorted target rises in fits and starts along a feature, as one that the rows were sorted by does.
    /// One that depends on the feature has about the same slope from each step to the next.
    fn has_uneven_steps(&self, feature: usize) -> bool {
        const FEWEST_STEPS: usize = 8;
        let is_uneven = |step: u64| {
            let values = self.sample(step, |row| self.rows.values(feature, &self.rows.handles[row..=row])[0]);
            let mut points =
                Vec::from_iter(values.into_iter().zip(self.sample(step, |row| self.rows.targets[row])));
            points.dedup_by_key(|(_, target)| *target);
            let slopes = Vec::from_iter(
                points.windows(2).map(|pair| (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0)),
            );
            // Of independent steps, a third are within a factor of two of the last.
            let even = slopes.windows(2).filter(|pair| (0.5..=2.0).contains(&(pair[1] / pair[0]))).count();
            (slopes.len() >= FEWEST_STEPS).then(|| 3 * even < 2 * (slopes.len() - 1))
        };
        is_uneven(1).or_else(|| is_uneven(self.labelled.div_ceil(SAMPLED_ROWS))).unwrap_or(false)
    }

    /// About how many different values a feature has, or 0 if some are not whole.
    fn different_integers(&self, feature: usize) -> u64 {
        let values = self.rows.values(feature, &self.rows.handles);
        if self.collective.any(values.iter().any(|value| value.fract().abs() > 0.0)) {
            return 0;
        }
        let (share, hash) = (self.labelled.div_ceil(COUNTED_NUMBERS), Stream::new(0, Purpose::Groups));
        let keys = values.iter().filter(|value| value.is_finite()).map(|value| value.to_bits());
        let own: HashSet<u64> = keys.filter(|&key| hash.bits(key).is_multiple_of(share)).collect();
        share * self.collective.gather(own).into_iter().flatten().collect::<HashSet<_>>().len() as u64
    }

    /// `value` at every `step`th row of all ranks, for the first such rows.
    fn sample(&self, step: u64, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let own = self.rows.numbers_among_all(self.collective);
        let numbers = (0..SAMPLED_ROWS).map(|index| index * step).filter(|number| own.contains(number));
        self.collective
            .gather(Vec::from_iter(numbers.map(|number| value((number - own.start) as usize))))
            .concat()
    }
}

/// Von Neumann's test, at three standard errors, of whether neighbours differ less than any two values do.
fn is_smooth(values: &[f64]) -> bool {
    let (count, unit) =
        (values.len() as f64, values.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most)));
    let mean = values.iter().map(|value| value / unit).sum::<f64>() / count;
    let square = |value: f64| value * value;
    let spread: f64 = values.iter().map(|value| square(value / unit - mean)).sum();
    let steps: f64 = values.windows(2).map(|pair| square((pair[1] - pair[0]) / unit)).sum();
    steps < 2.0 * spread * (1.0 - 3.0 / count.sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_whole_words() {
        for (kind, names) in [
            (
                Name::Identifier,
                &["ID", "PassengerId", "id_client", "CUSTOMERID", "Order No.", "row_number"][..],
            ),
            (Name::Numbering, &["#", "Index", "Customer"]),
            (Name::Measure, &["date_id", "Year", "living_area", "price_index"]),
            (Name::Other, &["acid", "paid", "atomic_number", "heat_index", "x0", "n"]),
        ] {
            names.iter().for_each(|name| assert_eq!(Name::of(name), kind, "{name}"));
        }
    }
}
