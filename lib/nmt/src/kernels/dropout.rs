//! Dropout whose masks are hashes, so that they need no memory and are the same wherever a sentence is computed.

use muster_cpu::mix;

use super::{Kernels, dispatch};

/// Which values of a matrix are dropped. The others grow to keep its mean.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    /// A hash for each row: of the update, the sentence and the position.
    pub keys: &'a [u64],
    /// Tells this place in the model from the others.
    pub site: u64,
    /// The share that is dropped.
    pub rate: f32,
}

impl Mask<'_> {
    #[inline(always)]
    pub(super) fn of_head(self, head: usize) -> Self {
        Self { site: self.site + ((head as u64) << 32), ..self }
    }

    /// The hash below which a value is dropped, and the factor of the others.
    #[inline(always)]
    pub(crate) fn threshold_and_survivor(self) -> (u32, f32) {
        ((f64::from(self.rate) * 2f64.powi(32)) as u32, (1.0 - self.rate).recip())
    }

    /// The factor of each column of `row`: 0, or that of the survivors.
    #[inline(always)]
    pub fn factors(self, row: usize) -> impl Fn(usize) -> f32 {
        let key = mix(self.keys[row], self.site) as u32;
        let (threshold, survivor) = self.threshold_and_survivor();
        #[inline(always)]
        move |column| {
            // MurmurHash3's finaliser but its last shift, which changes no high bit.
            let mut bits = key.wrapping_add((column as u32).wrapping_mul(0x9e37_79b9));
            bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
            bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
            if bits < threshold { 0.0 } else { survivor }
        }
    }
}

#[inline(always)]
pub(super) fn apply(mask: Mask<'_>, row: usize, values: &mut [f32]) {
    let factor = mask.factors(row);
    for (column, value) in values.iter_mut().enumerate() {
        *value *= factor(column);
    }
}

impl Kernels {
    /// Applies `mask` to a matrix, or equally to its gradient.
    pub fn drop_out(&self, mask: Mask<'_>, matrix: &mut [f32]) {
        let width = matrix.len() / mask.keys.len();
        dispatch!(self.cpu.simd, |_| for (row, values) in matrix.chunks_exact_mut(width).enumerate() {
            apply(mask, row, values);
        });
    }

    /// Applies `mask` to `matrix`, and adds `terms`.
    pub fn drop_out_and_add(&self, mask: Mask<'_>, matrix: &mut [f32], terms: &[f32]) {
        let width = matrix.len() / mask.keys.len();
        let rows = matrix.chunks_exact_mut(width).zip(terms.chunks_exact(width)).enumerate();
        dispatch!(self.cpu.simd, |_| for (row, (values, terms)) in rows {
            let factor = mask.factors(row);
            for (column, (value, term)) in values.iter_mut().zip(terms).enumerate() {
                *value = *value * factor(column) + term;
            }
        });
    }
}
