"""Embeddings of words as a ``torch.nn.Module``, to go on training in a larger network."""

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
        table = pad(copied(embedder.state_.table), (0, 0, 1, 0))
        self.embedding = nn.EmbeddingBag.from_pretrained(table, freeze=False, padding_idx=0)

    def indices(self, X: Any) -> Tensor:
        """The known words (N, columns, most words) of each text."""
        cells = self._encoder._read_cells(X)
        known = {word: index for index, word in enumerate(self._encoder.state_.words, 1)}
        texts = [
            text for column in cells.columns for text in [""] * FIRST_LEVEL + list(column.levels)
        ]
        found = [[known[word] for word in words(text) if word in known] or [0] for text in texts]
        table = pad_sequence(list(map(torch.tensor, found)), batch_first=True)
        return self._on_own_device(table[cells.all_slots(range(cells.shape[1]))[0]])

    def forward(self, indices: Tensor) -> Tensor:
        means = self.embedding(indices.flatten(0, -2))
        return means.unflatten(0, indices.shape[:-1]).flatten(-2)
