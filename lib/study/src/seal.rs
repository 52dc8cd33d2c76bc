//! The checksum that ends each record and summary: a last field, `check`, that hashes the text before it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::event::FORMAT;

const OPENING: &str = ",\"check\":\"";
const LENGTH: usize = OPENING.len() + 16 + "\"}".len();
/// The format that had no checksum.
const UNSEALED_FORMAT: u32 = 1;

/// What stored bytes turn out to be.
pub(crate) enum Opened<T> {
    Sealed(T),
    /// Of the format without a checksum, and only well formed.
    Unsealed(T),
    Newer(u32),
    Damaged,
}

fn seal_of(body: &[u8]) -> String {
    format!("{OPENING}{:016x}\"}}", xxh3_64(body))
}

/// One line of JSON. `value` is a struct whose first field is `format`.
pub(crate) fn sealed(value: &impl Serialize) -> serde_json::Result<String> {
    let mut text = serde_json::to_string(value)?;
    text.pop();
    let seal = seal_of(text.as_bytes());
    Ok(text + &seal)
}

pub(crate) fn open<T: DeserializeOwned>(bytes: &[u8], format_of: fn(&T) -> u32) -> Opened<T> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let (body, seal) = bytes.split_at(bytes.len().saturating_sub(LENGTH));
    let is_sealed = seal.starts_with(OPENING.as_bytes());
    if is_sealed && seal != seal_of(body).as_bytes() {
        return Opened::Damaged;
    }
    match serde_json::from_slice(bytes) {
        Ok(value) if is_sealed && format_of(&value) == FORMAT => Opened::Sealed(value),
        Ok(value) if format_of(&value) == UNSEALED_FORMAT => Opened::Unsealed(value),
        _ => match serde_json::from_slice(bytes) {
            Ok(Version { format }) if format > FORMAT => Opened::Newer(format),
            _ => Opened::Damaged,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn every_truncation_and_every_flipped_bit_is_damage() {
        let open = |bytes: &[u8]| open::<Value>(bytes, |value| value["format"].as_u64().unwrap_or(0) as u32);
        let bytes = sealed(&json!({"format": FORMAT, "loss": 0.5})).unwrap().into_bytes();
        assert!(matches!(open(&bytes), Opened::Sealed(value) if value["loss"] == 0.5));
        assert!((0..bytes.len()).all(|length| matches!(open(&bytes[..length]), Opened::Damaged)));
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(open(&flipped), Opened::Damaged), "bit {bit}");
        }
    }
}
