"""Repeats POT's multi-node experiment with trials that sleep, so that it measures coordination.

A benchmark takes a tenth of a trial. In master mode the server is one of the nodes, runs the
baseline and the preset, and then only measures.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from rows import print_header, print_row
from tuners import floats

TPE_NODE = Path(__file__).resolve().parent.parent / "tpe-node"
# Minutes for 200 trials, by nodes, from the documentation of OpenVINO POT 2021.4.
POT_MINUTES = {
    "peer": {1: 865, 2: 488, 3: 329, 4: 250, 5: 200, 6: 171, 7: 153},
    "master": {3: 510, 4: 325, 5: 260, 6: 208, 7: 188},
}


def seconds_on(nodes: int, mode: str, options: argparse.Namespace) -> float:
    space = floats(3)
    params = {"max_trials": options.trials, "seed": 1, "multinode": {"mode": mode}}
    config: dict[str, object] = {"space": space, "optimizer": {"params": params}}
    config |= {"baseline": dict.fromkeys(space, 1), "preset": dict.fromkeys(space, 0.5)}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.json").write_text(json.dumps(config))
        line = [str(TPE_NODE), "study.json", f"--store={options.store}", f"--study={uuid.uuid4()}"]
        line += [f"--bench=sleep {options.seconds / 10}", "--warmup=0", "--runs=1"]
        trial = ["sh", "-c", f"sleep {options.seconds}; echo {{x0}}"]

        def start(node: int) -> subprocess.Popen[bytes]:
            # A lock of its own makes each node a machine of its own.
            environment = os.environ | {"MUSTER_HOST_LOCK": f"{folder}/{node}.lock"}
            part = [f"--role={'client' if node else 'server'}", f"--node={node}", "--", *trial]
            with Path(folder, f"{node}.log").open("w") as log:
                return subprocess.Popen(
                    line + part, cwd=folder, env=environment, stdout=log, stderr=log
                )

        started = time.perf_counter()
        for node, process in enumerate([start(node) for node in range(nodes)]):
            if process.wait() != 0:
                raise SystemExit(Path(folder, f"{node}.log").read_text())
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", nargs="+", type=int, default=list(range(2, 8)))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=0.5, help="of a trial")
    parser.add_argument("--store", default="store", help="a mongodb:// URL, if not a directory")
    options = parser.parse_args()

    print_header(["Nodes", "Peer", "Speed-up", "POT's", "Master", "Speed-up", "POT's"])
    alone = seconds_on(1, "peer", options)
    print_row(["1", f"{alone:.1f} s", "1.00", "1.00", "", "", ""])
    for nodes in options.nodes:
        cells = [str(nodes)]
        for mode, minutes in POT_MINUTES.items():
            seconds = seconds_on(nodes, mode, options)
            pots = f"{POT_MINUTES['peer'][1] / minutes[nodes]:.2f}" if nodes in minutes else ""
            cells += [f"{seconds:.1f} s", f"{alone / seconds:.2f}", pots]
        print_row(cells)


if __name__ == "__main__":
    main()
