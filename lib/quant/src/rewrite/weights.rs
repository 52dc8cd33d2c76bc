//! Rounds a layer's weights and bias.
//!
//! Neighbouring taps of a filter read much the same value, so their rounding errors add up. Each tap therefore takes
//! over its neighbours' errors, as far as their inputs correlate. That is the greedy optimum for inputs whose
//! correlation falls geometrically along rows and columns.

use crate::network::Layer;
use crate::statistics::histogram::extremes;
use crate::{Granularity, Mode, Settings};

/// A bias's code leaves the other half of an int32 to the sum of products.
const LARGEST_BIAS_CODE: f32 = (1 << 30) as f32;
/// Adding and taking away this much rounds a small float to the nearest even integer, in any vector unit.
const ROUNDER: f32 = 12_582_912.0;

pub fn nearest(value: f32) -> f32 {
    (value + ROUNDER) - ROUNDER
}

/// A layer's float constants, and what is known of its input.
pub struct Float<'a> {
    pub layer: &'a Layer,
    pub weights: &'a [f32],
    /// Its own, for each output channel; empty if it has none.
    pub bias: &'a [f32],
    /// For each input channel; empty to leave out bias correction.
    pub input_means: &'a [f32],
    pub input_scale: f32,
    /// Of the values that neighbouring taps of a filter read.
    pub correlation: f32,
}

pub struct Rounded {
    pub codes: Vec<i8>,
    /// One, or one for each output channel.
    pub scales: Vec<f32>,
    pub zero_point: i8,
    /// What rounding adds to each output channel's mean.
    pub shifts: Vec<f32>,
    pub bias: Option<Bias>,
}

/// A corrected bias in the units of its layer's sums.
pub struct Bias {
    pub codes: Vec<i32>,
    pub scales: Vec<f32>,
}

impl Float<'_> {
    fn channels(&self) -> usize {
        self.layer.shape[self.layer.axis]
    }

    /// The least and the greatest weight of each output channel.
    fn ranges(&self) -> Vec<[f32; 2]> {
        if self.layer.axis == 0 {
            return self.weights.chunks(self.weights.len() / self.channels()).map(extremes).collect();
        }
        let (mut lows, mut highs) = (vec![0.0_f32; self.channels()], vec![0.0_f32; self.channels()]);
        for row in self.weights.chunks(self.channels()) {
            for ((low, high), &weight) in lows.iter_mut().zip(&mut highs).zip(row) {
                (*low, *high) = (low.min(weight), high.max(weight));
            }
        }
        lows.into_iter().zip(highs).map(Into::into).collect()
    }

    /// A scale for each output channel, and the zero point.
    fn grids(&self, settings: &Settings, last_code: f32) -> (Vec<f32>, f32) {
        // A channel whose weights are nearly zero needs a coarser scale than they do, or its bias would overflow.
        let least = |channel: usize| {
            let for_bias =
                self.bias.get(channel).map_or(0.0, |bias| bias.abs() / self.input_scale / LARGEST_BIAS_CODE);
            for_bias.max(1e-30 / self.input_scale.min(1.0))
        };
        let ranges = self.ranges();
        let symmetric = |[low, high]: [f32; 2]| high.max(-low) / last_code;
        if settings.granularity == Granularity::PerChannel {
            let scale = |(channel, &range)| symmetric(range).max(least(channel));
            return (ranges.iter().enumerate().map(scale).collect(), 0.0);
        }
        let range = extremes(ranges.as_flattened());
        let least = (0..ranges.len()).map(least).fold(0.0, f32::max);
        let (scale, zero_point) = match (range[1] - range[0]) / (2.0 * last_code) {
            scale if settings.weight_mode == Mode::Asymmetric && scale > least => {
                (scale, (-range[0] / scale).round() - last_code)
            }
            _ => (symmetric(range).max(least), 0.0),
        };
        (vec![scale; ranges.len()], zero_point)
    }

    pub fn round(&self, settings: &Settings) -> Rounded {
        // Without VNNI, x86 adds two products in 16 bits, which 2 * 255 * 64 just fits.
        let last_code = if settings.weight_bits == 7 { 64.0 } else { 127.0 };
        let (mut scales, zero_point) = self.grids(settings, last_code);
        let code =
            |weight: f32, scale: f32| (nearest(weight / scale) + zero_point).clamp(-last_code, last_code);
        let (mut codes, mut shifts) = (vec![0; self.weights.len()], vec![0.0; scales.len()]);
        let width = self.weights.len() / self.layer.shape[0];
        let rows = self.weights.chunks(width).zip(codes.chunks_mut(width)).enumerate();
        if self.layer.axis == 0 {
            let (inputs, space) = (self.layer.shape[1], &self.layer.shape[2..]);
            let [columns, plane, taps] =
                [1, 2, space.len()].map(|axes| space.iter().rev().take(axes).product::<usize>());
            // `carried` starts with a tap of zeros, which stands for those beyond the edges.
            let (mut errors, mut carried) = (vec![0.0; inputs], vec![0.0; inputs + width]);
            let channels_of_group = scales.len().div_ceil((self.input_means.len() / inputs).max(1));
            for (channel, (weights, codes)) in rows {
                // By tap, then by input channel, so that a vector unit works on many channels at once.
                let (scale, like) = (scales[channel], self.correlation);
                errors.fill(0.0);
                for tap in 0..taps {
                    let (before, own) = carried.split_at_mut((tap + 1) * inputs);
                    let back = |steps: usize, exists: bool| {
                        &before[if exists { (tap + 1 - steps) * inputs } else { 0 }..][..inputs]
                    };
                    let (has_left, has_above) = (tap % columns > 0, tap % plane >= columns);
                    let left = back(1, has_left);
                    let above = back(columns, has_above);
                    let corner = back(columns + 1, has_left && has_above);
                    for input in 0..inputs {
                        let weight = weights[input * taps + tap];
                        let wanted = weight - like * (left[input] + above[input] - like * corner[input]);
                        let code = code(wanted, scale);
                        codes[input * taps + tap] = code as i8;
                        own[input] = (code - zero_point) * scale - wanted;
                        errors[input] += (code - zero_point) * scale - weight;
                    }
                }
                let means = self.input_means.iter().skip(channel / channels_of_group * inputs);
                shifts[channel] = errors.iter().zip(means).map(|(error, mean)| error * mean).sum();
            }
        } else {
            for (input, (weights, codes)) in rows {
                let mean = self.input_means.get(input).copied().unwrap_or(0.0);
                let channels = weights.iter().zip(codes).zip(&scales).zip(&mut shifts);
                for (((&weight, slot), &scale), shift) in channels {
                    let code = code(weight, scale);
                    *slot = code as i8;
                    *shift += ((code - zero_point) * scale - weight) * mean;
                }
            }
        }
        if settings.granularity == Granularity::PerTensor {
            scales.truncate(1);
        }
        Rounded { codes, scales, zero_point: zero_point as i8, shifts, bias: None }
    }

    pub fn round_bias(&self, rounded: &Rounded) -> Bias {
        let scales: Vec<f32> = rounded.scales.iter().map(|scale| scale * self.input_scale).collect();
        let code = |(channel, (shift, scale)): (usize, (&f32, &f32))| {
            ((self.bias.get(channel).unwrap_or(&0.0) - shift) / scale).round_ties_even() as i32
        };
        Bias {
            codes: rounded.shifts.iter().zip(scales.iter().cycle()).enumerate().map(code).collect(),
            scales,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn layer(shape: &[usize], axis: usize) -> Layer {
        let (name, is_convolution) = (String::new(), shape.len() > 2);
        Layer {
            name,
            is_convolution,
            shape: shape.to_vec(),
            axis,
            is_input_transposed: false,
            added_bias: None,
        }
    }

    #[test]
    fn a_dead_channels_bias_survives() {
        let float = Float {
            layer: &layer(&[2, 1], 0),
            weights: &[1e-12, 0.0],
            bias: &[3.0, -2.0],
            input_means: &[],
            input_scale: 0.01,
            correlation: 0.0,
        };
        let Bias { codes, scales } = float.round_bias(&float.round(&Settings::default()));
        assert!(
            (codes[0] as f32 * scales[0] - 3.0).abs() < 1e-5
                && (codes[1] as f32 * scales[1] + 2.0).abs() < 1e-5
        );
    }

    #[test]
    fn a_filters_errors_cancel_on_a_flat_input() {
        let (layer, mut weights) = (layer(&[1, 1, 3, 3], 0), [0.4; 9]);
        weights[0] = 64.0;
        let shift = |correlation| {
            Float {
                layer: &layer,
                weights: &weights,
                bias: &[],
                input_means: &[1.0],
                input_scale: 1.0,
                correlation,
            }
            .round(&Settings::default())
            .shifts[0]
        };
        assert!((shift(0.0) + 3.2).abs() < 1e-5 && shift(1.0).abs() <= 0.5);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        /// For a convolution in two groups, a Gemm and a MatMul.
        #[test]
        fn weights_err_by_half_a_step_and_shifts_are_the_error_at_the_mean(
            weights in prop::collection::vec(-1.0_f32..3.0, 24), means in prop::collection::vec(-2.0_f32..2.0, 6),
            form in 0..3_usize, way in 0..3, weight_bits in 7..=8_u8,
        ) {
            let layer = [layer(&[4, 3, 2], 0), layer(&[4, 6], 0), layer(&[6, 4], 1)][form].clone();
            let settings = Settings {
                weight_bits,
                granularity: if way == 0 { Granularity::PerChannel } else { Granularity::PerTensor },
                weight_mode: if way == 2 { Mode::Asymmetric } else { Mode::Symmetric },
                ..Settings::default()
            };
            let rounded = Float { layer: &layer, weights: &weights, bias: &[], input_means: &means, input_scale: 1.0, correlation: 0.0 }.round(&settings);
            let mut shifts = [0.0; 4];
            for (at, (&weight, &code)) in weights.iter().zip(&rounded.codes).enumerate() {
                let (channel, input) = [(at / 6, at / 12 * 3 + at % 6 / 2), (at / 6, at % 6), (at % 4, at / 4)][form];
                let scale = rounded.scales[channel % rounded.scales.len()];
                let error = (f32::from(code) - f32::from(rounded.zero_point)) * scale - weight;
                prop_assert!(error.abs() <= 0.501 * scale && (weight_bits == 8 || code.abs() <= 64));
                shifts[channel] += error * means[input];
            }
            prop_assert!(shifts.iter().zip(&rounded.shifts).all(|(one, other)| (one - other).abs() < 1e-5));
        }
    }
}
