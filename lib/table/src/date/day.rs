//! The part of a date that names a day. It is cut into numbers and a month's name, whose pattern is its layout.

use jiff::civil::{Date, Weekday};

/// English, German, French, Spanish, Italian, Portuguese, Dutch, Scandinavian, Polish, Turkish and Russian.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari stycznia ocak января январь",
    "february februar février febrero febbraio fevereiro februari lutego şubat февраля февраль",
    "march märz mrz mars marzo março maart mrt marts marca mart марта",
    "april avril abril aprile kwietnia nisan апреля апрель",
    "may mai mayo maggio maio mei maja mayıs мая май",
    "june juni juin junio giugno junho czerwca haziran июня июнь",
    "july juli juillet julio luglio julho lipca temmuz июля июль",
    "august août agosto augustus augusti sierpnia ağustos августа",
    "september septembre septiembre settembre setembro września eylül сентября сентябрь",
    "october oktober octobre octubre ottobre outubro października ekim октября октябрь",
    "november novembre noviembre novembro listopada kasım ноября ноябрь",
    "december dezember décembre diciembre dicembre dezembro desember grudnia aralık декабря декабрь",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday \
    montag dienstag mittwoch donnerstag freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi dimanche \
    lunes martes miércoles jueves viernes sábado domingo lunedì martedì mercoledì giovedì venerdì sabato domenica \
    segunda terça quarta quinta sexta feira maandag dinsdag woensdag donderdag vrijdag zaterdag zondag";
/// What stands after a number without changing it.
const FILLERS: [&str; 10] = ["st", "nd", "rd", "th", "er", "of", "de", "del", "г", "r"];
/// As in POSIX, a year of two digits lies from 1969 to 2068.
const FIRST_SHORT_YEAR: i32 = 69;
/// The year of a day that names none. It is a leap year.
pub const NO_YEAR: i16 = 1972;

/// What the text of a day may mean.
pub enum Day {
    Certain(Date),
    /// Such as `14-Mar`, in [`NO_YEAR`].
    Yearless(Date),
    /// Three numbers that do not start with a year of four digits.
    Numbers {
        /// For each [`DateOrder`](super::DateOrder).
        readings: [Option<Date>; 3],
        /// The first and the last.
        ends: [i32; 2],
        is_dashed: bool,
    },
}

#[derive(Clone, Copy)]
enum Part {
    /// A value, and how many digits it has.
    Number(i32, usize),
    Month(i32),
    /// `Q`, `W` or `M`, in upper case.
    Period(u8),
}

/// The parts of a day, and the first two marks that stand between them.
struct Parts {
    parts: [Part; 4],
    count: usize,
    marks: [Option<char>; 2],
    has_space: bool,
    has_foreign_month: bool,
}

impl Day {
    /// Most days are three numbers, and need no search for their layout. With it comes the text of its time.
    pub fn leading_numbers(cell: &[u8]) -> Option<(Self, &[u8])> {
        let (mut numbers, mut index, mut mark) = ([(0, 0); 3], 0, None);
        for (at, &byte) in cell.iter().enumerate() {
            let (value, digits) = &mut numbers[index];
            match byte {
                b'0'..=b'9' if *digits < 4 => {
                    (*value, *digits) = (10 * *value + i32::from(byte - b'0'), *digits + 1)
                }
                b'-' | b'/' | b'.' if index < 2 && *mark.get_or_insert(byte) == byte => index += 1,
                b'T' | b' ' if at + 1 < cell.len() => {
                    return Some((Self::of_numbers(numbers, mark?.into())?, &cell[at + 1..]));
                }
                _ => return None,
            }
        }
        Some((Self::of_numbers(numbers, mark?.into())?, &[]))
    }

    /// From three values, each with its count of digits, and the mark between them.
    fn of_numbers(numbers: [(i32, usize); 3], mark: char) -> Option<Self> {
        match numbers {
            [(year, 4), (month, 1..=2), (day, 1..=2)] => civil(year, month, day).map(Self::Certain),
            [(first, width @ 1..=2), (second, other @ 1..=2), (last, digits @ (2 | 4))]
                // 1.2.10 is a version, and 1-2-10 a code.
                if digits == 4 || mark == '/' || other == 2 && (width == 2 || mark == '.') =>
            {
                let year = full_year(last, digits);
                let from_year = if (width, digits) == (2, 2) { civil(full_year(first, 2), second, last) } else { None };
                let readings = [civil(year, second, first), civil(year, first, second), from_year];
                Some(Self::Numbers { readings, ends: [first, last], is_dashed: mark == '-' })
            }
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        use Part::{Month, Number, Period};
        let Parts { parts, count, marks, has_space, has_foreign_month } = Parts::of(text)?;
        let mark = marks[0].unwrap_or(' ');
        let certain = |year, month, day| civil(year, month, day).map(Self::Certain);
        match parts[..count] {
            [Number(first, width), Number(second, other), Number(last, digits)]
                if "-/.".contains(mark) && marks[1] == marks[0] =>
            {
                Self::of_numbers([(first, width), (second, other), (last, digits)], mark)
            }
            [Number(year, 4), Number(month, 2)] | [Number(month, ..=2), Number(year, 4)]
                if "-/".contains(mark) && !has_space && is_recent(year) =>
            {
                certain(year, month, 1)
            }
            [Number(year, 4), Number(month, ..=2)] if marks == [Some('.'); 2] => certain(year, month, 1),
            [Number(year, 4), Month(month), Number(day, ..=2)] => certain(year, month, day),
            [Month(month), Number(day, ..=2), Number(year, digits @ (2 | 4))]
            | [Number(day, ..=2), Month(month), Number(year, digits @ (2 | 4))]
            // The first is a Tuesday, in Spanish.
            | [Month(3), Number(day, ..=2), Month(month), Number(year, digits @ 4)] => {
                certain(full_year(year, digits), month, day)
            }
            [Month(month), Number(year, 4)] | [Number(year, 4), Month(month)] if is_recent(year) => {
                certain(year, month, 1)
            }
            // Spreadsheets write a month as `Mar-24`, and a day as `24-Mar`.
            [Month(month), Number(year, 2)] if "-/'".contains(mark) => certain(full_year(year, 2), month, 1),
            [Month(month), Number(day, ..=2)] | [Number(day, ..=2), Month(month)]
                // `Gen 2` and `Set 1` are no Italian.
                if has_space && !has_foreign_month || marks[0].is_some() =>
            {
                civil(NO_YEAR.into(), month, day).map(Self::Yearless)
            }
            [Number(year, 4), Period(period), Number(number, ..=2)]
            | [Period(period @ b'Q'), Number(number, 1), Number(year, 4)]
            | [Number(number, 1), Period(period @ b'Q'), Number(year, 4)]
                if is_recent(year) =>
            {
                start_of(period, year, number).map(Self::Certain)
            }
            // Other numbers are more likely those of a survey's questions.
            [Period(b'Q'), Number(quarter, 1), Number(year @ 10..=40, 2)] if mark != '.' => {
                start_of(b'Q', full_year(year, 2), quarter).map(Self::Certain)
            }
            _ => None,
        }
    }
}

impl Parts {
    fn of(mut text: &str) -> Option<Self> {
        let mut found = Self {
            parts: [Part::Month(0); 4],
            count: 0,
            marks: [None; 2],
            has_space: false,
            has_foreign_month: false,
        };
        // Looking up a word is the slow step, and most cells fail before it.
        let mut digits = text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
        if !(1..=3).contains(&digits.clone().count()) || digits.any(|run| ![1, 2, 4].contains(&run.len())) {
            return None;
        }
        while let Some(letter) = text.chars().next() {
            let run = |belongs: fn(char) -> bool| text.find(|letter| !belongs(letter)).unwrap_or(text.len());
            let (length, part) = match letter {
                '0'..='9' => {
                    let length = run(|letter| letter.is_ascii_digit());
                    (length, Some(Part::Number(text[..length].parse().ok()?, length)))
                }
                '年' | '月' | '日' | '년' | '월' | '일' => (letter.len_utf8(), found.mark('.')),
                '-' | '/' | '.' | '\'' => (1, found.mark(letter)),
                '’' => (letter.len_utf8(), found.mark('\'')),
                _ if letter == ',' || letter.is_whitespace() => {
                    found.has_space = true;
                    (letter.len_utf8(), None)
                }
                _ if letter.is_alphabetic() => {
                    let length = run(char::is_alphabetic);
                    (length, found.word(&text[..length].to_lowercase())?)
                }
                _ => return None,
            };
            if let Some(part) = part {
                *found.parts.get_mut(found.count)? = part;
                found.count += 1;
            }
            text = &text[length..];
        }
        Some(found)
    }

    fn mark(&mut self, mark: char) -> Option<Part> {
        if let Some(free) = self.marks.iter_mut().find(|slot| slot.is_none()).filter(|_| self.count > 0) {
            *free = Some(mark);
        }
        None
    }

    /// `None` if no date holds it, and no part if it says nothing.
    fn word(&mut self, word: &str) -> Option<Option<Part>> {
        match word {
            "q" | "w" | "m" => Some(Some(Part::Period(word.as_bytes()[0].to_ascii_uppercase()))),
            _ if self.count > 0 && FILLERS.contains(&word) => Some(None),
            _ if word.chars().count() < 3 => None,
            _ => {
                let english =
                    (1..).zip(MONTHS).find(|(_, names)| names.starts_with(word)).map(|(month, _)| month);
                let month =
                    english.or_else(|| foreign_month(word).inspect(|_| self.has_foreign_month = true));
                month
                    .map(|month| Some(Part::Month(month)))
                    .or_else(|| starts_one_of(word, WEEKDAYS).then_some(None))
            }
        }
    }
}

/// The one month whose name starts so in some language.
fn foreign_month(word: &str) -> Option<i32> {
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| starts_one_of(word, names));
    months.next().filter(|_| months.next().is_none()).map(|(month, _)| month)
}

fn starts_one_of(word: &str, names: &str) -> bool {
    names.match_indices(word).any(|(at, _)| at == 0 || names[..at].ends_with(' '))
}

fn civil(year: i32, month: i32, day: i32) -> Option<Date> {
    // Many readings fail, and it takes time to build their errors.
    if month > 12 || day > 31 { None } else { Date::new(year as i16, month as i8, day as i8).ok() }
}

fn full_year(year: i32, digits: usize) -> i32 {
    match year {
        _ if digits == 4 => year,
        FIRST_SHORT_YEAR.. => 1900 + year,
        _ => 2000 + year,
    }
}

/// Where a date has no day, a year beyond these is more likely part of a code.
fn is_recent(year: i32) -> bool {
    (1600..2300).contains(&year)
}

/// The first day of a quarter, of an ISO week or of a month.
fn start_of(period: u8, year: i32, number: i32) -> Option<Date> {
    match period {
        b'Q' => civil(year, 3 * number - 2, 1).filter(|_| number <= 4),
        b'W' => {
            jiff::civil::ISOWeekDate::new(year as i16, number as i8, Weekday::Monday).ok().map(Date::from)
        }
        _ => civil(year, number, 1),
    }
}
