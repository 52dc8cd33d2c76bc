//! Finds and loads ONNX Runtime's shared library.

use std::env;
use std::path::{Path, PathBuf};

use ort::environment::Environment;
use ort::logging::LogLevel;

use crate::{Error, Result};

const NAME: &str = "libonnxruntime.so";
/// A system has the bare name only with the files for developers.
const SONAME: &str = "libonnxruntime.so.1";

/// The library in `folder`, which may be where pip has unpacked its makers' package.
fn within(folder: &Path) -> Option<PathBuf> {
    let folders = ["", "onnxruntime/capi", "capi"].map(|inner| folder.join(inner));
    let files = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    files.filter(|file| file.file_name().to_string_lossy().starts_with(NAME)).map(|file| file.path()).max()
}

/// `ORT_DYLIB_PATH`, else a file beside this program or in the `lib` beside its folder.
fn locate() -> Result<Option<PathBuf>> {
    match env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from) {
        Some(folder) if folder.is_dir() => {
            let file = within(&folder).and_then(|file| file.canonicalize().ok());
            file.map(Some)
                .ok_or_else(|| Error::NoRuntime(format!("there is no {NAME} in {}", folder.display())))
        }
        Some(file) => Ok(Some(file.canonicalize().unwrap_or(file))),
        None => {
            let program = env::current_exe().unwrap_or_default();
            Ok(["", "../lib"].iter().find_map(|folder| within(&program.parent()?.join(folder))))
        }
    }
}

/// # Safety
/// No other thread may be running, since this sets a variable of the environment.
#[allow(unsafe_code)]
pub unsafe fn load() -> Result<Environment> {
    // SAFETY: the caller's promise. The library reads this as it is loaded, and would else send telemetry.
    unsafe { env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    let builder = match locate()? {
        Some(file) => ort::init_from(file),
        None => ort::init_from(SONAME).or_else(|error| ort::init_from(NAME).map_err(|_| error)),
    };
    let builder = builder.map_err(|error| Error::NoRuntime(error.to_string()))?;
    let environment =
        builder.with_telemetry(false).build().map_err(|error| Error::NoRuntime(error.to_string()))?;
    // Its errors come back from the calls, and would be printed twice.
    environment.set_log_level(LogLevel::Fatal);
    Ok(environment)
}
