//! Dates and timestamps as seconds since 1970. A time without an offset counts as UTC.
//!
//! Every word of a table is tried as a date, so one pass over the cell tells all the layouts apart. Trying
//! `strptime` formats in turn would build an error for each.

use jiff::civil::{Date, Time, date};
use serde::{Deserialize, Serialize};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// As in POSIX, a year of two digits lies from 1969 to 2068.
const FIRST_SHORT_YEAR: i32 = 69;

/// How to read a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    /// The first of February.
    DayFirst,
    /// The second of January.
    MonthFirst,
}

/// What a date may mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The same in either order.
    Certain(f64),
    /// It exists in only this order.
    Only(DateOrder, f64),
    Either {
        day_first: f64,
        month_first: f64,
    },
}

impl Moment {
    /// Reads a cell that has no space around it.
    pub fn parse(cell: &[u8]) -> Option<Self> {
        let mut text = Text(cell);
        let [day_first, month_first] = text.date()?;
        let (seconds, nanoseconds) = if text.0.is_empty() { (0, 0) } else { text.time()? };
        let value = |day: Date| {
            (day.duration_since(date(1970, 1, 1)).as_secs() + seconds) as f64 + f64::from(nanoseconds) / 1e9
        };
        match (day_first.map(value), month_first.map(value)) {
            (None, None) => None,
            (Some(value), None) => Some(Self::Only(DateOrder::DayFirst, value)),
            (None, Some(value)) => Some(Self::Only(DateOrder::MonthFirst, value)),
            (Some(one), Some(other)) if one == other => Some(Self::Certain(one)),
            (Some(day_first), Some(month_first)) => Some(Self::Either { day_first, month_first }),
        }
    }

    /// Its value, unless it contradicts `order` or needs one.
    pub fn value(self, order: Option<DateOrder>) -> Option<f64> {
        match (self, order) {
            (Self::Certain(value), _) => Some(value),
            (Self::Only(own, value), _) => order.is_none_or(|order| order == own).then_some(value),
            (Self::Either { day_first, .. }, Some(DateOrder::DayFirst)) => Some(day_first),
            (Self::Either { month_first, .. }, Some(DateOrder::MonthFirst)) => Some(month_first),
            (Self::Either { .. }, None) => None,
        }
    }
}

/// The part of a cell that has not been read yet.
struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// The date if the day comes first, and if the month does.
    fn date(&mut self) -> Option<[Option<Date>; 2]> {
        let civil = |year: i32, month: i32, day: i32| Date::new(year as i16, month as i8, day as i8).ok();
        if let Some(month) = self.month_name() {
            self.mark(b" -")?;
            let day = self.number(1, 2)?;
            self.mark(b",");
            self.mark(b" -")?;
            return Some([civil(self.number(4, 4)?, month, day); 2]);
        }
        let length = self.0.len();
        let first = self.number(1, 4)?;
        let (digits, mark) = (length - self.0.len(), self.mark(b"-/. ")?);
        if digits <= 2
            && let Some(month) = self.month_name()
        {
            self.mark(&[mark])?;
            return Some([civil(self.year(true)?, month, first); 2]);
        }
        let second = self.number(1, 2)?;
        if (digits, mark, length) == (4, b'-', "2024-01".len()) && self.0.is_empty() {
            return Some([civil(first, second, 1); 2]);
        }
        self.mark(&[mark]).filter(|&mark| mark != b' ')?;
        if digits > 2 {
            return (digits == 4).then_some([civil(first, second, self.number(1, 2)?); 2]);
        }
        // 1.2.10 is a version, and 24-01-02 may start with its year.
        let is_padded = length - self.0.len() == "01.02.".len();
        let year = self.year(mark == b'/' || mark == b'.' && is_padded)?;
        Some([civil(year, second, first), civil(year, first, second)])
    }

    fn year(&mut self, may_be_short: bool) -> Option<i32> {
        self.number(4, 4).or_else(|| {
            let year = self.number(2, 2).filter(|_| may_be_short)?;
            Some(year + if year >= FIRST_SHORT_YEAR { 1900 } else { 2000 })
        })
    }

    fn month_name(&mut self) -> Option<i32> {
        let name = self.peek(u8::is_ascii_alphabetic);
        let abbreviates = |month: &&str| {
            name.len() >= 3
                && month.as_bytes().get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        let month = MONTHS.iter().position(abbreviates)?;
        self.0 = &self.0[name.len()..];
        Some(month as i32 + 1)
    }

    /// The seconds and nanoseconds after midnight in UTC, which must end the cell.
    fn time(&mut self) -> Option<(i64, i32)> {
        self.mark(b",");
        self.mark(b"T ")?;
        let mut hour = self.number(1, 2)?;
        self.mark(b":")?;
        let minute = self.number(2, 2)?;
        let second = if self.mark(b":").is_some() { self.number(2, 2)? } else { 0 };
        let mut nanoseconds = 0;
        if self.mark(b".,").is_some() {
            let digits = self.peek(u8::is_ascii_digit).len();
            nanoseconds = self.number(1, 9)? * 10i32.pow(9 - digits as u32);
        }
        self.mark(b" ");
        if let Some(half) = ["am", "pm"].iter().position(|half| self.0.eq_ignore_ascii_case(half.as_bytes()))
        {
            hour = (hour <= 12).then_some(hour % 12 + 12 * half as i32)?;
            self.0 = &[];
        }
        // A leap second is as good as the one before it.
        Time::new(hour as i8, minute as i8, (second - i32::from(second == 60)) as i8, 0).ok()?;
        Some((i64::from(3600 * hour + 60 * (minute - self.offset_minutes()?) + second), nanoseconds))
    }

    fn offset_minutes(&mut self) -> Option<i32> {
        if let b"" | b"Z" | b"UTC" | b"GMT" = self.0 {
            return Some(0);
        }
        let sign = if self.mark(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.number(4, 4) {
            Some(both) => (both / 100, both % 100),
            None => (self.number(2, 2)?, if self.mark(b":").is_some() { self.number(2, 2)? } else { 0 }),
        };
        (self.0.is_empty() && hours < 24 && minutes < 60).then_some(sign * (60 * hours + minutes))
    }

    /// Takes all the digits that follow, if there are from `fewest` to `most`.
    fn number(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let digits =
            Some(self.peek(u8::is_ascii_digit)).filter(|digits| (fewest..=most).contains(&digits.len()))?;
        self.0 = &self.0[digits.len()..];
        Some(digits.iter().fold(0, |number, digit| 10 * number + i32::from(digit - b'0')))
    }

    /// Takes the next byte if it is one of `marks`.
    fn mark(&mut self, marks: &[u8]) -> Option<u8> {
        let (&mark, rest) = self.0.split_first().filter(|(mark, _)| marks.contains(mark))?;
        self.0 = rest;
        Some(mark)
    }

    fn peek(&self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        &self.0[..self.0.iter().take_while(|byte| belongs(byte)).count()]
    }
}

#[cfg(test)]
mod tests {
    use super::DateOrder::{DayFirst, MonthFirst};
    use super::*;
    use jiff::tz::Offset;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn value(cell: &str, order: Option<DateOrder>) -> Option<f64> {
        Moment::parse(cell.as_bytes())?.value(order)
    }

    #[test]
    fn day_and_month_are_never_guessed() {
        assert_eq!(value("01/02/2024", None), None);
        assert_eq!(value("01/02/2024", Some(DayFirst)), value("2024-02-01", None));
        assert_eq!(value("1/2/24", Some(MonthFirst)), value("2024-01-02", None));
        assert_eq!(value("13.02.2024", None), value("2024-02-13", None));
        assert_eq!(value("13.02.2024", Some(MonthFirst)), None);
        assert_eq!(value("02/02/70", None), Some(32.0 * 86_400.0));
        assert_eq!(value("1970-02", None), Some(31.0 * 86_400.0));
    }

    #[test]
    fn codes_and_impossible_dates_are_words() {
        for cell in
            ["1.2.10", "24-01-02", "18-25", "2012-13", "2023-02-29", "May", "2024-01-02 25:00", "1 2 2024"]
        {
            assert_eq!(Moment::parse(cell.as_bytes()), None, "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reads_what_a_calendar_writes(second in -9_000_000_000..9_000_000_000i64, quarters in -48..56i32) {
            let instant = jiff::Timestamp::from_second(second).unwrap();
            let at = |quarters: i32| Offset::from_seconds(900 * quarters).unwrap().to_datetime(instant);
            let (utc, local, sign) = (at(0), at(quarters), if quarters < 0 { '-' } else { '+' });
            let (hours, minutes) = (quarters.abs() / 4, quarters.abs() % 4 * 15);
            for (text, order) in [
                (instant.to_string(), None),
                (format!("{local}{sign}{hours:02}:{minutes:02}"), None),
                (format!("{} {sign}{hours:02}{minutes:02}", local.strftime("%Y/%m/%d %T.000")), None),
                (utc.strftime("%d.%m.%Y %T").to_string(), Some(DayFirst)),
                (utc.strftime("%-m/%-d/%Y %-I:%M:%S %p").to_string(), Some(MonthFirst)),
                (utc.strftime("%d-%b-%Y %T UTC").to_string(), None),
                (utc.strftime("%B %-d, %Y, %T").to_string(), None),
            ] {
                prop_assert_eq!(value(&text, order), Some(second as f64), "{}", text);
            }
        }

        #[test]
        fn takes_any_text(cell in "([0-9]{1,11}|[-/.:+ TZ,]|May|pm){0,14}") {
            prop_assert!(value(&cell, Some(DayFirst)).is_none_or(f64::is_finite));
        }
    }
}
