"""Levels as the mean of their target."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT, DeviceTable
from torchml.core.devices import DeviceLike
from torchml.core.errors import check_integer, check_number
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import like_input
from torchml.preprocess.encoders.base import Lesson, LevelEncoder

_MOST_PRIOR_ROWS = 1000


class TargetEncoder(LevelEncoder):
    """Gives each level its mean target, drawn towards the overall mean. Three or more classes
    get a column each.

    ``fit_transform`` encodes each row from the rows of the other ``cv`` parts, so use it, and not
    ``fit`` and then ``transform``, on the rows that the next model trains on. Missing values are
    a level, and an unseen level gets the overall mean.

    Parameters
    ----------
    target_type : "auto", "continuous", "binary" or "multiclass"
        "auto" takes text, and up to ten whole numbers that repeat, as classes.
    smooth : "auto" or float
        The weight of the overall mean, in rows. "auto" estimates it for each column, as the
        variance within levels over that between them.

    Examples
    --------
    >>> encoder = TargetEncoder(smooth=1).fit([["a"], ["a"], ["b"]], [0.5, 2.5, 6.0])
    >>> encoder.transform([["a"], ["b"], ["c"]]).ravel()
    array([2. , 4.5, 3. ])
    """

    _needs_target = True

    def __init__(
        self,
        *,
        target_type: str = "auto",
        smooth: float | str = "auto",
        cv: int = 5,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    smooth: Any
    cv: int
    random_state: RandomState

    def _check_options(self) -> None:
        check_integer("cv", self.cv, 2, 100)
        if self.smooth != "auto":
            check_number("smooth", self.smooth, 0)

    def _learn(self, lesson: Lesson) -> Tensor:
        outcomes, weights = lesson.outcomes(), lesson.weights[:, None]
        part = lesson.parts(resolve_seed(self.random_state), self.cv)
        mean = (outcomes * weights).sum(0) / weights.sum()
        rows = torch.cat([(outcomes - mean) * weights, weights], dim=1)
        self._tables, self._suffixes, crossed = [], lesson.outcome_names(), []
        self.categories_, self.encodings_ = [], []
        for place, column in enumerate(self._columns()):
            slots, count = lesson.cells.slots(place)
            sums = rows.new_zeros(count, self.cv, rows.shape[1])
            ops.add_rows(sums.flatten(0, 1), slots * self.cv + part, rows)
            totals = sums.sum(1)
            prior = _prior_weight(rows, totals) if self.smooth == "auto" else self.smooth
            self._tables.append(mean + _shrunk(totals, prior))
            crossed.append(mean + _shrunk((totals[:, None] - sums)[slots, part], prior))
            has_gaps = bool(totals[MISSING_SLOT, -1])
            listed = self._tables[-1][[*range(FIRST_LEVEL, count), *[MISSING_SLOT] * has_gaps]]
            self.categories_.append(
                np.append(column.labels(), np.nan) if has_gaps else column.labels()
            )
            self.encodings_ += [like_input(own, lesson.X) for own in listed.T]
        self.target_mean_ = like_input(mean, lesson.X) if len(mean) > 1 else float(mean)
        return torch.cat(crossed, dim=1)

    def _encode(self, cells: DeviceTable) -> Tensor:
        device = cells.values.device
        return torch.cat([t.to(device)[cells.slots(p)[0]] for p, t in enumerate(self._tables)], 1)

    def _output_names(self, names: list[str]) -> list[str]:
        return [name + suffix for name in names for suffix in self._suffixes]


def _shrunk(sums: Tensor, prior: Tensor | float) -> Tensor:
    return (sums[:, :-1] / (sums[:, -1:] + prior)).where(sums[:, -1:] > 0, 0)


def _prior_weight(rows: Tensor, levels: Tensor) -> Tensor:
    """From sums (·, K + 1) of the weighted, centred target and of the weights.

    The variance between levels is the covariance of two different rows of one level.
    """
    pairs = levels.square().sum(0) - rows.square().sum(0)
    between = pairs[:-1].sum() / pairs[-1]
    variance = (rows[:, :-1].square() / rows[:, -1:]).sum() / rows[:, -1].sum()
    repeats = pairs[-1] > 1e-9 * rows[:, -1].square().sum()
    ratio = (variance / between - 1).where(repeats & (between > 0), _MOST_PRIOR_ROWS)
    return ratio.clamp(0.1, _MOST_PRIOR_ROWS) * rows[:, -1].mean()
