"""Eager PyTorch training a Transformer as translation.py describes it. Prints one JSON line.

Batches are sorted by length, so that little is padding, and only real positions get logits.
"""

import json
import math
import random
import resource
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

Pair = tuple[list[int], list[int]]


def batches_of(pairs: list[Pair], words: int) -> list[list[Pair]]:
    batches: list[list[Pair]] = [[]]
    for pair in sorted(pairs, key=lambda pair: (len(pair[1]), len(pair[0]))):
        if (len(batches[-1]) + 1) * len(pair[1]) > words:
            batches.append([])
        batches[-1].append(pair)
    random.Random(1).shuffle(batches)
    return batches


def padded(sentences: list[list[int]]) -> torch.Tensor:
    longest = max(map(len, sentences))
    return torch.tensor([sentence + [-1] * (longest - len(sentence)) for sentence in sentences])


def main(task: dict[str, Any]) -> None:
    torch.set_num_threads(task["threads"])
    torch.set_flush_denormal(True)
    torch.set_default_device(task.get("device", "cpu"))
    precision = task.get("precision", "float32")
    torch.set_float32_matmul_precision("highest" if precision == "float32" else "high")
    narrow = torch.autocast(task.get("device", "cpu"), torch.bfloat16, precision == "bfloat16")
    width, depth = task["dim-emb"], task["enc-depth"]
    sides = [Path(path).read_text().splitlines() for path in task["train-sets"]]
    source, target = (
        [[*(int(word[1:]) for word in line.split()), 0] for line in side] for side in sides
    )

    table, bias = nn.Embedding(task["words"], width), nn.Parameter(torch.zeros(task["words"]))
    nn.init.normal_(table.weight, std=width**-0.5)
    body = nn.Transformer(
        width,
        task["transformer-heads"],
        depth,
        depth,
        task["transformer-dim-ffn"],
        0,
        batch_first=True,
    )
    for name, module in body.named_modules():
        # Only the outputs of blocks are dropped, as in Marian.
        if name.endswith(("dropout1", "dropout2", "dropout3")):
            module.p = task["transformer-dropout"]
    adam = torch.optim.Adam([table.weight, bias, *body.parameters()], lr=1e-4, fused=True)
    angles = torch.arange(256)[:, None] * 1e4 ** (-torch.arange(width // 2) / (width // 2))
    positions = torch.cat([angles.sin(), angles.cos()], 1)

    def embed(ids: torch.Tensor) -> torch.Tensor:
        rows = table(ids.clamp(min=0)) * math.sqrt(width) + positions[: ids.shape[1]]
        return nn.functional.dropout(rows, task["transformer-dropout"])

    labels, started = 0, 0.0
    for update, batch in enumerate(
        batches_of(list(zip(source, target, strict=True)), task["batch"])[: task["updates"]]
    ):
        if update == task["untimed"]:
            bias.sum().item()
            labels, started = 0, time.perf_counter()
        sources, targets = (padded([pair[side] for pair in batch]) for side in (0, 1))
        future = nn.Transformer.generate_square_subsequent_mask(targets.shape[1], targets.device)
        padding = {"src_key_padding_mask": sources < 0, "memory_key_padding_mask": sources < 0}
        with narrow:
            top = body(
                embed(sources),
                embed(targets.roll(1, 1)),
                tgt_mask=future,
                tgt_is_causal=True,
                **padding,
            )
            logits = nn.functional.linear(top[targets >= 0], table.weight, bias)
            loss = nn.functional.cross_entropy(logits, targets[targets >= 0], label_smoothing=0.1)
        loss.backward()
        adam.step()
        adam.zero_grad()
        labels += len(logits)
    # Reading a value waits for a GPU.
    bias.sum().item()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        json.dumps(
            {"labels_per_second": labels / (time.perf_counter() - started), "peak_mib": peak}
        )
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
