"""A language model with random weights, so that quick tests need no download."""

import json
import string
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch

LETTERS = string.ascii_lowercase + string.digits
TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
WIDTH = 4


def write_tokenizer(folder):
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    pieces |= {"max_input_chars_per_word": 100, "vocab": {t: n for n, t in enumerate(TOKENS)}}
    description = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 0]},
        "model": {"type": "WordPiece", **pieces},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))


def token_numbers(text):
    pieces = [
        ("##" if at else "") + c for word in text.lower().split() for at, c in enumerate(word)
    ]
    return [TOKENS.index(piece) for piece in ["[CLS]", *pieces, "[SEP]"]]


@cache
def _kept():
    return TemporaryDirectory()


@cache
def tiny_bert():
    folder, generator = Path(_kept().name), torch.Generator().manual_seed(0)
    write_tokenizer(folder)
    sizes = {"max_position_embeddings": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes}))
    shapes = {
        "embeddings.word_embeddings.weight": (len(TOKENS), WIDTH),
        "embeddings.position_embeddings.weight": (16, WIDTH),
    }
    layers = [f"attention.self.{name}" for name in ("query", "key", "value")]
    layers += ["attention.output.dense", "intermediate.dense", "output.dense"]
    layers += ["attention.output.LayerNorm", "output.LayerNorm"]
    for name in ["embeddings.LayerNorm", *(f"encoder.layer.0.{layer}" for layer in layers)]:
        shapes[f"{name}.weight"] = (WIDTH,) if "Norm" in name else (WIDTH, WIDTH)
        shapes[f"{name}.bias"] = (WIDTH,)
    weights = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return str(folder)
