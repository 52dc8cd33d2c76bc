//! Finds and loads ONNX Runtime's shared library.

use std::env;
use std::path::{Path, PathBuf};

use ort::environment::Environment;
use ort::logging::LogLevel;

use crate::{Error, Result};

const NAME: &str = "libonnxruntime.so";
/// A system has the bare name only with the files for developers.
const SONAME: &str = "libonnxruntime.so.1";
/// The library reads this as it is loaded.
const NO_TELEMETRY: &str = "ORT_DISABLE_TELEMETRY";

fn missing(reason: impl ToString) -> Error {
    Error::NoRuntime { reason: reason.to_string() }
}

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
            file.map(Some).ok_or_else(|| missing(format!("there is no {NAME} in {}", folder.display())))
        }
        Some(file) => Ok(Some(file.canonicalize().unwrap_or(file))),
        None => {
            let program = env::current_exe().unwrap_or_default();
            Ok(["", "../lib"].iter().find_map(|folder| within(&program.parent()?.join(folder))))
        }
    }
}

#[allow(unsafe_code)]
pub fn load() -> Result<Environment> {
    if env::var_os(NO_TELEMETRY).is_none_or(|value| value != "1") {
        if !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
            return Err(Error::Telemetry);
        }
        // SAFETY: this is the only thread, so none reads the environment meanwhile.
        unsafe { env::set_var(NO_TELEMETRY, "1") };
    }
    let builder = match locate()? {
        Some(file) => ort::init_from(file),
        None => ort::init_from(SONAME).or_else(|error| ort::init_from(NAME).map_err(|_| error)),
    };
    let environment = builder.map_err(missing)?.with_telemetry(false).build().map_err(missing)?;
    // Its errors come back from the calls, and would be printed twice.
    environment.set_log_level(LogLevel::Fatal);
    Ok(environment)
}
