"""Reading the options that trees share."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.columns import column_index
from torchml.core.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from torchml.core.tensors import to_numpy

UNLIMITED = 2**31 - 1
FEATURE_RULES: dict[str, Callable[[int], float]] = {
    "sqrt": math.sqrt,
    "log2": math.log2,
    "auto": lambda width: max(4, 0.4 * width),
}


def check_count_or_share(name: str, value: Any, least: int) -> None:
    if isinstance(value, Integral):
        check_integer(name, value, least, UNLIMITED)
    else:
        check_number(name, value, 0, 1, "(]")


def as_count(value: Any, rows: int) -> int:
    """An integer as it is, and a share as so many of ``rows``, rounded up."""
    return int(value) if isinstance(value, Integral) else math.ceil(value * rows)


def features_drawn(max_features: Any, width: int) -> int:
    """How many of ``width`` features each node tries."""
    drawn = width if max_features is None else max_features
    if isinstance(drawn, str):
        drawn = FEATURE_RULES[drawn](width)
    elif not isinstance(drawn, Integral):
        drawn *= width
    return min(width, max(1, int(drawn)))


def prime_from(number: int) -> int:
    """The least prime that is at least ``number``."""
    number = max(2, number)
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def monotonic_directions(option: Any, rows: Rows) -> list[int]:
    """The monotonic constraint of each column as 1, 0 or -1; an empty list if there is none."""
    if option is None:
        return []
    names = [column.name for column in rows.columns]
    if isinstance(option, Mapping):
        given = {column_index("monotonic_cst", k, names, rows.width): v for k, v in option.items()}
        option = [given.get(index, 0) for index in range(rows.width)]
    directions = to_numpy(option)
    if directions.shape != (rows.width,) or not np.isin(directions, (-1, 0, 1)).all():
        raise InputError(f"monotonic_cst needs -1, 0 or 1 for each of the {rows.width} columns.")
    if directions.any() and (rows.target.ndim > 1 or rows.class_count > 2):
        raise InputError("monotonic_cst needs one numeric target, or two classes.")
    return directions.astype(int).tolist()


def interaction_sets(option: Any, rows: Rows) -> Tensor:
    """``interaction_cst`` as the bits (D, W) of ``Bins.interactions``."""
    sets: list[Any]
    if isinstance(option, str):
        check_choice("interaction_cst", option, ("pairwise", "no_interactions"))
        sets = list(combinations(range(rows.width), 2 if option == "pairwise" else 1))
    elif _is_list(option) and all(map(_is_list, option)):
        names = [column.name for column in rows.columns]
        sets = [[column_index("interaction_cst", c, names, rows.width) for c in s] for s in option]
    else:
        raise InputError(
            "interaction_cst must be 'pairwise', 'no_interactions', or sets of columns such as "
            f"[[0, 1], [2, 3]], not {option!r}."
        )
    sets.append(set(range(rows.width)).difference(*sets))
    bits = np.zeros((rows.width, -(-len(sets) // 64)), np.uint64)
    for number, columns in enumerate(sets):
        bits[list(columns), number // 64] |= np.uint64(1 << number % 64)
    return torch.from_numpy(bits.view(np.int64))


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def unconstrained(
    categorical: tuple[int, ...], directions: list[int], rows: Rows
) -> tuple[int, ...]:
    """The ``categorical`` columns with no constraint. The others are split by their order."""
    constrained = {index for index in categorical if directions and directions[index]}
    for index in sorted(constrained):
        if not (rows.columns and rows.columns[index].ordered):
            raise InputError(
                f"Column {rows.columns[index].name if rows.columns else index!r} is categorical, "
                "so it has no order for monotonic_cst to follow. Make it an ordered categorical."
            )
    return tuple(index for index in categorical if index not in constrained)
