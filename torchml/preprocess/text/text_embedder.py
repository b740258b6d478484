"""Texts as the vectors of a pretrained language model."""

import json
from functools import lru_cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.core.devices import DeviceLike, shrinkage
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.core.tensors import to_numpy, to_tensor
from torchml.neural import bert
from torchml.preprocess.encoders.base import Lesson
from torchml.preprocess.text.vectorizers import TextEncoder
from torchml.table.schema import Column

_TOKENS_AT_ONCE = 4096


class TextEmbedder(TextEncoder):
    """Gives each text the vector of a pretrained model, and missing text zeros.

    It needs the ``text`` extra. ``fit`` reads the model and learns nothing else. A saved model
    holds the weights, and no code from the model's repository is ever run.

    Parameters
    ----------
    model : str or path
        A name on Hugging Face or a folder, with ``config.json``, ``tokenizer.json`` and
        ``model.safetensors`` of a BERT, DistilBERT, RoBERTa, XLM-RoBERTa, CamemBERT or MPNet.
    pooling : "auto", "mean" or "cls"
        "auto" is what a Sentence Transformers model specifies, else the mean of the tokens.
    normalize : bool
        Give each vector a length of 1.
    max_length : int, optional
        Longer texts are cut to so many tokens. By default the model's own limit.

    Examples
    --------
    >>> TextEmbedder().fit_transform(["A fine film", "Great movie"]).shape  # doctest: +SKIP
    (2, 384)
    """

    def __init__(
        self,
        model: str | PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        pooling: str = "auto",
        normalize: bool = True,
        max_length: int | None = None,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    model: str | PathLike[str]
    pooling: str
    normalize: bool
    max_length: int | None

    def _check_options(self) -> None:
        check_choice("pooling", self.pooling, ("auto", "mean", "cls"))
        if self.max_length is not None:
            check_integer("max_length", self.max_length, 3)

    def _learn(self, lesson: Lesson) -> None:
        try:
            settings = bert.read_settings(json.loads(self._file("config.json").read_bytes()))
            self._tokenizer = self._file("tokenizer.json").read_text("utf-8")
            weights = bert.read_weights(
                safetensors.torch.load_file(self._file("model.safetensors"))
            )
            asked = self._optional("sentence_bert_config.json").get("max_seq_length")
            is_first = self._optional("1_Pooling/config.json").get("pooling_mode_cls_token")
            self._width = weights["word_embeddings.weight"].shape[1]
        except (json.JSONDecodeError, KeyError, safetensors.SafetensorError) as error:
            raise InputError(
                f"The files of the model {self.model} are damaged: {error}."
            ) from error
        settings["longest"] = min(settings["longest"], self.max_length or asked or 2**31)
        settings["cls"] = bool(is_first) if self.pooling == "auto" else self.pooling == "cls"
        self._settings = settings
        self._weights = {name: own.to(lesson.weights.device) for name, own in weights.items()}

    def _file(self, name: str) -> Path:
        path = self._find(name)
        if path is None:
            raise InputError(f"The model {self.model} has no file {name}.")
        return path

    def _optional(self, name: str) -> dict[str, Any]:
        path = self._find(name)
        return json.loads(path.read_bytes()) if path else {}

    def _find(self, name: str) -> Path | None:
        if Path(self.model).is_dir():
            return path if (path := Path(self.model, name)).is_file() else None
        hub = _extra("huggingface_hub")
        try:
            return Path(hub.hf_hub_download(str(self.model), name))
        except (OSError, ValueError) as error:
            if isinstance(error, hub.errors.EntryNotFoundError) and name != "config.json":
                return None
            raise InputError(
                f"The model {str(self.model)!r} is no folder, and Hugging Face did not give it: "
                f"{str(error).splitlines()[0]}"
            ) from error

    def _encode(self, cells: DeviceTable) -> Tensor:
        blocks = []
        for place, column in enumerate(cells.columns):
            slots = cells.slots(place)[0]
            blocks.append(self._of_slots(column, slots)[slots])
        vectors = torch.stack(blocks, dim=1).double()
        return (
            torch.nn.functional.normalize(vectors, dim=2) if self.normalize else vectors
        ).flatten(1)

    def _of_slots(self, column: Column, slots: Tensor) -> Tensor:
        """A table with the vector of each of ``slots``. A text is run once for all folds."""
        key, count = (str(self.model), *self._settings.values()), FIRST_LEVEL + len(column.levels)
        if (key, slots.device) not in column.memo:
            table = torch.zeros(count, self._width, device=slots.device)
            column.memo[key, slots.device] = table, np.arange(count) < FIRST_LEVEL
        table, is_done = column.memo[key, slots.device]
        wanted = np.flatnonzero((to_numpy(slots.bincount(minlength=count)) > 0) & ~is_done)
        tokenizer = _tokenizer(self._tokenizer, self._settings["longest"])
        texts = [column.levels[slot - FIRST_LEVEL] for slot in wanted]
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        weights = {name: own.to(slots.device) for name, own in self._weights.items()}
        rest = np.argsort([-len(own) for own in tokens], kind="stable")
        while len(rest):  # longest first, so that a batch needs little padding
            longest = max(1, len(tokens[rest[0]]))
            batch, rest = np.split(rest, [max(1, _TOKENS_AT_ONCE // shrinkage.get() // longest)])
            padded = [tokens[text] + [-1] * (longest - len(tokens[text])) for text in batch]
            own = to_tensor(padded, slots.device)
            states = bert.hidden_states(weights, self._settings, own.clamp(min=0), own >= 0)
            is_token = (own >= 0)[..., None]
            mean = (states * is_token).sum(1) / is_token.sum(1).clamp(min=1)
            table[to_tensor(wanted[batch], slots.device)] = (
                states[:, 0] if self._settings["cls"] else mean
            )
            is_done[wanted[batch]] = True
        return table

    def _output_names(self, names: list[str]) -> list[str]:
        return [f"{name}_{axis}" for name in names for axis in range(self._width)]


@lru_cache(2)
def _tokenizer(description: str, longest: int) -> Any:
    cut = {"direction": "Right", "max_length": longest, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(description) | {"padding": None, "truncation": cut}
    tokenizer = _extra("tokenizers").Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1


def _extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            "TextEmbedder needs two more packages: pip install tokenizers huggingface-hub"
        ) from None
