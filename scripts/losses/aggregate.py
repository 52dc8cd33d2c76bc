"""An example of pgbm-fit's --loss-command: squared error of the rows and of their groups' means.

    pgbm-fit ... --loss-command 'python3 aggregate.py store day' --group store,day

Without arguments it is plain squared error. It needs only the standard library; with NumPy, each
tensor is numpy.frombuffer(shared, count=rows, offset=offset).
"""

import json
import mmap
import sys
from typing import Any


def answer(line: dict[str, Any]) -> None:
    print(json.dumps(line), flush=True)


def main(columns: list[str]) -> None:
    tensors: dict[str, memoryview[float]] = {}
    sizes: list[float] = []

    def summed(values: list[float]) -> list[float]:
        """For each row, the sum of the values of its group, over all ranks."""
        for row, value in enumerate(values):
            tensors["sum"][row] = value
        answer({"sum": columns})
        sys.stdin.readline()
        return list(tensors["sum"])

    while line := sys.stdin.readline():
        if not tensors:
            request = json.loads(line)
            with open(request["file"], "r+b") as file:
                shared = memoryview(mmap.mmap(file.fileno(), 0))
            for name, offset in request["offsets"].items():
                tensors[name] = shared[offset : offset + 8 * request["rows"]].cast("d")
            sizes = summed(list(tensors["w"])) if columns else []

        weights = tensors["w"]
        errors = [pred - y for pred, y in zip(tensors["pred"], tensors["y"], strict=True)]
        sums = summed([w * e for w, e in zip(weights, errors, strict=True)]) if columns else []
        for row, (weight, error) in enumerate(zip(weights, errors, strict=True)):
            mean = sums[row] / sizes[row] if columns else 0
            tensors["gradient"][row] = weight * (error + mean)
            tensors["hessian"][row] = weight * (2 if columns else 1)
            tensors["loss"][row] = weight * (error**2 + mean**2) / 2
        answer({"loss": True})


if __name__ == "__main__":
    main(sys.argv[1:])
