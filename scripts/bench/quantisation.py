"""scripts/quantize beside ONNX Runtime's recipes, on models from the Hugging Face hub.

The search gets a model's folder and sentences or pictures, and chooses its own metric. Every model
is then scored on other samples, and timed, by ONNX Runtime's Python package. A model whose data is
not given is left out.
"""

import argparse
import json
import logging
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization as peer
from onnxruntime.transformers.optimizer import optimize_model
from safetensors.numpy import load_file

import onnx_workloads
from onnx_workloads import Feed, Workload
from rows import print_header, print_row

SCRIPTS = Path(__file__).parents[1]
# Each with the flag that gives its data.
MODELS = {
    "minilm": "sentences",
    "distilbert": "reviews",
    "distilgpt2": "sentences",
    "vit": "photographs",
    "vit_clothes": "clothes",
    "resnet": "clothes",
}


def static(folder: Path, workload: Workload, out: Path, **options: Any) -> None:
    samples = ["--model", ".", "--data", workload.data, "--out", "tensors"]
    if not (folder / "tensors").exists():
        subprocess.check_output(["onnx-quant", "samples", *samples], cwd=folder)
    (name,) = workload.unseen[0]
    rows = np.concatenate([load_file(file)[name] for file in (folder / "tensors").iterdir()])

    class Reader(peer.CalibrationDataReader):  # type: ignore[misc]
        rest = ({name: row[None]} for row in rows[:: len(rows) // 300 or 1])

        def get_next(self) -> Feed | None:
            return next(self.rest, None)

    prepared = folder / "prepared.onnx"
    peer.quant_pre_process(folder / "model.onnx", prepared, skip_symbolic_shape=True)
    peer.quantize_static(prepared, out, Reader(), activation_type=peer.QuantType.QUInt8, **options)


def recipes(folder: Path, workload: Workload) -> dict[str, Path]:
    """What the runtime's makers advise for this kind of model, with scales per channel."""
    fused, made = folder / "fused.onnx", {}
    if workload.kind:
        optimised = optimize_model(str(folder / "model.onnx"), workload.kind, opt_level=0)
        optimised.save_model_to_file(str(fused))
    for bits in (8, 7):
        path = folder / f"peer-{bits}.onnx"
        options: dict[str, Any] = {"per_channel": True, "reduce_range": bits == 7}
        if workload.kind:
            # Its dynamic convolutions take no signed weights, and a transformer has one at most.
            kinds = ["MatMul", "Attention", "Gather", "EmbedLayerNormalization"]
            options["extra_options"] = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            options["op_types_to_quantize"] = kinds if workload.kind == "vit" else None
            peer.quantize_dynamic(fused, path, **options)
        else:
            static(folder, workload, path, **options)
        made[f"{'dynamic' if workload.kind else 'static'}, {bits} bits"] = path
    return made


def load(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options)


def scores(workload: Workload, files: dict[str, Path]) -> dict[str, float]:
    sessions = {name: load(path, 0) for name, path in files.items()}
    terms: dict[str, list[float]] = {name: [] for name in sessions}
    for at, feed in enumerate(workload.unseen):
        outputs = {name: torch.tensor(own.run(None, feed)[0][0]) for name, own in sessions.items()}
        for name, output in outputs.items():
            if workload.metric == "perplexity":
                following = torch.tensor(feed["input_ids"][0, 1:])
                loss = torch.nn.functional.cross_entropy(output[:-1], following, reduction="none")
                terms[name] += loss.tolist()
            elif workload.metric == "cosine":
                terms[name].append(float(torch.cosine_similarity(output, outputs["float"], 0)))
            else:
                right = workload.labels[at] if workload.labels else outputs["float"].argmax()
                terms[name].append(float(output.argmax() == right))
    means = {name: statistics.fmean(own) for name, own in terms.items()}
    is_logarithm = workload.metric == "perplexity"
    return {name: np.exp(mean) if is_logarithm else mean for name, mean in means.items()}


def latencies(files: dict[str, Path], feeds: list[Feed]) -> dict[str, float]:
    """Milliseconds a sample on one thread. The models take turns, for 15 seconds."""
    sessions = {name: load(path, 1) for name, path in files.items()}
    found: dict[str, list[float]] = {name: [] for name in sessions}
    end = time.monotonic() + 15
    while len(found["float"]) < 3 or time.monotonic() < end:
        for name, session in sessions.items():
            session.run(None, feeds[0])
            started = time.perf_counter()
            for feed in feeds:
                session.run(None, feed)
            found[name].append((time.perf_counter() - started) * 1e3 / len(feeds))
    return {name: statistics.median(samples) for name, samples in found.items()}


def compare(name: str, folder: Path, source: Path, loss: float) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    workload: Workload = getattr(onnx_workloads, name)(folder, source)
    params = {"seed": 1, "accuracy_loss": loss, "benchmark": {"nthreads": 1}}
    (folder / "study.json").write_text(json.dumps({"optimizer": {"params": params}}))
    line = f"--model . --data {workload.data} --config study.json --out ours.onnx"
    started = time.monotonic()
    done = subprocess.run(
        [SCRIPTS / "quantize", *line.split()], cwd=folder, stdout=sys.stderr, check=False
    )
    if done.returncode not in (0, 4):
        sys.exit(done.returncode)
    ours = f"Muster: exit {done.returncode} after {time.monotonic() - started:.0f} s"
    files = {"float": folder / "model.onnx", ours: folder / "ours.onnx"} | recipes(folder, workload)
    marks, times = scores(workload, files), latencies(files, workload.unseen[:8])
    for way, path in files.items():
        score, size = f"{workload.metric} {marks[way]:.4f}", path.stat().st_size / 1e6
        print_row([name, way, score, f"{times[way]:.2f}", f"{size:.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=Path, help="a text file with 750 lines or more")
    parser.add_argument("--reviews", type=Path, help="a CSV file of 1,300 labelled sentences")
    parser.add_argument("--photographs", type=Path, help="a folder of 240 pictures or more")
    parser.add_argument("--clothes", type=Path, help="the folder of Fashion-MNIST")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--accuracy-loss", type=float, default=1, help="in per cent")
    parser.add_argument("--work", type=Path, default=SCRIPTS.parent / ".tools" / "quantisation")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    given = {name: source for name in flags.models if (source := getattr(flags, MODELS[name]))}
    if not given:
        parser.error("give the data of a model")
    print_header(["Model", "Form", "Score", "ms", "MB"])
    for name, source in given.items():
        compare(name, flags.work / name, source, flags.accuracy_loss)


if __name__ == "__main__":
    main()
