//! Products of row-major matrices, by cuBLAS.

use crate::driver::{Gemm, Precision};
use crate::{Error, Gpu, Slice};

/// One side of a product.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    /// Its rows, or if it `is_transposed` its columns, one after the other.
    pub values: &'a Slice<f32>,
    /// Whether the transpose of what is stored is meant.
    pub is_transposed: bool,
}

impl Gpu {
    /// Loads cuBLAS, so that its absence shows before any work is done.
    pub fn load_products(&self) -> Result<(), Error> {
        self.driver.load_products()
    }

    /// Writes or `adds` to `output` the product of `left` \[rows, depth\] and `right` \[depth, columns\].
    pub fn multiply(
        &self,
        [rows, depth, columns]: [usize; 3],
        [left, right]: [Factor<'_>; 2],
        (output, adds): (&mut Slice<f32>, bool),
        precision: Precision,
    ) {
        assert_eq!(
            [left.values.len(), right.values.len(), output.len()],
            [rows * depth, depth * columns, rows * columns]
        );
        // To cuBLAS a row-major matrix is its transpose, so it is asked for the transpose of the product.
        let factor = |factor: Factor<'_>, [height, width]: [usize; 2]| {
            (factor.values.address(), if factor.is_transposed { height } else { width }, factor.is_transposed)
        };
        let factors = [factor(right, [depth, columns]), factor(left, [rows, depth])];
        let gemm = Gemm { sizes: [columns, rows, depth], factors, output: output.address(), adds, precision };
        if !output.is_empty() {
            self.attempt(|driver| driver.multiply(gemm));
        }
    }
}
