//! Products within one attention head, which are too small to repay packing.

use super::vector::{Isa, MOST_LANES, Vector};

const ROWS: usize = 4;

/// A matrix within a slice, with `stride` floats between its rows.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

/// The sizes of a product: \[rows, depth\] times \[depth, columns\]. None is zero.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

/// Writes or adds `left` times `right` to `output`, a slice and its stride. A `TRANSPOSED` `left` is \[depth, rows\].
#[inline(always)]
pub fn product<I: Isa, const TRANSPOSED: bool>(
    isa: I,
    shape: Shape,
    [left, right]: [View<'_>; 2],
    (output, stride): (&mut [f32], usize),
    adds: bool,
) {
    let Shape { rows, depth, columns } = shape;
    let (row_step, depth_step) = if TRANSPOSED { (1, left.stride) } else { (left.stride, 1) };
    assert!(left.values.len() > (rows - 1) * row_step + (depth - 1) * depth_step);
    assert!(right.values.len() >= (depth - 1) * right.stride + columns);
    for row in (0..rows).step_by(ROWS) {
        // Past the last row it is computed again, and not stored.
        let starts = std::array::from_fn(|at| left.values[(row + at).min(rows - 1) * row_step..].as_ptr());
        for column in (0..columns).step_by(2 * I::LANES) {
            let first = right.values[column..].as_ptr();
            let tile = Tile { starts, depth_step, right: first, stride: right.stride, depth };
            let (output, rows) = ((&mut output[row * stride + column..], stride), ROWS.min(rows - row));
            // SAFETY: the asserts above bound both factors, and the counts add up to no more than `rest`.
            unsafe {
                match columns - column {
                    rest if rest >= 2 * I::LANES => tile.compute(isa, [I::LANES; 2], output, rows, adds),
                    rest if rest > I::LANES => {
                        tile.compute(isa, [I::LANES, rest - I::LANES], output, rows, adds)
                    }
                    rest => tile.compute(isa, [rest], output, rows, adds),
                }
            }
        }
    }
}

struct Tile {
    starts: [*const f32; ROWS],
    depth_step: usize,
    right: *const f32,
    stride: usize,
    depth: usize,
}

impl Tile {
    /// # Safety
    /// Both factors have `depth` steps, and each row of the right one the floats that `counts` add up to.
    #[inline(always)]
    unsafe fn compute<I: Isa, const VECTORS: usize>(
        &self,
        isa: I,
        counts: [usize; VECTORS],
        (output, stride): (&mut [f32], usize),
        rows: usize,
        adds: bool,
    ) {
        let mut sums = [[isa.zero(); VECTORS]; ROWS];
        for step in 0..self.depth {
            for (vector, &count) in counts.iter().enumerate() {
                // SAFETY: as the caller vouches.
                unsafe {
                    let right = isa.read(self.right.add(step * self.stride + vector * I::LANES), count, 0.0);
                    for (sums, start) in sums.iter_mut().zip(self.starts) {
                        sums[vector] =
                            isa.splat(*start.add(step * self.depth_step)).mul_add(right, sums[vector]);
                    }
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate().take(rows) {
            for (vector, &count) in counts.iter().enumerate() {
                let at = row * stride + vector * I::LANES;
                let before = if adds { isa.load(output, at, count) } else { isa.zero() };
                isa.store(output, at, count, before + sums[vector]);
            }
        }
    }
}

/// Writes `matrix` \[rows, columns\] to `output` as \[columns, `stride`\], and if it `pads` zeros up to a whole vector.
#[inline(always)]
pub fn transpose<I: Isa>(
    isa: I,
    matrix: View<'_>,
    rows: usize,
    columns: usize,
    output: &mut [f32],
    stride: usize,
    pads: bool,
) {
    for row in (0..rows).step_by(I::LANES) {
        let lanes = if pads { I::LANES } else { I::LANES.min(rows - row) };
        for column in (0..columns).step_by(I::LANES) {
            let count = I::LANES.min(columns - column);
            let mut square = [isa.zero(); MOST_LANES];
            for (at, vector) in square[..I::LANES].iter_mut().enumerate() {
                if row + at < rows {
                    *vector = isa.load(matrix.values, (row + at) * matrix.stride + column, count);
                }
            }
            for (at, &vector) in isa.transpose(square)[..I::LANES].iter().enumerate() {
                if at < count {
                    isa.store(output, (column + at) * stride + row, lanes, vector);
                }
            }
        }
    }
}

/// Copies what lies below the diagonal of the square `matrix` to its place above.
#[inline(always)]
pub fn mirror<I: Isa>(isa: I, matrix: &mut [f32], size: usize) {
    for row in (0..size).step_by(I::LANES) {
        let count = I::LANES.min(size - row);
        let (above, below) = matrix.split_at_mut(row * size);
        for column in (0..row).step_by(I::LANES) {
            let mut square = [isa.zero(); MOST_LANES];
            for (at, vector) in square[..I::LANES].iter_mut().enumerate() {
                if at < count {
                    *vector = isa.load(below, at * size + column, I::LANES);
                }
            }
            for (at, &vector) in isa.transpose(square)[..I::LANES].iter().enumerate() {
                isa.store(above, (column + at) * size + row, count, vector);
            }
        }
        for (lower, upper) in (1..count).flat_map(|lower| (0..lower).map(move |upper| (lower, upper))) {
            below[upper * size + row + lower] = below[lower * size + row + upper];
        }
    }
}
