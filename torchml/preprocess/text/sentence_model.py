"""A pretrained model from text to one vector: a tokenizer, an encoder, pooling and dense layers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.neural.bert import AffineWeights, Bert

# Each takes the tokens' vectors (N, L, width) and whether each is no padding (N, L, 1).
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda states, mask: (states * mask).sum(1) / mask.sum(1).clamp(min=1),
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(~mask, -torch.inf).amax(1).nan_to_num(neginf=0),
    "mean_sqrt_len_tokens": lambda states, mask: (
        (states * mask).sum(1) / mask.sum(1).clamp(min=1).sqrt()
    ),
}
# By the name of their class in ``torch.nn``.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Identity": lambda values: values,
    "Tanh": torch.tanh,
    "ReLU": torch.relu,
    "GELU": torch.nn.functional.gelu,
    "Sigmoid": torch.sigmoid,
}


@storable
@dataclass(frozen=True)
class SentenceDenseLayer:
    """A layer that follows the pooling."""

    weights: AffineWeights
    activation: str  # a key of ACTIVATIONS


@storable
@dataclass(frozen=True)
class SentenceModel:
    """Computes what ``SentenceTransformer.encode`` does, short of normalising."""

    tokenizer: str  # the content of tokenizer.json
    max_length: int  # in tokens
    encoder: Bert
    pooling: tuple[str, ...]  # keys of POOLINGS, whose results go side by side
    dense: tuple[SentenceDenseLayer, ...] = ()
    prompt: str = ""  # goes before each text
    lower_case: bool = False
    max_width: int | None = None  # vectors are cut to this

    @property
    def width(self) -> int:
        pooled = len(self.pooling) * self.encoder.word_embeddings.shape[1]
        width = len(self.dense[-1].weights.bias) if self.dense else pooled
        return min(width, self.max_width or width)

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        texts = [self.prompt + text for text in texts]
        texts = [text.lower() for text in texts] if self.lower_case else texts
        encodings = _tokenizer(self.tokenizer, self.max_length).encode_batch(texts)
        return [encoding.ids for encoding in encodings]

    def embed(self, tokens: Tensor) -> Tensor:
        """The vectors (N, width) of ``tokens`` (N, L), which are padded at the end with -1."""
        is_token = tokens >= 0
        states = self.encoder.hidden_states(tokens.clamp(min=0), is_token)
        pooled = [POOLINGS[mode](states, is_token[..., None]) for mode in self.pooling]
        vectors = torch.cat(pooled, dim=1)
        for layer in self.dense:
            vectors = ACTIVATIONS[layer.activation](layer.weights.linear(vectors))
        return vectors[:, : self.width]


@lru_cache(2)
def _tokenizer(description: str, max_length: int) -> Any:
    cut = {"direction": "Right", "max_length": max_length, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(description) | {"padding": None, "truncation": cut}
    tokenizer = import_extra("tokenizers").Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1


def import_extra(module: str) -> Any:
    """Import a package of the ``text`` extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            "TextEmbedder needs two more packages: pip install tokenizers huggingface-hub"
        ) from None
