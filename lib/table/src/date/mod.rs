//! Dates and timestamps as seconds since 1970, and times without a year. A time without an offset counts as UTC.
//!
//! Every word of a table is tried as a date, so one pass over the cell tells all the layouts apart. Trying
//! `strptime` formats in turn would build an error for each.

mod day;
mod order;
mod time;

use jiff::civil::{Date, date};
use muster_formats::text::decode_cell;

use day::{Day, NO_YEAR};
pub use order::{DateOrder, Evidence};

const LONGEST: usize = 80;
const LONGEST_DURATION_HOURS: i32 = 9999;

/// What a date may mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The same in any order.
    Certain(f64),
    /// The seconds of a time of day, of a duration, or of a day without a year since the first of January.
    Yearless(f64),
    /// Its value depends on the order, which is the index of `readings`.
    Numbers { readings: [Option<f64>; 3], ends: [i32; 2], is_dashed: bool },
}

impl Moment {
    /// The seconds of a cell such as `2024-01-31`, which most dates are.
    #[inline(always)]
    pub fn of_iso_day(cell: &[u8]) -> Option<f64> {
        let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = cell else { return None };
        let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|byte| byte.wrapping_sub(b'0'));
        let pair = |at: usize| 10 * i16::from(digits[at]) + i16::from(digits[at + 1]);
        let is_plain = digits.iter().all(|&digit| digit < 10) && (10..30).contains(&pair(0));
        let day =
            is_plain.then(|| Date::new(100 * pair(0) + pair(2), pair(4) as i8, pair(6) as i8).ok())??;
        Some(day.duration_since(date(1970, 1, 1)).as_secs() as f64)
    }

    /// Reads a cell that has no space around it.
    pub fn parse(cell: &[u8]) -> Option<Self> {
        if cell.len() > LONGEST {
            return None;
        }
        let of_numbers = || {
            let (day, time) = Day::leading_numbers(cell)?;
            Self::of(day, time)
        };
        of_numbers().or_else(|| {
            let cell = decode_cell(cell);
            Self::of_text(&cell).or_else(|| Self::of_text(&rearranged(&cell)?))
        })
    }

    fn of_text(cell: &str) -> Option<Self> {
        let (day, time) = split(cell);
        if !time.is_empty()
            && let Some(days) = duration_in_days(day)
        {
            let (seconds, nanoseconds) = time::parse(time.as_bytes(), LONGEST_DURATION_HOURS)?;
            return Some(Self::Yearless((86_400 * days + seconds) as f64 + f64::from(nanoseconds) / 1e9));
        }
        Self::of(Day::parse(day)?, time.as_bytes())
    }

    fn of(day: Day, time: &[u8]) -> Option<Self> {
        let time = if time.is_empty() { (0, 0) } else { time::parse(time, 23)? };
        match day {
            Day::Certain(day) => Some(Self::Certain(seconds(day, 1970, time))),
            Day::Yearless(day) => Some(Self::Yearless(seconds(day, NO_YEAR, time))),
            Day::Numbers { readings: [None, None, None], .. } => None,
            Day::Numbers { readings, ends, is_dashed } => {
                let readings = readings.map(|day| day.map(|day| seconds(day, 1970, time)));
                Some(Self::Numbers { readings, ends, is_dashed })
            }
        }
    }

    /// Its value, unless it contradicts `order` or needs one.
    pub fn value(self, order: Option<DateOrder>) -> Option<f64> {
        match (self, order) {
            (Self::Certain(value) | Self::Yearless(value), _) => Some(value),
            (Self::Numbers { readings, .. }, Some(order)) => readings[order as usize],
            (Self::Numbers { readings, is_dashed, .. }, None) => {
                let usual =
                    if is_dashed || readings[..2] == [None; 2] { &readings[..] } else { &readings[..2] };
                let mut values = usual.iter().flatten().copied();
                values.next().filter(|&first| values.all(|other| other == first))
            }
        }
    }
}

/// The usual layout for those of C's `ctime`, of JavaScript, of ISO 8601 without its marks, and of a bare hour.
fn rearranged(cell: &str) -> Option<String> {
    let is_digits = |text: &str, count| text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((day, time)) = cell.split_once('T').filter(|(day, _)| is_digits(day, 8)) {
        let (time, zone) = time.split_at_checked(6).filter(|(time, _)| is_digits(time, 6))?;
        let day = [&day[..4], &day[4..6], &day[6..]].join("-");
        let time = [&time[..2], &time[2..4], &time[4..]].join(":");
        return Some(format!("{day} {time}{zone}"));
    }
    if let Some((moment, _zone_or_weekday)) = cell.strip_suffix(')').and_then(|cell| cell.rsplit_once('(')) {
        return Some(moment.trim_end().to_owned());
    }
    let (day, time) = split(cell);
    if time.is_empty() {
        let hour = cell.strip_suffix("AM").or(cell.strip_suffix("PM")).map(str::trim_end);
        let hour = hour.or(Some(cell).filter(|cell| cell.get(10..11) == Some("T")))?;
        return Some(format!("{hour}:00{}", &cell[hour.len()..]));
    }
    let (time, year) = time.rsplit_once(' ').filter(|(_, year)| is_digits(year, 4))?;
    Some(format!("{day} {year} {time}"))
}

/// Whether a word that is no [`Moment`] is meant as a date, in some layout or language that is not known here.
pub fn is_foreign_date(word: &str) -> bool {
    if word.len() > LONGEST / 2 || !word.contains(' ') {
        return false;
    }
    let number = |part: &str| part.parse::<u32>().ok();
    let is_year =
        |part: &str| part.len() == 4 && number(part).is_some_and(|year| (1900..2100).contains(&year));
    let has_time =
        word.as_bytes().windows(4).any(|time| matches!(time, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']));
    let mut parts = word.split([' ', '.', ',']).filter(|part| !part.is_empty());
    has_time && word.split(|letter: char| !letter.is_ascii_digit()).any(is_year)
        || parts.next().and_then(number).is_some_and(|day| (1..=31).contains(&day))
            && parts.next().is_some_and(|month| month.len() > 2 && month.chars().all(char::is_alphabetic))
            && parts.next().is_some_and(is_year)
}

/// The text of the day, and that of the time. Either may be empty.
fn split(cell: &str) -> (&str, &str) {
    let Some(colon) = cell.find(':') else { return (cell, "") };
    let day = cell[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit());
    // SAS writes `31JAN2024:14:30:00`.
    if colon - day.len() == 4 && !day.is_empty() && !day.ends_with(' ') {
        return (&cell[..colon], &cell[colon + 1..]);
    }
    let before_t = day.strip_suffix('T').filter(|day| day.ends_with(|letter: char| letter.is_ascii_digit()));
    (before_t.or(day.strip_suffix(" at ")).unwrap_or(day), &cell[day.len()..])
}

/// What stands before the hours of a duration: nothing, or the `2 days` of pandas and Python.
fn duration_in_days(text: &str) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    let (days, word) = text.trim_end_matches([' ', ',', '+']).split_once(' ')?;
    days.parse::<i32>().ok().filter(|_| ["day", "days"].contains(&word)).map(i64::from)
}

fn seconds(day: Date, since: i16, (seconds, nanoseconds): (i64, i32)) -> f64 {
    (day.duration_since(date(since, 1, 1)).as_secs() + seconds) as f64 + f64::from(nanoseconds) / 1e9
}

#[cfg(test)]
mod tests {
    use super::DateOrder::{DayFirst, MonthFirst, YearFirst};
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
    fn reads_what_spreadsheets_write() {
        for (iso, cells) in [
            (
                "2024-03-01",
                &["Mar-24", "March 2024", "Mar '24", "03/2024", "2024/03", "2024M03", "2024年3月"][..],
            ),
            ("2024-04-01", &["2024Q2", "Q2 2024", "2024-W14", "1er avril 2024"]),
            (
                "2024-03-04",
                &["Monday, March 4, 2024", "Mar. 4th, 2024", "04MAR2024", "2024-Mar-04", "2024年3月4日"],
            ),
            ("2024-03-05", &["5. März 2024", "mar, 5 de marzo de 2024", "5 марта 2024 г.", "2024. 03. 05."]),
            (
                "2024-03-14 18:27",
                &["3/14/2024 6:27\u{202f}PM", "March 14, 2024 at 6:27 p.m.", "14MAR2024:18:27:00"],
            ),
            (
                "2024-03-14 18:27",
                &["Thu, 14 Mar 2024 19:27:00 +0100", "2024-03-14 1:27 PM EST", "14. 3. 2024 18:27"],
            ),
            (
                "2024-03-04 18:27",
                &[
                    "Mon Mar  4 18:27:00 UTC 2024",
                    "Mon Mar 04 2024 19:27:00 GMT+0100 (CET)",
                    "20240304T182700Z",
                ],
            ),
            ("2024-03-14 18:00", &["2024-03-14T18", "14.03.24 6 PM"]),
            ("2024-04-01", &["Q2-24", "2024年4月1日(月)"]),
        ] {
            for cell in cells {
                assert_eq!(value(cell, None).expect(cell), value(iso, None).unwrap(), "{cell}");
            }
        }
        assert_eq!(value("24-01-02", None), None);
        assert_eq!(value("24-01-02", Some(YearFirst)), value("2024-01-02", None));
        for (cell, hours) in
            [("6:30 PM", 18.5), ("36:15:00", 36.25), ("2 days 01:00:00", 49.0), ("2-Jan", 24.0)]
        {
            assert_eq!(Moment::parse(cell.as_bytes()), Some(Moment::Yearless(3600.0 * hours)), "{cell}");
        }
    }

    #[test]
    fn codes_and_impossible_dates_are_words() {
        for cell in [
            "1.2.10",
            "1-2-10",
            "18-25",
            "2012-13",
            "2023-02-29",
            "May",
            "2024-01-02 25:00",
            "1 2 2024",
            "OCT4",
            "Gen 2",
            "Q1",
            "4:3",
            "5/6",
            "3-4500",
        ] {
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
        fn takes_any_text(cell in "([0-9]{1,11}|[-/.:+ TZ,]|May|pm|Q|W|年|é){0,14}") {
            prop_assert!(value(&cell, Some(DayFirst)).is_none_or(f64::is_finite));
        }
    }
}
