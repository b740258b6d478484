"""From a table of any columns to a matrix of numbers."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.base.inputs import as_table
from torchml.base.standardising import mean_and_variance, scale_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_choice, check_integer
from torchml.core.tensors import to_numpy, to_tensor
from torchml.preprocess.calendar import PARTS, date_parts
from torchml.preprocess.transformer import Transformer

# A category column has a slot for each of: missing, unseen, and then its levels.
_MISSING, _LEVELS = 0, 2


class TableEncoder(Transformer):
    """Turns numbers, text and dates into a matrix: numbers first, then date parts, then classes.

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

    _takes_text = True

    def __init__(
        self,
        encoding: str = "one-hot",
        *,
        min_frequency: int | None = None,
        max_categories: int = 50,
        device: DeviceLike = "auto",
    ) -> None:
        self.encoding = encoding
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.device = device

    def transform(self, X: Any) -> Any:
        """The encoded matrix."""
        check_is_fitted(self)
        return self._transformed(lambda: self._encode(self._read_codes(as_table(X))), X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """``fit`` and then ``transform``, reading the table once."""
        values = self._fit(X, sample_weight)
        if sample_weight is not None:
            return self.transform(X)
        return self._transformed(lambda: self._encode(values), X)

    def _takes_infinity(self) -> bool:
        return self.encoding == "ordinal"

    def _places(self, *kinds: str) -> list[int]:
        columns = self._columns()
        return [p for kind in kinds for p, column in enumerate(columns) if column.kind == kind]

    def _numbers(self, values: Tensor) -> Tensor:
        numbers, dates = values[:, self._places("number")].double(), self._places("date")
        return torch.cat([numbers, date_parts(values[:, dates])], dim=1) if dates else numbers

    def _learn(self, values: Tensor, weights: Tensor, X: Any) -> None:
        check_choice("encoding", self.encoding, ("one-hot", "ordinal"))
        check_integer("max_categories", self.max_categories, 3)
        least = self.min_frequency
        if least is None:
            least = 1 if len(values) < 20 else min(10, max(2, len(values) // 200))
        check_integer("min_frequency", least, 1)
        self._one_hot = self.encoding == "one-hot"

        numbers = self._numbers(values)
        self._mean = self._scale = np.zeros(0)
        self._flagged: list[int] = []
        if self._one_hot and numbers.shape[1]:
            mean, variance = mean_and_variance(numbers, weights)
            self._mean, self._scale = to_numpy(mean), to_numpy(scale_of(variance))
            gaps = values.isnan().any(0).tolist()
            self._flagged = [place for place in self._places("number", "date") if gaps[place]]

        columns, places = self._columns(), self._places("category")
        starts = np.cumsum([0, *(_LEVELS + len(columns[p].levels) for p in places)])
        slots = _slots(values[:, places]) + to_tensor(starts[:-1], values.device)
        counts = to_numpy(slots.flatten().bincount(minlength=int(starts[-1])))
        most = self.max_categories if self._one_hot else None
        self._outputs = [_pool(counts[a:b], least, most) for a, b in pairwise(starts)]

    def _encode(self, values: Tensor) -> Tensor:
        blocks, device = [self._numbers(values)], values.device
        if len(self._mean):
            mean, scale = to_tensor(self._mean, device), to_tensor(self._scale, device)
            blocks = [((blocks[0] - mean) / scale).nan_to_num_(0), values[:, self._flagged].isnan()]
        if not self._outputs:
            return torch.cat(blocks, dim=1)
        firsts = np.cumsum([0, *map(len, self._outputs[:-1])])
        slots = _slots(values[:, self._places("category")]) + to_tensor(firsts, device)
        output = to_tensor(np.concatenate(self._outputs), device)[slots]
        if not self._one_hot:
            return torch.cat([*blocks, output.double().masked_fill_(output < 0, torch.nan)], dim=1)
        dense = torch.cat(blocks, dim=1)
        starts = np.cumsum([dense.shape[1], *(outputs.max() + 1 for outputs in self._outputs)])
        encoded = torch.nn.functional.pad(dense, (0, starts[-1] - starts[0]))
        place = output.clamp(min=0) + to_tensor(starts[:-1], device)
        return encoded.scatter_(1, place, (output >= 0).double())

    def _output_names(self, names: list[str]) -> list[str]:
        result = [names[place] for place in self._places("number")]
        result += [f"{names[place]} {part}" for place in self._places("date") for part in PARTS]
        result += [f"{names[place]} missing" for place in self._flagged]
        for place, outputs in zip(self._places("category"), self._outputs, strict=True):
            if not self._one_hot:
                result.append(names[place])
                continue
            levels = self._columns()[place].levels
            pooled = (f"({word})" if word in levels else word for word in ("Missing", "Other"))
            labels = dict(reversed(list(zip(outputs.tolist(), [*pooled, *levels], strict=True))))
            result += [f"{names[place]}={labels[output]}" for output in range(outputs.max() + 1)]
        return result


def _slots(codes: Tensor) -> Tensor:
    return (codes + _LEVELS).nan_to_num_(_MISSING).long()


def _pool(counts: np.ndarray, least: int, most: int | None) -> np.ndarray:
    """The output of each slot, or -1 for none, given its ``counts``. ``most`` implies one-hot."""
    has_missing = most is not None and (counts[_MISSING] > 0 or len(counts) == _LEVELS)
    kept = counts[_LEVELS:] >= least
    if most is not None and kept.sum() + (not kept.all()) + has_missing > most:
        commonest = np.argsort(-counts[_LEVELS:], kind="stable")
        kept[commonest[most - 1 - has_missing :]] = False
    other = -1 if kept.all() else kept.sum()
    missing = kept.sum() + (other >= 0) if has_missing else -1
    return np.concatenate([[missing, other], np.where(kept, kept.cumsum() - 1, other)])
