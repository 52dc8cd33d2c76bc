"""Writes testdata/vocabulary/metrics.jsonl: sacreBLEU's counts and scores for small corpora.

pip install sacrebleu && python scripts/oracles/metrics.py
"""

import json
import random
from pathlib import Path
from typing import Any

import sacrebleu  # type: ignore[import-not-found, unused-ignore]
from sacrebleu.tokenizers.tokenizer_zh import (  # type: ignore[import-not-found, unused-ignore]
    _UCODE_RANGES,
)

OUT = Path(__file__).parents[2] / "testdata/vocabulary/metrics.jsonl"
WORDS = ["the", "The", "dog", "Straße", "犬が", "😀", "3", "3.5", "1,000", "2-3", "it's", "a-b"]
MARKS = [*".,.,-!?\"()/@[_`{~'", "..", ".,", "&amp;", "&quot;", "&lt;", "&amp;gt;", "<skipped>"]
GAPS = [" "] * 12 + [""] * 5 + ["  ", "\t", "\xa0", "\x1c", "\x85", "\u200b", "\u3000", "\n", "-\n"]
EDGES = [
    ("", ""),
    ("", "a b c d"),
    ("a b c d", ""),
    ("a b c", "a b c"),
    ("a b c d", "a b c d"),
    ("a b c d", "w x y z"),
    ("a b c d e", "e d c b a"),
    ("a a a a a", "a a b"),
    ("abcdefgh", "abc"),
    ("a b c d-\n", "a b c d"),
    (".5 5. ,5 5, 5.. a.b 1-", ". 5 5 . , 5 5 , 5 . . a . b 1 -"),
    ("他说：“好——3.5％…”𠀀𠀁 ok.", "他说:“好—3.5%…”𠀀𠀁 ok。"),
    ("สุนัขวิ่ง บนหญ้า", "สุนัขเดินบนหญ้า"),
]
# Both sides of each end of the ranges whose characters the tokeniser zh sets apart.
ENDS = {ord(end[0]) + step for pair in _UCODE_RANGES for end in pair for step in (-1, 0, 1)}
EDGES.append(("x".join(map(chr, sorted(ENDS))), "x"))


def pair(rng: random.Random) -> tuple[str, str]:
    """A hypothesis, and the reference that it is a damaged copy of."""
    tokens = [rng.choice(WORDS * 3 + MARKS) + rng.choice(GAPS) for _ in range(rng.randrange(20))]
    changed = [rng.choice([token] * 9 + ["", token * 2, rng.choice(WORDS)]) for token in tokens]
    return "".join(changed), "".join(tokens)


def case(pairs: list[tuple[str, str]]) -> dict[str, object]:
    hypotheses, references = [one for one, _ in pairs], [[other for _, other in pairs]]

    def measure(metric: Any) -> list[object]:
        rows = metric._extract_corpus_statistics(hypotheses, references)
        counts = [sum(column) for column in zip(*rows, strict=True)]
        return [counts, metric.corpus_score(hypotheses, references).score]

    bleu = {name: measure(sacrebleu.BLEU(tokenize=name)) for name in ("13a", "zh", "char")}
    return {"pairs": pairs, "bleu": bleu, "chrf": measure(sacrebleu.CHRF())}


def main() -> None:
    rng = random.Random(1)
    corpora = [[edge] for edge in EDGES] + [EDGES]
    corpora += [[pair(rng) for _ in range(rng.randint(1, 5))] for _ in range(40)]
    OUT.write_text("".join(json.dumps(case(pairs)) + "\n" for pairs in corpora))


if __name__ == "__main__":
    main()
