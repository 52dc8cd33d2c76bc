"""A trained model and its exports: the same translations in the peers, and each one's time."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
import sacrebleu
import sentencepiece
import torch
import transformers

from rows import print_header, print_row

Translate = Callable[[list[str]], list[str]]


def by_muster(flags: list[str], sources: list[str]) -> list[str]:
    command = ["nmt-translate", "--threads", "1", *flags]
    return subprocess.check_output(command, input="\n".join(sources) + "\n", text=True).splitlines()


def by_ctranslate2(
    folder: Path, precision: str, beam: int, batch: int, sources: list[str]
) -> list[str]:
    source, target = (
        sentencepiece.SentencePieceProcessor(model_file=str(folder / f"{side}.spm"))
        for side in ("source", "target")
    )
    results = ctranslate2.Translator(
        str(folder / precision), compute_type=precision, intra_threads=1
    ).translate_batch(source.encode(sources, out_type=str), beam_size=beam, max_batch_size=batch)
    return [target.decode(result.hypotheses[0]) for result in results]


def by_transformers(folder: Path, sources: list[str]) -> list[str]:
    tokeniser = transformers.MarianTokenizer.from_pretrained(folder)
    model: Any = transformers.MarianMTModel.from_pretrained(folder)
    translations = []
    for start in range(0, len(sources), 32):
        batch = tokeniser(sources[start : start + 32], padding=True, return_tensors="pt")
        translations += tokeniser.batch_decode(model.generate(**batch), skip_special_tokens=True)
    return translations


def compare(
    names: list[str], ours: Translate, peers: list[Translate], text: list[list[str]]
) -> None:
    """Each is timed from the model's file to the last translation. The faster peer counts."""

    def timed(translate: Translate) -> tuple[float, list[str]]:
        started = time.perf_counter()
        translations = translate(text[0])
        return time.perf_counter() - started, translations

    (own_time, own), (peer_time, peer) = timed(ours), min(map(timed, peers))
    same = sum(one == other for one, other in zip(own, peer, strict=True))
    scores = [f"{sacrebleu.corpus_bleu(lines, text[1:]).score:.1f}" for lines in (own, peer)]
    times = [f"{own_time:.2f} s", f"{peer_time:.2f} s", f"{own_time / peer_time:.2f}"]
    print_row([*names, f"{same} of {len(own)}", ", ".join(scores), *times])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="the model's decoder.yml")
    parser.add_argument("text", nargs=2, type=Path, help="sources and their references")
    arguments = parser.parse_args()
    text = [path.read_text().splitlines() for path in arguments.text]
    torch.set_num_threads(1)
    print_header(["Peer", "Precision", "Beam", "Same", "BLEU", "Muster", "Peer", "Time ratio"])
    with tempfile.TemporaryDirectory() as scratch:
        opus, hub = Path(scratch, "opus"), Path(scratch, "hub")
        for beam in (1, 4):
            flags = ["--config", arguments.config, "--beam-size", str(beam), "--normalize", "1"]
            export = partial(subprocess.run, stdout=subprocess.DEVNULL, check=False)
            export(["nmt-export", *flags, "--to", "marian", "--out", str(opus)]).check_returncode()
            for precision in ("float32", "int8"):
                converter = ctranslate2.converters.OpusMTConverter(str(opus))
                converter.convert(str(opus / precision), quantization=precision, force=True)
                compare(
                    ["CTranslate2", precision, str(beam)],
                    partial(by_muster, [*flags, "--precision", precision]),
                    [partial(by_ctranslate2, opus, precision, beam, batch) for batch in (32, 128)],
                    text,
                )
            # A model with pre-norm is refused, with a message.
            if not export(["nmt-export", *flags, "--to", "transformers", "--out", hub]).returncode:
                ours = partial(by_muster, ["--model", str(hub)])
                peer = partial(by_transformers, hub)
                compare(["transformers", "float32", str(beam)], ours, [peer], text)


if __name__ == "__main__":
    main()
