//! Rounds weights alone, with a scale for each block of a channel's inputs, as ONNX Runtime's MatMulNBits takes them.

use rayon::prelude::*;

use super::weights::nearest;

/// The runtime has no kernel for shorter blocks.
const SHORTEST: usize = 16;
/// With 4 bits it pays to clip a block's largest weight to one of these shares.
const CLIPPINGS: [f32; 4] = [1.0, 0.95, 0.9, 0.85];

pub struct Blocks {
    pub bits: u8,
    pub channels: usize,
    /// A channel's weights, without the zeros that fill its last block.
    pub depth: usize,
    /// A block's.
    pub length: usize,
    /// Above the middle of their range. Of two in a byte, the first is the low half.
    pub codes: Vec<u8>,
    pub scales: Vec<f32>,
}

impl Blocks {
    /// `weights` go channel after channel.
    pub fn new(weights: &[f32], channels: usize, bits: u8) -> Self {
        let depth = weights.len() / channels;
        let length = depth.next_power_of_two().clamp(SHORTEST, if bits == 4 { 32 } else { 128 });
        let (count, middle) = (depth.div_ceil(length), f32::from(1_u8 << (bits - 1)));
        let (mut codes, mut scales) =
            (vec![middle as u8; channels * count * length], vec![0.0; channels * count]);
        let code = |weight: f32, scale: f32| nearest(weight / scale).clamp(-middle, middle - 1.0);
        let rows = weights
            .par_chunks(depth)
            .zip(codes.par_chunks_mut(count * length))
            .zip(scales.par_chunks_mut(count));
        rows.for_each(|((weights, codes), scales)| {
            for ((block, codes), scale) in weights.chunks(length).zip(codes.chunks_mut(length)).zip(scales) {
                // The largest weight takes the lowest code, which has no twin above zero.
                let peak = block
                    .iter()
                    .fold(0.0_f32, |peak, &weight| if weight.abs() > peak.abs() { weight } else { peak });
                let whole = Some(peak / -middle).filter(|scale| scale.is_normal()).unwrap_or(1.0);
                let error = |scale| {
                    block.iter().map(|&weight| (code(weight, scale) * scale - weight).powi(2)).sum::<f32>()
                };
                let rated =
                    CLIPPINGS.iter().filter(|_| bits == 4).map(|share| (error(whole * share), whole * share));
                *scale = rated.min_by(|one, other| one.0.total_cmp(&other.0)).map_or(whole, |best| best.1);
                codes
                    .iter_mut()
                    .zip(block)
                    .for_each(|(slot, &weight)| *slot = (code(weight, *scale) + middle) as u8);
            }
        });
        if bits == 4 {
            codes = codes.as_chunks().0.iter().map(|[low, high]| low | (high << 4)).collect();
        }
        Self { bits, channels, depth, length, codes, scales }
    }

    /// Of a channel.
    pub fn count(&self) -> usize {
        self.depth.div_ceil(self.length)
    }
}
