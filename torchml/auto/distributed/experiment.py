"""Widening an experiment from a sample to all the shares of its table.

Every process runs the ordinary workflow on the same sample. Only the models' fits differ: they
take the rows of all shares.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from torchml.auto.data.experiment import Experiment, Shares
from torchml.auto.data.preprocessing import Preprocessor
from torchml.auto.data.table import labeled_table
from torchml.auto.distributed.folds import SharedFoldSource
from torchml.auto.distributed.levels import add_levels
from torchml.auto.distributed.rows import SharedRows
from torchml.base.data.device_table import DeviceTable
from torchml.core.errors import InputError, listing
from torchml.core.warnings import ScoreWarning, SearchWarning, collecting, warn
from torchml.preprocess.compose.encoder_choice import choose_encoders
from torchml.preprocess.compose.table_encoder import TableEncoder

# The folds together train on about this many cells at most. The last fits take all rows.
_MOST_TUNING_CELLS = 100_000_000
# With more training rows, the test rows would add little to a model but time and memory.
_MOST_REFITTED_ROWS = 10_000_000
# Their output is dense, and has the same bits at any number of threads.
_ENCODERS = ("native", "ordinal", "target")


def with_shares(experiment: Experiment, chunks: Iterable[Sequence[Any]]) -> Experiment:
    """``experiment``, with this process's share read in behind it.

    Each of ``chunks`` is X, y, weights, groups and times, indexed by their number in the table.
    """
    preprocessor, sample = experiment.preprocessor, experiment.dataset.X
    _check_row_wise(preprocessor)
    if (link := experiment.task.link).exposure or link.targets:
        what = "An exposure" if link.exposure else "A second target"
        raise InputError(f"{what} needs all rows at once, but this table is read in shares.")
    encoder = _row_wise(experiment.encoder, sample[experiment.train])
    by_target = [i for i, own in choose_encoders(encoder, sample).items() if own == "target"]
    with collecting():  # the sample has given the warnings
        tables = (preprocessor.further_rows(labeled_table(*chunk)) for chunk in chunks)
        rows = SharedRows(experiment, filter(None, tables), by_target)
    add_levels(dict(preprocessor.steps)["cleaner"], sample.schema, rows.schema)
    trained = sum(rows.count(fold.train) for fold in experiment.folds)
    fraction = min(1.0, _MOST_TUNING_CELLS / sample.shape[1] / trained)
    if rows.count() > len(sample):
        warn(
            f"Scores come from a sample of {len(sample):,} of the {rows.count():,} rows, as do "
            "the cleaning and the counts in other warnings. A column with the encoder 'target' "
            "learns from all rows. Any other category knows only the levels that are common in "
            "the sample, so give one with very many levels that encoder.",
            ScoreWarning,
        )
        if fraction < 1:
            warn(
                f"To save time, each fold trained on about {fraction:.0%} of its rows. The tested "
                "models trained on all of theirs.",
                SearchWarning,
            )
    train = rows.count(experiment.train)
    shares = Shares(
        source=SharedFoldSource(rows, fraction),
        train_rows=train,
        test_rows=rows.count() - train,
        tuning_rows=round(fraction * train),
        is_refitted=train <= _MOST_REFITTED_ROWS,
    )
    infinite = experiment.infinite_column or rows.infinite
    return replace(experiment, encoder=encoder, shares=shares, infinite_column=infinite)


def _check_row_wise(preprocessor: Preprocessor) -> None:
    cleaner, builder = preprocessor.cleaner, preprocessor.builder
    steps = {
        "Dropping duplicates": cleaner.drop_duplicates,
        "Dropping outliers": cleaner.drop_outliers,
        "A forecast": builder.horizon,
        "Making lags": builder.lags,
        "Making rolling means": builder.rolling,
    }
    if asked := next(filter(steps.get, steps), None):
        raise InputError(
            f"{asked} needs all rows at once, but this table is read in shares. Leave that step "
            "out, or apply it first with 'torchml prepare'."
        )


def _row_wise(encoder: TableEncoder, table: DeviceTable) -> TableEncoder:
    """``encoder``, with plainer choices for those that cannot be made a chunk at a time."""
    named: dict[str, str] = dict(encoder.encoders or {})  # type: ignore[arg-type]
    replaced: dict[str, list[str]] = {}
    for index, name in choose_encoders(encoder, table).items():
        column = table.columns[index].name
        if name == "native":  # or a fold might choose one that cannot be split
            named[column] = name
        elif name not in _ENCODERS:
            named[column] = "target" if name in ("ids", "svd", "neural") else "native"
            replaced.setdefault(name, []).append(column)
    for name, columns in replaced.items():
        warn(
            f"Left out the encoder {name!r}, which cannot be split by rows: {listing(columns)} got "
            f"{named[columns[0]]!r} instead.",
            SearchWarning,
        )
    return clone(encoder).set_params(encoders=named)
