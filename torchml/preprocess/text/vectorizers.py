"""Bag-of-words and multi-hot encoding: a column for each word or item."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.base.estimators.state import Learned, State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.sparse import Matrix, Sparse, side_by_side
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.preprocess.encoders.base import TrainingData, check_sparse_output
from torchml.preprocess.text.base import TextEncoder
from torchml.preprocess.text.tokenization import (
    Terms,
    items,
    ngrams,
    renumbered,
    separator_in,
    terms_of,
)


@fitted_state
class VocabularyState(State):
    """The terms of each input column that have an output, in the order of the output."""

    vocabularies: list[list[str]]


class _TermCounter(TextEncoder):
    """An encoder with an output for each term of each input column."""

    sparse_output: bool | str
    state_: VocabularyState

    @abstractmethod
    def _terms(self, cells: DeviceTable, index: int) -> Terms:
        """The terms in the column at ``index``."""

    def _weighted(self, counts: Sparse, index: int) -> Sparse:
        return counts

    def _encode(self, cells: DeviceTable) -> Matrix:
        blocks = []
        for index, vocabulary in enumerate(self.state_.vocabularies):
            terms = self._terms(cells, index)
            indices = pd.Index(vocabulary, object).get_indexer(pd.Index(terms.names, object))
            counts = self._weighted(renumbered(terms.counts, indices, len(vocabulary)), index)
            blocks.append(counts[cells.slots(index)[0]])
        return side_by_side(blocks, as_sparse=True)

    def _output_names(self, names: list[str]) -> list[str]:
        pairs = zip(names, self.state_.vocabularies, strict=True)
        return [f"{name}_{term}" for name, vocabulary in pairs for term in vocabulary]


@fitted_state
class BagOfWordsState(VocabularyState):
    """The vocabularies, and the inverse document frequency of all their terms in turn."""

    idf: np.ndarray | Tensor


class BagOfWords(_TermCounter):
    """Gives each word, or run of words or characters, a column.

    Letter case is ignored. A word has two letters or more; in scripts without spaces, such as
    Chinese and Thai, each pair of characters counts as one. Missing text has no words.

    Parameters
    ----------
    weighting : {"tfidf", "count", "binary"}, default="tfidf"
        "tfidf" multiplies counts by ``idf_`` and gives each text a length of 1.
    ngram_range : tuple of (int, int), default=(1, 1)
        The fewest and the most words or characters in a term.
    analyzer : {"word", "char", "char_wb"}, default="word"
        What terms are made of. "char_wb" takes characters within words only.
    min_df : int or float, default=1
        The fewest rows, or the least share of them, that a term may be in.
    max_df : int or float, default=1.0
        The most rows, or the greatest share of them, that a term may be in.
    max_features : int, default=None
        Keep so many terms of each column, of those in the most rows.
    sublinear_tf : bool, default=False
        Whether a count becomes ``1 + log(count)``.
    sparse_output : "auto" or bool, default=True
        Whether to return a sparse matrix. "auto" does past 256 columns.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    vocabulary_ : dict
        The output column of each term.
    idf_ : array of shape (n_outputs,)
        The inverse document frequency of each term: ``1 + log((1 + rows) / (1 + its rows))``.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> bag = BagOfWords("count").fit(["To be or not to be", "Let it be"])
    >>> list(bag.get_feature_names_out())
    ['be', 'it', 'let', 'not', 'or', 'to']
    >>> bag.transform(["BE, be quick"]).toarray()
    array([[2., 0., 0., 0., 0., 0.]])
    """

    state_: BagOfWordsState
    idf_ = Learned[Any]()

    def __init__(
        self,
        weighting: str = "tfidf",
        *,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str = "word",
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        sublinear_tf: bool = False,
        sparse_output: bool | str = True,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    weighting: str
    ngram_range: tuple[int, int]
    analyzer: str
    min_df: float
    max_df: float
    max_features: int | None
    sublinear_tf: bool

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The output column of each term."""
        return {name: index for index, name in enumerate(self.get_feature_names_out())}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the term of each output column; of several inputs, each after its input's name.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns, in place of those that they had at fit.
        """
        names = super().get_feature_names_out(input_features)
        return np.array(self.state_.vocabularies[0], object) if self.n_features_in_ == 1 else names

    def _check_options(self) -> None:
        check_choice("weighting", self.weighting, ("tfidf", "count", "binary"))
        check_choice("analyzer", self.analyzer, ("word", "char", "char_wb"))
        if np.shape(self.ngram_range) != (2,):
            raise InputError(
                f"ngram_range must be a pair such as (1, 2), not {self.ngram_range!r}."
            )
        check_integer("The start of ngram_range", self.ngram_range[0], 1, 10)
        check_integer("The end of ngram_range", self.ngram_range[1], self.ngram_range[0], 10)
        for name, value in {"min_df": self.min_df, "max_df": self.max_df}.items():
            check_number(name, value, 0, 1 if isinstance(value, float) else np.inf, "[]")
        if self.max_features is not None:
            check_integer("max_features", self.max_features, 1)
        check_sparse_output(self.sparse_output)

    def _terms(self, cells: DeviceTable, index: int) -> Terms:
        sizes = range(self.ngram_range[0], self.ngram_range[1] + 1)
        split = partial(ngrams, analyzer=self.analyzer, sizes=sizes)
        return terms_of(cells.columns[index], (self.analyzer, sizes), split, cells.values.device)

    def _learn(self, data: TrainingData) -> None:
        rows = float(data.repeats.sum())
        least, most = (v * rows if isinstance(v, float) else v for v in (self.min_df, self.max_df))
        terms = [self._terms(data.cells, index) for index in range(self.n_features_in_)]
        vocabularies, weights = _vocabularies(data, terms, least, most, self.max_features)
        idf = ((1 + data.weights.sum()) / (1 + weights)).log() + 1
        self._store(BagOfWordsState(vocabularies=vocabularies, idf=like_input(idf, data.X)))

    def _weighted(self, counts: Sparse, index: int) -> Sparse:
        values = counts.values.sign() if self.weighting == "binary" else counts.values
        values = values.log() + 1 if self.sublinear_tf else values
        if self.weighting == "tfidf":
            first = sum(map(len, self.state_.vocabularies[:index]))
            values = values * to_tensor(self.idf_, counts.device)[first + counts.columns]
            values /= counts.row_sums(values.square()).sqrt()[counts.row_of_entries()]
        return counts.with_values(values)


@fitted_state
class MultiHotEncoderState(VocabularyState):
    """The items of each column, and what stands between them."""

    separators: list[str]  # "" for any of the usual ones

    @property
    def categories(self) -> list[np.ndarray]:
        return [np.array(vocabulary, dtype=object) for vocabulary in self.vocabularies]


class MultiHotEncoder(_TermCounter):
    """Gives a column to each item of cells that hold several: lists, or text like ``a|b``.

    A missing cell has no items, and unseen items are ignored.

    Parameters
    ----------
    separator : str, default="auto"
        What stands between items. "auto" is the first of ``|``, ``;`` and ``,`` that the column
        holds at fit, else any of them.
    min_frequency : int, default=1
        Items in fewer rows are ignored.
    max_categories : int, default=None
        Keep so many of each column's items, the commonest.
    sparse_output : "auto" or bool, default="auto"
        Whether to return a sparse matrix. "auto" does past 256 columns.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    categories_ : list of ndarray
        The items of each column that have an output.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> encoder = MultiHotEncoder().fit(["Comedy|Drama", "Drama"])
    >>> list(encoder.get_feature_names_out(["genre"]))
    ['genre_Comedy', 'genre_Drama']
    >>> encoder.transform([["Drama", "Western"], []])
    array([[0., 1.],
           [0., 0.]])
    """

    state_: MultiHotEncoderState
    categories_ = Learned[list[np.ndarray]]()

    def __init__(
        self,
        separator: str = "auto",
        *,
        min_frequency: int = 1,
        max_categories: int | None = None,
        sparse_output: bool | str = "auto",
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    separator: str
    min_frequency: int
    max_categories: int | None

    def _is_column(self, cells: Any) -> bool:
        return True  # a list of lists is one column of lists

    def _check_options(self) -> None:
        if not isinstance(self.separator, str) or not self.separator:
            raise InputError(f"separator must be 'auto' or some text, not {self.separator!r}.")
        check_integer("min_frequency", self.min_frequency, 1)
        if self.max_categories is not None:
            check_integer("max_categories", self.max_categories, 1)
        check_sparse_output(self.sparse_output)

    def _terms(self, cells: DeviceTable, index: int) -> Terms:
        return _items_of(cells, index, self.state_.separators[index])

    def _learn(self, data: TrainingData) -> None:
        separators = [self._separator(data, index) for index in range(self.n_features_in_)]
        terms = [_items_of(data.cells, index, own) for index, own in enumerate(separators)]
        vocabularies, _ = _vocabularies(
            data, terms, self.min_frequency, np.inf, self.max_categories
        )
        self._store(MultiHotEncoderState(vocabularies=vocabularies, separators=separators))

    def _separator(self, data: TrainingData, index: int) -> str:
        if self.separator != "auto":
            return self.separator
        levels = data.cells.columns[index].levels
        present = np.flatnonzero(to_numpy(data.slot_weights(index))[FIRST_LEVEL:])
        return separator_in("".join(levels[level] for level in present))


def _items_of(cells: DeviceTable, index: int, separator: str) -> Terms:
    split = partial(items, separator=separator)
    return terms_of(cells.columns[index], separator, split, cells.values.device)


def _vocabularies(
    data: TrainingData, by_column: list[Terms], min_rows: float, max_rows: float, limit: int | None
) -> tuple[list[list[str]], Tensor]:
    """Each column's ``limit`` commonest terms within the bounds, and the weight of each's rows."""
    vocabularies, found = [], []
    for index, terms in enumerate(by_column):
        counts, slot = terms.counts, terms.counts.row_of_entries()
        slot_rows = to_tensor(data.slot_counts([index])[0], counts.device)
        rows = to_numpy(counts.column_sums(slot_rows[slot]))
        kept = np.flatnonzero((rows >= max(1, min_rows)) & (rows <= max_rows))
        kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:limit]])
        vocabularies.append([terms.names[term] for term in kept])
        weights = counts.column_sums(data.slot_weights(index)[slot])
        found.append(weights[to_tensor(kept, weights.device)])
    return vocabularies, torch.cat(found)
