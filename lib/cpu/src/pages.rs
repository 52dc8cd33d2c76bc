//! Long arrays on huge pages. Trees visit rows in scattered order and products stride, which small pages make slow.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

/// An array that starts on a page, and so on a cache line.
#[derive(Debug)]
pub struct Pages<T> {
    map: MmapMut,
    element: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    /// `length` zeros, which take no memory until they are written.
    pub fn zeroed(length: usize) -> Self {
        let layout = Layout::array::<T>(length).expect("the array fits in memory");
        let map = MmapMut::map_anon(layout.size()).unwrap_or_else(|_| handle_alloc_error(layout));
        // Only a hint: small pages give the same result.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Self { map, element: PhantomData }
    }

    /// A copy of `values`.
    pub fn copy_of(values: &[T]) -> Self {
        let mut copy = Self::zeroed(values.len());
        copy.copy_from_slice(values);
        copy
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}
