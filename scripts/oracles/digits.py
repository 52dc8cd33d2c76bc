"""Writes testdata/digits: scikit-learn's handwritten digits, and a network trained on them."""

import io
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parents[2] / "testdata" / "digits"


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
    )


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.widen = convolution(1, 16), convolution(16, 32)
        self.first, self.second = convolution(32, 32), convolution(32, 32)
        self.last, self.classes = convolution(32, 32, 2), nn.Linear(32, 10)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        small = self.stem(pixels / 16).relu()
        wide = self.widen(nn.functional.interpolate(small, scale_factor=3)).relu()
        mixed = (wide + self.second(self.first(wide).relu())).relu()
        last = self.last(nn.functional.max_pool2d(mixed, 2)).relu()
        return self.classes(nn.functional.adaptive_avg_pool2d(last, 1).flatten(1))


def main() -> None:
    digits = load_digits()
    order = np.random.default_rng(1).permutation(len(digits.target))
    pixels = digits.images[order, None].astype(np.uint8)
    labels = digits.target[order].astype(np.uint8)
    train, held_out = slice(0, 1197), slice(1197, None)
    torch.manual_seed(1)
    network, steps = Network(), 600
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    inputs, targets = torch.tensor(pixels[train]).float(), torch.tensor(labels[train]).long()
    for _ in range(steps):
        batch = torch.randint(len(targets), (32,))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
        optimiser.step()
        schedule.step()
    stream = io.BytesIO()
    torch.onnx.export(
        network.eval(),
        (inputs[:1],),
        stream,
        input_names=["pixels"],
        output_names=["logits"],
        dynamic_axes={"pixels": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "float.onnx").write_bytes(stream.getvalue())
    save_file({"pixels": pixels[:200]}, FOLDER / "calibration.safetensors")
    save_file({"pixels": pixels[held_out], "label": labels[held_out]}, FOLDER / "test.safetensors")
    guesses = network(torch.tensor(pixels[held_out]).float()).argmax(1).numpy()
    print(f"PyTorch gets {(guesses == labels[held_out]).sum()} of {len(guesses)} right")


if __name__ == "__main__":
    main()
