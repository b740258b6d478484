"""Reading the options of a model that name columns."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from torchml.base.data.device_table import matrix_columns
from torchml.base.data.rows import Rows
from torchml.core.errors import InputError, check_choice, suggestion


def column_index(option: str, key: Any, names: list[str], width: int) -> int:
    """The index of the column that ``key`` names or numbers."""
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, Integral) and -width <= int(key) < width:
        return int(key) % width
    hint = suggestion(key, names) if names else f"Columns are numbered 0 to {width - 1}."
    raise InputError(f"{option} names the column {key!r}, which the table does not have. {hint}")


def categorical_columns(option: Any, rows: Rows) -> tuple[int, ...]:
    """The indices of the text columns, and of those that ``categorical_features`` adds."""
    indices = {index for index, column in enumerate(rows.columns) if column.kind == "category"}
    names = [column.name for column in rows.columns or matrix_columns(rows.width)]
    if isinstance(option, str) and option not in names:
        check_choice("categorical_features", option, ["from_dtype"])
    elif option is not None:
        keys = option.tolist() if hasattr(option, "tolist") else option
        keys = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            if len(keys) != rows.width:
                raise InputError(f"categorical_features has {len(keys)} flags, not {rows.width}.")
            keys = list(np.flatnonzero(keys))
        indices |= {column_index("categorical_features", key, names, rows.width) for key in keys}
    return tuple(sorted(indices))
