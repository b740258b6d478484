"""From a table of any columns to a matrix of numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import joblib
import numpy as np
import torch
from torch import Tensor

from torchml.base.data.cache import fingerprint
from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.data.inputs import Target
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.base.estimators.state import Learned
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError
from torchml.core.random import RandomState, resolve_seed
from torchml.core.sparse import Matrix, Sparse, side_by_side
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.compose.blocks import Block
from torchml.preprocess.compose.encoder_choice import (
    Encoders,
    check_encoder_options,
    choose_encoders,
    forced_categories,
    given_objects,
)
from torchml.preprocess.compose.recipes import RECIPES, Choice, label_of, make_encoders, reads_text
from torchml.preprocess.compose.state import TableEncoderState
from torchml.preprocess.encoders.base import (
    MOST_DENSE_COLUMNS,
    Encoder,
    TrainingData,
    read_encoder_target,
)
from torchml.preprocess.encoders.embedder import Columns, Embedder
from torchml.preprocess.encoders.numeric import (
    columns_at,
    indices_of,
    numeric_features,
    numeric_names,
)
from torchml.preprocess.generation.features import ClippedScaling, GeneratedFeature
from torchml.preprocess.generation.search import generate_features
from torchml.preprocess.text.text_embedder import TextEmbedder
from torchml.table.schema import Column

T = TypeVar("T")


class TableEncoder(Encoder):
    """Turns any table into a matrix: numbers, date parts, other encoders' columns, then levels.

    Lists and free text get encoders of their own, and so, given ``y``, do columns with many
    levels. Those are cross-fitted, as generated features are, so use ``fit_transform`` on the
    training rows.

    Parameters
    ----------
    encoding : {"one-hot", "ordinal"}, default="one-hot"
        "one-hot" suits linear models. Numbers are standardised; a missing one becomes the mean
        and sets a flag. Each level gets a column, and so do "Other" and "Missing".
        "ordinal" suits trees. Numbers stay as they are, each level gets a number, and missing
        values stay NaN.
    min_frequency : int, default=None
        Levels with fewer rows are pooled as "Other", which also takes unseen ones. The default
        is one row in 200, from 2 to 10; under 20 rows nothing is pooled. Given ``groups``, the
        default also pools the levels that only one group holds.
    max_categories : int, default=50
        The most one-hot columns for one input column. The rarest levels are pooled to fit.
    categorical : list of str or int, default=None
        Columns to take as plain categories, such as numeric IDs or names that look like lists.
    encoders : dict, str or transformer, default=None
        An encoder for some columns, or one for all plain categories: "native" (as ``encoding``
        says), "one-hot", "ordinal", "target", "svd", "neural" or "ids"; for lists "multi-hot" or
        "tags"; for text "text", "words", "word2vec" or "sentences". A size may follow the name of
        an embedding, as in "svd:32". An object, such as ``NeuralEmbedder(8, epochs=30)`` or another
        library's transformer, is copied and fitted.
    generate : int, default=0
        The most features to generate from pairs of columns: sums, differences, products and
        ratios, crosses of categories, and numbers relative to their group's mean. One is kept only
        for a gain on rows that had no part in finding it. They stand just before the levels.
    target_type : {"auto", "continuous", "binary", "multiclass"}, default="auto"
        How to read ``y``. "auto" takes text, and up to ten whole numbers that repeat, as classes.
    sparse_output : "auto" or bool, default="auto"
        Whether to return a sparse matrix. "auto" does past 256 columns, if the encoders
        "one-hot", "multi-hot" or "words" made that many.
    random_state : int, RandomState or None, default=0
        The seed of the encoders that use one. None gives another result at each fit.
    device : str or torch.device, default="auto"
        Where to compute. "auto" is a GPU if there is one, and else the CPU.

    Attributes
    ----------
    encoders_ : dict
        The encoder of each column that is not a number or a date, as text.
    generated_ : list of str
        The names of the generated features, the best first, such as "price divided by area".
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"area": [50, 70, None], "roof": ["tile", None, "tile"]})
    >>> encoder = TableEncoder().fit(frame)
    >>> list(encoder.get_feature_names_out())
    ['area', 'area missing', 'roof=tile', 'roof=Missing']
    >>> encoder.transform(frame)
    array([[-1.,  0.,  1.,  0.],
           [ 1.,  0.,  0.,  1.],
           [ 0.,  1.,  1.,  0.]])
    """

    state_: TableEncoderState
    encoders_ = Learned[dict[str, str]]()
    generated_ = Learned[list[str]]()

    def __init__(
        self,
        encoding: str = "one-hot",
        *,
        min_frequency: int | None = None,
        max_categories: int = 50,
        categorical: Columns = None,
        encoders: Encoders = None,
        generate: int = 0,
        target_type: str = "auto",
        sparse_output: bool | str = "auto",
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    encoding: str
    min_frequency: int | None
    max_categories: int
    categorical: Columns
    encoders: Encoders
    generate: int
    target_type: str
    sparse_output: bool | str
    random_state: RandomState

    def _check_options(self) -> None:
        check_encoder_options(self)

    def _passes(self, rows: int, width: int) -> float:
        return math.inf if self._runs_language_model() else super()._passes(rows, width)

    def _passes_to_apply(self) -> float:
        encoders = (block.encoder for block in self.state_.blocks)
        return max((own._passes_to_apply() for own in encoders), default=1)

    def _runs_language_model(self) -> bool:
        choices = self.encoders.values() if isinstance(self.encoders, Mapping) else ()
        return any(own == "sentences" or isinstance(own, TextEmbedder) for own in choices)

    def _takes_infinity(self) -> bool:
        return self.encoding == "ordinal"

    def _as_categories(self, table: Any) -> list[int]:
        return forced_categories(self, table)

    def _target(self, y: Any, rows: int, is_total: bool) -> Target | None:
        # The next step may take a target that no encoder can, such as several columns of classes.
        try:
            return None if y is None else read_encoder_target(y, rows, self.target_type, is_total)
        except InputError:
            if self.target_type != "auto":
                raise
            return None

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        chosen, columns = choose_encoders(self, table, has_target), table.columns
        encoders = {columns[index].name: label_of(own) for index, own in chosen.items()}
        self._store(TableEncoderState(encoders=encoders))  # which ``_learn`` completes
        for (column, name), choice in zip(encoders.items(), chosen.values(), strict=True):
            if not has_target and any(own._needs_target for own in make_encoders(choice)):
                raise InputError(
                    f"The encoder {name!r} of column {column!r} needs y: one number or class for "
                    "every row, with none missing."
                )
        return {
            index: Column(columns[index].name, "text")
            for index, choice in chosen.items()
            if reads_text(choice)
        }

    def _learn(self, data: TrainingData) -> Matrix | None:
        cells, is_one_hot = data.cells, self.encoding == "one-hot"
        encoders = self.state_.encoders if self.state_.schema else {}
        state = TableEncoderState(encoders=encoders, is_one_hot=is_one_hot)
        state = state.with_inputs_of(self.state_)
        if is_one_hot and (numeric := indices_of(state, "number", "date")):
            mean, variance = mean_and_variance(numeric_features(state, cells), data.weights)
            found = torch.cat([mean, scale_of(variance), cells.values.isnan().any(0)])
            means, scales, has_missing = np.split(to_numpy(found), [len(mean), 2 * len(mean)])
            flagged = [index for index in numeric if has_missing[index]]
            state = replace(state, mean=means.copy(), scale=scales.copy(), flagged=flagged)
        min_rows = self.min_frequency or _default_min_frequency(int(data.repeats.sum()))
        outputs = [
            _slot_outputs(counts, min_rows, self.max_categories if is_one_hot else None)
            for counts in self._useful_counts(data, state.encoded_by("native"))
        ]
        blocks, cross_fitted = [], []
        for choice, indices in self._shared_choices(state, cells):
            for block, rows in self._learn_blocks(choice, indices, data):
                if is_one_hot:
                    block = block.standardised(rows, data.weights, len(indices), data.target_count)
                blocks.append(block)
                cross_fitted.append(block.scaled(rows))
        features, scaling = list[GeneratedFeature](), None
        if self.generate:
            features, values = self._generate(data)
        if features:
            scaling = ClippedScaling.learned(values, data.weights) if is_one_hot else None
            cross_fitted.append(scaling.scaled(values) if scaling else values)
        state = replace(state, features=features, feature_scaling=scaling)
        self._store(replace(state, blocks=blocks, outputs=outputs))
        if not cross_fitted:
            return None
        return self._joined(cells, numeric_features(state, cells), cross_fitted)

    def _useful_counts(self, data: TrainingData, indices: list[int]) -> list[np.ndarray]:
        """The rows in each slot. By default none for a level of one group, which new ones lack."""
        counts = data.slot_counts(indices)
        if indices and data.units is not None and self.min_frequency is None:
            shared = to_numpy(data.is_shared(indices, to_tensor(data.units, data.weights.device)))
            by_column = np.split(shared, np.cumsum(list(map(len, counts)))[:-1])
            for own, is_shared in zip(counts, by_column, strict=True):
                own[FIRST_LEVEL:] *= is_shared[FIRST_LEVEL:]
        return counts

    def _shared_choices(
        self, state: TableEncoderState, cells: DeviceTable
    ) -> list[tuple[Choice, list[int]]]:
        """Each encoder to fit, with the indices of its columns.

        Columns share one that has a name, and an embedder. Any other object may have parameters
        for one column, such as the order of its levels, and so each column gets a copy.
        """
        objects = given_objects(self, cells)
        shared: dict[Any, tuple[Choice, list[int]]] = {name: (name, []) for name in RECIPES}
        for index, column in enumerate(state.columns):
            if (label := state.encoders.get(column.name)) is not None:
                choice = objects.get((index, label), label)
                alone = () if isinstance(choice, str | Embedder) else (index,)
                key = choice if isinstance(choice, str) else (joblib.hash(choice), *alone)
                shared.setdefault(key, (choice, []))[1].append(index)
        return [pair for key, pair in shared.items() if pair[1] and key != "native"]

    def _learn_blocks(
        self, choice: Choice, indices: list[int], data: TrainingData
    ) -> list[tuple[Block, Matrix]]:
        """Fit the encoder ``choice`` to the columns at ``indices``."""
        context = sorted(indices_of(self.state_, "number", "date", "category"))
        seed = resolve_seed(self.random_state)

        def learn() -> tuple[list[tuple[Block, Matrix]], int]:
            whole = data.with_copies()  # by all columns, of which a block sees only some
            pairs = [
                Block.learned(encoder, whole, indices, context)
                for encoder in make_encoders(choice, seed, self.device)
            ]
            return pairs, sum(rows.nbytes for _, rows in pairs)

        return _once(learn, data, joblib.hash(choice), indices, context, seed)

    def _generate(self, data: TrainingData) -> tuple[list[GeneratedFeature], Tensor]:
        """The features that gain, and their cross-fitted values."""
        if data.target is None:
            raise InputError(
                "generate needs y: one number or class for every row, with none missing."
            )
        seed = resolve_seed(self.random_state)

        def learn() -> tuple[tuple[list[GeneratedFeature], Tensor], int]:
            numbers = numeric_features(self.state_, data.cells)
            found = generate_features(numbers, data.with_copies().as_rates(), self.generate, seed)
            return found, found[1].nbytes

        return _once(learn, data, self.generate, data.cells.categories, seed)

    def _encode(self, cells: DeviceTable) -> Matrix:
        return self._encode_with(cells, numeric_features(self.state_, cells))

    def _encode_beside(self, others: Sequence["TableEncoder"], X: Any) -> list[Matrix]:
        def encode() -> list[Matrix]:
            cells = self._read_cells(X)
            numbers = numeric_features(self.state_, cells)
            rest = [other._encode_shared(cells, numbers) for other in others]
            return [self._encode_with(cells, numbers), *rest]

        return self._applying(encode, X, "This table")

    def _encode_shared(self, cells: DeviceTable, numbers: Tensor) -> Matrix:
        """The output for what another encoder has read, which may take values that this cannot."""
        self._check_values(cells.values, cells)
        return self._encode_with(cells, numbers.clone())

    def _encode_with(self, cells: DeviceTable, numbers: Tensor) -> Matrix:
        """The output, given the ``numeric_features`` of ``cells``, which it overwrites."""
        state = self.state_
        encoded = [block.encode(cells, self.device) for block in state.blocks]
        if state.features:
            values = torch.stack([own.values(numbers, cells) for own in state.features], 1)
            encoded.append(
                state.feature_scaling.scaled(values) if state.feature_scaling else values
            )
        return self._joined(cells, numbers, encoded)

    def _joined(self, cells: DeviceTable, numbers: Tensor, encoded: list[Matrix]) -> Matrix:
        """The whole output, given what the blocks and the generated features have ``encoded``."""
        state, device = self.state_, cells.values.device
        if state.mean is not None:
            mean, scale = to_tensor(state.mean, device), to_tensor(state.scale, device)
            numbers.sub_(mean).div_(scale).nan_to_num_(0)
        parts: list[Matrix] = [numbers]
        if state.flagged:
            parts.append(columns_at(cells.values, state.flagged).isnan().double())
        parts += encoded
        is_sparse = self._is_sparse(encoded)
        if state.outputs and state.is_one_hot:
            parts.append(state.native.one_hot(cells, is_sparse))
        elif state.outputs:
            parts.append(state.native.look_up(cells))
        return side_by_side(parts, is_sparse)

    def _is_sparse(self, encoded: list[Matrix]) -> bool:
        if self.sparse_output != "auto":
            return bool(self.sparse_output)
        width = sum(block.width for block in encoded if isinstance(block, Sparse))
        return width > MOST_DENSE_COLUMNS and not self._gives_frames()

    def _output_names(self, names: list[str]) -> list[str]:
        state = self.state_
        result = numeric_names(state, names) + [f"{names[i]} missing" for i in state.flagged]
        result += [name for block in state.blocks for name in block.names(names)]
        result += state.generated_names(names)
        for index, outputs in zip(state.encoded_by("native"), state.outputs, strict=True):
            if not state.is_one_hot:
                result.append(names[index])
                continue
            levels = state.columns[index].levels
            pooled = (f"({word})" if word in levels else word for word in ("Missing", "Other"))
            labels = dict(reversed(list(zip(outputs.tolist(), [*pooled, *levels], strict=True))))
            result += [f"{names[index]}={labels[output]}" for output in range(outputs.max() + 1)]
        return result


def encoded_by_each(encoders: Sequence[TableEncoder], X: Any) -> list[Matrix]:
    """The output of each of some fitted ``encoders`` of one schema. ``X`` is read once for all."""
    return encoders[0]._encode_beside(encoders[1:], X)


def _once(learn: Callable[[], tuple[T, int]], data: TrainingData, *settings: Any) -> T:
    """``learn()``, or what another pipeline has learned with these ``settings`` from these rows."""
    cells, target = data.cells, data.target
    targets = (target.values, target.class_count) if target else ()
    groups = (data.groups.codes, data.groups.is_time) if data.groups else ()
    weights = (to_numpy(own) for own in (data.weights, data.exposure) if own is not None)
    key = fingerprint(*settings, *cells.path, *targets, *weights, *groups)
    return cells.cache.remember(key, learn, cells.values.device)


def _default_min_frequency(rows: int) -> int:
    """One row in 200, from 2 to 10. In a tiny table every level is rare, so none is pooled."""
    return 1 if rows < 20 else min(10, max(2, rows // 200))


def _slot_outputs(counts: np.ndarray, min_rows: int, max_outputs: int | None) -> np.ndarray:
    """The output of each slot, or -1 for none. Only one-hot encoding has ``max_outputs``."""
    has_missing = max_outputs is not None and (
        counts[MISSING_SLOT] > 0 or len(counts) == FIRST_LEVEL
    )
    kept = counts[FIRST_LEVEL:] >= min_rows
    if max_outputs is not None and kept.sum() + (not kept.all()) + has_missing > max_outputs:
        commonest = np.argsort(-counts[FIRST_LEVEL:], kind="stable")
        kept[commonest[max_outputs - 1 - has_missing :]] = False
    other = -1 if kept.all() else kept.sum()
    missing = kept.sum() + (other >= 0) if has_missing else -1
    return np.concatenate([[missing, other], np.where(kept, kept.cumsum() - 1, other)])
