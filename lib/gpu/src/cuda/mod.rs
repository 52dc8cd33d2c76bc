//! The calls to NVIDIA's libraries. Device addresses are only numbers to the host, so a wrong one can fail a call,
//! but cannot harm this process's memory.

mod nccl;
mod nvrtc;

use std::ffi::{CStr, CString, c_int, c_void};
use std::fmt::Debug;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cudarc::cublas::sys as blas;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use crate::driver::{Address, Driver, Gemm, Handle, Properties, RingId};
use crate::{Argument, Error, Precision, Rounding, THREADS};

/// Copies of up to this many bytes from the host are queued.
const FEW_BYTES: usize = 64 << 10;

/// A stream beside the default one, and the event by which each waits for the other.
#[derive(Clone, Copy)]
struct Side {
    stream: Handle,
    event: Handle,
}

struct Device {
    number: usize,
    context: Handle,
    /// Such as 90.
    capability: c_int,
    products: Mutex<Option<Handle>>,
    /// NCCL writes it when a group ends.
    ring: AtomicPtr<c_void>,
    side: OnceLock<Result<Side, Error>>,
}

fn failure(number: usize, call: &str, reason: impl Debug) -> Error {
    Error::Call { number, call: call.to_owned(), reason: format!("{reason:?}") }
}

/// Calls the driver for device `$number`.
macro_rules! call {
    ($number:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: the driver is loaded. Host pointers are to locals of the right type, or to slices with their length.
        let status = unsafe { sys::$function($($argument),*) };
        if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure($number, stringify!($function), status)) }
    }};
}

pub fn has_driver() -> bool {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    unsafe { sys::is_culib_present() }
}

/// A failure names the device `number`.
pub fn visible(number: usize) -> Result<usize, Error> {
    if !has_driver() {
        return Err(Error::NoDriver);
    }
    let mut visible = 0;
    // SAFETY: the driver is loaded.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_SUCCESS => call!(number, cuDeviceGetCount(&mut visible))?,
        CUresult::CUDA_ERROR_NO_DEVICE => {}
        CUresult::CUDA_ERROR_STUB_LIBRARY => return Err(Error::NoDriver),
        status => return Err(failure(number, "cuInit", status)),
    }
    Ok(visible as usize)
}

pub fn open(number: usize) -> Result<(Arc<dyn Driver>, Properties), Error> {
    let visible = visible(number)?;
    if number >= visible {
        return Err(Error::NoDevice { number, visible });
    }
    let (mut device, mut context, mut name) = (0, ptr::null_mut(), [0u8; 256]);
    call!(number, cuDeviceGet(&mut device, number as c_int))?;
    call!(number, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
    call!(number, cuDevicePrimaryCtxRetain(&mut context, device))?;
    let attribute = |which| {
        let mut value = 0;
        call!(number, cuDeviceGetAttribute(&mut value, which, device)).map(|()| value)
    };
    let capability = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let properties = Properties {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        processors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
    };
    let (context, products, ring) = (context as Handle, Mutex::default(), AtomicPtr::default());
    Ok((Arc::new(Device { number, context, capability, products, ring, side: OnceLock::new() }), properties))
}

impl Device {
    /// Makes it the calling thread's device, and returns its number.
    fn enter(&self) -> Result<usize, Error> {
        call!(self.number, cuCtxSetCurrent(self.context as _)).map(|()| self.number)
    }

    fn side(&self) -> Result<Side, Error> {
        let create = || {
            let (number, mut stream, mut event) = (self.enter()?, ptr::null_mut(), ptr::null_mut());
            call!(number, cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
            call!(number, cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            Ok(Side { stream: stream as Handle, event: event as Handle })
        };
        self.side.get_or_init(create).clone()
    }

    /// Makes the later work of one stream wait for what is in another now. The default stream is 0.
    fn order(&self, earlier: Handle, later: Handle) -> Result<(), Error> {
        let (number, event) = (self.enter()?, self.side()?.event);
        call!(number, cuEventRecord(event as _, earlier as _))?;
        call!(number, cuStreamWaitEvent(later as _, event as _, 0))
    }

    fn check_products(&self, call: &str, status: blas::cublasStatus_t) -> Result<(), Error> {
        match status {
            blas::cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
            blas::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => Err(self.out_of_memory(1)),
            _ => Err(failure(self.number, call, status)),
        }
    }

    fn out_of_memory(&self, wanted: usize) -> Error {
        let (mut free, mut total) = (0, 0);
        let _ = call!(self.number, cuMemGetInfo_v2(&mut free, &mut total));
        Error::OutOfMemory { number: self.number, wanted, free, total }
    }
}

impl Driver for Device {
    fn allocate(&self, bytes: usize) -> Result<Address, Error> {
        let (number, mut address) = (self.enter()?, 0);
        // SAFETY: it writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) } {
            CUresult::CUDA_SUCCESS => Ok(address),
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(self.out_of_memory(bytes)),
            status => Err(failure(number, "cuMemAlloc", status)),
        }
    }

    fn free(&self, address: Address) {
        // Kernels that use it may still be queued.
        let _ = self.enter().and_then(|number| call!(number, cuStreamSynchronize(ptr::null_mut())));
        let _ = call!(self.number, cuMemFree_v2(address));
    }

    fn pin(&self, bytes: usize) -> Result<*mut u8, Error> {
        let (number, mut memory) = (self.enter()?, ptr::null_mut());
        call!(number, cuMemHostAlloc(&mut memory, bytes, sys::CU_MEMHOSTALLOC_PORTABLE))
            .map(|()| memory.cast())
    }

    fn unpin(&self, memory: *mut u8) {
        let _ = self.enter().and_then(|number| call!(number, cuMemFreeHost(memory.cast())));
    }

    fn clear(&self, address: Address, bytes: usize) -> Result<(), Error> {
        let number = self.enter()?;
        call!(number, cuMemsetD8Async(address, 0, bytes, ptr::null_mut()))
    }

    fn write(&self, address: Address, bytes: &[u8]) -> Result<(), Error> {
        let number = self.enter()?;
        if bytes.len() > FEW_BYTES {
            return call!(number, cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()));
        }
        // The driver takes a copy of pageable memory before it returns, but would read pinned memory later.
        let pageable = bytes.to_vec();
        call!(number, cuMemcpyHtoDAsync_v2(address, pageable.as_ptr().cast(), bytes.len(), ptr::null_mut()))
    }

    fn read(&self, address: Address, bytes: &mut [u8]) -> Result<(), Error> {
        let number = self.enter()?;
        call!(number, cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, bytes.len()))
    }

    fn copy(&self, to: Address, from: Address, source: Handle, bytes: usize) -> Result<(), Error> {
        let number = self.enter()?;
        match source == self.context {
            true => call!(number, cuMemcpyDtoDAsync_v2(to, from, bytes, ptr::null_mut())),
            false => call!(number, cuMemcpyPeer(to, self.context as _, from, source as _, bytes)),
        }
    }

    fn context(&self) -> Handle {
        self.context
    }

    fn reach(&self, other: usize, peer: Handle) -> Result<(), Error> {
        let (number, mut devices, mut is_possible) = (self.enter()?, [0; 2], 0);
        call!(number, cuDeviceGet(&mut devices[0], number as c_int))?;
        call!(number, cuDeviceGet(&mut devices[1], other as c_int))?;
        call!(number, cuDeviceCanAccessPeer(&mut is_possible, devices[0], devices[1]))?;
        // SAFETY: it takes no pointer of the host's.
        match (is_possible != 0).then(|| unsafe { sys::cuCtxEnablePeerAccess(peer as _, 0) }) {
            None
            | Some(
                CUresult::CUDA_SUCCESS
                | CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
                | CUresult::CUDA_ERROR_TOO_MANY_PEERS,
            ) => Ok(()),
            Some(status) => Err(failure(number, "cuCtxEnablePeerAccess", status)),
        }
    }

    fn load(&self, source: &str, rounding: Rounding) -> Result<Handle, Error> {
        let image = nvrtc::compile(source, self.capability, rounding)?;
        let (number, mut module) = (self.enter()?, ptr::null_mut());
        call!(number, cuModuleLoadData(&mut module, image.as_ptr().cast())).map(|()| module as Handle)
    }

    fn kernel(&self, module: Handle, name: &str) -> Result<Handle, Error> {
        let (number, mut kernel, name) =
            (self.enter()?, ptr::null_mut(), CString::new(name).expect("it is a word"));
        call!(number, cuModuleGetFunction(&mut kernel, module as _, name.as_ptr())).map(|()| kernel as Handle)
    }

    fn launch(
        &self,
        (name, kernel): (&str, Handle),
        blocks: [usize; 2],
        arguments: &[Argument],
    ) -> Result<(), Error> {
        let (number, mut pointers) = (self.enter()?, [ptr::null_mut::<c_void>(); 32]);
        for (pointer, argument) in pointers[..arguments.len()].iter_mut().zip(arguments) {
            *pointer = ptr::from_ref(argument).cast_mut().cast();
        }
        let [x, y] = blocks.map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        let (stream, extra) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the driver reads at most 16 bytes at each pointer, and all kernels take as many as they are given.
        match unsafe {
            sys::cuLaunchKernel(
                kernel as _,
                x,
                y,
                1,
                THREADS as u32,
                1,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                extra,
            )
        } {
            CUresult::CUDA_SUCCESS => Ok(()),
            status => Err(failure(number, &format!("the kernel {name}"), status)),
        }
    }

    fn load_products(&self) -> Result<(), Error> {
        let mut products = self.products.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        if !unsafe { blas::is_culib_present() } {
            return Err(Error::NoLibrary {
                name: "cuBLAS",
                file: "libcublas.so.12 or .13",
                package: "nvidia-cublas-cu12",
            });
        }
        let mut handle = ptr::null_mut();
        self.enter()?;
        // SAFETY: the library is there, and writes one handle.
        self.check_products("cublasCreate", unsafe { blas::cublasCreate_v2(&mut handle) })?;
        *products = Some(handle as Handle);
        Ok(())
    }

    fn multiply(&self, Gemm { sizes, factors, output, adds, precision }: Gemm) -> Result<(), Error> {
        use blas::cublasComputeType_t::*;
        use blas::cublasOperation_t::*;
        let handle = self.products.lock().unwrap_or_else(PoisonError::into_inner).expect("cuBLAS was loaded");
        let count =
            |count: usize| c_int::try_from(count).expect("a matrix has fewer than 2^31 rows and columns");
        let [m, n, k] = sizes.map(count);
        let [(a, lda, of_a), (b, ldb, of_b)] = factors.map(|(address, leading, is_transposed)| {
            (address as *const c_void, count(leading), if is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N })
        });
        let compute = match precision {
            Precision::Float32 => CUBLAS_COMPUTE_32F,
            Precision::TensorFloat32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            Precision::BFloat16 => CUBLAS_COMPUTE_32F_FAST_16BF,
        };
        let (scales, float) = ([1.0, f32::from(adds)], blas::cudaDataType::CUDA_R_32F);
        let [alpha, beta] = scales.each_ref().map(|scale| ptr::from_ref(scale).cast());
        let algorithm = blas::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT;
        self.enter()?;
        // SAFETY: the only host pointers are to the two scales, which are `f32` as these compute types demand.
        let status = unsafe {
            blas::cublasGemmEx(
                handle as _,
                of_a,
                of_b,
                m,
                n,
                k,
                alpha,
                a,
                float,
                lda,
                b,
                float,
                ldb,
                beta,
                output as _,
                float,
                m,
                compute,
                algorithm,
            )
        };
        self.check_products("cublasGemmEx", status)
    }

    fn load_ring(&self) -> Result<(), Error> {
        nccl::load()
    }

    fn new_ring_id(&self) -> Result<RingId, Error> {
        nccl::new_id(self.enter()?)
    }

    fn group(&self, is_start: bool) -> Result<(), Error> {
        nccl::group(self.number, is_start)
    }

    fn join_ring(&self, id: RingId, rank: usize, size: usize) -> Result<(), Error> {
        nccl::join(self.enter()?, &self.ring, id, [rank, size])
    }

    fn sum_in_ring(
        &self,
        address: Address,
        count: usize,
        is_float: bool,
        is_aside: bool,
    ) -> Result<(), Error> {
        let stream = if is_aside { self.side()?.stream } else { 0 };
        if is_aside {
            self.order(0, stream)?;
        }
        nccl::sum(self.enter()?, &self.ring, (address, count), is_float, stream)
    }

    fn rejoin(&self) -> Result<(), Error> {
        self.order(self.side()?.stream, 0)
    }
}
