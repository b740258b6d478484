"""BERT and the encoders like it, as plain tensors that a model file can hold."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from torchml.core.errors import InputError, listing
from torchml.core.records import storable

# MPNet's buckets of distance each way: one for each distance under 8, then logarithmic up to 128.
_BUCKETS, _EXACT_BUCKETS, _MAX_DISTANCE = 16, 8, 128
_MASKED = -1e30  # finite, so that a text with no tokens gives no NaN


@storable
@dataclass(frozen=True)
class AffineWeights:
    """The weight and the bias of a linear layer or of a layer norm."""

    weight: Tensor
    bias: Tensor

    def linear(self, values: Tensor) -> Tensor:
        return functional.linear(values, self.weight.to(values.device), self.bias.to(values.device))

    def layer_norm(self, values: Tensor, epsilon: float) -> Tensor:
        weight, bias = self.weight.to(values.device), self.bias.to(values.device)
        return functional.layer_norm(values, values.shape[-1:], weight, bias, epsilon)


@storable
@dataclass(frozen=True)
class BertLayer:
    """Self-attention and then a feed-forward network, each with a residual and a layer norm."""

    query: AffineWeights
    key: AffineWeights
    value: AffineWeights
    attention_output: AffineWeights
    attention_norm: AffineWeights
    intermediate: AffineWeights
    output: AffineWeights
    output_norm: AffineWeights


@storable
@dataclass(frozen=True)
class Bert:
    """A pretrained encoder without its head."""

    word_embeddings: Tensor  # (tokens, width)
    position_embeddings: Tensor  # (positions, width), from that of the first token on
    token_type_embedding: Tensor | None  # (width,)
    embedding_norm: AffineWeights
    relative_attention_bias: Tensor | None  # (buckets, heads), of MPNet
    layers: list[BertLayer]
    heads: int
    epsilon: float
    gelu_approximation: str  # "none" or "tanh"

    def hidden_states(self, tokens: Tensor, is_token: Tensor) -> Tensor:
        """The last layer's vectors (N, L, width) for ``tokens`` (N, L), padded at the end."""
        device, length = tokens.device, tokens.shape[1]
        states = self.word_embeddings[tokens.to(self.word_embeddings.device)].to(device)
        states += self.position_embeddings[:length].to(device)
        if self.token_type_embedding is not None:
            states += self.token_type_embedding.to(device)
        states = self.embedding_norm.layer_norm(states, self.epsilon)
        mask = states.new_zeros(is_token.shape).masked_fill_(~is_token, _MASKED)[:, None, None]
        if self.relative_attention_bias is not None:
            buckets = _distance_buckets(length).to(device)
            mask = mask + self.relative_attention_bias.to(device)[buckets].permute(2, 0, 1)
        for layer in self.layers:
            states = self._through(layer, states, mask)
        return states

    def _through(self, layer: BertLayer, states: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            projection.linear(states).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for projection in (layer.query, layer.key, layer.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        attended = layer.attention_output.linear(attended.transpose(1, 2).flatten(2))
        states = layer.attention_norm.layer_norm(states + attended, self.epsilon)
        hidden = layer.intermediate.linear(states)
        hidden = functional.gelu(hidden, approximate=self.gelu_approximation)
        return layer.output_norm.layer_norm(states + layer.output.linear(hidden), self.epsilon)


def _distance_buckets(length: int) -> Tensor:
    """The bucket (L, L) of the offset from each token to each other."""
    offset = torch.arange(length, device="cpu") - torch.arange(length, device="cpu")[:, None]
    distance = offset.abs()
    ratio = (distance.clamp(min=_EXACT_BUCKETS) / _EXACT_BUCKETS).log()
    steps = ratio / math.log(_MAX_DISTANCE / _EXACT_BUCKETS) * (_BUCKETS - _EXACT_BUCKETS)
    far = (_EXACT_BUCKETS + steps.long()).clamp(max=_BUCKETS - 1)
    return distance.where(distance < _EXACT_BUCKETS, far) + _BUCKETS * (offset > 0)


@dataclass(frozen=True)
class _Architecture:
    """Where a checkpoint of ``transformers`` keeps the weights of its layers."""

    layers: str
    parts: tuple[str, ...]  # in the order of the fields of BertLayer
    first_position: int = 0


_FEED_FORWARD = ("intermediate.dense", "output.dense", "output.LayerNorm")
_BERT = (
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm", *_FEED_FORWARD),
)
_MPNET = (*(f"attention.attn.{part}" for part in "qkvo"), "attention.LayerNorm", *_FEED_FORWARD)
_DISTILBERT = (
    *(f"attention.{part}_lin" for part in ("q", "k", "v", "out")),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_ARCHITECTURES = {
    "bert": _Architecture("encoder.layer", _BERT),
    "distilbert": _Architecture("transformer.layer", _DISTILBERT),
    "roberta": _Architecture("encoder.layer", _BERT, first_position=2),
    "xlm-roberta": _Architecture("encoder.layer", _BERT, first_position=2),
    "camembert": _Architecture("encoder.layer", _BERT, first_position=2),
    "mpnet": _Architecture("encoder.layer", _MPNET, first_position=2),
}
_GELU_APPROXIMATIONS = {"gelu": "none", "gelu_new": "tanh"}


def check_config(config: dict[str, Any]) -> None:
    """Refuse the ``config.json`` of a model that ``Bert`` would not compute faithfully."""
    kind, positions = config.get("model_type"), config.get("position_embedding_type") or "absolute"
    if kind not in _ARCHITECTURES:
        raise InputError(f"The model is a {kind!r}. The known kinds are {listing(_ARCHITECTURES)}.")
    if (activation := _activation(config)) not in _GELU_APPROXIMATIONS or positions != "absolute":
        raise InputError(f"Models with {activation} and {positions} positions are not supported.")


def _activation(config: dict[str, Any]) -> str:
    return config.get("hidden_act", config.get("activation", "gelu"))


def read_bert(config: dict[str, Any], checkpoint: dict[str, Tensor], device: torch.device) -> Bert:
    """Build a ``Bert`` from a checked config and a checkpoint. A lacking weight is a KeyError."""
    architecture = _ARCHITECTURES[config["model_type"]]
    # A model with a head keeps the encoder under a prefix, and old ones say gamma and beta.
    prefixes = {"bert", "distilbert", "roberta", "mpnet"}
    tensors = {}
    for name, tensor in checkpoint.items():
        prefix, _, rest = name.partition(".")
        name = rest if prefix in prefixes else name
        tensors[name.replace(".gamma", ".weight").replace(".beta", ".bias")] = tensor

    def read(name: str) -> Tensor:
        return tensors[name].to(device, torch.float32, copy=True)

    def affine(name: str) -> AffineWeights:
        return AffineWeights(read(f"{name}.weight"), read(f"{name}.bias"))

    types, bias = (
        "embeddings.token_type_embeddings.weight",
        "encoder.relative_attention_bias.weight",
    )
    positions = read("embeddings.position_embeddings.weight")
    return Bert(
        word_embeddings=read("embeddings.word_embeddings.weight"),
        position_embeddings=positions[architecture.first_position :],
        token_type_embedding=read(types)[0] if types in tensors else None,
        embedding_norm=affine("embeddings.LayerNorm"),
        relative_attention_bias=read(bias) if bias in tensors else None,
        layers=[
            BertLayer(*(affine(f"{architecture.layers}.{n}.{part}") for part in architecture.parts))
            for n in range(config.get("num_hidden_layers") or config["n_layers"])
        ],
        heads=config.get("num_attention_heads") or config["n_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        gelu_approximation=_GELU_APPROXIMATIONS[_activation(config)],
    )
