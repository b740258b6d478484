"""Searching the training rows for columns that give the target away."""

import numpy as np

from torchml.auto.data.experiment import Setting
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import take
from torchml.core.devices import CPU
from torchml.core.errors import listing
from torchml.core.tensors import to_numpy
from torchml.eda.leaks import leaking_columns, sample_for_leak_search


def find_leaks(setting: Setting, categorical: list[int]) -> list[list[str]]:
    """Sets of columns that give the target away, judged on some of the training rows."""
    sample, target = setting.posed.sample, setting.posed.target
    rows = sample_for_leak_search(setting.train, sample.X.shape[1])
    table, keys = DeviceTable.of(take(sample.X, rows), CPU, categorical), setting.rule.keys[rows]
    found = leaking_columns(
        to_numpy(table.values).astype(np.float64),
        target.values[rows],
        target.class_count,
        groups=None if sample.groups is None else keys,
        times=None if sample.time is None else keys,
    )
    return [[table.columns[place].name for place in places] for places in found]


def leak_notes(leaks: list[list[str]]) -> list[str]:
    alone, starts = [names[0] for names in leaks if len(names) == 1], []
    if len(alone) == 1:
        starts.append(f"Column {listing(alone)} gives")
    elif alone:
        starts.append(f"Columns {listing(alone)} each give")
    starts += [f"Columns {listing(names)} together give" for names in leaks if len(names) > 1]
    return [
        f"{start} the target away. This is a leak, and the scores mean nothing, unless such values "
        "are known before the target is. If they are not, drop them."
        for start in starts
    ]
