"""Training beside PyTorch and Marian, decoding beside CTranslate2, and memory by corpus size."""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import ctranslate2
import numpy as np

from rows import print_header, print_row
from transformers_task import BATCH, SHAPES, UNTIMED, muster, prepare, rate_of, run, write_text

MARIAN = [sys.executable, "-c", "import sys, _pymarian; _pymarian.main(sys.argv[1:])"]


def train(name: str) -> None:
    shape = SHAPES[name]
    config = prepare(shape)
    for cores in (1, 2):
        flags = [
            "--after",
            f"{shape['updates']}u",
            "--mini-batch-words",
            str(BATCH * cores),
            "--cpu-threads",
            str(cores),
        ]
        ours, peak, last = muster(flags)
        narrow, _, _ = muster([*flags, "--precision", "bfloat16"])
        task = config | shape | {"threads": cores, "batch": BATCH * cores, "untimed": UNTIMED}
        printed, torch_peak = run(
            [sys.executable, str(Path(__file__).with_name("torch_peer.py")), json.dumps(task)]
        )
        torch = json.loads(printed[-1][1])["labels_per_second"]
        printed, marian_peak = run(
            [*MARIAN, "train", "-c", "config.yml", "-m", "marian.npz", *flags]
        )
        found = [(at, re.search(r"Up\. \d+ .* after ([\d,]+)", line)) for at, line in printed]
        marian = rate_of([(at, int(match[1].replace(",", ""))) for at, match in found if match])
        speeds = [f"{rate:.0f}" for rate in (ours, torch, marian)]
        ratios = [
            f"{ours / max(torch, marian):.2f}",
            f"{last['peak_share']:.0%}",
            f"{narrow / ours:.2f}",
        ]
        print_row([name, str(cores), *speeds, *ratios, f"{peak}, {torch_peak}, {marian_peak}"])


def decode(name: str, precision: str, beam: int) -> None:
    """Both tools are timed from the model's file to the last translation, on one thread."""
    sources = [line.split() for line in Path("test.src").read_text().splitlines()]
    ctranslate2.converters.OpusMTConverter("opus").convert(
        "converted", quantization=precision, force=True
    )
    flags = f"-b {beam} -n 1 --max-length-factor 1 --precision {precision} --threads 1"
    started = time.perf_counter()
    run(["nmt-translate", "-m", "opus", "-i", "test.src", *flags.split()])
    ours, theirs = time.perf_counter() - started, np.inf
    for size in (32, 128):
        started = time.perf_counter()
        ctranslate2.Translator(
            "converted", compute_type=precision, intra_threads=1
        ).translate_batch(
            sources, beam_size=beam, max_batch_size=size, max_decoding_length=len(sources[0]) + 1
        )
        theirs = min(theirs, time.perf_counter() - started)
    times = [f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"]
    print_row([name, str(len(sources)), precision, str(beam), *times])


def decode_untrained(name: str, sentences: int) -> None:
    """An untrained model never ends a sentence, so both tools make as many tokens as they read."""
    prepare(SHAPES[name])
    run(
        [
            "nmt-step",
            "--config",
            "config.yml",
            "--after",
            "1u",
            "--mini-batch",
            "1",
            "--learn-rate",
            "0",
        ]
    )
    write_text("test.src", [23] * sentences, SHAPES[name]["words"], 2)
    run(["nmt-export", "-m", "model.npz", "-v", "words.yml", "--to", "marian", "--out", "opus"])
    for precision in ("float32", "int8"):
        for beam in (1, 4):
            decode(name, precision, beam)


def corpus() -> None:
    prepare(SHAPES["small"])
    texts = [Path(f"train.{side}").read_bytes() for side in ("src", "trg")]
    small = "--dim-emb 32 --enc-depth 1 --dec-depth 1 --transformer-dim-ffn 32"
    small += " --global-batch-words 2000 --threads 1"
    for pairs in (100_000, 1_000_000, 10_000_000):
        for side, text in zip(("src", "trg"), texts, strict=True):
            with open(f"train.{side}", "wb") as file:
                file.writelines([text] * (pairs // 20_000))
        command = ["nmt-step", "--config", "config.yml", *small.split(), "--after"]
        first, peak = run([*command, "200u"])
        resumed, _ = run([*command, "201u", "--restart", "false"])
        events = [
            [json.loads(line) for _, line in lines if '"event":"update"' in line]
            for lines in (first, resumed)
        ]
        size = Path("model.npz.corpus").stat().st_size >> 20
        print_row(
            [
                f"{pairs:,}",
                f"{peak} MiB",
                *(f"{lines[0]['seconds']:.2f} s" for lines in events),
                f"{size} MiB",
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["train", "decode", "corpus"])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if arguments.part == "train":
            print_header(
                [
                    "Model",
                    "Threads",
                    "Muster",
                    "PyTorch",
                    "Marian",
                    "Speed ratio",
                    "Of peak",
                    "bfloat16",
                    "Peak MiB",
                ]
            )
            for name in arguments.shapes:
                train(name)
        elif arguments.part == "decode":
            print_header(
                ["Model", "Sentences", "Precision", "Beam", "Muster", "CTranslate2", "Time ratio"]
            )
            for name in arguments.shapes:
                decode_untrained(name, {"small": 512, "base": 128}[name])
        else:
            print_header(["Pairs", "Peak memory", "First update", "After a resume", "Index"])
            corpus()


if __name__ == "__main__":
    main()
