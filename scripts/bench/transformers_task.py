"""The Transformers and the corpus of the translation benchmarks, and nmt-step's speed on them."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

SHAPES: dict[str, dict[str, Any]] = {
    "small": {
        "words": 8000,
        "dim-emb": 256,
        "enc-depth": 3,
        "transformer-heads": 4,
        "transformer-dim-ffn": 1024,
        "updates": 8,
    },
    "base": {
        "words": 32000,
        "dim-emb": 512,
        "enc-depth": 6,
        "transformer-heads": 8,
        "transformer-dim-ffn": 2048,
        "updates": 3,
    },
}
BATCH, UNTIMED = 2000, 1


def run(command: list[str]) -> tuple[list[tuple[float, str]], int]:
    """Each line that a command prints, with when it came; and the command's peak memory in MiB."""
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["/usr/bin/time", "--format", "%M", "--output", peak.name, *command]
        with subprocess.Popen(
            timed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            lines = [(time.perf_counter(), line.rstrip("\n")) for line in process.stdout or []]
        if process.returncode:
            sys.exit(f"{command[0]} failed: {lines[-5:]}")
        return lines, int(peak.read()) >> 10


def write_text(path: str, lengths: list[int], words: int, seed: int) -> None:
    """Words whose frequencies follow Zipf's law."""
    ids = (2 * (words / 2) ** np.random.default_rng(seed).random(sum(lengths))).astype(int)
    with open(path, "w") as file:
        for sentence in np.split(ids, np.cumsum(lengths)[:-1]):
            print(*(f"w{word}" for word in sentence), file=file)


def prepare(shape: dict[str, Any], pairs: int = 20_000) -> dict[str, Any]:
    """Writes a corpus and its vocabulary, and returns a config for Marian and nmt-step."""
    draw = np.random.default_rng(0)
    lengths = draw.gamma(4, 5, pairs).clip(2, 80)
    for side, path in enumerate(["train.src", "train.trg"]):
        write_text(
            path,
            [int(length * draw.uniform(0.85, 1.15)) for length in lengths],
            shape["words"],
            side,
        )
    names = ["</s>", "<unk>", *(f"w{word}" for word in range(2, shape["words"]))]
    Path("words.yml").write_text("".join(f"{name}: {at}\n" for at, name in enumerate(names)))
    config = {key: value for key, value in shape.items() if "-" in key} | {
        "type": "transformer",
        "train-sets": ["train.src", "train.trg"],
        "vocabs": ["words.yml", "words.yml"],
        "dec-depth": shape["enc-depth"],
        "transformer-ffn-activation": "relu",
        "transformer-dropout": 0.1,
        "tied-embeddings-all": True,
        "label-smoothing": 0.1,
        "max-length": 100,
        "clip-norm": 0,
        "sync-sgd": True,
        "disp-freq": "1u",
        "no-reload": True,
        "seed": 1,
    }
    Path("config.yml").write_text(json.dumps(config))
    return config


def rate_of(marks: list[tuple[float, int]]) -> float:
    """Labels a second, from when each update ended and the labels up to it."""
    (start, before), (end, after) = marks[UNTIMED - 1], marks[-1]
    return (after - before) / (end - start)


def muster(flags: list[str]) -> tuple[float, int, dict[str, Any]]:
    lines, peak = run(["nmt-step", "--config", "config.yml", *flags])
    updates = [(at, json.loads(line)) for at, line in lines if line.startswith('{"event":"update"')]
    return rate_of([(at, line["labels"]) for at, line in updates]), peak, updates[-1][1]
