//! Words and positions to rows.

use super::{Kernels, Mask, dispatch};

/// Stands for the word before a target's first, whose embedding is zero.
pub const NO_WORD: u32 = u32::MAX;

/// The frequencies of position vectors. Both fall from 1 towards 1 / 10,000, which only Marian's reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Frequencies {
    Marian,
    Transformers,
}

/// Position vectors: sines in the first half, and cosines in the second.
#[derive(Debug)]
pub struct Positions {
    width: usize,
    frequencies: Frequencies,
    table: Vec<f32>,
}

impl Positions {
    /// Room for `longest` positions, which are computed when they are first needed.
    pub fn new(width: usize, frequencies: Frequencies, longest: usize) -> Self {
        Self { width, frequencies, table: Vec::with_capacity(width * longest) }
    }

    /// The vectors of the positions below `count`.
    pub(crate) fn first(&mut self, count: usize) -> &[f32] {
        self.row(count - 1);
        &self.table[..count * self.width]
    }

    fn row(&mut self, position: usize) -> &[f32] {
        let half = self.width / 2;
        let steps = if self.frequencies == Frequencies::Marian { half - 1 } else { half };
        for next in self.table.len() / self.width..=position {
            let angle = |at| next as f64 * libm::pow(1e4, -(at as f64) / steps as f64);
            self.table.extend((0..half).map(|at| libm::sin(angle(at)) as f32));
            self.table.extend((0..half).map(|at| libm::cos(angle(at)) as f32));
        }
        &self.table[position * self.width..][..self.width]
    }
}

/// The factor of a row's embedding: the root of the width, unless `mask` drops the word.
fn factor(width: usize, mask: Option<Mask<'_>>, row: usize) -> f32 {
    (width as f32).sqrt() * mask.map_or(1.0, |mask| mask.factors(row)(0))
}

impl Kernels {
    /// Writes a row for each of `words` at its place in `positions`.
    pub fn embed(
        &self,
        table: &[f32],
        [words, positions]: [&[u32]; 2],
        mask: Option<Mask<'_>>,
        vectors: &mut Positions,
        output: &mut [f32],
    ) {
        let width = vectors.width;
        dispatch!(self.cpu.simd, |_| for (row, output) in output.chunks_exact_mut(width).enumerate() {
            output.copy_from_slice(vectors.row(positions[row] as usize));
            if words[row] != NO_WORD {
                let factor = factor(width, mask, row);
                for (output, value) in output.iter_mut().zip(&table[words[row] as usize * width..]) {
                    *output += factor * value;
                }
            }
        });
    }

    /// Adds the gradient of [`Kernels::embed`]'s output to that of its table.
    pub fn embed_backward(&self, words: &[u32], mask: Option<Mask<'_>>, slopes: &[f32], sums: &mut [f32]) {
        let width = slopes.len() / words.len();
        dispatch!(self.cpu.simd, |_| for (row, slopes) in slopes.chunks_exact(width).enumerate() {
            if words[row] != NO_WORD {
                let factor = factor(width, mask, row);
                for (sum, slope) in sums[words[row] as usize * width..].iter_mut().zip(slopes) {
                    *sum += factor * slope;
                }
            }
        });
    }
}
