"""Dates as numbers."""

import numpy as np
from torch import Tensor

from torchml.core.tensors import to_numpy, to_tensor

PARTS = ("days", "year", "month", "day", "weekday", "hour")
_DAY = 86_400


def date_parts(seconds: Tensor) -> Tensor:
    """The ``PARTS`` (N, 6 * D) of ``seconds`` (N, D) since 1970. Monday is weekday 0."""
    given = to_numpy(seconds)
    days, clock = np.divmod(np.nan_to_num(given), _DAY)
    dates = days.astype(np.int64).astype("M8[D]")
    months = dates.astype("M8[M]")
    years, month = np.divmod(months.astype(np.int64), 12)
    day = (dates - months).astype(np.int64)
    parts = np.stack(
        [given / _DAY, years + 1970, month + 1, day + 1, (days + 3) % 7, clock // 3600]
    )
    parts[:, np.isnan(given)] = np.nan
    return to_tensor(parts.transpose(1, 2, 0).reshape(len(given), -1), seconds.device)
