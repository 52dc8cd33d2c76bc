"""The models and tensor files of the quantisation benchmark.

Each workload is a folder with `float.onnx`, and with folders of samples: `calibration`, `search`
and `unseen`, of which no two share a picture or a pair of sentences.
"""

import csv
import gzip
import io
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

Floats = NDArray[np.float32]
RESNET, MINILM = "resnet18.a1_in1k", "Xenova/all-MiniLM-L6-v2"


def save(folder: Path, name: str, **tensors: NDArray[Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / f"{name}.safetensors")


def pixels(images: Sequence[Image.Image], side: int) -> Floats:
    sized = [
        image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC) for image in images
    ]
    scaled = (np.stack(sized) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), dtype=np.float32)


def export(model: Any, side: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stream = io.BytesIO()
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 3, side, side),),
        stream,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    (folder / "float.onnx").write_bytes(stream.getvalue())


def photographs(folder: Path, source: Path) -> None:
    """ResNet-18 as it is, on the unlabelled pictures under `source`, each on a white square."""
    images = []
    for path in sorted(source.rglob("*")):
        if path.suffix.lower() in (".png", ".jpg", ".jpeg") and "_mirror" not in path.name:
            image = Image.open(path).convert("RGBA")
            if min(image.size) >= 64:
                square = Image.new("RGB", (max(image.size),) * 2, "white")
                corner = (square.width - image.width) // 2, (square.height - image.height) // 2
                square.paste(image, corner, image)
                images.append(square)
    shuffled = np.random.default_rng(1).permutation(pixels(images, 224))
    half = (len(shuffled) + 100) // 2
    save(folder / "calibration", "all", image=shuffled[:100])
    save(folder / "search", "all", image=shuffled[100:half])
    save(folder / "unseen", "all", image=shuffled[half:])
    export(timm.create_model(RESNET, pretrained=True), 224, folder)


def clothes(folder: Path, source: Path) -> None:
    """ResNet-18 with its last layer fitted to Fashion-MNIST, whose four files are in `source`."""
    side = 112

    def read(part: str, start: int, end: int) -> tuple[Floats, NDArray[np.uint8]]:
        images, labels = (
            np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header)
            for name, header in [
                (f"{part}-images-idx3-ubyte.gz", 16),
                (f"{part}-labels-idx1-ubyte.gz", 8),
            ]
        )
        squares = images.reshape(-1, 28, 28)[start:end]
        return pixels([Image.fromarray(square) for square in squares], side), labels[start:end]

    model = timm.create_model(RESNET, pretrained=True, num_classes=0).eval()
    images, labels = read("train", 0, 5000)
    with torch.no_grad():
        features = torch.cat([model(batch) for batch in torch.from_numpy(images).split(50)])
        head = LogisticRegression(C=0.1, max_iter=1000).fit(features.numpy(), labels)
        model.reset_classifier(10)
        model.fc.weight.copy_(torch.from_numpy(head.coef_))
        model.fc.bias.copy_(torch.from_numpy(head.intercept_))
    save(folder / "calibration", "all", image=images[:300])
    for name, start, end in [("search", 0, 2000), ("unseen", 2000, 10000)]:
        images, labels = read("t10k", start, end)
        save(folder / name, "all", image=images, label=labels)
    export(model, side, folder)


def sentences(folder: Path, source: Path) -> None:
    """MiniLM on STS-B, whose dev.csv and test.csv are in `source`. A file holds one length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    dev, test = (
        list(csv.reader((source / name).read_text("utf-8").splitlines()))
        for name in ("dev.csv", "test.csv")
    )
    searched = [row for number, row in enumerate(dev) if number % 10]
    for name, rows in [("calibration", dev[::10]), ("search", searched), ("unseen", test)]:
        by_length = defaultdict(list)
        for pair, row in enumerate(rows):
            for sentence in row[:2]:
                encoded = tokenizer.encode(sentence)
                ids = encoded.ids[: sum(encoded.attention_mask)]
                by_length[len(ids)].append((ids, pair, float(row[2])))
        for length, group in by_length.items():
            ids_of, pairs, scores = (np.array(column) for column in zip(*group, strict=True))
            save(
                folder / name,
                f"{length:03}",
                input_ids=ids_of,
                attention_mask=np.ones_like(ids_of),
                token_type_ids=np.zeros_like(ids_of),
                pair=pairs,
                score=scores,
            )
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "float.onnx")
