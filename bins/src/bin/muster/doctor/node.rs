//! The store, the secret, the devices and the libraries of this node.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{SystemTime, UNIX_EPOCH};

use muster::search::cures::explain;
use muster::search::variable;
use muster_cpu::Simd;
use muster_formats::folders::{self, Purpose};
use muster_gpu::{Error as GpuError, Gpu, Rounding};
use muster_quant::Runtime;
use muster_study::store::{Address, Health};

use super::Finding;
use super::State::{Absent, Broken, Poor};

/// Seconds. Leases bear any difference, but it delays taking them over on some file systems.
const USUAL_SKEW: f64 = 10.0;
const ENOUGH_BYTES: u64 = 1_000_000_000;

pub fn store(text: &str) -> Vec<Finding> {
    let examined = Address::parse(text)
        .and_then(|address| Ok((address.open(std::sync::Arc::new(|_| ()))?.examine()?, address)));
    let (Health { is_exclusive, now, free_bytes }, address) = match examined {
        Ok(examined) => examined,
        Err(error) => return vec![Finding::fault("store", Broken, explain(&error))],
    };
    let claims = match is_exclusive {
        true => Finding::ok("store", format!("{address} gives each name to one claim alone")),
        false => Finding::fault(
            "store",
            Broken,
            format!("{address} gives one name to two claims; use NFS 3 or later, or MongoDB"),
        ),
    };
    let skew = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() - now;
    let clocks = format!("this node's clock is {:.1} s from the store's", skew.abs());
    let clock = match skew.abs() <= USUAL_SKEW {
        true => Finding::ok("clock", clocks),
        false => Finding::fault("clock", Poor, format!("{clocks}; run NTP on both")),
    };
    let space = free_bytes.map(|free| {
        let found = format!("the store has {:.1} GB free", free as f64 / 1e9);
        match free >= ENOUGH_BYTES {
            true => Finding::ok("space", found),
            false => {
                Finding::fault("space", Poor, format!("{found}; free some with `tpe-study gc --keep-best 3`"))
            }
        }
    });
    [claims, clock].into_iter().chain(space).collect()
}

pub fn secret() -> Finding {
    const CURE: &str =
        "for --nodes across hosts, put the same random text in ~/.config/muster/secret on each";
    if variable("MUSTER_SECRET").is_some_and(|text| !text.trim().is_empty()) {
        return Finding::ok("secret", "MUSTER_SECRET is set");
    }
    let path = folders::of_user(Purpose::Config).map(|folder| folder.join("secret"));
    let Some(path) = path.filter(|path| path.exists()) else {
        return Finding::fault("secret", Absent, format!("there is none; {CURE}"));
    };
    let name = path.display();
    let read = muster_formats::bytes::read_at_most(&path, 1 << 20);
    match read.and_then(|text| Ok((text, fs::metadata(&path)?.permissions().mode()))) {
        Err(error) => {
            Finding::fault("secret", Broken, format!("{name}: {error}; mend it, or set MUSTER_SECRET"))
        }
        Ok((text, _)) if text.trim_ascii().is_empty() => {
            Finding::fault("secret", Broken, format!("{name} is empty; {CURE}"))
        }
        Ok((_, mode)) if mode & 0o077 != 0 => Finding::fault(
            "secret",
            Broken,
            format!("others have access to {name}; chmod 600 it, and change its text"),
        ),
        Ok(_) => Finding::ok("secret", name),
    }
}

pub fn cuda() -> Vec<Finding> {
    let opened = Gpu::visible().and_then(|count| Gpu::open(&Vec::from_iter(0..count.max(1))));
    let absent = |message| vec![Finding::fault("cuda", Absent, message)];
    let gpus = match opened {
        Ok(gpus) => gpus,
        Err(GpuError::BuiltWithoutCuda) => {
            return absent("the tools were built without CUDA; for GPUs, build them with it");
        }
        Err(GpuError::NoDriver) => return absent("NVIDIA's driver is not installed; only GPUs need it"),
        Err(GpuError::NoDevice { .. }) => return absent("no GPU is visible; check CUDA_VISIBLE_DEVICES"),
        Err(error) => return vec![Finding::fault("cuda", Broken, error)],
    };
    let library = |check, state, outcome: Result<(), GpuError>| {
        outcome.map_or_else(|error| Finding::fault(check, state, error), |()| Finding::ok(check, "it loads"))
    };
    vec![
        Finding::ok("cuda", Vec::from_iter(gpus.iter().map(Gpu::name)).join(", ")),
        library("nvrtc", Broken, gpus.iter().try_for_each(|gpu| gpu.compile("", Rounding::Fused).map(drop))),
        library("cublas", Absent, gpus[0].load_products()),
        library("nccl", Absent, gpus[0].load_ring()),
    ]
}

pub fn onnx_runtime(started: &muster_quant::Result<Runtime>) -> Finding {
    match started {
        Ok(_) => Finding::ok("onnxruntime", "it loads"),
        Err(error) => Finding::fault(
            "onnxruntime",
            if variable("ORT_DYLIB_PATH").is_some() { Broken } else { Absent },
            error,
        ),
    }
}

pub fn vectors() -> Finding {
    match Simd::fastest() {
        Simd::Portable => {
            let cure = "use a processor with AVX2, or let the virtual machine pass it through";
            Finding::fault("vectors", Poor, format!("only the portable kernels run here; {cure}"))
        }
        fastest => Finding::ok("vectors", fastest.name()),
    }
}
