"""Compares the best value found in 100 trials with that of Optuna's default sampler.

Each problem's least value is zero, so the best value found is the regret.
"""

import argparse
import math
import random
import statistics
import tempfile
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import optuna

from rows import print_header, print_row
from tuners import Muster, Params, Peer, Space, floats, muster, write_config

TRIALS = 100


@dataclass(frozen=True)
class Problem:
    space: Space
    loss: Callable[[Params], float]
    in_flight: int = 1
    noise: float = 0.0


def offsets(params: Params) -> list[float]:
    """Each coordinate's distance from an optimum that is away from the centre."""
    return [x - 0.15 - 0.7 * ((axis + 3) * 0.7549 % 1) for axis, x in enumerate(params.values())]


def bowl(params: Params) -> float:
    return sum((1 + axis % 4) * offset**2 for axis, offset in enumerate(offsets(params)))


def zakharov(params: Params) -> float:
    z = [5 * offset for offset in offsets(params)]
    tilt = sum(0.5 * (axis + 1) * value for axis, value in enumerate(z))
    return sum(value**2 for value in z) + tilt**2 + tilt**4


def griewank(params: Params) -> float:
    z = [200 * offset for offset in offsets(params)]
    ripples = math.prod(math.cos(value / math.sqrt(axis + 1)) for axis, value in enumerate(z))
    return 1 + sum(value**2 for value in z) / 4000 - ripples


TRAINING: Space = {
    "rate": {"type": "float", "low": 1e-6, "high": 1, "log": True},
    "batch": {"type": "int", "low": 8, "high": 1024, "log": True},
    "depth": {"type": "int", "low": 1, "high": 24},
    "dropout": {"type": "float", "low": 0, "high": 0.9},
    "norm": {"type": "categorical", "choices": ["none", "batch", "layer", "rms"]},
    "schedule": {"type": "categorical", "choices": ["flat", "cosine", "steps"]},
}


def training(params: Params) -> float:
    """The best rate grows with the batch, and depth hurts without a norm."""
    rate = math.log10(params["rate"] / 1e-4 / math.sqrt(params["batch"]))
    norm = {"none": 0.03 * params["depth"], "batch": 0.1, "layer": 0.02, "rms": 0}[params["norm"]]
    schedule = {"flat": 0.15, "cosine": 0, "steps": 0.05}[params["schedule"]]
    sizes = 0.02 * math.log2(params["batch"] / 64) ** 2 + 0.004 * (params["depth"] - 14) ** 2
    return float(0.25 * rate**2 + norm + schedule + sizes + (params["dropout"] - 0.2) ** 2)


def cliff(params: Params) -> float:
    x, y = params.values()
    return math.nan if x > 0.7 else float((x - 0.68) ** 2 + (y - 0.3) ** 2)


PROBLEMS = {
    "Bowl, 6 floats": Problem(floats(6), bowl),
    "Bowl, 30 floats": Problem(floats(30), bowl),
    "Bowl, 6 floats, noise 0.05": Problem(floats(6), bowl, noise=0.05),
    "Zakharov, 5 floats": Problem(floats(5), zakharov),
    "Griewank, 6 floats": Problem(floats(6), griewank),
    "Floats, integers and categories": Problem(TRAINING, training),
    "The same, 7 trials in flight": Problem(TRAINING, training, in_flight=7),
    "NaN on 30%, optimum at its edge": Problem(floats(2), cliff),
}


def search(tuner: Muster | Peer, problem: Problem, seed: int) -> list[float]:
    """Every trial's loss, without its noise."""
    noise = random.Random(seed)
    running = deque(tuner.ask() for _ in range(problem.in_flight))
    losses: list[float] = []
    while running:
        trial, params = running.popleft()
        losses.append(problem.loss(params))
        tuner.tell(trial, losses[-1] + noise.gauss(0, problem.noise))
        if len(losses) + len(running) < TRIALS:
            running.append(tuner.ask())
    return losses


def run(sampler: str, problem: Problem, seed: int) -> list[float]:
    if sampler == "optuna":
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        return search(Peer(study, problem.space), problem, seed)
    with tempfile.TemporaryDirectory() as folder:
        flags = write_config(Path(folder), problem.space, TRIALS, seed)
        with muster(*flags, f"--sampler={sampler}", f"--in-flight={problem.in_flight}") as tuner:
            return search(tuner, problem, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=11)
    seeds = range(parser.parse_args().seeds)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")

    print_header(["Problem", "Optuna's regret", "`tpe`", "`auto`", "Failed: Optuna, `tpe`, `auto`"])
    for name, problem in PROBLEMS.items():
        regrets, failures = [], []
        for sampler in ("optuna", "tpe", "auto"):
            runs = [run(sampler, problem, seed) for seed in seeds]
            bests = (min(loss for loss in losses if not math.isnan(loss)) for losses in runs)
            regrets.append(statistics.median(bests))
            failures.append(statistics.median(sum(map(math.isnan, losses)) for losses in runs))
        ratios = [f"{regret / regrets[0]:.2g}" for regret in regrets[1:]]
        failed = ", ".join(f"{count:g}" for count in failures) if any(failures) else ""
        print_row([name, f"{regrets[0]:.2g}", *ratios, failed])


if __name__ == "__main__":
    main()
