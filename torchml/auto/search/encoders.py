"""Fixing each column's encoder once, so that every fold has columns of the same kinds."""

from typing import Any

import numpy as np
from sklearn.base import clone

from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import take
from torchml.base.engine import Dataset
from torchml.core.devices import resolve_device
from torchml.preprocess.compose.encoder_choice import choose_encoders
from torchml.preprocess.compose.recipes import sparse_width
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.base import MOST_DENSE_COLUMNS


def fix_choices(
    encoder: TableEncoder, encoding: str, dataset: Dataset, rows: np.ndarray
) -> TableEncoder:
    """``encoder`` with the choices that it makes on ``rows``. They never depend on the target."""
    assert dataset.target is not None
    encoder = clone(encoder).set_params(encoding=encoding)
    table = DeviceTable.of(take(dataset.X, rows), resolve_device(encoder.device))
    chosen, columns = choose_encoders(encoder, table), table.columns
    widths = (sparse_width(chosen[index], len(columns[index].levels)) for index in chosen)
    is_sparse = sum(widths) > MOST_DENSE_COLUMNS
    if is_sparse:  # trees have no categorical splits on sparse rows
        chosen = {index: "one-hot" if name == "native" else name for index, name in chosen.items()}
    by_name = table.schema is not None and table.schema.named
    return encoder.set_params(
        min_frequency=1 if encoding == "ordinal" else None,
        encoders={columns[i].name if by_name else i: name for i, name in chosen.items()},
        target_type="multiclass" if dataset.target.class_count else "continuous",
        sparse_output=is_sparse,
    )


def with_encoders(encoder: Any, changes: dict[Any, str]) -> TableEncoder:
    """A fixed encoder with other encoders for some of its columns."""
    return clone(encoder).set_params(encoders=encoder.encoders | changes)


def dense_encoder(encoder: TableEncoder) -> TableEncoder:
    """A fixed encoder that gives dense rows: itself if it does, so that its folds stay shared."""
    return clone(encoder).set_params(sparse_output=False) if encoder.sparse_output else encoder


def native_columns(encoder: Any) -> list[int]:
    """The columns of category codes in the output of a fixed encoder, which puts them last."""
    return list(range(-list(encoder.encoders.values()).count("native"), 0))


def cheapest_encoder(encoder: Any) -> TableEncoder:
    """An encoder that reads the same columns as a fixed one, with the least work."""
    encoders = dict.fromkeys(encoder.encoders, "native")
    return clone(encoder).set_params(encoders=encoders, sparse_output=False)
