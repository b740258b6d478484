"""Encoders and scalers as parts of a graph."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy
from torchml.export.graph import Value, side_by_side, total
from torchml.export.models import through_layers
from torchml.export.sources import OneHot
from torchml.export.table import Table
from torchml.preprocess.calendar import DAY, whole_parts
from torchml.preprocess.compose.blocks import TEXT_ENCODERS, Block
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.categorical import OneHotEncoder, OrdinalEncoder
from torchml.preprocess.encoders.neural import CLIP, NeuralEmbedder
from torchml.preprocess.encoders.scaling import StandardScaler
from torchml.preprocess.encoders.svd import SVDEmbedder
from torchml.preprocess.encoders.target import TargetEncoder
from torchml.preprocess.encoders.transformer import Transformer


def encoded(encoder: Transformer, table: Table) -> Table:
    kind, names = type(encoder).__name__, [column.name for column in encoder._columns()]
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


def _by_slot(encoder: Any, table: Table, places: Iterable[int], vectors: Iterable[Any]) -> Table:
    """For each of some categories, the row of its ``vectors`` (slots, width) at a cell's slot."""
    columns, arrays = encoder._columns(), (to_numpy(own).astype(np.float64) for own in vectors)
    return Table.joined(
        Table.dense(table[place].by_slot(columns[place], array), array.shape[1])
        for place, array in zip(places, arrays, strict=True)
    )


def _one_hot(encoder: Any, table: Table, places: Iterable[int]) -> Table:
    columns = encoder._columns()
    return Table.joined(
        Table.of(OneHot(table[place].by_slot(columns[place], outputs), int(outputs.max()) + 1))
        for place, outputs in zip(places, encoder._outputs, strict=True)
    )


def _numbers(encoder: Any, table: Table) -> Table:
    """The numbers, and then the parts of the dates."""
    tables = [table.select(encoder._places("number"))]
    for place in encoder._places("date"):
        seconds = table[place].numbers()
        whole = whole_parts(seconds.floored())
        parts = side_by_side([seconds / float(DAY), *(part.double() for part in whole)])
        tables.append(Table.dense(parts.filled(seconds.is_nan(), np.nan), 1 + len(whole)))
    return Table.joined(tables)


def _standardised(values: Value, mean: Any, scale: Any) -> Value:
    """With 0 for a missing value."""
    values = (values - to_numpy(mean)) / to_numpy(scale)
    return values.filled(values.is_nan(), 0.0)


def _table_encoder(encoder: TableEncoder, table: Table) -> Table:
    if texts := [
        f"{c!r} ({name})" for c, name in encoder.encoders_.items() if name in TEXT_ENCODERS
    ]:
        raise InputError(
            f"Cannot export the encoder of column {', '.join(texts[:12])}: ONNX has nothing that "
            "cuts lists or free text in the same way. Fit again without it, or with it as a plain "
            "category."
        )
    parts, native = [numbers := _numbers(encoder, table)], encoder._given_to("native")
    if len(encoder._mean):
        values = _standardised(numbers.numbers(), encoder._mean, encoder._scale)
        parts = [Table.dense(values, len(numbers))]
    if flagged := encoder._flagged:
        parts.append(Table.dense(table.select(flagged).numbers().is_nan().double(), len(flagged)))
    parts += [_block(block, table) for block in encoder._blocks]
    if encoder._one_hot:
        return Table.joined([*parts, _one_hot(encoder, table, native)])
    codes = (np.where(own < 0, np.nan, own)[:, None] for own in encoder._outputs)
    return Table.joined([*parts, _by_slot(encoder, table, native, codes)])


def _block(block: Block, table: Table) -> Table:
    rows = encoded(block.encoder, table.select(block.places)).select(range(block.width))
    if block.mean is None:
        return rows
    return Table.dense(_standardised(rows.numbers(), block.mean, block.scale), block.width)


def _scaler(scaler: StandardScaler, table: Table) -> Table:
    mean, scale = (to_numpy(own).astype(np.float64) for own in (scaler.mean_, scaler.scale_))
    values = (table.numbers() - mean * bool(scaler.with_mean)) / scale ** bool(scaler.with_std)
    return Table.dense(values, len(table))


def _ordinal(encoder: OrdinalEncoder, table: Table) -> Table:
    special = encoder.encoded_missing_value, encoder.unknown_value
    codes = (np.r_[*special, : len(column.levels)][:, None] for column in encoder._columns())
    return _by_slot(encoder, table, range(len(table)), codes)


def _embedded(embedder: Any, table: Table) -> Table:
    vectors = _by_slot(embedder, table, embedder._embedded, embedder._tables)
    return Table.joined([vectors, _numbers(embedder, table)])


def _svd(embedder: SVDEmbedder, table: Table) -> Table:
    if embedder._embedded:
        return _embedded(embedder, table)
    axes = to_numpy(embedder.components_)
    return Table.dense(_numbers(embedder, table).times(axes.T), len(axes))


def _neural(embedder: NeuralEmbedder, table: Table) -> Table:
    if (network := embedder._network) is None:
        return _embedded(embedder, table)
    numbers = _numbers(embedder, table)
    if len(numbers):
        values = _standardised(numbers.numbers().finite(), embedder._mean, embedder._scale)
        numbers = Table.dense(values.then("Max", -CLIP).then("Min", CLIP), len(numbers))
    places = [place for group in embedder._groups for place in group]
    pairs = zip(embedder._groups, network.tables, strict=True)
    tables = [own for group, whole in pairs for own in whole.split(embedder._sizes(group))]
    outputs = []
    for member in range(len(network.layers[0])):
        vectors = _by_slot(embedder, table, places, (own[:, member] for own in tables))
        layers, biases = ([own[member] for own in p] for p in (network.layers, network.biases))
        first = Table.joined([vectors, numbers])
        outputs.append(through_layers(first, layers, biases, network.activation))
    mean, scale = embedder._units
    return Table.dense(total(outputs) * (scale / len(outputs)) + mean, network.layers[-1].shape[2])


_ENCODERS: dict[type, Callable[[Any, Table], Table]] = {
    NeuralEmbedder: _neural,
    OneHotEncoder: lambda encoder, table: _one_hot(encoder, table, range(len(table))),
    OrdinalEncoder: _ordinal,
    StandardScaler: _scaler,
    SVDEmbedder: _svd,
    TableEncoder: _table_encoder,
    TargetEncoder: lambda own, table: _by_slot(own, table, range(len(table)), own._tables),
}
