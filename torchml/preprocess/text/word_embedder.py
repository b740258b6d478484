"""Texts as the mean of their words' vectors."""

import gzip
from contextlib import suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import DeviceTable
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_integer
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import to_numpy, to_tensor
from torchml.neural.skipgram import train_vectors
from torchml.preprocess.encoders.base import Lesson
from torchml.preprocess.encoders.embedder import most_alike, plot_vectors
from torchml.preprocess.text.modules import WordVectors
from torchml.preprocess.text.tokenization import Terms, folded, renumbered, terms_of, words
from torchml.preprocess.text.vectorizers import TextEncoder


class WordEmbedder(TextEncoder):
    """Gives each text the mean vector of its words, and zeros if it has no known word.

    The vectors are trained by word2vec on the distinct texts of all columns, or read from a file.
    Words are cut as by ``BagOfWords``.

    Parameters
    ----------
    vectors : path, optional
        GloVe, fastText or word2vec vectors as text, plain or ``.gz``. A saved model holds them.
    max_words : int, optional
        Keep the commonest words, or read the first of a file.
    n_components, window, negative, min_count, epochs
        The settings of word2vec. ``window`` is at most 16.

    Examples
    --------
    >>> texts = [f"{pet} {verb}" for pet in ("cats", "dogs") for verb in ("eat", "nap", "play")]
    >>> WordEmbedder(8).fit(texts).transform(["Dogs nap", "Zebras"]).any(axis=1)
    array([ True, False])
    """

    def __init__(
        self,
        n_components: int = 64,
        *,
        vectors: str | PathLike[str] | None = None,
        max_words: int | None = None,
        window: int = 5,
        negative: int = 5,
        min_count: int = 2,
        epochs: int = 10,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_components: int
    vectors: str | PathLike[str] | None
    max_words: int | None
    window: int
    negative: int
    min_count: int
    epochs: int
    random_state: RandomState

    def embedding(self) -> pd.DataFrame:
        """The vector of each word, commonest first."""
        self._check_fitted()
        index = pd.Index(self._words, object, name="word")
        return pd.DataFrame(to_numpy(self._table_of_words.double()), index)

    def nearest(self, word: str, n: int = 10) -> pd.Series:
        """The ``n`` other words most like ``word``, with the cosine between their vectors."""
        vectors = self.embedding()
        if folded(word) not in vectors.index:
            raise InputError(f"The word {word!r} has no vector.")
        return most_alike(vectors, vectors.index.get_loc(folded(word)), n)

    def plot(self, n: int = 50, ax: Any = None) -> Any:
        """Draw the ``n`` commonest words on their two main axes, and return Matplotlib's axes."""
        return plot_vectors(self.embedding(), n, None, ax)

    def to_module(self) -> torch.nn.Module:
        """A trainable copy of the vectors, which takes what its ``indices(X)`` gives."""
        self._check_fitted()
        return WordVectors(self)

    def _check_options(self) -> None:
        for name in ("n_components", "negative", "min_count", "epochs"):
            check_integer(name, getattr(self, name), 1)
        check_integer("window", self.window, 1, 16)
        if self.max_words is not None:
            check_integer("max_words", self.max_words, 1)

    def _terms(self, cells: DeviceTable, place: int) -> Terms:
        return terms_of(cells.columns[place], ("word", range(1, 2)), words, cells.values.device)

    def _learn(self, lesson: Lesson) -> None:
        device = lesson.weights.device
        if self.vectors is not None:
            self._words, table = _read_vectors(Path(self.vectors), self.max_words)
            self._table_of_words = to_tensor(table, device)
            return
        each = [self._terms(lesson.cells, place) for place in range(self.n_features_in_)]
        names = pd.Index(sorted(set(chain.from_iterable(terms.names for terms in each))), object)
        streams, totals = [], lesson.weights.new_zeros(len(names))
        for place, terms in enumerate(each):
            word = to_tensor(names.get_indexer(terms.names), device)[terms.term]
            held = lesson.cells.slots(place)[0].bincount(minlength=len(terms.counts))
            rows = lesson.slot_weights(place).maximum(held)[terms.slot]  # a light row still counts
            totals.index_add_(0, word, rows)
            streams.append(torch.stack([word, terms.slot * len(each) + place])[:, rows > 0])
        word, text = torch.cat(streams, dim=1)
        counts = to_numpy(totals)
        order = np.argsort(-counts, kind="stable")[: (counts >= self.min_count).sum()]
        self._words = names[order[: self.max_words]].tolist()
        self._table_of_words = torch.zeros(0, self.n_components, device=device)
        if self._words:
            word = to_tensor(pd.Index(self._words, object).get_indexer(names), device)[word]
            settings = self.n_components, self.window, self.negative, self.epochs
            self._table_of_words = train_vectors(
                word[word >= 0], text[word >= 0], *settings, resolve_seed(self.random_state)
            )

    def _encode(self, cells: DeviceTable) -> Tensor:
        table, blocks = self._table_of_words.to(cells.values.device), []
        known = pd.Index(self._words, object)
        for place in range(self.n_features_in_):
            terms = self._terms(cells, place)
            counts = renumbered(terms.counts, known.get_indexer(terms.names), len(table))
            sums = ops.multiply(counts.with_values(counts.values.float()), table)
            means = sums / counts.row_sums(counts.values).clamp(min=1)[:, None]
            blocks.append(means[cells.slots(place)[0]])
        return torch.cat(blocks, dim=1)

    def _output_names(self, names: list[str]) -> list[str]:
        return [f"{name}_{k}" for name in names for k in range(self._table_of_words.shape[1])]


def _read_vectors(path: Path, most: int | None) -> tuple[list[str], np.ndarray]:
    """Words that differ only in case get the vector of the first."""
    found: dict[str, np.ndarray] = {}
    width = 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            for number, line in enumerate(file, 1):
                if not (line := line.rstrip("\r\n\t ").replace("\t", " ")):
                    continue
                if not width and len(sizes := line.split()) == 2 and "".join(sizes).isdecimal():
                    width = int(sizes[1])  # a header: the number of words, and their width
                    continue
                width = width or line.count(" ")
                word, *cells = line.rsplit(" ", width)
                vector = _vector(cells, width, f"Line {number} of {path}")
                found.setdefault(folded(word), vector)
                if len(found) == most:
                    break
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as word vectors in UTF-8 text: {error}.") from error
    if not found:
        raise InputError(f"{path} holds no word vectors.")
    return list(found), np.stack(list(found.values()))


def _vector(cells: list[str], width: int, where: str) -> np.ndarray:
    with suppress(ValueError):
        vector = np.array(cells, np.float32)
        if 0 < width == len(vector) and np.isfinite(vector).all():
            return vector
    raise InputError(f"{where} is not a word and then {width or 'some'} numbers.")
