# shellcheck shell=bash
# Finds or installs what a build needs. Sourced by scripts/setup, scripts/demo, scripts/test and CI.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
# CI sets MUSTER_PROFILE=dev, and so reuses the tools that it has tested.
profile=${MUSTER_PROFILE:-release}
built=$target/${profile/#dev/debug}
# Filled by set_up_build.
cargo_flags=()
has_mpi=false

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo && { sudo -n true 2>/dev/null || [[ -t 0 ]]; }; then
    sudo "$@"
  else
    return 1
  fi
}

# install_packages 'DEBIAN PACKAGES' 'FEDORA PACKAGES'; fails without the right to install.
install_packages() {
  local packages
  if has apt-get; then
    read -ra packages <<<"$1"
    say "installing ${packages[*]}"
    as_root apt-get update -qq &&
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}" >/dev/null
  elif has dnf; then
    read -ra packages <<<"$2"
    say "installing ${packages[*]}"
    as_root dnf install -q -y "${packages[@]}"
  else
    return 1
  fi
}

# The mpi crate generates its bindings with libclang.
has_libclang() {
  [[ -n ${LIBCLANG_PATH:-} ]] || has llvm-config ||
    compgen -G '/usr/lib/llvm-*/lib/libclang*.so*' >/dev/null || compgen -G '/usr/lib64/libclang*.so*' >/dev/null
}

finds_mpi() {
  # Fedora keeps Open MPI off the PATH.
  if ! has mpirun && [[ -d /usr/lib64/openmpi/bin ]]; then
    export PATH=/usr/lib64/openmpi/bin:$PATH LD_LIBRARY_PATH=/usr/lib64/openmpi/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
  has mpirun && has_libclang && "${MPICC:-mpicc}" -E -x c - <<<'#include <mpi.h>' &>/dev/null
}

set_up_compilers() {
  has cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  has cargo || die "Rust is missing: install it from https://rustup.rs, then run this again"
  has cc || install_packages build-essential gcc || die "a C compiler is missing: install gcc, then run this again"
}

set_up_build() {
  set_up_compilers
  if [[ -n ${MUSTER_NO_MPI:-} ]]; then
    say "MUSTER_NO_MPI is set: building without MPI"
  elif finds_mpi || { install_packages 'libopenmpi-dev openmpi-bin libclang-dev' 'openmpi-devel clang-devel' && finds_mpi; }; then
    has_mpi=true
  else
    say "MPI or libclang is missing, and cannot be installed by this user: building without MPI."
    say "Everything runs, but the trainers use one rank. Ask for libopenmpi-dev, openmpi-bin and libclang-dev."
  fi
  $has_mpi || cargo_flags=(--no-default-features --features muster/cuda)
}

# Builds the tools, and puts them on the PATH.
build_release() {
  cargo build --profile "$profile" --locked --manifest-path "$root/Cargo.toml" "${cargo_flags[@]}"
  export PATH=$built:$PATH
}

# cargo_slim COMMAND [FLAG...]: for the tools of the first demo alone, without MongoDB, Parquet and CUDA.
# They have their own folder, so that nobody takes them for the whole tools.
cargo_slim() {
  local flags=(--bin={tpe-study,tpe-suggest,trial-run,latency-bench,trial-push,pgbm-fit,pgbm-predict,pgbm-inspect})
  ! $has_mpi || flags+=(--features mpi)
  RUSTFLAGS="${RUSTFLAGS:-} --cfg slim" cargo "$1" --locked --manifest-path "$root/bins/Cargo.toml" \
    --target-dir "$target/slim" --no-default-features "${flags[@]}" "${@:2}"
}

# python_packages FOLDER REQUIREMENTS [PIP FLAG...]: unpacks them there, unless they are there already.
python_packages() {
  ! cmp -s "$2" "$1/requirements.txt" || return 0
  python3 -m pip --version &>/dev/null || install_packages python3-pip python3-pip || return 1
  say "installing $(grep -v '^#' "$2" | xargs) from PyPI"
  rm -rf "$1" &&
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --target "$1" --requirement "$2" "${@:3}" >&2 &&
    cp "$2" "$1/requirements.txt"
}

# conda_packages FOLDER PACKAGE...: installs them there from conda-forge.
conda_packages() {
  local installer
  installer=$(command -v micromamba || command -v conda) && say "installing ${*:2} from conda-forge" &&
    "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# Links the library of Microsoft's package to where onnx-quant and onnx-eval look: the lib beside their folder.
set_up_onnx_runtime() {
  local package=$root/.tools/onnxruntime
  [[ -z ${ORT_DYLIB_PATH:-} ]] || return 0
  if ! python_packages "$package" "$root/scripts/lib/onnxruntime.txt" --no-deps --only-binary :all:; then
    say "ONNX Runtime could not be installed, which only quantisation needs: install pip, or set ORT_DYLIB_PATH"
    return 1
  fi
  mkdir -p "$target/lib" && ln -sf "$package"/onnxruntime/capi/libonnxruntime.so.* "$target/lib/libonnxruntime.so"
}

# build_static FOLDER: the five search tools with no library to load, and tpe-node.
build_static() {
  local tool stubs=$target/no-mpi
  mkdir -p "$1" "$stubs"
  # These tools call no MPI, but the linker looks for it. Empty archives save building every crate again without it.
  for tool in mpi mpich; do printf '!<arch>\n' >"$stubs/lib$tool.a"; done
  for tool in tpe-study tpe-suggest trial-run latency-bench trial-push; do
    cargo rustc --quiet --profile "$profile" --locked --manifest-path "$root/bins/Cargo.toml" "${cargo_flags[@]}" \
      --bin "$tool" -- -C target-feature=+crt-static -C strip=symbols -L "native=$stubs"
    cp "$built/$tool" "$1"
  done
  cp "$root/scripts/tpe-node" "$1"
}

# Lets mpirun start any number of ranks, as any user, and keeps it on this host.
keep_mpi_local() { export PATH=$root/scripts/lib/local-mpi:$PATH; }
