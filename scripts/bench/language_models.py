"""scripts/quantize on models of text from the hub, beside ONNX Runtime's recipes for transformers.

The search gets a model's folder and a text file, and nothing else. Every model is then scored on
other sentences, and timed, by ONNX Runtime's Python package.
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
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from rows import print_header, print_row

SCRIPTS = Path(__file__).parents[1]
INPUTS = ["input_ids", "attention_mask"]
# Each with its class in transformers, its type in the runtime's optimiser, and its metric.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "bert", "cosine"),
    "distilbert": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        "bert",
        "agreement",
    ),
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM", "gpt2", "perplexity"),
}
Feed = dict[str, Any]


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, is_pooled: bool) -> None:
        super().__init__()
        self.model, self.is_pooled = model, is_pooled

    def forward(self, tokens: Any, mask: Any) -> Any:
        output = self.model(input_ids=tokens, attention_mask=mask)[0]
        return (output * mask[..., None]).sum(1) if self.is_pooled else output


def export(name: str, folder: Path) -> None:
    source, kind, _, metric = MODELS[name]
    model = getattr(transformers, kind).from_pretrained(source)
    model.config.use_cache = False
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    example = (torch.ones(2, 9, dtype=torch.int64), torch.tril(torch.ones(9, 9).long())[-2:])
    torch.onnx.export(
        FirstOutput(model, metric == "cosine").eval(),
        example,
        folder / "model.onnx",
        input_names=INPUTS,
        dynamic_axes={key: {0: "batch", 1: "length"} for key in INPUTS},
        dynamo=False,
    )


def recipes(name: str, folder: Path) -> dict[str, Path]:
    fused = folder / "fused.onnx"
    optimize_model(str(folder / "model.onnx"), MODELS[name][2], opt_level=0).save_model_to_file(
        str(fused)
    )
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    made = {f"dynamic, {bits} bits": folder / f"peer-{bits}.onnx" for bits in (8, 7)}
    for path, is_narrow in zip(made.values(), (False, True), strict=True):
        quantize_dynamic(
            fused, path, per_channel=True, reduce_range=is_narrow, extra_options=options
        )
    return made


def load(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def scores(metric: str, sessions: dict[str, Any], feeds: list[Feed]) -> dict[str, float]:
    terms: dict[str, list[float]] = {name: [] for name in sessions}
    for feed in feeds:
        outputs = {name: torch.tensor(own.run(None, feed)[0][0]) for name, own in sessions.items()}
        for name, output in outputs.items():
            if metric == "perplexity":
                following = torch.tensor(feed["input_ids"][0, 1:])
                loss = torch.nn.functional.cross_entropy(output[:-1], following, reduction="none")
                terms[name] += loss.tolist()
            elif metric == "cosine":
                terms[name].append(float(torch.cosine_similarity(output, outputs["float"], 0)))
            else:
                terms[name].append(float(output.argmax() == outputs["float"].argmax()))
    means = {name: statistics.fmean(own) for name, own in terms.items()}
    return {name: np.exp(mean) if metric == "perplexity" else mean for name, mean in means.items()}


def latencies(sessions: dict[str, Any], feeds: list[Feed]) -> dict[str, float]:
    """Milliseconds a sentence. The models take turns."""
    found: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(15):
        for name, session in sessions.items():
            session.run(None, feeds[0])
            started = time.perf_counter()
            for feed in feeds:
                session.run(None, feed)
            found[name].append((time.perf_counter() - started) * 1e3 / len(feeds))
    return {name: statistics.median(samples) for name, samples in found.items()}


def compare(name: str, folder: Path, searched: list[str], unseen: list[str]) -> None:
    metric = MODELS[name][3]
    if not (folder / "model.onnx").exists():
        export(name, folder)
    (folder / "sentences.txt").write_text("\n".join(searched), "utf-8")
    shutil.rmtree(folder / ".muster", ignore_errors=True)
    line = f"--model . --data sentences.txt --out ours.onnx --threads 1 --seed 1 --metric {metric}"
    done = subprocess.run(
        [SCRIPTS / "quantize", *line.split()], cwd=folder, stdout=subprocess.PIPE, check=False
    )
    if done.returncode not in (0, 4):
        sys.exit(done.returncode)
    print(json.loads(done.stdout), file=sys.stderr)
    files = {"float": folder / "model.onnx", "Muster": folder / "ours.onnx"} | recipes(name, folder)
    sessions = {way: load(path) for way, path in files.items()}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoded = (tokenizer(sentence, return_tensors="np") for sentence in unseen)
    feeds = [{key: tokens[key] for key in INPUTS} for tokens in encoded]
    marks, times = scores(metric, sessions, feeds), latencies(sessions, feeds[:8])
    for way, path in files.items():
        size = path.stat().st_size / 1e6
        print_row([name, way, f"{metric} {marks[way]:.4f}", f"{times[way]:.2f}", f"{size:.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file with 750 lines or more")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--work", type=Path, default=SCRIPTS.parent / ".tools" / "language-models")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    distinct = sorted(set(flags.sentences.read_text("utf-8").splitlines()) - {""})
    lines = np.random.default_rng(1).permutation(distinct).tolist()
    print_header(["Model", "Form", "Score", "ms", "MB"])
    for name in flags.models:
        compare(name, flags.work / name, lines[:300], lines[300:750])


if __name__ == "__main__":
    main()
