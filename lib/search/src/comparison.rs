//! A limit as it is typed on a command line: `latency_ms<20`.

use std::str::FromStr;

use crate::{Bounds, Error};

/// A name, and the numbers that it may have.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// A metric or a parameter.
    pub name: String,
    /// The numbers that pass. A strict comparison ends at the next float within it.
    pub bounds: Bounds,
}

impl Comparison {
    /// Whether `value` passes.
    pub fn holds(&self, value: f64) -> bool {
        self.bounds.min.is_none_or(|min| min <= value) && self.bounds.max.is_none_or(|max| value <= max)
    }
}

impl FromStr for Comparison {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_sign = |letter: char| "<=>!".contains(letter);
        let read = || {
            let (name, rest) = text.split_at(text.find(is_sign)?);
            let (sign, number) = rest.split_at(rest.find(|letter| !is_sign(letter))?);
            let number = number.trim().parse().ok().filter(|number: &f64| number.abs() < f64::MAX)?;
            let (min, max) = match sign {
                "<" => (None, Some(number.next_down())),
                "<=" => (None, Some(number)),
                "=" | "==" => (Some(number), Some(number)),
                ">=" => (Some(number), None),
                ">" => (Some(number.next_up()), None),
                _ => return None,
            };
            Some(Self { name: name.trim().to_owned(), bounds: Bounds { min, max } })
        };
        read().filter(|read| !read.name.is_empty()).ok_or_else(|| Error::Comparison(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Direction, Goal};

    #[test]
    fn each_sign_means_what_it_says_and_prints_as_it_was_typed() {
        for (text, passes) in [
            ("ms < 20", [true, false, false]),
            ("ms <= 20", [true, true, false]),
            ("ms >= 20", [false, true, true]),
            ("ms > 20", [false, false, true]),
        ] {
            let comparison: Comparison = text.replace(' ', "").parse().unwrap();
            assert_eq!([19.0, 20.0, 21.0].map(|value| comparison.holds(value)), passes, "{text}");
            let constraints = [(comparison.name, comparison.bounds)].into();
            let goal = Goal { constraints, ..Goal::new("loss", Direction::Minimize) };
            assert_eq!(goal.to_string(), format!("minimize loss, {text}"));
        }
        for typo in ["ms", "ms<", "<20", "ms=<20", "ms!=20", "ms<20ms", "ms<nan", "ms<inf"] {
            assert!(typo.parse::<Comparison>().is_err(), "{typo}");
        }
    }
}
