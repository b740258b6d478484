"""Cells as the words or the items that they hold."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.sparse import Matrix, Sparse, side_by_side
from torchml.core.tensors import like_input, to_numpy, to_tensor
from torchml.preprocess.encoders.base import Lesson, LevelEncoder, check_sparse_output
from torchml.preprocess.text.tokenization import (
    Terms,
    items,
    ngrams,
    renumbered,
    separator_in,
    terms_of,
)
from torchml.table.schema import Column


class TextEncoder(LevelEncoder):
    """Reads what is in each cell, and keeps no cell. It also takes one column as a list."""

    def _table(self, X: Any) -> Any:
        if isinstance(X, str):
            raise InputError(f"{type(self).__name__} takes a list of texts, not a single one.")
        if isinstance(X, pd.Series):
            X = X.to_frame() if isinstance(X.name, str) else X.to_frame(0)
        elif isinstance(X, list | tuple) and X and self._is_column(X):
            X = pd.Series(X, dtype=object).to_frame()
        elif isinstance(X, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            X = pd.Series(X).to_frame(0) if X.ndim == 1 and X.dtype.kind in "OUT" else X
        return super()._table(X)

    def _is_column(self, cells: Any) -> bool:
        return np.ndim(cells[0]) == 0

    def _settle_columns(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        return {place: Column(column.name, "text") for place, column in enumerate(table.columns)}


class _Counting(TextEncoder):
    """A column for each term of each input column."""

    sparse_output: bool | str

    @abstractmethod
    def _terms(self, cells: DeviceTable, place: int) -> Terms: ...

    def _learn_terms(
        self, lesson: Lesson, least: float, most: float, limit: int | None
    ) -> list[Tensor]:
        """Keep the terms that from ``least`` to ``most`` rows hold, and return their weights."""
        self._vocabularies, found = [], []
        for place in range(self.n_features_in_):
            terms = self._terms(lesson.cells, place)
            counts, slot = terms.counts, terms.counts.row_of_entries()
            held = lesson.cells.slots(place)[0].bincount(minlength=len(counts))
            rows = to_numpy(counts.column_sums(held[slot]))
            kept = np.flatnonzero((rows >= max(1, least)) & (rows <= most))
            kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:limit]])
            self._vocabularies.append([terms.names[term] for term in kept])
            weights = counts.column_sums(lesson.slot_weights(place)[slot])
            found.append(weights[to_tensor(kept, weights.device)])
        return found

    def _weighted(self, counts: Sparse, place: int) -> Sparse:
        return counts

    def _encode(self, cells: DeviceTable) -> Matrix:
        blocks = []
        for place, vocabulary in enumerate(self._vocabularies):
            terms = self._terms(cells, place)
            places = pd.Index(vocabulary, object).get_indexer(pd.Index(terms.names, object))
            counts = self._weighted(renumbered(terms.counts, places, len(vocabulary)), place)
            blocks.append(counts[cells.slots(place)[0]])
        return side_by_side(blocks, as_sparse=True)

    def _output_names(self, names: list[str]) -> list[str]:
        pairs = zip(names, self._vocabularies, strict=True)
        return [f"{name}_{term}" for name, vocabulary in pairs for term in vocabulary]


class BagOfWords(_Counting):
    """Gives each word, or run of words or characters, a column.

    Letter case is ignored. A word has two letters or more; in scripts without spaces, such as
    Chinese and Thai, each pair of characters counts as one. Missing text has no words.

    Parameters
    ----------
    weighting : "tfidf", "count" or "binary"
        "tfidf" multiplies counts by ``idf_`` and gives each text a length of 1.
    ngram_range : (int, int)
    analyzer : "word", "char" or "char_wb"
        "char_wb" takes characters within words only.
    min_df, max_df : int or float
        The fewest and most rows, or share of them, that a term may be in.
    max_features : int, optional
        Keep so many terms of each column, of those in the most rows.

    Examples
    --------
    >>> bag = BagOfWords("count").fit(["To be or not to be", "Let it be"])
    >>> list(bag.get_feature_names_out())
    ['be', 'it', 'let', 'not', 'or', 'to']
    >>> bag.transform(["BE, be quick"]).toarray()
    array([[2., 0., 0., 0., 0., 0.]])
    """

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
        return {name: place for place, name in enumerate(self.get_feature_names_out())}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The terms; of several columns, each after its column's name."""
        names = super().get_feature_names_out(input_features)
        return np.array(self._vocabularies[0], object) if self.n_features_in_ == 1 else names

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

    def _terms(self, cells: DeviceTable, place: int) -> Terms:
        sizes = range(self.ngram_range[0], self.ngram_range[1] + 1)
        cut = partial(ngrams, analyzer=self.analyzer, sizes=sizes)
        return terms_of(cells.columns[place], (self.analyzer, sizes), cut, cells.values.device)

    def _learn(self, lesson: Lesson) -> None:
        rows = len(lesson.cells)
        least, most = (v * rows if isinstance(v, float) else v for v in (self.min_df, self.max_df))
        weights = torch.cat(self._learn_terms(lesson, least, most, self.max_features))
        self.idf_ = like_input(((1 + lesson.weights.sum()) / (1 + weights)).log() + 1, lesson.X)

    def _weighted(self, counts: Sparse, place: int) -> Sparse:
        values = counts.values.sign() if self.weighting == "binary" else counts.values
        values = values.log() + 1 if self.sublinear_tf else values
        if self.weighting == "tfidf":
            first = sum(map(len, self._vocabularies[:place]))
            values = values * to_tensor(self.idf_, counts.device)[first + counts.columns]
            values /= counts.row_sums(values.square()).sqrt()[counts.row_of_entries()]
        return counts.with_values(values)


class MultiHotEncoder(_Counting):
    """Gives a column to each item of cells that hold several: lists, or text like ``a|b``.

    A missing cell has no items, and unseen items are ignored.

    Parameters
    ----------
    separator : str
        "auto" is the first of ``|``, ``;`` and ``,`` that the column holds at fit, else any.
    min_frequency : int
        Items in fewer rows are ignored.
    max_categories : int, optional
        Keep so many of each column's items, the commonest.
    sparse_output : "auto" or bool
        "auto" is sparse past 256 columns.

    Examples
    --------
    >>> encoder = MultiHotEncoder().fit(["Comedy|Drama", "Drama"])
    >>> list(encoder.get_feature_names_out(["genre"]))
    ['genre_Comedy', 'genre_Drama']
    >>> encoder.transform([["Drama", "Western"], []])
    array([[0., 1.],
           [0., 0.]])
    """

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

    def _terms(self, cells: DeviceTable, place: int) -> Terms:
        separator = self._separators[place]
        cut = partial(items, separator=separator)
        return terms_of(cells.columns[place], separator, cut, cells.values.device)

    def _learn(self, lesson: Lesson) -> None:
        self._separators = [self.separator] * self.n_features_in_
        for place, column in enumerate(lesson.cells.columns if self.separator == "auto" else ()):
            held = np.flatnonzero(to_numpy(lesson.slot_weights(place))[FIRST_LEVEL:])
            text = "".join(column.levels[level] for level in held)
            self._separators[place] = separator_in(text)
        self._learn_terms(lesson, self.min_frequency, np.inf, self.max_categories)
        self.categories_ = [np.array(own, dtype=object) for own in self._vocabularies]
