//! The GPU back ends, as the tools run them: with the real NVRTC, and a stand-in for the driver, cuBLAS and NCCL.
#![cfg(feature = "cuda")]

use std::sync::OnceLock;

use muster_testing::scratch::Scratch;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const EMULATOR: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/emulator");
const FIT: &str =
    "pgbm-fit --train credit.csv --target Price --n-estimators 2 --variance leaves --model model";
const STEP: &str = "nmt-step --config v1.yml --after 1u --model model.safetensors";
const TRANSLATE: &str =
    "nmt-translate --model post.npz --vocabs words.yml words.yml --input pairs.src --output out";

fn nvrtc() -> String {
    format!("{ROOT}/.tools/nvrtc/nvidia/cuda_nvrtc/lib")
}

/// The start of a shell line on a machine with four emulated GPUs. The kernels are compiled anew for each test run.
fn emulated() -> &'static str {
    static SETTINGS: OnceLock<String> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        Scratch::empty()
            .exits(0, &format!("rm -rf {EMULATOR}/muster; {ROOT}/lib/gpu/emulator/build {EMULATOR}"));
        format!(
            "export LD_LIBRARY_PATH={EMULATOR}:{} XDG_CACHE_HOME={EMULATOR} EMULATED_GPUS=4 GPUS=4;",
            nvrtc()
        )
    })
}

#[track_caller]
fn compare(case: &str) {
    let (printed, _) =
        Scratch::empty().exits(0, &format!("{} {ROOT}/scripts/lib/gpu-comparisons.sh {case}", emulated()));
    assert_eq!(printed, format!("passed: {case}\n"));
}

fn with_inputs() -> Scratch {
    let scratch = Scratch::empty();
    scratch.exits(0, "cp $TESTDATA/credit.csv $TESTDATA/transformer/{v1.yml,post.npz,pairs.*,words.yml} .");
    scratch
}

#[test]
fn emulated_trees_have_the_cpus_bytes() {
    compare("trees");
}

#[test]
fn emulated_losses_have_the_cpus_bytes() {
    compare("losses");
}

#[test]
fn emulated_gradients_are_pytorchs() {
    compare("gradients");
}

#[test]
fn emulated_updates_are_the_cpus_and_resume_bit_for_bit() {
    compare("updates");
}

#[test]
fn emulated_decoding_is_the_cpus() {
    compare("decoding");
}

#[cfg(feature = "mpi")]
#[test]
fn emulated_gpus_sum_through_mpi_and_nccl() {
    compare("boosting_on_two_gpus");
    compare("translation_on_two_gpus");
}

#[test]
fn emulated_histograms_stay_on_the_device_and_gradients_pass_between_peers() {
    let scratch = with_inputs();
    let count = |line: &str, name: &str| {
        let counted =
            format!("{} rm -f counts; EMULATED_COUNTS=counts {line} >/dev/null; cat counts", emulated());
        let counts: serde_json::Value = serde_json::from_str(&scratch.exits(0, &counted).0).unwrap();
        counts[name].as_u64().unwrap()
    };
    let table = "awk 'BEGIN { for (i = 0; i < 600; i++) { for (j = 0; j < 20; j++) printf \"%s,\", (i ? rand() : \"x\" j); print (i ? rand() : \"y\") } }' >t.csv";
    scratch.exits(0, table);
    // Two trees of 8 leaves search 26 leaves, each of which has 20 features of 256 bins.
    let fit = "pgbm-fit --train t.csv --target y --n-estimators 2 --max-leaves 8 --variance leaves --model model -d gpu";
    assert!(count(fit, "bytes_to_host") < 26 * 2 * 256 * 8);
    assert!(count(&format!("{STEP} --devices 0 1"), "bytes_between_peers") > 0);
}

/// The others run on sm_90. A device that is newer than NVRTC gets PTX.
#[test]
fn emulated_devices_get_every_kernel_for_sm_80_and_for_a_later_one() {
    let scratch = with_inputs();
    for capability in [80, 990] {
        let settings = format!("{} export EMULATED_CAPABILITY={capability};", emulated());
        scratch.exits(0, &format!("{settings} {FIT} -d gpu && {STEP} --restart --devices 0"));
    }
}

#[test]
fn emulated_failures_get_one_message_and_write_nothing() {
    let scratch = with_inputs();
    for line in [format!("{FIT} -d gpu"), format!("{STEP} --devices 0"), format!("{TRANSLATE} --devices 0")] {
        scratch
            .refuses(&format!("{} EMULATED_GPUS=0 {line}", emulated()), "GPU 0 is needed, but 0 are visible");
        let troubles = [("BYTES=4000", "not enough memory"), ("BYTES=150000", "not enough memory")];
        for (trouble, words) in
            troubles.into_iter().chain(["FAULT=1", "FAULT=9", "FAULT=30"].map(|at| (at, "LAUNCH_FAILED")))
        {
            let (_, notes) = scratch.exits(1, &format!("{} EMULATED_{trouble} {line}", emulated()));
            assert_eq!(notes.matches(words).count(), 1, "{trouble} {line}: {notes}");
        }
    }
    assert!(
        ["model", "model.safetensors", "model.safetensors.checkpoint", "out"]
            .iter()
            .all(|name| !scratch.path(name).exists())
    );
    scratch.refuses(&format!("{} {STEP} --devices 1 1", emulated()), "name each once");
    scratch.refuses(&format!("{FIT} -b nccl"), "add --device gpu");
    scratch
        .refuses(&format!("{} {STEP} --devices all --recipe fast", emulated()), "Muon runs only on the CPU");
    scratch.refuses(
        &format!("{} {TRANSLATE} --devices 0 --precision int8", emulated()),
        "int8 runs only on the CPU",
    );
}

#[cfg(feature = "mpi")]
#[test]
fn emulated_rank_trains_beside_one_on_the_cpu() {
    let scratch = with_inputs();
    let step = format!("{STEP} --global-batch-words 100 --optimizer sgd --learn-rate 0.1");
    scratch.exits(0, &format!("{} mpirun -n 1 {step} : -n 1 {step} --devices 0 1", emulated()));
    scratch.exits(0, &format!("{step} --model alone.safetensors && tensor-cat compare model.safetensors alone.safetensors --atol 1e-4"));
}

#[cfg(feature = "mpi")]
#[test]
fn emulated_failure_on_one_rank_ends_those_that_wait_in_nccl() {
    let scratch = with_inputs();
    let (fit, step) = (format!("{FIT} -d gpu -b nccl"), format!("{STEP} --device gpu --backend nccl"));
    let troubles = [(&fit, "BYTES=150000"), (&fit, "FAULT=9"), (&fit, "FAULT=30"), (&step, "FAULT=9")];
    for (line, trouble) in troubles {
        let ranks = format!("mpirun -n 1 {line} : -n 1 env EMULATED_{trouble} {line}");
        let (_, notes) = scratch.exits(1, &format!("{} {ranks}", emulated()));
        assert_eq!(notes.matches("GPU 1 ").count(), 1, "{trouble} {line}: {notes}");
    }
    assert!(!scratch.path("model").exists() && !scratch.path("model.safetensors").exists());
}

#[cfg(feature = "mpi")]
#[test]
fn emulated_ranks_take_the_gpus_that_slurm_shows_them() {
    let scratch = with_inputs();
    let on_two = |settings: &str| format!("{} mpirun -n 2 env {settings} {FIT} -d gpu", emulated());
    // All of the job's are visible, and NCCL would refuse one that is taken twice.
    scratch.exits(0, &(on_two("SLURM_JOB_ID=1 SLURM_GPUS_PER_TASK=1") + " -b nccl"));
    // With --gres and --gpu-bind, each task sees one.
    scratch.exits(0, &on_two("SLURM_JOB_ID=1 EMULATED_GPUS=1"));
    scratch.refuses(&on_two("EMULATED_GPUS=1"), "GPU 1 is needed, but 1 are visible");
}

#[test]
fn emulated_machines_without_cuda_or_a_part_of_it_say_which() {
    let scratch = with_inputs();
    for line in [
        format!("{FIT} -d gpu"),
        format!("{STEP} --device gpu"),
        format!("{STEP} -d 0"),
        format!("{TRANSLATE} -d 0"),
    ] {
        scratch.refuses(&line, "driver (libcuda.so.1) is not installed");
    }
    let examined = scratch.exits(0, &format!("{} muster doctor --only cuda", emulated())).0;
    assert!(examined.matches("\"ok\"").count() == 4 && examined.contains("emulated GPU 3"), "{examined}");
    let only_driver =
        format!("{} mkdir -p lib; ln -sf {EMULATOR}/libcuda.so lib; LD_LIBRARY_PATH=lib", emulated());
    assert!(
        scratch.exits(4, &format!("{only_driver} muster doctor --only cuda")).0.contains("nvidia-cuda-nvrtc")
    );
    scratch.refuses(&format!("{only_driver} {FIT} -d gpu"), "NVRTC");
    scratch.refuses(&format!("{only_driver}:{} {FIT} -d gpu -b nccl", nvrtc()), "NCCL");
    scratch.refuses(&format!("{only_driver}:{} {STEP} -d 0", nvrtc()), "cuBLAS");
    // Marian's configs name devices wherever they run.
    let (_, notes) = scratch
        .exits(0, &format!("echo 'devices: [0, 1]' >marian.yml; {STEP} --config marian.yml --threads 0"));
    assert!(notes.contains("runs on the CPU in spite of the devices"), "{notes}");
}
