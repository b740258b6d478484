"""Encoders and scalers as parts of a graph."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from torchml.base.data.device_table import FIRST_LEVEL, MISSING_SLOT
from torchml.base.estimators.state import State, state_of
from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy
from torchml.export.graph import Value, side_by_side, total
from torchml.export.models import through_layers
from torchml.export.sources import OneHot, mapped
from torchml.export.table import Table
from torchml.preprocess.calendar import DAY, whole_parts
from torchml.preprocess.compose.blocks import Block
from torchml.preprocess.compose.recipes import TEXT_ENCODERS
from torchml.preprocess.compose.state import TableEncoderState
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.categorical import (
    OneHotEncoder,
    OneHotEncoderState,
    OrdinalEncoder,
    ordinal_tables,
)
from torchml.preprocess.encoders.embedder import EmbedderState
from torchml.preprocess.encoders.foreign import ForeignEncoder
from torchml.preprocess.encoders.network_layout import CLIP
from torchml.preprocess.encoders.neural import NeuralEmbedder
from torchml.preprocess.encoders.numeric import indices_of
from torchml.preprocess.encoders.scaling import StandardScaler
from torchml.preprocess.encoders.svd import SVDEmbedder
from torchml.preprocess.encoders.target import TargetEncoder
from torchml.preprocess.encoders.transformer import Transformer
from torchml.preprocess.generation.features import ARITHMETIC, CROSS, GeneratedFeature, Key


def encoded(encoder: Transformer, table: Table) -> Table:
    """The table that a fitted ``encoder`` makes of ``table``."""
    kind, names = type(encoder).__name__, [column.name for column in state_of(encoder).columns]
    if isinstance(encoder, ForeignEncoder):
        raise InputError(
            f"Cannot export the encoder {encoder.transformer!r} of {listing(names)}, which is "
            "another library's. Use one of torchml's."
        )
    if type(encoder) not in _ENCODERS:
        raise InputError(
            f"Cannot export the {kind} of {listing(names)}: ONNX has nothing that reads text in "
            "the same way. Leave it out, or use another encoder."
        )
    if getattr(encoder, "handle_unknown", None) == "error":
        raise InputError(
            f"Cannot export the {kind} of {listing(names)} with handle_unknown='error': a graph "
            "cannot refuse a row. Choose another handle_unknown."
        )
    return _ENCODERS[type(encoder)](encoder, table.read_by(encoder))


def _by_slot(state: State, table: Table, indices: Iterable[int], vectors: Iterable[Any]) -> Table:
    """For each of some categories, the row of its ``vectors`` (slots, width) at a cell's slot."""
    columns, arrays = state.columns, (to_numpy(array).astype(np.float64) for array in vectors)
    return Table.joined(
        Table.dense(table[index].by_slot(columns[index], array), array.shape[1])
        for index, array in zip(indices, arrays, strict=True)
    )


def _one_hot(
    state: OneHotEncoderState | TableEncoderState, table: Table, indices: Iterable[int]
) -> Table:
    columns = state.columns
    return Table.joined(
        Table.of(OneHot(table[index].by_slot(columns[index], outputs), int(outputs.max()) + 1))
        for index, outputs in zip(indices, state.outputs, strict=True)
    )


def _numbers(state: State, table: Table) -> Table:
    """The numbers, and then the parts of the dates."""
    tables = [table.select(indices_of(state, "number"))]
    for index in indices_of(state, "date"):
        seconds = table[index].numbers()
        whole = whole_parts(table[index].local_time(state.columns[index]).floored())
        parts = side_by_side([seconds / float(DAY), *(part.double() for part in whole)])
        tables.append(Table.dense(parts.filled(seconds.is_nan(), np.nan), 1 + len(whole)))
    return Table.joined(tables)


def _standardised(values: Value, mean: Any, scale: Any) -> Value:
    """Standardise ``values``, with 0 for a missing one."""
    values = (values - to_numpy(mean)) / to_numpy(scale)
    return values.filled(values.is_nan(), 0.0)


def _table_encoder(encoder: TableEncoder, table: Table) -> Table:
    state = encoder.state_
    if texts := [f"{c!r} ({name})" for c, name in state.encoders.items() if name in TEXT_ENCODERS]:
        raise InputError(
            f"Cannot export the encoder of column {', '.join(texts[:12])}: ONNX has nothing that "
            "splits lists or free text in the same way. Fit again without it, or with it as a "
            "plain category."
        )
    parts, native = [numbers := _numbers(state, table)], state.encoded_by("native")
    if state.mean is not None:
        values = _standardised(numbers.numbers(), state.mean, state.scale)
        parts = [Table.dense(values, len(numbers))]
    if flagged := state.flagged:
        parts.append(Table.dense(table.select(flagged).numbers().is_nan().double(), len(flagged)))
    parts += [_block(block, table) for block in state.blocks]
    if state.features:
        values = side_by_side([_generated(own, state, table, numbers) for own in state.features])
        if scaling := state.feature_scaling:
            cut = values.then("Max", scaling.low).then("Min", scaling.high)
            values = _standardised(cut.filled(values.is_nan(), np.nan), scaling.mean, scaling.scale)
        parts.append(Table.dense(values, len(state.features)))
    if state.is_one_hot:
        return Table.joined([*parts, _one_hot(state, table, native)])
    codes = (np.where(array < 0, np.nan, array)[:, None] for array in state.outputs)
    return Table.joined([*parts, _by_slot(state, table, native, codes)])


def _block(block: Block, table: Table) -> Table:
    rows = encoded(block.encoder, table.select(block.indices)).select(range(block.width))
    if block.mean is None:
        return rows
    return Table.dense(_standardised(rows.numbers(), block.mean, block.scale), block.width)


def _generated(feature: GeneratedFeature, state: State, table: Table, numbers: Table) -> Value:
    """The values (N, 1) of a generated feature."""
    operands = [numbers[index].numbers() for index in feature.numbers]
    if feature.keys:
        first, *others = feature.keys
        group = _slots(first, state, table, numbers)
        for key in others:
            group = group * key.size + _slots(key, state, table, numbers)
        known = to_numpy(feature.groups).astype(np.float64)
        position = mapped(group.double(), known, np.arange(len(known)), len(known))
        operands.append(position.rows_of(to_numpy(feature.means)[:, None]))
    if feature.operation == CROSS:
        return operands[0]
    return ARITHMETIC[feature.operation](*operands).finite()


def _slots(key: Key, state: State, table: Table, numbers: Table) -> Value:
    """The slot (N,) of each row in a ``key``."""
    if key.levels is None:
        return table[key.index].by_slot(state.columns[key.index], np.arange(key.size))
    values, levels = numbers[key.index].numbers().as_vector(), to_numpy(key.levels)
    slots = mapped(values, levels, np.arange(FIRST_LEVEL, key.size), FIRST_LEVEL - 1)
    return slots.filled(values.is_nan(), MISSING_SLOT)


def _scaler(scaler: StandardScaler, table: Table) -> Table:
    mean, scale = (to_numpy(array).astype(np.float64) for array in (scaler.mean_, scaler.scale_))
    values = (table.numbers() - mean * bool(scaler.with_mean)) / scale ** bool(scaler.with_std)
    return Table.dense(values, len(table))


def _ordinal(encoder: OrdinalEncoder, table: Table) -> Table:
    codes = (numbers[:, None] for numbers in ordinal_tables(encoder))
    return _by_slot(encoder.state_, table, range(len(table)), codes)


def _target(encoder: TargetEncoder, table: Table) -> Table:
    return _by_slot(encoder.state_, table, range(len(table)), encoder.state_.tables)


def _embedded(state: EmbedderState, table: Table) -> Table:
    vectors = _by_slot(state, table, state.embedded, state.tables)
    return Table.joined([vectors, _numbers(state, table)])


def _svd(embedder: SVDEmbedder, table: Table) -> Table:
    state = embedder.state_
    if state.embedded:
        return _embedded(state, table)
    axes = to_numpy(state.components)
    return Table.dense(_numbers(state, table).times(axes.T), len(axes))


def _neural(embedder: NeuralEmbedder, table: Table) -> Table:
    state = embedder.state_
    if (network := state.network) is None:
        return _embedded(state, table)
    layout, numbers = state.layout, _numbers(state, table)
    if len(numbers):
        values = _standardised(numbers.numbers().finite(), layout.mean, layout.scale)
        numbers = Table.dense(values.then("Max", -CLIP).then("Min", CLIP), len(numbers))
    tables, outputs = layout.tables_by_column(state, network), []
    for member in range(len(network.layers[0])):
        vectors = _by_slot(state, table, tables, (whole[:, member] for whole in tables.values()))
        layers = [layer[member] for layer in network.layers]
        biases = [bias[member] for bias in network.biases]
        first = Table.joined([vectors, numbers])
        outputs.append(through_layers(first, layers, biases, network.activation))
    mean = total(outputs) * (to_numpy(layout.target_scale) / len(outputs)) + layout.target_mean
    return Table.dense(mean, network.layers[-1].shape[2])


_ENCODERS: dict[type, Callable[[Any, Table], Table]] = {
    NeuralEmbedder: _neural,
    OneHotEncoder: lambda encoder, table: _one_hot(encoder.state_, table, range(len(table))),
    OrdinalEncoder: _ordinal,
    StandardScaler: _scaler,
    SVDEmbedder: _svd,
    TableEncoder: _table_encoder,
    TargetEncoder: _target,
}
