"""Embeddings as ``torch.nn.Module``s. Each can turn a table into the indices that it takes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from torchml.base.data.device_table import FIRST_LEVEL
from torchml.base.estimators.modules import copied
from torchml.preprocess.encoders.modules import EmbeddingModule
from torchml.preprocess.text.tokenization import words


class WordVectors(EmbeddingModule):
    """The mean of each text's words' vectors. Index 0 is padding, and then come the words."""

    def __init__(self, embedder: Any) -> None:
        super().__init__(embedder)
        table = pad(copied(embedder._table_of_words), (0, 0, 1, 0))
        self.embedding = nn.EmbeddingBag.from_pretrained(table, freeze=False, padding_idx=0)

    def indices(self, X: Any) -> Tensor:
        """The known words (N, columns, most words) of each text."""
        cells = self._reader._read_cells(X)
        known = {word: index for index, word in enumerate(self._reader._words, 1)}
        texts = [text for own in cells.columns for text in [""] * FIRST_LEVEL + list(own.levels)]
        found = [[known[word] for word in words(text) if word in known] or [0] for text in texts]
        table = pad_sequence(list(map(torch.tensor, found)), batch_first=True)
        return self._beside_weights(table[cells.all_slots(range(cells.shape[1]))[0]])

    def forward(self, indices: Tensor) -> Tensor:
        means = self.embedding(indices.flatten(0, -2))
        return means.unflatten(0, indices.shape[:-1]).flatten(-2)
