"""Compares nmt-vocab with SentencePiece on a corpus, and prints a Markdown table.

It fails unless both tools give the same ids and the same text with each of the two vocabularies,
and with any more that --model names.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sentencepiece as spm  # type: ignore[import-not-found, unused-ignore]


def lines_of(text: bytes) -> list[str]:
    return text.decode().split("\n")[:-1]


def filtered(model: Path, direction: str, text: bytes) -> bytes:
    command = ["nmt-vocab", "--vocab", str(model), "--ids", direction]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout


def check(model: Path, text: bytes) -> None:
    processor = spm.SentencePieceProcessor(model_file=str(model))
    expected = processor.encode(lines_of(text))
    encoded = filtered(model, "--encode", text)
    found = zip(lines_of(encoded), lines_of(filtered(model, "--decode", encoded)), strict=True)
    for line, ids, (our_ids, our_text) in zip(lines_of(text), expected, found, strict=True):
        decoded = processor.decode(ids).replace("\r", " ").replace("\n", " ")
        if our_ids != " ".join(map(str, ids)) or our_text != decoded:
            sys.exit(f"{model} differs on {line!r}")


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, nargs="+", required=True, help="plain text")
    parser.add_argument("--held-out", type=Path, nargs="+", required=True)
    parser.add_argument("--model", type=Path, nargs="+", default=[])
    parser.add_argument("--size", type=int, default=8000)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    ours, theirs = scratch / "ours.spm", scratch / "theirs.model"
    flags = [f"--size={args.size}", f"--threads={args.threads}", f"--out={ours}"]
    start = time.perf_counter()
    subprocess.run(["nmt-vocab", *flags, *args.train], stdout=subprocess.DEVNULL, check=True)
    middle = time.perf_counter()
    spm.SentencePieceTrainer.train(
        input=[str(path) for path in args.train],
        model_prefix=theirs.with_suffix(""),
        vocab_size=args.size,
        num_threads=args.threads,
        character_coverage=1,
        eos_id=0,
        unk_id=1,
        bos_id=-1,
        minloglevel=2,
    )
    rows = [("nmt-vocab", ours, middle - start)]
    rows.append(("SentencePiece", theirs, time.perf_counter() - middle))

    held_out = b"".join(path.read_bytes() for path in args.held_out)
    print("| Trainer | Time | Tokens per held-out sentence |\n| --- | --- | --- |")
    for name, model, seconds in rows:
        tokens = len(filtered(model, "--encode", held_out).split()) / len(lines_of(held_out))
        print(f"| {name} | {seconds:.2f} s | {tokens:.2f} |")
    for model in [ours, theirs, *args.model]:
        check(model, b"".join(path.read_bytes() for path in args.train) + held_out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
