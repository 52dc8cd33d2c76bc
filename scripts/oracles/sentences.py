"""Writes testdata/sentences: two tokenizers, transformers' tokens of some sentences, and a model.

The tokenizers are those of two models on the hub, with vocabularies learnt from the sentences.
"""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import transformers

LINES = [
    "A dog runs.",
    "The café's naïve owner wasn't there!",
    "Two children play in the snow, and a third one watches them from the window of an old house.",
    "It costs $3.50 (or 3,20 €).",
    "Ein Mädchen grüßt.",
    "東京 is large",
    "Well... that's   it",
    "A cat sleeps.",
    "e-mail me at 5:30pm",
    "WHY NOT?",
    "The women sing 🎵 all night.",
    "a b c d e f g",
]


def by_length(encoded: Any) -> dict[str, list[list[int]]]:
    return {name: sorted(rows, key=len) for name, rows in encoded.items()}


def write_model(path: Path) -> None:
    """It takes the mean of random embeddings through one layer."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        encoder (int64[N,T] input_ids) => (float[N,24] embedding) {
            tokens = Gather(table, input_ids)
            mean = ReduceMean<axes=[1], keepdims=0>(tokens)
            embedding = MatMul(mean, weights) }""")
    random = np.random.default_rng(1)
    for name, shape in (("table", (150, 28)), ("weights", (28, 24))):
        values = random.normal(size=shape).astype("f")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    write_model(folder / "model.onnx")
    learnt = []
    for model, size, file in (
        ("google-bert/bert-base-uncased", 150, "tokenizer.json"),
        ("distilbert/distilgpt2", 330, "bytes.json"),
    ):
        pattern = transformers.AutoTokenizer.from_pretrained(model)
        learnt.append(pattern.train_new_from_iterator(LINES[:9], size))
        learnt[-1].backend_tokenizer.save(str(folder / file), pretty=False)
    wordpiece, of_bytes = learnt
    (folder / "lines.txt").write_text("\n".join(LINES) + "\n")
    with (folder / "pairs.csv").open("w") as table:
        csv.writer(table).writerows(
            [("sentence1", "sentence2"), *zip(LINES[:6], LINES[6:], strict=True)]
        )
    expected = {
        "wordpiece": wordpiece(LINES),
        "cut": wordpiece(LINES, truncation=True, max_length=9),
        "bytes": of_bytes(LINES),
        "pairs": wordpiece(LINES[:6], LINES[6:]),
    }
    cases = {case: by_length(encoded) for case, encoded in expected.items()}
    (folder / "expected.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
