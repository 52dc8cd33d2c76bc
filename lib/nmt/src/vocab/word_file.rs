//! The files of Marian's word vocabularies: a YAML or JSON map from words to ids, or a word per line.

use std::io::Read;
use std::path::Path;

use muster_formats::spelling::excerpt;
use muster_formats::text;
use rustc_hash::FxHashSet;
use saphyr_parser::{Event, Parser};

use super::Error;
use super::format::{Format, LARGEST_FILE, MOST_IDS};

/// YAML looks for a key's colon only this far.
const LONGEST_SIMPLE_KEY: usize = 1000;
/// Two of the code points that Unicode keeps out of all text, for use inside programs.
const LONE_CR: char = '\u{fdd0}';
const NOT_UTF8: char = '\u{fdd1}';
const SHAPE: &str = "write each entry as \"word\": id";

type Entries = Vec<(String, u32)>;
/// A line's number, and what is wrong there.
type Fault = (usize, String);

/// The words and ids of a file, in its order. A word that is not UTF-8 can match no text, and is empty.
pub fn read(path: &Path, format: Format) -> Result<Entries, Error> {
    let mut bytes = Vec::new();
    let length = text::open(path).and_then(|input| input.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if length.map_err(Error::unreadable(path))? as u64 > LARGEST_FILE {
        return Err(Error::TooLarge { path: path.to_owned() });
    }
    parse(&bytes, format).map_err(|(line, reason)| Error::Line { path: path.to_owned(), line, reason })
}

fn parse(bytes: &[u8], format: Format) -> Result<Entries, Fault> {
    // The YAML parser would take it for the end of the text, and drop the words after it.
    if let Some(place) = memchr::memchr(0, bytes) {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..place]).count();
        return Err((line, "a NUL byte; if this is a SentencePiece model, name it .spm".to_owned()));
    }
    let disguised = disguise_dirt(bytes);
    let text = text::decode(disguised.as_bytes());
    let mut entries = match format {
        Format::Lines => parse_lines(&text),
        // Marian reads a .json as YAML, which also gives the line of a fault. But YAML has no surrogate pairs.
        _ => parse_json(&text).map_or_else(|| parse_yaml(&text), Ok),
    }?;
    for (word, _) in entries.iter_mut().filter(|(word, _)| word.contains([LONE_CR, NOT_UTF8])) {
        *word = if word.contains(NOT_UTF8) { String::new() } else { word.replace(LONE_CR, "\r") };
    }
    Ok(entries)
}

/// Marian copies lone CRs and stray bytes from a dirty corpus into its keys, and reads them back as they are.
fn disguise_dirt(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("{NOT_UTF8}{byte:02x}")));
    }
    text.trim_end_matches('\r').replace("\r\n", "\n").replace('\r', LONE_CR.encode_utf8(&mut [0; 4]))
}

fn parse_lines(text: &str) -> Result<Entries, Fault> {
    if text.lines().count() > MOST_IDS as usize {
        return Err(too_many(MOST_IDS as usize + 1));
    }
    let mut seen = FxHashSet::default();
    let entry = |(id, word): (usize, _)| match word {
        "" => Err((id + 1, "the line is empty; give one word on each line".to_owned())),
        _ if !seen.insert(word) => Err((id + 1, format!("{:?} is listed twice; remove one", excerpt(word)))),
        _ => Ok((word.to_owned(), id as u32)),
    };
    text.lines().enumerate().map(entry).collect()
}

fn too_many(line: usize) -> Fault {
    (line, format!("there are more words than the limit of {MOST_IDS}; keep the most frequent"))
}

fn parse_json(text: &str) -> Option<Entries> {
    let map: serde_json::Map<_, _> = serde_json::from_str(text).ok()?;
    let id = |value: serde_json::Value| u32::try_from(value.as_u64()?).ok().filter(|&id| id < MOST_IDS);
    let is_within_limit = map.len() <= MOST_IDS as usize;
    is_within_limit.then(|| map.into_iter().map(|(word, value)| Some((word, id(value)?))).collect())?
}

/// Reads events and not values, so that keys such as `n`, `null` and `1.0` stay the words that they are.
fn parse_yaml(text: &str) -> Result<Entries, Fault> {
    let (mut entries, mut key, mut is_in_map) = (Vec::new(), None, false);
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| (error.marker().line(), format!("{}; {SHAPE}", error.info())))?;
        let line = span.start.line();
        match event {
            Event::StreamStart | Event::DocumentStart(_) => {}
            Event::MappingStart(..) if !is_in_map => is_in_map = true,
            Event::Scalar(scalar, ..) if is_in_map => match (key.take(), scalar.parse()) {
                (None, _) if entries.len() == MOST_IDS as usize => return Err(too_many(line)),
                (None, _) => key = Some(scalar.into_owned()),
                (Some(word), Ok(id @ ..MOST_IDS)) => entries.push((word, id)),
                (Some(word), _) => {
                    let (word, scalar) = (excerpt(&word), excerpt(&scalar));
                    let reason =
                        format!("the id of {word:?} is {scalar:?}; give a whole number below {MOST_IDS}");
                    return Err((line, reason));
                }
            },
            Event::MappingEnd | Event::StreamEnd => break,
            _ => return Err((line, format!("not a word and its id; {SHAPE}"))),
        }
    }
    Ok(entries)
}

/// The YAML that gives `words` the ids from 0 on.
pub fn to_yaml<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let entry = |(id, word)| match quoted(word) {
        key if key.len() > LONGEST_SIMPLE_KEY => format!("? {key}\n: {id}\n"),
        key => format!("{key}: {id}\n"),
    };
    words.enumerate().map(entry).collect()
}

/// Every key is quoted, so that no reader takes `no` for false.
fn quoted(word: &str) -> String {
    // CTranslate2's converter knows few escapes: a lone \x, and none that could be taken for it.
    if word.starts_with("\\x")
        && word.chars().all(|character| character.is_ascii_graphic() && character != '\'')
    {
        return format!("'{word}'");
    } else if let Ok(lone) = word.parse::<char>()
        && lone.is_control()
    {
        return format!("\"\\x{:02x}\"", u32::from(lone));
    }
    let mut key = String::from('"');
    for character in word.chars() {
        match character {
            '"' | '\\' => key.extend(['\\', character]),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                key.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => key.push(character),
        }
    }
    key + "\""
}
