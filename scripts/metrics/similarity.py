#!/usr/bin/env python3
"""A metric of one's own for onnx-eval: how well mean-pooled embeddings rank pairs of sentences.

    onnx-eval --model encoder.onnx --data DATA -- similarity.py {data} {outputs}

Beside the model's inputs, each file in DATA holds every sentence's `pair` and that pair's `score`.
A sentence without its partner is left out, so give `quantize` whole pairs to judge by as --test.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file


def ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[place])


def spearman(data: Path, outputs: Path) -> float:
    pairs, scores, embeddings = [], [], []
    for file in sorted(data.glob("*.safetensors")):
        inputs, tokens = load_file(file), load_file(outputs / file.name)["last_hidden_state"]
        pairs.append(inputs["pair"])
        scores.append(inputs["score"])
        embeddings.append((tokens * inputs["attention_mask"][:, :, None]).sum(axis=1))
    _, pair, sentences = np.unique(np.concatenate(pairs), return_inverse=True, return_counts=True)
    order = np.argsort(pair, kind="stable")
    order = order[sentences[pair[order]] == 2]
    vectors = np.concatenate(embeddings)[order]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (vectors[::2] * vectors[1::2]).sum(axis=1)
    return float(np.corrcoef(ranks(cosines), ranks(np.concatenate(scores)[order][::2]))[0, 1])


if __name__ == "__main__":
    print(spearman(Path(sys.argv[1]), Path(sys.argv[2])))
