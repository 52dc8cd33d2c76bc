//! The checksum that ends each record and summary: a last field, `check`, that hashes the text before it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::event::FORMAT;

const OPENING: &str = ",\"check\":\"";
const LENGTH: usize = OPENING.len() + 16 + "\"}".len();
/// The format that had no checksum.
const UNCHECKED_FORMAT: u32 = 1;

/// What stored bytes turn out to be.
pub(crate) enum Stored<T> {
    Checked(T),
    /// Of the format without a checksum, and only well formed.
    Unchecked(T),
    Newer(u32),
    Damaged,
}

fn ending_of(body: &[u8]) -> String {
    format!("{OPENING}{:016x}\"}}", xxh3_64(body))
}

/// One line of JSON. `value` is a struct whose first field is `format`.
pub(crate) fn append(value: &impl Serialize) -> String {
    let mut text = serde_json::to_string(value).expect("every key is text or a number");
    text.pop();
    let ending = ending_of(text.as_bytes());
    text + &ending
}

pub(crate) fn verify<T: DeserializeOwned>(bytes: &[u8], format_of: fn(&T) -> u32) -> Stored<T> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let (body, ending) = bytes.split_at(bytes.len().saturating_sub(LENGTH));
    let has_checksum = ending.starts_with(OPENING.as_bytes());
    if has_checksum && ending != ending_of(body).as_bytes() {
        return Stored::Damaged;
    }
    match serde_json::from_slice(bytes) {
        Ok(value) if has_checksum && format_of(&value) == FORMAT => Stored::Checked(value),
        Ok(value) if format_of(&value) == UNCHECKED_FORMAT => Stored::Unchecked(value),
        _ => match serde_json::from_slice(bytes) {
            Ok(Version { format }) if format > FORMAT => Stored::Newer(format),
            _ => Stored::Damaged,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn every_truncation_and_every_flipped_bit_is_damage() {
        let open =
            |bytes: &[u8]| verify::<Value>(bytes, |value| value["format"].as_u64().unwrap_or(0) as u32);
        let bytes = append(&json!({"format": FORMAT, "loss": 0.5})).into_bytes();
        assert!(matches!(open(&bytes), Stored::Checked(value) if value["loss"] == 0.5));
        assert!((0..bytes.len()).all(|length| matches!(open(&bytes[..length]), Stored::Damaged)));
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(open(&flipped), Stored::Damaged), "bit {bit}");
        }
    }
}
