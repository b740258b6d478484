"""The rows, splits and metrics on which the families compete."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from torchml.auto.data.copies import rows_apart_from, splitter_for
from torchml.auto.data.folds import for_folds, scorable_folds
from torchml.auto.data.metrics import (
    check_scorable,
    log_link_power,
    names_deviance,
    read_metrics,
    usual_deviance,
    with_usual_metrics,
)
from torchml.auto.data.options import Options
from torchml.auto.data.preprocessing import Preprocessor
from torchml.auto.data.splits import Splitter, choose_splitter
from torchml.auto.data.table import (
    LabeledTable,
    column_with_infinity,
    labeled_table,
    warn_of_unparsed_cells,
)
from torchml.auto.data.task import Task, define_task, implied_task, with_numeric_target
from torchml.auto.effort import EFFORTS, QUICK, SPARE
from torchml.base.engine import Dataset, FoldSource, Split
from torchml.core.errors import InputError
from torchml.core.warnings import collecting
from torchml.metrics.scoring import BY_NAME, Metric
from torchml.preprocess.compose.encoder_choice import forced_categories
from torchml.preprocess.compose.table_encoder import TableEncoder


@dataclass(frozen=True)
class Shares:
    """A table that processes hold in shares, and of which an experiment has only a sample."""

    source: FoldSource  # gives each split the rows of all shares
    train_rows: int
    test_rows: int
    tuning_rows: int  # of the training rows, those that the folds are cut from
    is_refitted: bool  # whether the test rows are worth one more fit


@dataclass(frozen=True)
class Experiment:
    """The prepared table, its splits and the metrics: all that is the same for every family."""

    options: Options
    preprocessor: Preprocessor  # fitted
    encoder: TableEncoder  # for the prepared table
    table: LabeledTable  # cleaned, and with its features
    task: Task
    dataset: Dataset  # the same rows on the device, with the target as the models learn it
    splitter: Splitter
    train: np.ndarray  # the dataset's rows that are not test rows
    folds: list[Split]  # of the training rows
    test: Dataset | None
    has_test_data: bool  # whether the test rows were given apart
    asked_metrics: list[Metric]  # the first decides
    infinite_column: str | None  # one that holds infinity
    shares: Shares | None = None

    @property
    def class_count(self) -> int:
        return self.task.target.class_count

    @property
    def output_count(self) -> int:
        """How many numbers a model gives for a row."""
        return self.class_count or len(self.task.target.names) or 1

    @property
    def power(self) -> float | None:
        """That of the Tweedie deviance which the models are to fit, if they need a log link."""
        return log_link_power(self.task, self.metrics[0])

    @property
    def last_season(self) -> str | None:
        """In a forecast, the column with the target of one season earlier."""
        lags = self.preprocessor.builder.state_.lags if self.options.horizon else None
        return lags.last_season if lags else None

    @property
    def is_refitted(self) -> bool:
        """Whether the winner is fitted once more, with the test rows too."""
        return len(self.train) < len(self.dataset) and (not self.shares or self.shares.is_refitted)

    @property
    def level(self) -> int:
        """How far the search may go: as the effort says, or as a time limit leaves time for."""
        effort, is_limited = self.options.effort, self.options.time_limit < math.inf
        return SPARE if is_limited and effort.level > QUICK and not self.shares else effort.level

    @property
    def most_members(self) -> int:
        """The most models that the ensemble may hold."""
        return max(own.most_members for own in EFFORTS.values() if own.level <= self.level)

    @cached_property
    def metrics(self) -> list[Metric]:
        """Those that are reported, starting with the one that decides."""
        metrics = with_usual_metrics(self.asked_metrics, self.class_count)
        names = {"precision", "recall"} - {own.name for own in metrics} if self.options.rule else ()
        return metrics + [
            BY_NAME[own].with_positive(self.task.link.positive) for own in sorted(names)
        ]

    @cached_property
    def scorers(self) -> list[Metric]:
        """The metrics, for what the models output."""
        return list(map(self.task.link.wrap, self.metrics))

    @cached_property
    def fold_scorers(self) -> list[Metric]:
        """The scorers, for the held-out rows of the folds."""
        given = (
            self.splitter,
            self.folds,
            self.task.target,
            self.table.weights,
            self.dataset.exposure,
        )
        return [self.task.link.wrap(for_folds(metric, *given)) for metric in self.metrics]


def design_experiment(
    table: LabeledTable, test_data: Sequence[Any] | None, options: Options
) -> Experiment:
    """Clean the table, set the test rows aside, build the features and cut the folds."""
    _check_test_data(test_data)
    name = _task_name(table, options)
    preprocessor = Preprocessor(options.clean, options.features, options.encoder, options.horizon)
    table = preprocessor.clean(with_numeric_target(table, name, options.log_target))
    table = preprocessor.without_first_season(table) if options.horizon else table
    task, metrics = _task_and_metrics(table, name, options)
    if options.horizon:  # whose rows are no copies, however alike they are
        splitter = choose_splitter(task.target, None, table.time, options.seed)
        preprocessor.builder.log_shift = task.link.log_shift
    else:
        splitter = splitter_for(table, task.target, options.seed, preprocessor.dropped(table))
    train, held_out = np.arange(len(table)), np.arange(0)
    if test_data is None and options.test_size:
        train, held_out = splitter.hold_out(train, options.test_size)

    def cut(rows: np.ndarray) -> list[Split]:
        count = options.folds or options.effort.folds_for(len(rows))
        return scorable_folds(splitter, rows, count, task.target, metrics[0])

    with collecting():  # they are given below
        periods = [*(fold.test for fold in cut(train)), held_out] if options.horizon else []
    table, encoder = preprocessor.build(table, train, periods), preprocessor.encoder
    given, test = None, None
    if test_data is not None:
        given = _test_table(test_data, task)
        given = preprocessor.test_rows(with_numeric_target(given, task.name))
        test = task.test_dataset(given)
        _check_readable(encoder, table.X, given.X)
        train = train if options.horizon else rows_apart_from(given, table)
    if options.select == "test" and test is None and not len(held_out):
        raise InputError(
            "There are no test rows to select by. Raise the test size, or select by cv."
        )
    folds = cut(train)
    warn_of_unparsed_cells(table.X, forced_categories(encoder, table.X))
    dataset = on_device(replace(task.dataset(table), groups=splitter.groups), encoder)
    infinite = (column_with_infinity(own.X) for own in (table, given) if own)
    return Experiment(
        options=options,
        preprocessor=preprocessor,
        encoder=encoder,
        table=table,
        task=task,
        dataset=dataset,
        splitter=splitter,
        train=train,
        folds=folds,
        test=dataset.take(held_out) if len(held_out) else test,
        has_test_data=test_data is not None,
        asked_metrics=metrics,
        infinite_column=next(filter(None, infinite), None),
    )


def on_device(dataset: Dataset, encoder: TableEncoder) -> Dataset:
    """``dataset`` with its table read into numbers, once for all that follows ``encoder``."""
    # A tensor is numbers already, unless some of its columns are to be categories.
    is_kept = not forced_categories(encoder, dataset.X)
    return replace(dataset, X=dataset.table(encoder, is_kept=is_kept))


def _task_name(table: LabeledTable, options: Options) -> str | None:
    """The task that the options and the kind of target leave, if they suit each other."""
    has_exposure, has_several = table.exposure is not None, table.more_targets is not None
    if has_exposure and options.log_target:
        raise InputError("Models of an exposure have a log link of their own: drop the log target.")
    if has_exposure and options.horizon:
        raise InputError("A forecast takes no exposure. Leave it among the columns instead.")
    if has_several and (has_exposure or options.horizon):
        what = "An exposure" if has_exposure else "A forecast"
        raise InputError(f"{what} is for one target, but there are several. Fit a model for each.")
    return implied_task(options.task, {"An exposure": has_exposure, "A second target": has_several})


def _task_and_metrics(
    table: LabeledTable, name: str | None, options: Options
) -> tuple[Task, list[Metric]]:
    has_exposure = table.exposure is not None
    has_log_link = has_exposure or names_deviance(options.metric)
    task = define_task(table, name, options.log_target, has_log_link)
    metrics, positive = read_metrics(options.metric, options.positive, task.target.classes)
    if has_exposure and (least := task.target.values.min()) < 0:
        raise InputError(
            f"With an exposure the target is a count or an amount, but it goes down to {least:g}."
        )
    if has_exposure and options.metric is None:
        metrics = [usual_deviance(task.target)]
    check_scorable(metrics[0], task.target)
    if options.rule and task.target.class_count != 2:
        raise InputError(f"A threshold for {options.rule} needs a target of two classes.")
    # A linear model of lags forecasts a quiet hour a little below zero as readily as above it.
    is_floored = bool(options.horizon and task.target.values.min() >= 0)
    return replace(
        task, link=replace(task.link, positive=positive, never_negative=is_floored)
    ), metrics


def _check_test_data(test_data: Any) -> None:
    is_valid = isinstance(test_data, list | tuple) and len(test_data) in (2, 3, 4)
    if test_data is not None and not is_valid:
        raise InputError("test_data takes (X, y) or (X, y, sample_weight), and then any exposure.")


def _test_table(test_data: Sequence[Any], task: Task) -> LabeledTable:
    X, y, weights, exposure = (*test_data, None, None)[:4]
    if (exposure is None) != (task.link.exposure is None):
        raise InputError(
            "The test rows need an exposure if the training rows have one, and none otherwise: "
            "test_data takes (X, y, sample_weight, exposure)."
        )
    return labeled_table(X, y, weights, exposure=exposure, called="test rows")


def _check_readable(encoder: TableEncoder, X: Any, test: Any) -> None:
    """Find a column that is absent or unreadable before the search, and not after it."""
    plain = dict.fromkeys(forced_categories(encoder, X), "native")
    TableEncoder("ordinal", encoders=plain, device=encoder.device).fit(X).transform(test)
