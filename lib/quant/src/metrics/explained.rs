//! The share of some values' variance that other values explain: R².
//!
//! Unlike a cosine it sees a wrong scale, and an offset that all samples share cannot flatter it.

/// A row of up to this many numbers may hold unlike quantities, so that each gets a share of its own.
const QUANTITIES: usize = 16;
/// The most values of a sample for which each place's mean is kept.
const MOST_PLACES: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
struct Sums {
    /// The first value. The others are summed less it, which keeps their digits.
    origin: Option<f64>,
    count: f64,
    sum: f64,
    squares: f64,
    errors: f64,
}

impl Sums {
    fn add(&mut self, exact: f32, found: f32) {
        let (exact, found) = (f64::from(exact), f64::from(found));
        let shifted = exact - *self.origin.get_or_insert(exact);
        self.count += 1.0;
        self.sum += shifted;
        self.squares += shifted * shifted;
        self.errors += (exact - found) * (exact - found);
    }

    fn spread(&self) -> f64 {
        self.squares - self.sum * self.sum / self.count.max(1.0)
    }

    /// The error of a constant is set against its size.
    fn share(&self) -> f64 {
        let size = self.count * self.origin.unwrap_or(0.0).powi(2);
        match [self.spread(), size].into_iter().find(|&scale| scale > 0.0) {
            Some(scale) => 1.0 - self.errors / scale,
            None => f64::from(self.errors == 0.0),
        }
    }
}

/// Of one output, over all samples.
#[derive(Default)]
pub struct Explained {
    samples: usize,
    shape: Vec<usize>,
    /// Empty if the samples' shapes vary.
    places: Vec<Sums>,
    all: Sums,
    /// Whether some row was no row of probabilities.
    has_units: bool,
}

impl Explained {
    /// Adds one sample.
    pub fn add(&mut self, shape: &[usize], exact: &[f32], found: &[f32]) {
        if self.samples == 0 && exact.len() <= MOST_PLACES {
            (self.shape, self.places) = (shape.to_vec(), vec![Sums::default(); exact.len()]);
        } else if self.shape != shape {
            self.places.clear();
        }
        self.samples += 1;
        self.has_units = self.has_units || !super::are_probabilities(exact);
        let pairs = || exact.iter().zip(found);
        self.places.iter_mut().zip(pairs()).for_each(|(sums, (&exact, &found))| sums.add(exact, found));
        pairs().for_each(|(&exact, &found)| self.all.add(exact, found));
    }

    /// Whether the exact values differ between samples.
    pub fn varies(&self) -> bool {
        let parts = if self.places.is_empty() { std::slice::from_ref(&self.all) } else { &self.places };
        parts.iter().any(|sums| sums.spread() > 0.0)
    }

    pub fn share(&self) -> f64 {
        if self.places.is_empty() || !self.varies() {
            self.all.share()
        } else if self.shape.len() <= 1 && self.places.len() <= QUANTITIES && self.has_units {
            self.places.iter().map(Sums::share).sum::<f64>() / self.places.len() as f64
        } else {
            1.0 - self.all.errors / self.places.iter().map(Sums::spread).sum::<f64>()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn share(exact: &[[f32; 2]], found: &[[f32; 2]]) -> f64 {
        let mut explained = Explained::default();
        exact.iter().zip(found).for_each(|(exact, found)| explained.add(&[2], exact, found));
        explained.share()
    }

    #[test]
    fn it_is_scikit_learns_r2_score() {
        let (exact, found) = ([[0.5, 1.0], [-1.0, 1.0], [7.0, -6.0]], [[0.0, 2.0], [-1.0, 2.0], [8.0, -5.0]]);
        assert!((share(&exact, &found) - 0.936_800_526_662_277_9).abs() < 1e-12);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn the_units_of_a_quantity_do_not_matter(
            rows in prop::collection::vec([-1.0_f32..1.0, -1.0..1.0, -0.1..0.1, -0.1..0.1], 10..30),
            power in -8..8, offset in -100.0_f32..100.0,
        ) {
            let in_units = |scale: f32, offset: f32| {
                let both = |one: f32, other: f32| [(one + offset) * scale, other];
                let exact = Vec::from_iter(rows.iter().map(|row| both(row[0], row[1])));
                share(&exact, &Vec::from_iter(rows.iter().map(|row| both(row[0] + row[2], row[1] + row[3]))))
            };
            prop_assert!((in_units(1.0, 0.0) - in_units(10_f32.powi(power), offset)).abs() < 1e-4);
        }
    }
}
