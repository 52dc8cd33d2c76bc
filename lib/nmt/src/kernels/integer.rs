//! Products of 8-bit integers. Each column of a weight matrix has a scale, and each row of the other factor its own
//! range, so a row's result depends neither on its batch nor on the instruction set.

#[cfg(target_arch = "x86_64")]
use muster_cpu::Simd;
use muster_cpu::{Pages, Portable};

use super::byte_tiles::{Bytes, Line, MOST_PANELS, MOST_ROWS, PANEL, Tile, Word};
use super::{Cpu, Finish, Kernels, dispatch};

/// The most depth whose sums fit 32 bits.
pub const DEEPEST_QUANTISED: usize = 1 << 16;
/// The rows that are rounded at once take about so many bytes, which stay in the second cache.
const BLOCK_BYTES: usize = 128 << 10;

/// A weight matrix.
pub struct Quantised {
    /// \[panel, word\], with zeros up to whole tiles.
    lines: Pages<Line>,
    /// For each column: what a unit stands for, and the sum of its integers.
    scales: Vec<f32>,
    totals: Vec<f32>,
    depth: usize,
    columns: usize,
}

/// A block of the left factor.
#[derive(Default)]
pub struct Rows {
    words: Vec<Word>,
    /// For each row: what 0 stands for, and what a unit does.
    ranges: Vec<[f32; 2]>,
}

/// The lowest byte of the whole number that is nearest to `value`. A cast would saturate, which is slower.
#[inline(always)]
fn nearest(value: f32) -> u8 {
    (value + 12_582_912.0).to_bits() as u8
}

/// The least and the greatest.
#[inline(always)]
fn extremes(values: &[f32]) -> [f32; 2] {
    // Integers in the order of the floats, as the compiler vectorises only their extremes.
    let flip = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let keys = values.iter().map(|value| flip(value.to_bits() as i32));
    let (least, most) = keys.fold((i32::MAX, i32::MIN), |(least, most), key| (least.min(key), most.max(key)));
    [least, most].map(|key| f32::from_bits(flip(key) as u32))
}

/// What two successive weights need room for: each of them, and their sum.
#[inline(always)]
fn reach([one, other]: [f32; 2]) -> f32 {
    one.abs().max(other.abs()).max((one + other).abs())
}

/// The factor that takes `size` to `units`.
#[inline(always)]
fn sharpness(units: f32, size: f32) -> f32 {
    if size > 1e-30 { units / size } else { 0.0 }
}

impl Quantised {
    pub fn new(depth: usize, columns: usize) -> Self {
        assert!(depth <= DEEPEST_QUANTISED);
        let padded = columns.next_multiple_of(MOST_PANELS * PANEL);
        let lines = Pages::zeroed(padded / PANEL * depth.div_ceil(4));
        Self { lines, scales: vec![0.0; padded], totals: vec![0.0; padded], depth, columns }
    }

    /// Takes its values from `matrix` \[depth, columns\], or from its transpose.
    pub fn fill(&mut self, cpu: Cpu, matrix: &[f32], is_transposed: bool) {
        let Self { ref mut lines, ref mut scales, ref mut totals, depth, columns } = *self;
        assert_eq!(matrix.len(), depth * columns);
        let words = depth.div_ceil(4);
        let mut rounded = vec![0; 4 * words];
        dispatch!(cpu.simd, |_| for (panel, lines) in
            lines.chunks_mut(words).take(columns.div_ceil(PANEL)).enumerate()
        {
            let (first, count) = (panel * PANEL, PANEL.min(columns - panel * PANEL));
            let (mut sizes, mut sums) = ([0f32; PANEL], [0; PANEL]);
            if is_transposed {
                for (column, values) in matrix[first * depth..].chunks(depth).take(count).enumerate() {
                    let (pairs, last) = values.as_chunks();
                    let reaches =
                        pairs.iter().map(|&pair| reach(pair)).chain(last.iter().map(|value| value.abs()));
                    sizes[column] = f32::from_bits(reaches.fold(0, |most, size| size.to_bits().max(most)));
                    let factor = sharpness(127.0, sizes[column]);
                    rounded
                        .iter_mut()
                        .zip(values)
                        .for_each(|(byte, value)| *byte = nearest(value * factor) as i8);
                    sums[column] = rounded[..depth].iter().map(|&byte| i32::from(byte)).sum();
                    lines.iter_mut().zip(rounded.as_chunks().0).for_each(|(line, word)| line[column] = *word);
                }
            } else {
                let row = |at: usize| -> [f32; PANEL] {
                    let values = &matrix[at * columns + first..][..count];
                    values
                        .try_into()
                        .unwrap_or_else(|_| std::array::from_fn(|at| *values.get(at).unwrap_or(&0.0)))
                };
                for at in (0..depth).step_by(2) {
                    let pair = [row(at), if at + 1 < depth { row(at + 1) } else { [0.0; PANEL] }];
                    for (column, size) in sizes.iter_mut().enumerate() {
                        *size = size.max(reach([pair[0][column], pair[1][column]]));
                    }
                }
                let factors = sizes.map(|size| sharpness(127.0, size));
                for (word, line) in lines.iter_mut().enumerate() {
                    let mut packed = [0u32; PANEL];
                    for at in 4 * word..depth.min(4 * word + 4) {
                        for (column, value) in row(at).into_iter().enumerate() {
                            let byte = nearest(value * factors[column]);
                            packed[column] |= u32::from(byte) << (8 * (at % 4));
                            sums[column] += i32::from(byte as i8);
                        }
                    }
                    *line = bytemuck::cast(packed.map(u32::to_le));
                }
            }
            scales[first..][..PANEL].copy_from_slice(&sizes.map(|size| size / 127.0));
            totals[first..][..PANEL].copy_from_slice(&sums.map(|sum: i32| sum as f32));
        });
    }
}

impl Rows {
    #[inline(always)]
    fn fill(&mut self, matrix: &[f32], depth: usize) {
        let words = depth.div_ceil(4);
        self.words.resize(self.words.len().max((matrix.len() / depth + MOST_ROWS) * words), [0; 4]);
        self.ranges.clear();
        for (values, row) in matrix.chunks_exact(depth).zip(self.words.chunks_exact_mut(words)) {
            let [least, most] = extremes(values);
            let factor = sharpness(255.0, most - least);
            for (byte, value) in row.as_flattened_mut().iter_mut().zip(values) {
                *byte = nearest((value - least) * factor);
            }
            self.ranges.push([least, (most - least) / 255.0]);
        }
    }
}

impl Kernels {
    /// As [`Kernels::product`], for the ways to `finish` that a forward pass has.
    pub fn quantised_product(
        &mut self,
        left: &[f32],
        right: &Quantised,
        output: &mut [f32],
        finish: Finish<'_>,
    ) {
        assert_eq!(left.len() / right.depth * right.columns, output.len());
        let ends = match finish {
            Finish::Set => (None, f32::NEG_INFINITY),
            Finish::Bias(bias) => (Some(bias), f32::NEG_INFINITY),
            Finish::BiasRelu(bias) => (Some(bias), 0.0),
            Finish::Add | Finish::Gate(_) => unreachable!("quantised weights are not trained"),
        };
        macro_rules! run {
            ($isa:expr) => {
                $isa.run(
                    #[inline(always)]
                    |isa| product(isa, left, right, output, ends, &mut self.rounded),
                )
            };
        }
        #[cfg(target_arch = "x86_64")]
        match (self.cpu.simd, muster_cpu::Vnni::detect(), muster_cpu::Avx2::detect()) {
            (Simd::Avx512(_), Some(vnni), _) => return run!(vnni),
            (Simd::Avx512(_) | Simd::Avx2(_), _, Some(avx2)) => return run!(avx2),
            _ => {}
        }
        run!(Portable);
    }
}

/// No result is below `floor`.
#[inline(always)]
fn product<I: Bytes>(
    isa: I,
    left: &[f32],
    right: &Quantised,
    output: &mut [f32],
    (bias, floor): (Option<&[f32]>, f32),
    rows: &mut Rows,
) {
    let Quantised { depth, columns, .. } = *right;
    let (words, width) = (depth.div_ceil(4), I::PANELS * PANEL);
    let block = (BLOCK_BYTES / depth).max(1).next_multiple_of(I::ROWS);
    let mut tile = Tile::default();
    for (left, output) in left.chunks(block * depth).zip(output.chunks_mut(block * columns)) {
        rows.fill(left, depth);
        for first in (0..columns).step_by(width) {
            let count = width.min(columns - first);
            let lines = &right.lines[first / PANEL * words..][..I::PANELS * words];
            let (scales, totals) = (&right.scales[first..][..width], &right.totals[first..][..width]);
            let mut biases = [0.0; MOST_PANELS * PANEL];
            if let Some(bias) = bias {
                biases[..count].copy_from_slice(&bias[first..][..count]);
            }
            for (strip, ranges) in rows.ranges.chunks(I::ROWS).enumerate() {
                let output = &mut output[strip * I::ROWS * columns + first..];
                for at in 0..I::ROWS * I::PANELS {
                    isa.prefetch(
                        output.as_ptr().wrapping_add(at / I::PANELS * columns + at % I::PANELS * PANEL),
                    );
                }
                let strip = &rows.words[strip * I::ROWS * words..][..I::ROWS * words];
                isa.multiply(strip, lines, &mut tile);
                for (row, (sums, &[least, unit])) in tile.iter().zip(ranges).enumerate() {
                    let mut values = [0.0; MOST_PANELS * PANEL];
                    for (at, &sum) in sums.as_flattened()[..width].iter().enumerate() {
                        let value = scales[at] * (unit * sum as f32 + least * totals[at]) + biases[at];
                        values[at] = if floor > value { floor } else { value };
                    }
                    // A copy of a constant length needs no call.
                    match count == width {
                        true => output[row * columns..][..width].copy_from_slice(&values[..width]),
                        false => output[row * columns..][..count].copy_from_slice(&values[..count]),
                    }
                }
            }
        }
    }
}
