//! Sums, means and extremes of numbers of any type, built on the collective's few reductions.

use crate::{Collective, Floats, Reduction};

/// How the ranks' values at one position become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    Sum,
    Mean,
    Min,
    Max,
}

/// Maps floats to integers in the same order, and back.
fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl dyn Collective + '_ {
    /// The least or the greatest, position by position. Inverting the bits reverses the order.
    fn extremes(&self, operation: Operation, keys: impl Iterator<Item = i64>) -> impl Iterator<Item = i64> {
        let mask = if operation == Operation::Min { !0 } else { 0 };
        let mut keys: Vec<i64> = keys.map(|key| key ^ mask).collect();
        self.all_reduce(Reduction::Max, &mut keys);
        keys.into_iter().map(move |key| key ^ mask)
    }

    /// Reduces floats in place. A NaN on any rank gives NaN, which MPI's own extremes do not promise.
    pub fn reduce_floats(&self, operation: Operation, values: &mut [f64]) {
        if let Operation::Sum | Operation::Mean = operation {
            self.sum_floats(Floats::Double(values));
            let divisor = if operation == Operation::Mean { self.size() as f64 } else { 1.0 };
            return values.iter_mut().for_each(|value| *value /= divisor);
        }
        // The sign of a NaN puts it at the end that wins.
        let winning_nan = f64::NAN.copysign(if operation == Operation::Min { -1.0 } else { 1.0 });
        let keys: Vec<i64> = values
            .iter()
            .map(|&value| flip(if value.is_nan() { winning_nan } else { value }.to_bits() as i64))
            .collect();
        for (value, key) in values.iter_mut().zip(self.extremes(operation, keys.into_iter())) {
            *value = f64::from_bits(flip(key) as u64);
        }
    }

    /// Reduces integers in place, exactly. For a mean it leaves the sum. Each lies in `i64`, or if `unsigned` in `u64`.
    pub fn reduce_integers(&self, operation: Operation, unsigned: bool, values: &mut [i128]) {
        if let Operation::Sum | Operation::Mean = operation {
            return self.sum_wide(values);
        }
        let offset = if unsigned { 1 << 63 } else { 0 };
        let keys: Vec<i64> = values.iter().map(|value| (value - offset) as i64).collect();
        for (value, key) in values.iter_mut().zip(self.extremes(operation, keys.into_iter())) {
            *value = i128::from(key) + offset;
        }
    }
}
