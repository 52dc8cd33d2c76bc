"""Times the boosting tools beside LightGBM and beside themselves, and prints Markdown tables.

Muster is timed as a whole process, from a file to a saved model or to printed forecasts. The
peers are timed from arrays in memory to a result in memory, binning included; in the CSV case
LightGBM reads the file.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import lightgbm
import numpy as np
import xgboost
from numpy.typing import NDArray
from safetensors.numpy import save_file

from friedman import Floats, friedman
from rows import print_header, print_row

Scorer = Callable[[], float]
T = TypeVar("T")

LEAVES, BINS, LEAF_ROWS, RATE, TEST_ROWS = 31, 255, 20, 0.1, 20_000
# A child inherits its parent's peak memory, so a small process starts the one that is measured.
METER = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Problem:
    rows: int
    features: int = 28
    trees: int = 100
    is_csv: bool = False

    def shape(self) -> str:
        return f"{self.rows:,} x {self.features:,}"


TRAINING = {
    "long": Problem(500_000),
    "csv": Problem(5_000_000, is_csv=True),
    "wide": Problem(50_000, features=1_000),
    "small": Problem(5_000, trees=1_000),
}


def run(command: list[str]) -> None:
    """Runs a tool, and shows its messages only if it fails."""
    finished = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if finished.returncode != 0:
        sys.exit(finished.stderr)


def metered(commands: Sequence[list[str]], repeats: int) -> NDArray[np.float64]:
    """The least seconds and peak MiB of each command. They take turns."""
    figures = []
    for command in list(commands) * repeats:
        finished = subprocess.run(
            [sys.executable, "-c", METER, *command], capture_output=True, text=True
        )
        if finished.returncode != 0:
            sys.exit(finished.stderr)
        figures.append([float(figure) for figure in finished.stdout.split()])
    return np.array(np.min(np.reshape(figures, (repeats, -1, 2)), axis=0))


def timed(contestants: Sequence[Callable[[], T]], repeats: int) -> tuple[list[float], list[T]]:
    """The least seconds and the result of each. They take turns, so that a slow spell hits all."""
    seconds = [float("inf")] * len(contestants)
    results: list[T] = []
    for _ in range(repeats):
        results = []
        for index, contestant in enumerate(contestants):
            started = time.perf_counter()
            results.append(contestant())
            seconds[index] = min(seconds[index], time.perf_counter() - started)
    return seconds, results


class Contest:
    """One problem's data. Each contestant trains, and returns the way to find its test RMSE."""

    def __init__(self, problem: Problem, folder: Path) -> None:
        self.problem = problem
        self.x, self.y = friedman(problem.rows, problem.features, seed=1)
        self.x_test, self.y_test = friedman(TEST_ROWS, problem.features, seed=2)
        self.train, self.test, self.model = (
            str(folder / f"{name}-{problem.rows}-{problem.features}-{problem.is_csv}")
            for name in ("train", "test", "model")
        )
        self.train = self.save(self.x, self.y, self.train)
        self.test = self.save(self.x_test, self.y_test, self.test)

    def save(self, x: Floats, y: Floats, stem: str) -> str:
        """Writes a table, whose first column in CSV is the target. Cases share a CSV file."""
        tensors, csv = f"{stem}.safetensors", f"{stem}.csv"
        if not self.problem.is_csv:
            save_file({"x": x, "y": y}, tensors)
            return tensors
        if not Path(csv).exists():
            save_file({"x": np.column_stack([y, x])}, tensors)
            run(["tensor-cat", "convert", tensors, csv])
            Path(tensors).unlink()
        return csv

    def rmse(self, predictions: object) -> float:
        return float(np.sqrt(np.mean((np.asarray(predictions) - self.y_test) ** 2)))

    def fit(self, threads: int, variance: str = "leaves") -> list[str]:
        flags = {
            "train": self.train,
            "target": "x0" if self.problem.is_csv else "y",
            "model": self.model,
            "variance": variance,
            "n-estimators": self.problem.trees,
            "learning-rate": RATE,
            "max-leaves": LEAVES,
            "max-bin": BINS,
            "min-data-in-leaf": LEAF_ROWS,
            "reg-lambda": 1,
            "threads": threads,
        }
        return ["pgbm-fit", *(f"--{name}={value}" for name, value in flags.items())]

    def muster(self, threads: int) -> Scorer:
        run(self.fit(threads))
        inspect = ["pgbm-inspect", "--model", self.model, "--input", self.test]
        return lambda: float(json.loads(subprocess.check_output(inspect))["rmse"])

    def lightgbm(self, threads: int) -> Scorer:
        parameters = {
            "learning_rate": RATE,
            "num_leaves": LEAVES,
            "max_bin": BINS,
            "min_data_in_leaf": LEAF_ROWS,
            "lambda_l2": 1,
            "use_quantized_grad": True,
            "header": self.problem.is_csv,
            "num_threads": threads,
            "verbose": -1,
        }
        source = self.train if self.problem.is_csv else self.x
        dataset = lightgbm.Dataset(source, None if self.problem.is_csv else self.y)
        model = lightgbm.train(parameters, dataset, self.problem.trees)
        return lambda: self.rmse(model.predict(self.x_test))

    def xgboost(self, threads: int) -> Scorer:
        parameters = {
            "eta": RATE,
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": LEAVES,
            "max_bin": BINS,
            "min_child_weight": LEAF_ROWS,
            "lambda": 1,
            "nthread": threads,
        }
        matrix = xgboost.QuantileDMatrix(self.x, self.y, max_bin=BINS, nthread=threads)
        model = xgboost.train(parameters, matrix, self.problem.trees)
        return lambda: self.rmse(model.inplace_predict(self.x_test))


@dataclass(frozen=True)
class Bench:
    """Each method yields the rows of a table."""

    folder: Path
    threads: list[int]
    repeats: int
    scale: float

    def contest(self, problem: Problem) -> Contest:
        return Contest(replace(problem, rows=round(problem.rows * self.scale)), self.folder)

    def training(self, name: str) -> Iterator[list[str]]:
        contest = self.contest(TRAINING[name])
        contestants = [contest.muster, contest.lightgbm] + [contest.xgboost] * (name == "long")
        for threads in self.threads:
            seconds, scorers = timed(
                [partial(train, threads) for train in contestants], self.repeats
            )
            errors = [score() for score in scorers]
            row = [name, contest.problem.shape(), f"{contest.problem.trees:,}", str(threads)]
            row += [f"{value:.2f} s" for value in seconds] + [""] * (3 - len(seconds))
            yield [
                *row,
                f"{seconds[0] / min(seconds[1:]):.2f}",
                f"{errors[0] / min(errors[1:]):.3f}",
            ]

    def predict(self) -> Iterator[list[str]]:
        """LightGBM gets the same trees, and the rows in memory."""
        contest = self.contest(Problem(1_000_000, is_csv=True))
        run(contest.fit(max(self.threads)))
        exported = f"{contest.model}.txt"
        run(["pgbm-inspect", "--model", contest.model, "--export-lightgbm", exported])
        peer = lightgbm.Booster(model_file=exported)
        command = ["pgbm-predict", "--model", contest.model, "--input", contest.train]
        for threads in self.threads:
            contestants: list[Callable[[], object]] = [
                partial(run, [*command, f"--threads={threads}"]),
                partial(peer.predict, contest.x, num_threads=threads),
            ]
            (ours, theirs), _ = timed(contestants, max(self.repeats, 3))
            row = [contest.problem.shape(), str(threads), f"{ours:.2f} s", f"{theirs:.2f} s"]
            yield [*row, f"{ours / theirs:.2f}"]

    def scaling(self) -> Iterator[list[str]]:
        contests = [self.contest(Problem(rows, is_csv=True)) for rows in (500_000, 5_000_000)]
        for threads in self.threads:
            few, many = metered(
                [contest.fit(threads) for contest in contests], max(self.repeats, 2)
            )
            row = [" to ".join(f"{contest.problem.rows:,}" for contest in contests), str(threads)]
            row += [
                f"{few[0]:.2f} s to {many[0]:.2f} s",
                f"{few[1]:,.0f} MiB to {many[1]:,.0f} MiB",
            ]
            yield row + [f"{ratio:.1f}" for ratio in many / few]

    def calibration(self) -> Iterator[list[str]]:
        for rows in (100_000, 500_000, 2_000_000):
            contest = self.contest(Problem(rows))
            for threads in self.threads:
                fits = [contest.fit(threads, variance) for variance in ("leaves", "calibrated")]
                leaves, calibrated = metered(fits, max(self.repeats, 2))[:, 0]
                row = [
                    contest.problem.shape(),
                    str(threads),
                    f"{leaves:.2f} s",
                    f"{calibrated:.2f} s",
                ]
                yield [*row, f"{calibrated / leaves:.2f}"]


HEADERS = {
    "training": "Case|Rows x features|Trees|Threads|Muster|LightGBM|XGBoost|Time ratio|RMSE ratio",
    "predict": "Rows x features|Threads|`pgbm-predict`|LightGBM|Time ratio",
    "scaling": "Rows|Threads|Time|Peak memory|Time ratio|Memory ratio",
    "calibration": "Rows x features|Threads|`leaves`|`calibrated`|Time ratio",
}


def main() -> None:
    cases = [*TRAINING, "predict", "scaling", "calibration"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--threads", nargs="+", type=int, default=[len(os.sched_getaffinity(0))])
    parser.add_argument("--repeats", type=int, default=1, help="short runs are repeated anyway")
    parser.add_argument("--scale", type=float, default=1, help="the share of the rows, for a trial")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.threads, arguments.repeats, arguments.scale)
        table = None
        for case in arguments.cases:
            previous, table = table, "training" if case in TRAINING else case
            if table != previous:
                print(end="\n" if previous else "")
                print_header(HEADERS[table].split("|"))
            for row in bench.training(case) if case in TRAINING else getattr(bench, case)():
                print_row(row)


if __name__ == "__main__":
    main()
