"""Dates as numbers: the year, month, day, weekday and hour of a count of seconds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

PARTS = ("days", "year", "month", "day", "weekday", "hour")
DAY = 86_400
# Years are counted from 1 March of the year 0, so that a leap day is the last of its year.
_DAYS_TO_1970 = 719_468
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS, _DAYS_IN_5_MONTHS = 146_097, 1461, 153


def date_parts(seconds: Tensor, local: Tensor) -> Tensor:
    """The ``PARTS`` (N, 6 * D) of ``seconds`` (N, D) since 1970. Monday is weekday 0.

    All but the first are those of the ``local`` clock (N, D).
    """
    whole = local.nan_to_num(0).floor_().long()
    if whole.is_cpu:  # NumPy divides whole numbers several times as fast
        parts = torch.from_numpy(np.stack(whole_parts(whole.numpy()), axis=2))
    else:
        parts = torch.stack(whole_parts(whole), dim=2)
    days = (seconds / DAY).unsqueeze(2)
    return torch.cat([days, parts], dim=2).masked_fill_(days.isnan(), torch.nan).flatten(1)


def whole_parts(seconds: Any) -> list[Any]:
    """The ``PARTS`` after the first, of anything that has the arithmetic of integers."""
    days = seconds // DAY
    quarters = 4 * (days + _DAYS_TO_1970) + 3
    century, quarters = quarters // _DAYS_IN_400_YEARS, quarters % _DAYS_IN_400_YEARS // 4 * 4 + 3
    year, fifths = quarters // _DAYS_IN_4_YEARS, quarters % _DAYS_IN_4_YEARS // 4 * 5 + 2
    month, day = fifths // _DAYS_IN_5_MONTHS + 2, fifths % _DAYS_IN_5_MONTHS // 5 + 1
    year += 100 * century + month // 12
    return [year, month % 12 + 1, day, (days + 3) % 7, seconds % DAY // 3600]
