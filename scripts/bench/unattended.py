"""Explanations beside LightGBM's on the same trees, and the latency and memory of serving.

Arguments pick among `explain` and `serve`; by default both run.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import lightgbm
import numpy as np
from safetensors.numpy import save_file

from friedman import friedman
from rows import print_header, print_row

FEATURES = 28
# A name, the flags of the fit, its rows, and the rows that are explained.
MODELS = [
    ("100 trees of 32 leaves", "--n-estimators 100", 50_000, 10_000),
    ("100 trees of 256 leaves", "--n-estimators 100 --max-leaves 256", 50_000, 1_000),
    ("no flags", "", 3_000, 300),
]
TIMED_REQUESTS = 20_000
ALL_REQUESTS = 10_000_000


def run(line: str) -> None:
    subprocess.run(line.split(), check=True, capture_output=True)


def fit(flags: str, rows: int) -> None:
    x, y = friedman(rows, FEATURES, 0)
    save_file({"x": x, "y": y}, "train.safetensors")
    run(f"pgbm-fit --train train.safetensors --model model {flags}")


def explain() -> None:
    print_header(["Model", "Rows", "Muster", "LightGBM", "Time ratio", "Largest difference"])
    for name, flags, training_rows, rows in MODELS:
        fit(flags, training_rows)
        x, _ = friedman(rows, FEATURES, 1)
        save_file({"x": x}, "new.safetensors")
        start = time.perf_counter()
        run("pgbm-predict --model model --input new.safetensors --explain --threads 1 --output out")
        ours = time.perf_counter() - start
        lines = map(json.loads, Path("out").read_text().splitlines())
        found = np.array([[*line["contributions"].values(), line["base"]] for line in lines])
        run("pgbm-inspect --model model --export-lightgbm model.txt")
        booster = lightgbm.Booster(model_file="model.txt")
        start = time.perf_counter()
        expected = booster.predict(x.astype(float), pred_contrib=True, num_threads=1)
        theirs = time.perf_counter() - start
        # LightGBM gives NaN where a leaf has no training rows.
        differences = np.abs(found - expected)
        difference = f"{differences.max():.0e}" if np.isfinite(differences).all() else "its are NaN"
        times = [f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.3f}"]
        print_row([name, f"{rows:,}", *times, difference])


def resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def round_trips(line: str, requests: list[bytes]) -> list[float]:
    """The microseconds from writing each request to having its answer, in ascending order."""
    with subprocess.Popen(line.split(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        times = []
        for request in requests:
            start = time.perf_counter()
            os.write(server.stdin.fileno(), request)
            server.stdout.readline()
            times.append(1e6 * (time.perf_counter() - start))
    return sorted(times)


def serve() -> None:
    fit("--n-estimators 100", 50_000)
    x, _ = friedman(TIMED_REQUESTS, FEATURES, 1)
    rows = [{f"x{at}": round(float(value), 4) for at, value in enumerate(row)} for row in x]
    requests = [json.dumps({"id": at} | row).encode() + b"\n" for at, row in enumerate(rows)]
    line = "pgbm-predict --model model --serve --keep id"
    print_header(["Round trip", "Median", "99th percentile"])
    for name, command in (("`--serve`", line), ("`cat`, for the pipes alone", "cat")):
        times = round_trips(command, requests)
        figures = statistics.median(times), times[len(times) * 99 // 100]
        print_row([name, *(f"{figure:.0f} µs" for figure in figures)])

    # One in a thousand is bad.
    block = b"".join(b"{\n" if at % 1000 == 0 else own for at, own in enumerate(requests))
    print()
    print_header(["Requests", "Resident memory", "Seconds"])
    with subprocess.Popen(line.split(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        blocks = [block] * (ALL_REQUESTS // len(requests) + 1)
        writer = threading.Thread(target=server.stdin.writelines, args=(blocks,))
        start = time.perf_counter()
        writer.start()
        answered = 0
        for goal in (ALL_REQUESTS // 100, ALL_REQUESTS):
            while answered < goal:
                answered += os.read(server.stdout.fileno(), 1 << 20).count(b"\n")
            seconds = time.perf_counter() - start
            print_row([f"{goal:,}", f"{resident_megabytes(server):.1f} MB", f"{seconds:.1f}"])
        drain = threading.Thread(target=server.stdout.read)
        drain.start()
        writer.join()
        server.stdin.close()
        drain.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in (explain, serve):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
                print()
