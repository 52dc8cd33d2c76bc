//! The host's small lists on a device. All layers of a pass use the same few, so each is sent once.

use bytemuck::Pod;
use muster_gpu::{Argument, Buffer, Gpu};

/// More than a pass uses between two uses of one list, and than one kernel takes.
const KEPT: usize = 12;

/// The most recently used come last.
pub struct Uploads {
    gpu: Gpu,
    lists: Vec<(Vec<u8>, Buffer<u8>)>,
}

impl Uploads {
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), lists: (0..KEPT).map(|_| (Vec::new(), gpu.zeroed(0))).collect() }
    }

    /// `values` as a kernel's argument, for the next launch.
    pub fn of<T: Pod>(&mut self, values: &[T]) -> Argument {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let found = self.lists.iter().rposition(|(known, _)| known == bytes);
        self.lists[found.unwrap_or(0)..].rotate_left(1);
        let (known, buffer) = &mut self.lists[KEPT - 1];
        if found.is_none() {
            if buffer.len() < bytes.len() {
                *buffer = self.gpu.zeroed(2 * bytes.len());
            }
            bytes.clone_into(known);
            self.gpu.write(&mut buffer[..bytes.len()], bytes);
        }
        Argument::from(buffer[..bytes.len()].cast::<T>())
    }
}
