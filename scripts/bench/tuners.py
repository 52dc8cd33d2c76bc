"""Muster's search and its peers behind one interface, on a space in Muster's notation."""

import json
import math
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Space = dict[str, dict[str, Any]]
Params = dict[str, Any]


def floats(count: int) -> Space:
    return {f"x{axis}": {"type": "float", "low": 0, "high": 1} for axis in range(count)}


def write_config(folder: Path, space: Space, trials: int, seed: int) -> list[str]:
    """Returns the flags that name the config and a store beside it."""
    config = {"space": space, "optimizer": {"params": {"max_trials": trials, "seed": seed}}}
    (folder / "study.json").write_text(json.dumps(config))
    return [f"--config={folder / 'study.json'}", f"--store={folder / 'store'}"]


@dataclass
class Muster:
    """A running `tpe-suggest --follow` and `trial-push`."""

    trials: IO[str]
    results: IO[str]
    echoes: IO[str]

    def ask(self) -> tuple[Any, Params]:
        trial = json.loads(self.trials.readline())
        return trial, trial["params"]

    def tell(self, trial: Any, loss: float) -> None:
        outcome = {"error": "NaN"} if math.isnan(loss) else {"metrics": {"loss": loss}}
        print(json.dumps(trial | outcome), file=self.results, flush=True)
        self.echoes.readline()


@contextmanager
def muster(*flags: str) -> Iterator[Muster]:
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(["tpe-suggest", "--follow", *flags], stdout=pipe, text=True) as suggest,
        subprocess.Popen(["trial-push"], stdin=pipe, stdout=pipe, text=True) as push,
    ):
        assert suggest.stdout and push.stdin and push.stdout
        yield Muster(suggest.stdout, push.stdin, push.stdout)


def suggest_all(trial: Any, space: Space) -> Params:
    """Asks an Optuna or Rustuna trial for every parameter."""
    params: Params = {}
    for name, axis in space.items():
        if not all(params[parent] in wanted for parent, wanted in axis.get("when", {}).items()):
            continue
        if axis["type"] == "categorical":
            params[name] = trial.suggest_categorical(name, axis["choices"])
        else:
            suggest = trial.suggest_int if axis["type"] == "int" else trial.suggest_float
            params[name] = suggest(name, axis["low"], axis["high"], log=axis.get("log", False))
    return params


@dataclass
class Peer:
    """A study of Optuna's or Rustuna's."""

    study: Any
    space: Space

    def ask(self) -> tuple[Any, Params]:
        trial = self.study.ask()
        return trial, suggest_all(trial, self.space)

    def tell(self, trial: Any, loss: float) -> None:
        self.study.tell(trial.number, loss)
