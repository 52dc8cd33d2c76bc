//! The words by which spreadsheets label a row that sums up others. Only its numbers can prove that it does.

use serde::{Deserialize, Serialize};

#[rustfmt::skip]
const TOTALS: [&str; 34] = [
    "total", "totals", "totale", "totales", "totaux", "totaal", "totalt", "totali", "sum", "sums",
    "summe", "summa", "suma", "soma", "somma", "somme", "gesamt", "insgesamt", "ergebnis", "razem",
    "ogółem", "celkem", "összesen", "yhteensä", "toplam", "итого", "итог", "всего", "合计", "合計", "总计",
    "總計", "計", "합계",
];
/// Words that name nothing else, and those that make a total one of them.
#[rustfmt::skip]
const SURE: [&str; 12] = [
    "subtotal", "subtotals", "subtotale", "subtotaal", "grandtotal", "eindtotaal", "zwischensumme",
    "gesamtsumme", "gesamtergebnis", "小计", "小計", "総計",
];
const QUALIFIERS: [&str; 7] = ["grand", "sub", "sous", "general", "général", "geral", "общий"];
/// These count only as a whole cell.
const MARGINS: [&str; 4] = ["all", "overall", "σ", "i alt"];
#[rustfmt::skip]
const STATISTICS: [&str; 19] = [
    "average", "avg", "mean", "median", "min", "max", "minimum", "maximum", "count", "std", "stdev",
    "mittelwert", "durchschnitt", "moyenne", "promedio", "media", "média", "среднее", "平均",
];
const LONGEST: usize = 100;

/// What a cell may say of its row, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Label {
    /// Such as `Average`, which is also a grade.
    Statistic,
    /// Such as `Total`, which is also a shop.
    Total,
    /// Such as `North Total`.
    TotalOfPart,
    /// Such as `Subtotal` or `Grand total`.
    Sure,
}

impl Label {
    const ALL: [Self; 4] = [Self::Statistic, Self::Total, Self::TotalOfPart, Self::Sure];

    /// That of a cell, if it has one.
    pub fn of(cell: &str) -> Option<Self> {
        let text = cell.trim_matches(|letter: char| !letter.is_alphanumeric());
        if text.len() > LONGEST || !text.contains(char::is_alphabetic) {
            return None;
        }
        let words = || text.split(|letter: char| !letter.is_alphanumeric());
        let has = |list: &[&str]| words().any(|word| is_among(word, list));
        match has(&TOTALS) {
            true if has(&QUALIFIERS) => Some(Self::Sure),
            true if words().count() > 1 => Some(Self::TotalOfPart),
            true => Some(Self::Total),
            false if has(&SURE) => Some(Self::Sure),
            false if is_among(text, &MARGINS) => Some(Self::Total),
            false => is_among(text, &STATISTICS).then_some(Self::Statistic),
        }
    }

    pub(crate) fn to_value(self) -> f64 {
        f64::from(self as u8)
    }

    /// That of a value in a column of [`Kind::Label`](super::Kind::Label).
    pub fn from_value(value: f64) -> Option<Self> {
        Self::ALL.into_iter().find(|label| label.to_value() == value)
    }
}

fn is_among(word: &str, list: &[&str]) -> bool {
    match word.is_ascii() {
        true => list.iter().any(|known| known.eq_ignore_ascii_case(word)),
        false => list.contains(&&*word.to_lowercase()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_labels_by_whole_words() {
        for (cell, label) in [
            ("TOTAL:", Some(Label::Total)),
            ("Итого", Some(Label::Total)),
            ("2023 Total", Some(Label::TotalOfPart)),
            ("Sub-total", Some(Label::Sure)),
            ("Gesamtergebnis", Some(Label::Sure)),
            ("Average", Some(Label::Statistic)),
            ("Summer", None),
            ("TotalEnergies", None),
            ("All Saints", None),
        ] {
            assert_eq!(Label::of(cell), label, "{cell}");
        }
    }
}
