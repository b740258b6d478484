"""Embeddings of levels as a ``torch.nn.Module``, to go on training in a larger network."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from torchml.base.estimators.modules import copied
from torchml.preprocess.encoders.numeric import numeric_features


class EmbeddingModule(nn.Module):
    """A module that keeps a copy of its fitted embedder, to turn tables into indices."""

    def __init__(self, embedder: Any) -> None:
        super().__init__()
        self._encoder = deepcopy(embedder).set_params(device="cpu")

    def _on_own_device(self, values: Tensor) -> Tensor:
        return values.to(next(self.parameters()).device)


class LevelVectors(EmbeddingModule):
    """An ``nn.Embedding`` for each of ``columns``.

    Index 0 is for a missing value, 1 for an unseen level, and then come the levels.
    """

    def __init__(self, embedder: Any) -> None:
        super().__init__(embedder)
        self.columns = [embedder.state_.columns[index].name for index in embedder.state_.embedded]
        self.embeddings = nn.ModuleList(
            nn.Embedding.from_pretrained(copied(table), freeze=False)
            for table in embedder.state_.tables
        )

    def indices(self, X: Any) -> Tensor:
        """The index (N, columns) of each embedded cell of a table like the fitted one."""
        cells = self._encoder._read_cells(X)
        slots = [cells.slots(index)[0] for index in self._encoder.state_.embedded]
        return self._on_own_device(torch.stack(slots, 1))

    def numbers(self, X: Any) -> Tensor:
        """The numbers and date parts (N, ·) that ``transform`` puts after the vectors."""
        numbers = numeric_features(self._encoder.state_, self._encoder._read_cells(X))
        return numbers.to(next(self.parameters()))

    def forward(self, indices: Tensor, numbers: Tensor | None = None) -> Tensor:
        pairs = zip(self.embeddings, indices.unbind(-1), strict=True)
        vectors = [embedding(own) for embedding, own in pairs]
        return torch.cat(vectors if numbers is None else [*vectors, numbers], -1)
