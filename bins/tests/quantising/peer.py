"""Makes and checks models with the packages of ONNX's and ONNX Runtime's makers."""

import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime


def build(*options: str) -> None:
    """From model.txt, float.onnx and data.npz. Inputs named w…, b… or p… become constants."""
    model, random, data = (
        onnx.parser.parse_model(Path("model.txt").read_text()),
        np.random.default_rng(1),
        {},
    )
    for value in list(model.graph.input):
        shape = [axis.dim_value or 6 for axis in value.type.tensor_type.shape.dim]
        if value.name[0] in "wbp":
            values = random.normal(size=shape) / (
                2 if value.name[0] == "b" else np.prod(shape) ** 0.3
            )
            values = np.abs(values) + 0.5 if value.name[0] == "p" else values
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(values.astype("f"), value.name)
            )
            if model.ir_version > 3:
                model.graph.input.remove(value)
        elif value.type.tensor_type.elem_type == onnx.TensorProto.INT64:
            data[value.name] = random.integers(
                0, 160 if "words" in options else 2, [61, *shape[1:]]
            )
        else:
            data[value.name] = random.normal(size=[61, *shape[1:]]).astype("f")
    np.savez("data.npz", **data)
    external = "external" in options
    onnx.save(
        model,
        "float.onnx",
        save_as_external_data=external,
        location="weights.bin",
        size_threshold=0,
    )


def run(path: str, optimises: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, data = onnxruntime.InferenceSession(path, options), dict(np.load("data.npz"))
    fixed = session.get_inputs()[0].shape[0]
    size = fixed if isinstance(fixed, int) else 1
    starts = range(0, len(next(iter(data.values()))) - size + 1, size)
    feeds = [{name: values[at : at + size] for name, values in data.items()} for at in starts]
    return np.concatenate([session.run(None, feed)[0] for feed in feeds]).astype("d")


def check(*paths: str) -> None:
    """For each model: how far it is from the float one, and from its own graph run node by node."""
    exact = run("float.onnx")
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
        found, literal = run(path), run(path, optimises=False)
        one, other = found.reshape(len(found), -1), exact.reshape(len(found), -1)
        lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
        p, q = (np.exp(rows) / np.exp(rows).sum(-1, keepdims=True) for rows in (exact, found))
        figures = {
            "error": np.linalg.norm(found - exact) / np.linalg.norm(exact),
            "mean_error": np.abs((found - exact).mean(0)).mean(),
            "off_its_graph": np.linalg.norm(found - literal) / np.linalg.norm(exact),
            "agreement": (found.argmax(-1) == exact.argmax(-1)).mean(),
            "cosine": ((one * other).sum(1) / np.maximum(lengths, 1e-30)).mean(),
            "fidelity": np.mean(1 - ((one - other) ** 2).mean(0) / np.maximum(other.var(0), 1e-30)),
            "kl": (p * np.log(p / q)).sum(-1).mean(),
        }
        print(json.dumps(figures))


def perplexity(path: str) -> None:
    logits, tokens = run(path)[:, :-1], np.load("data.npz")["input_ids"][:, 1:, None]
    chosen = np.take_along_axis(logits, tokens, -1)[..., 0]
    print(np.exp((np.log(np.exp(logits).sum(-1)) - chosen).mean()))


if __name__ == "__main__":
    {"build": build, "check": check, "perplexity": perplexity}[sys.argv[1]](*sys.argv[2:])
