//! The envelope of a stored file: magic bytes, a version, a MessagePack body, and a CRC-32 of all three.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a file cannot be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is another kind of file.
    Foreign,
    /// It was changed or cut short.
    Damaged,
    /// It has this later version.
    Newer(u32),
}

/// A kind of file.
pub struct Format {
    /// How its files start.
    pub magic: &'static [u8],
    /// The version that is written. A body may grow by fields at its end.
    pub version: u32,
}

impl Format {
    /// The bytes of a file that holds `body`.
    pub fn seal(&self, body: &impl Serialize) -> Vec<u8> {
        let mut bytes = [self.magic, &self.version.to_le_bytes()].concat();
        rmp_serde::encode::write(&mut bytes, body).expect("plain data can be encoded");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The body of a file.
    pub fn open<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Fault> {
        let rest = bytes.strip_prefix(self.magic).ok_or(Fault::Foreign)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Fault::Damaged)?;
        let (body, checksum) = rest.split_last_chunk().ok_or(Fault::Damaged)?;
        if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
            return Err(Fault::Damaged);
        }
        match u32::from_le_bytes(*version) {
            found if found > self.version => Err(Fault::Newer(found)),
            _ => rmp_serde::from_slice(body).map_err(|_| Fault::Damaged),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Format = Format { magic: b"NOTE", version: 1 };
    const NEW: Format = Format { version: 2, ..OLD };

    #[test]
    fn notices_every_truncation_and_every_flipped_bit() {
        let bytes = OLD.seal(&(1.5, "text"));
        let open = |bytes: &[u8]| OLD.open::<(f64, String)>(bytes);
        assert_eq!(open(&bytes), Ok((1.5, "text".to_owned())));
        assert!((0..bytes.len()).all(|length| open(&bytes[..length]).is_err()));
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(open(&flipped).is_err());
        }
    }

    #[test]
    fn a_format_grows_by_fields_at_the_end() {
        #[derive(Debug, PartialEq, serde::Deserialize)]
        struct Grown {
            old: u8,
            #[serde(default)]
            new: Option<u8>,
        }
        assert_eq!(NEW.open(&OLD.seal(&(7,))), Ok(Grown { old: 7, new: None }));
        assert_eq!(OLD.open::<(u8,)>(&NEW.seal(&(7, 8))), Err(Fault::Newer(2)));
    }
}
