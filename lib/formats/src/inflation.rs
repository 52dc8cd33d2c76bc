//! The limit on how far compressed input may grow, so that a small file cannot fill the memory or the disk.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

/// Any input may grow to this many bytes.
const FREE_BYTES: u64 = 256 << 20;
/// Beyond that, it may grow by this factor. Real tables and weights stay below 50, and deflate reaches 1,032.
const MOST_GROWTH: u64 = 500;

/// The most bytes that `stored` compressed ones may become.
pub fn limit(stored: u64) -> u64 {
    stored.saturating_mul(MOST_GROWTH).max(FREE_BYTES)
}

/// The error for input that is past the [`limit`].
pub fn exceeded() -> io::Error {
    io::Error::other(format!(
        "it unpacks to more than {} MiB and {MOST_GROWTH} times its size, which is the limit, so store it uncompressed",
        FREE_BYTES >> 20
    ))
}

struct Counted<R> {
    input: R,
    bytes: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&count| self.bytes += count as u64)
    }
}

/// Unpacks gzip, within the [`limit`].
pub struct Gunzip<R>(Counted<MultiGzDecoder<Counted<R>>>);

impl<R: Read> Gunzip<R> {
    /// Reads from the start of `input`.
    pub fn new(input: R) -> Self {
        Self(Counted { input: MultiGzDecoder::new(Counted { input, bytes: 0 }), bytes: 0 })
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if self.0.bytes > limit(self.0.input.get_ref().bytes) { Err(exceeded()) } else { Ok(count) }
    }
}
