"""Makes testdata/hub: two small models that transformers has trained, and what it makes of them.

Needs sentencepiece, torch and transformers. Training stops early, so that a beam has a choice.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from transformers import GenerationConfig, MarianConfig, MarianMTModel, MarianTokenizer

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "testdata" / "hub"
TESTED = 30
SEARCHES: dict[str, dict[str, Any]] = {
    "": {},
    "--beam-size 1": {"num_beams": 1},
    "--beam-rule transformers-early": {"early_stopping": True},
    "--beam-rule transformers-late --normalize 2": {"early_stopping": "never", "length_penalty": 2},
}


def make_tokeniser(folder: Path, sides: list[list[str]], is_joint: bool) -> Any:
    words = []
    for name, lines, size in zip(("source", "target"), sides, (50, 60), strict=True):
        with open(folder / f"{name}.spm", "wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(line.removeprefix(">>deu<< ") for line in lines),
                model_writer=file,
                vocab_size=size,
                normalization_rule_name="identity",
                character_coverage=1.0,
                minloglevel=2,
            )
        cutter = sentencepiece.SentencePieceProcessor(model_file=str(folder / f"{name}.spm"))
        words.append(sorted(cutter.id_to_piece(number) for number in range(3, size)))
    if is_joint:
        words = [[*sorted({*words[0], *words[1]}), ">>deu<<"]]
    for name, own in zip(("vocab.json", "target_vocab.json"), words, strict=False):
        filler = [f"filler{number}" for number in range(len(words[-1]) - len(own))]
        ids = {word: at for at, word in enumerate(["</s>", "<unk>", *own, *filler, "<pad>"])}
        (folder / name).write_text(json.dumps(ids))
    names = ["source.spm", "target.spm", "vocab.json", "target_vocab.json"]
    return MarianTokenizer(*(str(folder / name) for name in names), separate_vocabs=not is_joint)


def train(tokeniser: Any, sides: list[list[str]], **shape: Any) -> Any:
    pad = tokeniser.pad_token_id
    torch.manual_seed(1)
    sizes = {"vocab_size": pad + 1, "pad_token_id": pad, "decoder_start_token_id": pad}
    sizes |= {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2}
    sizes |= {"encoder_ffn_dim": 24, "decoder_ffn_dim": 20, "max_position_embeddings": 160}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    model: Any = MarianMTModel(MarianConfig(**sizes, **shape, init_std=0.2, dropout=0.0))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for start in range(TESTED, len(sides[0]), 16):
        sources, targets = (side[start : start + 16] for side in sides)
        batch = tokeniser(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == pad] = -100
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
    return model.eval()


@torch.no_grad()  # type: ignore[untyped-decorator]
def record(folder: Path, tokeniser: Any, sides: list[list[str]], **search: Any) -> None:
    model: Any = MarianMTModel.from_pretrained(folder, dtype=torch.float32)
    sources, targets = (side[:TESTED] for side in sides)
    scores = []
    for source, target in zip(sources, targets, strict=True):
        pair = tokeniser(source, text_target=target, return_tensors="pt")
        logits = model(**pair).logits[0, :, :-1]
        scores.append(logits.log_softmax(-1).gather(1, pair["labels"].T).sum().item())
    batch = tokeniser(sources, padding=True, return_tensors="pt")
    translations = {
        flags: tokeniser.batch_decode(
            model.generate(**batch, **search | own), skip_special_tokens=True
        )
        for flags, own in SEARCHES.items()
    }
    expected = {"scores": scores, "translations": translations}
    folder.with_suffix(".json").write_text(json.dumps(expected, ensure_ascii=False, indent=0))
    pairs = zip(sources, targets, strict=True)
    folder.with_suffix(".tsv").write_text("".join(f"{one}\t{other}\n" for one, other in pairs))


def make_joint(folder: Path, sides: list[list[str]]) -> None:
    """As transformers saves a model today: in float16, and with a start that it has learnt."""
    sides = [[f">>deu<< {line}" for line in sides[0]], sides[1]]
    tokeniser = make_tokeniser(folder, sides, is_joint=True)
    model = train(tokeniser, sides, activation_function="swish", scale_embedding=True)
    pad = tokeniser.pad_token_id
    model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call, unused-ignore]
        num_beams=4,
        length_penalty=0.7,
        max_length=120,
        bad_words_ids=[[pad]],
        renormalize_logits=True,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        eos_token_id=0,
        forced_eos_token_id=0,
    )
    model.half().save_pretrained(folder)
    record(folder, tokeniser, sides)


def make_separate(folder: Path, sides: list[list[str]]) -> None:
    """As older folders are: pickled weights with their positions, and the search in the config."""
    tokeniser = make_tokeniser(folder, sides, is_joint=False)
    model = train(tokeniser, sides, share_encoder_decoder_embeddings=False)
    model.lm_head.weight.data[-1] = 0
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    torch.save(model.state_dict(), FOLDER / "legacy.bin", _use_new_zipfile_serialization=False)
    search = {"num_beams": 3, "max_length": 120, "bad_words_ids": [[tokeniser.pad_token_id]]}
    record(folder, tokeniser, sides, renormalize_logits=True, **search)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | search, indent=2))


def main() -> None:
    command = ["awk", "-v", "pairs=6000", "-f", str(ROOT / "scripts/lib/toy-corpus.awk")]
    pairs = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    for name, make in (("joint", make_joint), ("separate", make_separate)):
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        (FOLDER / name).mkdir(parents=True)
        make(FOLDER / name, [[pair[side] for pair in pairs] for side in (0, 1)])


if __name__ == "__main__":
    main()
