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


def to_ctranslate2(model: str, vocabulary: str) -> None:
    """Its converter computes other positions than Marian's, unless the file has a table of them."""
    tensors = dict(np.load(model))
    half = tensors["Wemb"].shape[1] // 2
    angles = np.arange(1024)[:, None] * 1e4 ** (-np.arange(half) / (half - 1))
    np.savez(
        "with-positions.npz",
        **tensors,
        Wpos=np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32),
    )
    ctranslate2.converters.MarianConverter("with-positions.npz", [vocabulary] * 2).convert(
        "converted", force=True
    )


def decode(name: str, model: str, vocabulary: str, text: str, factor: float, beam: int) -> None:
    """Both tools are timed from the model's file to the last translation, on one thread."""
    to_ctranslate2(model, vocabulary)
    sources = [[*line.split(), "</s>"] for line in Path(text).read_text().splitlines()]
    search = ["--beam-size", str(beam), "--normalize", "1", "--max-length-factor", str(factor)]
    started = time.perf_counter()
    lines, _ = run(
        ["nmt-translate", "-m", model, "-v", vocabulary, "-i", text, "--threads", "1", *search]
    )
    ours, theirs, best = time.perf_counter() - started, np.inf, []
    for size in (32, 128):
        started = time.perf_counter()
        translator = ctranslate2.Translator("converted", compute_type="float32", intra_threads=1)
        limit = int(factor * max(map(len, sources)))
        results = translator.translate_batch(
            [source[:-1] for source in sources],
            beam_size=beam,
            max_batch_size=size,
            max_decoding_length=limit,
            disable_unk=True,
        )
        theirs, best = (
            min(theirs, time.perf_counter() - started),
            [" ".join(result.hypotheses[0]) for result in results],
        )
    found = [line for _, line in lines if not line.startswith("nmt-translate: ")]
    same = np.mean([line == other for line, other in zip(found, best, strict=True)])
    print_row(
        [
            name,
            str(len(sources)),
            str(beam),
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{ours / theirs:.2f}",
            f"{same:.0%}",
        ]
    )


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
    for beam in (1, 4):
        decode(name, "model.npz", "words.yml", "test.src", 1, beam)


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
    parser.add_argument(
        "--own",
        nargs=3,
        metavar=("NPZ", "YML", "TEXT"),
        help="decode text in pieces with this model",
    )
    arguments = parser.parse_args()
    own = [os.path.abspath(path) for path in arguments.own or []]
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
                ["Model", "Sentences", "Beam", "Muster", "CTranslate2", "Time ratio", "Same output"]
            )
            for beam in (1, 4) if own else ():
                decode("own", own[0], own[1], own[2], 3, beam)
            for name in [] if own else arguments.shapes:
                decode_untrained(name, {"small": 512, "base": 128}[name])
        else:
            print_header(["Pairs", "Peak memory", "First update", "After a resume", "Index"])
            corpus()


if __name__ == "__main__":
    main()
