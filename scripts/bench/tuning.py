"""The search on real tuning problems, in memory: its regret, its pruner, its fronts and its hints.

Ideas are tried on the development problems, and the manual's figures come from `--held-out` ones.
Optuna's runs are slow, so they are kept under .tools/.
"""

import argparse
import atexit
import functools
import json
import os
import subprocess
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from rows import print_header, print_row
from tuners import Params, Space, suggest_all
from tuning_problems import EPOCHS, Numbers, Problem, problem, remembered

ROOT = Path(__file__).resolve().parents[2]
TRIALS = 100
MARKS = (25, 50, 100)
EPOCH_MARKS = tuple(runs * EPOCHS for runs in (5, 10, 20))
# Or one problem that is solved exactly would decide a geometric mean.
LEAST_REGRET = 0.001
PRUNERS = {
    "auto": "auto",
    "median": {"median": {"startup_trials": 5, "warmup_steps": 0}},
    "halving": {"halving": {"min_steps": 1, "reduction_factor": 3}},
}
DEVELOPMENT: dict[str, list[Any]] = {
    "HPOLib": ["naval_propulsion", "parkinsons_telemonitoring"],
    "HPOBench": ["australian", "blood_transfusion", "car", "credit_g", "kc1", "segment"],
    "NASBench201": ["cifar10", "imagenet"],
    "LCBench": [1, 3, 4, 6, 9, 11, 14, 16, 18, 20, 22, 24, 26, 28, 31, 34],
    "XGBoost": [2, 13, 31, 42, 49, 66, 75, 84, 93, 111],
    "Late": [0, 2],
}
HELD_OUT: dict[str, list[Any]] = {
    "HPOLib": ["protein_structure", "slice_localization"],
    "HPOBench": ["phoneme", "vehicle"],
    "NASBench201": ["cifar100"],
    "LCBench": [5, 15, 25, 33],
    "XGBoost": [20, 60, 100],
    "Late": [1],
}


@functools.cache
def library() -> subprocess.Popen[str]:
    """This process's copy of lib/search/examples/ask_tell.rs."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    program, pipe = target / "release/examples/ask_tell", subprocess.PIPE
    process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True)
    atexit.register(process.communicate)
    return process


class Ours:
    def __init__(self, space: Space, seed: int, objectives: int = 1, **more: Any) -> None:
        self.names = ["loss", "seconds"][:objectives]
        self.call({"begin": {"space": space, "objectives": self.names, "seed": seed} | more})

    @staticmethod
    def call(request: Any) -> Any:
        process = library()
        assert process.stdin and process.stdout
        print(json.dumps(request), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    def ask(self) -> tuple[Any, Params]:
        index, params = self.call("ask")
        return index, params

    def tell(self, trial: Any, costs: list[float]) -> None:
        self.call({"tell": [trial, dict(zip(self.names, costs, strict=False))]})

    def pruned_at(self, trial: Any, curve: list[float]) -> Any:
        return self.call({"report": [trial, [{"loss": loss} for loss in curve]]})


class Optuna:
    def __init__(self, space: Space, seed: int, objectives: int, method: str) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore")
        pruners = {
            "Median": optuna.pruners.MedianPruner(),
            "Hyperband": optuna.pruners.HyperbandPruner(max_resource=EPOCHS),
            "Halving": optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
        }
        sampler = getattr(optuna.samplers, f"{'TPE' if method in pruners else method}Sampler")
        self.space, self.objectives = space, objectives
        self.study = optuna.create_study(
            study_name=str(seed),
            sampler=sampler(seed=seed),
            pruner=pruners.get(method),
            directions=["minimize"] * objectives,
        )

    def ask(self) -> tuple[Any, Params]:
        trial = self.study.ask()
        return trial, suggest_all(trial, self.space)

    def tell(self, trial: Any, costs: list[float]) -> None:
        self.study.tell(trial, costs[: self.objectives])

    def pruned_at(self, trial: Any, curve: list[float]) -> Any:
        import optuna

        for epoch, loss in enumerate(curve[:-1], 1):
            trial.report(loss, epoch)
            if trial.should_prune():
                self.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                return epoch
        return None


def tuner_for(method: str, task: Problem, seed: int, objectives: int = 1) -> Ours | Optuna:
    if method.startswith("Optuna"):
        return Optuna(task.space, seed, objectives, method.split()[1])
    return Ours(task.space, seed, objectives)


def search(tuner: Ours | Optuna, task: Problem, trials: int, in_flight: int = 1) -> Numbers:
    """Each trial's result, in the order of their ends."""
    running, results = [tuner.ask() for _ in range(in_flight)], []
    while running:
        trial, params = running.pop(0)
        results.append(task.results([params])[0])
        tuner.tell(trial, list(results[-1]))
        if len(results) + len(running) < trials:
            running.append(tuner.ask())
    return np.array(results)


def mean_best(task: Problem, losses: Any, marks: tuple[int, ...]) -> float:
    return float(task.scaled([min(losses[:mark]) for mark in marks]).mean())


def regret(method: str, task: Problem, seed: int) -> float:
    in_flight = 7 if method.endswith("7 in flight") else 1
    results = search(tuner_for(method.split(",")[0], task, seed), task, TRIALS, in_flight)
    return mean_best(task, results[:, 0], MARKS)


def pruning(method: str, task: Problem, seed: int) -> float:
    """Only a trial that runs to its end has a result."""
    is_ours = method in PRUNERS
    tuner = (
        Ours(task.space, seed, pruner=PRUNERS[method]) if is_ours else tuner_for(method, task, seed)
    )
    typical = task.landmarks["typical"][0]
    by_epoch: list[float] = []
    while len(by_epoch) < EPOCH_MARKS[-1]:
        trial, params = tuner.ask()
        curve = task.curve(params)
        if stop := tuner.pruned_at(trial, curve):
            by_epoch += [typical] * stop
        else:
            tuner.tell(trial, curve[-1:])
            by_epoch += [typical] * (EPOCHS - 1) + curve[-1:]
    return mean_best(task, by_epoch, EPOCH_MARKS)


def fronts(method: str, task: Problem, seed: int) -> float:
    """One less the hypervolume of loss and time, in the box from their best to their typical."""
    results = search(tuner_for(method, task, seed, objectives=2), task, TRIALS)
    losses, times = (task.scaled(results[:, axis], axis).clip(0, 1) for axis in (0, 1))

    def area(count: int) -> float:
        order = times[:count].argsort()
        heights = 1 - np.minimum.accumulate(losses[order])
        return float(heights @ np.diff(times[order], append=1))

    return 1 - float(np.mean([area(mark) for mark in MARKS]))


def earlier_study(task: Problem, seed: int, sign: int) -> list[tuple[Params, Params]]:
    """Fifty trials on data that has since changed: a fifth of the loss was another data set's."""
    family = task.name.split("/")[0]
    others = [problem(f"{family}/{other}") for other in DEVELOPMENT[family]]
    others = [other for other in others if other is not task]
    mixture = [(0.8, task), (0.2, others[seed % len(others)])]
    tuner, trials = Ours(task.space, seed + 1000), []
    for _ in range(50):
        trial, params = tuner.ask()
        loss = sign * float(sum(share * own.scaled(own.loss(params)) for share, own in mixture))
        tuner.tell(trial, [loss])
        trials.append((params, {"loss": loss}))
    return trials


def hints(method: str, task: Problem, seed: int) -> float:
    """The trials until the loss is what half of the searches without a hint have after 50."""

    def usual() -> float:
        runs = (search(Ours(task.space, 500 + other), task, 50) for other in range(7))
        return float(np.median([run[:, 0].min() for run in runs]))

    target = remembered(f"target {task.name}", usual)
    space, earlier = task.space, []
    if method.endswith("default"):
        shares = task.landmarks["best at" if method.startswith("good") else "worst at"]
        guess = task.point(shares + np.random.default_rng(seed).normal(0, 0.1, len(shares)))
        space = space | {name: space[name] | {"default": value} for name, value in guess.items()}
    elif method.endswith("study"):
        earlier = earlier_study(task, seed, 1 if method.startswith("good") else -1)
    tuner = Ours(space, seed, earlier=earlier)
    for count in range(1, TRIALS):
        trial, params = tuner.ask()
        if (loss := task.loss(params)) <= target:
            return count
        tuner.tell(trial, [loss])
    return TRIALS


REAL = ["HPOLib", "HPOBench", "NASBench201", "LCBench", "XGBoost"]
Measure = Callable[[str, Problem, int], float]
# For each part, its families of problems, and its methods. The others are given over the first.
PARTS: dict[Measure, tuple[list[str], list[str]]] = {
    regret: (
        REAL,
        ["auto", "Optuna TPE", "Optuna GP", "auto, 7 in flight", "Optuna TPE, 7 in flight"],
    ),
    pruning: (
        ["LCBench", "Late"],
        [*PRUNERS, "Optuna Median", "Optuna Halving", "Optuna Hyperband"],
    ),
    fronts: (REAL[:4], ["auto", "Optuna NSGAII", "Optuna TPE", "Optuna GP"]),
    hints: (REAL, ["no hint", "good default", "bad default", "good study", "bad study"]),
}


def measure(job: tuple[Measure, str, str, int]) -> float:
    part, method, name, seed = job
    run = functools.partial(part, method, problem(name), seed)
    key = f"{part.__name__} {method} {name} {seed}"
    return float(remembered(key, run) if method.startswith("Optuna") else run())


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--held-out", action="store_true", help="other problems, and Optuna")
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--gp-seeds", type=int, default=3, help="for Optuna's Gaussian process")
    flags = parser.parse_args()
    part = parts[flags.part]
    families, methods = PARTS[part]
    if not flags.held_out:
        methods = [method for method in methods if not method.startswith("Optuna")]
    if "MUSTER_YAHPO" not in os.environ:
        families = [family for family in families if family not in ("LCBench", "XGBoost")]
    build = "cargo build --quiet --release --package muster-search --example ask_tell"
    subprocess.run(build.split(), cwd=ROOT, check=True)
    os.environ["OMP_NUM_THREADS"] = "1"

    def mean(method: str, name: str) -> float:
        seeds = range(flags.gp_seeds if method == "Optuna GP" else flags.seeds)
        jobs = [(part, method, name, seed) for seed in seeds]
        return max(float(np.mean(list(pool.map(measure, jobs)))), LEAST_REGRET)

    def show(label: str, rows: list[list[float]]) -> None:
        first, *others = (geometric_mean(column) for column in zip(*rows, strict=True))
        print_row([label, f"{first:.3g}", *(f"{other / first:.2f}" for other in others)])

    print_header(["Family", *methods])
    every: list[list[float]] = []
    with ProcessPoolExecutor() as pool:
        for family in families:
            tasks = (HELD_OUT if flags.held_out else DEVELOPMENT)[family]
            rows = [[mean(method, f"{family}/{task}") for method in methods] for task in tasks]
            show(family, rows)
            every += rows if family in REAL else []
    if every:
        show("All real ones", every)


if __name__ == "__main__":
    main()
