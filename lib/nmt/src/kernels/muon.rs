//! Muon: a matrix moves along its momentum, whose singular values are first brought near 1.
//!
//! That takes a few rounds of an odd polynomial, X ← p(X Xᵀ) X. They run on the Gram matrix of the shorter side, where
//! all factors are symmetric and commute, so each product costs half, and the matrix itself is multiplied once.

use std::mem::swap;

use super::small::{self, View};
use super::update::NEGLIGIBLE;
use super::vector::MOST_LANES;
use super::{Buffer, Cpu, Finish, Kernels, Packed, Step, dispatch};
use crate::Precision;

/// The coefficients of x, x³ and x⁵ in each round. Each is the best fit to 1 over what the last one left, and together
/// they take any value from 0.03 to 1 to within 0.39 of it. A third round costs more time than it saves updates.
const ROUNDS: [[f32; 3]; 2] = [[7.01511, -19.22757, 13.83843], [3.02481, -2.40744, 0.55652]];
/// The root mean square of a step at a rate of 1, which is about that of Adam's.
const STEP_SIZE: f32 = 0.2;

/// Muon's constants in one update.
#[derive(Clone, Copy, Debug)]
pub struct Muon {
    pub step: Step,
    pub momentum: f32,
    /// A matrix whose momentum is no larger than this only decays.
    pub epsilon: f32,
    /// Decoupled weight decay.
    pub decay: f32,
}

/// One thread's memory for Muon.
pub struct Orthogonaliser {
    kernels: Kernels,
    packed: Packed,
    /// The momentum, and its transpose or the result.
    matrices: [Buffer; 2],
    /// Of the shorter side.
    squares: [Buffer; 4],
}

impl Orthogonaliser {
    /// For matrices of these `shapes`.
    pub fn new(cpu: Cpu, shapes: impl Iterator<Item = [usize; 2]>) -> Self {
        let sides = shapes.map(|[rows, columns]| [rows.min(columns), rows.max(columns)]);
        let [short, long] = sides
            .fold([1; 2], |most, sides| [0, 1].map(|at| most[at].max(sides[at])))
            .map(|side| side.next_multiple_of(2 * MOST_LANES));
        Self {
            // The rounds magnify errors twenty times.
            kernels: Kernels::new(Cpu { precision: Precision::Float32, ..cpu }, 1, 1),
            packed: Packed::new(short, long),
            matrices: [(); 2].map(|()| Buffer::zeroed(short * long)),
            squares: [(); 4].map(|()| Buffer::zeroed(short * short)),
        }
    }

    /// One update of the matrix `parameters`, with Nesterov's momentum.
    pub fn step(
        &mut self,
        muon: Muon,
        shape: [usize; 2],
        parameters: &mut [f32],
        gradient: &[f32],
        moment: &mut [f32],
    ) {
        let (Muon { step, momentum, epsilon, decay }, cpu, length) = (muon, self.kernels.cpu, gradient.len());
        let ahead = &mut self.matrices[0][..length];
        dispatch!(cpu.simd, |_| for ((ahead, moment), slope) in ahead.iter_mut().zip(moment).zip(gradient) {
            let news = (1.0 - momentum) * (slope * step.scale);
            let mean = momentum * *moment + news;
            *moment = if mean.abs() < NEGLIGIBLE { 0.0 } else { mean };
            *ahead = momentum * mean + news;
        });
        let norm = cpu.sum_of_squares(ahead, 1.0).sqrt() as f32;
        if norm > epsilon * (length as f32).sqrt() {
            self.orthogonalise(shape, norm);
        } else {
            self.matrices[1][..length].fill(0.0);
        }
        let size = STEP_SIZE * (shape[0].max(shape[1]) as f32).sqrt();
        dispatch!(
            cpu.simd,
            |_| for (parameter, direction) in parameters.iter_mut().zip(&*self.matrices[1]) {
                *parameter -= step.rate * (size * direction + decay * *parameter);
            }
        );
    }

    /// From the first of the matrices, which has this `norm`, to the second.
    fn orthogonalise(&mut self, [rows, columns]: [usize; 2], norm: f32) {
        let Self { kernels, packed, matrices, squares } = self;
        let (cpu, size) = (kernels.cpu, rows.min(columns));
        let [input, output] = matrices.each_mut().map(|buffer| &mut buffer[..rows * columns]);
        let [gram, mut factor, mut total, mut spare] =
            squares.each_mut().map(|buffer| &mut buffer[..size * size]);
        let pack = |packed: &mut Packed, matrix: &[f32], depth: usize, is_transposed: bool| {
            packed.reshape(depth, matrix.len() / depth);
            packed.fill(cpu, matrix, is_transposed);
        };
        scale(cpu, input, norm.recip());
        if rows <= columns {
            pack(packed, input, columns, true);
            kernels.symmetric_product(input, packed, gram);
        } else {
            let whole = View { values: input, stride: columns };
            dispatch!(cpu.simd, |isa| small::transpose(isa, whole, rows, columns, output, rows, false));
            pack(packed, input, rows, false);
            kernels.symmetric_product(output, packed, gram);
        }

        for (round, &[a, b, c]) in ROUNDS.iter().enumerate() {
            pack(packed, gram, size, false);
            kernels.symmetric_product(gram, packed, factor);
            // The square's norm bounds the largest singular value far more closely than the matrix's own.
            let bound = if round == 0 { cpu.sum_of_squares(factor, 1.0).powf(0.25) as f32 } else { 1.0 };
            let [a, b, c] = [a / bound.sqrt(), b / bound.powf(1.5), c / bound.powf(2.5)];
            dispatch!(cpu.simd, |_| for (factor, gram) in factor.iter_mut().zip(&*gram) {
                *factor = b * gram + c * *factor;
            });
            factor.iter_mut().step_by(size + 1).for_each(|diagonal| *diagonal += a);
            pack(packed, factor, size, false);
            if round + 1 < ROUNDS.len() {
                kernels.symmetric_product(gram, packed, spare);
                kernels.symmetric_product(spare, packed, gram);
            }
            if round == 0 {
                swap(&mut total, &mut factor);
            } else {
                kernels.symmetric_product(total, packed, spare);
                swap(&mut total, &mut spare);
            }
        }
        let [left, right] = if rows <= columns { [&*total, input] } else { [&*input, total] };
        pack(packed, right, size, false);
        kernels.product(left, packed, output, Finish::Set);
    }
}

fn scale(cpu: Cpu, values: &mut [f32], factor: f32) {
    dispatch!(cpu.simd, |_| values.iter_mut().for_each(|value| *value *= factor));
}
