"""The forward pass of BERT and its kin, from plain tensors. A saved model so needs no download."""

import math
import re
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from torchml.core.errors import InputError, listing
from torchml.core.tensors import product

# The position that each kind gives to the first token.
FIRST_POSITION = {
    **dict.fromkeys(["bert", "distilbert"], 0),
    **dict.fromkeys(["roberta", "xlm-roberta", "camembert", "mpnet"], 2),
}
_RENAMED = {
    r"^(bert|distilbert|roberta|mpnet)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^embeddings\.LayerNorm": "norm",
    r"^embeddings\.|^encoder\.(?=relative)": "",
    r"^(encoder|transformer)\.layer\.": "",
    r"attention\.(self\.query|q_lin|attn\.q)": "query",
    r"attention\.(self\.key|k_lin|attn\.k)": "key",
    r"attention\.(self\.value|v_lin|attn\.v)": "value",
    r"attention\.(output\.dense|out_lin|attn\.o)": "mix",
    r"attention\.(output\.)?LayerNorm|sa_layer_norm": "first_norm",
    r"intermediate\.dense|ffn\.lin1": "widen",
    r"output\.dense|ffn\.lin2": "narrow",
    r"output\.LayerNorm|output_layer_norm": "second_norm",
}
_USED = re.compile(r"(\d+\.\w+|norm|\w+_embeddings|relative_attention_bias)\.(weight|bias)")


def read_settings(config: dict[str, Any]) -> dict[str, Any]:
    kind = config.get("model_type")
    activation = config.get("hidden_act", config.get("activation", "gelu"))
    if kind not in FIRST_POSITION:
        raise InputError(f"The model is a {kind!r}. The known kinds are {listing(FIRST_POSITION)}.")
    positions = config.get("position_embedding_type") or "absolute"
    if activation not in ("gelu", "gelu_new") or positions != "absolute":
        raise InputError(f"Models with {activation} and {positions} positions are not supported.")
    return {
        "first": FIRST_POSITION[kind],
        "longest": config["max_position_embeddings"] - FIRST_POSITION[kind],
        "heads": config.get("num_attention_heads", config.get("n_heads")),
        "layers": config.get("num_hidden_layers", config.get("n_layers")),
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "approximate": "tanh" if activation == "gelu_new" else "none",
    }


def read_weights(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The encoder's weights under one set of names, without any head."""
    weights = {}
    for name, tensor in tensors.items():
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if _USED.fullmatch(name):
            weights[name] = tensor.to(torch.float32, copy=True)
    return weights


def hidden_states(
    weights: dict[str, Tensor], settings: dict[str, Any], tokens: Tensor, is_token: Tensor
) -> Tensor:
    """The last layer's vectors (N, L, width) for ``tokens`` (N, L), which are padded at the end."""

    def linear(name: str, values: Tensor) -> Tensor:
        return functional.linear(values, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, values: Tensor) -> Tensor:
        own = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return functional.layer_norm(values, values.shape[-1:], *own, settings["epsilon"])

    length = tokens.shape[1]
    states = weights["word_embeddings.weight"][tokens]
    states += weights["position_embeddings.weight"][settings["first"] :][:length]
    if "token_type_embeddings.weight" in weights:
        states += weights["token_type_embeddings.weight"][0]
    states = norm("norm", states)
    mask = states.new_zeros(is_token.shape).masked_fill_(~is_token, -1e30)[:, None, None]
    if (by_distance := weights.get("relative_attention_bias.weight")) is not None:
        mask = mask + by_distance[_distance_buckets(length).to(tokens.device)].permute(2, 0, 1)
    for layer in range(settings["layers"]):
        query, key, value = (
            linear(f"{layer}.{name}", states).unflatten(2, (settings["heads"], -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attention = (product(query / query.shape[-1] ** 0.5, key.mT) + mask).softmax(-1)
        mixed = linear(f"{layer}.mix", product(attention, value).transpose(1, 2).flatten(2))
        states = norm(f"{layer}.first_norm", states + mixed)
        wide = functional.gelu(
            linear(f"{layer}.widen", states), approximate=settings["approximate"]
        )
        states = norm(f"{layer}.second_norm", states + linear(f"{layer}.narrow", wide))
    return states


def _distance_buckets(length: int) -> Tensor:
    """MPNet's 16 buckets each way: one for each distance under 8, then logarithmic up to 128."""
    ahead = torch.arange(length, device="cpu") - torch.arange(length, device="cpu")[:, None]
    far = 8 + ((ahead.abs().clamp(min=8) / 8).log() / math.log(128 / 8) * 8).long()
    return ahead.abs().where(ahead.abs() < 8, far.clamp(max=15)) + 16 * (ahead > 0)
