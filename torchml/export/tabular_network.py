"""The network for raw tables as a part of a graph, in double precision."""

import numpy as np

from torchml.core.tensors import to_numpy
from torchml.export.graph import Value, side_by_side, total
from torchml.export.outputs import through_layers
from torchml.export.sources import mapped
from torchml.export.table import Table
from torchml.neural.tabular_layout import CLIP, FARTHEST, TabularLayout
from torchml.neural.tabular_model import TabularNetState
from torchml.neural.tabular_network import TabularNetwork


def raw_predictions(state: TabularNetState, table: Table) -> Value:
    """The mean (N, K) of the members' values or logits."""
    network, table = state.network, _with_codes(state, table)
    layout, dense, outputs = network.layout, network.dense, []
    numbers, slots = _numbers(layout, table), _slots(layout, table)
    ramps = _ramps(network, numbers) if network.curves.numel() else None
    for member, curves in enumerate(to_numpy(network.curves).astype(np.float64)):
        blocks = [numbers]
        if slots is not None:
            vectors = to_numpy(dense.tables[0][:, member]).astype(np.float64)
            blocks.insert(0, slots.rows_of(vectors).then("Flatten"))
        if ramps is not None:
            by_column = ramps.then("MatMul", curves.transpose(0, 2, 1))
            blocks.append(by_column.then("Transpose", perm=[1, 0, 2]).then("Flatten"))
        first = Table.dense(side_by_side(blocks), dense.layers[0].shape[1])
        layers, biases = ([part[member] for part in own] for own in (dense.layers, dense.biases))
        outputs.append(through_layers(first, layers, biases, dense.activation))
    return total(outputs) * (network.target_scale / len(outputs)) + network.target_centre


def _with_codes(state: TabularNetState, table: Table) -> Table:
    """The columns as the model reads them: a level is its code, or NaN if it is unknown."""
    fields = list(table.fields)
    for index, column in enumerate(state.columns):
        if column.kind == "category":
            codes = np.r_[np.nan, np.nan, : len(column.levels)][:, None]
            fields[index] = Table.dense(fields[index].by_slot(column, codes), 1)[0]
    return Table(tuple(fields))


def _numbers(layout: TabularLayout, table: Table) -> Value:
    blocks = []
    if scaled := layout.scaled.tolist():
        values = table.select(scaled).numbers()
        values = (values - to_numpy(layout.centre)) * to_numpy(layout.factor)
        values = values.filled(values.is_nan(), 0.0).then("Max", -FARTHEST).then("Min", FARTHEST)
        blocks.append(values / (values * values * CLIP**-2 + 1.0).then("Sqrt"))
    if flagged := layout.flagged.tolist():
        blocks.append(table.select(flagged).numbers().is_nan().double())
    if one_hot := layout.one_hot.tolist():
        levels = to_numpy(layout.one_hot_levels)
        blocks.append(table.select(one_hot).numbers().then("Equal", levels).double())
    return side_by_side(blocks or [table[0].numbers().is_nan().double() * 0.0])


def _slots(layout: TabularLayout, table: Table) -> Value | None:
    """The row (N, C) of the table of vectors for each embedded cell."""
    slots, start = [], 1
    for index, levels in zip(layout.embedded, layout.levels, strict=True):
        rows = range(start + 1, start + 1 + len(levels))
        slots.append(mapped(table[index].numbers(), to_numpy(levels), rows, start))
        start = rows.stop
    return side_by_side(slots) if slots else None


def _ramps(network: TabularNetwork, numbers: Value) -> Value:
    """How far (D, N, BINS) each embedded number has come across each of its bins."""
    slopes, offsets = (to_numpy(own)[:, None] for own in network.ramps())
    columns = numbers.columns(range(len(slopes))).then("Transpose").then("Unsqueeze", [2])
    return (columns * slopes + offsets).then("Max", -0.5).then("Min", 0.5)
