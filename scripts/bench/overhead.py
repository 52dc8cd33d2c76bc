"""Times one more trial of a study that has many, beside Optuna and Rustuna.

Muster records each trial durably in a directory. The peers keep theirs in memory.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna
import rustuna

from rows import print_header, print_row
from tuners import Muster, Params, Peer, floats, muster, write_config

SPACE = floats(10)
STREAMED, COLD = 21, 7


def loss(params: Params) -> float:
    return float(sum((x - 0.3) ** 2 for x in params.values()))


def median_milliseconds(action: Callable[[], object], times: int) -> float:
    spans = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        spans.append(time.perf_counter() - started)
    return 1e3 * statistics.median(spans)


def per_trial(tuner: Muster | Peer, times: int) -> float:
    def one_trial() -> None:
        trial, params = tuner.ask()
        tuner.tell(trial, loss(params))

    return median_milliseconds(one_trial, times)


def time_peer(peer: Any, history: list[Params]) -> float:
    study = peer.create_study(sampler=peer.samplers.TPESampler(seed=0))
    space = {name: peer.distributions.FloatDistribution(0, 1) for name in SPACE}
    for params in history:
        study.add_trial(peer.create_trial(params=params, distributions=space, value=loss(params)))
    return per_trial(Peer(study, SPACE), 5)


def time_muster(history: list[Params]) -> tuple[float, float]:
    """Streaming, and from a cold start of both processes."""

    def call(command: list[str], lines: str = "") -> str:
        return subprocess.check_output(command, input=lines, text=True)

    with tempfile.TemporaryDirectory() as folder:
        flags = write_config(Path(folder), SPACE, len(history) + STREAMED + COLD, seed=0)
        call(["tpe-study", "init", *flags])
        results = ({"params": params, "metrics": {"loss": loss(params)}} for params in history)
        call(["trial-push", "--import", *flags], "\n".join(map(json.dumps, results)))

        def cold_trial() -> None:
            trial = json.loads(call(["tpe-suggest", *flags]))
            call(["trial-push"], json.dumps(trial | {"metrics": {"loss": loss(trial["params"])}}))

        cold = median_milliseconds(cold_trial, COLD)
        with muster(*flags) as tuner:
            return per_trial(tuner, STREAMED), cold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", nargs="+", type=int, default=[100, 1_000, 10_000, 100_000])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    draws = random.Random(0)

    print_header(["Trials", "Muster", "From a cold start", "Optuna", "Rustuna", "Time ratio"])
    for count in parser.parse_args().trials:
        history = [{name: draws.random() for name in SPACE} for _ in range(count)]
        times = [*time_muster(history), time_peer(optuna, history), time_peer(rustuna, history)]
        ratio = times[0] / min(times[2:])
        print_row([f"{count:,}", *(f"{span:.1f} ms" for span in times), f"{ratio:.2g}"])


if __name__ == "__main__":
    main()
