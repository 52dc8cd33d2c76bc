//! sacreBLEU's ways to cut text into the tokens that BLEU counts, and the choice among them.

use serde::{Deserialize, Serialize};

use super::is_space;

/// One of sacreBLEU's tokenisers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tokeniser {
    /// `13a`: words and punctuation.
    #[default]
    Words,
    /// `zh`: each Chinese character, and otherwise words and punctuation.
    Chinese,
    /// `char`: each character.
    Characters,
}

impl Tokeniser {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Words, Self::Chinese, Self::Characters];

    /// sacreBLEU's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Words => "13a",
            Self::Chinese => "zh",
            Self::Characters => "char",
        }
    }

    /// The one that suits the script of `references`. In a script without spaces, `13a` would see a clause as a word.
    pub fn for_references<'a>(references: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut words, mut chinese, mut other_unspaced) = (0, 0, 0);
        for reference in references {
            chinese += reference.chars().filter(|&character| is_ideograph(character)).count();
            other_unspaced += reference.chars().filter(|&character| is_other_unspaced(character)).count();
            let ends_word =
                |character| is_space(character) || is_ideograph(character) || is_other_unspaced(character);
            words += reference.split(ends_word).filter(|word| word.contains(char::is_alphabetic)).count();
        }
        if 3 * (chinese + other_unspaced) <= words {
            Self::Words
        } else if 20 * other_unspaced < chinese {
            // Chinese text may quote a little Japanese.
            Self::Chinese
        } else {
            Self::Characters
        }
    }

    /// `text` with white space between its tokens.
    pub(super) fn separate(self, text: &str) -> String {
        const REPLACED: [(&str, &str); 6] =
            [("<skipped>", ""), ("-\n", ""), ("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];
        match self {
            Self::Words => {
                let text = text.trim_end_matches(is_space).to_owned();
                let text = REPLACED.iter().fold(text, |text, (old, new)| text.replace(old, new));
                set_punctuation_apart(&format!(" {text} "))
            }
            Self::Chinese => {
                set_punctuation_apart(&set_apart(text.trim_matches(is_space), stands_alone_in_zh))
            }
            Self::Characters => set_apart(text, |_| true),
        }
    }
}

fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

fn is_other_unspaced(character: char) -> bool {
    matches!(
        character,
        '\u{e00}'..='\u{109f}' // Thai, Lao, Tibetan, Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{1950}'..='\u{1aaf}' // Tai scripts, Buginese
        | '\u{1b00}'..='\u{1b7f}' // Balinese
        | '\u{3040}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' // kana
        | '\u{a000}'..='\u{a4cf}' // Yi
        | '\u{a980}'..='\u{aadf}' // Javanese, Cham, Tai Viet
    )
}

/// sacreBLEU means U+20000 to U+2A6D6 by the first range, but Python reads only four digits, and scores depend on it.
fn stands_alone_in_zh(character: char) -> bool {
    matches!(
        u32::from(character),
        0x2001..=0x2a6d | 0x2e80..=0x2fdf | 0x2ff0..=0x303f | 0x3100..=0x312f | 0x31a0..=0x31ef | 0x3200..=0x4db5
        | 0x4e00..=0x9fbb | 0xf900..=0xfa2d | 0xfa30..=0xfa6a | 0xfa70..=0xfad9 | 0xfe10..=0xfe1f | 0xfe30..=0xfe4f
        | 0xff00..=0xffef
    )
}

fn set_apart(text: &str, stands_alone: impl Fn(char) -> bool) -> String {
    let mut spaced = String::with_capacity(text.len());
    for character in text.chars() {
        if stands_alone(character) {
            spaced.extend([' ', character, ' ']);
        } else {
            spaced.push(character);
        }
    }
    spaced
}

/// The rules of `mteval-v13a`. Each sees the result of the one before, so their order matters.
fn set_punctuation_apart(text: &str) -> String {
    let spaced =
        set_apart(text, |mark| mark.is_ascii_punctuation() && !matches!(mark, '\'' | ',' | '-' | '.'));
    let is_stop = |character| matches!(character, '.' | ',');
    let spaced =
        rewrite_pairs(&spaced, |a, b| (!a.is_ascii_digit() && is_stop(b)).then_some([a, ' ', b, ' ']));
    let spaced =
        rewrite_pairs(&spaced, |a, b| (is_stop(a) && !b.is_ascii_digit()).then_some([' ', a, ' ', b]));
    rewrite_pairs(&spaced, |a, b| (a.is_ascii_digit() && b == '-').then_some([a, ' ', b, ' ']))
}

/// Rewrites neighbours from the left and without overlap, as a regular expression does.
fn rewrite_pairs(text: &str, rule: impl Fn(char, char) -> Option<[char; 4]>) -> String {
    let mut rewritten = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        match characters.peek().and_then(|&second| rule(first, second)) {
            Some(replacement) => {
                rewritten.extend(replacement);
                characters.next();
            }
            None => rewritten.push(first),
        }
    }
    rewritten
}
