"""The models and samples of the quantisation benchmark.

Each function fills a folder as a user would: a model as the hub lays it out, and sentences or
pictures. It returns other samples, which the search never sees.
"""

import csv
import gzip
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression

Feed = dict[str, NDArray[Any]]
TOKENS = ["input_ids", "attention_mask"]
VIT = "google/vit-base-patch16-224"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass
class Workload:
    # What `quantize` gets as --data, within the folder.
    data: str
    unseen: list[Feed]
    # How the unseen samples are scored.
    metric: str
    # The model's type in the runtime's optimiser, if it is a transformer.
    kind: str | None
    labels: Sequence[int] = ()


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, is_pooled: bool = False) -> None:
        super().__init__()
        self.model, self.is_pooled = model, is_pooled

    def forward(self, tokens: Any, mask: Any) -> Any:
        output = self.model(input_ids=tokens, attention_mask=mask)[0]
        return (output * mask[..., None]).sum(1) if self.is_pooled else output


def export(model: Any, example: dict[str, Any], axes: dict[int, str], folder: Path) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(example.values()),
        folder / "model.onnx",
        input_names=list(example),
        dynamic_axes=dict.fromkeys(example, axes),
        dynamo=False,
    )


def of_text(source: str, kind: Any, folder: Path, unseen: Sequence[str]) -> list[Feed]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = kind.from_pretrained(source)
    model.config.use_cache = False
    tokenizer.save_pretrained(folder)
    model.config.save_pretrained(folder)
    example = [torch.ones(2, 9, dtype=torch.int64), torch.tril(torch.ones(9, 9).long())[-2:]]
    wrapped = FirstOutput(model, kind is transformers.AutoModel)
    export(wrapped, dict(zip(TOKENS, example, strict=True)), {0: "batch", 1: "length"}, folder)
    encoded = (tokenizer(sentence, return_tensors="np") for sentence in unseen)
    return [{key: tokens[key] for key in TOKENS} for tokens in encoded]


def shuffled(items: list[Any]) -> list[Any]:
    return [items[at] for at in np.random.default_rng(1).permutation(len(items))]


def unseen_lines(folder: Path, source: Path) -> list[str]:
    """Writes 300 lines of `source` for the search, and returns 450 others."""
    lines = shuffled(sorted(set(source.read_text("utf-8").splitlines()) - {""}))
    (folder / "sentences.txt").write_text("\n".join(lines[:300]), "utf-8")
    return lines[300:750]


def minilm(folder: Path, source: Path) -> Workload:
    name, lines = "sentence-transformers/all-MiniLM-L6-v2", unseen_lines(folder, source)
    feeds = of_text(name, transformers.AutoModel, folder, lines)
    return Workload("sentences.txt", feeds, "cosine", "bert")


def distilgpt2(folder: Path, source: Path) -> Workload:
    name, lines = "distilbert/distilgpt2", unseen_lines(folder, source)
    feeds = of_text(name, transformers.AutoModelForCausalLM, folder, lines)
    return Workload("sentences.txt", feeds, "perplexity", "gpt2")


def distilbert(folder: Path, source: Path) -> Workload:
    """`source` is a CSV file with a sentence and a label, 0 or 1, in each row after its header."""
    header, *rows = csv.reader(source.read_text("utf-8").splitlines())
    rows = shuffled(rows)
    with (folder / "reviews.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows[:300]])
    sentences, labels = zip(*rows[300:1300], strict=True)
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    feeds = of_text(name, transformers.AutoModelForSequenceClassification, folder, sentences)
    return Workload("reviews.csv", feeds, "accuracy", "bert", [int(label) for label in labels])


def vit(folder: Path, source: Path) -> Workload:
    """The unlabelled pictures under `source`, each on a white square."""
    images = []
    for path in shuffled(sorted(source.rglob("*"))):
        if path.suffix.lower() in (".png", ".jpg", ".jpeg") and "_mirror" not in path.name:
            image = Image.open(path).convert("RGBA")
            if min(image.size) >= 64:
                square = Image.new("RGB", (max(image.size),) * 2, "white")
                corner = (square.width - image.width) // 2, (square.height - image.height) // 2
                square.paste(image, corner, image)
                images.append(square)
    (folder / "pictures").mkdir()
    for number, image in enumerate(images[:90]):
        image.save(folder / "pictures" / f"{number}.png")
    processor = transformers.AutoImageProcessor.from_pretrained(VIT)
    processor.save_pretrained(folder)
    model = transformers.AutoModelForImageClassification.from_pretrained(VIT)
    export(model, {"pixel_values": torch.zeros(1, 3, 224, 224)}, {0: "batch"}, folder)
    pixels = (processor(image, return_tensors="pt")["pixel_values"] for image in images[90:240])
    feeds = [{"pixel_values": own.numpy()} for own in pixels]
    return Workload("pictures", feeds, "agreement", "vit")


def clothes(source: Path, part: str, count: int) -> tuple[list[Image.Image], list[int]]:
    """Fashion-MNIST, whose four files are in `source`."""
    images, labels = (
        np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header)
        for name, header in [
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        ]
    )
    squares = images.reshape(-1, 28, 28)[:count]
    return [Image.fromarray(square) for square in squares], labels[:count].tolist()


def fitted_head(features: Callable[[Any], Any], pixels: Any, labels: Sequence[int]) -> Any:
    with torch.no_grad():
        seen = torch.cat([features(part) for part in torch.from_numpy(pixels).split(50)])
        fit = LogisticRegression(C=0.1, max_iter=1000).fit(seen.numpy(), labels)
        head = torch.nn.Linear(seen.shape[1], len(fit.classes_))
        head.weight.copy_(torch.from_numpy(fit.coef_))
        head.bias.copy_(torch.from_numpy(fit.intercept_))
    return head


def write_by_class(folder: Path, images: Sequence[Image.Image], labels: Sequence[int]) -> None:
    for number, (image, label) in enumerate(zip(images, labels, strict=False)):
        (folder / "pictures" / str(label)).mkdir(parents=True, exist_ok=True)
        image.save(folder / "pictures" / str(label) / f"{number}.png")


def vit_clothes(folder: Path, source: Path) -> Workload:
    """ViT with its last layer fitted to Fashion-MNIST."""
    processor = transformers.AutoImageProcessor.from_pretrained(VIT)
    processor.save_pretrained(folder)

    def pixels(images: Sequence[Image.Image]) -> Any:
        coloured = [image.convert("RGB") for image in images]
        return processor(coloured, return_tensors="pt")["pixel_values"].numpy()

    model = transformers.AutoModelForImageClassification.from_pretrained(VIT).eval()
    images, labels = clothes(source, "train", 600)
    model.classifier = fitted_head(lambda part: model.vit(part)[0][:, 0], pixels(images), labels)
    export(model, {"pixel_values": torch.zeros(1, 3, 224, 224)}, {0: "batch"}, folder)
    images, labels = clothes(source, "t10k", 1100)
    write_by_class(folder, images[:300], labels)
    feeds = [{"pixel_values": own[None]} for own in pixels(images[300:])]
    return Workload("pictures", feeds, "accuracy", "vit", labels[300:])


def resnet(folder: Path, source: Path) -> Workload:
    """ResNet-18 with its last layer fitted to Fashion-MNIST."""
    side, bicubic = 112, Image.Resampling.BICUBIC

    def pixels(images: Sequence[Image.Image]) -> NDArray[np.float32]:
        sized = np.stack([image.convert("RGB").resize((side, side), bicubic) for image in images])
        scaled = (sized / 255 - MEAN) / STD
        return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), dtype=np.float32)

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    images, labels = clothes(source, "train", 3000)
    model.fc = fitted_head(model, pixels(images), labels)
    export(model, {"image": torch.zeros(1, 3, side, side)}, {0: "batch"}, folder)
    settings = {"size": side, "resample": bicubic.value, "image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    images, labels = clothes(source, "t10k", 4500)
    write_by_class(folder, images[:1500], labels)
    feeds = [{"image": own[None]} for own in pixels(images[1500:])]
    return Workload("pictures", feeds, "accuracy", None, labels[1500:])
