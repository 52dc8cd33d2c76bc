//! Making and reading arrays.

use std::borrow::Cow;

use muster_tensor::{Array, Codec, Dtype};

/// An array for [`Samples::from_arrays`](crate::Samples::from_arrays). A model that takes integers gets them converted.
pub fn float_array(name: &str, shape: &[usize], values: &[f32]) -> Array<'static> {
    let bytes = bytemuck::cast_slice(values).to_vec().into();
    Array { name: name.to_owned(), dtype: Dtype::F32, shape: shape.to_vec(), bytes }
}

/// The values of a tensor of any float type.
pub fn floats_of<'a>(array: &'a Array<'_>) -> Option<Cow<'a, [f32]>> {
    match (array.dtype, bytemuck::try_cast_slice(&array.bytes)) {
        (Dtype::F32, Ok(values)) => Some(Cow::Borrowed(values)),
        _ if Codec::of(array.dtype).ok()?.is_float => {
            Some(array.numbers().ok()?.map(|number| number.as_f64() as f32).collect())
        }
        _ => None,
    }
}

/// The samples of `array` at these places.
pub fn rows_of<'a>(array: &'a Array<'_>, rows: &[usize]) -> Array<'a> {
    let size = array.bytes.len() / array.shape[0].max(1);
    let bytes = match rows {
        [first, ..] if rows.iter().copied().eq(*first..first + rows.len()) => {
            Cow::Borrowed(&array.bytes[first * size..][..rows.len() * size])
        }
        _ => rows.iter().flat_map(|row| &array.bytes[row * size..][..size]).copied().collect(),
    };
    let shape = [&[rows.len()], &array.shape[1..]].concat();
    Array { name: array.name.clone(), dtype: array.dtype, shape, bytes }
}
