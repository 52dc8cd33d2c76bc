//! The parts of a date that come round again, which no threshold on the date itself can find.

use jiff::Timestamp;
use jiff::tz::Offset;
use muster_collective::Collective;
use serde::{Deserialize, Serialize};

use crate::exact;

const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DatePart {
    /// From 0 for Monday.
    Weekday,
    /// From 1.
    Month,
    Hour,
}

impl DatePart {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weekday => "weekday",
            Self::Month => "month",
            Self::Hour => "hour",
        }
    }

    /// That of so many `seconds` since 1970.
    pub fn of(self, seconds: f64) -> f64 {
        let moment = Timestamp::from_second(seconds.floor() as i64).ok().filter(|_| !seconds.is_nan());
        moment.map(|moment| Offset::UTC.to_datetime(moment)).map_or(f64::NAN, |time| {
            f64::from(match self {
                Self::Weekday => time.weekday().to_monday_zero_offset(),
                Self::Month => time.month(),
                Self::Hour => time.hour(),
            })
        })
    }

    /// Over a shorter time it would only stand for the date, and mislead the trees about what follows.
    fn least_span(self) -> f64 {
        match self {
            Self::Weekday => 13.0 * DAY,
            Self::Month => 450.0 * DAY,
            Self::Hour => 1.5 * DAY,
        }
    }
}

/// The parts that vary among all ranks' `dates`, and come round again.
pub fn recurring_parts(mut dates: Vec<f64>, collective: &dyn Collective) -> Vec<DatePart> {
    dates.retain(|date| !date.is_nan());
    let [first, last] = exact::range(&dates, collective);
    let recurs = |part: &DatePart| {
        last - first >= part.least_span()
            && collective.any(dates.iter().any(|&date| part.of(date) != part.of(first)))
    };
    [DatePart::Weekday, DatePart::Month, DatePart::Hour].into_iter().filter(recurs).collect()
}

#[cfg(test)]
mod tests {
    use muster_collective::Solo;

    use super::DatePart::*;
    use super::*;

    #[test]
    fn parts_are_those_that_gnu_date_prints() {
        // Thu Feb 29 13:45:00 2024, and Wed Dec 31 23:59:59 1969.
        assert_eq!([Weekday, Month, Hour].map(|part| part.of(1_709_214_300.0)), [3.0, 2.0, 13.0]);
        assert_eq!([Weekday, Month, Hour].map(|part| part.of(-0.5)), [2.0, 12.0, 23.0]);
        assert!(Month.of(f64::NAN).is_nan());
    }

    #[test]
    fn only_parts_that_come_round_are_given() {
        let parts = |step: f64, count: u32| {
            recurring_parts((0..count).map(|at| step * f64::from(at)).collect(), &Solo)
        };
        assert_eq!(parts(DAY, 300), [Weekday]);
        assert_eq!(parts(7.0 * DAY, 104), [Month]);
        assert_eq!(parts(3600.0, 72), [Hour]);
    }
}
