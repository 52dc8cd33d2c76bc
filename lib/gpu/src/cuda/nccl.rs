//! NCCL. It is loaded here, as `cudarc` does not look for the name under which it is installed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::{Library, Symbol};

use crate::Error;
use crate::driver::{Address, Handle, RingId};

const FILE: &str = "libnccl.so.2";
/// The numbers of `nccl.h`.
const SUM: c_int = 0;
const INT64: c_int = 4;
const FLOAT32: c_int = 7;

#[repr(C)]
struct UniqueId(RingId);

/// # Safety
/// `F` is the type that `nccl.h` gives the function.
unsafe fn function<F>(name: &str) -> Result<Symbol<'static, F>, Error> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    // SAFETY: loading NVIDIA's library runs only its own initialisers, and the caller vouches for the type.
    let found = unsafe {
        LIBRARY.get_or_init(|| Library::new(FILE).ok()).as_ref().and_then(|nccl| nccl.get(name).ok())
    };
    found.ok_or(Error::NoLibrary { name: "NCCL", file: FILE, package: "nvidia-nccl-cu12" })
}

fn check(number: usize, call: &str, status: c_int) -> Result<(), Error> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: this is its type, and it returns a constant string for any status.
    let reason = unsafe {
        CStr::from_ptr(function::<unsafe extern "C" fn(c_int) -> *const c_char>("ncclGetErrorString")?(
            status,
        ))
    };
    let reason = format!("{reason:?}, of which NCCL_DEBUG=WARN tells more");
    Err(Error::Call { number, call: call.to_owned(), reason })
}

pub fn load() -> Result<(), Error> {
    // SAFETY: this is its type.
    unsafe { function::<unsafe extern "C" fn() -> c_int>("ncclGroupStart") }.map(drop)
}

pub fn new_id(number: usize) -> Result<RingId, Error> {
    let (name, mut id) = ("ncclGetUniqueId", UniqueId([0; _]));
    // SAFETY: this is its type, and it writes one id.
    let status = unsafe { function::<unsafe extern "C" fn(*mut UniqueId) -> c_int>(name)?(&mut id) };
    check(number, name, status).map(|()| id.0)
}

pub fn group(number: usize, is_start: bool) -> Result<(), Error> {
    let name = if is_start { "ncclGroupStart" } else { "ncclGroupEnd" };
    // SAFETY: this is the type of both.
    check(number, name, unsafe { function::<unsafe extern "C" fn() -> c_int>(name)?() })
}

pub fn join(
    number: usize,
    ring: &AtomicPtr<c_void>,
    id: RingId,
    [rank, size]: [usize; 2],
) -> Result<(), Error> {
    type Function = unsafe extern "C" fn(*mut *mut c_void, c_int, UniqueId, c_int) -> c_int;
    let name = "ncclCommInitRank";
    // SAFETY: this is its type. It writes one pointer, to a device that outlives the group.
    check(number, name, unsafe {
        function::<Function>(name)?(ring.as_ptr(), size as c_int, UniqueId(id), rank as c_int)
    })
}

pub fn sum(
    number: usize,
    ring: &AtomicPtr<c_void>,
    (address, count): (Address, usize),
    is_float: bool,
    stream: Handle,
) -> Result<(), Error> {
    type Function = unsafe extern "C" fn(
        *const c_void,
        *mut c_void,
        usize,
        c_int,
        c_int,
        *mut c_void,
        *mut c_void,
    ) -> c_int;
    let (name, values, kind) =
        ("ncclAllReduce", address as *mut c_void, if is_float { FLOAT32 } else { INT64 });
    let (ring, stream) = (ring.load(Ordering::Relaxed), stream as *mut c_void);
    // SAFETY: this is its type, and the only host pointer is NCCL's own.
    check(number, name, unsafe {
        function::<Function>(name)?(values, values, count, kind, SUM, ring, stream)
    })
}
