//! Where the cells of text without quotes end.
//!
//! Cells are a few bytes long, so starting a search for each costs as much as parsing it. Here one pass that
//! compilers vectorise marks all the ends in 64 bytes.

const BLOCK: usize = 64;

/// The offset of each delimiter, line feed and carriage return, and then the text's length.
pub struct CellEnds<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// The offset of the current block, and a bit for each end in it that is still to come.
    block: usize,
    ends: u64,
}

impl<'a> CellEnds<'a> {
    pub fn of(text: &'a [u8], delimiter: u8) -> Self {
        Self { text, delimiter, block: 0, ends: ends_at_start(text, delimiter) }
    }
}

impl Iterator for CellEnds<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.ends == 0 {
            self.block += BLOCK;
            self.ends = ends_at_start(self.text.get(self.block..)?, self.delimiter);
        }
        let end = self.block + self.ends.trailing_zeros() as usize;
        self.ends &= self.ends - 1;
        Some(end)
    }
}

fn ends_at_start(text: &[u8], delimiter: u8) -> u64 {
    /// Moves the lowest bit of each byte into the top byte.
    const GATHER_BITS: u64 = 0x0102_0408_1020_4080;
    let Some(block) = text.first_chunk::<BLOCK>() else {
        let mut last = [0; BLOCK];
        last[..text.len()].copy_from_slice(text);
        last[text.len()] = b'\n';
        return ends_at_start(&last, delimiter);
    };
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from((byte == delimiter) | (byte == b'\n') | (byte == b'\r'));
    }
    let bits = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(GATHER_BITS) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |ends, flags| ends << 8 | bits(flags))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn finds_what_a_search_finds(text in "([a;\n\r]{0,9}|é{40}){0,30}") {
            let expected = memchr::memchr3_iter(b';', b'\n', b'\r', text.as_bytes()).chain([text.len()]);
            prop_assert_eq!(Vec::from_iter(CellEnds::of(text.as_bytes(), b';')), Vec::from_iter(expected));
        }
    }
}
