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
from torchml.base.estimators.state import State, fitted_state, state_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_integer, listing
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import add_at, to_numpy, to_tensor
from torchml.neural.skipgram import train_vectors
from torchml.preprocess.encoders.base import TrainingData
from torchml.preprocess.encoders.embedder import nearest_vectors, plot_vectors
from torchml.preprocess.text.base import TextEncoder
from torchml.preprocess.text.modules import WordVectors
from torchml.preprocess.text.tokenization import Terms, folded, renumbered, terms_of, words

_FOR_TRAINING = ("n_components", "window", "negative", "min_count", "epochs")


@fitted_state
class WordEmbedderState(State):
    """The known words, commonest first, and their vectors."""

    words: list[str]
    table: Tensor  # (words, width)

    def is_sound(self) -> bool:
        return len(self.words) == len(self.table)


class WordEmbedder(TextEncoder):
    """Gives each text the mean vector of its words, and zeros if it has no known word.

    The vectors are trained by word2vec on the distinct texts of all columns, or read from a file.
    Words are split as by ``BagOfWords``.

    Parameters
    ----------
    n_components : int, default=64
        The numbers in a trained vector.
    vectors : str or path, default=None
        GloVe, fastText or word2vec vectors as text, plain or ``.gz``, to use in place of
        training. A saved model holds them.
    max_words : int, default=None
        Keep so many words: the commonest, or the first of a file.
    window : int, default=5
        How far apart two words may be to count as each other's context, at most 16.
    negative : int, default=5
        The weight of the random words that each true pair is told from, in words.
    min_count : int, default=2
        A word that occurs fewer times gets no vector.
    epochs : int, default=10
        The passes over the texts.
    random_state : int, RandomState or None, default=0
        The seed of the first vectors and of all sampling. None gives another result at each fit.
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
    >>> texts = [f"{pet} {verb}" for pet in ("cats", "dogs") for verb in ("eat", "nap", "play")]
    >>> WordEmbedder(8).fit(texts).transform(["Dogs nap", "Zebras"]).any(axis=1)
    array([ True, False])
    """

    state_: WordEmbedderState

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
        """Return the vector of each word, commonest first."""
        state = state_of(self)
        index = pd.Index(state.words, object, name="word")
        return pd.DataFrame(to_numpy(state.table.double()), index)

    def nearest(self, word: str, n: int = 10) -> pd.Series:
        """Return the other words most like ``word``, with the cosine between their vectors.

        Parameters
        ----------
        word : str
            A known word, in any letter case.
        n : int, default=10
            How many words to return.
        """
        vectors = self.embedding()
        if folded(word) not in vectors.index:
            raise InputError(f"The word {word!r} has no vector.")
        return nearest_vectors(vectors, vectors.index.get_loc(folded(word)), n)

    def plot(self, n: int = 50, ax: Any = None) -> Any:
        """Draw the commonest words on their two main axes, and return Matplotlib's axes.

        Parameters
        ----------
        n : int, default=50
            How many words to draw.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        """
        return plot_vectors(self.embedding(), n, None, ax)

    def to_module(self) -> torch.nn.Module:
        """Return a trainable copy of the vectors, which takes what its ``indices(X)`` gives."""
        self._check_fitted()
        return WordVectors(self)

    def _check_options(self) -> None:
        for name in ("n_components", "negative", "min_count", "epochs"):
            check_integer(name, getattr(self, name), 1)
        check_integer("window", self.window, 1, 16)
        if self.max_words is not None:
            check_integer("max_words", self.max_words, 1)
        usual = WordEmbedder()
        changed = [name for name in _FOR_TRAINING if getattr(self, name) != getattr(usual, name)]
        if self.vectors is not None and changed:
            raise InputError(
                f"Vectors from a file are not trained, so leave out {listing(changed)}."
            )

    def _terms(self, cells: DeviceTable, index: int) -> Terms:
        return terms_of(cells.columns[index], ("word", range(1, 2)), words, cells.values.device)

    def _learn(self, data: TrainingData) -> None:
        if self.vectors is None:
            known, table = self._train(data)
        else:
            known, vectors = _read_vectors(Path(self.vectors), self.max_words)
            table = to_tensor(vectors, data.weights.device)
        self._store(WordEmbedderState(words=known, table=table))

    def _train(self, data: TrainingData) -> tuple[list[str], Tensor]:
        """The commonest words of all columns, and the vectors that word2vec gives them."""
        device = data.weights.device
        by_column = [self._terms(data.cells, index) for index in range(self.n_features_in_)]
        names = pd.Index(
            sorted(set(chain.from_iterable(terms.names for terms in by_column))), object
        )
        streams, totals = [], data.weights.new_zeros(len(names))
        for index, terms in enumerate(by_column):
            word = to_tensor(names.get_indexer(terms.names), device)[terms.term]
            slot_rows = data.cells.slots(index)[0].bincount(minlength=len(terms.counts))
            rows = data.slot_weights(index).maximum(slot_rows)[
                terms.slot
            ]  # a light row still counts
            add_at(totals, word, rows)
            streams.append(torch.stack([word, terms.slot * len(by_column) + index])[:, rows > 0])
        word, text = torch.cat(streams, dim=1)
        counts = to_numpy(totals)
        order = np.argsort(-counts, kind="stable")[: (counts >= self.min_count).sum()]
        known = names[order[: self.max_words]].tolist()
        if not known:
            return [], torch.zeros(0, self.n_components, dtype=torch.float32, device=device)
        word = to_tensor(pd.Index(known, object).get_indexer(names), device)[word]
        settings = self.n_components, self.window, self.negative, self.epochs
        key = resolve_seed(self.random_state)
        return known, train_vectors(word[word >= 0], text[word >= 0], *settings, key)

    def _encode(self, cells: DeviceTable) -> Tensor:
        table, blocks = self.state_.table.to(cells.values.device), []
        known = pd.Index(self.state_.words, object)
        for index in range(self.n_features_in_):
            terms = self._terms(cells, index)
            counts = renumbered(terms.counts, known.get_indexer(terms.names), len(table))
            sums = ops.multiply(counts.with_values(counts.values.float()), table)
            means = sums / counts.row_sums(counts.values).clamp(min=1)[:, None]
            blocks.append(means[cells.slots(index)[0]])
        return torch.cat(blocks, dim=1)

    def _output_names(self, names: list[str]) -> list[str]:
        return [f"{name}_{k}" for name in names for k in range(self.state_.table.shape[1])]


def _read_vectors(path: Path, limit: int | None) -> tuple[list[str], np.ndarray]:
    """The first ``limit`` words of a file, and their vectors. A word's first case wins."""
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
                if len(found) == limit:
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
