"""Searching the training rows for columns that give the target away."""

import numpy as np

from torchml.auto.data.experiment import Experiment
from torchml.auto.data.preprocessing import Preprocessor
from torchml.auto.inputs.sources import column_sources, earlier_features
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import take
from torchml.core.devices import CPU
from torchml.core.errors import listing
from torchml.core.tensors import to_numpy
from torchml.core.warnings import LeakageWarning, warn
from torchml.eda.leaks import leaking_columns, sample_for_leak_search
from torchml.preprocess.compose.encoder_choice import forced_categories


def find_leaks(experiment: Experiment) -> list[list[str]]:
    """Sets of columns that give the target away, judged on some of the training rows."""
    given, target, X = experiment.table, experiment.task.target, experiment.table.X
    # From the table as it was given, since the search runs on the host.
    rows = sample_for_leak_search(experiment.train, X.shape[1])
    table = DeviceTable.of(take(X, rows), CPU, forced_categories(experiment.encoder, X))
    keys = experiment.splitter.keys[rows]
    innocent = _known_in_advance(experiment.preprocessor)
    table = table.select([i for i, own in enumerate(table.columns) if own.name not in innocent])
    targets = list(target.values[rows].reshape(len(rows), -1).T)
    if (exposure := experiment.dataset.exposure) is not None:
        targets.append(targets[0] / exposure[rows])
    values, found = to_numpy(table.values).astype(np.float64), []
    for own in targets if table.columns else ():
        found += leaking_columns(
            values,
            own,
            target.class_count,
            groups=None if given.groups is None else keys,
            times=None if given.time is None else keys,
        )
    distinct = dict.fromkeys(map(tuple, found))
    return [[table.columns[index].name for index in indices] for indices in distinct]


def _known_in_advance(preprocessor: Preprocessor) -> set[str]:
    """The features of earlier rows and of their calendar, which may predict well but never leak."""
    if not preprocessor.steps or not (lags := preprocessor.builder.state_.lags):
        return set()
    builder = preprocessor.builder.state_
    of_time = (name for name, own in column_sources(builder).items() if own == [lags.time.name])
    return {*earlier_features(builder), *of_time}


def warn_of_leaks(leaks: list[list[str]]) -> None:
    """One warning for the columns that leak alone, and one for each set that leaks together."""
    alone, starts = [names[0] for names in leaks if len(names) == 1], []
    if len(alone) == 1:
        starts.append(f"Column {listing(alone)} gives")
    elif alone:
        starts.append(f"Columns {listing(alone)} each give")
    starts += [f"Columns {listing(names)} together give" for names in leaks if len(names) > 1]
    for start in starts:
        warn(
            f"{start} the target away. This is a leak, and the scores mean nothing, unless such "
            "values are known before the target is. If they are not, drop them.",
            LeakageWarning,
        )
