"""Writes testdata/vocabulary/: small vocabularies, and what SentencePiece and Marian make of them.

pip install sentencepiece protobuf pymarian
python scripts/oracles/vocabulary.py target/release/nmt-vocab
"""

import io
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sentencepiece as spm  # type: ignore[import-not-found, unused-ignore]

OUT = Path(__file__).parents[2] / "testdata/vocabulary"
SYMBOLS = ["<b>", "<b>x", "ﬁn", "a b"]
NASTY = [
    *" \t\r\n\0\x01\x7f\x85\xa0\xad\u200b\u200c\u200d\u2028\u3000\ufeff\ufffd▁",
    *"ßäéǅİﬁ½™´…①Ａｶﾞ～語の한😀\U0010ffff\u0301\u0308",
    *["  ", " ", " ", "e\u0301", "a\u0308", "e\u0302\u0323", "ê\u0323", "ｶﾞ", "\u1112\u1161\u11ab"],
    *["</s>", "<unk>", "<s>", "<0x41>", "<mask>", "aaaaa", "...", "3.14", *SYMBOLS],
]
YAML_TRAPS = [
    *["n", "y", "no", "null", "Null", "~", "true", "1", "1.0", "0x1", ".inf", "=", "<<", "---"],
    *["...", "-", "-a", "?", "?a", ":", ":a", "a:", "a:b", "#", "a#", "&a", "*a", "!a", "|", ">"],
    *["%", "@", "`", "'", '"', "\\", "a'b", 'a"b', ",", "[", "]", "{", "}", "{a}", "▁a", "😀"],
    *["\x01", "\x85", "\xa0", "\xad", "a\u2028b", "a\ufeff", "a\rb", "x" * 200],
]
UNUSED = 5


def prose(rng: random.Random, count: int) -> list[str]:
    """Sentences of a made-up language, with stems, endings and Zipf's frequencies."""
    syllables = [start + vowel for start in [*"bdfklmnrst", "sch", "ß"] for vowel in "aeiouäé"]
    stems = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(400)]
    weights = [1 / rank for rank in range(1, len(stems) + 1)]
    endings = ["", "", "", "n", "st", "ung", "lich", ","]

    def sentence() -> str:
        words = rng.choices(stems, weights, k=rng.randint(3, 9))
        text = " ".join(word + rng.choice(endings) for word in words).capitalize()
        return text + rng.choice([".", ".", "?", "...", " 3.14", " 語の語", " aaaa"])

    return [sentence() for _ in range(count)]


def nasty(rng: random.Random, words: list[str], count: int) -> list[str]:
    def part() -> str:
        return rng.choice(NASTY) if rng.random() < 0.7 else rng.choice(words)

    texts = ["".join(part() for _ in range(rng.randint(1, 10))) for _ in range(count)]
    return ["", " ", "\x01", "\0Ａ", " a  b ", "a▁", *texts]


def trained(text: list[str], size: int, **options: Any) -> bytes:
    model = io.BytesIO()
    spm.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, vocab_size=size, minloglevel=2, **options
    )
    return model.getvalue()


def edited(model: bytes, edit: Callable[[Any], None]) -> bytes:
    proto = __import__("sentencepiece.sentencepiece_model_pb2").sentencepiece_model_pb2.ModelProto()
    proto.ParseFromString(model)
    edit(proto)
    return bytes(proto.SerializeToString())


def tie_and_retire(proto: Any) -> None:
    """Makes many paths equally good, and some pieces unused."""
    for index, piece in enumerate(proto.pieces[3:]):
        piece.score = -1 - index // 100
        if index % 7 == 0:
            piece.type = UNUSED


def forget_paths(proto: Any) -> None:
    proto.normalizer_spec.ClearField("normalization_rule_tsv")
    proto.denormalizer_spec.ClearField("normalization_rule_tsv")


def models(text: list[str], scratch: Path) -> dict[str, bytes]:
    """Only the first has SentencePiece's own rules, which take 240 kB."""
    rules, reverse = scratch / "rules.tsv", scratch / "reverse.tsv"
    rules.write_text("61 61\t62\n61 61 61\t20 63 20\n9\t20\n1\t\nDF\t73 73\n65 301\tE9\n")
    reverse.write_text("73 73\tDF\n")
    plain: dict[str, object] = {"normalization_rule_name": "identity"}
    symbols: dict[str, object] = {"user_defined_symbols": SYMBOLS, "control_symbols": ["<mask>"]}
    spaces: dict[str, object] = {"remove_extra_whitespaces": False, "split_by_whitespace": False}
    suffix = trained(
        text,
        200,
        treat_whitespace_as_suffix=True,
        normalization_rule_tsv=rules,
        denormalization_rule_tsv=reverse,
        unk_surface="?!",
    )
    return {
        "unigram": trained(text, 300, character_coverage=1, pad_id=3, **symbols),
        "bpe": trained(text, 450, model_type="bpe", byte_fallback=True, **plain, **symbols),
        "suffix": edited(suffix, forget_paths),
        "spaces": trained(text, 400, byte_fallback=True, **plain, **spaces),
        "char": trained(text, 40, model_type="char", add_dummy_prefix=False, **plain, **spaces),
        "unigram-ties": edited(trained(text, 200, **plain), tie_and_retire),
        "bpe-ties": edited(trained(text, 200, model_type="bpe", **plain), tie_and_retire),
    }


def expected(name: str, model: bytes, texts: list[str], rng: random.Random) -> dict[str, object]:
    """The ids of each text, and the text of some of those and of random ids."""
    processor = spm.SentencePieceProcessor(model_proto=model)
    encoded = [processor.encode(text) for text in texts]
    choices = [*range(len(processor)), *[0, 1, 2, processor.piece_to_id("▁")] * 30]
    sequences = encoded[::4] + [rng.choices(choices, k=rng.randint(1, 6)) for _ in range(25)]
    decoded = [[ids, processor.decode(ids)] for ids in sequences]
    return {"name": name, "encoded": encoded, "decoded": decoded}


def write_marian_vocabulary(scratch: Path) -> None:
    """Marian makes a missing vocabulary before it trains. Word N of words.txt gets id N + 2."""
    lines = [" ".join(YAML_TRAPS[: end + 1]) + "\n" for end in range(len(YAML_TRAPS))]
    (scratch / "text").write_text("".join(lines))
    flags = "train -t text text -v a.yml b.yml -a 1u --dim-emb 8 --dim-rnn 8 --cpu-threads 1"
    marian = "import sys, pymarian, _pymarian; _pymarian.main(sys.argv[1:])"
    command = [sys.executable, "-c", marian, *flags.split(), "--quiet"]
    subprocess.run(command, cwd=scratch, check=True)
    (OUT / "marian.yml").write_bytes((scratch / "a.yml").read_bytes())
    (OUT / "words.txt").write_text(lines[-1])


def main(tool: str, scratch: Path) -> None:
    rng = random.Random(1)
    text = prose(rng, 700)
    text, held_out = text[:600], text[600:]
    (OUT / "train.txt").write_text("\n".join(text) + "\n")
    (OUT / "held-out.txt").write_text("\n".join(held_out) + "\n")
    texts = nasty(rng, " ".join(held_out).split(), 70) + held_out[:6]
    files = models(text, scratch)
    for name, model in files.items():
        (OUT / f"{name}.spm").write_bytes(model)
    # Its spaces are not squeezed, and its alphabet does not fit, so it falls back to bytes.
    odd_text = "a\n" + " ".join(NASTY) + "\n" + "".join(map(chr, range(0x4E00, 0x4F40))) + "\n"
    (scratch / "odd.txt").write_text(odd_text)
    for name, path in {"ours": OUT / "train.txt", "ours-odd": scratch / "odd.txt"}.items():
        subprocess.run([tool, "--size", "300", "--out", scratch / "ours.spm", path], check=True)
        files[name] = (scratch / "ours.spm").read_bytes()
    peer = spm.SentencePieceProcessor(
        model_proto=trained(text, 300, character_coverage=1, eos_id=0, unk_id=1, bos_id=-1)
    )
    values = {
        "texts": texts,
        "odd_text": odd_text,
        "models": [expected(name, model, texts, rng) for name, model in files.items()],
        "held_out_tokens": sum(len(ids) for ids in peer.encode(held_out)),
    }
    (OUT / "sentencepiece.json").write_text(json.dumps(values, separators=(",", ":")) + "\n")
    write_marian_vocabulary(scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
