//! What a tensor's values amount to, and how far they are from another's.

use crate::{Array, Error, Number};

/// Of the finite values only.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    /// The least and the greatest.
    pub extremes: Option<(Number, Number)>,
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation, as of a whole population.
    pub sd: f64,
    /// How many values are NaN or infinite.
    pub non_finite: usize,
}

fn is_below(one: Number, other: Number) -> bool {
    match (one, other) {
        (Number::Integer(one), Number::Integer(other)) => one < other,
        _ => one.as_f64() < other.as_f64(),
    }
}

impl Summary {
    /// In one pass, by Welford's method.
    pub fn of(array: &Array<'_>) -> Result<Self, Error> {
        let (mut summary, mut count, mut squares) = (Self::default(), 0.0, 0.0);
        for number in array.numbers()? {
            let value = number.as_f64();
            if !value.is_finite() {
                summary.non_finite += 1;
                continue;
            }
            let (least, greatest) = summary.extremes.unwrap_or((number, number));
            summary.extremes = Some((
                if is_below(number, least) { number } else { least },
                if is_below(greatest, number) { number } else { greatest },
            ));
            count += 1.0;
            let step = value - summary.mean;
            summary.mean += step / count;
            squares += step * (value - summary.mean);
        }
        Ok(Self { sd: (squares / f64::max(count, 1.0)).sqrt(), ..summary })
    }
}

/// How far apart two values may be: `absolute + relative * |expected|`, as in NumPy's `allclose`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

/// The outcome of comparing two tensors of one shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Difference {
    /// How many values are outside the tolerance. NaN equals only NaN, and an infinity only itself.
    pub differing: usize,
    /// The flat index of the first such value.
    pub first: Option<usize>,
    /// The largest finite difference.
    #[serde(rename = "max_difference")]
    pub largest: f64,
}

impl Difference {
    /// Compares by value, whatever the two types.
    pub fn between(found: &Array<'_>, expected: &Array<'_>, tolerance: Tolerance) -> Result<Self, Error> {
        let mut difference = Self::default();
        for (index, (found, expected)) in found.numbers()?.zip(expected.numbers()?).enumerate() {
            let gap = match (found, expected) {
                (Number::Integer(found), Number::Integer(expected)) => found.abs_diff(expected) as f64,
                _ if found == expected || (found.as_f64().is_nan() && expected.as_f64().is_nan()) => continue,
                _ => (found.as_f64() - expected.as_f64()).abs(),
            };
            if gap.is_finite() {
                difference.largest = difference.largest.max(gap);
            }
            if !gap.is_finite() || gap > tolerance.absolute + tolerance.relative * expected.as_f64().abs() {
                difference.differing += 1;
                difference.first.get_or_insert(index);
            }
        }
        Ok(difference)
    }
}
