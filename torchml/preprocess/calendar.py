"""Dates as numbers."""

import torch
from torch import Tensor

PARTS = ("days", "year", "month", "day", "weekday", "hour")
_DAY = 86_400
# Years are counted from 1 March of the year 0, so that a leap day is the last of its year.
_DAYS_TO_1970 = 719_468
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS, _DAYS_IN_5_MONTHS = 146_097, 1461, 153


def date_parts(seconds: Tensor) -> Tensor:
    """The ``PARTS`` (N, 6 * D) of ``seconds`` (N, D) since 1970. Monday is weekday 0."""
    whole = seconds.nan_to_num(0).floor().long()
    days = whole // _DAY
    quarters = 4 * (days + _DAYS_TO_1970) + 3
    century, quarters = quarters // _DAYS_IN_400_YEARS, quarters % _DAYS_IN_400_YEARS // 4 * 4 + 3
    year, fifths = quarters // _DAYS_IN_4_YEARS, quarters % _DAYS_IN_4_YEARS // 4 * 5 + 2
    month, day = fifths // _DAYS_IN_5_MONTHS + 2, fifths % _DAYS_IN_5_MONTHS // 5 + 1
    year += 100 * century + month // 12
    parts = [seconds / _DAY, year, month % 12 + 1, day, (days + 3) % 7, whole % _DAY // 3600]
    stacked = torch.stack([part.double() for part in parts], dim=2)
    return stacked.masked_fill_(seconds.isnan()[..., None], torch.nan).flatten(1)
