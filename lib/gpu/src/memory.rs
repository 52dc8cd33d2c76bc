//! Device memory, which is sliced and borrowed as host memory is, but cannot be read by mistake.

use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, Index, IndexMut, RangeBounds};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::OnceLock;

use bytemuck::Pod;

use crate::Gpu;
use crate::driver::{Address, Driver};

/// Stands for memory that is empty, or could not be had. A reference may not be null.
const NOWHERE: Address = 256;

/// Values on a device. A reference to one holds their address and their count, and points to no bytes of the host.
#[repr(transparent)]
pub struct Slice<T>(PhantomData<T>, [()]);

impl<T> Slice<T> {
    fn at<'a>(address: Address, length: usize) -> &'a mut Self {
        let units =
            ptr::slice_from_raw_parts_mut(ptr::without_provenance_mut::<()>(address as usize), length);
        // SAFETY: the type has no size, so any address but null is a valid and unaliased reference to it.
        unsafe { &mut *(units as *mut Self) }
    }

    /// One without values.
    pub fn empty<'a>() -> &'a mut Self {
        Self::at(NOWHERE, 0)
    }

    pub(crate) fn address(&self) -> Address {
        self.1.as_ptr().addr() as Address
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.1.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.1.is_empty()
    }

    fn part<'a>(&self, range: impl RangeBounds<usize>) -> &'a mut Self {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        let start = if let Bound::Included(start) = bounds.0 { start } else { 0 };
        Self::at(self.address() + (start * size_of::<T>()) as Address, self.1[bounds].len())
    }

    /// The same bytes as values of another type.
    pub fn cast<U>(&self) -> &Slice<U> {
        Slice::at(self.address(), self.len() * size_of::<T>() / size_of::<U>())
    }

    /// Its values before `middle`, and from there on.
    pub fn split_at_mut(&mut self, middle: usize) -> (&mut Self, &mut Self) {
        (self.part(..middle), self.part(middle..))
    }
}

impl<T, R: RangeBounds<usize>> Index<R> for Slice<T> {
    type Output = Self;

    fn index(&self, range: R) -> &Self {
        self.part(range)
    }
}

impl<T, R: RangeBounds<usize>> IndexMut<R> for Slice<T> {
    fn index_mut(&mut self, range: R) -> &mut Self {
        self.part(range)
    }
}

/// Zeroed device memory. One that is never looked at costs none.
pub struct Buffer<T> {
    gpu: Gpu,
    length: usize,
    address: OnceLock<Option<Address>>,
    values: PhantomData<T>,
}

impl<T> Buffer<T> {
    fn slice<'a>(&self) -> &'a mut Slice<T> {
        let bytes = self.length.saturating_mul(size_of::<T>());
        let allocate = || {
            self.gpu.attempt(|driver| {
                driver.allocate(bytes).and_then(|start| driver.clear(start, bytes).map(|()| start))
            })
        };
        Slice::at(self.address.get_or_init(|| (bytes > 0).then(allocate)?).unwrap_or(NOWHERE), self.length)
    }
}

impl<T> Deref for Buffer<T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        self.slice()
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        self.slice()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some(&Some(address)) = self.address.get() {
            self.gpu.driver.free(address);
        }
    }
}

/// Floats of the host that a device copies at full speed. It is empty if the memory could not be had.
pub struct Pinned {
    gpu: Gpu,
    values: NonNull<[f32]>,
}

// SAFETY: it owns its memory, as a `Box` does.
unsafe impl Send for Pinned {}

impl Pinned {
    /// Its values.
    pub fn values(&mut self) -> &mut [f32] {
        // SAFETY: they are its own and were zeroed, and copies to and from them end before their calls return.
        unsafe { self.values.as_mut() }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if !self.values.is_empty() {
            self.gpu.driver.unpin(self.values.as_ptr().cast());
        }
    }
}

impl Gpu {
    /// `length` zeros.
    pub fn zeroed<T: Pod>(&self, length: usize) -> Buffer<T> {
        Buffer { gpu: self.clone(), length, address: OnceLock::new(), values: PhantomData }
    }

    /// The first `length` values of `buffer`. If it is too short, a longer one of zeros takes its place.
    pub fn room<'a, T: Pod>(&self, buffer: &'a mut Buffer<T>, length: usize) -> &'a mut Slice<T> {
        if buffer.len() < length {
            *buffer = self.zeroed(length + length / 4);
        }
        &mut buffer[..length]
    }

    /// `length` zeros on the host.
    pub fn pinned(&self, length: usize) -> Pinned {
        let start = self.attempt(|driver| driver.pin(length * size_of::<f32>())).map(<*mut u8>::cast::<f32>);
        // SAFETY: the driver has given that many bytes, aligned to a page.
        let zeroed = |start: *mut f32| unsafe {
            start.write_bytes(0, length);
            slice::from_raw_parts_mut(start, length)
        };
        Pinned { gpu: self.clone(), values: start.map(zeroed).unwrap_or_default().into() }
    }

    /// A copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Buffer<T> {
        let mut buffer = self.zeroed(values.len());
        self.write(&mut buffer, values);
        buffer
    }

    /// A copy of `values`, once all earlier work is done.
    pub fn download<T: Pod>(&self, values: &Slice<T>) -> Vec<T> {
        let mut copy = vec![T::zeroed(); values.len()];
        self.read(values, &mut copy);
        copy
    }

    /// Copies from the host.
    pub fn write<T: Pod>(&self, to: &mut Slice<T>, from: &[T]) {
        self.unless_empty([to.len(), from.len()], |driver| {
            driver.write(to.address(), bytemuck::cast_slice(from))
        });
    }

    /// Copies to the host, once all earlier work is done.
    pub fn read<T: Pod>(&self, from: &Slice<T>, to: &mut [T]) {
        self.unless_empty([to.len(), from.len()], |driver| {
            driver.read(from.address(), bytemuck::cast_slice_mut(to))
        });
    }

    /// Copies from `source`, which may be this device, after the earlier work of both.
    pub fn copy<T>(&self, to: &mut Slice<T>, (source, from): (&Self, &Slice<T>)) {
        let (context, bytes) = (source.driver.context(), from.len() * size_of::<T>());
        self.unless_empty([to.len(), from.len()], |driver| {
            driver.copy(to.address(), from.address(), context, bytes)
        });
    }

    /// Sets all bits to zero.
    pub fn clear<T>(&self, values: &mut Slice<T>) {
        self.unless_empty([values.len(); 2], |driver| {
            driver.clear(values.address(), values.len() * size_of::<T>())
        });
    }

    fn unless_empty(&self, lengths: [usize; 2], call: impl FnOnce(&dyn Driver) -> Result<(), crate::Error>) {
        assert_eq!(lengths[0], lengths[1]);
        if lengths[0] > 0 {
            self.attempt(call);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_has_the_address_of_its_first_value() {
        let whole = Slice::<f32>::at(4096, 10);
        let places = [&whole[3..5], &whole[..2], &whole[4..][1..]].map(|part| (part.address(), part.len()));
        assert_eq!(places, [(4108, 2), (4096, 2), (4116, 5)]);
    }

    #[test]
    #[should_panic(expected = "out of range")]
    fn a_part_lies_within_the_whole() {
        let _ = &Slice::<f32>::at(4096, 10)[..11];
    }
}
