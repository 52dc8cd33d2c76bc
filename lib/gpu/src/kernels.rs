//! Compiling and launching kernels.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::driver::{Argument, Handle, Rounding};
use crate::{Error, Gpu, Slice};

impl<T> From<&Slice<T>> for Argument {
    fn from(slice: &Slice<T>) -> Self {
        Self([slice.address(), slice.len() as u64])
    }
}

impl From<&Argument> for Argument {
    fn from(argument: &Argument) -> Self {
        *argument
    }
}

macro_rules! scalars {
    ($($type:ty => |$value:ident| $bits:expr),+) => {$(
        impl From<&$type> for Argument {
            fn from(&$value: &$type) -> Self {
                Self([$bits, 0])
            }
        }
    )+};
}

// CUDA runs only on little-endian hosts, where a narrow value is the first bytes of a wide one.
scalars!(
    usize => |value| value as u64, u64 => |value| value, bool => |value| value.into(),
    f32 => |value| value.to_bits().into(), f64 => |value| value.to_bits()
);

/// The kernels of one source on one device.
pub struct Module {
    gpu: Gpu,
    handle: Handle,
    kernels: Mutex<HashMap<&'static str, Handle>>,
}

impl Gpu {
    /// Compiles `source` after the prelude, or takes it from the user's cache.
    pub fn compile(&self, source: &str, rounding: Rounding) -> Result<Module, Error> {
        let handle = self.driver.load(&[include_str!("prelude.cuh"), source].concat(), rounding)?;
        Ok(Module { gpu: self.clone(), handle, kernels: Mutex::default() })
    }
}

impl Module {
    /// Its device.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Runs a grid of `blocks`, unless it is empty. [`launch!`](crate::launch) is shorter.
    ///
    /// # Safety
    /// The `arguments` must have the types of the kernel's parameters, and with them it must index only within
    /// their slices. A real device checks neither; the emulator checks the indices.
    pub unsafe fn launch(&self, name: &'static str, blocks: [usize; 2], arguments: &[Argument]) {
        if blocks.contains(&0) {
            return;
        }
        self.gpu.attempt(|driver| {
            let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
            let kernel =
                kernels.get(name).map_or_else(|| driver.kernel(self.handle, name), |&kernel| Ok(kernel))?;
            kernels.insert(name, kernel);
            driver.launch((name, kernel), blocks, arguments)
        });
    }
}

/// `launch!(module, kernel[blocks_x, blocks_y](arguments…))`. Slices are given as places, such as `*buffer`.
///
/// It is `unsafe`, as [`Module::launch`] is.
#[macro_export]
macro_rules! launch {
    ($module:expr, $kernel:ident[$x:expr]($($argument:expr),* $(,)?)) => {
        $crate::launch!($module, $kernel[$x, 1]($($argument),*))
    };
    ($module:expr, $kernel:ident[$x:expr, $y:expr]($($argument:expr),* $(,)?)) => {
        $module.launch(stringify!($kernel), [$x, $y], &[$($crate::Argument::from(&$argument)),*])
    };
}
