//! Numbers as spreadsheets show them: with a currency, a percent sign or a measure, and an accountant's minus.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cell::{Cell, DecimalMark, Notation};

/// Only listed names count, because `AB 12` is a code. For the same reason, the codes that are words are left out.
const CURRENCIES: &str = "AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CZK DKK DZD EGP EUR GBP GHS HKD HRK HUF IDR \
    ILS INR IQD IRR ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NPR NZD OMR PEN PHP PKR PLN QAR RMB RON RSD \
    RUB SAR SEK SGD THB TND TRY TWD TZS UAH UGX USD UYU VND XAF XOF ZAR \
    Fr Ft KM Kr Ksh Kč R RM Rp Rs S/ SFr TL din kn kr lei zł грн лв р руб 元 円 원";
const MEASURES: &str = "mg g kg t lb lbs oz mm cm m km ft mi m2 m² m³ ft² sqm sqft ha ml l ms s sec min h hr hour day \
    week month year ° °C °F ℃ V W kW MW kWh MWh Hz MHz GHz KB kB MB GB TB km/h mph hp bhp cc kcal pcs";
/// Signs and the codes that a later table may write for them.
const SYNONYMS: [(&str, &str); 5] = [("EUR", "€"), ("USD", "$"), ("US$", "$"), ("GBP", "£"), ("INR", "₹")];
/// The currencies that are written with commas between thousands, if they are written with commas.
const ENGLISH: [&str; 4] = ["$", "£", "¥", "₹"];
/// What stands for thousands, millions and billions. Without a currency, only the first three do.
const MAGNITUDES: [(&str, f64); 6] =
    [("K", 1e3), ("k", 1e3), ("M", 1e6), ("m", 1e6), ("B", 1e9), ("bn", 1e9)];
const UNIT_BYTES: usize = 11;

/// What a number counts, such as `€`, `%` or `kg`. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Unit([u8; UNIT_BYTES]);

impl Unit {
    fn named(name: &str) -> Option<Self> {
        let mut bytes = [0; UNIT_BYTES];
        bytes.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        Some(Self(bytes))
    }

    /// The unit that is written so, in the one spelling that it has here.
    fn written(text: &str) -> Option<Self> {
        let text = text.strip_suffix('.').filter(|name| !name.is_empty()).unwrap_or(text);
        let singular = text.strip_suffix('s').filter(|name| name.len() > 1 && is_among(name, MEASURES));
        let name = SYNONYMS.iter().find(|(code, _)| *code == text).map(|(_, sign)| *sign);
        let name = singular.or(name).unwrap_or(text);
        let is_known = ["", "%", "‰"].contains(&name) || is_currency(name) || is_among(name, MEASURES);
        Self::named(name).filter(|_| is_known)
    }

    fn name(&self) -> &str {
        str::from_utf8(&self.0).expect("it was made from text").trim_end_matches('\0')
    }

    pub(crate) fn is_none(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn is_currency(self) -> bool {
        is_currency(self.name())
    }

    pub(crate) fn is_percent(self) -> bool {
        self.name() == "%"
    }

    fn is_measure(self) -> bool {
        is_among(self.name(), MEASURES)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> Self {
        unit.to_string()
    }
}

impl TryFrom<String> for Unit {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::named(&name).ok_or("too long for a unit")
    }
}

fn is_among(name: &str, list: &str) -> bool {
    // Searching the text is several times faster than splitting it.
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| byte == b' ');
    !name.is_empty()
        && !name.contains(' ')
        && list.match_indices(name).any(|(at, _)| {
            is_edge(list.as_bytes()[..at].last()) && is_edge(list.as_bytes().get(at + name.len()))
        })
}

/// A sign, perhaps after its country as in `R$`, or a name.
fn is_currency(name: &str) -> bool {
    let is_sign = |sign| matches!(sign, '$' | '¢'..='¥' | '֏' | '؋' | '৳' | '฿' | '៛' | '₠'..='⃀' | '﷼');
    let country = name.strip_suffix(is_sign);
    country.is_some_and(|country| country.len() <= 3 && country.bytes().all(|byte| byte.is_ascii_uppercase()))
        || is_among(name, CURRENCIES)
}

/// A number, apart from what was written around it.
pub struct Amount {
    pub unit: Unit,
    /// What the digits are multiplied by: −1 for `(5)`, and 1,000 for `5K`.
    factor: f64,
    /// With their marks.
    pub digits: String,
}

impl Amount {
    /// Reads a cell that has no space around it.
    pub fn parse(cell: &str) -> Option<Self> {
        const LONGEST: usize = 64;
        if cell.len() > LONGEST {
            return None;
        }
        if cell.is_ascii() {
            Self::split(cell)
        } else {
            Self::split(&String::from_iter(cell.chars().map(plain)))
        }
    }

    fn split(cell: &str) -> Option<Self> {
        let is_digit = |letter: char| letter.is_ascii_digit();
        let Some(first) = cell.find(is_digit) else {
            // The accounting format writes a dash for zero.
            let unit = Unit::written(cell.strip_suffix('-').or(cell.strip_prefix('-'))?.trim())?;
            return unit.is_currency().then(|| Self { unit, factor: 1.0, digits: "0".to_owned() });
        };
        let is_fraction =
            cell[..first].strip_suffix('.').is_some_and(|rest| !rest.ends_with(char::is_alphabetic));
        let (before, rest) = cell.split_at(first - usize::from(is_fraction));
        let run = rest.find(|letter| !is_digit(letter) && !".,' ".contains(letter)).unwrap_or(rest.len());
        let (digits, after) = rest.split_at(rest[..run].rfind(is_digit)? + 1);
        // `5,-` is five and no cents.
        let after = after.strip_prefix(",-").or(after.strip_prefix(".-")).unwrap_or(after);
        let is_sign = |letter| "()+- ".contains(letter);
        let (prefix, suffix) = (before.trim_matches(is_sign), after.trim_matches(is_sign));
        let is_code = before
            .ends_with(|letter: char| letter == '-' || letter.is_ascii_alphabetic() && prefix.len() < 3)
            && prefix.ends_with(|letter: char| letter.is_ascii_alphabetic())
            && !digits.contains(['.', ',']);
        let magnitudes = &MAGNITUDES[..if prefix.is_empty() { 3 } else { MAGNITUDES.len() }];
        let (suffix, magnitude) = magnitudes
            .iter()
            .find(|(name, _)| *name == suffix)
            .map_or((suffix, 1.0), |&(_, size)| ("", size));
        // Beside cents, any code is that of a currency.
        let has_cents = matches!(digits.as_bytes(), [.., b'.' | b',', b'0'..=b'9', b'0'..=b'9']);
        let is_capitals = |name: &str| name.len() == 3 && name.bytes().all(|byte| byte.is_ascii_uppercase());
        let written = |name| {
            Unit::written(name).or_else(|| Unit::named(name).filter(|_| has_cents && is_capitals(name)))
        };
        let unit = match (prefix, suffix) {
            _ if is_code => return None,
            ("", name) => written(name)?,
            (name, "") => written(name).filter(|unit| !unit.is_none() && !unit.is_measure())?,
            ("$", code) if is_among(code, CURRENCIES) => Unit::written(code)?,
            _ => return None,
        };
        let signs = |text: &str| String::from_iter(text.chars().filter(|&sign| sign != ' ' && is_sign(sign)));
        let factor = match (&*signs(before), &*signs(after)) {
            ("" | "+", "") => magnitude,
            ("-", "") | ("", "-") | ("(", ")") => -magnitude,
            _ => return None,
        };
        let is_number = Notation::Unknown.read(digits.as_bytes()) != Cell::Word;
        is_number.then(|| Self { unit, factor, digits: digits.to_owned() })
    }

    /// Whether it may as well name a kind, as `64 GB` and `4K` do.
    pub fn may_be_grade(&self) -> bool {
        self.unit.is_measure() || self.unit.is_none() && self.factor.abs() > 1.0
    }

    /// Its value in a file of this `notation`.
    pub fn value(&self, notation: Notation) -> Cell {
        let digits = self.digits.as_bytes();
        let grouped = |mark: DecimalMark| {
            mark.ungroup(digits).filter(|_| !digits.contains(&mark.byte())).map(Cell::Number)
        };
        // Money seldom has three decimals, and is often pasted into a table whose other numbers have another mark.
        let is_in_doubt = self.unit.is_currency() && Notation::Unknown.read(digits) == Cell::Ambiguous;
        let size = match notation {
            Notation::Proved(mark) | Notation::Seen(mark @ DecimalMark::Comma) if is_in_doubt => {
                grouped(mark).unwrap_or(Cell::Ambiguous)
            }
            Notation::Seen(_) | Notation::Unknown if is_in_doubt => grouped(DecimalMark::Point)
                .filter(|_| ENGLISH.contains(&self.unit.name()))
                .unwrap_or(Cell::Ambiguous),
            _ => notation.read(digits),
        };
        self.scaled(size)
    }

    /// The same, where the user has vouched for the column, so that its marks are those of the file.
    pub fn declared_value(&self, notation: Notation) -> Cell {
        match self.value(notation) {
            Cell::Ambiguous => self.scaled(notation.read(self.digits.as_bytes())),
            value => value,
        }
    }

    fn scaled(&self, size: Cell) -> Cell {
        match size {
            Cell::Number(size) => Cell::Number(size * self.factor),
            _ => size,
        }
    }
}

/// The ASCII for a typographer's or a full-width character.
fn plain(letter: char) -> char {
    match letter {
        '−' | '–' | '—' => '-',
        '’' => '\'',
        '￥' => '¥',
        '！'..='～' => char::from((u32::from(letter) - 0xfee0) as u8),
        _ if letter.is_whitespace() => ' ',
        _ => letter,
    }
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::Notation::{Proved, Seen, Stated};
    use super::*;

    #[test]
    fn reads_what_spreadsheets_show() {
        for (cell, value, unit) in [
            ("$1,200.50", 1200.5, "$"),
            ("-$5", -5.0, "$"),
            ("$-.5", -0.5, "$"),
            ("($3.5)", -3.5, "$"),
            ("$ (1,200)", -1200.0, "$"),
            ("$ -", 0.0, "$"),
            ("USD7", 7.0, "$"),
            ("7.50 GEL", 7.5, "GEL"),
            ("-£1.5m", -1.5e6, "£"),
            ("12K", 12e3, ""),
            ("$7 CAD", 7.0, "CAD"),
            ("CHF 1’250.50", 1250.5, "CHF"),
            ("Fr. 5.–", 5.0, "Fr"),
            ("R$ 1.234,50", 1234.5, "R$"),
            ("1\u{a0}234,50\u{a0}₽", 1234.5, "₽"),
            ("9,50 zł", 9.5, "zł"),
            ("₹1,23,456.00", 123_456.0, "₹"),
            ("１２円", 12.0, "円"),
            ("12.5 %", 12.5, "%"),
            ("−4", -4.0, ""),
            ("4.25-", -4.25, ""),
            ("74 m2", 74.0, "m2"),
            ("36 months", 36.0, "month"),
        ] {
            let amount = Amount::parse(cell).expect(cell);
            assert_eq!(
                (amount.value(Seen(Point)), amount.unit.name()),
                (Cell::Number(value), unit),
                "{cell}"
            );
        }
    }

    #[test]
    fn codes_and_ranges_are_no_amounts() {
        for cell in
            ["R2", "CAD-12", "AB 12", "5G", "12A", "18-25", "$5-10", "10+", "$", "-", "1.2.3", "kg 5", "(5"]
        {
            assert!(Amount::parse(cell).is_none(), "{cell}");
        }
    }

    #[test]
    fn three_digits_after_the_mark_of_money_are_never_guessed_to_be_decimals() {
        for (cell, notation, value) in [
            ("$1,200", Seen(Point), Cell::Number(1200.0)),
            ("1.200 €", Proved(Comma), Cell::Number(1200.0)),
            ("1.200 €", Proved(Point), Cell::Ambiguous),
            ("1,200 €", Seen(Point), Cell::Ambiguous),
            ("$1.200", Seen(Point), Cell::Ambiguous),
            ("$3.459", Stated(Point), Cell::Number(3.459)),
        ] {
            assert_eq!(Amount::parse(cell).unwrap().value(notation), value, "{cell} under {notation:?}");
        }
    }
}
