//! The values of constant tensors.

use bytemuck::Pod;
use bytes::Bytes;

use super::proto::Tensor;

/// A Rust type with its number in `TensorProto.DataType`.
pub trait Element: Pod {
    const CODE: i32;
}

macro_rules! elements {
    ($($element:ty = $code:literal),+) => {
        $(impl Element for $element { const CODE: i32 = $code; })+
    };
}

elements!(f32 = 1, u8 = 2, i8 = 3, i32 = 6, i64 = 7);

impl Tensor {
    pub fn of<T: Element>(shape: &[usize], values: &[T]) -> Self {
        Self {
            dims: shape.iter().map(|&length| length as i64).collect(),
            data_type: T::CODE,
            raw_data: Some(Bytes::copy_from_slice(bytemuck::cast_slice(values))),
            ..Self::default()
        }
    }

    pub fn list<T: Element>(values: &[T]) -> Self {
        Self::of(&[values.len()], values)
    }

    pub fn scalar<T: Element>(value: T) -> Self {
        Self::of(&[], &[value])
    }

    /// Its shape, if it is of float32, is not empty, and has as many values as that shape needs.
    pub fn float_shape(&self) -> Option<Vec<usize>> {
        let shape: Vec<usize> =
            self.dims.iter().map(|&length| length.try_into().ok()).collect::<Option<_>>()?;
        let bytes = shape.iter().try_fold(size_of::<f32>(), |bytes, &length| bytes.checked_mul(length))?;
        let stored = self.raw_data.as_ref().map_or(size_of_val(&self.float_data[..]), Bytes::len);
        (self.data_type == f32::CODE && bytes == stored && bytes > 0).then_some(shape)
    }

    /// Its values, if it has a [`Tensor::float_shape`].
    pub fn floats(&self) -> Option<Vec<f32>> {
        self.float_shape()?;
        Some(match &self.raw_data {
            Some(raw) => raw.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            None => self.float_data.clone(),
        })
    }
}

/// The values of a matrix of so many `rows`, column after column.
pub fn transposed<T: Copy + Default>(values: &[T], rows: usize) -> Vec<T> {
    // So many rows stay in the cache while their columns are written.
    const BAND: usize = 32;
    let (columns, mut turned) = (values.len() / rows, vec![T::default(); values.len()]);
    for (band, values) in values.chunks(BAND * columns).enumerate() {
        for (column, line) in turned.chunks_mut(rows).enumerate() {
            for (slot, row) in line[band * BAND..].iter_mut().zip(values.chunks(columns)) {
                *slot = row[column];
            }
        }
    }
    turned
}
