//! A time of day with its offset from UTC, and a duration.

/// The offset in hours of a zone whose abbreviation means only one.
fn hours_of(zone: &[u8]) -> Option<i32> {
    Some(match zone {
        b"" | b"Z" | b"UTC" | b"GMT" | b"WET" => 0,
        b"WEST" | b"CET" => 1,
        b"CEST" | b"EET" => 2,
        b"EEST" | b"MSK" => 3,
        b"JST" => 9,
        b"EDT" => -4,
        b"EST" | b"CDT" => -5,
        b"CST" | b"MDT" => -6,
        b"MST" | b"PDT" => -7,
        b"PST" => -8,
        _ => return None,
    })
}

/// The seconds and nanoseconds after midnight in UTC, of all of `text`. It may pass `most_hours` by no hour.
pub fn parse(text: &[u8], most_hours: i32) -> Option<(i64, i32)> {
    let mut text = Text(text);
    let mut hour = text.number(1, 4)?;
    text.mark(b":")?;
    let minute = text.number(2, 2)?;
    let second = if text.mark(b":").is_some() { text.number(2, 2)? } else { 0 };
    let mut nanoseconds = 0;
    if text.mark(b".,").is_some() {
        let digits = text.digits().len();
        nanoseconds = text.number(1, 9)? * 10i32.pow(9 - digits as u32);
    }
    let mut offset = 0;
    if !text.0.is_empty() {
        text.space();
        if let Some(half) = text.half_of_day() {
            hour = (hour <= 12).then_some(hour % 12 + 12 * half)?;
            text.space();
        }
        offset = text.offset_minutes()?;
    }
    // A leap second is as good as the one after it.
    (hour <= most_hours && minute < 60 && second <= 60)
        .then_some((i64::from(3600 * hour + 60 * (minute - offset) + second), nanoseconds))
}

/// The part of a time that has not been read yet.
struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// 0 before noon, and 1 after it.
    fn half_of_day(&mut self) -> Option<i32> {
        let mut rest = Self(self.0);
        let half = i32::from(rest.mark(b"aApP")?.eq_ignore_ascii_case(&b'p'));
        rest.mark(b".");
        rest.space();
        rest.mark(b"mM")?;
        rest.mark(b".");
        *self = rest;
        Some(half)
    }

    fn offset_minutes(&mut self) -> Option<i32> {
        if let Some(hours) = hours_of(self.0) {
            return Some(60 * hours);
        }
        self.0 = self.0.strip_prefix(b"UTC").or(self.0.strip_prefix(b"GMT")).unwrap_or(self.0);
        let sign = if self.mark(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.number(4, 4) {
            Some(both) => (both / 100, both % 100),
            None => (self.number(1, 2)?, if self.mark(b":").is_some() { self.number(2, 2)? } else { 0 }),
        };
        (self.0.is_empty() && hours < 24 && minutes < 60).then_some(sign * (60 * hours + minutes))
    }

    /// Takes all the digits that follow, if there are from `fewest` to `most`.
    fn number(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let digits = Some(self.digits()).filter(|digits| (fewest..=most).contains(&digits.len()))?;
        self.0 = &self.0[digits.len()..];
        Some(digits.iter().fold(0, |number, digit| 10 * number + i32::from(digit - b'0')))
    }

    /// Takes the next byte if it is one of `marks`.
    fn mark(&mut self, marks: &[u8]) -> Option<u8> {
        let (&mark, rest) = self.0.split_first().filter(|(mark, _)| marks.contains(mark))?;
        self.0 = rest;
        Some(mark)
    }

    fn space(&mut self) {
        let spaces = [" ", "\u{a0}", "\u{202f}"].map(str::as_bytes);
        self.0 = spaces.into_iter().find_map(|space| self.0.strip_prefix(space)).unwrap_or(self.0);
    }

    fn digits(&self) -> &'a [u8] {
        &self.0[..self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()]
    }
}
