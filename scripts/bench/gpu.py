"""Boosting beside XGBoost, and transformer-base beside eager PyTorch, on one GPU.

It needs the packages of gpu.requirements.txt. Muster is timed as a whole process, from a file to a
saved model, and XGBoost from arrays in the host's memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xgboost
from safetensors.numpy import save_file

from friedman import friedman
from rows import print_header, print_row
from transformers_task import SHAPES, UNTIMED, muster, prepare, run

PEER = str(Path(__file__).resolve().with_name("torch_peer.py"))


def boosting(rows: int, device: str) -> None:
    x, y = friedman(rows, 28, seed=1)
    save_file({"x": x, "y": y}, "train.safetensors")
    fit = (
        "pgbm-fit -d gpu --train train.safetensors --model model --variance leaves --max-leaves 31"
    )
    settings = {
        "device": device,
        "grow_policy": "lossguide",
        "max_leaves": 31,
        "max_depth": 0,
        "eta": 0.1,
    }
    ours, theirs = [], []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run([*fit.split(), "--min-data-in-leaf", "20"], check=True, capture_output=True)
        between = time.perf_counter()
        xgboost.train(settings | {"min_child_weight": 20}, xgboost.QuantileDMatrix(x, y), 100)
        ours.append(between - started)
        theirs.append(time.perf_counter() - between)
    print_header(["Rows x features", "Trees", "Muster", "XGBoost", "Time ratio"])
    times = [f"{min(seconds):.2f} s" for seconds in (ours, theirs)]
    print_row([f"{rows:,} x 28", "100", *times, f"{min(ours) / min(theirs):.2f}"])


def translation(name: str, batch: int, updates: int, device: str) -> None:
    shape = SHAPES[name] | {"updates": updates}
    config = prepare(shape, pairs=max(1000, batch * updates // 10))
    print()
    print_header(["Precision", "Muster's tokens a second", "PyTorch's", "Speed ratio"])
    for precision in ("float32", "tf32", "bfloat16"):
        flags = (
            f"--devices 0 --precision {precision} --after {updates}u --global-batch-words {batch}"
        )
        ours, _, _ = muster(flags.split())
        task = (
            config | shape | {"threads": 4, "batch": batch, "untimed": max(UNTIMED, updates // 4)}
        )
        task |= {"device": device, "precision": precision}
        printed, _ = run([sys.executable, PEER, json.dumps(task)])
        theirs = json.loads(printed[-1][1])["labels_per_second"]
        print_row([precision, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--model", choices=SHAPES, default="base")
    parser.add_argument("--batch", type=int, default=8000, help="target tokens in an update")
    parser.add_argument("--updates", type=int, default=40)
    parser.add_argument("--peers-on", choices=["cuda", "cpu"], default="cuda")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        boosting(flags.rows, flags.peers_on)
        translation(flags.model, flags.batch, flags.updates, flags.peers_on)


if __name__ == "__main__":
    main()
