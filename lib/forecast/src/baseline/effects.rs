//! What a known column adds to one series, by a regression on its own past.

use super::{LEAST_FACTOR, mean_of};

/// Values are compared within blocks of so many steps or seasons, so that two trends do not pass for an effect.
const BLOCK_STEPS: usize = 12;
const BLOCK_SEASONS: usize = 8;
/// A cell may be wild, as an infinite price or a code for "none" is, if it is so many times the size of most.
const WILD: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// What one unit of the column adds, or as a ratio what it gains.
    pub slope: f64,
    is_ratio: bool,
    /// The column's mean, and its ends.
    pub usual: f64,
    range: [f64; 2],
    /// Words count as whether they are the `usual` one, which is then none or the most frequent.
    usual_word: Option<f64>,
    /// Cells of this size or more are wild, and count as usual ones.
    wild: Option<f64>,
}

impl Effect {
    /// Finds the effect of `cells` on `values`, and takes it out of those.
    pub fn take_out(
        values: &mut [f64],
        cells: impl Iterator<Item = f64>,
        are_words: bool,
        is_ratio: bool,
        season: usize,
    ) -> Self {
        let mut cells = Vec::from_iter(cells);
        let count = |word: f64| cells.iter().filter(|&&cell| cell == word).count();
        let usual_word = are_words.then(|| if count(-1.0) > count(0.0) { -1.0 } else { 0.0 });
        let mut effect = Self { usual_word, is_ratio, ..Self::default() };
        cells.iter_mut().for_each(|cell| *cell = effect.number(*cell));
        let (mut explained, mut tame) = (effect.regress(values, &cells, season), effect);
        // One wild cell would flatten the line. A large one that the values answer to explains more than the rest.
        while let Some(others) = tame.drop_largest(&cells) {
            let own = tame.regress(values, &others, season);
            if own > explained {
                (explained, effect) = (own, tame);
            }
        }
        effect.slope /= if is_ratio { mean_of(values, |value| value).max(f64::MIN_POSITIVE) } else { 1.0 };
        for (value, cell) in values.iter_mut().zip(cells) {
            let part = effect.of_number(cell);
            *value = if is_ratio { *value / (1.0 + part).max(LEAST_FACTOR) } else { *value - part };
        }
        effect
    }

    /// Draws the line through `values` by `cells`, and gives the sum of squares that it explains beyond noise.
    fn regress(&mut self, values: &[f64], cells: &[f64], season: usize) -> f64 {
        self.usual = mean_of(cells, |cell| cell);
        self.range =
            [cells.iter().copied().fold(f64::MAX, f64::min), cells.iter().copied().fold(f64::MIN, f64::max)];

        // In units of the values' size, no square overflows.
        let size = values.iter().fold(f64::MIN_POSITIVE, |size, value| size.max(value.abs()));
        let per_size = size.recip();
        let block = BLOCK_STEPS.max((BLOCK_SEASONS * season).min(values.len() / 6));
        let (mut across, mut squares, mut spread, mut freedom) = (0.0, 0.0, 0.0, -1.0);
        for (values, cells) in values.rchunks(block).zip(cells.rchunks(block)) {
            let pairs = values.iter().zip(cells).map(|(value, cell)| (value * per_size, cell - self.usual));
            let add = |sums: [f64; 6], (value, cell): (f64, f64)| {
                let terms = [1.0, value, cell, value * value, cell * cell, value * cell];
                std::array::from_fn(|at| sums[at] + terms[at])
            };
            let sums = pairs.filter(|(value, cell)| !(value + cell).is_nan()).fold([0.0; 6], add);
            if let [count @ (2.0..), values, cells, value_squares, cell_squares, products] = sums {
                across += products - values * cells / count;
                squares += cell_squares - cells * cells / count;
                spread += value_squares - values * values / count;
                freedom += count - 1.0;
            }
        }
        let width = self.range[1] - self.range[0];
        self.slope = 0.0;
        if squares > 1e-12 * (width * width + self.usual * self.usual) && across != 0.0 && freedom > 0.0 {
            // It is shrunk by its own noise, as James and Stein's estimate is.
            let explained = across * across / squares;
            let noise = (spread - explained).max(0.0) / freedom;
            self.slope = size * across / squares * (1.0 - 2.0 * noise / explained).max(0.0);
        }
        self.slope * per_size * across
    }

    /// Takes the largest of `cells` so far for wild, and gives the others, if those are most and not all 0.
    fn drop_largest(&mut self, cells: &[f64]) -> Option<Vec<f64>> {
        let wild = self.range[0].abs().max(self.range[1].abs()) / WILD;
        let small = cells.iter().filter(|cell| cell.abs() < wild);
        (small.clone().any(|&cell| cell != 0.0) && 2 * small.count() > cells.len()).then(|| {
            self.wild = Some(wild);
            cells.iter().map(|&cell| self.tamed(cell)).collect()
        })
    }

    fn tamed(&self, cell: f64) -> f64 {
        if self.wild.is_some_and(|wild| cell.abs() >= wild) { f64::NAN } else { cell }
    }

    pub fn number(&self, cell: f64) -> f64 {
        self.usual_word.filter(|_| !cell.is_nan()).map_or(cell, |usual| f64::from(cell != usual))
    }

    /// A value of a usual cell, as it would be with this one.
    pub fn with(&self, value: f64, cell: f64) -> f64 {
        if self.is_ratio { value * (1.0 + self.of(cell)).max(LEAST_FACTOR) } else { value + self.of(cell) }
    }

    /// What a cell adds or gains, beside a usual one.
    pub fn of(&self, cell: f64) -> f64 {
        self.of_number(self.number(cell))
    }

    /// A line is trusted only as far again beyond what it was drawn through.
    fn of_number(&self, number: f64) -> f64 {
        let [least, most] = self.range;
        match self.slope == 0.0 || self.tamed(number).is_nan() {
            true => 0.0,
            false => self.slope * (number.max(2.0 * least - most).min(2.0 * most - least) - self.usual),
        }
    }
}
