"""From a table of any columns to a matrix of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from torchml.base.data.cache import fingerprint
from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.base.data.inputs import Target
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError
from torchml.core.random import RandomState, resolve_seed
from torchml.core.sparse import Matrix, Sparse, side_by_side
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.compose.blocks import RECIPES, TEXT_ENCODERS, Block
from torchml.preprocess.compose.encoder_choice import (
    check_encoder_options,
    choose_encoders,
    forced_categories,
)
from torchml.preprocess.encoders.base import (
    MOST_DENSE_COLUMNS,
    Encoder,
    Lesson,
    read_outcome,
)
from torchml.preprocess.encoders.categorical import look_up, one_hot
from torchml.preprocess.encoders.embedder import Columns
from torchml.table.schema import Column

Encoders = str | Mapping[Any, str] | None


class TableEncoder(Encoder):
    """Turns any table into a matrix: numbers, date parts, other encoders' columns, then classes.

    Lists and free text get encoders of their own, and so, given ``y``, do columns with many
    levels. Those are cross-fitted, so use ``fit_transform`` on the training rows.

    Parameters
    ----------
    encoding : "one-hot" or "ordinal"
        "one-hot" suits linear models. Numbers are standardised; a missing one becomes the mean
        and sets a flag. Each class gets a column, and so do "Other" and "Missing".
        "ordinal" suits trees. Numbers stay as they are, each class gets a number, and missing
        values stay NaN.
    min_frequency : int, optional
        Classes with fewer rows are pooled as "Other", which also takes unseen ones. The default
        is one row in 200, from 2 to 10; under 20 rows nothing is pooled.
    max_categories : int
        The most one-hot columns for one input column. The rarest classes are pooled to fit.
    categorical : list of names or positions, optional
        Columns to take as plain categories, such as numeric IDs or names that look like lists.
    encoders : dict or str, optional
        An encoder for some columns, or one for all plain categories: "native" (as ``encoding``
        says), "one-hot", "ordinal", "target", "svd", "neural" or "ids"; for lists "multi-hot" or
        "tags"; for text "text", "words", "word2vec" or "sentences".
    target_type : "auto", "continuous", "binary" or "multiclass"
    sparse_output : "auto" or bool
        "auto" is sparse past 256 columns, if "one-hot", "multi-hot" or "words" made that many.

    Attributes
    ----------
    encoders_ : dict
        The encoder of each column that is not a number or a date.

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

    def __init__(
        self,
        encoding: str = "one-hot",
        *,
        min_frequency: int | None = None,
        max_categories: int = 50,
        categorical: Columns = None,
        encoders: Encoders = None,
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
    target_type: str
    sparse_output: bool | str
    random_state: RandomState

    def _check_options(self) -> None:
        check_encoder_options(self)

    def _takes_infinity(self) -> bool:
        return self.encoding == "ordinal"

    def _as_categories(self, table: Any) -> list[int]:
        return forced_categories(self, table)

    def _target(self, y: Any, rows: int) -> Target | None:
        # The next step may take a target that no encoder can, such as one of several columns.
        try:
            is_vector = y is not None and to_numpy(y).ndim == 1
            return read_outcome(y, rows, self.target_type) if is_vector else None
        except InputError:
            return None

    def _settle_columns(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        chosen, columns = choose_encoders(self, table, has_target), table.columns
        self.encoders_ = {columns[place].name: name for place, name in chosen.items()}
        for column, name in self.encoders_.items():
            if not has_target and any(kind._needs_target for kind, _ in RECIPES[name]):
                raise InputError(
                    f"The encoder {name!r} of column {column!r} needs y: one number or class for "
                    "every row, with none missing."
                )
        return {
            p: Column(columns[p].name, "text")
            for p, name in chosen.items()
            if name in TEXT_ENCODERS
        }

    def _given_to(self, name: str) -> list[int]:
        return [p for p, own in enumerate(self._columns()) if self.encoders_.get(own.name) == name]

    def _learn(self, lesson: Lesson) -> Matrix | None:
        cells, least = lesson.cells, self.min_frequency
        if self._schema is None:
            self.encoders_ = {}
        if least is None:
            least = 1 if len(cells) < 20 else min(10, max(2, len(cells) // 200))
        self._one_hot = self.encoding == "one-hot"
        self._mean = self._scale = np.zeros(0)
        self._flagged: list[int] = []
        if self._one_hot and self._places("number", "date"):
            mean, variance = mean_and_variance(self._numbers(cells), lesson.weights)
            self._mean, self._scale = to_numpy(mean), to_numpy(scale_of(variance))
            gaps = cells.values.isnan().any(0).tolist()
            self._flagged = [place for place in self._places("number", "date") if gaps[place]]
        most = self.max_categories if self._one_hot else None
        counts = cells.slot_counts(self._given_to("native"))
        self._outputs = [_pool(own, least, most) for own in counts]
        self._blocks, crossed = [], []
        for name in sorted(set(self.encoders_.values()), key=list(RECIPES).index):
            for block, rows in self._learn_blocks(name, lesson):
                if self._one_hot:
                    block = block.standardised(rows, lesson.weights, len(self._given_to(name)))
                self._blocks.append(block)
                crossed.append(block.finished(rows))
        return self._joined(cells, crossed) if crossed else None

    def _learn_blocks(self, name: str, lesson: Lesson) -> list[tuple[Block, Matrix]]:
        """Pipelines that encode the same rows in the same way share the work."""
        own, context = self._given_to(name), sorted(self._places("number", "date", "category"))
        cells, target, seed = lesson.cells, lesson.target, resolve_seed(self.random_state)
        if not RECIPES[name]:
            return []

        def learn() -> tuple[list[tuple[Block, Matrix]], int]:
            pairs = [
                Block.learned(r, lesson, own, context, seed, self.device) for r in RECIPES[name]
            ]
            return pairs, sum(rows.nbytes for _, rows in pairs)

        outcome = (target.values, target.class_count) if target else ()
        key = fingerprint(name, own, context, seed, *cells.path, *outcome, to_numpy(lesson.weights))
        return cells.cache.remember(key, learn, cells.values.device)

    def _encode(self, cells: DeviceTable) -> Matrix:
        return self._joined(cells, [block.encode(cells, self.device) for block in self._blocks])

    def _joined(self, cells: DeviceTable, others: list[Matrix]) -> Matrix:
        numbers, device = self._numbers(cells), cells.values.device
        blocks: list[Matrix] = [numbers]
        if len(self._mean):
            mean, scale = to_tensor(self._mean, device), to_tensor(self._scale, device)
            flags = cells.values[:, self._flagged].isnan().double()
            blocks = [numbers.sub_(mean).div_(scale).nan_to_num_(0), *[flags] * bool(self._flagged)]
        blocks += others
        if self._outputs and self._one_hot:
            blocks.append(one_hot(cells, self._given_to("native"), self._outputs))
        elif self._outputs:
            codes = look_up(cells, self._given_to("native"), self._outputs)
            blocks.append(codes.double().masked_fill_(codes < 0, torch.nan))
        return side_by_side(blocks, self._is_sparse(others))

    def _is_sparse(self, others: list[Matrix]) -> bool:
        if self.sparse_output != "auto":
            return bool(self.sparse_output)
        width = sum(block.width for block in others if isinstance(block, Sparse))
        return width > MOST_DENSE_COLUMNS and not self._gives_frames()

    def _output_names(self, names: list[str]) -> list[str]:
        result = self._number_names(names) + [f"{names[place]} missing" for place in self._flagged]
        result += [name for block in self._blocks for name in block.names(names)]
        for place, outputs in zip(self._given_to("native"), self._outputs, strict=True):
            if not self._one_hot:
                result.append(names[place])
                continue
            levels = self._columns()[place].levels
            pooled = (f"({word})" if word in levels else word for word in ("Missing", "Other"))
            labels = dict(reversed(list(zip(outputs.tolist(), [*pooled, *levels], strict=True))))
            result += [f"{names[place]}={labels[output]}" for output in range(outputs.max() + 1)]
        return result


def _pool(counts: np.ndarray, least: int, most: int | None) -> np.ndarray:
    """The output of each slot, or -1 for none, given its ``counts``. ``most`` implies one-hot."""
    has_missing = most is not None and (counts[MISSING_SLOT] > 0 or len(counts) == FIRST_LEVEL)
    kept = counts[FIRST_LEVEL:] >= least
    if most is not None and kept.sum() + (not kept.all()) + has_missing > most:
        commonest = np.argsort(-counts[FIRST_LEVEL:], kind="stable")
        kept[commonest[most - 1 - has_missing :]] = False
    other = -1 if kept.all() else kept.sum()
    missing = kept.sum() + (other >= 0) if has_missing else -1
    return np.concatenate([[missing, other], np.where(kept, kept.cumsum() - 1, other)])
