"""A language model with random weights, so that quick tests need no download."""

import json
import string
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

LETTERS = string.ascii_lowercase + string.digits
TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
WIDTH = 4


def write_tokenizer(folder):
    tokenizer = Tokenizer(models.WordPiece({t: n for n, t in enumerate(TOKENS)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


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
