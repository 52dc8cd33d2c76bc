"""The BLEU that `--recipe fast` reaches in a short run, beside Adam at its best rate.

Adam's updates are cheaper, so it gets more of them. Nothing here is timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import print_header, print_row

COMMON = (
    "--vocabs joint.spm joint.spm --type transformer --transformer-heads 4 --tied-embeddings-all"
    " --transformer-ffn-activation relu --transformer-dropout 0.1 --label-smoothing 0.1"
    " --max-length 100 --clip-norm 0 --exponential-smoothing 1e-4 --global-batch-words 2000"
    " --precision bfloat16 --seed 1 --valid-metrics bleu --beam-size 4 --normalize 1"
)
MODELS = {
    "small": (
        "--dim-emb 256 --enc-depth 3 --dec-depth 3 --transformer-dim-ffn 1024"
        " --transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n"
    ),
    "tiny": (
        "--dim-emb 128 --enc-depth 2 --dec-depth 2 --transformer-dim-ffn 512"
        " --transformer-postprocess dan"
    ),
}
ADAM = "--optimizer-params 0.9 0.98 1e-9 --lr-warmup 100"
SCHEDULES = {"Adam": "--lr-decay-inv-sqrt 100", "Adam, with a final decay": "--lr-final-decay 0.4"}
# The rate is doubled from this one, for as long as that helps.
FIRST_RATE = 0.001
ADAM_UPDATES = 1.08


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--train-sets", "--valid-sets"):
        parser.add_argument(flag, nargs=2, type=os.path.abspath, required=True, metavar="TEXT")
    parser.add_argument("--updates", type=int, default=700)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    flags = parser.parse_args()
    sets = ["--train-sets", *flags.train_sets, "--valid-sets", *flags.valid_sets]

    def bleu(options: str, updates: float) -> float:
        with tempfile.TemporaryDirectory() as run:
            own = f"{COMMON} {options} --after {updates:.0f}u".split()
            model = ["--model", str(Path(run, "model.safetensors"))]
            printed = subprocess.check_output(["nmt-step", *sets, *own, *model])
        score = float(json.loads(printed.splitlines()[-1])["bleu"])
        print(f"{options}: {score:.1f}", file=sys.stderr)
        return score

    def best_adam(options: str) -> str:
        def at(rate: float) -> float:
            return bleu(f"{options} {ADAM} --learn-rate {rate}", ADAM_UPDATES * flags.updates)

        rate, score = FIRST_RATE, at(FIRST_RATE)
        while (doubled := at(2 * rate)) > score:
            rate, score = 2 * rate, doubled
        return f"{score:.1f} at {rate}"

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        vocabulary = ["nmt-vocab", "--size", "8000", "--out", "joint.spm", *flags.train_sets]
        subprocess.check_output(vocabulary)
        print_header(["Model", "`--recipe fast`", *SCHEDULES])
        for name in flags.models:
            shape = MODELS[name]
            ours = bleu(f"{shape} --recipe fast", flags.updates)
            others = (best_adam(f"{shape} {schedule}") for schedule in SCHEDULES.values())
            print_row([name, f"{ours:.1f}", *others])


if __name__ == "__main__":
    main()
