//! From source to an image for one device. That takes seconds, so images are kept in the user's cache.

use std::ffi::{CString, c_int};
use std::fs;
use std::path::PathBuf;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;
use muster_formats::{atomic, folders, sealed};
use sha2::{Digest, Sha256};

use crate::{Error, Rounding};

const CACHED: sealed::Format = sealed::Format { magic: b"MUSTER KERNELS\n", version: 1 };

/// Machine code if NVRTC knows the device. Else PTX for the latest that it knows, which the driver compiles on.
pub fn compile(source: &str, capability: c_int, rounding: Rounding) -> Result<Vec<u8>, Error> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoLibrary {
            name: "NVRTC",
            file: "libnvrtc.so.12 or .13",
            package: "nvidia-cuda-nvrtc-cu12",
        });
    }
    let fault = |log: String| Error::Compilation { target: format!("sm_{capability}"), log };
    let (version, known) = describe().map_err(|error| fault(error.to_string()))?;
    let nearest = known.into_iter().filter(|&known| known <= capability).max();
    let nearest = nearest.ok_or_else(|| fault(format!("version {} knows only later ones", version[0])))?;
    let options = [
        format!("--gpu-architecture={}_{nearest}", if nearest == capability { "sm" } else { "compute" }),
        format!("--fmad={}", rounding == Rounding::Fused),
        "--std=c++17".to_owned(),
    ];
    let path = cache_path(&format!("{version:?}{options:?}{source}"));
    if let Some(image) = path.as_ref().and_then(|path| CACHED.open(&fs::read(path).ok()?).ok()) {
        return Ok(image);
    }
    let image = build(source, &options, nearest == capability).map_err(fault)?;
    if let Some(path) = path {
        let _ = fs::create_dir_all(atomic::folder_of(&path))
            .and_then(|()| atomic::write(&path, &CACHED.seal(&image)));
    }
    Ok(image)
}

fn cache_path(key: &str) -> Option<PathBuf> {
    let name = String::from_iter(Sha256::digest(key)[..16].iter().map(|byte| format!("{byte:02x}")));
    Some(folders::of_user(folders::Purpose::Cache)?.join("kernels").join(name))
}

/// NVRTC's version, and the capabilities that it compiles for.
fn describe() -> Result<([c_int; 2], Vec<c_int>), NvrtcError> {
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: the library is there. It writes three numbers, and then as many as it has said.
    unsafe {
        sys::nvrtcVersion(&mut major, &mut minor).result()?;
        sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut known = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result().map(|()| ([major, minor], known))
    }
}

fn build(source: &str, options: &[String], is_machine_code: bool) -> Result<Vec<u8>, String> {
    let source = CString::new(source).expect("the source is text");
    let program = result::create_program(&source, Some(c"kernels.cu")).map_err(|error| error.to_string())?;
    // SAFETY: the program and its source live until it is destroyed here, and each buffer has the size that NVRTC gave.
    unsafe {
        let image = result::compile_program(program, options).and_then(|()| {
            if !is_machine_code {
                return Ok(bytemuck::cast_slice(&result::get_ptx(program)?).to_vec());
            }
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut image = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast()).result().map(|()| image)
        });
        let log = result::get_program_log(program).unwrap_or_default();
        let _ = result::destroy_program(program);
        let log = String::from_utf8_lossy(bytemuck::cast_slice(&log)).replace('\0', "");
        image
            .map_err(|error| format!("{error} {}", Vec::from_iter(log.split_whitespace().take(80)).join(" ")))
    }
}
