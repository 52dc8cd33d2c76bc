//! The times that series have, numbered in steps. Such a number is a *period*.

mod infer;

use std::fmt;

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

pub use infer::Spacing;

const DAY: i64 = 86_400;
const WEEK: i64 = 7 * DAY;
/// 1 January 1970 was a Thursday.
const DAYS_AFTER_MONDAY: i64 = 3;

/// A time as a table has it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Time {
    /// An integer.
    Count(i64),
    /// In ISO 8601: a date, or a date and a time of day in UTC.
    Date(String),
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(out),
            Self::Date(date) => date.fmt(out),
        }
    }
}

/// Dates are seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Calendar {
    Counts {
        origin: i64,
        step: i64,
    },
    Seconds {
        origin: i64,
        step: i64,
    },
    /// Monday to Friday, at so many seconds into the day.
    WorkingDays {
        second: i64,
    },
    /// The origin is in months since the year 0. A `day` that a month lacks is its last.
    Months {
        origin: i64,
        step: i64,
        day: i8,
        second: i64,
    },
}

/// The lengths of the cycles, in steps. Each is 1 if there is none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seasons {
    pub short: usize,
    /// Such as the year beside the week.
    pub long: usize,
}

fn civil(seconds: i64) -> DateTime {
    let (first, last) = (jiff::Timestamp::MIN.as_second(), jiff::Timestamp::MAX.as_second());
    Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds.clamp(first, last)).expect("it is in range"))
}

fn month_of(seconds: i64) -> i64 {
    let time = civil(seconds);
    12 * i64::from(time.year()) + i64::from(time.month()) - 1
}

/// Weeks since 1970, and days since Monday.
fn week_of(seconds: i64) -> (i64, i64) {
    let days = seconds.div_euclid(DAY) + DAYS_AFTER_MONDAY;
    (days.div_euclid(7), days.rem_euclid(7))
}

impl Calendar {
    pub const FEATURES: usize = 5;

    pub fn time(self, period: i64) -> i64 {
        match self {
            Self::Counts { origin, step } | Self::Seconds { origin, step } => {
                period.saturating_mul(step).saturating_add(origin)
            }
            Self::WorkingDays { second } => {
                (7 * period.div_euclid(5) + period.rem_euclid(5) - DAYS_AFTER_MONDAY) * DAY + second
            }
            Self::Months { origin, step, day, second } => {
                let month = (origin + period * step).clamp(-12 * 9998, 12 * 9999 - 1);
                let first = jiff::civil::date(month.div_euclid(12) as i16, month.rem_euclid(12) as i8 + 1, 1);
                let days = first.duration_since(Date::constant(1970, 1, 1)).as_secs() / DAY;
                (days + i64::from(day.min(first.days_in_month())) - 1) * DAY + second
            }
        }
    }

    /// `None` for a time between its steps.
    pub fn period(self, time: f64) -> Option<i64> {
        let whole = Some(time as i64).filter(|&whole| whole as f64 == time && whole.abs() < 1 << 53)?;
        let period = match self {
            Self::Counts { origin, step } | Self::Seconds { origin, step } => {
                (whole - origin).div_euclid(step)
            }
            Self::WorkingDays { .. } => 5 * week_of(whole).0 + week_of(whole).1,
            Self::Months { origin, step, .. } => (month_of(whole) - origin).div_euclid(step),
        };
        (self.time(period) == whole).then_some(period)
    }

    /// Those of ascending `times` that keep to it. Most series have no gap, and then the ends tell all.
    pub fn periods(self, times: &[f64]) -> Vec<i64> {
        match [times.first(), times.last()].map(|end| self.period(*end?)) {
            [Some(first), Some(last)] if last - first + 1 == times.len() as i64 => (first..=last).collect(),
            _ => times.iter().filter_map(|&time| self.period(time)).collect(),
        }
    }

    pub fn label(self, period: i64) -> Time {
        let has_hours = matches!(self, Self::Seconds { step, .. } if step % DAY != 0);
        match (self, self.time(period)) {
            (Self::Counts { .. }, count) => Time::Count(count),
            (_, seconds) if has_hours || seconds % DAY != 0 => Time::Date(civil(seconds).to_string()),
            (_, seconds) => Time::Date(civil(seconds).date().to_string()),
        }
    }

    /// Any time, for a message.
    pub fn show(self, time: f64) -> String {
        match self {
            Self::Counts { .. } => time.to_string(),
            _ if time % DAY as f64 == 0.0 => civil(time as i64).date().to_string(),
            _ => civil(time as i64).to_string(),
        }
    }

    /// Such as `2 weeks`.
    pub fn step_name(self) -> String {
        let (count, unit) = match self {
            Self::Counts { step, .. } => return step.to_string(),
            Self::WorkingDays { .. } => (1, "working day"),
            Self::Months { step, .. } if step % 12 == 0 => (step / 12, "year"),
            Self::Months { step: 3, .. } => (1, "quarter"),
            Self::Months { step, .. } => (step, "month"),
            Self::Seconds { step, .. } => {
                let units = [(WEEK, "week"), (DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
                let (length, unit) =
                    units.into_iter().find(|(length, _)| step % length == 0).expect("1 divides it");
                (step / length, unit)
            }
        };
        format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
    }

    /// The first two among the hour, the day, the week and the year that are a whole number of steps, or nearly so.
    pub fn seasons(self, given: Option<usize>) -> Seasons {
        let lengths = match self {
            Self::Counts { .. } => Vec::new(),
            Self::WorkingDays { .. } => vec![5, 260],
            Self::Months { step, .. } => Vec::from_iter((12 % step == 0).then_some(12 / step)),
            Self::Seconds { step, .. } => {
                let cycles = if step < 60 { [3600, DAY, WEEK] } else { [DAY, WEEK, 52 * WEEK] };
                cycles.into_iter().filter(|cycle| cycle % step == 0).map(|cycle| cycle / step).collect()
            }
        };
        let mut lengths = lengths.into_iter().map(|length| length as usize).filter(|&length| length > 1);
        let short = given.or_else(|| lengths.next()).unwrap_or(1);
        Seasons { short, long: lengths.find(|&length| length > short).unwrap_or(1) }
    }

    /// The place in the `season`, the weekday, the day of the month, the day of the year and the month.
    pub fn features(self, period: i64, season: usize) -> [f64; Self::FEATURES] {
        let phase = period.rem_euclid(season as i64) as f64;
        if let Self::Counts { .. } = self {
            return [phase, 0.0, 0.0, 0.0, 0.0];
        }
        let time = civil(self.time(period));
        let (weekday, day) = match self {
            Self::Months { .. } => (0, 0),
            _ => (time.weekday().to_monday_zero_offset(), time.day()),
        };
        [phase, weekday.into(), day.into(), time.day_of_year().into(), time.month().into()]
    }

    pub fn is_sound(self) -> bool {
        match self {
            Self::Counts { origin, step } | Self::Seconds { origin, step } => {
                step > 0 && (0..step).contains(&origin)
            }
            Self::WorkingDays { second } => (0..DAY).contains(&second),
            Self::Months { origin, step, day, second } => {
                (1..=12_000).contains(&step)
                    && (0..step).contains(&origin)
                    && day > 0
                    && (0..DAY).contains(&second)
            }
        }
    }
}
