"""Times pgbm-fit beside LightGBM and XGBoost, and prints a Markdown table of ratios.

pgbm-fit is timed as a whole process, from a file to a saved model. The peers are timed from
arrays in memory to a model in memory, binning included; in the CSV case LightGBM reads the file.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from numpy.typing import NDArray
from safetensors.numpy import save_file

from rows import print_header, print_row

Floats = NDArray[np.float32]
Scorer = Callable[[], float]

LEAVES, BINS, LEAF_ROWS, RATE, TEST_ROWS = 31, 255, 20, 0.1, 20_000


@dataclass(frozen=True)
class Case:
    rows: int
    features: int
    trees: int
    is_csv: bool = False


CASES = {
    "long": Case(500_000, 28, 100),
    "csv": Case(500_000, 28, 100, is_csv=True),
    "wide": Case(20_000, 1_000, 30),
    "small": Case(5_000, 28, 1_000),
}


def friedman(rows: int, features: int, seed: int) -> tuple[Floats, Floats]:
    """Friedman's first problem: five features that matter, and noise of variance 1."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, features), dtype=np.float32)
    a, b, c, d, e = x[:, :5].T
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return x, (y + rng.standard_normal(rows)).astype(np.float32)


class Contest:
    """One case's data. Each method trains, and returns the way to find its test RMSE."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.case = case
        self.x, self.y = friedman(case.rows, case.features, seed=1)
        self.x_test, self.y_test = friedman(TEST_ROWS, case.features, seed=2)
        self.train, self.test, self.model = (
            str(folder / name) for name in ("train", "test", "model")
        )
        save_file({"x": self.x_test, "y": self.y_test}, self.test)
        if case.is_csv:
            header = ",".join(["y", *(f"x{i}" for i in range(case.features))])
            table = np.column_stack([self.y, self.x])
            np.savetxt(self.train, table, "%.7g", ",", header=header, comments="")
        else:
            save_file({"x": self.x, "y": self.y}, self.train)

    def rmse(self, predictions: object) -> float:
        return float(np.sqrt(np.mean((np.asarray(predictions) - self.y_test) ** 2)))

    def muster(self, threads: int) -> Scorer:
        flags = {
            "train": self.train,
            "target": "y",
            "model": self.model,
            "variance": "leaves",
            "n-estimators": self.case.trees,
            "learning-rate": RATE,
            "max-leaves": LEAVES,
            "max-bin": BINS,
            "min-data-in-leaf": LEAF_ROWS,
            "reg-lambda": 1,
            "threads": threads,
        }
        fit = ["pgbm-fit", *(f"--{name}={value}" for name, value in flags.items())]
        subprocess.run(fit, check=True, stdout=subprocess.DEVNULL)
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
            "header": self.case.is_csv,
            "num_threads": threads,
            "verbose": -1,
        }
        source = self.train if self.case.is_csv else self.x
        dataset = lightgbm.Dataset(source, None if self.case.is_csv else self.y)
        model = lightgbm.train(parameters, dataset, self.case.trees)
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
        model = xgboost.train(parameters, matrix, self.case.trees)
        return lambda: self.rmse(model.inplace_predict(self.x_test))

    def measure(self, threads: int, repeats: int) -> list[str]:
        """The figures of a row. Contestants take turns, so that a slow spell hits all."""
        contestants = [self.muster, self.lightgbm, self.xgboost]
        seconds = np.empty((repeats, len(contestants)))
        errors = np.empty(len(contestants))
        for repeat in range(repeats):
            for index, train in enumerate(contestants):
                started = time.perf_counter()
                score = train(threads)
                seconds[repeat, index] = time.perf_counter() - started
                errors[index] = score()
        best = seconds.min(axis=0)
        return [
            *(f"{value:.2f} s" for value in best),
            f"{best[0] / best[1:].min():.2f}",
            f"{errors[0] / errors[1:].min():.3f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    header = ["Case", "Rows x features", "Trees", "Threads"]
    header += ["Muster", "LightGBM", "XGBoost", "Time ratio", "RMSE ratio"]
    print_header(header)
    for name in arguments.cases:
        case = CASES[name]
        setup = [name, f"{case.rows:,} x {case.features:,}", f"{case.trees:,}"]
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(case, Path(folder))
            for threads in arguments.threads:
                figures = contest.measure(threads, arguments.repeats)
                print_row([*setup, str(threads), *figures])


if __name__ == "__main__":
    main()
