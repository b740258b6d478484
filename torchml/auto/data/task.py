"""Deciding between regression and classification, and on what scale the target is learned."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.data.table import LabeledTable, labeled_table
from torchml.auto.link import Link
from torchml.base.data.inputs import MOST_CODED_CLASSES, Target, holds_classes, read_target
from torchml.base.engine import Dataset
from torchml.core.errors import InputError, check_choice, listing
from torchml.core.vectors import row_label
from torchml.core.warnings import DataWarning, warn
from torchml.eda.non_numeric import find_unparsed_cell
from torchml.eda.skew import log_target_advice
from torchml.table.cells import as_text, trimmed
from torchml.table.inference.kinds import infer_kind
from torchml.table.inference.notation import resolve
from torchml.table.inference.numbers import is_number

MOST_CLASSES = 100
_PROBED_CELLS = 1000  # of which one must be a number, which spares most classes the parsing
_TEXT_TYPES = ("string", "mixed", "mixed-integer")  # as pandas infers them


@dataclass(frozen=True)
class Task:
    """What is to be predicted."""

    name: str  # "regression" or "classification"
    target: Target  # on its own scale
    link: Link
    is_skewed: bool = False  # so much that a few rows decide the scores, and with no logarithm

    def dataset(self, table: LabeledTable, target: Target | None = None) -> Dataset:
        """``table`` with its target as the models learn it. By default that is this task's."""
        target = target or self.target
        if target.classes is None:
            values = self.link.forward(target.values)
            exposure = None if table.exposure is None else table.exposure.to_numpy()
            y = values if values.ndim == 1 else pd.DataFrame(values, columns=list(target.names))
            target = replace(target, values=values)
            return Dataset(table.X, y, target, table.weights, exposure=exposure)
        labels = target.classes[target.values.astype(np.int64)]
        if target.order is not None:
            labels = pd.Categorical(labels, target.order, ordered=True)
        return Dataset(table.X, labels, target, table.weights)

    def test_dataset(self, table: LabeledTable) -> Dataset:
        """Test rows from elsewhere, whose target must be one that the models can predict."""
        target, known = _read_target(table, self.name), self.target.classes
        if target.names != self.target.names:
            raise InputError(
                f"The test rows have the targets {listing(target.names or [table.target_name])}, "
                f"and the training rows {listing(self.target.names or ['one'])}."
            )
        if target.classes is not None and known is not None:
            new = [label for label in target.classes.tolist() if label not in known.tolist()]
            if new:
                raise InputError(
                    f"The test rows hold the classes {listing(new)}, but the training rows hold "
                    f"{listing(known)}."
                )
        if self.link.log_shift is not None and target.values.min() + self.link.log_shift <= 0:
            raise InputError(f"A test row's target, {target.values.min():g}, has no logarithm.")
        return self.dataset(table, target.including(known))

    def learned_values(self, table: LabeledTable) -> np.ndarray:
        """The target of further rows as the models learn it, with classes as their indices."""
        target = _read_target(table, self.name).including(self.target.classes)
        return self.link.forward(target.values)


def check_task(name: str | None, log_target: bool) -> None:
    """Refuse an unknown task, and the logarithm of classes."""
    if name is not None:
        check_choice("task", name, ("regression", "classification"))
    if log_target and name == "classification":
        raise InputError("Only a regression target has a logarithm.")


def with_numeric_target(
    table: LabeledTable, task: str | None, log_target: bool = False
) -> LabeledTable:
    """``table`` with a target of text read as a file's cells are, if that gives amounts.

    Unless the task says otherwise, a few labels stay classes, as they are written.
    """
    y = table.y
    if table.more_targets is not None:
        return table
    if task == "classification" or pd.api.types.infer_dtype(y) not in _TEXT_TYPES:
        return table
    if not any(is_number(str(label).strip()) for label in y.head(_PROBED_CELLS).unique()):
        return table
    parsed = infer_kind(trimmed(as_text(map(str, y.astype(object).where(y.notna(), "")))))
    if not parsed.readings:
        return table
    _, read = resolve(str(y.name), parsed.readings, parsed.text, y.index, "", parsed.style)
    if read.dtype.kind not in "iuf":
        return table
    numbers = pd.Series(pd.Series(read).to_numpy(float, na_value=np.nan), y.index, name=y.name)
    if task is None and not log_target and numbers.nunique() <= MOST_CODED_CLASSES:
        return table
    if parsed.assumption:
        warn(f"{_describe(y)} {parsed.assumption}", DataWarning)
    return labeled_table(table.X, numbers, *table.row_terms)


def define_task(
    table: LabeledTable, name: str | None, log_target: bool, has_log_link: bool = False
) -> Task:
    """The task called ``name``, or else the one that the target suggests."""
    y = table.y
    if name is None and not log_target:
        name = infer_task(y)
        if name == "classification" and y.infer_objects().dtype.kind in "iuf" and y.nunique() > 2:
            warn(
                f"{_describe(y)} has {y.nunique()} different whole numbers, which are taken as "
                "classes. Set the task to regression if they are amounts.",
                DataWarning,
            )
    name = name or "regression"
    target = _read_target(table, name)
    given = [y] if table.more_targets is None else [own for _, own in table.targets.items()]
    each = list(zip(target.values.reshape(len(y), -1).T, given, strict=True))
    for values, column in each:
        _check_target(replace(target, values=values), column)
    link = Link(
        log_shift=max(_log_shift(*pair) for pair in each) if log_target else None,
        exposure=None if table.exposure is None else str(table.exposure.name),
        targets=target.names or None,
    )
    if log_target or has_log_link or target.class_count or link.targets:
        return Task(name, target, link)
    if advice := log_target_advice(target.values, table.target_name):
        warn(advice, DataWarning)
    return Task(name, target, link, is_skewed=bool(advice))


def implied_task(name: str | None, reasons: dict[str, Any]) -> str | None:
    """The task ``name``, or regression if any of the options ``reasons`` is set."""
    reason = next(filter(reasons.get, reasons), None)
    if reason and name == "classification":
        raise InputError(f"{reason} is for a target of numbers, but the task is classification.")
    return "regression" if reason else name


def infer_task(y: pd.Series) -> str:
    """Classification for text, and for a few whole numbers that repeat; else regression."""
    if found := find_unparsed_cell(y):
        row, kind = found
        raise InputError(
            f"{_describe(y)} holds {kind}, but {row_label(row, y)} holds the text "
            f"{str(y.iloc[row])!r}. Fix that cell, or set the task."
        )
    return "classification" if holds_classes(y) else "regression"


def _describe(y: pd.Series) -> str:
    return "The target" if y.name is None else f"The target {y.name!r}"


def _read_target(table: LabeledTable, task: str) -> Target:
    target = read_target(
        table.targets, len(table), task == "classification", table.more_targets is not None
    )
    if target.classes is not None and table.labels.dtype.kind == "U":
        return replace(target, classes=target.classes.astype(table.labels.dtype))
    return target


def _check_target(target: Target, y: pd.Series) -> None:
    if len(y) == 1:
        raise InputError("Too few rows: there is only one sample with a target.")
    if target.values.min() == target.values.max():
        what = "class" if target.class_count else "value"
        raise InputError(
            f"{_describe(y)} has only one {what}, {str(y.iloc[0])!r}, so there is nothing to learn."
        )
    if target.class_count > MOST_CLASSES:
        raise InputError(
            f"{_describe(y)} has {target.class_count:,} different values, and at most "
            f"{MOST_CLASSES} classes are supported. Check that it is the right column."
        )


def _log_shift(values: np.ndarray, y: pd.Series) -> float:
    """What to add before the logarithm: 1 if the target can be zero."""
    if values.min() < 0:
        raise InputError(
            f"{_describe(y)} is {values.min():g} in {row_label(int(values.argmin()), y)}, and a "
            "negative value has no logarithm."
        )
    return float(values.min() == 0)
