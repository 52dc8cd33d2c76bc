"""scripts/quantize beside ONNX Runtime's static and dynamic quantisers, on unseen samples.

Every model is scored and timed by ONNX Runtime's Python package with its default optimisations.
The models come from the Hugging Face hub. A workload whose data is not given is left out.
"""

import argparse
import json
import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization as peer
from safetensors.numpy import load_file, save_file

import onnx_workloads

SCRIPTS = Path(__file__).parents[1]
SIMILARITY = SCRIPTS / "metrics" / "similarity.py"
Feed = dict[str, NDArray[Any]]


def session_of(model: Path, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options)


def feeds(folder: Path, session: Any, size: int) -> Iterator[tuple[str, Feed]]:
    names = [value.name for value in session.get_inputs()]
    for file in sorted(folder.iterdir()):
        tensors = load_file(file)
        for start in range(0, len(tensors[names[0]]), size):
            yield file.name, {name: tensors[name][start : start + size] for name in names}


def outputs_of(model: Path, folder: Path) -> dict[str, NDArray[Any]]:
    session, found = session_of(model), dict[str, list[NDArray[Any]]]()
    for name, feed in feeds(folder, session, 16):
        found.setdefault(name, []).append(session.run(None, feed)[0])
    return {name: np.concatenate(batches) for name, batches in found.items()}


def score(model: Path, folder: Path) -> float:
    """Spearman's correlation, accuracy, or agreement with the float model."""
    outputs = outputs_of(model, folder)
    tensors = load_file(folder / next(iter(outputs)))
    if "pair" in tensors:
        with tempfile.TemporaryDirectory() as kept:
            for name, tokens in outputs.items():
                save_file({"last_hidden_state": tokens}, Path(kept, name))
            return float(subprocess.check_output([sys.executable, SIMILARITY, folder, kept]))
    (logits,) = outputs.values()
    if "label" not in tensors:
        (exact,) = outputs_of(folder.parent / "float.onnx", folder).values()
        tensors["label"] = exact.argmax(1)
    return float((logits.argmax(1) == tensors["label"]).mean())


def latencies(models: dict[str, Path], folder: Path) -> dict[str, float]:
    """Milliseconds a sample on one thread. The models take turns."""
    found: dict[str, list[float]] = {name: [] for name in models}
    every = [feed for _, feed in feeds(folder, session_of(models["float"]), 1)]
    inputs = every[len(every) // 16 :: len(every) // 8]
    for _ in range(9):
        sessions = {name: session_of(model, 1) for name, model in models.items()}
        for _ in range(5):
            for name, session in sessions.items():
                session.run(None, inputs[0])
                started = time.perf_counter()
                for feed in inputs:
                    session.run(None, feed)
                found[name].append((time.perf_counter() - started) * 1e3 / len(inputs))
    return {name: statistics.median(samples) for name, samples in found.items()}


def integer_kernels(model: Path) -> int:
    counts = Counter(
        json.loads(subprocess.check_output(["onnx-eval", "--kernels", "--model", model]))
    )
    return sum(
        n
        for name, n in counts.items()
        if name.startswith(("Q", "Dyn", "MatMulI", "ConvI"))
        and name.endswith(("Conv", "Gemm", "MatMul", "Integer", "ToFloat"))
    )


def static(source: Path, out: Path, **options: Any) -> None:
    class Reader(peer.CalibrationDataReader):  # type: ignore[misc]
        rest = feeds(source.parent / "calibration", session_of(source), 1)

        def get_next(self) -> Feed | None:
            return next(self.rest, ("", None))[1]

    peer.quantize_static(source, out, Reader(), activation_type=peer.QuantType.QUInt8, **options)


def presets(is_transformer: bool) -> dict[str, Callable[[Path, Path], None]]:
    by_channel: dict[str, Any] = {"per_channel": True}
    narrow = {**by_channel, "reduce_range": True}
    # Its dynamic convolutions take only unsigned weights.
    weights = peer.QuantType.QInt8 if is_transformer else peer.QuantType.QUInt8
    found: dict[str, Callable[[Path, Path], None]] = {
        "static": static,
        "static, per channel": partial(static, **by_channel),
        "static, per channel, 7 bits": partial(static, **narrow),
        "dynamic": partial(peer.quantize_dynamic, weight_type=weights),
    }
    if is_transformer:
        only = {**narrow, "op_types_to_quantize": ["MatMul"]}
        outputs = {"OpTypesToExcludeOutputQuantization": ["MatMul"], "MatMulConstBOnly": True}
        found["static, 7 bits, MatMul only"] = partial(static, **only)
        found["the same with float outputs"] = partial(static, **only, extra_options=outputs)
        found["dynamic, per channel, 7 bits"] = partial(peer.quantize_dynamic, **narrow)
    return found


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def search(folder: Path, command: list[str | Path]) -> tuple[dict[str, Any], float]:
    """The verdict of a fresh search, and the seconds that writing its model takes."""
    store, config, model = folder / "store", folder / "study.json", folder / "float.onnx"
    shutil.rmtree(store, ignore_errors=True)
    config.write_text('{"optimizer": {"params": {"seed": 1, "benchmark": {"nthreads": 1}}}}')
    common: list[str | Path] = [
        "--model",
        model,
        "--calibration",
        folder / "calibration",
        "--store",
        store,
        "--test",
        folder / "unseen",
    ]
    line = [SCRIPTS / "quantize", *common, "--config", config, "--data", folder / "search"]
    started = time.perf_counter()
    done = subprocess.run(
        [*line, "--out", folder / "ours.onnx", *command], stdout=subprocess.PIPE, check=False
    )
    if done.returncode not in (0, 4):
        sys.exit(done.returncode)
    verdict = json.loads(done.stdout) | {"seconds": time.perf_counter() - started}
    kept = folder / "statistics"
    subprocess.check_output(["onnx-quant", "calibrate", "--shared", *common, "--out", kept])
    write: list[str | Path] = ["onnx-quant", "write", "--model", model, "--statistics", kept]
    write += ["--params", json.dumps(verdict["params"]), "--out", folder / "again.onnx"]
    return verdict, statistics.median(
        timed(partial(subprocess.check_output, write)) for _ in range(5)
    )


def compare(folder: Path) -> None:
    source, unseen, is_transformer = (
        folder / "float.onnx",
        folder / "unseen",
        folder.name == "sentences",
    )
    command: list[str | Path] = ["--", sys.executable, SIMILARITY, "{data}", "{outputs}"]
    verdict, writing = search(folder, command if is_transformer else [])
    models, seconds = (
        {"float": source, "ours": folder / "ours.onnx"},
        {"float": 0.0, "ours": writing},
    )
    onnx.checker.check_model(models["ours"], full_check=True)
    again = score(models["ours"], folder / "search")
    print(f"\n{folder.name}: {json.dumps(verdict)}")
    print(f"scored {verdict['search_accuracy']:.6f} in the search, and {again:.6f} from Python")

    # Its makers advise this step first, and scales per channel need operator set 13.
    prepared, model = folder / "prepared.onnx", onnx.load(source)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, prepared)
    peer.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    for number, (name, quantise) in enumerate(presets(is_transformer).items()):
        models[name] = folder / f"peer-{number}.onnx"
        seconds[name] = timed(partial(quantise, prepared, models[name]))

    times = latencies(models, unseen)
    scores = {name: score(model, unseen) for name, model in models.items()}
    print(f"{'':30} unseen  of float      ms      MB  int8 kernels  seconds to quantise")
    for name, path in models.items():
        print(
            f"{name:30} {scores[name]:.4f}  {scores[name] / scores['float']:8.4f} "
            f"{times[name]:7.2f} {path.stat().st_size / 1e6:7.1f}  "
            f"{integer_kernels(path):12}  {seconds[name]:.2f}"
        )
    accurate = [
        name for name in models if scores[name] >= 0.99 * scores["float"] and name != "ours"
    ]
    rival = min(accurate, key=lambda name: times[name])
    print(f"ours takes {times['ours'] / times[rival]:.2f} of the time of: {rival}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photographs", type=Path, help="a folder of pictures, for ResNet-18")
    parser.add_argument("--clothes", type=Path, help="the folder of Fashion-MNIST, for ResNet-18")
    parser.add_argument("--sentences", type=Path, help="the folder of STS-B, for MiniLM")
    parser.add_argument("--work", type=Path, default=SCRIPTS.parent / ".tools" / "quantisation")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    given = [name for name in ("sentences", "clothes", "photographs") if getattr(flags, name)]
    if not given:
        parser.error("give the data of a workload")
    for name in given:
        if not (flags.work / name / "float.onnx").exists():
            getattr(onnx_workloads, name)(flags.work / name, getattr(flags, name))
        compare(flags.work / name)


if __name__ == "__main__":
    main()
