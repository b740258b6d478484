"""Embeddings as ``torch.nn.Module``s. Each can turn a table into the indices that it takes."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from torchml.base.estimators.modules import copied


class EmbeddingModule(nn.Module):
    def __init__(self, embedder: Any) -> None:
        super().__init__()
        self._reader = deepcopy(embedder).set_params(device="cpu")

    def _beside_weights(self, values: Tensor) -> Tensor:
        return values.to(next(self.parameters()).device)


class LevelVectors(EmbeddingModule):
    """An ``nn.Embedding`` for each of ``columns``.

    Index 0 is for a missing value, 1 for an unseen level, and then come the levels.
    """

    def __init__(self, embedder: Any) -> None:
        super().__init__(embedder)
        self.columns = [embedder._columns()[place].name for place in embedder._embedded]
        self.embeddings = nn.ModuleList(
            nn.Embedding.from_pretrained(copied(table), freeze=False) for table in embedder._tables
        )

    def indices(self, X: Any) -> Tensor:
        """The index (N, columns) of each embedded cell of a table like the fitted one."""
        cells = self._reader._read_cells(X)
        slots = [cells.slots(place)[0] for place in self._reader._embedded]
        return self._beside_weights(torch.stack(slots, 1))

    def numbers(self, X: Any) -> Tensor:
        """The numbers and date parts (N, ·) that ``transform`` puts after the vectors."""
        numbers = self._reader._numbers(self._reader._read_cells(X))
        return numbers.to(next(self.parameters()))

    def forward(self, indices: Tensor, numbers: Tensor | None = None) -> Tensor:
        pairs = zip(self.embeddings, indices.unbind(-1), strict=True)
        vectors = [embedding(own) for embedding, own in pairs]
        return torch.cat(vectors if numbers is None else [*vectors, numbers], -1)
