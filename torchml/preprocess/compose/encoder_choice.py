"""Which encoder a ``TableEncoder`` gives each column, by its parameters and the column's cells."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.core.errors import check_choice, check_integer
from torchml.preprocess.compose.recipes import Choice, check_encoder, label_of
from torchml.preprocess.encoders.base import TARGET_TYPES, check_sparse_output
from torchml.preprocess.encoders.embedder import Columns
from torchml.preprocess.text.detection import text_encoder_for
from torchml.table.column_names import column_indices

Encoders = Choice | Mapping[Any, Choice] | None

# Pooling rare levels is enough if the others cover this share of the rows, or if under this share
# of the rows have a level that recurs, so that there is little to learn about any level.
_COVERED_SHARE, _RECURRING_SHARE = 0.9, 0.3
_MIN_ROWS_TO_EMBED = 2000  # on fewer, learned vectors are mostly noise


class EncoderOptions(Protocol):
    """The parameters of a ``TableEncoder``."""

    encoding: str
    min_frequency: int | None
    max_categories: int
    categorical: Columns
    encoders: Encoders
    generate: int
    target_type: str
    sparse_output: bool | str


def check_encoder_options(options: EncoderOptions) -> None:
    """Refuse parameters that are out of range."""
    check_choice("encoding", options.encoding, ("one-hot", "ordinal"))
    check_integer("max_categories", options.max_categories, 3)
    if options.min_frequency is not None:
        check_integer("min_frequency", options.min_frequency, 1)
    if isinstance(options.encoders, Mapping):
        for choice in options.encoders.values():
            check_encoder("encoder", choice)
    elif options.encoders is not None:
        check_encoder("encoders", options.encoders, takes_text=False)
    check_integer("generate", options.generate, 0)
    check_choice("target_type", options.target_type, TARGET_TYPES)
    check_sparse_output(options.sparse_output)


def forced_categories(options: EncoderOptions, table: Any) -> list[int]:
    """The indices of the columns that are taken as categories, whatever they hold."""
    plain = column_indices("categorical", options.categorical, table)
    return sorted({*plain, *_requested(options, table)})


def choose_encoders(
    options: EncoderOptions, table: DeviceTable, has_target: bool = True
) -> dict[int, Choice]:
    """Each category's encoder, by the index of its column."""
    requested, limit, chosen = _requested(options, table), options.max_categories, {}
    plain = column_indices("categorical", options.categorical, table)
    default = None if has_target else "native"
    if not isinstance(options.encoders, Mapping | None):
        default = options.encoders
    undecided = [index for index in table.categories if index not in requested]
    for index, slots in zip(undecided, table.slot_counts(undecided), strict=True):
        column, counts = table.columns[index], slots[FIRST_LEVEL:]
        chosen[index] = (
            (None if index in plain else text_encoder_for(column, counts, limit))
            or default
            or _category_encoder_for(counts, limit, options.encoding == "ordinal")
        )
    return {index: requested.get(index) or chosen[index] for index in table.categories}


def given_objects(options: EncoderOptions, table: DeviceTable) -> dict[tuple[int, str], Choice]:
    """The encoder that the options give each column, by the column's index and its own label."""
    given = _requested(options, table)
    if not isinstance(options.encoders, Mapping | None):
        given = dict.fromkeys(table.categories, options.encoders)
    return {(index, label_of(choice)): choice for index, choice in given.items()}


def _requested(options: EncoderOptions, table: Any) -> dict[int, Choice]:
    named = options.encoders if isinstance(options.encoders, Mapping) else {}
    return dict(zip(column_indices("encoders", list(named), table), named.values(), strict=True))


def _category_encoder_for(counts: np.ndarray, max_categories: int, for_trees: bool) -> str:
    """The encoder for a category whose levels have ``counts`` rows, given a target."""
    counts, rows = np.sort(counts)[::-1], counts.sum()
    is_covered = counts[:max_categories].sum() >= _COVERED_SHARE * rows
    if is_covered or counts[counts > 1].sum() < _RECURRING_SHARE * rows:
        return "native"
    return "ids" if rows >= _MIN_ROWS_TO_EMBED else "native" if for_trees else "target"
