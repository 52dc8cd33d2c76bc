"""Makes testdata/transformer: small random models, and what PyTorch and Marian make of them.

Needs numpy, pymarian, pyyaml, safetensors and torch. PyTorch gives the gradients and the updates,
in doubles. Marian gives only scores and translations, as its layer norm's gradient is wrong when
the scales differ.
"""

import json
import math
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from safetensors.numpy import save_file

FOLDER = Path(__file__).resolve().parents[2] / "testdata" / "transformer"
WORDS = [f"w{number}" for number in range(35)]
SIZE = len(WORDS) + 2
SMOOTHING, RATE, WARMUP, CLIP = 0.1, 0.01, 4, 0.8
# Without it, a random model would never end a translation.
EOS_BIAS = 1.5
ACTIVATIONS = {
    "relu": torch.relu,
    "swish": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
}
COMMON: dict[str, Any] = {
    "type": "transformer",
    "dim-vocabs": [SIZE, SIZE],
    "dim-emb": 20,
    "enc-depth": 2,
    "dec-depth": 2,
    "transformer-heads": 2,
    "transformer-dim-ffn": 24,
    "transformer-preprocess": "",
    "transformer-postprocess": "dan",
    "transformer-postprocess-emb": "d",
    "transformer-postprocess-top": "",
    "tied-embeddings": False,
    "tied-embeddings-src": False,
    "tied-embeddings-all": False,
}
CASES: dict[str, dict[str, Any]] = {
    "post": {"transformer-ffn-activation": "relu", "tied-embeddings-all": True},
    "pre": {
        "transformer-ffn-activation": "swish",
        "transformer-preprocess": "n",
        "transformer-postprocess": "da",
        "transformer-postprocess-top": "n",
    },
    "mixed": {
        "transformer-ffn-activation": "gelu",
        "transformer-preprocess": "dn",
        "transformer-postprocess": "nda",
        "transformer-postprocess-emb": "nd",
        "tied-embeddings": True,
        "enc-depth": 1,
        "dec-depth": 1,
    },
}


class Model:
    """Marian's Transformer on one pair. A weight is drawn when it is first used."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config, self.width = config, config["dim-emb"]
        self.weights: dict[str, torch.Tensor] = {}

    def weight(self, name: str, rows: int, columns: int, mean: float = 0) -> torch.Tensor:
        if name not in self.weights:
            self.weights[name] = (
                (mean + 0.25 * torch.randn(rows, columns)).double().requires_grad_()
            )
        return self.weights[name]

    def affine(self, x: torch.Tensor, prefix: str, suffix: str, columns: int) -> torch.Tensor:
        matrix = self.weight(f"{prefix}_W{suffix}", x.shape[1], columns)
        return x @ matrix + self.weight(f"{prefix}_b{suffix}", 1, columns)

    def process(
        self, key: str, prefix: str, x: torch.Tensor, skipped: torch.Tensor
    ) -> torch.Tensor:
        suffix = "_pre" if key in ("preprocess", "postprocess-emb") else ""
        for letter in self.config[f"transformer-{key}"]:
            if letter == "a":
                x = x + skipped
            elif letter == "n":
                scale = self.weight(f"{prefix}_ln_scale{suffix}", 1, self.width, mean=1)
                bias = self.weight(f"{prefix}_ln_bias{suffix}", 1, self.width)
                x = torch.nn.functional.layer_norm(x, [self.width], scale[0], bias[0], 1e-6)
        return x

    def attend(
        self, prefix: str, x: torch.Tensor, memory: torch.Tensor | None, *, causal: bool
    ) -> torch.Tensor:
        prepared = self.process("preprocess", f"{prefix}_Wo", x, x)
        memory = prepared if memory is None else memory
        inputs = {"q": prepared, "k": memory, "v": memory}
        q, k, v = (
            self.affine(rows, prefix, name, self.width)
            .unflatten(1, (self.config["transformer-heads"], -1))
            .transpose(0, 1)
            for name, rows in inputs.items()
        )
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
        output = self.affine(mixed.transpose(0, 1).flatten(1), prefix, "o", self.width)
        return self.process("postprocess", f"{prefix}_Wo", output, x)

    def feed_forward(self, prefix: str, x: torch.Tensor) -> torch.Tensor:
        hidden = self.process("preprocess", f"{prefix}_ffn", x, x)
        hidden = self.affine(hidden, prefix, "1", self.config["transformer-dim-ffn"])
        hidden = ACTIVATIONS[self.config["transformer-ffn-activation"]](hidden)
        return self.process(
            "postprocess", f"{prefix}_ffn", self.affine(hidden, prefix, "2", self.width), x
        )

    def table(self, side: str) -> torch.Tensor:
        return self.weight(
            "Wemb" if self.config["tied-embeddings-all"] else f"{side}_Wemb", SIZE, self.width
        )

    def stack(self, side: str, x: torch.Tensor, memory: torch.Tensor | None) -> torch.Tensor:
        half = self.width // 2
        angles = torch.arange(len(x))[:, None] * 1e4 ** (-torch.arange(half).double() / (half - 1))
        x = x * math.sqrt(self.width) + torch.cat([angles.sin(), angles.cos()], 1)
        x = self.process("postprocess-emb", f"{side}_emb", x, x)
        for layer in range(1, self.config[f"{side[:3]}-depth"] + 1):
            x = self.attend(f"{side}_l{layer}_self", x, None, causal=memory is not None)
            if memory is not None:
                x = self.attend(f"{side}_l{layer}_context", x, memory, causal=False)
            x = self.feed_forward(f"{side}_l{layer}_ffn", x)
        return self.process("postprocess-top", f"{side}_top", x, x)

    def loss(self, source: list[int], target: list[int], smoothing: float) -> torch.Tensor:
        memory = self.stack("encoder", self.table("encoder")[source], None)
        shifted = torch.nn.functional.pad(self.table("decoder")[target[:-1]], (0, 0, 1, 0))
        is_tied = self.config["tied-embeddings"] or self.config["tied-embeddings-all"]
        output = (
            self.table("decoder")
            if is_tied
            else self.weight("decoder_ff_logit_out_Wt", SIZE, self.width)
        )
        logits = self.stack("decoder", shifted, memory) @ output.T + self.weight(
            "decoder_ff_logit_out_b", 1, SIZE
        )
        return torch.nn.functional.cross_entropy(
            logits, torch.tensor(target), label_smoothing=smoothing, reduction="sum"
        )


def singles(tensors: dict[str, Any]) -> dict[str, Any]:
    return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}


def marian(*arguments: str) -> list[str]:
    program = "import sys, _pymarian; _pymarian.main(sys.argv[1:])"
    flags = [
        "--vocabs",
        "words.yml",
        "words.yml",
        "--cpu-threads",
        "1",
        "--workspace",
        "128",
        "--quiet",
    ]
    command = [sys.executable, "-c", program, *arguments, *flags]
    return subprocess.run(
        command, cwd=FOLDER, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()


def make_case(name: str, pairs: list[tuple[list[int], list[int]]]) -> None:
    model = Model(COMMON | CASES[name])
    model.weight("decoder_ff_logit_out_b", 1, SIZE).data[0, 0] += EOS_BIAS
    ours = [-model.loss(*pair, smoothing=0).item() for pair in pairs]
    described = np.frombuffer(yaml.safe_dump(model.config).encode() + b"\0", np.int8)
    tensors = singles(model.weights)
    tensors["special:model.yml"] = described
    np.savez(FOLDER / f"{name}.npz", **tensors)
    scores = [
        float(line) for line in marian("score", "-m", f"{name}.npz", "-t", "pairs.src", "pairs.trg")
    ]
    np.testing.assert_allclose(ours, scores, rtol=1e-5)
    # With preprocessing, Marian 1.12.42's decoder disagrees with its own scorer.
    if not model.config["transformer-preprocess"]:
        search = [
            "--n-best",
            "--beam-size",
            "4",
            "--normalize",
            "0.6",
            "--max-length-factor",
            "1.5",
        ]
        best = marian("decode", "-m", f"{name}.npz", "-i", "pairs.src", *search)
        (FOLDER / f"{name}.nbest").write_text("".join(line + "\n" for line in best))

    adam = torch.optim.AdamW(model.weights.values(), betas=(0.9, 0.98), eps=1e-6, weight_decay=0.01)
    losses = []
    for update in range(1, 11):
        adam.zero_grad()
        total = torch.stack([model.loss(*pair, smoothing=SMOOTHING) for pair in pairs]).sum()
        loss = total / sum(len(target) for _, target in pairs)
        total.backward()
        if update == 1:
            gradients = {key: weight.grad for key, weight in model.weights.items()}
            save_file(singles(gradients), FOLDER / f"{name}.gradient.safetensors")
        for weight in model.weights.values():
            weight.grad *= (loss / total).item()
        torch.nn.utils.clip_grad_norm_(model.weights.values(), CLIP)
        adam.param_groups[0]["lr"] = RATE * min(update / WARMUP, math.sqrt(WARMUP / update))
        adam.step()
        losses.append(loss.item())
    save_file(singles(model.weights), FOLDER / f"{name}.trained.safetensors")
    (FOLDER / f"{name}.json").write_text(
        json.dumps({"marian_scores": scores, "losses": losses}) + "\n"
    )


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(1)
    draw = random.Random(1)
    (FOLDER / "words.yml").write_text(
        "".join(f"{word}: {at}\n" for at, word in enumerate(["</s>", "<unk>", *WORDS]))
    )
    lengths = [(1, 3), (7, 1), (18, 21), (4, 5), (33, 12), (9, 70), (2, 2)]
    pairs = [
        (draw.choices(range(2, SIZE), k=source), draw.choices(range(2, SIZE), k=target))
        for source, target in lengths
    ]
    for side, suffix in enumerate(["src", "trg"]):
        lines = [" ".join(WORDS[at - 2] for at in pair[side]) + "\n" for pair in pairs]
        (FOLDER / f"pairs.{suffix}").write_text("".join(lines))
    defaults = marian(
        "train", "--dump-config", "full", "--type", "transformer", "-t", "pairs.src", "pairs.trg"
    )
    (FOLDER / "marian-dump.yml").write_text(
        yaml.safe_dump(yaml.safe_load("\n".join(defaults)), sort_keys=False)
    )
    for name in CASES:
        make_case(name, [([*source, 0], [*target, 0]) for source, target in pairs])


if __name__ == "__main__":
    main()
