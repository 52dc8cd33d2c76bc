//! Random choices as pure functions of a seed and a position, so that no rank needs another's state.

/// What a stream of choices is for. Streams of different purposes are independent.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Purpose {
    BinSample = 1,
    Bagging = 2,
    Features = 3,
    Forecast = 4,
    Fingerprint = 5,
    Groups = 16,
    Folds = 17,
    Thinning = 18,
    Related = 19,
    Splits = 20,
    Members = 21,
}

/// A SplitMix64 sequence, read at any position.
#[derive(Clone, Copy)]
pub struct Stream(u64);

impl Stream {
    /// The stream of one purpose under a seed.
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(seed).fork(purpose as u64)
    }

    /// An independent stream, such as one for each tree.
    #[inline(always)]
    pub fn fork(self, label: u64) -> Self {
        Self(self.bits(label))
    }

    /// The same, for a text.
    pub fn fork_by_text(self, text: &str) -> Self {
        text.bytes().map(u64::from).fold(self, Self::fork)
    }

    /// Its 64 bits at a position.
    #[inline(always)]
    pub fn bits(self, position: u64) -> u64 {
        muster_cpu::mix(self.0, position)
    }

    /// True with the given probability.
    #[inline(always)]
    pub fn chance(self, position: u64, probability: f64) -> bool {
        self.bits(position) <= Self::threshold(probability)
    }

    /// The most [`Stream::bits`] that count as a [`Stream::chance`].
    #[inline(always)]
    pub fn threshold(probability: f64) -> u64 {
        (probability * u64::MAX as f64) as u64
    }

    /// All that a kernel needs to read it.
    pub fn key(self) -> u64 {
        self.0
    }

    /// Uniform between 0 and 1, and never either.
    pub fn uniform(self, position: u64) -> f64 {
        ((self.bits(position) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_splitmix64() {
        assert_eq!(
            [0, 1].map(|position| Stream(0).bits(position)),
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }

    #[test]
    fn chances_come_true_at_their_rate() {
        let stream = Stream::new(7, Purpose::Bagging);
        let count = |probability| (0..100_000).filter(|&row| stream.chance(row, probability)).count();
        assert!((29_500..30_500).contains(&count(0.3)));
        assert_eq!(count(1.0), 100_000);
    }
}
