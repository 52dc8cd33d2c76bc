//! Memory for floats.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// Zeroed floats, aligned for any vector. A part that is never touched costs no memory.
#[derive(Debug)]
pub struct Buffer {
    map: MmapMut,
    length: usize,
}

impl Buffer {
    /// `length` zeros.
    pub fn zeroed(length: usize) -> Self {
        let bytes = length.max(1) * size_of::<f32>();
        let map =
            MmapMut::map_anon(bytes).unwrap_or_else(|error| panic!("cannot get {bytes} bytes: {error}"));
        // Products stride over many pages. It is only advice, and some systems do not take it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Self { map, length }
    }

    /// A copy of `values`.
    pub fn copy_of(values: &[f32]) -> Self {
        let mut buffer = Self::zeroed(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.map)[..self.length]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.map)[..self.length]
    }
}
