//! When two spellings are one word, and suggestions for misspelt names, so that every error offers them alike.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// How much of a user's text a message quotes.
const QUOTED_LETTERS: usize = 60;

/// The start of a text, for a message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    text.char_indices()
        .nth(QUOTED_LETTERS)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// One spelling for all those that look the same: composed accents, single spaces, and nothing invisible.
pub fn tidy(word: &str) -> String {
    if word.bytes().all(|byte| byte.is_ascii_graphic()) {
        return word.to_owned();
    }
    let is_visible = |letter: &char| {
        !matches!(letter, '\0' | '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
    };
    let visible = word.chars().filter(is_visible);
    single_spaced(&if word.is_ascii() { String::from_iter(visible) } else { visible.nfc().collect() })
}

/// The same, also for those that differ in letter case, in width, or by a typographer's apostrophes and dashes.
pub fn folded(word: &str) -> String {
    if word.is_ascii() {
        return tidy(word).to_ascii_lowercase();
    }
    let plain = |letter| match letter {
        '‘' | '’' => '\'',
        '‐'..='―' => '-',
        _ => letter,
    };
    // By way of upper case, so that `ß` meets `SS`. Lowering `İ` leaves a second dot on the `i`.
    let lower = String::from_iter(word.nfkc().map(plain)).to_uppercase().to_lowercase();
    tidy(&lower.replace("i\u{307}", "i"))
}

/// The same for a column's name, whose words programs join by `_`, `.` or a space, as they see fit.
pub fn folded_name(name: &str) -> String {
    folded(name).replace(['_', '.'], " ")
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// How many insertions, deletions, changes and swaps lie between two names, letter case aside.
pub fn edits(one: &str, other: &str) -> usize {
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase())
}

/// The candidate that `name` most likely misspells: another letter case, or a few edits away.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// The time to compare two names is the product of their lengths.
    const LONGEST: usize = 256;
    let allowed_edits = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .filter(|candidate| name.len().max(candidate.len()) <= LONGEST)
        .map(|candidate| (edits(name, candidate), candidate))
        .filter(|&(edits, _)| edits <= allowed_edits)
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, candidate)| candidate)
}

/// The end of an error about an unknown name: the nearest one, or else the first few that exist.
pub fn advice<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    let listed = Vec::from_iter(candidates.iter().take(LISTED).map(|name| excerpt(name))).join(", ");
    match nearest(name, candidates.iter().copied()) {
        Some(near) => format!("did you mean {near:?}?"),
        None if candidates.is_empty() => "there are none to choose from".to_owned(),
        None if candidates.len() <= LISTED => format!("choose from: {listed}"),
        None => format!("choose from: {listed} and {} more", candidates.len() - LISTED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_swaps_and_other_letter_cases() {
        assert_eq!(nearest("laeves", ["lr", "leaves"]), Some("leaves"));
        assert_eq!(nearest("PRICE", ["price", "prize"]), Some("price"));
        assert_eq!(nearest("momentum", ["lr", "leaves"]), None);
    }

    #[test]
    fn spellings_of_one_word_meet() {
        assert_eq!(tidy("\u{feff}Ko\u{308}ln\u{a0} Su\u{308}d "), "Köln Süd");
        for (one, other) in
            [("Straße", "STRASSE"), ("İzmir", "izmir"), ("ＵＬＭ", "ulm"), ("L’Aquila", "l'aquila")]
        {
            assert_eq!(folded(one), folded(other));
        }
        assert_ne!(folded("Köln"), folded("Koln"));
    }

    #[test]
    fn lists_the_names_when_none_is_near() {
        assert_eq!(advice("momentum", ["lr", "leaves"]), "choose from: lr, leaves");
        assert_eq!(advice("leafs", ["lr", "leaves"]), "did you mean \"leaves\"?");
    }
}
