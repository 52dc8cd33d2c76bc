//! JSON with comments and trailing commas, as people write configs.
//!
//! Both are overwritten with blanks before `serde_json` sees the text, so its lines and columns stay true.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde::de::DeserializeOwned;

use crate::{jsonl, spelling, text};

/// The largest config that is read, in bytes.
pub const MAX_BYTES: u64 = 16 << 20;

/// Why a config could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// The place in it, the fault and the cure.
    pub problem: String,
}

/// Reads a file's text; `-` is standard input.
pub fn read_text(path: &Path) -> Result<String, Error> {
    text::read(path, MAX_BYTES).map_err(|error| {
        let cure = if error.kind() == ErrorKind::FileTooLarge { "is it a config?" } else { "check the path" };
        Error { path: path.to_owned(), problem: format!("{error}; {cure}") }
    })
}

/// Parses the text of `path`. An error gives the line, the column and the keys that lead there.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Error> {
    let strict = blank_comments_and_trailing_commas(text);
    let mut parser = serde_json::Deserializer::from_slice(&strict);
    let fail = |keys: &str, error: &serde_json::Error| {
        let within = if matches!(keys, "." | "?") { String::new() } else { format!(", at {keys}") };
        let reason = match jsonl::reason(error) {
            reason if error.is_data() => with_advice(&reason),
            reason => format!("{reason}; this is not valid JSON, so correct it there"),
        };
        let problem = format!("line {}, column {}{within}: {reason}", error.line(), error.column());
        Error { path: path.to_owned(), problem }
    };
    let value = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| fail(error.path().to_string().trim_end_matches(".?"), error.inner()))?;
    parser.end().map_err(|error| fail(".", &error))?;
    Ok(value)
}

/// Turns serde's list of the names it expected into the nearest one, and its types into words.
fn with_advice(reason: &str) -> String {
    let kind = match reason.split(" `").next() {
        Some("unknown field") => "key",
        Some("unknown variant") => "value",
        _ => {
            let types = [
                ("f64", "a number"),
                ("u64", "digits alone, such as 100"),
                ("usize", "digits alone, such as 5"),
            ];
            return types.iter().fold(reason.to_owned(), |text, (name, words)| {
                text.replace(&format!("expected {name}"), &format!("expected {words}"))
            });
        }
    };
    let mut names = reason.split('`').skip(1).step_by(2);
    let found = names.next().unwrap_or_default();
    format!("unknown {kind} {found:?}; {}", spelling::advice(found, names))
}

fn blank_comments_and_trailing_commas(text: &str) -> Vec<u8> {
    let mut strict = text.as_bytes().to_vec();
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut last_comma = None;
    // Scanning stops at the first fault, which the strict parser then reports.
    while let Ok(Some(token)) = scanner.scan() {
        let span = scanner.token_start()..scanner.token_end();
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => {
                strict[span].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            Token::Comma => last_comma = Some(span.start),
            Token::CloseBrace | Token::CloseBracket => {
                if let Some(comma) = last_comma.take() {
                    strict[comma] = b' ';
                }
            }
            _ => last_comma = None,
        }
    }
    strict
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;
    use serde_json::{Value, json};

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields)]
    struct Budget {
        max_trials: u32,
    }

    #[test]
    fn comments_and_trailing_commas_vanish_but_strings_stay() {
        let text = "/* é\n */ {\"tag\": \"a//b/*c*/,]\", // why\r\n \"list\": [1, 2, /* none */ ], }";
        let value: Value = parse(Path::new("c.json"), text).unwrap();
        assert_eq!(value, json!({"tag": "a//b/*c*/,]", "list": [1, 2]}));
    }

    #[test]
    fn a_misspelt_key_is_placed_and_corrected() {
        let error = parse::<Budget>(Path::new("c.json"), "/*\n*/ {\"max_trails\": 1}").unwrap_err();
        assert_eq!(
            error.to_string(),
            "c.json: line 2, column 16, at max_trails: unknown key \"max_trails\"; did you mean \"max_trials\"?"
        );
    }

    #[test]
    fn a_bom_utf16_and_latin1_give_the_same_text() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("c.json");
        let utf16: Vec<u8> = "\u{feff}\"é\"".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["\u{feff}\"é\"".as_bytes(), &utf16, b"\"\xe9\""] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(read_text(&path).unwrap(), "\"é\"");
        }
    }
}
