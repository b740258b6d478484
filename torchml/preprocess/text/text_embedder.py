"""Texts as the vectors of a pretrained language model."""

import math
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.base.estimators.state import State, fitted_state
from torchml.core.devices import DeviceLike, shrinkage
from torchml.core.errors import check_choice, check_integer
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.text.base import TextEncoder
from torchml.preprocess.text.pretrained import read_sentence_model
from torchml.preprocess.text.sentence_model import POOLINGS, SentenceModel
from torchml.table.schema import Column

_BATCH_TOKENS = 4096  # bounds the memory of a forward pass


@fitted_state
class TextEmbedderState(State):
    """The whole pretrained model, so that a saved embedder needs no download."""

    model: SentenceModel


class TextEmbedder(TextEncoder):
    """Gives each text the vector of a pretrained model, and missing text zeros.

    It needs the ``text`` extra. ``fit`` reads the model and learns nothing else. A saved model
    holds the weights, and no code from the model's repository is ever run.

    Parameters
    ----------
    model : str or path, default="sentence-transformers/all-MiniLM-L6-v2"
        A name on Hugging Face or a folder, with ``config.json``, ``tokenizer.json`` and
        ``model.safetensors`` of a BERT, DistilBERT, RoBERTa, XLM-RoBERTa, CamemBERT or MPNet.
    pooling : {"auto", "mean", "cls", "max", "mean_sqrt_len_tokens"}, default="auto"
        How the tokens' vectors become one. "auto" is the pooling and the dense layers that a
        Sentence Transformers model specifies, else the mean. Any other leaves those layers out.
    normalize : bool, default=True
        Whether to give each vector a length of 1, whatever the model specifies.
    max_length : int, default=None
        Longer texts are cut to so many tokens. By default the model's own limit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> TextEmbedder().fit_transform(["A fine film", "Great movie"]).shape  # doctest: +SKIP
    (2, 384)
    """

    state_: TextEmbedderState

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
        check_choice("pooling", self.pooling, ("auto", *POOLINGS))
        if self.max_length is not None:
            check_integer("max_length", self.max_length, 3)

    def _passes(self, rows: int, width: int) -> float:
        return math.inf

    def _passes_to_apply(self) -> float:
        return math.inf

    def _learn(self, data: TrainingData) -> None:
        model = read_sentence_model(self.model, self.pooling, self.max_length, data.weights.device)
        self._store(TextEmbedderState(model=model))

    def _encode(self, cells: DeviceTable) -> Tensor:
        blocks = []
        for index, column in enumerate(cells.columns):
            slots = cells.slots(index)[0]
            blocks.append(self._slot_vectors(column, slots)[slots])
        vectors = torch.stack(blocks, dim=1).double()
        if self.normalize:
            vectors = torch.nn.functional.normalize(vectors, dim=2)
        return vectors.flatten(1)

    def _slot_vectors(self, column: Column, slots: Tensor) -> Tensor:
        """A table with the vector of each of ``slots``. A text is embedded once for all folds."""
        model, count = self.state_.model, FIRST_LEVEL + len(column.levels)
        key = str(self.model), model.pooling, len(model.dense), model.max_length, slots.device
        if key not in column.cache:
            table = slots.new_zeros(count, model.width, dtype=torch.float32)
            column.cache[key] = table, np.arange(count) < FIRST_LEVEL
        table, is_done = column.cache[key]
        wanted = np.flatnonzero((to_numpy(slots.bincount(minlength=count)) > 0) & ~is_done)
        tokens = model.tokenize([column.levels[slot - FIRST_LEVEL] for slot in wanted])
        rest = np.argsort([-len(text) for text in tokens], kind="stable")
        while len(rest):  # longest first, so that a batch needs little padding
            longest = max(1, len(tokens[rest[0]]))
            batch, rest = np.split(rest, [max(1, _BATCH_TOKENS // shrinkage.get() // longest)])
            padded = [tokens[text] + [-1] * (longest - len(tokens[text])) for text in batch]
            vectors = model.embed(to_tensor(padded, slots.device))
            table[to_tensor(wanted[batch], slots.device)] = vectors
            is_done[wanted[batch]] = True
        return table

    def _output_names(self, names: list[str]) -> list[str]:
        return [f"{name}_{axis}" for name in names for axis in range(self.state_.model.width)]
