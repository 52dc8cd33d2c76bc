//! A tensor with its values, and those values as numbers whatever their type.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use half::{bf16, f16};

use crate::{Dtype, Error};

/// One value, exactly: every integer type fits the one case, and every float type the other.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// The nearest float.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// The integer that it equals, if there is one.
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Float(float) => (float.fract() == 0.0).then_some(float as i128),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(out, "{integer}"),
            Self::Float(float) => write!(out, "{float:?}"),
        }
    }
}

/// How the values of one type are read from and written to little-endian bytes.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    /// Bytes per value.
    pub size: usize,
    /// Whether the values are floats.
    pub is_float: bool,
    /// Reads a value from exactly `size` bytes.
    pub read: fn(&[u8]) -> Number,
    /// Writes a value to exactly `size` bytes. A float type rounds; an integer type gives `None` if it cannot hold it.
    pub write: fn(Number, &mut [u8]) -> Option<()>,
}

impl Codec {
    /// The codec of a type whose values fill whole bytes and are plain numbers.
    pub fn of(dtype: Dtype) -> Result<Self, Error> {
        macro_rules! codec {
            ($type:ty, $case:ident, $narrow:expr) => {
                Self {
                    size: size_of::<$type>(),
                    is_float: matches!(dtype, Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::BF16),
                    read: |bytes| {
                        let value = <$type>::from_le_bytes(bytes.try_into().expect("one value's bytes"));
                        Number::$case(value.into())
                    },
                    write: |number, bytes| {
                        $narrow(number).map(|value: $type| bytes.copy_from_slice(&value.to_le_bytes()))
                    },
                }
            };
        }
        macro_rules! integer {
            ($type:ty) => {
                codec!($type, Integer, |number: Number| number.as_integer()?.try_into().ok())
            };
        }
        macro_rules! float {
            ($type:ty, $round:expr) => {
                codec!($type, Float, |number: Number| Some($round(number.as_f64())))
            };
        }
        Ok(match dtype {
            Dtype::F64 => float!(f64, f64::from),
            Dtype::F32 => float!(f32, |value| value as f32),
            Dtype::F16 => float!(f16, f16::from_f64),
            Dtype::BF16 => float!(bf16, bf16::from_f64),
            Dtype::BOOL => codec!(u8, Integer, |number: Number| (0..=1)
                .find(|&bit| number.as_integer() == Some(bit.into()))),
            Dtype::U8 => integer!(u8),
            Dtype::I8 => integer!(i8),
            Dtype::U16 => integer!(u16),
            Dtype::I16 => integer!(i16),
            Dtype::U32 => integer!(u32),
            Dtype::I32 => integer!(i32),
            Dtype::U64 => integer!(u64),
            Dtype::I64 => integer!(i64),
            other => return Err(Error::Type(other.to_string())),
        })
    }
}

/// Where a tensor lies in its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// Empty in a `.npy` file, which holds one tensor.
    pub name: String,
    /// The type of its values.
    pub dtype: Dtype,
    /// Its length along each axis.
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest, rather than the last.
    pub column_major: bool,
    /// Its bytes, which are known to lie within the file and to fit the shape.
    pub bytes: Range<usize>,
}

/// A tensor whose last axis varies fastest. Its bytes fit its type and shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array<'a> {
    /// Its name in its file.
    pub name: String,
    /// The type of its values.
    pub dtype: Dtype,
    /// Its length along each axis.
    pub shape: Vec<usize>,
    /// Little-endian values, in place in their file if possible.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Array<'a> {
    /// The values of `tensor`, which lies in `file`.
    pub fn within(file: &'a [u8], tensor: Tensor) -> Self {
        let Tensor { name, dtype, shape, column_major, bytes } = tensor;
        let stored = &file[bytes];
        let bytes =
            if column_major { transposed(stored, &shape, dtype.bitsize() / 8).into() } else { stored.into() };
        Self { name, dtype, shape, bytes }
    }

    /// An array of `dtype` with these values.
    pub fn from_numbers(
        name: &str,
        dtype: Dtype,
        shape: Vec<usize>,
        numbers: impl ExactSizeIterator<Item = Number>,
    ) -> Result<Self, Error> {
        if shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length)) != Some(numbers.len()) {
            return Err(Error::Shape { name: name.to_owned(), shape, values: numbers.len() });
        }
        let codec = Codec::of(dtype)?;
        let mut bytes = vec![0; numbers.len() * codec.size];
        for (index, (number, slot)) in numbers.zip(bytes.chunks_exact_mut(codec.size)).enumerate() {
            let unfit = || Error::Value { name: name.to_owned(), index, number: number.to_string(), dtype };
            (codec.write)(number, slot).ok_or_else(unfit)?;
        }
        Ok(Self { name: name.to_owned(), dtype, shape, bytes: bytes.into() })
    }

    /// Its values, in order.
    pub fn numbers(&self) -> Result<impl ExactSizeIterator<Item = Number> + Clone, Error> {
        let codec = Codec::of(self.dtype)?;
        Ok(self.bytes.chunks_exact(codec.size).map(codec.read))
    }

    /// The same values in another type. Only a float may be rounded, and not to infinity.
    pub fn cast(&self, dtype: Dtype) -> Result<Array<'static>, Error> {
        let cast = Array::from_numbers(&self.name, dtype, self.shape.clone(), self.numbers()?)?;
        let is_lost = |(_, (own, new)): &(usize, (Number, Number))| match own {
            Number::Integer(_) => new.as_integer() != own.as_integer() || !new.as_f64().is_finite(),
            Number::Float(float) => float.is_finite() && !new.as_f64().is_finite(),
        };
        let lost = self.numbers()?.zip(cast.numbers()?).enumerate().find(is_lost);
        match lost {
            Some((index, (own, _))) => {
                Err(Error::Value { name: cast.name, index, number: own.to_string(), dtype })
            }
            None => Ok(cast),
        }
    }

    /// Its type and shape in words, as `F32 [3, 2]`.
    pub fn description(&self) -> String {
        format!("{} {:?}", self.dtype, self.shape)
    }

    /// The same, no longer tied to its file.
    pub fn into_owned(self) -> Array<'static> {
        Array { name: self.name, dtype: self.dtype, shape: self.shape, bytes: self.bytes.into_owned().into() }
    }
}

/// Reorders values of `size` bytes whose first axis varies fastest.
fn transposed(stored: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let source = |mut index: usize| {
        shape.iter().rev().fold(0, |source, &length| {
            let along = index % length;
            index /= length;
            source * length + along
        })
    };
    (0..stored.len() / size).flat_map(|index| &stored[source(index) * size..][..size]).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fortran_order_is_undone() {
        // numpy.arange(12).reshape(2, 3, 2).ravel(order="F")
        assert_eq!(transposed(&[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11], &[2, 3, 2], 1), Vec::from_iter(0..12));
    }

    #[test]
    fn an_integer_type_takes_only_what_it_can_hold() {
        let array = |dtype, number| Array::from_numbers("a", dtype, vec![1], [number].into_iter());
        assert_eq!(*array(Dtype::U64, Number::Integer(u64::MAX.into())).unwrap().bytes, [0xff; 8]);
        assert_eq!(*array(Dtype::BF16, Number::Integer(1)).unwrap().bytes, [0x80, 0x3f]);
        for (dtype, number) in [
            (Dtype::I8, 128.0),
            (Dtype::U8, -1.0),
            (Dtype::I64, 0.5),
            (Dtype::I64, f64::NAN),
            (Dtype::I64, 1e300),
            (Dtype::BOOL, 2.0),
        ] {
            assert!(array(dtype, Number::Float(number)).is_err(), "{dtype} took {number}");
        }
    }
}
