//! Tensors on their way into and out of the runtime.

use std::borrow::Cow;

use muster_tensor::{Array, Dtype};
use ort::memory::Allocator;
use ort::value::{DynTensor, DynTensorValueType, DynValue, TensorElementType as Element, ValueType};

const TYPES: [(Element, Dtype); 13] = [
    (Element::Float32, Dtype::F32),
    (Element::Float64, Dtype::F64),
    (Element::Float16, Dtype::F16),
    (Element::Bfloat16, Dtype::BF16),
    (Element::Bool, Dtype::BOOL),
    (Element::Uint8, Dtype::U8),
    (Element::Int8, Dtype::I8),
    (Element::Uint16, Dtype::U16),
    (Element::Int16, Dtype::I16),
    (Element::Uint32, Dtype::U32),
    (Element::Int32, Dtype::I32),
    (Element::Uint64, Dtype::U64),
    (Element::Int64, Dtype::I64),
];

/// `None` for strings, sequences and whatever else a tensor file cannot hold.
pub fn dtype_of(kind: &ValueType) -> Option<Dtype> {
    let element = kind.tensor_type()?;
    TYPES.iter().find(|pair| pair.0 == element).map(|pair| pair.1)
}

#[allow(unsafe_code)]
pub fn copy_in(array: &Array<'_>) -> ort::Result<DynTensor> {
    let element = TYPES.iter().find(|pair| pair.1 == array.dtype).map_or(Element::Undefined, |pair| pair.0);
    let mut tensor = DynTensor::new(&Allocator::default(), element, array.shape.clone())?;
    assert_eq!(array.bytes.len(), array.shape.iter().product::<usize>() * array.dtype.bitsize() / 8);
    if !array.bytes.is_empty() {
        let start = tensor.data_ptr_mut().cast::<u8>();
        // SAFETY: the tensor was just allocated in main memory for this type and shape, which the bytes fit.
        unsafe { start.copy_from_nonoverlapping(array.bytes.as_ptr(), array.bytes.len()) };
    }
    Ok(tensor)
}

#[allow(unsafe_code)]
pub fn borrow<'a>(name: &str, value: &'a DynValue) -> Option<Array<'a>> {
    let dtype = dtype_of(value.dtype())?;
    let shape: Vec<usize> = value.dtype().tensor_shape()?.iter().map(|&length| length as usize).collect();
    let start = value.view().downcast::<DynTensorValueType>().ok()?.data_ptr();
    let bytes = match shape.iter().product::<usize>() * dtype.bitsize() / 8 {
        0 => &[][..],
        // SAFETY: a session on the CPU returns tensors of this size in main memory, which live as long as `value`.
        length => unsafe { std::slice::from_raw_parts(start.cast::<u8>(), length) },
    };
    Some(Array { name: name.to_owned(), dtype, shape, bytes: Cow::Borrowed(bytes) })
}
