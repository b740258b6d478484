"""The rows and the metrics on which the families compete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from torchml.auto.data.duplicates import note_repeats
from torchml.auto.data.metrics import read_metrics
from torchml.auto.data.preprocessing import Preparation
from torchml.auto.data.splits import Rule, cut_folds
from torchml.auto.data.table import Sample, note_stray_text, read_sample
from torchml.auto.ensemble.thresholds import Thresholds, needs_threshold
from torchml.auto.notes import noting_warnings
from torchml.auto.posing import Posed, pose
from torchml.auto.search.profile import Extent
from torchml.base.data.inputs import take
from torchml.base.looping import fit_rows
from torchml.base.problem import Problem
from torchml.base.runner import Runner
from torchml.core.errors import InputError
from torchml.metrics.scoring import BY_NAME, Metric
from torchml.preprocess.compose.encoder_choice import forced_categories
from torchml.preprocess.compose.table_encoder import TableEncoder


@dataclass(frozen=True)
class Setting:
    posed: Posed
    rule: Rule
    problem: Problem  # all rows, with the folds of the training rows
    placed: Problem  # the same, on the device
    train: np.ndarray
    test: Problem | None
    asked: list[Metric]  # the first decides
    positive: int  # which of two classes is the event

    @property
    def rows(self) -> int:
        return len(self.posed.target.values)

    @property
    def extent(self) -> Extent | None:
        """The size of the table, if these rows are only its pilot sample."""
        return None

    @property
    def is_refitted(self) -> bool:
        """Whether the winner is fitted once more, with the test rows too."""
        return len(self.train) < self.rows

    @cached_property
    def metrics(self) -> list[Metric]:
        """A lone metric is joined by the usual ones, so that robustness can be judged."""
        classify = self.posed.target.class_count
        usual = ("roc_auc", "log_loss", "accuracy") if classify else ("r2", "rmse", "mae")
        others = [BY_NAME[name] for name in usual if name != self.asked[0].name]
        return self.asked if len(self.asked) > 1 else self.asked + others

    @cached_property
    def scorers(self) -> list[Metric]:
        """The metrics, for what the models predict."""
        return [replace(self.posed, metric=metric).scorer for metric in self.metrics]

    @cached_property
    def thresholds(self) -> Thresholds | None:
        is_needed = needs_threshold(self.metrics[0], self.posed.target.class_count)
        return Thresholds(self.metrics[0], self.positive) if is_needed else None

    def runner(self, scorers: Sequence[Metric], **options: Any) -> Runner:
        """What scores candidates on the folds."""
        return Runner(self.placed, scorers, **options)

    def fit(self, estimator: Any, problem: Problem, rows: np.ndarray | None = None) -> Any:
        """A family's ``estimator``, fitted on ``rows`` of the problem or on all."""
        return fit_rows(estimator, problem, rows)

    def agreed(self, is_late: bool) -> bool:
        """Whether the time is up for any process that takes part."""
        return is_late


def set_up(
    options: Any, sample: Sample, test_data: Sequence[Any] | None, preparation: Preparation,
    seed: int, notes: list[str],
) -> Setting:  # fmt: skip
    """``options`` is an ``AutoModel``."""
    posed = pose(preparation.clean(sample), options.task, None, options.log_target, notes)
    target = posed.target
    with noting_warnings(notes):
        metrics, positive = read_metrics(options.metric, options.positive, target.classes)
    posed = replace(posed, metric=metrics[0])
    rule, train, held = posed.rule(seed), np.arange(len(target.values)), np.arange(0)
    if test_data is None and options.test_size:
        train, held = rule.hold_out(train, options.test_size)
    sample, encoder = preparation.build(posed.sample, train), preparation.encoder
    posed, given, test = replace(posed, sample=sample), None, None
    if test_data is not None:
        given = preparation.test_rows(read_sample(notes, *test_data, called="test rows"))
        test = posed.test_problem(given)
        _check_readable(encoder, sample.X, given.X)
    if options.select == "test" and test is None and not len(held):
        raise InputError(
            "There are no test rows to select by. Raise the test size, or select by cv."
        )
    folds = cut_folds(rule, train, options.folds, target, metrics[0], notes)
    problem = replace(posed.problem, splits=folds)
    note_repeats(notes, sample, folds, given or (train, held))
    note_stray_text(sample.X, notes, forced_categories(encoder, sample.X))
    placed = problem.placed(encoder)
    test = part_of(placed, held) if len(held) else test
    return Setting(posed, rule, problem, placed, train, test, metrics, positive)


def _check_readable(encoder: TableEncoder, X: Any, test: Any) -> None:
    """Find a column that is absent or unreadable before the search, and not after it."""
    plain = dict.fromkeys(forced_categories(encoder, X), "native")
    TableEncoder("ordinal", encoders=plain, device=encoder.device).fit(X).transform(test)


def part_of(problem: Problem, rows: np.ndarray) -> Problem:
    assert problem.target is not None
    target = replace(problem.target, values=problem.target.values[rows])
    return Problem(
        take(problem.X, rows), take(problem.y, rows), target, take(problem.weights, rows), []
    )
